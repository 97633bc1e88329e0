"""NumPy's type promotion, its ufuncs, and its other elementwise functions."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from weir._arrays import DType, as_array
from weir._errors import InvalidArgumentError, TraceError
from weir._jit.traced import Binary, Rule, Traced, Unary, find_traced, holds, is_weak, rule_for

# ---- Promotion, by the rules of NumPy 2 ---------------------------------------------------------


def _type_of(home: Traced, value: Any) -> Any:
    """A dtype, or `int` or `float` for a Python number."""
    if isinstance(value, Traced) and value.weak:
        return int if value.dtype.kind == "i" else float
    if is_weak(value):
        return type(value)
    return (as_array(value) if find_traced(value) is None else home.lift(value)).dtype


def _loop_types(ufunc: np.ufunc, types: list[Any], dtype: Any = None) -> tuple[DType, ...]:
    if not any(isinstance(kind, np.dtype) for kind in types):
        types = [np.dtype(kind) for kind in types]
    results = (None if dtype is None else np.dtype(dtype),) * ufunc.nout
    signature = (None,) * ufunc.nin + results
    return ufunc.resolve_dtypes((*types, *(None,) * ufunc.nout), signature=signature)


@rule_for(np.result_type)
def common_type(home: Traced, *values: Any) -> DType:
    types = [
        np.dtype(value) if isinstance(value, np.dtype | type | str) else _type_of(home, value)
        for value in values
    ]
    strong = [kind for kind in types if isinstance(kind, np.dtype)]
    result = np.result_type(*(strong or types))
    for kind in types:
        if not isinstance(kind, np.dtype):
            result = _loop_types(np.maximum, [result, kind])[-1]
    return result


def is_exact(x: Traced) -> bool:
    return x.dtype.kind in "biu"


def widen(x: Traced) -> Traced:
    """So that a formula on 16-bit floats rounds once."""
    return x.astype(np.float32) if x.dtype.itemsize == 2 and not is_exact(x) else x


# ---- Functions that are not ufuncs --------------------------------------------------------------


@rule_for(np.where)
def where(home: Traced, condition: Any, x: Any, y: Any) -> Traced:
    dtype = common_type(home, x, y)
    operands = home.lift(condition, bool), home.lift(x, dtype), home.lift(y, dtype)
    return home.wrap(home.graph.select(*(operand.handle for operand in operands)))


def _pick(condition: Traced, x: Any, y: Any) -> Traced:
    return where(condition, condition, x, y)


@rule_for(np.clip)
def _clip(
    home: Traced, a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None
) -> Any:
    x: Any = home.lift(a)
    for limit, bound in (
        (np.maximum, a_min),
        (np.maximum, min),
        (np.minimum, a_max),
        (np.minimum, max),
    ):
        is_idle = type(bound) is int and not holds(x.dtype, bound) and limit(bound, 0) == 0
        if bound is not None and not is_idle:
            x = limit(x, bound)
    return x


@rule_for(np.round, np.around)
def _round(home: Traced, a: Any, decimals: int = 0) -> Any:
    x, scale = home.lift(a), 10.0 ** abs(decimals)
    if decimals < 0:
        return ((x / scale).unary(Unary.ROUND) * scale).astype(x.dtype)
    return x if is_exact(x) else (x * scale).unary(Unary.ROUND) / scale


# ---- Ufuncs, on operands that have been promoted ------------------------------------------------


def _unary(op: Unary) -> Rule:
    return lambda x: x.unary(op)


def _binary(op: Binary, for_bools: Binary | None = None) -> Rule:
    return lambda a, b: a.binary(for_bools if for_bools and a.dtype == bool else op, b)


def _logical(op: Binary) -> Rule:
    return lambda a, b: a.astype(bool).binary(op, b.astype(bool))


def _rounding(rule: Rule) -> Rule:
    return lambda x: x if is_exact(x) else rule(x)


def _comparison(op: Binary) -> Rule:
    def compare(a: Traced, b: Traced) -> Any:
        if a.dtype == b.dtype:
            return a.binary(op, b)
        # One is int64 and the other uint64.
        unsigned = a.astype(np.uint64).binary(op, b.astype(np.uint64))
        if a.dtype.kind == "u":
            return unsigned & (b >= 0)
        return unsigned & (a >= 0) if op == Binary.EQ else unsigned | (a < 0)

    return compare


def _signbit(x: Any) -> Any:
    return (x < 0) | (1 / x < 0)


def _divmod(a: Any, b: Any) -> tuple[Any, Any]:
    """Rounds toward minus infinity, where the primitives truncate."""
    remainder = a.binary(Binary.REM, b)
    is_high = ((remainder < 0) & (b > 0)) | ((remainder > 0) & (b < 0))
    if is_exact(a):
        quotient = a.binary(Binary.DIV, b)
    else:
        quotient = _pick(b == 0, a / b, np.rint((a - remainder) / b))
    return _pick(is_high, quotient - 1, quotient), _pick(is_high, remainder + b, remainder)


def _whole_power(x: Any, exponent: int) -> Any:
    if exponent < 2:
        return x if exponent else np.ones_like(x)
    half = _whole_power(x, exponent // 2)
    return half * half * x if exponent % 2 else half * half


def _power(base: Any, exponent: Any) -> Any:
    if not is_exact(base):
        return base.binary(Binary.POW, exponent)
    result: Any = 1
    for bit in range(8 * exponent.dtype.itemsize):
        result = _pick((exponent >> bit) & 1 != 0, result * base, result)
        base = base * base
    return result


def _fixed_power(base: Any, exponent: float) -> Any:
    """None if there is nothing better than the general way."""
    if is_exact(base):
        if exponent < 0:
            raise InvalidArgumentError("an integer cannot be raised to a negative integer power")
        return _whole_power(base, int(exponent))
    if exponent in (0, 1, 2, 3, 4, -1):
        return 1 / base if exponent < 0 else _whole_power(widen(base), int(exponent))
    return np.sqrt(base) if exponent == 0.5 else None


def _expm1(x: Any) -> Any:
    half = np.tanh(x / 2)
    return _pick(abs(x) < 1, 2 * half / (1 - half), np.exp(x) - 1)


def _half_exp(x: Any) -> Any:
    """exp(|x|) / 2, which is finite for a little longer than exp is."""
    root = np.exp(abs(x) / 2)
    return root / 2 * root


def _odd(of_size: Rule) -> Rule:
    """Extends a function to negative numbers. With abs and copysign, its slope at 0 would be 0."""

    def extended(x: Any) -> Any:
        y = of_size(_pick(_signbit(x), -x, x))
        return _pick(_signbit(x), -y, y)

    return extended


@_odd
def _sinh(x: Any) -> Any:
    small, large = _expm1(x), _half_exp(x)
    return _pick(x < 1, (small + small / (small + 1)) / 2, large - 0.25 / large)


def _inverse_hyperbolic(x: Any, less_one: Any) -> Any:
    """log(1 + less_one), where less_one tends to 2x and may overflow."""
    return _pick(x > 1e9, np.log(x) + math.log(2), np.log1p(less_one))


@_odd
def _arcsinh(x: Any) -> Any:
    return _inverse_hyperbolic(x, x + x * x / (1 + np.sqrt(1 + x * x)))


def _arccosh(x: Any) -> Any:
    return _inverse_hyperbolic(x, x - 1 + np.sqrt(x - 1) * np.sqrt(x + 1))


def _hypot(a: Any, b: Any) -> Any:
    large, small = (abs(_pick(abs(a) < abs(b), x, y)) for x, y in ((b, a), (a, b)))
    length = _pick((a == 0) & (b == 0), 0, large * np.sqrt(1 + np.square(small / large)))
    return _pick(np.isinf(a) | np.isinf(b), math.inf, length)


def _logaddexp(a: Any, b: Any) -> Any:
    tie = a / 2 + b / 2 + math.log(2)
    return _pick(a == b, tie, np.maximum(a, b) + np.log1p(np.exp(-abs(a - b))))


def _matmul(a: Traced, b: Traced) -> Traced:
    if a.dtype == bool:
        return _matmul(a.astype(np.int64), b.astype(np.int64))
    return a.wrap(a.graph.matmul(a.handle, b.handle))


# By name, which also serves SciPy's erf and expit.
_PRIMITIVES: dict[str, Rule] = {
    "add": _binary(Binary.ADD, Binary.OR),
    "subtract": _binary(Binary.SUB),
    "multiply": _binary(Binary.MUL, Binary.AND),
    "divide": _binary(Binary.DIV),
    "fmod": _binary(Binary.REM),
    "power": _power,
    "float_power": _power,
    "minimum": _binary(Binary.MIN),
    "maximum": _binary(Binary.MAX),
    "fmin": lambda a, b: _pick((a <= b) | (b != b), a, b),
    "fmax": lambda a, b: _pick((a >= b) | (b != b), a, b),
    "matmul": _matmul,
    "negative": _unary(Unary.NEG),
    "positive": lambda x: x,
    "absolute": lambda x: x if x.dtype == bool else x.unary(Unary.ABS),
    "fabs": _unary(Unary.ABS),
    "sign": lambda x: _pick(x > 0, 1, _pick(x < 0, -np.ones((), x.dtype), abs(x))),
    "square": lambda x: x * x,
    "reciprocal": lambda x: x.lift(1, x.dtype).binary(Binary.DIV, x),
    "floor": _rounding(_unary(Unary.FLOOR)),
    "ceil": _rounding(lambda x: -np.floor(-x)),
    "trunc": _rounding(lambda x: _pick(x < 0, np.ceil(x), np.floor(x))),
    "rint": _unary(Unary.ROUND),
    "sqrt": _unary(Unary.SQRT),
    "exp": _unary(Unary.EXP),
    "log": _unary(Unary.LOG),
    "log1p": _unary(Unary.LOG1P),
    "sin": _unary(Unary.SIN),
    "cos": _unary(Unary.COS),
    "tanh": _unary(Unary.TANH),
    "arctan2": _binary(Binary.ATAN2),
    "erf": _unary(Unary.ERF),
    "expit": _unary(Unary.LOGISTIC),
    "less": _comparison(Binary.LT),
    "less_equal": _comparison(Binary.LE),
    "equal": _comparison(Binary.EQ),
    "greater": lambda a, b: b < a,
    "greater_equal": lambda a, b: b <= a,
    "not_equal": lambda a, b: ~(a == b),
    "isnan": lambda x: x != x,
    "isinf": lambda x: abs(x) == math.inf,
    "isfinite": lambda x: abs(x) < math.inf,
    "logical_and": _logical(Binary.AND),
    "logical_or": _logical(Binary.OR),
    "logical_xor": _logical(Binary.XOR),
    "logical_not": lambda x: ~x.astype(bool),
    "bitwise_and": _binary(Binary.AND),
    "bitwise_or": _binary(Binary.OR),
    "bitwise_xor": _binary(Binary.XOR),
    "invert": lambda x: x.unary(Unary.NOT) if x.dtype == bool else x ^ ~np.zeros((), x.dtype),
    "left_shift": _binary(Binary.SHL),
    "right_shift": _binary(Binary.SHR),
}

# These get widened operands.
_FORMULAS: dict[str, Rule] = {
    "divmod": _divmod,
    "floor_divide": lambda a, b: _divmod(a, b)[0],
    "remainder": lambda a, b: _divmod(a, b)[1],
    "copysign": lambda a, b: _pick(_signbit(b), -abs(a), abs(a)),
    "signbit": _signbit,
    "exp2": lambda x: 2**x,
    "expm1": _expm1,
    "log2": lambda x: np.log(x) / math.log(2),
    "log10": lambda x: np.log(x) / math.log(10),
    "logaddexp": _logaddexp,
    "hypot": _hypot,
    "tan": lambda x: np.sin(x) / np.cos(x),
    "arcsin": lambda x: np.arctan2(x, np.sqrt((1 - x) * (1 + x))),
    "arccos": lambda x: np.arctan2(np.sqrt((1 - x) * (1 + x)), x),
    "arctan": lambda x: np.arctan2(x, 1),
    "sinh": _sinh,
    "cosh": lambda x: _half_exp(x) + 0.25 / _half_exp(x),
    "arcsinh": _arcsinh,
    "arccosh": _arccosh,
    "arctanh": lambda x: (np.log1p(x) - np.log1p(-x)) / 2,
    "deg2rad": lambda x: x * (math.pi / 180),
    "rad2deg": lambda x: x * (180 / math.pi),
}

_COMPARISONS = {np.less, np.less_equal, np.equal, np.not_equal, np.greater, np.greater_equal}


def _compared(home: Traced, value: Any, other: Any) -> Any:
    """A Python integer is compared exactly, even with a type that cannot hold it."""
    other_type = np.dtype(_type_of(home, other))
    if _type_of(home, value) is not int or other_type.kind not in "iu":
        return value
    if isinstance(value, Traced):
        return home.lift(value)
    return value if holds(other_type, value) else math.inf if value > 0 else -math.inf


@rule_for(np.ufunc)
def _apply(ufunc: np.ufunc, *operands: Any, dtype: Any = None) -> Any:
    name, home = ufunc.__name__, find_traced(operands)
    rule = _PRIMITIVES.get(name) or _FORMULAS.get(name)
    if rule is None or home is None:
        raise TraceError(f"weir.jit does not support the ufunc {name}")
    if ufunc in _COMPARISONS:
        operands = _compared(home, *operands), _compared(home, *operands[::-1])
    types = _loop_types(ufunc, [_type_of(home, operand) for operand in operands], dtype)
    lifted = [home.lift(operand, kind) for operand, kind in zip(operands, types, strict=False)]

    result = None
    if ufunc is np.power and isinstance(operands[1], int | float | np.number):
        result = _fixed_power(lifted[0], operands[1])  # type: ignore[arg-type]
    if result is None:
        result = rule(*(map(widen, lifted) if name in _FORMULAS else lifted))
    if ufunc.nout > 1:
        return tuple(part.astype(types[-1]) for part in result)
    return result.astype(types[-1])
