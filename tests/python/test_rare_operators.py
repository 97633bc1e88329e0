"""Corners of operators that ONNX's installed tests do not reach, such as the newest opsets."""

import hashlib
import itertools
import zlib

import numpy as np
import onnx.parser
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import helper
from onnx.reference import ReferenceEvaluator

import weir

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def one_node(operator, inputs, opset, *, outputs=1, fixed=False, domain="", **attributes):
    """The model and its feeds. An input of None is left out, and sizes are open unless `fixed`."""
    names = ["" if x is None else f"x{i}" for i, x in enumerate(inputs)]
    feeds = {name: np.asarray(x) for name, x in zip(names, inputs, strict=True) if name}
    ports = [
        helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape if fixed else [None] * x.ndim
        )
        for name, x in feeds.items()
    ]
    results = [helper.make_empty_tensor_value_info(f"y{i}") for i in range(outputs)]
    node = helper.make_node(operator, names, [y.name for y in results], domain=domain, **attributes)
    opsets = [helper.make_opsetid(*pair) for pair in ({"": 23} | {domain: opset}).items()]
    graph = helper.make_graph([node], "g", ports, results)
    return helper.make_model(graph, opset_imports=opsets, ir_version=10), feeds


def run(*arguments, engine=weir, **options):
    model, feeds = one_node(*arguments, **options)
    return engine.InferenceSession(model.SerializeToString()).run(None, feeds)


def run_reference(*arguments, **options):
    model, feeds = one_node(*arguments, **options)
    return ReferenceEvaluator(model).run(None, feeds)


def assert_near(got, expected, share=1e-5):
    """Within a share of the largest magnitude."""
    for a, b in zip(got, expected, strict=True):
        assert a.shape == b.shape
        assert_allclose(a, b, rtol=0, atol=share * np.abs(b[np.isfinite(b)]).max(initial=0))


def softmax(x):
    shares = np.exp(x - x.max(-1, keepdims=True))
    return shares / shares.sum(-1, keepdims=True)


# ---- Signals ------------------------------------------------------------------------------------


def numpy_dft(x, length, inverse, onesided):
    z = x.astype(np.float64) @ np.array([1, 1j])[: x.shape[-1]]
    if onesided and inverse:
        return np.fft.irfft(z, length)[..., None]
    z = np.fft.rfft(z.real, length) if onesided else (np.fft.fft, np.fft.ifft)[inverse](z, length)
    return np.stack([z.real, z.imag], -1)


@pytest.mark.parametrize(
    ("samples", "parts", "inverse", "onesided"),
    [
        pytest.param(48000, 1, 0, 1, id="three radices"),
        pytest.param(37 * 41, 2, 1, 0, id="only large factors"),
        pytest.param(1009, 2, 0, 0, id="a prime"),
        pytest.param(1031 + 1, 2, 1, 1, id="twice a prime, to a real signal"),
    ],
)
def test_long_transforms(samples, parts, inverse, onesided):
    x = noise(3, samples, parts)
    got = run("DFT", [x], 20, fixed=True, inverse=inverse, onesided=onesided)
    assert_near(got, [numpy_dft(x, None, inverse, onesided)], 2e-6)


@pytest.mark.parametrize(("parts", "inverse", "onesided"), [(1, 0, 1), (2, 1, 0), (2, 1, 1)])
def test_lengths_that_are_fed(parts, inverse, onesided):
    model, _ = one_node("DFT", [noise(1, 1, 1), 1], 20, inverse=inverse, onesided=onesided)
    session = weir.InferenceSession(model.SerializeToString())
    for samples, length in [(1, 1), (2, 2), (9, 4), (5, 13), (50, 50), (20011, 20011)]:
        x = noise(2, samples, parts)
        got = session.run(None, {"x0": x, "x1": np.array(length)})
        assert_near(got, [numpy_dft(x, length, inverse, onesided)], 2e-7)


def test_long_frames():
    x, window = noise(2, 3000, 1), np.hanning(1024).astype(np.float32)
    frames = np.lib.stride_tricks.sliding_window_view(x[..., 0], 1024, 1)[:, ::300] * window
    got = run("STFT", [x, 300, window], 17, fixed=True)
    assert_near(got, [numpy_dft(frames[..., None], None, 0, 1)], 2e-6)


@pytest.mark.parametrize(("count", "length"), [(80, 400), (40, 33), (5, 2048)])
def test_mel_filters(count, length):
    inputs = [count, length, 16000, np.float32(20), np.float32(7600)]
    assert_near(run("MelWeightMatrix", inputs, 17), run_reference("MelWeightMatrix", inputs, 17))


# ---- Attention ----------------------------------------------------------------------------------

QKV = [noise(2, 4, 3, 8), noise(2, 2, 7, 8), noise(2, 2, 7, 5)]


@pytest.mark.parametrize(
    ("extra", "attributes"),
    [
        ([noise(3, 7)], {"softcap": 1.5, "is_causal": 1}),
        ([noise(2, 1, 3, 7) > -1], {"softcap": 0.5}),
        ([None, None, None, np.array([7, 4])], {"is_causal": 1}),
    ],
)
def test_attention_caps_before_it_masks(extra, attributes):
    arguments = ("Attention", QKV + extra, 24)
    expected = run(*arguments, engine=onnxruntime, fixed=True, **attributes)
    assert_near(run(*arguments, **attributes), expected)


def test_attention_in_a_window():
    q, k, v = QKV[0], QKV[1].repeat(2, 1), QKV[2].repeat(2, 1)
    counts = np.array([7, 4])
    ahead = np.arange(7) - (np.arange(3)[:, None] + counts.reshape(2, 1, 1, 1) - 3)
    seen = (ahead >= -2) & (ahead <= 1) & (np.arange(7) < counts.reshape(2, 1, 1, 1))
    capped = np.tanh(q @ k.swapaxes(2, 3) / np.sqrt(8))
    window = {"left_window_size": 2, "right_window_size": 1}
    inputs = [*QKV, None, None, None, counts]
    y, *_, shown = run(
        "Attention", inputs, 25, outputs=4, softcap=1.0, qk_matmul_output_mode=1, **window
    )
    assert_near([y, shown], [softmax(np.where(seen, capped, -np.inf)) @ v, capped])


def test_flex_attention():
    q, k, v = QKV[0], QKV[1].repeat(2, 1), QKV[2].repeat(2, 1)
    modifiers = {
        f"{name}_mod": onnx.parser.parse_graph(f"m (float[] a) => (float[] b) {{ b = {op}(a) }}")
        for name, op in [("score", "Relu"), ("prob", "Sqrt")]
    }
    got = run("FlexAttention", QKV, 1, domain="ai.onnx.preview", scale=0.5, **modifiers)
    assert_near(got, [np.sqrt(softmax(np.maximum(q @ k.swapaxes(2, 3) / 2, 0))) @ v])


@pytest.mark.parametrize(("queries", "values"), [(4, 2), (2, 6)])
def test_linear_attention(queries, values):
    q, k, v = noise(2, 5, queries, 3), noise(2, 5, 2, 3) / 2, noise(2, 5, values, 4)
    state, decay, beta = noise(2, values, 3, 4), -np.abs(noise(2, 5, values, 3)), noise(2, 5, 1)
    flat = [x.reshape(2, 5, -1) for x in (q, k, v, decay)]
    heads = {"q_num_heads": queries, "kv_num_heads": 2, "v_num_heads": 0 if values == 2 else values}
    got = run("LinearAttention", [*flat[:3], state, flat[3], beta], 29, outputs=3, **heads)

    count, states = max(queries, values), []
    q, k = q.repeat(count // queries, 2), k.repeat(values // 2, 2)
    for t in range(5):
        state = state * np.exp(decay[:, t, :, :, None])
        news = beta[:, t, :, None] * (v[:, t] - np.einsum("bhkv,bhk->bhv", state, k[:, t]))
        state = state + np.einsum("bhk,bhv->bhkv", k[:, t], news)
        states.append(state)
    states = np.stack(states, 1)
    y = np.einsum("bthk,bthkv->bthv", q, states.repeat(count // values, 2)) / np.sqrt(3)
    assert_near(got, [y.reshape(2, 5, -1), state, states])


# ---- Convolutions -------------------------------------------------------------------------------


def test_deformed_taps_in_groups():
    inputs = [
        noise(2, 6, 5, 6),
        noise(4, 3, 2, 3),
        2 * noise(2, 36, 3, 3),
        noise(4),
        noise(2, 18, 3, 3),
    ]
    shape = {
        "group": 2,
        "offset_group": 3,
        "strides": [2, 1],
        "dilations": [1, 2],
        "pads": [1, 0, 0, 1],
    }
    expected = run_reference("DeformConv", inputs, 22, **shape)
    assert_near(run("DeformConv", inputs, 22, **shape), expected)


def test_whole_offsets_are_a_dilation_in_three_dimensions():
    x, w = noise(1, 2, 4, 5, 3), noise(3, 2, 2, 2, 2)
    taps = np.array(list(itertools.product([0, 1], repeat=3)), np.float32).reshape(1, 24, 1, 1, 1)
    got = run("DeformConv", [x, w, np.tile(taps, (3, 4, 2))], 22, fixed=True)
    assert_near(got, run_reference("Conv", [x, w], 22, dilations=[2] * 3, pads=[0] * 3 + [1] * 3))


@pytest.mark.parametrize("fixed", [False, True])
def test_causal_convolution_continues_across_runs(fixed):
    x, w, bias = noise(2, 3, 9), noise(3, 1, 3), noise(3)
    options = {"outputs": 2, "fixed": fixed, "dilation": 2, "activation": "silu"}
    first, state = run("CausalConvWithState", [x[..., :2], w, bias], 29, **options)
    rest, state = run("CausalConvWithState", [x[..., 2:], w, bias, state], 29, **options)
    (z,) = run_reference("Conv", [x, w, bias], 22, group=3, dilations=[2], pads=[4, 0])
    assert_near([np.concatenate([first, rest], 2), state], [z / (1 + np.exp(-z)), x[..., -4:]])


# ---- Arithmetic ---------------------------------------------------------------------------------


@pytest.mark.parametrize("name", ["Expm1", "Log1p"])
def test_small_arguments_keep_their_digits(name):
    x = np.float32([0, 1e-42, 1e-30, 1e-8, 1e-3, 0.5, 1, 30, 88.5, 100, np.inf, np.nan])
    x = np.concatenate([x, -x])
    assert_allclose(run(name, [x], 29)[0], getattr(np, name.lower())(x), rtol=1e-6)


def test_running_log_sum_exp_over_a_wide_range():
    x = 300 * noise(3, 37, 2)
    x[0, :3, 0], x[1, 5, 0], x[1, 9, 0], x[2, 20, 1] = -np.inf, np.inf, np.inf, np.nan
    expected = np.logaddexp.accumulate(x.astype(np.float64), 1)
    assert_allclose(run("LogCumSumExp", [x], 29, axis=-2)[0], expected, rtol=1e-6)


def test_gates():
    a, b = noise(3, 5), noise(5, 3).T
    assert_near(run("SwiGLU", [a, b], 28, alpha=2.0), [a / (1 + np.exp(-2 * a)) * b])
    assert_near(run("GeGLU", [a, b], 29), [run_reference("Gelu", [a], 20)[0] * b])


def test_floored_remainder_of_floats():
    a, b = np.float32([[4], [-4], [5.5], [-5.5], [0]]), np.float32([2, -2, np.inf, -np.inf])
    assert_array_equal(run("Mod", [a, b], 28)[0].view(np.uint32), np.mod(a, b).view(np.uint32))


def test_products_of_opset_29():
    x, w, bias, groups = noise(4, 6), noise(3, 5, 6), noise(3, 5), np.array([[2, 0], [1, 1]] * 2)
    expected = np.einsum("mk,msnk->msn", x, w[groups]) + bias[groups]
    assert_near(run("GroupedMatMul", [x, w, groups, bias], 29, transB=1), [expected])
    assert_near(
        run("Gemm", [w, bias.T, x[0, :3]], 29, transA=1), [w.swapaxes(1, 2) @ bias.T + x[0, :3]]
    )


def test_scattered_means_round_down():
    inputs = [np.int8([-1, 100, 7]), np.array([0, 1, 1]), np.int8([-2, 120, 120])]
    assert_array_equal(run("ScatterElements", inputs, 29, reduction="mean")[0], [-2, 113, 7])


def test_space_to_depth_undoes_depth_to_space():
    x = noise(2, 12, 2, 3)
    (spread,) = run_reference("DepthToSpace", [x], 13, blocksize=2, mode="CRD")
    assert_array_equal(run("SpaceToDepth", [spread], 28, blocksize=2, mode="CRD")[0], x)


# ---- Packed codes -------------------------------------------------------------------------------


@pytest.mark.parametrize(
    ("radix", "size", "dtype"), [(4, 1, "u1"), (8, 1, "u4"), (3, 5, "u1"), (5, 27, "u4")]
)
def test_codes_pack_into_a_stream_of_bits(radix, size, dtype):
    codes = np.random.default_rng(radix).integers(0, radix, (61, 2), np.uint8)
    width, word = (radix**size - 1).bit_length(), 8 * np.dtype(dtype).itemsize
    count = -(-(-(-61 // size) * width) // word)
    streams = [
        sum(int(c) * radix ** (i % size) << (i // size * width) for i, c in enumerate(column))
        for column in codes.T
    ]
    words = np.array(
        [[s >> (word * i) & (2**word - 1) for s in streams] for i in range(count)], dtype
    )
    form = {"bits": width} if size == 1 else {"radix": radix, "group_size": size}
    storage = helper.np_dtype_to_tensor_dtype(words.dtype)
    assert_array_equal(run("Pack", [codes], 29, axis=0, output_type=storage, **form)[0], words)
    assert_array_equal(run("Unpack", [words, 61], 29, axis=0, **form)[0], codes)


# A block's elements and bytes, and the CRC of what onnx.reference 1.24 gives in the test below.
GGUF = {
    "q4_0": (32, 18, 0xD8D0F2AD),
    "q4_1": (32, 20, 0x7148C3D4),
    "q5_0": (32, 22, 0x14B17919),
    "q5_1": (32, 24, 0x5AFDEBED),
    "q8_0": (32, 34, 0xED10D037),
    "q8_1": (32, 36, 0x24A9E9BF),
    "q2_k": (256, 84, 0x1890862C),
    "q3_k": (256, 110, 0x02CFFB4F),
    "q4_k": (256, 144, 0xFF252763),
    "q5_k": (256, 176, 0x0A9E70E3),
    "q6_k": (256, 210, 0xE150DEE8),
    "q8_k": (256, 292, 0xF79D24D3),
    "iq4_nl": (32, 18, 0x3B965EC5),
    "iq4_xs": (256, 136, 0x3190CE6D),
    "tq1_0": (256, 54, 0xAD2265D2),
    "tq2_0": (256, 66, 0x2A70BF34),
    "mxfp4": (32, 17, 0x8C955DCA),
    "nvfp4": (64, 36, 0x14CCFE91),
    "q1_0": (128, 18, 0x68AF2F06),
    "q2_0": (64, 18, 0x6E9FD3BF),
}


@pytest.mark.parametrize("name", GGUF)
def test_gguf_blocks(name):
    elements, size, crc = GGUF[name]
    x = np.frombuffer(hashlib.shake_128(name.encode()).digest(300 * size), np.uint8)
    (y,) = run("DequantizePacked", [x], 29, format=f"gguf:{name}", shape=[100, 3 * elements])
    assert zlib.crc32(np.nan_to_num(y) + np.float32(0)) == crc


def test_gguf_codebooks_are_refused_by_name():
    with pytest.raises(weir.UnsupportedError, match="gguf:iq2_xs"):
        run("DequantizePacked", [np.zeros(74, np.uint8)], 29, format="gguf:iq2_xs", shape=[256])


@pytest.mark.parametrize("fixed", [False, True])
@pytest.mark.parametrize(
    ("image", "block", "strides", "dilations", "pads"),
    [
        ([9, 20], [3, 2], [2, 3], [1, 2], [1, 0, 2, 3]),
        ([70], [18], [5], [2], [4, 1]),
        ([41, 4], [2, 4], [19, 1], [3, 1], [0, 0, 0, 0]),
        ([4, 5, 6], [2, 2, 3], [1, 2, 2], [1, 1, 1], [1, 0, 1, 0, 1, 1]),
    ],
)
def test_col2im_adds_overlapping_blocks(image, block, strides, dilations, pads, fixed):
    padded = np.add(image, np.reshape(pads, (2, -1)).sum(0))
    positions = (padded - np.subtract(block, 1) * dilations - 1) // strides + 1
    x = noise(2, 3 * int(np.prod(block)), int(np.prod(positions)))
    arguments = ("Col2Im", [x, np.int64(image), np.int64(block)], 18)
    options = {"strides": strides, "dilations": dilations, "pads": pads, "fixed": fixed}
    (expected,) = run_reference(*arguments, **options)
    assert_allclose(run(*arguments, **options)[0], expected, atol=1e-6)
