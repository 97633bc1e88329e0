"""The operators of com.microsoft, against ONNX Runtime, or NumPy where it has no CPU kernel."""

import itertools
import math

import ml_dtypes
import numpy as np
import pytest
from domain_nodes import Checker, Fed, reference

F, I32, I64, U8, I8 = np.float32, np.int32, np.int64, np.uint8, np.int8
STEPS = [(2, 5), (1, 1), (3, 2)]  # batch, tokens


@pytest.fixture
def c(tmp_path):
    checker = Checker(tmp_path, "com.microsoft")
    yield checker
    checker.judge()


def tokens(c, *rest, dtype=F):
    return c.fed(*((*step, *rest) for step in STEPS), dtype=dtype)


def images(c, dtype=F, channels_last=False):
    shapes = [(1, 5, 6, 4), (2, 7, 4, 4)] if channels_last else [(1, 4, 5, 6), (2, 4, 7, 4)]
    return c.fed(*shapes, dtype=dtype)


def small_weights(c, *shape):
    """Without VNNI, ONNX Runtime's products of full-range bytes saturate."""
    return c.noise(*shape, dtype=I8) // 2


def gelu(x):
    return (x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2).astype(F)


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def test_activations(c):
    x, bias, skip = tokens(c, 6), c.noise(6), tokens(c, 6)
    c("Gelu", x)
    c("BiasGelu", x, bias)
    c("FastGelu", x)
    c("FastGelu", x, bias)
    c("QuickGelu", x)
    c("QuickGelu", x, alpha=1.0)
    c("BiasAdd", x, bias, skip, expect=lambda x, skip: [x + bias + skip])
    c("BiasSplitGelu", x, bias, expect=lambda x: [(x + bias)[..., :3] * gelu((x + bias)[..., 3:])])
    for inner, shapes in [(1, [(b, 1, 6) for b, _ in STEPS]), (0, [(1, s, 6) for _, s in STEPS])]:
        options = {"axis": 2, "is_inner_broadcast": inner}
        c("BiasSoftmax", x, c.fed(*shapes), expect=lambda x, b: [softmax(x + b)], **options)


def test_fused_products(c):
    for flags in [(0, 0, 0, 0), (1, 0, 0, 1), (0, 1, 1, 0), (1, 1, 1, 1)]:
        names = dict(zip(["transA", "transB", "transBatchA", "transBatchB"], flags, strict=True))
        a, b = (c.fed((2, 2, 2, 2), (3, 3, 3, 3)) for _ in range(2))
        c("FusedMatMul", a, b, alpha=0.3, **names)
    c("FusedMatMul", tokens(c, 6), c.noise(4, 6), transB=1)
    gemm = c.fed((3, 6), (1, 6)), c.noise(4, 6), c.noise(4)
    for activation, parameters in [
        ("Relu", {}),
        ("Tanh", {}),
        ("Softplus", {}),
        ("LeakyRelu", {"activation_alpha": 0.2}),
        ("HardSigmoid", {"activation_alpha": 0.3, "activation_beta": 0.4}),
        ("Selu", {"activation_alpha": 1.5, "activation_gamma": 1.1}),
    ]:
        c("FusedGemm", *gemm, transB=1, beta=0.5, activation=activation, **parameters)
    conv = images(c), c.noise(4, 2, 3, 3), c.noise(4)
    geometry = {"group": 2, "pads": [1, 1, 1, 1]}
    for activation, parameters in [("Clip", [0.0, 2.0]), ("LeakyRelu", [0.1]), ("Sigmoid", None)]:
        c("FusedConv", *conv, activation=activation, activation_params=parameters, **geometry)
    c("FusedConv", *conv, images(c), activation="Relu", **geometry)
    plain = reference(c.model("Conv", conv, domain="", **geometry))
    c(
        "NhwcConv",
        images(c, channels_last=True),
        conv[1].transpose(0, 2, 3, 1),
        conv[2],
        expect=lambda x: [plain(x.transpose(0, 3, 1, 2).copy())[0].transpose(0, 2, 3, 1)],
        **geometry,
    )
    fast = reference(c.model("FastGelu", [c.fed((3, 4), (1, 4))]))
    weights = c.noise(6, 4)
    c("GemmFastGelu", gemm[0], weights, gemm[2], expect=lambda x: fast(x @ weights + gemm[2]))
    for metric in ("euclidean", "sqeuclidean"):
        c("CDist", *gemm[:2], metric=metric)


def test_other_names_of_standard_operators(c):
    x = tokens(c, 4)
    c("Trilu", x, upper=0)
    c("ExpandDims", x, I32(-2))
    c("GatherND", x, np.zeros((3, 2), I32))
    c("GridSample", images(c), c.fed((1, 3, 2, 2), (2, 3, 2, 2)), mode="bilinear")
    c("QuantizeLinear", x, F(0.001), np.uint16(3000))
    c("DequantizeLinear", tokens(c, 4, dtype=I8), c.noise(4), c.noise(4, dtype=I8), axis=2)


def test_norms(c):
    x, skip = tokens(c, 8), tokens(c, 8)
    gamma, beta, bias = c.noise(3, 8)
    with_sum = [True, False, False, True]
    c("SkipLayerNormalization", x, skip, gamma)
    c("SkipLayerNormalization", x, skip, gamma, beta, bias, outputs=with_sum, epsilon=0.1)
    c("SkipLayerNormalization", x, c.fed(*((s, 8) for _, s in STEPS)), gamma, beta)
    c("SkipLayerNormalization", x, skip, gamma, outputs=4)
    c("SkipSimplifiedLayerNormalization", x, skip, gamma, outputs=4)
    c("SkipSimplifiedLayerNormalization", x, skip, gamma, bias, outputs=with_sum, epsilon=0.1)
    c("SimplifiedLayerNormalization", x, gamma, domain="", outputs=2, epsilon=0.1, stash_type=1)


def test_group_norms(c):
    gamma, beta, bias = c.noise(3, 4)

    def normed(x):
        groups = x.reshape(len(x), -1, 2, 2)
        groups = groups - groups.mean((1, 3), keepdims=True)
        groups /= np.sqrt(groups.var((1, 3), keepdims=True) + F(1e-5))
        return groups.reshape(x.shape) * gamma + beta

    def activated(x):
        y = normed(x.transpose(0, 2, 3, 1)).transpose(0, 3, 1, 2)
        return [y / (1 + np.exp(-y))]

    def summed(x, skip):
        total = x + (skip if skip.ndim == 4 else skip[:, None, None]) + bias
        return [normed(total), total]

    options = {"groups": 2, "activation": 1, "channels_last": 0}
    c("GroupNorm", images(c), gamma, beta, expect=activated, **options)
    for skip in (images(c, F, True), c.fed((1, 4), (2, 4))):
        operands = images(c, F, True), gamma, beta, skip, bias
        c("SkipGroupNorm", *operands, groups=2, activation=0, outputs=2, expect=summed)


def test_embeddings(c):
    words, segments, places = (Fed(c.rng.integers(0, n, s, I32) for s in STEPS) for n in (9, 2, 7))
    mask = Fed((np.arange(s) <= np.arange(b)[:, None]).astype(I32) for b, s in STEPS)
    shapes = [(9, 8), (7, 8), (2, 8), (8,), (8,)]
    real = [c.noise(*shape) for shape in shapes]
    c("EmbedLayerNormalization", words, segments, *real, mask, outputs=3, mask_index_type=1)
    c("EmbedLayerNormalization", words, None, *real[:2], None, *real[3:], None, places, outputs=2)
    levels = [c.noise(*shape, dtype=U8) for shape in shapes]
    scales, zeros = np.linspace(0.01, 0.02, 5, dtype=F), np.arange(120, 125, dtype=U8)
    c("QEmbedLayerNormalization", words, segments, *levels, mask, *scales, *zeros, outputs=2)


def masks(c, past):
    """Each form, with no query left without a key."""

    def flags(*shape):
        return np.maximum(c.rng.integers(0, 2, shape, I32), np.arange(shape[-1]) == 0, dtype=I32)

    ends = [c.rng.integers(1, s + past + 1, b, I32) for b, s in STEPS]
    return [
        None,
        Fed(ends),
        Fed(flags(b, s + past) for b, s in STEPS),
        Fed(flags(b, s, s + past) for b, s in STEPS),
        Fed(np.concatenate([end, end // 2]) for end in ends),
    ]


def test_attention(c):
    x, weights, bias = tokens(c, 6), c.noise(6, 24) / 2, c.noise(24)
    past = c.fed(*((2, b, 2, 3, 4) for b, _ in STEPS))
    for mask in masks(c, 0):
        c("Attention", x, weights, bias, mask, num_heads=2)
    for mask in masks(c, 3)[:3]:
        c("Attention", x, weights, bias, mask, past, num_heads=2, unidirectional=1, outputs=2)
    score_bias = c.fed(*((1, 2, s, s) for _, s in STEPS))
    options = {"qkv_hidden_sizes": [6, 6, 12], "scale": 0.3, "mask_filter_value": -2.0}
    c("Attention", x, weights, bias, masks(c, 0)[2], None, score_bias, num_heads=2, **options)
    levels = tokens(c, 6, dtype=U8), small_weights(c, 6, 24)
    c("QAttention", *levels, bias, F(0.01), F(0.01), masks(c, 0)[1], U8(128), I8(1), num_heads=2)
    scales, zeros = c.noise(24) / 100, np.zeros(24, I8)
    options = {"num_heads": 2, "unidirectional": 1, "outputs": 2}
    c("QAttention", *levels, bias, F(0.01), scales, None, U8(99), zeros, past, **options)


def test_attention_rotates_as_neox_does(c):
    weights, bias = c.noise(6, 48) / 2, c.noise(48)

    def expect(x, past):
        batch, count, _ = x.shape
        q, k, v = (x @ weights + bias).reshape(batch, count, 3, 2, 8).transpose(2, 0, 3, 1, 4)
        turns = np.exp(1j * np.outer(3 + np.arange(count), [1, 0.01]))
        for y in (q, k):
            pairs = (y[..., :2] + 1j * y[..., 2:4]) * turns
            y[..., :4] = np.concatenate([pairs.real, pairs.imag], -1)
        k, v = np.concatenate([past, [k, v]], 3)
        y = softmax(q @ k.swapaxes(2, 3) / F(math.sqrt(8))) @ v
        return [y.swapaxes(1, 2).reshape(batch, count, 16)]

    past = c.fed(*((2, b, 2, 3, 8) for b, _ in STEPS))
    options = {"num_heads": 2, "do_rotary": 1, "rotary_embedding_dim": 4, "expect": expect}
    c("Attention", tokens(c, 6), weights, bias, None, past, **options)


def test_multi_head_attention(c):
    q, k, v, bias = tokens(c, 8), tokens(c, 8), tokens(c, 8), c.noise(24)
    for mask in masks(c, 0)[:4]:
        c("MultiHeadAttention", q, k, v, bias, mask, num_heads=2)
    past = [c.fed(*((b, 2, 3, 4) for b, _ in STEPS)) for _ in range(2)]
    score_bias = c.fed(*((b, 1, s, s + 3) for b, s in STEPS))
    options = {"num_heads": 2, "unidirectional": 1, "outputs": 3}
    c("MultiHeadAttention", q, k, v, bias, masks(c, 3)[2], score_bias, *past, **options)
    scored = c.model("MultiHeadAttention", [q, k, v, None, None, score_bias, *past], 4, num_heads=2)
    scored.graph.output[3].type.tensor_type.elem_type = 1  # ONNX Runtime cannot infer it
    c.add(scored, zip(*(x.arrays for x in (q, k, v, score_bias, *past)), strict=True), "qk")
    c("MultiHeadAttention", q, *past, bias, num_heads=2, scale=0.7)
    wide = [c.fed(*((b, 3, width) for b, _ in STEPS)) for width in (8, 12)]
    c("MultiHeadAttention", q, *wide, c.noise(28), num_heads=2)

    plain = reference(c.model("MultiHeadAttention", [q, k, v, bias], num_heads=2))

    def unpacked(*inputs):
        *whole, packed = inputs
        pieces = (x.reshape(*x.shape[:2], 8) for x in np.moveaxis(packed, 3, 0))
        return plain(*whole, *map(np.ascontiguousarray, pieces))

    c("MultiHeadAttention", tokens(c, 2, 3, 4), None, None, bias, num_heads=2, expect=unpacked)
    c("MultiHeadAttention", q, tokens(c, 2, 2, 4), None, bias, num_heads=2, expect=unpacked)


@pytest.mark.parametrize("interleaved", [0, 1])
def test_rotary_embedding(c, interleaved):
    places = Fed(c.rng.integers(0, 9, step) for step in STEPS)
    first = Fed(np.array([start]) for start in (0, 7, 2))
    c("RotaryEmbedding", tokens(c, 16), places, *c.noise(2, 9, 4), interleaved=interleaved)
    heads = c.fed(*((b, 2, s, 8) for b, s in STEPS))
    c("RotaryEmbedding", heads, first, *c.noise(2, 9, 4), interleaved=interleaved)
    options = {"interleaved": interleaved, "num_heads": 2, "rotary_embedding_dim": 4}
    c("RotaryEmbedding", tokens(c, 16), places, *c.noise(2, 9, 2), **options)


# The new tokens, the size of the past's buffer, and each sequence's length with the new tokens.
GENERATION = [(5, 0, [5, 5]), (1, 5, [6, 6]), (1, 9, [7, 3, 4]), (3, 4, [7]), (4, 8, [4])]


@pytest.mark.parametrize(
    ("extras", "options"),
    [
        ("", {}),
        ("packed rotary", {"do_rotary": 1, "local_window_size": 3}),
        ("rotary places", {"do_rotary": 1, "rotary_interleaved": 1, "scale": 0.2}),
        ("bias", {"softcap": 1.5, "smooth_softmax": 1}),
        ("sinks", {}),
    ],
)
def test_group_query_attention(c, extras, options):
    def new(width):
        return c.fed(*((len(lengths), count, width) for count, _, lengths in GENERATION))

    qkv = [new(128), None, None] if "packed" in extras else [new(64), new(32), new(32)]
    past = [c.fed(*((len(n), 2, size, 16) for _, size, n in GENERATION)) for _ in range(2)]
    lasts = Fed(np.array(lengths, I32) - 1 for *_, lengths in GENERATION)
    total = Fed(np.array(max(lengths), I32) for *_, lengths in GENERATION)
    caches = c.noise(2, 12, 8) / 2 if "rotary" in extras else [None, None]
    places = Fed(c.rng.integers(0, 6, (len(n), 1)) + np.arange(s) for s, _, n in GENERATION)
    bias = c.fed(*((len(n), 1, s, max(n)) for s, _, n in GENERATION))
    optional = {"places": places, "bias": bias, "sinks": c.noise(4)}
    rest = [operand if name in extras else None for name, operand in optional.items()]
    operands = *qkv, *past, lasts, total, *caches, *rest
    c("GroupQueryAttention", *operands, num_heads=4, kv_num_heads=2, outputs=3, **options)


def test_group_query_attention_of_a_padded_prompt(c):
    qkv = (c.fed((2, 4, width)) for width in (32, 16, 16))
    operands = *qkv, None, None, Fed([np.array([3, 1], I32)]), I32(4)
    c("GroupQueryAttention", *operands, num_heads=2, kv_num_heads=1, outputs=3)


@pytest.mark.parametrize("bits", [2, 4, 8])
def test_matmul_of_few_bits(c, bits):
    depth, width, block, blocks = 40, 5, 16, 3
    levels = c.noise(width, blocks, block * bits // 8, dtype=U8)
    operands = tokens(c, depth), levels, c.noise(width * blocks)
    packed = c.noise(width, -(-blocks * bits // 8), dtype=U8)
    options = {"K": depth, "N": width, "bits": bits, "block_size": block}
    c("MatMulNBits", *operands, **options)
    c("MatMulNBits", *operands, packed, None, c.noise(width), accuracy_level=1, **options)
    if bits == 4:
        c("MatMulNBits", *operands, c.noise(width, blocks), **options)
        groups = c.rng.integers(0, blocks, blocks * block, I32)
        operands = tokens(c, blocks * block), *operands[1:]
        options["K"] = blocks * block
        c("MatMulNBits", *operands, None, groups, **options)

        # With "g_idx", ONNX Runtime 1.32 takes every zero point for 8.
        def nibbles(x):
            return np.stack([x & 15, x >> 4], -1).reshape(width, -1).astype(F)

        scales = operands[2].reshape(width, blocks)[:, groups]
        weights = (nibbles(levels) - nibbles(packed)[:, groups]) * scales
        c("MatMulNBits", *operands, packed, groups, expect=lambda x: [x @ weights.T], **options)


def test_gather_from_quantised_blocks(c):
    ids = Fed(c.rng.integers(-20, 20, step) for step in STEPS)
    for bits in (2, 4, 8):
        operands = c.noise(20, 6 * bits, dtype=U8), ids, c.noise(20, 3)
        zeros = c.noise(20, -(-3 * bits // 8), dtype=U8)
        c("GatherBlockQuantized", *operands, bits=bits, block_size=16)
        c("GatherBlockQuantized", *operands, zeros, bits=bits, block_size=16)
    for dtype, gathered, blocked in itertools.product(
        [ml_dtypes.int4, ml_dtypes.uint4], *[[0, 1]] * 2
    ):
        shape = (20, 2) if blocked else (2, 20)
        zeros = c.noise(*shape, dtype=I8).astype(dtype) if gathered else None
        operands = c.noise(20, 20, dtype=I8).astype(dtype), ids, c.noise(*shape), zeros
        axes = {"gather_axis": gathered, "quantize_axis": blocked}
        c("GatherBlockQuantized", *operands, block_size=16, **axes)


@pytest.mark.parametrize("dtype", [U8, I8])
def test_quantised_maps_and_pools(c, dtype):
    middle = 128 if dtype == U8 else 0
    a = images(c, dtype), F(0.0313), dtype(middle + 5)
    b = images(c, dtype), F(0.0171), dtype(middle - 9)
    y = F(0.0437), dtype(middle + 2)
    c("QLinearAdd", *a, *b, *y)
    bias, zero = c.noise(4, 1, 1, dtype=dtype), dtype(0)
    stated = reference(c.model("QLinearAdd", [*a[:2], zero, bias, b[1], zero, y[0], zero]))
    c("QLinearAdd", *a[:2], None, bias, b[1], None, y[0], expect=stated)
    c("QLinearMul", *a, *b, *y)
    c("QLinearSigmoid", *a, F(1 / 256), dtype(middle - 128))
    c("QLinearLeakyRelu", *a, *y, alpha=0.2)
    for opset, scale in [(11, 1 / 256), (13, 1 / 255)]:
        c("QLinearSoftmax", *a, F(scale), dtype(middle - 128), axis=2, opset=opset)
    c("QLinearConcat", *y, *a, *b, axis=1)
    c("QLinearWhere", Fed(x > middle for x in images(c, dtype).arrays), *a, *b, *y)
    window = {"kernel_shape": [3, 2], "strides": [2, 1], "pads": [1, 0, 1, 1]}
    for last in (0, 1):
        x = images(c, dtype, last), *a[1:]
        c("QLinearGlobalAveragePool", *x, *y, channels_last=last)
        c("QLinearAveragePool", *x, *y, channels_last=last, count_include_pad=last, **window)
    c("NhwcMaxPool", x[0], **window)

    def mean(x):
        return [(np.rint((x.astype(F) - a[2]).mean((1, 3)) * a[1] / y[0]) + y[1]).astype(dtype)]

    c("QLinearReduceMean", *a, *y, axes=[1, -1], keepdims=0, expect=mean)


def test_quantised_products(c):
    weights, scales, zeros = small_weights(c, 6, 4), abs(c.noise(4)) / 50, np.arange(4, dtype=I8)
    a, bias = (c.fed((3, 6), (1, 6), dtype=U8), F(0.02), U8(120)), np.arange(4, dtype=I32) * 99
    c("QGemm", *a, weights, scales, zeros, bias, F(0.05), U8(100), alpha=0.7)
    c("QGemm", *a, weights.T, F(0.01), I8(0), transB=1)
    c("QGemm", c.fed((6, 2), (6, 3), dtype=U8), *a[1:], weights, scales, zeros, bias, transA=1)
    x = tokens(c, 6, dtype=U8)
    c("MatMulIntegerToFloat", x, weights, F(0.1), scales, U8(7), zeros, c.noise(4))
    c("MatMulIntegerToFloat", x, weights, F(0.1), F(0.2))
    c("DynamicQuantizeMatMul", tokens(c, 6), weights, scales, zeros, c.noise(4))
    c("DynamicQuantizeMatMul", tokens(c, 6), weights, F(0.1))
    filters = small_weights(c, 4, 4, 3, 2), scales / 9, np.zeros(4, I8)
    operands = images(c, U8, True), *a[1:], *filters, F(0.03), U8(128), bias
    c("QLinearConv", *operands, channels_last=1, pads=[1, 1, 0, 0])


@pytest.mark.parametrize(("direction", "shape"), [("forward", (1,)), ("bidirectional", (2, 12))])
def test_dynamically_quantised_lstm(c, direction, shape):
    count = shape[0]
    weights = small_weights(c, count, 5, 12), small_weights(c, count, 3, 12)
    parameters = [abs(c.noise(*shape)) / 50, np.zeros(shape, I8)] * 2
    operands = tokens(c, 5), *weights, c.noise(count, 24), *[None] * 4, *parameters
    c("DynamicQuantizeLSTM", *operands, hidden_size=3, direction=direction, outputs=3)


def test_what_is_not_implemented_is_refused_by_name(c):
    x = tokens(c, 8)
    projection = [x, c.noise(8, 24), c.noise(24)]
    groups = [x, x, x, None, None, Fed(np.zeros(b, I32) for b, _ in STEPS), I32(5)]
    for op, operands, options, words in [
        ("MoE", [x], {}, "MoE (com.microsoft)"),
        ("Conv", [x], {"domain": "com.microsoft.nchwc"}, "ORT_ENABLE_EXTENDED"),
        ("Gelu", [x], {"version": 2}, "opset 2 of com.microsoft"),
        ("Gelu", [x], {"novelty": 1}, '"novelty"'),
        ("FusedGemm", [c.fed((2, 2))] * 2, {"activation": "Wavy"}, '"Wavy"'),
        ("Attention", projection, {"num_heads": 2, "past_present_share_buffer": 1}, "share_buffer"),
        ("Attention", projection, {"num_heads": 3}, "equal heads"),
        ("MultiHeadAttention", [x] * 3 + [None] * 6 + [x], {"num_heads": 2}, "cache_indirection"),
        ("GroupQueryAttention", groups, {"num_heads": 1, "kv_num_heads": 1, "qk_output": 1}, "qk_"),
        ("MatMulNBits", [x] * 3, {"K": 8, "N": 2, "block_size": 16, "bits": 3}, '"bits" is 3'),
        ("QLinearAdd", [tokens(c, dtype=U8), F(1)], {}, "missing"),
    ]:
        assert words in c.refusal(c.model(op, operands, **options))
