"""Writes a folder for each group of MXNet operators, with the outputs that MXNet gives.

usage: .cache/mxnet/bin/python mxnet_cases.py FOLDER [CASE...]

A case returns symbols, and its decorator gives each input's shape. The letters in a shape are open
sizes, which one compile must serve at both of their values in SIZES.
"""

# ruff: noqa: SIM905

import json
import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[2] / "tools" / "gluon"))
from reference import mx, noise, save_model, save_runs, seeded_weights

S, gluon = mx.symbol, mx.gluon
SIZES = [{"n": 2, "t": 5, "h": 9, "w": 8}, {"n": 1, "t": 7, "h": 12, "w": 15}]
C, internal = S.contrib, S._internal
cases = {}


def case(**inputs):
    """Each input is a shape, or a shape and a function that turns noise into its values."""

    def add(build):
        cases[build.__name__] = (build, inputs)
        return build

    return add


def halves(x):
    return np.round(2 * x) / 2


def whole(low, high, dtype=np.float32):
    return lambda x: (low + (np.abs(x) * 1000).astype(int) % (high - low + 1)).astype(dtype)


# ---- Elementwise ---------------------------------------------------------------------------------


@case(x="n,6", half=("n,6", halves))
def unary(x, half):
    anywhere = """abs arcsinh arctan cbrt cos cosh degrees erf exp expm1 negative radians rcbrt
        reciprocal relu sigmoid sin sinh softsign square tan tanh hard_sigmoid"""
    yield from (getattr(S, name)(x) for name in anywhere.split())
    for name in "arccosh log log10 log1p log2 rsqrt sqrt".split():
        yield getattr(S, name)(S.abs(x) + 1)
    yield from (f(S.softsign(x)) for f in (S.arccos, S.arcsin, S.arctanh))
    for name in "ceil fix floor logical_not rint round sign trunc".split():
        yield getattr(S, name)(half)
    yield from (S.clip(x, -0.5, 0.25), S.smooth_l1(x, scalar=1.5), S.Cast(3 * x, "int32"))


@case(a=("n,6", halves), b=("n,6", halves), row=("1,6", halves))
def binary(a, b, row):
    names = """add sub mul div mod maximum minimum hypot equal not_equal lesser lesser_equal greater
        greater_equal logical_and logical_or logical_xor"""
    for name in names.split():
        yield getattr(S, f"broadcast_{name}")(a, row)
        yield getattr(internal, f"_{name}")(a, b)
        scalar_name = {"add": "plus", "sub": "minus"}.get(name, name)
        yield getattr(internal, f"_{scalar_name}_scalar")(a, scalar=-0.5)
    yield from (1 - a, 2 / a, 1.5 % a, 2**a, a**2, a**3, S.abs(a) ** b, S.add_n(a, b, a))
    yield from (S.where(a, b, -a), S.where(S.sum(a, 1) > 0, a, b))


@case(a=("n,6", whole(-9, 9, np.int32)), b=("n,6", whole(1, 4, np.int32)))
def integers(a, b):
    return [
        a + b,
        a / b,
        a % b,
        a * 2,
        a + 0.5,
        a > 1,
        a > b,
        S.sum(a, 1),
        S.abs(a),
        S.argmax(a, 1),
    ]


@case(x="n,3,h,4", length=("n,3,h", whole(1, 4, np.int32)))
def activations(x, length):
    yield from (S.Activation(x, kind) for kind in "relu sigmoid tanh softrelu softsign".split())
    yield from (S.LeakyReLU(x, act_type=kind) for kind in "leaky prelu elu selu gelu".split())
    yield from (S.softmax(x, axis=1, temperature=2), S.log_softmax(x), S.softmin(x, axis=2))
    yield S.softmax(x, length, use_length=True)
    yield from (S.SoftmaxActivation(x), S.SoftmaxActivation(x, mode="channel"))


@case(x=("n,4", lambda x: halves(x).astype(np.float16)), y="n,4")
def mixed_precision(x, y):
    yield from (x * x + 1, S.Cast(x, "float32") + y, S.softmax(y, dtype="float64"))
    short = S.amp_cast(S.Cast(x, "float32"), [("bfloat16", np.uint16)])
    yield from (S.amp_cast(short, "float32"), S.amp_multicast(short, y, num_outputs=2))


@case(x="n,3,4")
def heads(x):
    yield from (S.SoftmaxOutput(x), S.SoftmaxOutput(x, multi_output=True, use_ignore=True))
    yield from (S.SoftmaxOutput(x, preserve_shape=True), S.SVMOutput(S.flatten(x), margin=2))
    yield from (S.LinearRegressionOutput(x), S.LogisticRegressionOutput(x, grad_scale=2))
    yield from (S.MAERegressionOutput(x), S.MakeLoss(x, normalization="batch"), S.make_loss(x))
    yield from (S.BlockGrad(x), S.Dropout(x, p=0.3), S.identity(x))


# ---- Shapes --------------------------------------------------------------------------------------


@case(x="n,6,h,4")
def reshapes(x):
    shapes = [(-1,), (0, -1), (-1, 0), (-2,), (0, -3, -2), (-3, -3), (0, -4, 2, -1, -2), (0, 3, -1)]
    yield from (S.reshape(x, shape) for shape in [*shapes, (-4, -1, 1, -2), (0, 0, 0, -4, 2, 2)])
    yield from (S.reshape(x, shape, reverse=True) for shape in [(-1, 0), (-1, 2, 0, 0), (-2, -3)])
    yield S.Reshape(x, target_shape=(9, 0, 2), keep_highest=True)
    yield S.reshape_like(S.flatten(x), x, lhs_begin=1, rhs_begin=-3)
    yield from (S.expand_dims(x, -1), S.squeeze(S.expand_dims(x, 1), 1), S.transpose(x))
    yield from (
        S.transpose(x, (0, 2, 3, 1)),
        S.swapaxes(x, 1, 3),
        S.shape_array(x),
        S.size_array(x),
    )


@case(x="n,1,h", y="n,8,4,6")
def repeats(x, y):
    yield from (S.broadcast_axis(x, 1, 3), S.broadcast_to(x, (0, 2, 0)), S.tile(x, (2, 1, 1, 2)))
    yield S.broadcast_like(x, y, lhs_axes=(1,), rhs_axes=(-1,))
    yield from (S.repeat(x, 2), S.repeat(x, 3, axis=-1), S.concat(x, -x), S.concat(x, x, dim=-1))
    yield from (S.stack(x, -x, axis=2), S.depth_to_space(y, 2), S.space_to_depth(y, 2))


@case(x="n,6,h,w")
def slices(x):
    yield S.slice(x, (None, 1, -5), (None, 100, -1))
    yield S.slice(x, (0, None, 7, 1), (1, None, 0, None), (1, -1, -3, 2))
    yield from (S.slice_axis(x, -1, 2, None), S.slice_axis(x, 2, -4, -1), S.reverse(x, (1, 3)))
    small = S.slice(x, (0, 0, 1, 3), (None, 2, None, None))
    yield from (S.slice_like(x, small), S.slice_like(x, small, axes=(-1, 1)))
    yield from (S.Crop(x, small, center_crop=True), S.Crop(x, h_w=(3, 4), offset=(1, 2)))
    yield from (S.split(x, 3), S.split(x, 6, squeeze_axis=True), S.split(x, 1, axis=0))
    yield from (S.split_v2(x, (1, 4), axis=2), S.split_v2(x, 2, axis=1))
    for mode in ("constant", "edge", "reflect"):
        yield S.pad(x, mode, (0, 0, 0, 0, 1, 2, 3, 0), constant_value=1.5)


@case(x="n,t,3")
def sources(x):
    yield from (S.arange(5), S.arange(1, 4, 0.75, repeat=2), S.arange(9, 0, -2, dtype="int32"))
    yield from (C.arange_like(x, axis=1, start=2), C.arange_like(x, step=0.5), S.eye(3, 4, 1))
    yield from (S.ones_like(x), S.zeros_like(x), S.ones((2, 3)), x + S.zeros((0, 0, 3)))


@case(x="t,n,4", index=("t,n", whole(-2, 6)), length=("n", whole(1, 5)))
def indices(x, index, length):
    yield from (S.Embedding(index, input_dim=5, output_dim=3), S.one_hot(index, 4, off_value=-1))
    yield from (S.take(x, index), S.take(x, index, axis=2, mode="wrap"), S.pick(x, index))
    yield S.pick(x, index, keepdims=True, mode="wrap")
    yield S.gather_nd(x, S.stack(length - 1, S.zeros_like(length)))
    for f in (S.SequenceLast, S.SequenceMask, S.SequenceReverse):
        yield from (f(x), f(x, length, use_sequence_length=True))
    for f in (S.SequenceLast, S.SequenceMask):
        yield f(S.swapaxes(x, 0, 1), length, use_sequence_length=True, axis=1)


@case(x="n,t,4")
def reductions(x):
    yield from (f(x, axis=1) for f in (S.sum, S.mean, S.prod, S.max, S.min, S.argmax, S.argmin))
    yield from (S.sum(x), S.sum(x, (), keepdims=True), S.mean(x, (0, -1), exclude=True))
    yield from (S.nansum(S.sqrt(x), 2), S.nanprod(S.sqrt(x), 2), S.norm(x), S.norm(x, 1, 2))
    yield from (S.moments(x, (0, 1)), S.argmax(x, -1, keepdims=True), S.argmax_channel(S.sum(x, 2)))
    yield from (S.cumsum(x, 1), S.cumsum(x), S.sort(x, 1), S.argsort(x, is_ascend=False))
    yield from (S.topk(x, 1, 2, kind) for kind in ("indices", "value", "mask", "both"))
    yield S.topk(x, k=0, is_ascend=True, dtype="int32")


# ---- Layers --------------------------------------------------------------------------------------


@case(x="n,t,12", y="n,3,4")
def products(x, y):
    yield S.FullyConnected(x, num_hidden=5, flatten=False, no_bias=True)
    yield from (S.FullyConnected(y, num_hidden=5), S.dot(y, y, transpose_b=True))
    yield from (S.dot(x, y, transpose_a=True), S.batch_dot(x, x, transpose_b=True))
    yield from (S.linalg.gemm2(y, y, transpose_a=True, alpha=2), C.div_sqrt_dim(x))
    scores = C.interleaved_matmul_selfatt_qk(x, heads=2)
    yield from (scores, C.interleaved_matmul_selfatt_valatt(x, scores, heads=2))
    scores = C.interleaved_matmul_encdec_qk(S.slice_axis(x, 2, 0, 6), x, heads=2)
    yield from (scores, C.interleaved_matmul_encdec_valatt(x, scores, heads=2))


@case(x="n,4,h,3")
def norms(x):
    yield from (S.BatchNorm(x), S.BatchNorm(x, fix_gamma=False, axis=-1, eps=0.1))
    yield from (S.LayerNorm(x), S.LayerNorm(x, axis=1), S.InstanceNorm(x), S.LRN(x, 0.5, nsize=3))
    yield S.GroupNorm(x, num_groups=2)
    yield from (S.L2Normalization(x, mode=mode) for mode in ("instance", "channel", "spatial"))


@case(x="n,4,h,w")
def convolutions(x):
    yield S.Convolution(x, kernel=(3, 2), stride=(2, 1), pad=(1, 2), dilate=(1, 2), num_filter=3)
    yield S.Convolution(x, kernel=(3, 3), num_filter=6, num_group=2, no_bias=True)
    yield S.Convolution(S.sum(x, 3), kernel=3, num_filter=2)
    yield S.Convolution(S.expand_dims(x, 1), kernel=(2, 2, 2), num_filter=2)
    yield S.Deconvolution(x, kernel=(3, 3), stride=(2, 2), pad=(1, 0), adj=(1, 0), num_filter=3)
    yield S.Deconvolution(x, kernel=(2, 3), num_filter=6, num_group=2, no_bias=False)
    corner = S.Cast(S.Crop(x, h_w=(4, 4)), "float64")  # In f32, oneDNN refuses a target shape.
    yield S.Deconvolution(corner, kernel=(3, 3), stride=(2, 2), target_shape=(8, 7), num_filter=2)


@case(x="n,2,h,w")
def pools(x):
    window = {"kernel": (3, 2), "stride": (2, 2), "pad": (1, 0)}
    for convention in ("valid", "full"):
        for kind in ("max", "avg", "sum"):
            yield S.Pooling(x, pool_type=kind, pooling_convention=convention, **window)
        yield S.Pooling(
            x, pool_type="avg", pooling_convention=convention, count_include_pad=False, **window
        )
    yield from (S.Pooling(x, pool_type=kind, global_pool=True) for kind in ("max", "avg"))
    yield from (S.Pooling(x, pool_type="lp", p_value=p, **window) for p in (2, 3))
    yield S.Pooling(x, layout="NHWC", kernel=(2, 2))
    yield S.Pooling(S.sum(x, 3), kernel=3, stride=2)
    yield from (C.AdaptiveAvgPooling2D(x, size) for size in (1, 3, (6, 2), (13, 16)))


@case(x="n,2,h,w")
def resizes(x):
    yield S.UpSampling(x, scale=2, sample_type="nearest")
    large = S.UpSampling(-x, scale=2, sample_type="nearest")
    for mode in ("concat", "sum"):
        yield S.UpSampling(large, x, scale=2, sample_type="nearest", multi_input_mode=mode)
    yield S.UpSampling(
        x, S.var("weight"), scale=3, sample_type="bilinear", num_filter=2, num_args=2
    )
    yield from (
        C.BilinearResize2D(x, height=5, width=20),
        C.BilinearResize2D(x, large, mode="like"),
    )
    yield C.BilinearResize2D(x, scale_height=1.5, scale_width=0.7, align_corners=False)
    yield C.BilinearResize2D(x, scale_height=2, scale_width=2, mode="odd_scale")
    yield from (C.BilinearResize2D(x, mode=mode) for mode in ("to_even_up", "to_odd_down"))


@case(x="n,4,h,w", theta="n,6")
def samplers(x, theta):
    flow = S.slice_axis(x, 1, 0, 2)
    yield S.BilinearSampler(x, S.GridGenerator(flow, transform_type="warp"))
    yield S.SpatialTransformer(
        x, theta, target_shape=(3, 4), transform_type="affine", sampler_type="bilinear"
    )
    window = {"kernel": (2, 3), "stride": (2, 1), "pad": (1, 1)}
    offsets, mask = (S.Convolution(x, num_filter=count, **window) for count in (24, 12))
    window |= {"num_filter": 6, "num_group": 2, "num_deformable_group": 2}
    yield C.DeformableConvolution(x, offsets, **window)
    yield C.ModulatedDeformableConvolution(x, offsets, mask, **window)


def regions(x):
    x = np.abs(x) * 6
    return np.concatenate([0 * x[:, :1], x[:, 1:3], x[:, 1:3] + 2 * x[:, 3:]], 1)


@case(x="n,3,h,w", rois=("t,5", regions))
def region_pools(x, rois):
    yield from (S.ROIPooling(x, rois, (2, 3), 0.6), C.ROIAlign(x, rois, (2, 3), 0.5))
    yield C.ROIAlign(x, rois, (2, 2), 0.5, sample_ratio=2, aligned=True)


def detections(x):
    low = np.abs(x[..., 2:4]) / 4
    parts = [whole(-1, 1)(x[..., :1]), x[..., 1:2] + 1, low, low + 0.5 + np.abs(x[..., 4:]) / 4]
    return np.concatenate(parts, -1)


@case(rows=("n,h,6", detections))
def boxes(rows):
    yield from (C.box_nms(rows), C.box_nms(rows, 0.3, 0.5, 5, id_index=0))
    yield C.box_nms(rows, id_index=0, background_id=1, force_suppress=True, out_format="center")
    yield C.box_nms(S.expand_dims(rows, 0), in_format="center", topk=10)
    corners = S.slice_axis(rows, -1, 2, 6)
    anchors = S.slice_axis(corners, 0, 0, 1)
    yield from (C.box_iou(corners, anchors), C.box_iou(anchors, corners, format="center"))
    yield from (C.box_decode(corners, anchors, 0.1, 0.2, 0.3, 0.4, 0.2, "corner"),)


@case(x="n,21,h,w")
def multibox(x):
    yield C.MultiBoxPrior(x, clip=True, steps=(0.1, 0.2), offsets=(0.25, 0.75))
    anchors = C.MultiBoxPrior(x, sizes=(0.4, 0.2), ratios=(1.5, 0.5))
    rows = S.reshape(S.transpose(x, (0, 2, 3, 1)), (0, -1, 7))
    classes = S.softmax(S.swapaxes(S.slice_axis(rows, 2, 0, 3), 1, 2), axis=1)
    operands = classes, S.flatten(S.slice_axis(rows, 2, 3, 7)), anchors
    yield from (anchors, C.MultiBoxDetection(*operands, threshold=0.6, nms_topk=20))
    yield C.MultiBoxDetection(*operands, clip=False, force_suppress=True)


@case(x="t,n,3")
def recurrent(x):
    for mode, layers, both in [
        ("rnn_relu", 1, 0),
        ("rnn_tanh", 1, 1),
        ("gru", 2, 1),
        ("lstm", 2, 1),
    ]:
        states = {"state": S.zeros((layers * (1 + both), 0, 4)) + 0.5}
        if mode == "lstm":
            states["state_cell"] = -states["state"]
        shape = {"state_size": 4, "num_layers": layers, "bidirectional": bool(both)}
        yield S.RNN(x, mode=mode, state_outputs=True, **shape, **states)


# ---- As the frameworks write them, with nothing said of the inputs -------------------------------


def inferred(signature, **inputs):
    """A case that is given no shapes, and must find this signature by itself."""

    def add(build):
        build.signature = signature
        return case(**inputs)(build)

    return add


@inferred("f32[batch, 3, height, width]", data="n,3,h,w")
def gluon_image_net(data):
    net = gluon.nn.HybridSequential()
    net.add(gluon.nn.Conv2D(4, 3), gluon.nn.BatchNorm(), gluon.nn.MaxPool2D(ceil_mode=True))
    net.add(gluon.nn.GlobalAvgPool2D(), gluon.nn.Dense(5))
    return [net(data)]


@inferred("f32[batch, height, width, 3]", data="n,h,w,3")
def mean_is_taken_from_channels_last(data):
    centred = S.broadcast_sub(data, S.var("mean", shape=(1, 1, 1, 3)))
    return [S.Convolution(S.transpose(centred, (0, 3, 1, 2)), kernel=(1, 1), num_filter=2)]


@inferred("f64[batch, 6]", data=("n,6", np.float64))
def type_comes_from_the_weights(data):
    return [S.FullyConnected(S.var("data"), num_hidden=2)]


@inferred("f32[batch, steps]", data="n,t")
def gluon_language_model(data):
    words = gluon.nn.Embedding(3, 6)(data)
    return [gluon.rnn.LSTM(5, 2, "NTC", input_size=6, projection_size=3)(words)]


@inferred("f32[batch, 3, 4]", data="n,3,4")
def unrolled_cells(data):
    outputs, _ = mx.rnn.LSTMCell(5).unroll(3, data, merge_outputs=False)
    return [S.SoftmaxOutput(outputs[-1], name="softmax")]


@case(x="n,t,4")
def numpy_operators(x):
    x, P, X = x.as_np_ndarray(), S.numpy, S.numpy_extension
    results = [x + x.sum(1, keepdims=True), 2 / P.abs(x), x.mean(), P.where(x > 0, x, P.exp(x))]
    results += [X.reshape(x, (-5, -6, 2, -1)), x.reshape((-1, 2)), P.concatenate([x, x], -1)]
    results += [P.matmul(x, x.transpose((0, 2, 1))), P.argmax(x, 1), X.relu(x), P.stack([x, x], 1)]
    return [result.as_nd_ndarray() for result in results]


def write(folder, build, specifications):
    specifications = {
        name: (given, lambda x: x) if isinstance(given, str) else given
        for name, given in specifications.items()
    }
    input_sets = [
        {
            name: convert(noise(name, [int(sizes.get(size, size)) for size in shape.split(",")]))
            for name, (shape, convert) in specifications.items()
        }
        for sizes in SIZES
    ]
    types = {name: x.dtype for name, x in input_sets[0].items()}
    variables = {n: S.var(n, dtype=None if t == np.float32 else t) for n, t in types.items()}
    symbol = S.Group(list(build(**variables)))
    with mx.np_shape(build is numpy_operators):
        weights = seeded_weights(symbol, input_sets[0])
        save_model(folder, symbol, weights)
        save_runs(folder, symbol, weights, input_sets)
    shapes = {name: shape for name, (shape, _) in specifications.items()}
    notes = {"shapes": shapes, "signature": getattr(build, "signature", None)}
    (folder / "case.json").write_text(json.dumps(notes))


if __name__ == "__main__":
    for name in sys.argv[2:] or cases:
        write(Path(sys.argv[1], name), *cases[name])
