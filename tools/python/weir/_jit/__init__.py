"""`weir.jit`: traces a NumPy function into a program, once for each kind of arguments."""

from __future__ import annotations

import functools
import inspect
import os
import sys
import threading
import types
from collections.abc import Callable, Hashable, Iterable
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, ParamSpec, TypeVar, overload

import numpy as np

from weir import _native
from weir._arrays import DeviceArray
from weir._errors import TraceError
from weir._imports import deferred
from weir._jit import elementwise, movement, reductions  # noqa: F401 (they fill in the rules)
from weir._jit.nests import Nest, Static, flatten, name_leaves, pair_targets, rebuild
from weir._jit.traced import Traced, constant, find_traced, is_weak, required_code
from weir._model import Recipe
from weir._program import Program, Settings, compile_graph
from weir._variables import Variable, refusing_reads

if TYPE_CHECKING:
    from weir._inspect import Inspection

P = ParamSpec("P")
R = TypeVar("R")


class _Trace(NamedTuple):
    program: Program
    results: Any  # their layout


def _name_inputs(layout: Nest) -> list[str]:
    pairs = zip(layout.keys, layout.items, strict=True)
    return [leaf for name, item in pairs for leaf in name_leaves(item, name)]


def _name_sizes(name: str, leaf: Any) -> list[str]:
    return [f"{name}.shape[{axis}]" for axis in range(0 if is_weak(leaf) else leaf.ndim)]


def add_input(graph: _native.Graph, name: str, leaf: Any) -> Traced:
    code = required_code(np.dtype(type(leaf)) if is_weak(leaf) else leaf.dtype)
    return Traced(graph, graph.input(name, code, _name_sizes(name, leaf)), is_weak(leaf))


class Function(Generic[P, R]):
    """A function under `weir.jit`."""

    def __init__(
        self,
        function: Callable[P, R],
        static: Iterable[str],
        threads: int,
        device: str | None = None,
        precision: str = "f32",
    ) -> None:
        functools.update_wrapper(self, function)
        self._function, self._threads = function, threads
        self._settings = Settings({}, device=device, precision=precision)
        self._signature = inspect.signature(function)
        self._static = {static} if isinstance(static, str) else set(static)
        self._traces: dict[Hashable, _Trace] = {}
        self._by_arrays: dict[Hashable, _Trace] = {}  # for calls with only positional arrays
        self._locks: dict[Hashable, threading.RLock] = {}
        if unknown := self._static - self._signature.parameters.keys():
            raise TraceError(f"static names {sorted(unknown)}, which the function does not take")

    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., R]:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> str | tuple[Any, ...]:
        """By name if the decorator took the function's, and otherwise as what it wraps."""
        name: str = getattr(self._function, "__qualname__", "")
        found: Any = sys.modules.get(self.__module__)
        for part in name.split("."):
            found = getattr(found, part, None)
        return name if found is self else self._by_value()

    def _by_value(self) -> tuple[Any, ...]:
        options = self._static, self._threads, self._settings.device, self._settings.precision
        return Function, (self._function, *options)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        kinds = [(a.dtype, a.ndim) for a in args if type(a) is np.ndarray]
        is_plain = len(kinds) == len(args) and not kwargs
        trace = self._by_arrays.get(tuple(kinds)) if is_plain else None
        leaves: Any = args
        out = self._take_out(kwargs) if kwargs else None
        if trace is None:
            layout, leaves = self._take_apart(args, kwargs)
            if find_traced(leaves) is not None:  # called from another traced function
                if out is not None:
                    raise TraceError("a traced function cannot update variables; return the values")
                return self._function(*args, **kwargs)
            trace = self._find_trace(layout, leaves)
            if is_plain:
                self._by_arrays[tuple(kinds)] = trace
        if out is None:
            outputs = trace.program.run(*leaves)
        else:
            outputs = trace.program.run(*leaves, out=[*pair_targets(trace.results, out, "out")])
        result: R = rebuild(trace.results, iter(outputs))
        return result

    def enqueue(self, *args: Any, **kwargs: Any) -> Any:
        """Starts the call, and at once gives its results as variables. Arrays are copied.

        `out=` names variables to update. It is nested as the results are, with None for new ones.
        """
        out = self._take_out(kwargs)
        layout, leaves = self._take_apart(args, kwargs)
        trace = self._find_trace(layout, leaves)
        targets = [*pair_targets(trace.results, out, "out")]
        return rebuild(trace.results, iter(trace.program.enqueue(*leaves, out=targets)))

    def _around(self, function: Callable[..., Any], static: Iterable[str]) -> Function[..., Any]:
        """Another function with this one's settings."""
        names = self._static | ({static} if isinstance(static, str) else {*static})
        settings = self._settings
        return Function(function, names, self._threads, settings.device, settings.precision)

    def _take_out(self, kwargs: dict[str, Any]) -> Any:
        """The keyword is the function's own if it can take it."""
        parameters = self._signature.parameters
        if "out" in parameters or any(p.kind is p.VAR_KEYWORD for p in parameters.values()):
            return None
        return kwargs.pop("out", None)

    def compile(self, *args: P.args, **kwargs: P.kwargs) -> Program:
        """The program for arguments of these types and ranks, without running it."""
        return self._find_trace(*self._take_apart(args, kwargs)).program

    def inspect(self, *args: P.args, **kwargs: P.kwargs) -> Inspection:
        """What the compiler makes of the function, counted at the sizes of these arguments."""
        layout, leaves = self._take_apart(args, kwargs)
        sizes = {
            size_name: size
            for name, leaf in zip(_name_inputs(layout), leaves, strict=True)
            for size_name, size in zip(_name_sizes(name, leaf), np.shape(leaf), strict=True)
        }
        recipe = Recipe(b"", device=self._settings.device, precision=self._settings.precision)
        graph, _ = self._build(layout, leaves)
        inspection: Inspection = deferred("weir._inspect").Inspection(recipe, sizes, graph)
        return inspection

    def _take_apart(self, args: Any, kwargs: Any) -> tuple[Nest, list[Any]]:
        arguments = self._signature.bind(*args, **kwargs).arguments
        for name in self._static & arguments.keys():
            arguments[name] = Static(type(arguments[name]), arguments[name])
        leaves: list[Any] = []
        return flatten(arguments, leaves), leaves

    def _find_trace(self, layout: Nest, leaves: list[Any]) -> _Trace:
        key: Any = layout, *(type(x) if is_weak(x) else (x.dtype, x.ndim) for x in leaves)
        try:
            trace = self._traces.get(key)
        except TypeError as error:
            raise TraceError(f"an argument that is not traced must be hashable: {error}") from None
        if trace is not None:
            return trace
        # Threads share one compile. The child of a fork must not wait for one of its parent's.
        with self._locks.setdefault((os.getpid(), key), threading.RLock()):
            if key not in self._traces:
                self._traces[key] = self._trace(layout, leaves)
            return self._traces[key]

    def _trace(self, layout: Nest, leaves: list[Any]) -> _Trace:
        graph, results = self._build(layout, leaves)
        return _Trace(compile_graph(graph, self._settings, self._threads), results)

    def _build(self, layout: Nest, leaves: list[Any]) -> tuple[_native.Graph, Any]:
        """The graph, and the layout of its results."""
        graph = _native.Graph()
        names = _name_inputs(layout)
        inputs = [add_input(graph, *pair) for pair in zip(names, leaves, strict=True)]
        call = inspect.BoundArguments(self._signature, rebuild(layout, iter(inputs)))

        outputs: list[Any] = []
        with refusing_reads():
            results = flatten(self._function(*call.args, **call.kwargs), outputs)
            outputs = [x.numpy() if isinstance(x, Variable | DeviceArray) else x for x in outputs]
        if not outputs:
            raise TraceError("the function returned no array or number")
        home = constant(graph, 0)
        for name, output in zip(name_leaves(results, "result"), outputs, strict=True):
            graph.output(name, home.lift(output).handle)
        return graph, results


@overload
def jit(
    function: Callable[P, R],
    /,
    *,
    static: Iterable[str] = (),
    threads: int = 0,
    device: str | None = None,
    precision: str = "f32",
) -> Function[P, R]: ...
@overload
def jit(
    *,
    static: Iterable[str] = (),
    threads: int = 0,
    device: str | None = None,
    precision: str = "f32",
) -> Callable[[Callable[P, R]], Function[P, R]]: ...
def jit(
    function: Any = None,
    /,
    *,
    static: Iterable[str] = (),
    threads: int = 0,
    device: str | None = None,
    precision: str = "f32",
) -> Any:
    """Compiles a function of NumPy operations into one fused program, which serves all sizes.

    Arrays, variables, ints and floats are the program's inputs, also inside tuples, lists and
    dicts. Any other argument, and each one named in `static`, is compiled in, as are the arrays
    that the function closes over.
    A new dtype, rank or compiled-in argument means a new trace.
    `device` and `precision` are as for `weir.compile`.
    """
    if function is None:
        return lambda decorated: Function(decorated, static, threads, device, precision)
    return Function(function, static, threads, device, precision)
