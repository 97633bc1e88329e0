"""Traced ufuncs and type promotion, against NumPy's."""

import itertools
import operator
import random

import numpy as np
import pytest

from tracing import check, whole

UNARY = """negative positive absolute fabs sign square floor ceil trunc rint sqrt exp exp2 expm1 log
    log2 log10 log1p sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh deg2rad
    rad2deg isnan isinf isfinite signbit logical_not invert round"""
BINARY = """add subtract multiply divide floor_divide remainder fmod divmod minimum maximum fmin
    fmax arctan2 hypot logaddexp copysign less less_equal equal not_equal greater greater_equal
    logical_and logical_or logical_xor bitwise_and bitwise_or bitwise_xor left_shift right_shift"""
FLOATS = [0, -0.0, 1, -1, 1e-4, -0.5, 0.3, 1.5, 2.5, -7.25, 11, 89, -3e4, np.inf, -np.inf, np.nan]
DTYPES = [
    "bool",
    "int8",
    "uint8",
    "int16",
    "uint32",
    "int32",
    "int64",
    "uint64",
    "float16",
    "float32",
    "float64",
]


def awkward(dtype):
    if dtype.startswith("float"):
        return np.array(FLOATS, dtype)
    if dtype == "bool":
        return np.array([False, True])
    limits = np.iinfo(dtype)
    return np.array(
        [n for n in (0, 1, 2, 7, -1, -5, limits.min, limits.max) if n >= limits.min], dtype
    )


def applicable(names, *args):
    for name in names.split():
        try:
            with np.errstate(all="ignore"):
                getattr(np, name)(*args)
        except TypeError:
            continue
        yield name


def apply_each(names, *args):
    names = list(applicable(names, *args))
    assert names
    check(lambda *xs: {name: getattr(np, name)(*xs) for name in names}, args)


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "int8", "uint8"])
def test_unary_ufuncs(dtype):
    apply_each(UNARY, awkward(dtype))


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "uint8", "bool"])
def test_binary_ufuncs(dtype):
    apply_each(BINARY, *np.meshgrid(awkward(dtype), awkward(dtype)))


def test_powers():
    def powers(x, n):
        fixed = [x**e for e in (0, 1, 2, 3, -1, 0.5, 1.5)]
        return fixed, x ** x[:, None], 2**x, n**5, n**0, n ** abs(n % 7), x.shape[0] ** -2

    check(powers, (np.array([0, 1, -1, 0.5, -3, 7, np.nan], np.float32), awkward("int8")))


def test_integers_are_compared_exactly():
    def compare(signed, unsigned, small, n):
        pairs = (
            (signed[:, None], unsigned),
            (small, 300),
            (small, -1),
            (small, n),
            (unsigned, 2**70),
        )
        return [(a < b, a == b, a >= b, b < a) for a, b in pairs]

    check(compare, (awkward("int64"), awkward("uint64"), awkward("uint8"), 256))


def test_promotion_of_every_pair_of_types():
    arrays = [whole(3, dtype=dtype, seed=i) for i, dtype in enumerate(DTYPES)]
    pairs = random.Random(1).sample(list(itertools.combinations(range(len(DTYPES)), 2)), 16)
    check(lambda *xs: [xs[i] * xs[j] for i, j in pairs], arrays)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float16", "float32"])
def test_python_numbers_and_sizes_are_weak(dtype):
    def mix(x, count, scale):
        n = x.shape[0]
        weak = 2, 0.5, count, scale, n, -n // 2 * -1, n / 4, count * scale
        strong = np.float64(2), np.int16(2), np.sqrt(n), np.add(count, 1)
        return [x * k for k in weak + strong], np.where(x > 2, x, 1.5), np.clip(x, 2, count)

    check(mix, (whole(4, dtype=dtype), 3, 1.5), (whole(9, dtype=dtype), 5, 0.25))


@pytest.mark.parametrize("seed", range(10))
def test_random_expressions_broadcast_and_promote(seed):
    chance = random.Random(seed)
    binary = [operator.add, operator.mul, np.maximum, np.minimum, operator.lt, operator.ne]
    binary += [lambda a, b: np.where(a > b, a, b), lambda a, b: a % (b + 1) if seed % 2 else a + b]
    unary = [abs, np.square, lambda a: a + 1, lambda a: a * 0.5, lambda a: a.astype(np.int32)]
    unary += [lambda a: a.sum(-1, keepdims=True) if a.ndim else a, lambda a: a[..., None][..., 0]]
    steps = [(chance.choice(binary), chance.choice(unary), chance.random()) for _ in range(3)]

    def expression(*values):
        for combine, change, place in steps:
            values = *values, combine(values[-1], change(values[int(place * 3)]))
        return values[-1]

    kinds = [(chance.randint(0, 3), chance.choice(DTYPES[3:7] + DTYPES[9:])) for _ in range(3)]

    def arguments():
        sizes = [chance.choice([0, 2, 3, 17, 40]) for _ in range(3)]
        shapes = [[chance.choice([1, n, n]) for n in sizes[3 - rank :]] for rank, _ in kinds]
        return [whole(*shape, dtype=kinds[i][1], seed=i) for i, shape in enumerate(shapes)]

    check(expression, *(arguments() for _ in range(12)))
