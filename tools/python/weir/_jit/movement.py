"""NumPy's functions that make, reshape, cut, join and index arrays."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from weir._errors import InvalidArgumentError, OutOfRangeError, TraceError
from weir._jit.elementwise import common_type, where
from weir._jit.traced import RULES, Traced, rule_for

_OPEN_END = 2**63 - 1


def one_axis(axis: Any, rank: int) -> int:
    if not -rank <= operator.index(axis) < rank:
        raise InvalidArgumentError(f"axis {axis} is out of range for an array of {rank} axes")
    return operator.index(axis) % rank


def many_axes(axes: Any, rank: int) -> list[int]:
    """None is every axis."""
    listed = range(rank) if axes is None else axes if isinstance(axes, Sequence) else [axes]
    result = [one_axis(axis, rank) for axis in listed]
    if len(set(result)) < len(result):
        raise InvalidArgumentError(f"an axis is repeated in {axes}")
    return result


RULES[np.shape] = lambda home, a: home.lift(a).shape
RULES[np.ndim] = lambda home, a: home.lift(a).ndim
RULES[np.size] = lambda home, a: home.lift(a).size

# ---- Making -------------------------------------------------------------------------------------


@rule_for(np.array, np.asarray, np.ascontiguousarray, np.copy)
def _array(home: Traced, a: Any, dtype: Any = None) -> Traced:
    return home.lift(a, dtype)


@rule_for(np.broadcast_to)
def _broadcast_to(home: Traced, array: Any, shape: Any) -> Traced:
    return home.wrap(home.graph.broadcast(home.lift(array).handle, home.size_handles(shape)))


@rule_for(np.full)
def _full(
    home: Traced,
    shape: Any,
    fill_value: Any,
    dtype: Any = None,
    order: str = "C",
    device: None = None,
) -> Traced:
    return _broadcast_to(home, home.lift(fill_value, dtype), shape)


@rule_for(np.full_like)
def _full_like(
    home: Traced, a: Traced, fill_value: Any, dtype: Any = None, *, shape: Any = None
) -> Traced:
    sizes = a.shape if shape is None else shape
    return _full(home, sizes, fill_value, a.dtype if dtype is None else dtype)


def _add_filled(value: int, of_shape: object, like: object) -> None:
    @rule_for(of_shape)
    def filled(
        home: Traced, shape: Any, dtype: Any = None, order: str = "C", device: None = None
    ) -> Traced:
        return _full(home, shape, value, np.dtype(dtype))

    @rule_for(like)
    def filled_like(home: Traced, a: Traced, dtype: Any = None, *, shape: Any = None) -> Traced:
        return _full_like(home, a, value, dtype, shape=shape)


_add_filled(0, np.zeros, np.zeros_like)
_add_filled(1, np.ones, np.ones_like)


def iota(home: Traced, size: Any) -> Traced:
    return home.wrap(home.graph.iota(*home.size_handles([size])))


@rule_for(np.arange)
def _arange(home: Traced, start: Any, stop: Any = None, step: Any = 1, dtype: Any = None) -> Traced:
    start, stop = (0, start) if stop is None else (start, stop)
    is_whole = common_type(home, start, stop, step).kind in "iu"
    count = -((start - stop) // step) if is_whole else np.ceil((stop - start) / step)
    return home.lift(start + step * iota(home, np.maximum(home.lift(count, np.int64), 0)), dtype)


@rule_for(np.tril)
def _tril(home: Traced, m: Traced, k: Any = 0) -> Traced:
    rows, columns = (iota(home, size) for size in m.shape[-2:])
    return where(home, columns <= rows[:, None] + k, m, np.zeros((), m.dtype))


@rule_for(np.triu)
def _triu(home: Traced, m: Traced, k: Any = 0) -> Any:
    return _tril(home, m.mT, -k).mT


# ---- Reshaping ----------------------------------------------------------------------------------

RULES[np.reshape] = lambda home, a, shape: home.lift(a).reshape(shape)
RULES[np.ravel] = lambda home, a: a.reshape(-1)


@rule_for(np.expand_dims)
def expand_dims(home: Traced, a: Traced, axis: Any) -> Traced:
    rank = a.ndim + (len(axis) if isinstance(axis, Sequence) else 1)
    new, old = many_axes(axis, rank), iter(a.shape)
    return a.reshape([1 if i in new else next(old) for i in range(rank)])


@rule_for(np.squeeze)
def _squeeze(home: Traced, a: Traced, axis: Any = None) -> Traced:
    if axis is None and -1 in a.dims:
        raise TraceError("squeeze needs an axis, since only a run will know which sizes are 1")
    ones = [i for i, size in enumerate(a.dims) if size == 1]
    gone = many_axes(ones if axis is None else axis, a.ndim)
    return a.reshape([size for i, size in enumerate(a.shape) if i not in gone])


@rule_for(np.transpose)
def _transpose(home: Traced, a: Traced, axes: Any = None) -> Traced:
    order = many_axes(axes, a.ndim)
    return home.wrap(home.graph.transpose(a.handle, order[::-1] if axes is None else order))


@rule_for(np.swapaxes)
def _swapaxes(home: Traced, a: Traced, axis1: int, axis2: int) -> Traced:
    order = list(range(a.ndim))
    first, second = one_axis(axis1, a.ndim), one_axis(axis2, a.ndim)
    order[first], order[second] = second, first
    return _transpose(home, a, order)


@rule_for(np.moveaxis)
def moveaxis(home: Traced, a: Traced, source: Any, destination: Any) -> Traced:
    moved = dict(zip(many_axes(destination, a.ndim), many_axes(source, a.ndim), strict=True))
    rest = (axis for axis in range(a.ndim) if axis not in moved.values())
    return _transpose(home, a, [moved[i] if i in moved else next(rest) for i in range(a.ndim)])


# ---- Joining and cutting ------------------------------------------------------------------------


@rule_for(np.concatenate)
def _concatenate(home: Traced, arrays: Any, axis: int | None = 0, *, dtype: Any = None) -> Traced:
    pieces = [home.lift(array) for array in arrays]
    if axis is None:
        pieces, axis = [piece.reshape(-1) for piece in pieces], 0
    dtype = common_type(home, *pieces) if dtype is None else dtype
    handles = [piece.astype(dtype).handle for piece in pieces]
    return home.wrap(home.graph.concat(handles, one_axis(axis, pieces[0].ndim)))


@rule_for(np.stack)
def _stack(home: Traced, arrays: Any, axis: int = 0, *, dtype: Any = None) -> Traced:
    pieces = [expand_dims(home, home.lift(array), axis) for array in arrays]
    return _concatenate(home, pieces, axis, dtype=dtype)


def _with_rank(x: Traced, least: int) -> Traced:
    return x.reshape((1,) * (least - x.ndim) + x.shape)


@rule_for(np.hstack)
def _hstack(home: Traced, tup: Any) -> Traced:
    pieces = [_with_rank(home.lift(array), 1) for array in tup]
    return _concatenate(home, pieces, int(pieces[0].ndim > 1))


@rule_for(np.vstack)
def _vstack(home: Traced, tup: Any) -> Traced:
    return _concatenate(home, [_with_rank(home.lift(array), 2) for array in tup])


def _slice(x: Traced, axis: int, part: slice) -> Traced:
    step = 1 if part.step is None else operator.index(part.step)
    end = _OPEN_END if step > 0 else -_OPEN_END
    places = [-end if part.start is None else part.start, end if part.stop is None else part.stop]
    start, stop = x.size_handles(places)
    return x.wrap(x.graph.slice(x.handle, axis, start, stop, step))


@rule_for(np.split)
def _split(home: Traced, ary: Traced, indices_or_sections: Any, axis: int = 0) -> list[Traced]:
    axis, shape = one_axis(axis, ary.ndim), ary.shape
    if np.iterable(indices_or_sections):
        places = itertools.pairwise([None, *indices_or_sections, None])
        return [_slice(ary, axis, slice(*pair)) for pair in places]
    count = operator.index(indices_or_sections)
    parts = ary.reshape(*shape[:axis], count, shape[axis] // count, *shape[axis + 1 :])
    return [_squeeze(home, _slice(parts, axis, slice(i, i + 1)), axis) for i in range(count)]


@rule_for(np.flip)
def _flip(home: Traced, m: Traced, axis: Any = None) -> Traced:
    for each in many_axes(axis, m.ndim):
        m = _slice(m, each, slice(None, None, -1))
    return m


@rule_for(np.diff)
def _diff(home: Traced, a: Traced, n: int = 1, axis: int = -1) -> Traced:
    axis = one_axis(axis, a.ndim)
    for _ in range(n):
        later, earlier = _slice(a, axis, slice(1, None)), _slice(a, axis, slice(-1))
        a = later != earlier if a.dtype == bool else later - earlier
    return a


# ---- Indexing -----------------------------------------------------------------------------------


def _indices(home: Traced, value: Any) -> Traced:
    indices = home.lift(value)
    if indices.dtype == bool:
        raise TraceError("weir.jit cannot index by a mask, as that sets a size: use np.where")
    if indices.dtype.kind not in "iu":
        raise TraceError(f"an index must be an integer, not {indices.dtype}")
    if indices.dtype == np.uint64:
        indices = where(home, indices > _OPEN_END, _OPEN_END, indices)
    return indices.astype(np.int64)


@rule_for(np.take)
def _take(home: Traced, a: Any, indices: Any, axis: int | None = None) -> Traced:
    x = home.lift(a).reshape(-1) if axis is None else home.lift(a)
    axis = one_axis(0 if axis is None else axis, x.ndim)
    return home.wrap(home.graph.gather(x.handle, _indices(home, indices).handle, axis))


def _take_together(x: Traced, by_axis: dict[int, Any], place: int) -> Traced:
    """Indexes several axes at once, and puts the broadcast indices' axes at `place`."""
    x = moveaxis(x, x, list(by_axis), range(place, place + len(by_axis)))
    before, sizes, after = (
        x.shape[:place],
        x.shape[place : place + len(by_axis)],
        x.shape[place + len(by_axis) :],
    )
    if len(by_axis) == 1:
        return _take(x, x, next(iter(by_axis.values())), place)
    flat: Any = 0
    for size, indices in zip(sizes, by_axis.values(), strict=True):
        flat = flat * size + _take(x, iota(x, size), indices)  # which checks each one's range
    return _take(x, x.reshape(*before, math.prod(sizes), *after), flat, place)


def _spell_out(index: Any, rank: int) -> list[Any]:
    """A term for each axis, old or new, with the ellipsis kept as a separator."""
    terms = list(index) if isinstance(index, tuple) else [index]
    ellipses = [i for i, term in enumerate(terms) if term is Ellipsis]
    missing = rank + len(ellipses) - sum(term is not None for term in terms)
    if missing < 0 or len(ellipses) > 1:
        raise OutOfRangeError(f"too many indices for an array of {rank} axes")
    place = ellipses[0] if ellipses else len(terms)
    return [*terms[:place], *[slice(None)] * missing, *terms[place:]]


@rule_for(slice)
def _index(x: Traced, index: Any) -> Traced:
    by_axis: dict[int, Traced] = {}
    places = []
    axis = 0
    for place, term in enumerate(_spell_out(index, x.ndim)):
        if term is None:
            x = expand_dims(x, x, axis)
        elif isinstance(term, slice):
            x = _slice(x, axis, term)
        elif term is not Ellipsis:
            by_axis[axis] = _indices(x, term)
            places.append(place)
        axis += term is not Ellipsis
    if not any(indices.ndim for indices in by_axis.values()):
        for axis, indices in reversed(by_axis.items()):
            x = _take(x, x, indices, axis)
        return x
    are_adjacent = places[-1] - places[0] < len(places)
    return _take_together(x, by_axis, min(by_axis) if are_adjacent else 0)
