"""Parameters and arithmetic, against counts that Weir has no part in."""

from pathlib import Path

import numpy as np
import onnx
import pytest

from check_counts import ask_weir, count, differences
from command import WEIR, noise
from inspection import by_name, inspect, save_text

CASES = {
    "Conv<strides = [2, 1], pads = [1, 0, 2, 1], group = 2>(x, w, b)": [
        (3, 4, 9, 11),
        (6, 2, 3, 2),
        (6,),
    ],
    "Conv<dilations = [2], group = 8>(x, w)": [(2, 8, 30), (8, 1, 5)],
    "Conv(x, w)": [(1, 2, 5, 6, 7), (3, 2, 3, 3, 3)],
    "ConvTranspose<strides = [2, 3], group = 2>(x, w)": [(2, 4, 5, 6), (4, 3, 4, 3)],
    "ConvTranspose<pads = [1, 1]>(x, w)": [(2, 4, 9), (4, 3, 4)],
    "MatMul(x, w)": [(2, 1, 5, 7), (3, 7, 4)],
    "Gemm<transA = 1, transB = 1>(x, w, b)": [(7, 5), (4, 7), (4,)],
    'Einsum<equation = "bij,bkj->bik">(x, w)': [(2, 5, 7), (2, 3, 7)],
    'LSTM<hidden_size = 5, direction = "bidirectional">(x, w, b)': [
        (6, 3, 4),
        (2, 20, 4),
        (2, 20, 5),
    ],
    "GRU<hidden_size = 5>(x, w, b)": [(6, 3, 4), (1, 15, 4), (1, 15, 5)],
}


@pytest.mark.parametrize("call", CASES)
def test_products_agree_with_formulas_on_onnx_runtimes_shapes(call):
    x, *weights = (noise(*shape) for shape in CASES[call])
    open_axis = 1 if call.startswith("Gemm") else 0
    dims = ", ".join("n" if axis == open_axis else str(size) for axis, size in enumerate(x.shape))
    text = f"m (float[{dims}] x) => (float[] y) {{ y = {call} }}"
    path = Path(save_text(text, weights=dict(zip("wb", weights, strict=False))))
    expected = count(onnx.load(path), {"x": x})
    assert expected.parameters == sum(w.size for w in weights) and expected.multiply_adds > 0
    assert not differences(ask_weir(WEIR, path, {"x": x}), expected)


def test_other_arithmetic_agrees_with_each_operators_definition():
    calls = {
        "Clip": "(x, low, high)",
        "BatchNormalization": "(x, c, c, c, v)",
        "LayerNormalization": "<axis = -1>(x, row, row)",
        "Softmax": "<axis = 1>(x)",
        **dict.fromkeys(["MaxPool", "AveragePool"], "<kernel_shape = [3, 2], strides = [2, 1]>(x)"),
        **dict.fromkeys(["ReduceMax", "ReduceMin", "ReduceSum", "ReduceMean"], "(x, axes)"),
        **dict.fromkeys(["Add", "Sub", "Mul", "Div", "Pow"], "(row, x)"),
        **dict.fromkeys(["Max", "Min", "Sum"], "(x, z, row)"),
        **dict.fromkeys(["Less", "Greater", "LessOrEqual", "GreaterOrEqual", "Equal"], "(x, row)"),
        **dict.fromkeys(["And", "Or", "Xor"], "(p, q)"),
        "Not": "(p)",
        "Where": "(p, x, z)",
    }
    unary = """Abs Cos Erf Exp Floor GlobalAveragePool GlobalMaxPool HardSigmoid HardSwish IsNaN
        LeakyRelu Log Neg Reciprocal Relu Sigmoid Sin Sqrt Tanh"""
    calls |= dict.fromkeys(unary.split(), "(x)")
    weights = {"low": np.float32(-1), "high": np.float32(2), "axes": np.array([0, 2])}
    weights |= {"c": noise(3), "v": noise(3) ** 2, "row": noise(7)}
    x = noise(2, 3, 5, 7)
    feeds = {"x": x, "z": -x, "p": x > 0, "q": x < 1}
    ports = [
        f"{'float' if a.dtype == x.dtype else 'bool'}[n, 3, h, 7] {k}" for k, a in feeds.items()
    ]
    for op, call in calls.items():
        text = f"m ({', '.join(ports)}) => (float[] y) {{ t = {op}{call}  y = Cast<to = 1>(t) }}"
        path = Path(save_text(text, weights=weights))
        expected = count(onnx.load(path), feeds)
        assert expected.others["t"] > 0
        assert not differences(ask_weir(WEIR, path, feeds), expected), op


def test_other_arithmetic_counts_once_and_movement_not_at_all():
    save_text("""m (float[5, 7] x) => (float y) {
        t = Transpose(x)  a = Add(t, t)  e = Exp(a)  y = ReduceSum<keepdims = 0>(e)
    }""")
    assert [node["flops"] for node in by_name(inspect("model.onnx")).values()] == [0, 35, 35, 35]


def test_a_loop_counts_each_turn_that_is_known():
    text = """m (float[4, 4] x, int64 given) => (float[4, 4] y) {
        y = Loop(%s, "", x) <body = b (int64 i, bool on, float[4, 4] h) => (bool s, float[] out) {
            s = Identity(on)  out = MatMul(h, x)
        }>
    }"""
    for trips, turns in ("many", 3000), ("given", 1):
        document = inspect(save_text(text % trips, weights={"many": np.array(3000)}))
        assert (document["multiply_adds"], document["is_estimate"]) == (turns * 64, turns == 1)
        assert document["steps"][by_name(document)["out"]["steps"][0]]["calls"] == turns


def test_what_counts_as_a_parameter():
    weights = {
        "shared": noise(8, 8),
        "levels": np.ones((8, 8), np.int8),
        "scale": np.float32(0.5),
        "shape": np.array([8, 8]),
        "unread": noise(100),
    }
    text = """m (float[8, 8] x, float[8, 8] shared) => (float[8, 8] y) {
        a = MatMul(x, shared)  b = MatMul(a, shared)  w = DequantizeLinear(levels, scale)
        c = MatMul(b, w)  y = Reshape(c, shape)
    }"""
    document = inspect(save_text(text, weights=weights))
    assert [node["parameters"] for node in by_name(document).values()] == [64, 0, 64, 0, 0]
    assert document["parameter_bytes"] == 64 * 4 + 64
    assert inspect("model.onnx", "--expose", "shared")["parameters"] == 64
