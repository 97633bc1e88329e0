"""The HTML report, as text, as a file and in a notebook."""

from __future__ import annotations

import html
import pathlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from weir import _native
from weir._model import Recipe, build
from weir._program import Path, Program, Settings, compile_graph, load

_HEIGHT_IN_NOTEBOOK = 720


class Report:
    """From `Inspection.report`. A notebook shows it inline."""

    def __init__(self, page: str) -> None:
        self.html = page

    def save(self, path: Path) -> None:
        pathlib.Path(path).write_text(self.html, encoding="utf-8")

    def _repr_html_(self) -> str:
        """A sandboxed frame keeps the page and the notebook out of each other's reach."""
        return (
            f'<iframe title="Weir report" sandbox="allow-scripts" srcdoc="{html.escape(self.html)}"'
            f' style="width: 100%; height: {_HEIGHT_IN_NOTEBOOK}px; box-sizing: border-box;'
            ' border: 1px solid #8884; border-radius: 6px"></iframe>'
        )


def compile_inspected(recipe: Recipe, graph: _native.Graph | None, format: str) -> Program:
    source, threads, device = recipe.source, recipe.threads, recipe.device
    if graph:
        return compile_graph(
            graph, Settings({}, device=device, precision=recipe.precision), threads
        )
    if format != "weir":
        return build(recipe)
    if isinstance(source, str):
        return load(source, threads=threads, device=device)
    return Program(_native.load_bytes(source, device), threads)


def open_sizes(program: Program, inputs: Mapping[str, Any]) -> dict[str, int]:
    return {
        name: size
        for port in program.inputs
        for name, size in zip(port.shape, np.shape(inputs[port.name]), strict=True)
        if isinstance(name, str)
    }
