"""weir.grad against finite differences of the same function on NumPy arrays."""

import numpy as np
import pytest

import weir

RANDOM = np.random.default_rng(0)


def differences(function, x, step=1e-6):
    x = np.asarray(x, float)
    moves = step * np.eye(x.size).reshape(x.size, *x.shape)
    slopes = [(function(x + move) - function(x - move)) / (2 * step) for move in moves]
    return np.reshape(slopes, x.shape)


def assert_close(got, expected):
    assert got.shape == np.shape(expected)
    np.testing.assert_allclose(got, expected, 1e-6, 1e-7)


# Several are built from parts that have corners at 0, though they have none themselves.
SMOOTH = [
    *(np.sin, np.cos, np.tan, np.arcsin, np.arccos, np.arctan, np.sinh, np.cosh, np.tanh),
    *(np.arcsinh, np.arctanh, np.exp, np.exp2, np.expm1, np.log1p, np.square, np.deg2rad),
    lambda x: np.arccosh(x + 2),
    lambda x: np.log2(x + 1) + np.log10(x + 1) + np.sqrt(x + 1) + 1 / (x + 1),
    lambda x: x**3 + (x + 1) ** -0.5 + (x + 1) ** x + 2**x,
    lambda x: np.logaddexp(x, 0),
    lambda x: np.logaddexp(x, 2 * x),
    lambda x: np.hypot(x, 0.3) + np.hypot(x + 1, x - 1),
    lambda x: np.where(x > 0.1, np.log(x), x) + np.clip(x, -0.5, 0.5) + (x + 0.05) % 0.25,
    lambda x: np.sign(x + 1) * x,
]


def test_elementwise_functions():
    x = np.array([-0.7, -0.25, 0, 0.3, 0.9])
    got = weir.grad(lambda xs: sum(f(x).sum() for f, x in zip(SMOOTH, xs, strict=True)))(
        [x] * len(SMOOTH)
    )
    with np.errstate(all="ignore"):
        for number, function in enumerate(SMOOTH):
            expected = differences(lambda x, f=function: f(x).sum(), x)
            np.testing.assert_allclose(
                got[number], expected, 1e-6, 1e-7, err_msg=f"function {number}"
            )


def loss_of(parameters, x, labels):
    hidden = np.tanh(x @ parameters["w"] + parameters["layers"][0])
    hidden = (hidden - hidden.mean(-1, keepdims=True)) / hidden.std(-1, keepdims=True)
    scores = np.concatenate([hidden[:, ::-1], np.cumsum(hidden, 1)], 1) * parameters["layers"][1]
    scores = scores - scores.max(1, keepdims=True)
    logs = scores - np.log(np.exp(scores).sum(1, keepdims=True))
    return -logs[np.arange(x.shape[0], like=x), labels].mean()


def test_nested_arguments_of_any_size():
    function = weir.value_and_grad(loss_of, wrt=("parameters", "x"))
    for rows, bias_shape in (4, (1, 3)), (2, (2, 3)):
        w, bias, x = (RANDOM.normal(size=shape) for shape in ((5, 3), bias_shape, (rows, 5)))
        labels = RANDOM.integers(0, 6, rows)

        def loss(w=w, bias=bias, scale=0.7, x=x, labels=labels):
            return loss_of({"w": w, "layers": [bias, scale]}, x, labels)

        value, (found, dx) = function({"w": w, "layers": [bias, 0.7]}, x, labels)
        assert_close(value, loss())
        assert_close(found["w"], differences(lambda v: loss(w=v), w))
        assert_close(found["layers"][0], differences(lambda v: loss(bias=v), bias))
        assert_close(found["layers"][1], differences(lambda v: loss(scale=v), 0.7))
        assert_close(dx, differences(lambda v: loss(x=v), x))


def test_a_whole_step_is_one_program_that_updates_in_place():
    @weir.jit
    def loss(w, x, y):
        error = x @ w - y
        return (error**2).mean(), abs(error).max()

    @weir.jit
    def step(w, x, y):
        (_, worst), gradient = weir.value_and_grad(loss)(w, x, y)
        return w - 0.3 * gradient, worst

    x = RANDOM.normal(size=(40, 3)).astype("f")
    w = weir.Variable(np.zeros(3, "f"))
    for _ in range(60):
        _, worst = step.enqueue(w, x, x @ np.float32([1, -2, 3]), out=(w, None))
    np.testing.assert_allclose(w.numpy(), [1, -2, 3], atol=1e-4)
    assert worst.numpy() < 1e-3


def test_gradients_nest_without_confusing_their_variables():
    assert_close(weir.grad(weir.grad(lambda x: x**3))(2.0), 12)
    # The inner gradient is x, whatever y is.
    assert_close(weir.grad(lambda x: x * weir.grad(lambda y: x * y)(x))(3.0), 6)
    assert_close(weir.jit(lambda x: x * weir.grad(np.square)(np.float64(2) + 0 * x))(3.0), 12)


def test_stopping_a_gradient():
    def straight_through(x):
        return ((x + weir.stop_gradient(np.round(x) - x)) ** 2).sum()

    assert_close(weir.grad(straight_through)(np.array([0.4, 1.7])), [0, 4])
    assert weir.stop_gradient({"a": 1.5}) == {"a": 1.5}


def test_a_compiled_in_argument_stays_so():
    power = weir.jit(lambda x, count: sum(x * x for _ in range(count)), static="count")
    assert_close(weir.grad(power)(2.0, 3), 12)


def positive_shape(x, order, unused, scale):
    return weir.ArrayType((weir.AtMost(x.shape[0]),), x.dtype), weir.ArrayType((), np.int64)


def test_a_custom_operator_has_its_own_gradient():
    @weir.operator("test.gradients", "Positive", shape=positive_shape)
    def positive(x, order, unused, scale):
        return scale * x[order][x[order] > 0] ** 2, np.int64(len(x))

    def function(x, order):
        return np.sin(positive(x, order, None, scale=1.5)[0]).sum()

    x, order = RANDOM.normal(size=7), RANDOM.permutation(7)
    with pytest.raises(weir.UnsupportedError, match=r'"Positive" of domain .* has no gradient'):
        weir.grad(function)(x, order)

    @positive.gradient
    def _(x, order, unused, y, count, dy, dcount, scale):
        assert (unused, dcount, y.shape) == (None, None, dy.shape)
        dx, kept = np.zeros_like(x), order[x[order] > 0]
        dx[kept] = 2 * scale * x[kept] * dy
        return dx, None, None

    assert_close(weir.grad(function)(x, order), differences(lambda v: function(v, order), x))


@pytest.mark.parametrize(
    ("attempt", "words"),
    [
        (lambda: weir.grad(lambda x: x)(np.ones(2)), "must return a float scalar"),
        (lambda: weir.grad(lambda x: None)(1.0), "must return a float scalar"),
        (
            lambda: weir.grad(lambda p: p["n"] * 1.0)({"n": 2}),
            r"respect to p\['n'\], which is int64",
        ),
        (lambda: weir.grad(lambda x: x, wrt="y"), "wrt names"),
    ],
)
def test_misuse_is_explained(attempt, words):
    with pytest.raises(weir.TraceError, match=words):
        attempt()
