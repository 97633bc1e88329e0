"""Tensors of more than 2^31 elements, or with WEIR_TEST_FULL more than 2^32.

The input's period is a prime, so an index that wraps reads another value. Results are checked at
places all over them, and around each power of two.
"""

import numpy as np
import pytest

import weir
from scenarios import IS_FULL

ROWS, COLUMNS = (65_600 if IS_FULL else 32_800), 65_537
COUNT, PERIOD = ROWS * COLUMNS, 1_000_003
PATTERN = np.random.default_rng(0).integers(0, 255, PERIOD, np.uint8)
LAST = 255  # stands only at the very end


def x_at(places):
    return np.where(places == COUNT - 1, LAST, PATTERN[places % PERIOD]).astype(np.uint8)


def sums_before(places):
    partial = np.concatenate([[0], np.cumsum(PATTERN, dtype=np.int64)])
    change = (places == COUNT) * (LAST - int(PATTERN[(COUNT - 1) % PERIOD]))
    return places // PERIOD * partial[-1] + partial[places % PERIOD] + change


def places_in(size, count=100_000):
    edges = np.add.outer([0, 2**31, 2**32, size], np.arange(-3, 3)).ravel()
    places = np.concatenate([edges, np.random.default_rng(1).integers(0, size, count)])
    return places[(places >= 0) & (places < size)]


@pytest.fixture(scope="module")
def x():
    values = np.resize(PATTERN, COUNT)
    values[-1] = LAST
    return values.reshape(ROWS, COLUMNS)


def compute(x, text, dims=None, **others):
    program = weir.compile(f"weir 1 input x: u8[m, n] {text}".encode(), dims=dims)
    return program.run(x, **others)[0].ravel()


SIZES = [None, {"m": ROWS, "n": COLUMNS}]
MOVES = {
    "map": ("add(mul(x, 3), 1)", COUNT, lambda p: x_at(p) * np.uint8(3) + np.uint8(1)),
    "iota": (
        "xor(reshape(x, [m*n]), cast(shr(iota(m*n), 25), u8))",
        COUNT,
        lambda p: x_at(p) ^ (p >> 25).astype(np.uint8),
    ),
    "transpose": ("transpose(x, [1, 0])", COUNT, lambda p: x_at(p % ROWS * COLUMNS + p // ROWS)),
    "reverse": (
        "slice(reshape(x, [m*n]), [m*n - 1], [m*n], [-1])",
        COUNT,
        lambda p: x_at(COUNT - 1 - p),
    ),
    "concat": (
        "concat([reshape(x, [m*n]), u8[2](7, 7)], 0)",
        COUNT + 2,
        lambda p: np.where(p < COUNT, x_at(p), 7),
    ),
    "pad": (
        "pad(reshape(x, [m*n]), 7, [5], [2])",
        COUNT + 7,
        lambda p: np.where((p >= 5) & (p < COUNT + 5), x_at(p - 5), 7),
    ),
    "rows": (
        "reduce(cast(x, i32), add, [1])",
        ROWS,
        lambda p: sums_before((p + 1) * COLUMNS) - sums_before(p * COLUMNS),
    ),
    "sum": ("reduce(cast(x, i64), add, [0, 1])", 1, lambda p: sums_before(p + COUNT)),
    "argmax": ("argreduce(reshape(x, [m*n]), max, 0)", 1, lambda p: p + COUNT - 1),
}


@pytest.mark.parametrize("dims", SIZES if IS_FULL else SIZES[:1])
@pytest.mark.parametrize("name", MOVES)
def test_maps_movement_and_reductions(x, name, dims):
    value, size, reference = MOVES[name]
    y, places = compute(x, f"output y = {value}", dims), places_in(size)
    assert y.size == size and np.array_equal(y[places], reference(places))


def test_a_reduction_down_the_columns(x):
    y, places = compute(x, "output y = reduce(x, add, [0])"), places_in(COLUMNS, 20)
    assert np.array_equal(y[places], x[:, places].sum(axis=0, dtype=np.uint8))


@pytest.mark.parametrize("dims", SIZES)
@pytest.mark.parametrize("index_type", ["i64", "i32"])
def test_gather(x, dims, index_type):
    """A negative index that fits 32 bits stands for one that does not."""
    places = places_in(COUNT)
    places = places[places >= COUNT - 2**31] if index_type == "i32" else places
    indices = places if index_type == "i64" else (places - COUNT).astype(np.int32)
    text = f"input i: {index_type}[k] output y = gather(reshape(x, [m*n]), i, 0)"
    assert np.array_equal(compute(x, text, dims, i=indices), x_at(places))


def test_a_product_with_a_large_operand(x):
    w = np.random.default_rng(2).integers(0, 256, (COLUMNS, 2), np.uint8)
    y = compute(x, "input w: u8[n, 2] output y = matmul(x, w)", w=w).reshape(ROWS, 2)
    rows = places_in(ROWS, 50)
    assert np.array_equal(y[rows], x[rows] @ w)


def test_a_float_product_with_a_large_result():
    a, b = PATTERN[: 2 * ROWS].reshape(-1, 2) % 11, PATTERN[-2 * COLUMNS :].reshape(2, -1) % 11
    text = b"weir 1 input a: f32[m, k], b: f32[k, n] output y = cast(matmul(a, b), u8)"
    (y,) = weir.compile(text).run(a.astype(np.float32), b.astype(np.float32))
    rows, columns = np.divmod(places_in(COUNT), COLUMNS)
    assert np.array_equal(y[rows, columns], (a[rows] * b.T[columns]).sum(axis=1))
