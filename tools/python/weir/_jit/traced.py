"""The stand-in for an array or a number while a function is traced.

It knows the graph's primitives. What NumPy's functions mean is in the modules that fill `RULES`.
"""

from __future__ import annotations

import enum
import functools
import inspect
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn, TypeVar

import numpy as np

from weir import _native
from weir._arrays import DType, as_array, code_of, densify, dtype_of
from weir._errors import InvalidArgumentError, TraceError

# The numbers of weir/graph.h.
Unary = enum.IntEnum(
    "Unary", "NEG ABS RELU NOT FLOOR ROUND SQRT EXP LOG LOG1P SIN COS TANH ERF LOGISTIC"
)
Binary = enum.IntEnum("Binary", "ADD SUB MUL DIV REM MIN MAX POW ATAN2 AND OR XOR SHL SHR LT LE EQ")
Reduce = enum.IntEnum("Reduce", "SUM PRODUCT MIN MAX MEAN")

Rule = Callable[..., Any]
RuleT = TypeVar("RuleT", bound=Rule)

# By the NumPy function that each stands for. That of `np.ufunc` serves every ufunc, and that of
# `slice` is indexing.
RULES: dict[object, Rule] = {}


def rule_for(*functions: object) -> Callable[[RuleT], RuleT]:
    def register(rule: RuleT) -> RuleT:
        RULES.update(dict.fromkeys(functions, rule))
        return rule

    return register


def is_weak(value: object) -> bool:
    """Whether it is a Python number, which takes the width of the array that it meets."""
    return type(value) in (int, float) or (isinstance(value, Traced) and value.weak)


def required_code(dtype: Any) -> int:
    code = code_of(np.dtype(dtype))
    if code is None:
        raise TraceError(f"weir.jit does not support the type {np.dtype(dtype)}")
    return code


def _operate(ufunc: np.ufunc, *operands: Any) -> Any:
    """An operator differs from its ufunc in that Python numbers give a Python number."""
    if not all(map(is_weak, operands)):
        return RULES[np.ufunc](ufunc, *operands)
    if ufunc is np.power and type(operands[1]) is int and operands[1] < 0:
        operands = operands[0], float(operands[1])
    result = RULES[np.ufunc](ufunc, *operands)
    return tuple(map(Traced.weakened, result)) if ufunc.nout > 1 else result.weakened()


def _operator(ufunc: np.ufunc) -> Rule:
    return lambda *operands: _operate(ufunc, *operands)


def _operators(ufunc: np.ufunc) -> tuple[Rule, Rule, Rule]:
    """The plain, reflected and augmented forms. The last makes a new value of the old type."""

    def augmented(x: Traced, other: Any) -> Any:
        result = _operate(ufunc, x, other)
        if x.ndim and not np.can_cast(result.dtype, x.dtype, "same_kind"):
            raise TraceError(f"cannot update an array of {x.dtype} with {result.dtype}")
        return result.astype(x.dtype) if x.ndim else result

    return _operator(ufunc), lambda x, other: _operate(ufunc, other, x), augmented


def _method(function: Rule) -> Rule:
    return lambda x, *args, **kwargs: x.__array_function__(function, (), (x, *args), kwargs)


def _one_or_many(arguments: tuple[Any, ...]) -> Any:
    return arguments[0] if len(arguments) == 1 else arguments


class Traced:
    __slots__ = ("dims", "dtype", "graph", "handle", "weak")

    def __init__(self, graph: _native.Graph, handle: int, weak: bool = False) -> None:
        code, dims = graph.type_of(handle)
        self.graph, self.handle, self.weak = graph, handle, weak
        self.dtype: DType = dtype_of(code)
        self.dims: tuple[int, ...] = dims  # -1 where only a run will know

    def __repr__(self) -> str:
        sizes = ", ".join("?" if size < 0 else str(size) for size in self.dims)
        return "a traced size or number" if self.weak else f"a traced {self.dtype}[{sizes}]"

    # ---- Primitives -----------------------------------------------------------------------------

    def wrap(self, handle: int) -> Traced:
        return Traced(self.graph, handle)

    def weakened(self) -> Traced:
        return Traced(self.graph, self.handle, self.dtype != bool)

    def lift(self, value: Any, dtype: Any = None) -> Traced:
        """`value` in this graph, converted to `dtype` if that is given."""
        if isinstance(value, list | tuple) and find_traced(value) is not None:
            value = np.stack([self.lift(item) for item in value])
        if not isinstance(value, Traced):
            return constant(self.graph, value, dtype)
        if value.graph is not self.graph:
            raise TraceError(f"{value} belongs to another call of weir.jit: pass it as an argument")
        return value.astype(value.dtype if dtype is None else dtype)

    def size_handles(self, sizes: Any) -> list[int]:
        is_many = isinstance(sizes, Sequence) or np.ndim(sizes) > 0
        lifted = [self.lift(size) for size in (sizes if is_many else [sizes])]
        if any(size.ndim or size.dtype.kind not in "iu" for size in lifted):
            raise TraceError(f"sizes and places must be integers, not {sizes}")
        return [size.handle for size in lifted]

    def astype(self, dtype: Any, *, copy: bool = True) -> Traced:
        return self.wrap(self.graph.cast(self.handle, required_code(dtype)))

    def unary(self, op: Unary) -> Traced:
        return self.wrap(self.graph.unary(op, self.handle))

    def binary(self, op: Binary, other: Traced) -> Traced:
        return self.wrap(self.graph.binary(op, self.handle, other.handle))

    # ---- NumPy's protocols ----------------------------------------------------------------------

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        if method != "__call__":
            raise TraceError(f"weir.jit does not support {ufunc.__name__}.{method}")
        if "out" in options:
            raise TraceError("weir.jit cannot write into an array: use a = a + b, not += or out=")
        if options.keys() - {"dtype"}:
            raise TraceError(f"weir.jit does not support {ufunc.__name__} with {list(options)}")
        return RULES[np.ufunc](ufunc, *operands, **options)

    def __array_function__(
        self, function: Rule, types: object, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> Any:
        """A rule's first parameter is this value, which stands for the graph."""
        name = f"{function.__module__}.{function.__name__}"
        if function not in RULES:
            raise TraceError(f"weir.jit does not support {name}")
        try:
            inspect.signature(RULES[function]).bind(self, *args, **kwargs)
        except TypeError as error:
            raise TraceError(f"under weir.jit, {name}: {error}") from None
        return RULES[function](self, *args, **kwargs)

    @property
    def ndim(self) -> int:
        return len(self.dims)

    @property
    def shape(self) -> tuple[Any, ...]:
        return tuple(
            size if size >= 0 else Traced(self.graph, self.graph.size(self.handle, axis), True)
            for axis, size in enumerate(self.dims)
        )

    @property
    def size(self) -> Any:
        return math.prod(self.shape)

    @property
    def T(self) -> Any:
        return self.transpose()

    @property
    def mT(self) -> Any:
        return self.swapaxes(-1, -2)

    def reshape(self, *shape: Any) -> Traced:
        return self.wrap(self.graph.reshape(self.handle, self.size_handles(_one_or_many(shape))))

    def transpose(self, *axes: Any) -> Any:
        return RULES[np.transpose](self, self, _one_or_many(axes) if axes else None)

    def __getitem__(self, index: Any) -> Any:
        return RULES[slice](self, index)

    all, any = _method(np.all), _method(np.any)
    argmax, argmin = _method(np.argmax), _method(np.argmin)
    clip, round, copy = _method(np.clip), _method(np.round), _method(np.copy)
    cumprod, cumsum = _method(np.cumprod), _method(np.cumsum)
    dot, take = _method(np.dot), _method(np.take)
    flatten = ravel = _method(np.ravel)
    max, min, prod, sum = _method(np.max), _method(np.min), _method(np.prod), _method(np.sum)
    mean, std, var = _method(np.mean), _method(np.std), _method(np.var)
    squeeze, swapaxes = _method(np.squeeze), _method(np.swapaxes)

    __add__, __radd__, __iadd__ = _operators(np.add)
    __sub__, __rsub__, __isub__ = _operators(np.subtract)
    __mul__, __rmul__, __imul__ = _operators(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _operators(np.true_divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(np.floor_divide)
    __mod__, __rmod__, __imod__ = _operators(np.remainder)
    __pow__, __rpow__, __ipow__ = _operators(np.power)
    __matmul__, __rmatmul__, __imatmul__ = _operators(np.matmul)
    __and__, __rand__, __iand__ = _operators(np.bitwise_and)
    __or__, __ror__, __ior__ = _operators(np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _operators(np.bitwise_xor)
    __lshift__, __rlshift__, __ilshift__ = _operators(np.left_shift)
    __rshift__, __rrshift__, __irshift__ = _operators(np.right_shift)
    __divmod__, __rdivmod__ = _operators(np.divmod)[:2]
    __lt__, __le__ = _operator(np.less), _operator(np.less_equal)
    __gt__, __ge__ = _operator(np.greater), _operator(np.greater_equal)
    __eq__, __ne__ = _operator(np.equal), _operator(np.not_equal)
    __neg__, __pos__ = _operator(np.negative), _operator(np.positive)
    __abs__, __invert__ = _operator(np.absolute), _operator(np.invert)

    # ---- What needs a value before there is one -------------------------------------------------

    def _refuse(self, use: str, advice: str) -> NoReturn:
        raise TraceError(f"cannot {use} {self}, which has no value until the run: {advice}")

    def __bool__(self) -> NoReturn:
        self._refuse("branch on", "use np.where, or name the argument in jit(static=...)")

    def __index__(self) -> NoReturn:
        self._refuse(
            "make a Python int of",
            "give like=x to np.zeros or np.arange, or name the argument in jit(static=...)",
        )

    def __float__(self) -> NoReturn:
        self._refuse("make a Python float of", "use operators, such as n ** 0.5, in place of math")

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        self._refuse("make a NumPy array of", "give like=x to the function that makes the array")

    def __setitem__(self, index: Any, value: Any) -> NoReturn:
        raise TraceError("weir.jit cannot write into an array: use np.where or np.concatenate")

    def __len__(self) -> int:
        if not self.dims or self.dims[0] < 0:
            self._refuse("loop over or count", "use x.shape[0], and operate on whole arrays")
        return self.dims[0]

    def __iter__(self) -> Iterator[Any]:
        return map(functools.partial(RULES[slice], self), range(len(self)))


def find_traced(value: Any) -> Traced | None:
    if not isinstance(value, list | tuple):
        return value if isinstance(value, Traced) else None
    return next((found for found in map(find_traced, value) if found is not None), None)


def constant(graph: _native.Graph, value: Any, dtype: Any = None) -> Traced:
    array = as_array(value)
    if dtype is not None:
        if type(value) is int and not holds(np.dtype(dtype), value):
            raise InvalidArgumentError(f"the integer {value} does not fit {np.dtype(dtype)}")
        array = array.astype(dtype, copy=False)
    return Traced(graph, graph.constant(required_code(array.dtype), densify(array)))


def holds(dtype: DType, integer: int) -> bool:
    return dtype.kind not in "iu" or np.iinfo(dtype).min <= integer <= np.iinfo(dtype).max
