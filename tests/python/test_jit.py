"""Traced shapes, indices, reductions and arguments against NumPy's, and what tracing refuses."""

import collections
import math
import random

import numpy as np
import pytest

import weir
from tracing import assert_same, check, whole

SHAPES = [(2, 3, 4), (1, 1, 2), (5, 18, 6)]
TABLE = whole(9, 2)

MOVEMENTS = {
    "reshape": lambda x: (
        x.reshape(-1),
        x.reshape(x.shape[0], -1),
        x.reshape((x.shape[1] * x.shape[0], 2, x.shape[2] // 2)),
        np.reshape(x, (x.size // 2, 2)),
        np.expand_dims(x, (0, -1)).squeeze(0),
    ),
    "transpose": lambda x: (x.T, x.mT, x.transpose(1, 0, -1), np.moveaxis(x, (0, 1), (-1, 0))),
    "join": lambda x: (
        np.concatenate([x, x[:, :1].astype(int)], axis=1),
        np.concatenate((x, TABLE), axis=None),
        np.stack([x, -x], -2),
        np.hstack([x, x]),
        np.vstack([x[0, 0], x[0]]),
    ),
    "cut": lambda x: (np.split(x, 2, -1), np.split(x, [1, -1], 1), np.flip(x, 1), np.diff(x)),
    "halves": lambda x: np.concatenate(
        [-x[..., x.shape[-1] // 2 :], x[..., : x.shape[-1] // 2]], axis=-1
    ),
    "make": lambda x: (
        np.zeros_like(x),
        np.full_like(x, x.shape[0], np.int8),
        np.ones(x.shape[1:], like=x),
        np.full(x.shape[0], 2.5, like=x) + np.zeros((2, 1), int, like=x),
        np.arange(x.shape[1], like=x),
        np.arange(x.shape[2], 1, -2, like=x),
        np.broadcast_to(x[0], (3, *x.shape)),
        np.tril(x),
        np.triu(x, 1),
    ),
    "take": lambda x: (
        np.asarray(TABLE, like=x)[x.astype(np.uint8)],
        np.take(x, [[0], [-1]], axis=1),
        x[np.arange(x.shape[0], like=x), -1, x[:, 0, 0].astype(int) % 2],
        x[0, :, [1, 0, 1]],
        x[:, 0, None, [1, 0]],
    ),
    "products": lambda x: (
        x @ x.mT,
        x[0, 0] @ x[0].T,
        x[..., :2] @ TABLE.T,
        TABLE @ x[0, 0, :2],
        np.dot(x, x.mT),
        np.outer(x[0], x[0, 0]),
    ),
}


@pytest.mark.parametrize("name", MOVEMENTS)
def test_movement(name):
    check(MOVEMENTS[name], *((whole(*shape),) for shape in SHAPES))


@pytest.mark.parametrize("seed", range(4))
def test_random_basic_indices(seed):
    chance = random.Random(seed)

    def term():
        start, stop = (chance.choice([None, *range(-4, 5)]) for _ in range(2))
        part = slice(start, stop, chance.choice([None, 1, 2, -1, -3]))
        return chance.choice([part, part, part, None, 0, -1])

    indices = [[term() for _ in range(chance.randint(0, 3))] for _ in range(8)]
    for index in indices[::2]:
        index.insert(chance.randint(0, len(index)), ...)
    check(lambda x: [x[tuple(i)] for i in indices], *((whole(*shape),) for shape in SHAPES))


@pytest.mark.parametrize(
    ("dtype", "axis", "keepdims"),
    [("float32", -1, True), ("float64", None, False), ("uint8", 1, False), ("bool", (0, 2), True)],
)
def test_reductions(dtype, axis, keepdims):
    functions = [np.sum, np.mean, np.var, np.std, np.min, np.max, np.count_nonzero, np.linalg.norm]
    functions += [] if isinstance(axis, tuple) else [np.argmin, np.argmax]

    def reduce(x):
        results = {f.__name__: f(x, axis=axis, keepdims=keepdims) for f in functions}
        running = x.cumsum(1), x[0, 0].cumprod(), x.prod(2)
        return results, running, (x > 2).all(axis), (x > 7).any(axis), x.var(-1, ddof=1)

    check(reduce, *((whole(*shape, dtype=dtype),) for shape in SHAPES))


def test_reductions_of_nan_and_of_nothing():
    x = np.array([[1, np.nan, 3, np.nan], [2, 5, 5, 2]], np.float32)
    check(lambda x: (x.argmax(1), x.argmin(1), x.max(0)), (x,))
    check(lambda x: (x.sum(0), x.prod(0), x.all(0), x.any(0), x.T @ x), (x[:0],))


def test_numbers_may_be_sizes_and_places():
    def cut(x, n):
        return x[n], x[:n], x[n::-1], x.reshape(abs(n), -1), np.arange(n, like=x)

    check(cut, (whole(6), 2), (whole(12), -3))


def test_arguments_and_results_may_be_nested_named_or_static():
    Pair = collections.namedtuple("Pair", "first second")
    traces = []

    class Model:
        @weir.jit(static=["axis"], threads=1)
        def call(self, layers, x, *, axis=0, negate=False, note=None):
            traces.append(None)
            for layer in layers:
                x = inner(x, layer["w"])
                x += layer["b"]
            return {"y": Pair(-x if negate else x, x.sum(axis)), "note": note, "n": x.shape[0]}

    inner, model = weir.jit(lambda a, b: a @ b), Model()
    layers, x = [{"w": whole(3, 3), "b": whole(3, dtype=float)}], whole(2, 3)
    y = (x @ layers[0]["w"] + layers[0]["b"]).astype(np.float32)
    for axis, negate in (0, False), (1, False), (1, True), (1, False):
        result = model.call(layers, x=x, axis=axis, negate=negate, note="text")
        assert result.pop("note") == "text"
        sign = -1 if negate else 1
        assert_same(result, {"y": Pair(sign * y, y.sum(axis)), "n": 2})
    assert len(traces) == 3


def test_a_new_type_or_rank_is_a_new_program_which_can_be_saved():
    double = weir.jit(lambda x: x * 2)
    for x in whole(3), whole(3, dtype=np.int8), whole(4, 4).T[::2], np.float32(3), whole(5):
        assert_same(double(x), x * 2)
    assert double.compile(whole(1)) is double.compile(x=whole(7))
    double.compile(whole(1)).save("double.weir")
    assert weir.load("double.weir").run(x=[1, 2])["result"].tolist() == [2, 4]


def assign(x):
    x[0] = 1


@pytest.mark.parametrize(
    ("function", "error", "words"),
    [
        (lambda x: x if x.sum() > 0 else -x, weir.TraceError, "cannot branch on.*np.where"),
        (lambda x: x if x.shape[0] == 2 else -x, weir.TraceError, "cannot branch"),
        (lambda x: [x for _ in range(x.shape[0])], weir.TraceError, "Python int"),
        (lambda x: x / math.sqrt(x.shape[1]), weir.TraceError, r"n \*\* 0.5"),
        (lambda x: x / len(x), weir.TraceError, r"use x.shape\[0\]"),
        (lambda x: sum(x), weir.TraceError, "loop over"),
        (lambda x: np.array(x), weir.TraceError, "like=x"),
        (lambda x: np.zeros(x.shape), weir.TraceError, "like=x"),
        (lambda x: x[x > 0], weir.TraceError, "mask"),
        (lambda x: x.squeeze(), weir.TraceError, "needs an axis"),
        (lambda x: np.sort(x), weir.TraceError, "does not support numpy.sort"),
        (lambda x: np.nextafter(x, 1), weir.TraceError, "ufunc nextafter"),
        (lambda x: x.sum(initial=1), weir.TraceError, "initial"),
        (lambda x: np.add(x, 1, out=x), weir.TraceError, "cannot write"),
        (lambda x: x * 1j, weir.TraceError, "complex"),
        (lambda x: None, weir.TraceError, "no array"),
        (assign, weir.TraceError, "cannot write"),
        (lambda x: x.astype(np.uint8) + 256, ValueError, "256 does not fit uint8"),
        (lambda x: x.sum(2), ValueError, "axis 2 is out of range"),
        (lambda x: x + x.T, ValueError, "broadcast"),
        (lambda x: x @ x, ValueError, "3 and 2"),
        (lambda x: x.reshape(4, -1), ValueError, "reshape"),
        (lambda x: np.split(x, 2, 1), ValueError, "reshape"),
        (lambda x: x[2], ValueError, "out of range"),
        (lambda x: x[[0], x[0].astype(int) + 2], IndexError, "out of range"),
        (lambda x: x[0, 0, 0], IndexError, "too many"),
    ],
)
def test_mistakes_are_explained(function, error, words):
    with pytest.raises(error, match=words):
        weir.jit(function)(whole(2, 3))


def test_a_value_cannot_escape_its_trace():
    kept = []
    weir.jit(lambda x: kept.append(x) or x)(whole(2))
    with pytest.raises(weir.TraceError, match="another call"):
        weir.jit(lambda x: x + kept[0])(whole(2))
