"""NumPy's reductions, running totals and products."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from weir._errors import TraceError
from weir._jit.elementwise import is_exact, where, widen
from weir._jit.movement import expand_dims, iota, many_axes, moveaxis, one_axis
from weir._jit.traced import Reduce, Traced, rule_for


def _reduce(op: Reduce, x: Traced, axis: Any, keepdims: bool) -> Traced:
    return x.wrap(x.graph.reduce(op, x.handle, many_axes(axis, x.ndim), bool(keepdims)))


def _as_total(x: Traced, dtype: Any) -> Traced:
    if dtype is None and is_exact(x):
        dtype = np.uint64 if x.dtype.kind == "u" else np.int64
    return x.lift(x, dtype)


def _as_float(x: Traced, dtype: Any) -> Traced:
    return x.lift(x, np.float64 if dtype is None and is_exact(x) else dtype)


def _add_totals(op: Reduce, total: object, running_total: object) -> None:
    @rule_for(total)
    def reduce(
        home: Traced, a: Traced, axis: Any = None, dtype: Any = None, *, keepdims: bool = False
    ) -> Traced:
        return _reduce(op, _as_total(a, dtype), axis, keepdims)

    @rule_for(running_total)
    def cumulate(home: Traced, a: Traced, axis: int | None = None, dtype: Any = None) -> Traced:
        x = _as_total(a.reshape(-1) if axis is None else a, dtype)
        axis = one_axis(0 if axis is None else axis, x.ndim)
        return x.wrap(x.graph.cumulate(op, x.handle, axis))


def _add_extremes(op: Reduce, extreme: tuple[object, ...], of_bools: object, place: object) -> None:
    @rule_for(*extreme)
    def reduce(home: Traced, a: Traced, axis: Any = None, *, keepdims: bool = False) -> Traced:
        return _reduce(op, a, axis, keepdims)

    @rule_for(of_bools)
    def test(home: Traced, a: Traced, axis: Any = None, *, keepdims: bool = False) -> Traced:
        return _reduce(op, a.astype(bool), axis, keepdims)

    @rule_for(place)
    def find(home: Traced, a: Traced, axis: int | None = None, *, keepdims: bool = False) -> Traced:
        if axis is None:
            return find(home, a.reshape(-1), 0).reshape((1,) * a.ndim if keepdims else ())
        axis = one_axis(axis, a.ndim)
        size = a.shape[axis]
        places = expand_dims(home, iota(home, size), range(1, a.ndim - axis))
        is_extreme = (a == _reduce(op, a, axis, True)) | (a != a)
        return _reduce(Reduce.MIN, where(home, is_extreme, places, size), axis, keepdims)


_add_totals(Reduce.SUM, np.sum, np.cumsum)
_add_totals(Reduce.PRODUCT, np.prod, np.cumprod)
_add_extremes(Reduce.MAX, (np.max, np.amax), np.any, np.argmax)
_add_extremes(Reduce.MIN, (np.min, np.amin), np.all, np.argmin)


@rule_for(np.count_nonzero)
def _count_nonzero(home: Traced, a: Traced, axis: Any = None, *, keepdims: bool = False) -> Traced:
    return _reduce(Reduce.SUM, a.astype(bool).astype(np.int64), axis, keepdims)


@rule_for(np.mean)
def _mean(
    home: Traced, a: Traced, axis: Any = None, dtype: Any = None, *, keepdims: bool = False
) -> Traced:
    return _reduce(Reduce.MEAN, _as_float(a, dtype), axis, keepdims)


def _add_spread(function: object, exponent: float) -> None:
    @rule_for(function)
    def spread(
        home: Traced,
        a: Traced,
        axis: Any = None,
        dtype: Any = None,
        *,
        ddof: Any = 0,
        keepdims: bool = False,
    ) -> Any:
        a = _as_float(a, dtype)
        deviation = widen(a) - _reduce(Reduce.MEAN, widen(a), axis, True)
        count = math.prod(a.shape[each] for each in many_axes(axis, a.ndim))
        squares = _reduce(Reduce.SUM, deviation * deviation, axis, keepdims)
        freedom = np.maximum(home.lift(count - ddof, squares.dtype), 0)
        return ((squares / freedom) ** exponent).astype(a.dtype)


_add_spread(np.var, 1)
_add_spread(np.std, 0.5)


@rule_for(np.linalg.norm)
def _norm(
    home: Traced, x: Traced, ord: Any = None, axis: Any = None, keepdims: bool = False
) -> Any:
    x = _as_float(x, None)
    if ord is not None and (len(many_axes(axis, x.ndim)) != 1 or ord not in (1, 2, math.inf)):
        raise TraceError("weir.jit supports the default norm, and of vectors also 1, 2 and inf")
    if ord in (1, math.inf):
        return _reduce(Reduce.SUM if ord == 1 else Reduce.MAX, abs(x), axis, keepdims)
    return (_reduce(Reduce.SUM, widen(x) ** 2, axis, keepdims) ** 0.5).astype(x.dtype)


# ---- Products -----------------------------------------------------------------------------------


@rule_for(np.dot)
def _dot(home: Traced, a: Any, b: Any) -> Any:
    left, right = home.lift(a), home.lift(b)
    if not left.ndim or not right.ndim:
        return left * right
    if right.ndim <= 2:
        return left @ right
    right = moveaxis(home, right, -2, 0)
    rows, *columns = right.shape
    return (left @ right.reshape(rows, math.prod(columns))).reshape(*left.shape[:-1], *columns)


@rule_for(np.outer)
def _outer(home: Traced, a: Any, b: Any) -> Any:
    return home.lift(a).reshape(-1, 1) * home.lift(b).reshape(-1)
