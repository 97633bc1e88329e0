"""`weir.operator`: NumPy functions that programs call by name."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from weir import _native
from weir._arrays import Array, DType, as_array, code_of, densify, dtype_of, is_float
from weir._causes import offer_cause
from weir._errors import TraceError
from weir._imports import deferred

_TEXT = 8  # WEIR_TEXT
_GRADIENT_SUFFIX = ".gradient"  # WEIR_GRADIENT_SUFFIX

# As the extension gives an input, an output or an attribute: dtype, shape, and memory or None.
_Described = tuple[int, tuple[int, ...], Any]
_Inputs = Sequence[_Described | None]
_Attributes = Sequence[tuple[str, _Described]]


class AtMost(NamedTuple):
    """A size in a shape rule's answer that is only a bound: the result's own size counts."""

    size: int


class ArrayType(NamedTuple):
    """What a shape rule is given for each input, and gives for each output."""

    shape: tuple[Any, ...]
    dtype: Any

    @property
    def ndim(self) -> int:
        return len(self.shape)


# ---- From the extension's forms, and back -------------------------------------------------------


def _array(code: int, shape: tuple[int, ...], memory: Any) -> Array:
    return np.ndarray(shape, dtype_of(code), memory)


def _attribute(code: int, shape: tuple[int, ...], data: bytes) -> Any:
    if code != _TEXT:
        return _array(code, shape, data) if shape else _array(code, shape, data).item()
    texts = data.decode(errors="surrogateescape").split("\0")[:-1]
    return texts if shape else texts[0]


def _keywords(attributes: _Attributes) -> dict[str, Any]:
    return {name: _attribute(*value) for name, value in attributes}


def _required_code(dtype: DType, what: str) -> int:
    code = code_of(dtype)
    if code is None:
        raise TypeError(f"{what} has the type {dtype}, which Weir lacks")
    return code


def _describe_attribute(name: str, value: Any) -> tuple[str, int, bytes, bytes]:
    """Its name, dtype, sizes and elements."""
    array = np.asarray(value)
    sizes = np.array(array.shape, np.int64).tobytes()
    if array.dtype.kind != "U":
        code = _required_code(array.dtype, f"attribute {name!r}")
        return name, code, sizes, densify(array).tobytes()
    texts = "".join(f"{text}\0" for text in array.flat)
    if texts.count("\0") != array.size:
        raise ValueError(f"attribute {name!r} has a NUL in a string")
    return name, _TEXT, sizes, texts.encode(errors="surrogateescape")


def _describe_output(output: Any) -> tuple[int, bytes, int]:
    """Its dtype, sizes, and a bit for each axis whose size is a bound."""
    if not isinstance(output, ArrayType):
        raise TypeError(f"a shape rule must give a weir.ArrayType or several, not {output!r}")
    shape = list(output.shape)
    bounded = sum(1 << axis for axis, size in enumerate(shape) if isinstance(size, AtMost))
    sizes = np.array([size.size if isinstance(size, AtMost) else size for size in shape])
    if shape and (sizes.ndim != 1 or sizes.dtype.kind not in "iu"):
        raise TypeError(f"a shape must be integers, not {output.shape}")
    code = _required_code(np.dtype(output.dtype), "an output")
    return code, sizes.astype(np.int64).tobytes(), bounded


def _conform(index: int, result: Any, code: int, shape: tuple[int, ...]) -> Array:
    array = as_array(result)
    if array.ndim != len(shape):
        raise ValueError(f"output {index} has the shape {array.shape}, but the rule gave {shape}")
    return densify(array.astype(dtype_of(code), casting="same_kind", copy=False))


def explain(error: BaseException, becomes_cause: bool) -> bytes:
    """Called by the extension: the message for an exception that an operator raised."""
    lines = [f"{type(error).__name__}: {error}".removesuffix(": ")]
    for frame, line in list(deferred("traceback").walk_tb(error.__traceback__))[-1:]:
        if frame.f_globals is not globals():
            lines.append(f"at {frame.f_code.co_filename}:{line}")
    message = "\n  ".join(lines).replace("\0", " ").encode(errors="replace")
    if becomes_cause:
        offer_cause(message.decode(), error)
    return message


# ---- Operators ----------------------------------------------------------------------------------


def _find_traced(values: Any) -> Any:
    return deferred("weir._jit.traced").find_traced(values)


def _like_first(*inputs: ArrayType, **attributes: Any) -> ArrayType:
    if not inputs:
        raise TypeError("an operator with no input needs a shape rule")
    return inputs[0]


def _is_float(x: Any) -> bool:
    return x is not None and is_float(x.dtype)


class Operator:
    """A function under `weir.operator`. Under `weir.jit`, calling it adds it to the program."""

    def __init__(
        self, domain: str, name: str, function: Callable[..., Any], rule: Callable[..., Any]
    ) -> None:
        functools.update_wrapper(self, function)
        self.domain, self.name = domain, name
        self._function, self._rule = function, rule

    def __reduce__(self) -> str:
        return self._function.__qualname__

    def _by_value(self) -> tuple[Any, ...]:
        """As `__reduce__`, for a process that cannot import it."""
        return Operator, (self.domain, self.name, self._function, self._rule)

    def _register(self) -> None:
        _native.register_operator(self.domain, self.name, self)
        _note_registered((self.domain, self.name), self)

    def __call__(self, /, *inputs: Any, **attributes: Any) -> Any:
        if _find_traced(inputs) is None:
            return self._function(*inputs, **attributes)
        return call_operator(self.domain, self.name, *inputs, **attributes)

    def gradient(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Registers the decorated function as this operator's gradient.

        It is given the inputs, the outputs and each output's gradient, and the attributes by
        keyword. It returns the gradient of each input, which for one that has none may be None.
        """

        def rule(*types: Any, forward_input_count: int, **attributes: Any) -> list[ArrayType]:
            return [x for x in types[:forward_input_count] if _is_float(x)]

        def compute(*arrays: Any, forward_input_count: int, **attributes: Any) -> tuple[Any, ...]:
            found = function(*arrays, **attributes)
            found = found if isinstance(found, tuple) else (found,)
            if len(found) != forward_input_count:
                raise ValueError(f"got {len(found)} gradients for {forward_input_count} inputs")
            pairs = zip(arrays, found, strict=False)
            return tuple(np.zeros_like(x) if dx is None else dx for x, dx in pairs if _is_float(x))

        operator(self.domain, self.name + _GRADIENT_SUFFIX, shape=rule)(compute)
        return function

    def _ask_rule(self, inputs: _Inputs, attributes: _Attributes) -> list[tuple[int, bytes, int]]:
        types = [x and ArrayType(x[1], dtype_of(x[0])) for x in inputs]
        outputs = self._rule(*types, **_keywords(attributes))
        is_many = isinstance(outputs, list | tuple) and not isinstance(outputs, ArrayType)
        return [_describe_output(output) for output in (outputs if is_many else [outputs])]

    def _compute(
        self, inputs: _Inputs, attributes: _Attributes, outputs: Sequence[_Described]
    ) -> list[Array]:
        results = self._function(*(x and _array(*x) for x in inputs), **_keywords(attributes))
        is_many = isinstance(results, tuple) or (isinstance(results, list) and len(outputs) > 1)
        results = results if is_many else [results]
        if len(results) != len(outputs):
            raise ValueError(f"got {len(results)} outputs, but the rule gave {len(outputs)}")
        return [_conform(i, results[i], code, shape) for i, (code, shape, _) in enumerate(outputs)]


# For other processes to repeat, oldest first: each operator, and each plug-in's path.
registered: dict[tuple[str, str] | str, Operator | str] = {}


def _note_registered(key: tuple[str, str] | str, what: Operator | str) -> None:
    registered.pop(key, None)
    registered[key] = what


def load_operators(path: str | bytes | os.PathLike[str] | os.PathLike[bytes], /) -> None:
    """Registers the operators of a plug-in. It is native code: load only those that you trust."""
    _native.load_operators(path)
    file = os.path.realpath(os.fsdecode(path))
    _note_registered(file, file)


def operator(
    domain: str, name: str, /, shape: Callable[..., Any] = _like_first
) -> Callable[[Callable[..., Any]], Operator]:
    """Registers the decorated function as a custom operator, in place of any of that name.

    It is given each input as a read-only array, or None, and each attribute by keyword; it returns
    an array, or a tuple of them. `shape` is given the same with an `ArrayType` for each array, and
    returns those of the outputs. By default the one output is like the first input.
    """

    def register(function: Callable[..., Any]) -> Operator:
        made = Operator(domain, name, function, shape)
        made._register()
        return made

    return register


def call_operator(domain: str, name: str, /, *inputs: Any, **attributes: Any) -> Any:
    """Under `weir.jit`, calls any registered operator, such as a plug-in's."""
    home = _find_traced(inputs)
    if home is None:
        raise TraceError("call_operator needs an input that weir.jit is tracing")
    handles = [-1 if x is None else home.lift(x).handle for x in inputs]
    if any(_find_traced(value) is not None for value in attributes.values()):
        raise TraceError("an attribute must be constant: name it in jit(static=...)")
    described = [_describe_attribute(*pair) for pair in attributes.items()]
    outputs = [home.wrap(x) for x in home.graph.operate(domain, name, handles, described)]
    return outputs[0] if len(outputs) == 1 else tuple(outputs)
