"""`weir.grad`: the gradients of NumPy functions, which are traced as `weir.jit` traces them."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any

from weir._arrays import is_float
from weir._errors import TraceError
from weir._jit import Function
from weir._jit.nests import flatten, name_leaves, rebuild
from weir._jit.traced import Traced, find_traced

_Names = str | Iterable[str] | None


def _watch(home: Traced, name: str, leaf: Any) -> Traced:
    x = home.lift(leaf)
    if not is_float(x.dtype):
        raise TraceError(f"cannot take a gradient with respect to {name}, which is {x.dtype}")
    return Traced(x.graph, x.graph.watch(x.handle), isinstance(leaf, Traced) and leaf.weak)


def _scalar_of(home: Traced, result: Any) -> Traced:
    first = result[0] if isinstance(result, tuple) and result else result
    y = None if first is None or isinstance(first, dict | list | tuple) else home.lift(first)
    if y is None or y.ndim or not is_float(y.dtype):
        raise TraceError(
            f"the function must return a float scalar, or a tuple that starts with one, not {first}"
        )
    return y


def _differentiate(
    function: Callable[..., Any], wrt: _Names, static: Iterable[str], keeps_value: bool
) -> Function[..., Any]:
    signature = inspect.signature(function)
    is_one = wrt is None or isinstance(wrt, str)
    names = (
        [*signature.parameters][:1] if wrt is None else [wrt] if isinstance(wrt, str) else [*wrt]
    )
    if unknown := [name for name in names if name not in signature.parameters]:
        raise TraceError(f"wrt names {unknown}, which the function does not take")
    if not names:
        raise TraceError("there is no argument to take a gradient with respect to")

    @functools.wraps(function, updated=())
    def differentiated(*args: Any, **kwargs: Any) -> Any:
        call = signature.bind(*args, **kwargs)
        for name in names:
            call.arguments.setdefault(name, signature.parameters[name].default)
        everything: list[Any] = []
        flatten(call.arguments, everything)
        home = find_traced(everything)
        if home is None:
            raise TraceError("the function was given no array or number to trace")
        layouts, xs = [], []
        for name in names:
            leaves: list[Any] = []
            layouts.append(flatten(call.arguments[name], leaves))
            watched = [
                _watch(home, *pair)
                for pair in zip(name_leaves(layouts[-1], name), leaves, strict=True)
            ]
            call.arguments[name] = rebuild(layouts[-1], iter(watched))
            xs += [x.handle for x in watched]
        result = function(*call.args, **call.kwargs)
        found = map(home.wrap, home.graph.grad(_scalar_of(home, result).handle, xs))
        nested = tuple(rebuild(layout, found) for layout in layouts)
        gradients = nested[0] if is_one else nested
        return (result, gradients) if keeps_value else gradients

    if isinstance(function, Function):
        return function._around(differentiated, static)
    return Function(differentiated, static, 0)


def grad(
    function: Callable[..., Any], /, wrt: _Names = None, *, static: Iterable[str] = ()
) -> Function[..., Any]:
    """A function under `weir.jit` that gives the gradient of `function`, which returns a scalar.

    wrt: the name of the argument, by default the first, or several for a tuple of gradients. An
        argument may be nested in tuples, lists and dicts, and its gradient is nested likewise.
    static: as for `weir.jit`.
    """
    return _differentiate(function, wrt, static, False)


def value_and_grad(
    function: Callable[..., Any], /, wrt: _Names = None, *, static: Iterable[str] = ()
) -> Function[..., Any]:
    """As `grad`, but gives the function's result too, first.

    That may be a tuple, whose first item is the scalar. The rest are passed on.
    """
    return _differentiate(function, wrt, static, True)


def stop_gradient(x: Any, /) -> Any:
    """`x`, which may be nested, as a value that passes no gradient back."""
    leaves: list[Any] = []
    layout = flatten(x, leaves)
    stopped = (
        Traced(v.graph, v.graph.stop_gradient(v.handle), v.weak) if isinstance(v, Traced) else v
        for v in leaves
    )
    return rebuild(layout, stopped)
