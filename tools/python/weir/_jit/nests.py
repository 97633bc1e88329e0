"""Arguments and results that are nested in tuples, lists and dicts."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from weir._arrays import as_array, device_view, is_on_gpu
from weir._errors import InvalidArgumentError
from weir._jit.traced import Traced, is_weak
from weir._variables import Variable


class Static(NamedTuple):
    kind: type  # 1, 1.0 and True are equal, but trace differently
    value: Any


class Nest(NamedTuple):
    kind: type
    keys: tuple[Any, ...]
    items: tuple[Any, ...]


def flatten(value: Any, leaves: list[Any]) -> Any:
    """Appends the arrays and numbers to `leaves`, and returns the rest, with None for each."""
    if is_weak(value) or isinstance(value, Traced | np.ndarray | Variable):
        leaves.append(value)
    elif isinstance(value, np.number | np.bool_) or (
        hasattr(value, "__dlpack__") and not isinstance(value, type)
    ):
        leaves.append(device_view(value) if is_on_gpu(value) else as_array(value))
    elif isinstance(value, dict):
        return Nest(dict, tuple(value), tuple(flatten(item, leaves) for item in value.values()))
    elif isinstance(value, list | tuple) and not isinstance(value, Static):
        return Nest(type(value), (), tuple(flatten(item, leaves) for item in value))
    else:
        return value if isinstance(value, Static) else Static(type(value), value)
    return None


def rebuild(layout: Any, leaves: Iterator[Any]) -> Any:
    if layout is None:
        return next(leaves)
    if isinstance(layout, Static):
        return layout.value
    items = [rebuild(item, leaves) for item in layout.items]
    if layout.kind is dict:
        return dict(zip(layout.keys, items, strict=True))
    return layout.kind(*items) if hasattr(layout.kind, "_fields") else layout.kind(items)


def name_leaves(layout: Any, name: str) -> Iterator[str]:
    if layout is None:
        yield name
    elif isinstance(layout, Nest):
        for key, item in zip(layout.keys or range(len(layout.items)), layout.items, strict=True):
            yield from name_leaves(item, f"{name}[{key!r}]")


def pair_targets(layout: Any, out: Any, name: str) -> Iterator[Any]:
    """A variable or None for each result. `out` is nested as they are, and may leave any out."""
    if layout is None:
        yield out
    elif isinstance(layout, Nest):
        keys = layout.keys or range(len(layout.items))
        if isinstance(out, list | tuple) and layout.kind is not dict and len(out) == len(keys):
            out = dict(enumerate(out))
        if out is not None and not (isinstance(out, dict) and all(key in keys for key in out)):
            raise InvalidArgumentError(f"{name} is not nested as the function's results are")
        for key, item in zip(keys, layout.items, strict=True):
            yield from pair_targets(item, (out or {}).get(key), f"{name}[{key!r}]")
