"""Small networks, as ONNX Runtime's quantiser leaves them, against it with its optimiser off."""

import copy
import platform
import subprocess

import ml_dtypes
import numpy as np
import onnx.parser
import onnxruntime
import pytest
from model_folders import WEIR, failures, save_folder
from onnx import numpy_helper
from onnxruntime.quantization import QuantFormat, QuantType, quantize_dynamic, quantize_static

onnxruntime.set_default_logger_severity(3)

CNN = (
    """g (float[n, 3, h, w] x) => (float[n, 10] y) {
        c1 = Conv<pads = [1, 1, 1, 1]>(x, w1, b1)   r1 = Relu(c1)
        p1 = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(r1)
        c2 = Conv<pads = [1, 1, 1, 1], group = 16>(p1, w2)   r2 = LeakyRelu(c2)
        c3 = Conv(r2, w3, b3)   gate = Sigmoid(c3)   gated = Mul(gate, c3)   sum = Add(gated, p1)
        both = Concat<axis = 1>(sum, p1)   mean = GlobalAveragePool(both)   flat = Flatten(mean)
        y = Gemm<transB = 1>(flat, w4, b4) }""",
    {"w1": (16, 3, 3, 3), "b1": (16,), "w2": (16, 1, 3, 3), "w3": (16, 16, 1, 1), "b3": (16,)}
    | {"w4": (10, 32), "b4": (10,)},
    [(2, 3, 12, 10), (1, 3, 7, 9)],
)
TRANSFORMER = (
    """g (float[n, t, 32] x) => (float[n, t, 32] y)
        <int64[4] split = {0, 0, 4, 8}, int64[3] merged = {0, 0, 32}> {
        q0 = MatMul(x, wq)   q1 = Reshape(q0, split)   q = Transpose<perm = [0, 2, 1, 3]>(q1)
        k0 = MatMul(x, wk)   k1 = Reshape(k0, split)   k = Transpose<perm = [0, 2, 3, 1]>(k1)
        v0 = MatMul(x, wv)   v1 = Reshape(v0, split)   v = Transpose<perm = [0, 2, 1, 3]>(v1)
        scores = MatMul(q, k)   shares = Softmax(scores)   heads = MatMul(shares, v)
        h1 = Transpose<perm = [0, 2, 1, 3]>(heads)   h2 = Reshape(h1, merged)   sum = Add(h2, x)
        normed = LayerNormalization(sum, gain, bias)
        f1 = MatMul(normed, w1)   f2 = Add(f1, b1)   f3 = Relu(f2)   y = MatMul(f3, w2) }""",
    dict.fromkeys(["wq", "wk", "wv"], (32, 32))
    | {"gain": (32,), "bias": (32,), "w1": (32, 48), "b1": (48,), "w2": (48, 32)},
    [(2, 7, 32), (1, 19, 32)],
)
U8, S8, QDQ, QLINEAR = QuantType.QUInt8, QuantType.QInt8, QuantFormat.QDQ, QuantFormat.QOperator


class Batches:
    def __init__(self, inputs):
        self.left = iter(inputs)

    def get_next(self):
        return next(({"x": x} for x in self.left), None)


def quantized(tmp_path, model, inputs, form, activations, weights, per_channel):
    source, target = tmp_path / "float.onnx", tmp_path / "quantized.onnx"
    onnx.save(model, source)
    # Without VNNI, ONNX Runtime's own sums of full-range weights overflow 16 bits.
    options = {"per_channel": per_channel, "weight_type": weights, "reduce_range": weights == S8}
    if form is None:
        quantize_dynamic(source, target, **options)
    else:
        quantize_static(
            source, target, Batches(inputs), form, activation_type=activations, **options
        )
    return onnx.load(target)


def plain_session(model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def compiled(folder):
    """The bytes of its file, which name the kinds of its kernels."""
    subprocess.run([WEIR, "compile", folder, "-o", folder / "model.weir"], check=True, timeout=300)
    return (folder / "model.weir").read_bytes()


def is_decided_by_rounding(model, x):
    """Whether a product that ONNX Runtime sums in f32 is within its error of half a level."""
    constants = {t.name: numpy_helper.to_array(t) for t in model.graph.initializer}
    sums = {n.output[0] for n in model.graph.node if n.op_type in ("Conv", "Gemm", "MatMul")}
    scales = {
        n.input[0]: constants[n.input[1]]
        for n in model.graph.node
        if n.op_type == "QuantizeLinear" and n.input[0] in sums
        if constants[n.input[2]].itemsize == 1
    }
    probe = copy.deepcopy(model)
    probe.graph.output.extend(onnx.ValueInfoProto(name=name) for name in scales)
    values = plain_session(probe).run(None, {"x": x})[1:]
    levels = [v.astype(float) / s for v, s in zip(values, scales.values(), strict=True)]
    return any(np.abs(v % 1 - 0.5).min() < 2e-5 for v in levels)


@pytest.mark.parametrize("network", [CNN, TRANSFORMER], ids=["cnn", "transformer"])
@pytest.mark.parametrize(
    ("form", "activations", "weights", "per_channel"),
    [
        (None, U8, U8, False),
        (None, U8, S8, True),
        (QDQ, U8, U8, False),
        (QDQ, S8, S8, True),
        (QDQ, QuantType.QUInt16, QuantType.QInt4, True),
        (QLINEAR, U8, U8, False),
        (QLINEAR, U8, S8, True),
        (QLINEAR, S8, S8, True),
    ],
)
def test_it_gives_the_same_levels(tmp_path, network, form, activations, weights, per_channel):
    text, shapes, input_shapes = network
    random = np.random.default_rng(0)
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> {text}')
    for name, shape in shapes.items():
        values = random.standard_normal(shape, np.float32) / 4
        model.graph.initializer.append(numpy_helper.from_array(values, name))
    inputs = [random.standard_normal(shape, np.float32) for shape in input_shapes]
    model = quantized(tmp_path, model, inputs, form, activations, weights, per_channel)
    assert any("QuantizeLinear" in node.op_type for node in model.graph.node)

    for x in inputs:
        while form == QDQ and is_decided_by_rounding(model, x):
            x[...] = random.standard_normal(x.shape, np.float32)
    session = plain_session(model)
    save_folder(tmp_path / "test", model, [([x], session.run(None, {"x": x})) for x in inputs])
    # Far below a level of 8 bits, and a few of 16, where sums in another order do round apart.
    assert not failures([tmp_path / "test"], "--scale-tol", "2e-4")
    if platform.machine() == "x86_64" and per_channel and weights == S8:
        assert (b"conv_int" if network is CNN else b"matmul_int") in compiled(tmp_path / "test")


DEPTH, WIDTH, BLOCK = 512, 320, 32
WEIGHT_ONLY = {
    "nbits": f"y = com.microsoft.MatMulNBits<K = {DEPTH}, N = {WIDTH}, block_size = {BLOCK}>"
    "(x, nibbles, row_scales, row_zeros)",
    "blocks": f"w = DequantizeLinear<axis = 0, block_size = {BLOCK}>(int4, block_scales)"
    "  y = MatMul(x, w)",
    "channels": "w = DequantizeLinear(bytes, scales, zeros)  y = MatMul(x, w)",
    "table": "w = DequantizeLinear(bytes, scales, zeros)  i = ArgMax<axis = 1, keepdims = 0>(x)"
    "  y = Gather(w, i)",
}


@pytest.mark.parametrize("form", WEIGHT_ONLY)
def test_weights_alone_stay_packed(tmp_path, form):
    random, blocks = np.random.default_rng(0), DEPTH // BLOCK
    model = onnx.parser.parse_model(
        f"""<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>
        g (float[n, {DEPTH}] x) => (float[n, {WIDTH}] y) {{ {WEIGHT_ONLY[form]} }}"""
    )
    constants = {
        "nibbles": random.integers(0, 256, (WIDTH, blocks, BLOCK // 2), np.uint8),
        "row_scales": random.standard_normal((WIDTH, blocks), np.float32),
        "row_zeros": random.integers(0, 256, (WIDTH, blocks // 2), np.uint8),
        "int4": random.integers(-8, 8, (DEPTH, WIDTH), np.int8).astype(ml_dtypes.int4),
        "block_scales": random.standard_normal((blocks, WIDTH), np.float32),
        "bytes": random.integers(0, 256, (DEPTH, WIDTH), np.uint8),
        "scales": random.standard_normal(WIDTH, np.float32),
        "zeros": random.integers(0, 256, WIDTH, np.uint8),
    }
    for name in sorted(constants.keys() & {name for n in model.graph.node for name in n.input}):
        model.graph.initializer.append(numpy_helper.from_array(constants[name], name))
    inputs = [random.standard_normal((rows, DEPTH), np.float32) for rows in (1, 9)]
    session = plain_session(model)
    save_folder(tmp_path / "test", model, [([x], session.run(None, {"x": x})) for x in inputs])
    assert not failures([tmp_path / "test"], "--scale-tol", "1e-5")
    assert len(compiled(tmp_path / "test")) < model.ByteSize() + 50_000
