"""The 8-bit floats and the sub-byte types, bit for bit against ml_dtypes."""

import ml_dtypes
import numpy as np
import pytest
from onnx import helper, numpy_helper

import weir

FLOAT8 = {17: "float8_e4m3fn", 18: "float8_e4m3fnuz", 19: "float8_e5m2", 20: "float8_e5m2fnuz"}
FLOATS = FLOAT8 | {23: "float4_e2m1fn", 27: "float6_e2m3fn", 28: "float6_e3m2fn"}
INTEGERS = {21: "uint4", 22: "int4", 25: "uint2", 26: "int2"}
POWERS = 24
ALL = FLOATS | INTEGERS | {POWERS: "float8_e8m0fnu"}
node = helper.make_node

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def dtype_of(code):
    return np.dtype(getattr(ml_dtypes, ALL[code]))


def bits_of(code):
    return (ml_dtypes.iinfo if code in INTEGERS else ml_dtypes.finfo)(dtype_of(code)).bits


def every_value(code):
    return np.arange(2 ** bits_of(code), dtype=np.uint8).view(dtype_of(code))


def model_of(nodes, inputs, constants=()):
    """Its outputs are those of all the nodes, and its sizes are open."""
    codes = {name: code for code, name in ALL.items()}
    ports = [
        helper.make_tensor_value_info(
            name,
            codes.get(x.dtype.name) or helper.np_dtype_to_tensor_dtype(x.dtype),
            [None] * x.ndim,
        )
        for name, x in inputs.items()
    ]
    outputs = [helper.make_empty_tensor_value_info(name) for n in nodes for name in n.output]
    graph = helper.make_graph(nodes, "g", ports, outputs, constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 25)])


def run(nodes, inputs, constants=()):
    session = weir.InferenceSession(model_of(nodes, inputs, constants).SerializeToString())
    return session.run(None, inputs)


def assert_same_bits(got, expected):
    """Any NaN is as good as another."""
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    numbers = ~np.isnan(expected.astype(np.float64))
    np.testing.assert_array_equal(~np.isnan(got.astype(np.float64)), numbers)
    as_bits = f"u{got.itemsize}"
    np.testing.assert_array_equal(got.view(as_bits)[numbers], expected.view(as_bits)[numbers])


def boundaries(values, dtype):
    """The values, the ties between and beyond them, all their neighbours, and the extremes."""
    values = np.unique(np.abs(values[np.isfinite(values)]))
    values = np.append(values, 2 * values[-1] - values[-2])
    points = np.concatenate([values, (values[1:] + values[:-1]) / 2]).astype(dtype)
    limits = np.finfo(dtype)
    extremes = np.array([limits.smallest_subnormal, limits.max, np.inf, np.nan], dtype)
    around = [np.nextafter(points, dtype(end)) for end in (0, np.inf)]
    points = np.concatenate([points, *around, extremes])
    return np.concatenate([points, -points])


@pytest.mark.parametrize("code", ALL)
def test_every_code_decodes(code):
    x = every_value(code)
    wide = {1: np.float32, 10: np.float16, 11: np.float64}
    results = run([node("Cast", ["x"], [f"y{to}"], to=to) for to in wide], {"x": x})
    for got, dtype in zip(results, wide.values(), strict=True):
        assert_same_bits(got, x.astype(np.float64).astype(dtype))


@pytest.mark.parametrize("code", FLOATS)
def test_floats_round_to_nearest_even_and_saturate_on_request(code):
    dtype = dtype_of(code)
    single = boundaries(every_value(code).astype(np.float64), np.float32)
    inputs = {"single": single, "half": np.arange(2**16, dtype=np.uint16).view(np.float16)}
    cases = [(name, saturate) for name in inputs for saturate in (0, 1)]
    results = run([node("Cast", [x], [f"{x}{s}"], to=code, saturate=s) for x, s in cases], inputs)
    largest = float(ml_dtypes.finfo(dtype).max)
    for got, (name, saturate) in zip(results, cases, strict=True):
        x = inputs[name].astype(np.float32)
        assert_same_bits(got, (np.clip(x, -largest, largest) if saturate else x).astype(dtype))


@pytest.mark.parametrize("code", FLOATS)
def test_doubles_are_rounded_once(code):
    values = every_value(code).astype(np.float64)
    values = np.unique(values[np.isfinite(values)])
    ties = (values[1:] + values[:-1]) / 2
    x = np.stack([np.nextafter(ties, -np.inf), np.nextafter(ties, np.inf)])
    (got,) = run([node("Cast", ["x"], ["y"], to=code)], {"x": x})
    np.testing.assert_array_equal(got.astype(np.float64), [values[:-1], values[1:]])


@pytest.mark.parametrize("code", INTEGERS)
def test_integers_truncate_and_wrap(code):
    inputs = {"whole": np.arange(-300, 300), "real": np.arange(-20, 20, 0.25, np.float32)}
    results = run([node("Cast", [x], [f"{x}_"], to=code) for x in inputs], inputs)
    for got, x in zip(results, inputs.values(), strict=True):
        assert_same_bits(got, x.astype(np.int8).astype(dtype_of(code)))


def test_powers_round_in_each_direction():
    powers = 2.0 ** np.arange(-127, 128)
    x = np.abs(boundaries(powers, np.float32))
    x = np.append(x, np.float32(0))
    modes = [(mode, saturate) for mode in ("down", "up", "nearest") for saturate in (0, 1)]
    nodes = [
        node("Cast", ["x"], [f"{m}{s}"], to=POWERS, round_mode=m, saturate=s) for m, s in modes
    ]
    within = np.clip(x.astype(np.float64), powers[0], powers[-1])
    below = np.ldexp(0.5, np.frexp(within)[1])
    for got, (mode, saturate) in zip(run(nodes, {"x": x}), modes, strict=True):
        goes_up = {"down": False, "up": within > below, "nearest": within >= 1.5 * below}[mode]
        fits = ~np.isnan(x) if saturate else within == x
        expected = np.where(fits, below * (1 + goes_up), np.nan)
        np.testing.assert_array_equal(got.astype(np.float64), expected)


@pytest.mark.parametrize("code", [17, 21, 22, 23, 26, 27])
@pytest.mark.parametrize("shape", [(3, 5), (37, 11)], ids=["folded", "left packed"])
def test_packed_weights_are_read(code, shape):
    values = np.random.default_rng(code).choice(every_value(code), shape)
    bits = np.unpackbits(values.view(np.uint8).reshape(-1, 1), 1, bits_of(code), "little")
    weights = numpy_helper.from_array(np.packbits(bits, bitorder="little"), "w")
    weights.data_type, weights.dims[:] = code, shape
    nodes = [node("Gather", ["w", "rows"], ["y"]), node("Cast", ["w"], ["z"], to=1)]
    y, z = run(nodes, {"rows": np.array([2, 0])}, [weights])
    assert_same_bits(y, values[[2, 0]])
    assert_same_bits(z, values.astype(np.float32))


@pytest.mark.parametrize("code", [19, 22])
def test_they_move_and_are_chosen(code):
    x = np.random.default_rng(0).choice(every_value(code), (19, 21))
    nodes = [
        node("Transpose", ["x"], ["turned"]),
        node("Pad", ["x", "pads"], ["padded"]),
        node("Concat", ["x", "x"], ["twice"], axis=1),
        node("Where", ["odd", "x", "first"], ["chosen"]),
    ]
    inputs = {"x": x, "pads": np.array([1, 0, 0, 2]), "odd": np.arange(21) % 2 == 1, "first": x[:1]}
    model = model_of(nodes, inputs)
    model.graph.input[1].type.tensor_type.shape.dim[0].dim_value = 4
    results = weir.InferenceSession(model.SerializeToString()).run(None, inputs)
    padded = np.pad(x.view(np.uint8), [(1, 0), (0, 2)]).view(x.dtype)
    expected = [x.T, padded, np.tile(x, 2), np.where(inputs["odd"], x, x[:1])]
    for got, wanted in zip(results, expected, strict=True):
        assert_same_bits(got, wanted)


@pytest.mark.parametrize("operator", ["Add", "MatMul", "Less"])
def test_arithmetic_on_them_is_refused(operator):
    with pytest.raises(weir.InvalidArgumentError, match="wider type"):
        run([node(operator, ["x", "x"], ["y"])], {"x": np.ones((2, 2), ml_dtypes.int4)})


def test_a_vector_takes_a_scale_of_open_size_whatever_the_default_axis():
    inputs = {"x": np.float32([2, 5, 9]), "scale": np.float32([2])}
    (y,) = run([node("QuantizeLinear", [*inputs], ["y"])], inputs)
    assert_same_bits(y, np.uint8([1, 2, 4]))


LAYOUTS = {
    "tensor": ((), {}, lambda p: p),
    "axis": ((6,), {"axis": 0}, lambda p: p[:, None]),
    "block": ((6, 3), {"axis": -1, "block_size": 4}, lambda p: p.repeat(4, 1)[:, :10]),
}


@pytest.mark.parametrize(
    ("code", "layout"),
    [
        (3, "block"),
        (4, "axis"),
        (17, "block"),
        (20, "tensor"),
        (21, "axis"),
        (22, "block"),
        (23, "block"),
        (26, "tensor"),
    ],
)
def test_quantisation_follows_its_formula(code, layout):
    shape, attributes, spread = LAYOUTS[layout]
    random = np.random.default_rng(code)
    dtype = helper.tensor_dtype_to_np_dtype(code)
    x = (random.integers(-80, 80, (6, 10)) ** 3 / 64).astype(np.float32)
    scale = np.array(2.0 ** random.integers(-2, 9, shape), np.float32)
    zero = np.array(random.integers(0, 2, shape), np.float32)
    nodes = [
        node("QuantizeLinear", ["x", "scale", "zero"], ["q"], **attributes),
        node(
            "QuantizeLinear", ["x", "scale"], ["h"], output_dtype=code, precision=10, **attributes
        ),
        node("DequantizeLinear", ["q", "scale", "zero"], ["y"], output_dtype=16, **attributes),
    ]
    q, coarse, y = run(nodes, {"x": x, "scale": scale, "zero": zero.astype(dtype)})

    def levels(scaled, zero):
        limits = (ml_dtypes.finfo if code in FLOATS else ml_dtypes.iinfo)(dtype)
        scaled = scaled if code in FLOATS else np.rint(scaled)
        return np.clip(scaled + zero, float(limits.min), float(limits.max)).astype(dtype)

    scale, zero = spread(scale), spread(zero)
    assert_same_bits(q, levels(x / scale, zero))
    halves = x.astype(np.float16) / scale.astype(np.float16)
    assert_same_bits(coarse, levels(halves.astype(np.float32), np.float32(-0.0)))
    assert_same_bits(y, ((q.astype(np.float32) - zero) * scale).astype(ml_dtypes.bfloat16))
