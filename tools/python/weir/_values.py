"""Sequences as lists and empty optionals as None, and the plain tensors that carry them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from weir._arrays import Array, adapt, dtype_of
from weir._errors import InvalidArgumentError

# The flags of weir/import.h.
HAS_DEFAULT, NEEDS_VALUE, NEEDS_SHAPE, INFERRED = 1, 8, 16, 32


class Declared(NamedTuple):
    """One tensor of a signature. Its type is 0, or its shape None, if that is not known."""

    name: str
    code: int
    shape: tuple[int | str, ...] | None
    flags: int = 0


class Group(NamedTuple):
    """The tensors that carry one input or output: NAME, NAME#shapes and NAME#present."""

    elements: Declared
    shapes: Declared | None = None
    present: Declared | None = None

    @property
    def name(self) -> str:
        return self.elements.name

    @property
    def is_plain(self) -> bool:
        return not (self.shapes or self.present)


def group_ports(ports: Sequence[Declared]) -> list[Group]:
    groups, rest = [], [*reversed(ports)]
    while rest:
        first = rest.pop()
        shapes = rest.pop() if rest and rest[-1].name == f"{first.name}#shapes" else None
        present = rest.pop() if rest and rest[-1].name == f"{first.name}#present" else None
        groups.append(Group(first, shapes, present))
    return groups


def _smallest_shape(port: Declared) -> list[int]:
    return [size if isinstance(size, int) else 0 for size in port.shape or ()]


def _pack_sequence(elements: Declared, shapes: Declared, items: Any) -> dict[str, Any]:
    if not isinstance(items, list | tuple):
        found = type(items).__name__
        raise InvalidArgumentError(f'input "{elements.name}" is {found}, but must be a list')
    dtype = dtype_of(elements.code)
    arrays = [np.empty(0, dtype)]
    for index, item in enumerate(items):
        array, code = adapt(item, elements.name, elements.code)
        if code != elements.code:
            raise InvalidArgumentError(
                f'item {index} of input "{elements.name}" is {dtype_of(code)}, but must be {dtype}'
            )
        arrays.append(array.view(dtype))
    width = max([*_smallest_shape(shapes)[1:], *(array.ndim for array in arrays[1:])], default=0)
    table = np.full((len(items), width), -1, np.int64)
    for row, array in zip(table, arrays[1:], strict=True):
        row[: array.ndim] = array.shape
    return {elements.name: np.concatenate([a.ravel() for a in arrays]), shapes.name: table}


def pack(group: Group, value: Any) -> dict[str, Any]:
    elements, shapes, present = group
    is_absent = present is not None and value is None
    if shapes:
        feeds = _pack_sequence(elements, shapes, [] if is_absent else value)
    elif is_absent:
        feeds = {group.name: np.zeros(_smallest_shape(elements), dtype_of(elements.code))}
    else:
        feeds = {group.name: value}
    if present:
        feeds[present.name] = np.array(not is_absent)
    return feeds


def _unpack_sequence(flat: Array, table: Array) -> list[Array]:
    arrays, start = [], 0
    flat, table = np.asanyarray(flat), np.asarray(table)  # They may be on a GPU.
    for row in table.tolist():
        shape = [size for size in row if size >= 0]
        arrays.append(flat[start : start + math.prod(shape)].reshape(shape))
        start += arrays[-1].size
    return arrays


def unpack(groups: Sequence[Group], arrays: Sequence[Array]) -> list[Any]:
    values: list[Any] = []
    rest = iter(arrays)
    for group in groups:
        elements = next(rest)
        table = next(rest) if group.shapes else None
        if group.present and not next(rest):
            values.append(None)
        else:
            values.append(elements if table is None else _unpack_sequence(elements, table))
    return values
