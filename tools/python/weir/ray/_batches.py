"""Runs a program on a batch of rows, as Ray Data gives them: an array for each column."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from weir._arrays import Array
from weir._errors import InvalidArgumentError
from weir._program import Program

Columns = dict[str, Array]


def _input_columns(program: Program, batch: Mapping[str, Array]) -> Columns:
    for port in program.inputs:
        if port.name not in batch:
            raise InvalidArgumentError(
                f"input {port.name!r} has no column; the dataset's are {tuple(batch)}"
            )
        if not port.shape:
            raise InvalidArgumentError(f"input {port.name!r} has no axis for the rows, so pin it")
    return {port.name: batch[port.name] for port in program.inputs}


def _run(program: Program, inputs: Columns, outputs: Sequence[str], rows: int) -> Columns:
    results = program.run(inputs)
    for name in outputs:
        shape = getattr(results[name], "shape", None)
        if not shape or shape[0] != rows:
            raise InvalidArgumentError(
                f"output {name!r} has the shape {shape}, which is not one entry for each of "
                f"{rows} rows; `outputs` chooses among the outputs"
            )
    return {name: results[name] for name in outputs}


def _run_dense(program: Program, inputs: Columns, outputs: Sequence[str], rows: int) -> Columns:
    """A model with a fixed batch size is given that many rows at a time, the last one repeated."""
    size = next((port.shape[0] for port in program.inputs if isinstance(port.shape[0], int)), 0)
    if size in (0, rows):
        return _run(program, inputs, outputs, rows)
    parts = []
    for start in range(0, rows, size):
        places = np.minimum(np.arange(start, start + size), rows - 1)
        pick = slice(start, start + size) if start + size <= rows else places
        parts.append(_run(program, {k: x[pick] for k, x in inputs.items()}, outputs, size))
    return {name: np.concatenate([part[name] for part in parts])[:rows] for name in outputs}


def _run_ragged(program: Program, inputs: Columns, outputs: Sequence[str], rows: int) -> Columns:
    """Rows of equal shapes run together. None is padded, which could change its result."""
    cells = {name: [_as_array(cell) for cell in column] for name, column in inputs.items()}
    groups: dict[tuple[tuple[int, ...], ...], list[int]] = {}
    for row in range(rows):
        groups.setdefault(tuple(column[row].shape for column in cells.values()), []).append(row)
    results = {name: np.empty(rows, object) for name in outputs}
    for group in groups.values():
        stacked = {name: np.stack([column[row] for row in group]) for name, column in cells.items()}
        for name, values in _run_dense(program, stacked, outputs, len(group)).items():
            for row, value in zip(group, values, strict=True):
                results[name][row] = value
    return {
        name: np.stack(list(column)) if len({x.shape for x in column}) == 1 else column
        for name, column in results.items()
    }


def _as_array(cell: object) -> Array:
    """Arrow's lists of lists come as arrays of arrays."""
    array = np.asarray(cell)
    is_nested = array.dtype == object and array.ndim == 1 and array.size
    return np.stack([_as_array(inner) for inner in array]) if is_nested else array


def run_batch(
    program: Program, batch: Mapping[str, Array], outputs: Sequence[str] | None
) -> Columns:
    """The outputs' columns take the place of the inputs'."""
    inputs = _input_columns(program, batch)
    rows = len(next(iter(batch.values())))
    is_ragged = any(column.dtype == object for column in inputs.values())
    names = [port.name for port in program.outputs] if outputs is None else outputs
    results = (_run_ragged if is_ragged else _run_dense)(program, inputs, names, rows)
    return {name: column for name, column in batch.items() if name not in inputs} | results
