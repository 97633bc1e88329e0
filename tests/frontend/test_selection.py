"""TopK, NonMaxSuppression, Unique and Det, against ONNX Runtime or NumPy, with open sizes."""

import numpy as np
import pytest
from test_operators import check, ints, noise  # noqa: F401 (a fixture)

# ruff: noqa: F811


def floats(*values):
    return np.array(values, np.float32)


def rough(*shape):
    """With many ties."""
    return np.round(noise(*shape) * 3)


@pytest.mark.parametrize("largest", [0, 1])
def test_top_k_of_every_length_and_order(check, largest):
    spoilt = noise(2, 3000)
    spoilt[:, 5::97] = np.resize([np.nan, np.inf, -np.inf, 0.0, -0.0], 31)
    rising = np.arange(6000, dtype=np.float32).reshape(2, -1)
    rows = [noise(1, 50000), rough(3, 700), spoilt, rising, -rising, np.ones((1, 500), np.float32)]
    check(
        "g (float[m, n] x, int64[1] k) => (float[?, ?] y, int64[?, ?] i)"
        f"{{ y, i = TopK<largest = {largest}>(x, k) }}",
        *([x, ints(k)] for x in rows for k in (0, 1, 5, 60, 300, x.shape[1])),
    )


@pytest.mark.parametrize("largest", [0, 1])
def test_top_k_of_short_rows(check, largest):
    special = floats(np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-45, -1e-45, 1, -1)
    random = np.random.default_rng(0)
    rows = [
        x
        for n in (1, 3, 8, 9, 31, 64, 255, 256, 257)
        for x in (noise(5, n), rough(5, n), random.choice(special, (20, n)))
    ]

    def expect(x, k):
        levels = np.unique(x, return_inverse=True)[1].reshape(x.shape)  # NaN is one, the last
        places = np.argsort(-levels if largest else levels, kind="stable")[:, : k[0]]
        return np.take_along_axis(x, places, 1), places

    check(
        "g (float[m, n] x, int64[1] k) => (float[?, ?] y, int64[?, ?] i)"
        f"{{ y, i = TopK<largest = {largest}>(x, k) }}",
        *([x, ints(k)] for x in rows for k in (1, 2, 4, 5) if k <= x.shape[1]),
        expect=expect,
    )


def test_top_k_of_old_opsets_and_inner_axes(check):
    ports = "g (float[a, b, c] x) => (float[?, ?, ?] y, int64[?, ?, ?] i)"
    sets = [rough(3, 4, 5)], [rough(2, 2, 2)]
    check(ports + "{ y, i = TopK<k = 2, axis = 1>(x) }", *sets, opset=9)
    check(ports + "<int64[1] k = {2}> { y, i = TopK<axis = 0>(x, k) }", *sets, opset=10)
    check(ports + "{ k = Shape<end = 1>(x) y, i = TopK<axis = -2>(x, k) }", *sets)


@pytest.mark.parametrize(
    "name",
    ["float16", "double", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"],
)
def test_top_k_and_unique_of_every_type(check, name):
    dtype = np.dtype(name)
    limits = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    x = np.append(
        (noise(300) * 50).astype(np.int64).astype(dtype), np.array([limits.max, limits.min], dtype)
    )

    def expect(x):
        places = np.argsort(x, kind="stable")[:200]
        return x[places], places, np.unique(x)

    check(
        f"g ({name}[n] x) => ({name}[?] y, int64[?] i, {name}[?] u) <int64[1] k = {{200}}>"
        "{ y, i = TopK<largest = 0>(x, k) u = Unique(x) }",
        [x],
        expect=expect,
    )


@pytest.mark.parametrize(("k", "words"), [(4, "cannot take 4 of 3"), (-1, "k")])
def test_top_k_refuses_an_impossible_k(check, k, words):
    text = "g (float[n] x, int64[1] k) => (float[?] y) { y, i = TopK(x, k) }"
    check(text, [noise(3), ints(k)], expect=lambda x, k: [x], fails_with=words)


@pytest.mark.parametrize("centred", [0, 1])
def test_suppression_with_fed_limits(check, centred):
    def problem(batch, classes, n, limit, overlap, score):
        boxes = rough(batch, n, 4) + 2 * centred  # some are flipped, and some are flat
        return [boxes, rough(batch, classes, n), ints(limit), floats(overlap), floats(score)]

    check(
        "g (float[b, n, 4] boxes, float[b, c, n] scores, int64[1] m, float[1] o, float[1] s)"
        "=> (int64[?, 3] y)"
        f"{{ y = NonMaxSuppression<center_point_box = {centred}>(boxes, scores, m, o, s) }}",
        *(
            problem(*sizes, limit, overlap, score)
            for sizes in [(2, 3, 200), (1, 1, 1), (1, 2, 0)]
            for limit, overlap, score in [
                (2**63 - 1, 0.5, -99),
                (7, 0, 1),
                (0, 1, 0),
                (-1, 1, 0),
                (50, 1, 0),
            ]
        ),
    )


@pytest.mark.parametrize("rest", ["", ", m", ", m, o", ', m, "", s'])
def test_suppression_with_inputs_left_out(check, rest):
    check(
        "g (float[b, n, 4] boxes, float[b, c, n] scores) => (int64[?, 3] y)"
        "<int64 m = {9}, float o = {0.25}, float s = {0.5}>"
        f"{{ y = NonMaxSuppression(boxes, scores{rest}) }}",
        [noise(2, 40, 4), noise(2, 2, 40)],
        opset=10,
    )


@pytest.mark.parametrize("is_sorted", [0, 1])
@pytest.mark.parametrize("axis", ["", ", axis = 0", ", axis = -2"])
def test_unique(check, is_sorted, axis):
    shape = "?, ?, ?" if axis else "?"
    check(
        f"g (float[a, b, c] x) => (float[{shape}] y, int64[?] f, int64[?] g, int64[?] n)"
        f"{{ y, f, g, n = Unique<sorted = {is_sorted}{axis}>(x) }}",
        *([np.sign(rough(*sizes))] for sizes in [(200, 2, 1), (1, 200, 2), (1, 1, 1), (4, 5, 6)]),
    )


def test_determinants(check):
    def expect(x):
        return [np.linalg.det(x.astype(np.float64)).astype(x.dtype)]

    wide = np.diag([1e200, 1e200, 1e-200, 1e-200])[None, None]
    check(
        "g (double[a, b, n, n] x) => (double[a, b] y) { y = Det(x) }",
        *(
            [noise(*sizes).astype(np.float64)]
            for sizes in [(2, 3, 9, 9), (0, 1, 2, 2), (1, 1, 1, 1)]
        ),
        [wide],
        expect=expect,
    )
    check("g (float[n, n] x) => (float y) { y = Det(x) }", [noise(20, 20)], [noise(2, 2) * 0])
