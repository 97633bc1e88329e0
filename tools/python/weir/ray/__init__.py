"""Batch inference and data-parallel training on Ray. This needs `pip install "weir-graph[ray]"`."""

from __future__ import annotations

import importlib.util

if not importlib.util.find_spec("ray"):
    raise ModuleNotFoundError('weir.ray needs Ray: pip install "weir-graph[ray]"', name="ray")

from weir.ray._inference import infer
from weir.ray._instance import init, shutdown
from weir.ray._training import train

__all__ = ["infer", "init", "shutdown", "train"]
