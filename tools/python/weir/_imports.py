"""Imports that are put off until they are needed, because they are slow."""

from __future__ import annotations

import importlib
import os
import threading
from types import ModuleType

# A child that inherited half an import would wait for ever for the rest, so a fork waits instead.
_lock = threading.RLock()
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)
_finished: dict[str, ModuleType] = {}


def deferred(name: str) -> ModuleType:
    if name not in _finished:
        with _lock:
            _finished[name] = importlib.import_module(name)
    return _finished[name]
