"""The random operators' distributions and streams. With seeds, every run of a test is the same."""

import math

import numpy as np
import onnx.parser
import onnxruntime
import pytest

import weir

COUNT = 200_000
LIMIT = 4.5 / math.sqrt(COUNT)  # on a mean of variance 1; chance exceeds it once in 100,000


def session(text, threads=1):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 22, "own": 1]> {text}')
    options = weir.SessionOptions()
    options.intra_op_num_threads = threads
    return weir.InferenceSession(model.SerializeToString(), options)


def distance(samples, cdf):
    """Kolmogorov and Smirnov's statistic times sqrt(n), which passes 2.5 once in 100,000 times."""
    shares = cdf(np.sort(samples.astype(np.float64).ravel()))
    steps = np.arange(shares.size + 1) / shares.size
    return max(np.max(steps[1:] - shares), np.max(shares - steps[:-1])) * math.sqrt(shares.size)


def normal_cdf(x):
    return 0.5 + 0.5 * np.vectorize(math.erf)(x / math.sqrt(2))


def assert_uncorrelated(rows):
    rows = np.array(rows, np.float64).reshape(len(rows), -1)
    excess = np.corrcoef(rows) - np.eye(len(rows))
    assert np.abs(excess).max() < 4.5 / math.sqrt(rows.shape[1])


@pytest.mark.parametrize(("code", "name"), [(1, "float"), (11, "double")])
def test_uniform_and_normal(code, name):
    uniform, normal = session(
        f"""g ({name}[n, m] x) => ({name}[?] u, {name}[?, ?] z) {{
            u = RandomUniform<shape = [{COUNT}], low = -1.0, high = 3.0, seed = 1.0,
                              dtype = {code}>()
            z = RandomNormalLike<mean = 5.0, scale = 2.0, seed = 2.0>(x) }}"""
    ).run(None, {"x": np.zeros((COUNT // 25, 25), "f4" if code == 1 else "f8")})
    assert uniform.itemsize == normal.itemsize == (4 if code == 1 else 8)
    u, z = (uniform.astype(np.float64) + 1) / 4, (normal.astype(np.float64).ravel() - 5) / 2
    assert u.min() >= 0
    assert u.max() < 1
    assert distance(u, lambda x: x) < 2.5
    assert distance(z, normal_cdf) < 2.5
    for power, moment, variance in [(1, 0, 1), (2, 1, 2), (3, 0, 15), (4, 3, 96)]:
        assert abs(np.mean(z**power) - moment) < LIMIT * math.sqrt(variance)
    assert_uncorrelated([np.roll(x, lag) for x in (u, z, z**2) for lag in (0, 1, 2, 16, 256)])
    if code == 11:
        assert np.unique(u).size == COUNT


@pytest.mark.parametrize(("code", "name", "steps"), [(10, "float16", 2048), (16, "bfloat16", 256)])
def test_short_floats_never_round_up_to_one(code, name, steps):
    (u,) = session(
        f"""g () => ({name}[?] u) {{
            u = RandomUniform<shape = [{COUNT}], seed = 3.0, dtype = {code}>() }}"""
    ).run(None, {})
    np.testing.assert_array_equal(np.unique(u.astype(np.float32)), np.arange(steps) / steps)


def test_bernoulli_and_multinomial():
    chances = np.array([0, 0.01, 0.29, 0, 0.7, 0], np.float32)
    with np.errstate(divide="ignore"):
        logits = np.log([chances, chances[::-1]]) + 90
    coins, choices = session(
        f"""g (float[n, k] p, float[2, k] x) => (bool[?, ?] c, int32[?, ?] m) {{
            c = Bernoulli<seed = 4.0, dtype = 9>(p)
            m = Multinomial<seed = 5.0, sample_size = {COUNT}>(x) }}"""
    ).run(None, {"p": np.tile(chances, (COUNT, 1)), "x": logits})
    assert (coins.dtype, choices.dtype) == (bool, np.int32)
    first, second = (np.bincount(row, minlength=6) / COUNT for row in choices)
    for shares in (coins.mean(0), first, second[::-1]):
        assert np.all(np.abs(shares - chances) <= LIMIT * np.sqrt(chances * (1 - chances)))
    assert_uncorrelated(choices)


def test_dropout_trains_when_told_to():
    dropout = session(
        """g (float[n] x, float r, bool t) => (float[n] y, bool[n] kept)
           { y, kept = Dropout<seed = 6>(x, r, t) }"""
    )
    x = np.linspace(1, 2, COUNT, dtype=np.float32)

    def run(ratio, training):
        return dropout.run(None, {"x": x, "r": np.float32(ratio), "t": np.array(training)})

    y, kept = run(0.75, True)
    assert abs(kept.mean() - 0.25) < LIMIT * math.sqrt(0.25 * 0.75)
    np.testing.assert_array_equal(y, 4 * x * kept)
    for y, kept in (run(0.75, False), run(0, True)):
        np.testing.assert_array_equal(y, x)
        assert kept.all()
    with pytest.raises(weir.InvalidArgumentError, match="less than 1"):
        run(1, True)


PAIR = """g () => (float[?] a, float[?] b) {{
    a = RandomNormal<shape = [70001] {seed}>()  b = RandomNormal<shape = [70001] {seed}>() }}"""


def pattern_of(make):
    """Which draws are equal, among two nodes in two runs of two sessions."""
    draws = [y for each in (make(), make()) for _ in range(2) for y in each.run(None, {})]
    return [[np.array_equal(a, b) for a in draws] for b in draws]


def test_a_seed_fixes_the_sequence_of_runs_as_in_onnx_runtime():
    text = PAIR.format(seed=", seed = 7.0")
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 20]> {text}')
    threads = iter([1, 3])
    assert pattern_of(lambda: session(text, next(threads))) == pattern_of(
        lambda: onnxruntime.InferenceSession(model.SerializeToString())
    )


def test_without_a_seed_nothing_repeats():
    assert pattern_of(lambda: session(PAIR.format(seed=""))) == np.eye(8, dtype=bool).tolist()


@pytest.mark.parametrize("seed", [", seed = 8.0", ""])
def test_iterations_and_calls_have_their_own_streams(seed):
    nested, first, second = session(
        f"""g (int64 n) => (float[?, ?, ?] all, float[?] a, float[?] b) {{
            all = Loop(n, ) <body = outer (int64 i, bool go) => (bool go, float[?, ?] rows) {{
                rows = Loop(n, ) <body = inner (int64 j, bool on) => (bool on, float[?] row) {{
                    row = RandomUniform<shape = [5000] {seed}>() }}> }}>
            a = own.draw()  b = own.draw() }}
        <domain: "own", opset_import: ["": 22]>
        draw () => (y) {{ y = RandomUniform<shape = [5000] {seed}>() }}"""
    ).run(None, {"n": np.array(3)})
    rows = np.vstack([nested.reshape(9, -1), first, second])
    assert len(np.unique(rows, axis=0)) == len(rows)
    if seed:
        assert_uncorrelated(rows)
