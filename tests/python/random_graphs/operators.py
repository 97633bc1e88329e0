"""Steps that each add one operator, with any attributes, to a graph."""

import math

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from .builder import FLOATS, INTEGERS, fixed, is_fixed
from .oracle import Rejected, is_float, onnx_type

ANY, NUMBERS = "fiub", "fiu"
STEPS = []


def step(weight=1):
    def register(function):
        STEPS.extend([function] * weight)
        return function

    return register


def require(condition):
    if not condition:
        raise Rejected


def has_elements(*values):
    return all(run.array.size for x in values for run in x.runs)


def since(g, opset, value):
    return value if g.opset >= opset else None


# ---- Elementwise ---------------------------------------------------------------------------------

UNARY = """Relu Relu Neg Abs Tanh Sigmoid Exp Erf Sin Cos Atan Sinh Cosh Asinh Softplus Softsign
Floor Ceil Round Sign HardSwish Mish Identity Dropout Reciprocal IsNaN IsInf"""


def activate(g, x):
    match g.pick(*range(9)):
        case 0:
            kind = g.pick("LeakyRelu", "Elu", "Selu", "Celu", "HardSigmoid", "ThresholdedRelu")
            return g.op(kind, x, alpha=g.pick(None, 0.1, 0.5, 2.0))
        case 1:
            return g.clip(x, g.pick(None, 0, -1, 2), g.pick(None, 6, 1))
        case 2:
            return g.op("Gelu", x, approximate=g.pick("none", "tanh"))
        case 3:
            return g.op("PRelu", x, g.operand(g.narrower(x.dims), x.dtype))
        case _:
            return g.op(g.pick(*UNARY.split()), x)


@step(6)
def unary(g):
    return activate(g, g.value(g.pick("f", "f", "f", "fi")))


@step()
def unary_on_its_domain(g):
    x = g.value()
    if g.chance(0.3):
        return g.op(g.pick("Asin", "Acos", "Atanh", "Tan"), g.clip(x, -0.9, 0.9))
    if g.chance(0.1):
        return g.op("Shrink", x, lambd=g.pick(0.5, 1.0), bias=g.pick(0.0, 0.25))
    x = g.apply("Add", g.op("Abs", x), g.pick(0.5, 1.5))
    if g.chance(0.3):
        return g.op("Pow", x, g.partner(x, g.pick(x.dtype, x.dtype, np.int64)))
    return g.op(g.pick("Log", "Sqrt", "Reciprocal", "Acosh"), x)


@step(8)
def binary(g):
    x = g.value(NUMBERS)
    operands = [x, g.partner(x)]
    g.random.shuffle(operands)
    return g.op(g.pick("Add", "Add", "Sub", "Mul", "Mul", "Max", "Min"), *operands)


@step(2)
def division(g):
    x = g.value(NUMBERS)
    divisor = g.positive(g.narrower(x.dims), x.dtype)
    if x.dtype.kind != "u" and g.chance(0.4):
        divisor = g.op("Neg", divisor)
    if g.chance(0.6):
        return g.op("Div", x, divisor)
    return g.op("Mod", x, divisor, fmod=1 if is_float(x.dtype) else g.pick(0, 1))


@step()
def variadic(g):
    x = g.value()
    others = (g.partner(x) for _ in range(g.pick(0, 1, 2, 4)))
    return g.op(g.pick("Sum", "Mean", "Max", "Min"), x, *others)


def comparison(g, x):
    kind = g.pick("Less", "Greater", "Equal", "LessOrEqual", "GreaterOrEqual")
    return g.op(kind, x, g.partner(x))


@step(3)
def select(g):
    x = g.value(NUMBERS)
    condition = comparison(g, x) if g.chance(0.7) else g.partner(x, bool)
    if g.chance(0.3):
        condition = g.op(g.pick("And", "Or", "Xor"), g.op("Not", condition), g.partner(x, bool))
    return g.op("Where", condition, *g.random.sample([x, g.partner(x)], 2))


@step()
def bitwise(g):
    x = g.value("iu")
    if x.dtype.kind == "u" and g.chance(0.5):
        amounts = g.constant(g.pick(0, 1, 3, 7), x.dtype)
        return g.op("BitShift", x, amounts, direction=g.pick("LEFT", "RIGHT"))
    if g.chance(0.2):
        return g.op("BitwiseNot", x)
    return g.op(g.pick("BitwiseAnd", "BitwiseOr", "BitwiseXor"), x, g.partner(x))


@step(3)
def casts(g):
    x = g.value(ANY)
    for _ in range(g.pick(1, 1, 2, 3)):
        x = g.cast(x, g.pick(*FLOATS, np.float16, *INTEGERS, bool))
    return x


@step()
def quantise(g):
    x = g.value(ranks=range(1, 5))
    axis = since(g, 13, g.axis(x))
    dims = [fixed(x.dims[axis])] if axis is not None and g.chance(0.4) else []
    scale = g.constant(2.0 ** g.numbers.integers(-6, 0, dims), np.float32)
    zero = g.constant(g.numbers.integers(0, 100, dims), g.pick(np.uint8, np.int8))
    stored = g.op("QuantizeLinear", x, scale, zero, axis=axis)
    return g.op("DequantizeLinear", stored, scale, zero, axis=axis)


# ---- Movement ------------------------------------------------------------------------------------


@step(4)
def transpose(g):
    x = g.value(ANY, range(2, 6))
    return g.op("Transpose", x, perm=g.usually(g.permutation(x.rank), None))


def regroup(g, x):
    """Merges or splits axes. Sizes that vary come from the shape, a 0 or a -1."""
    axis = g.pick(*range(x.rank))
    if g.chance(0.5) and axis + 1 < x.rank:
        middle, rest = [-1], range(axis + 2, x.rank)
    else:
        factor = g.pick(*(f for f in (1, 2, 3, 4, 8) if all(n % f == 0 for n in x.dims[axis])))
        middle, rest = g.pick([factor, -1], [-1, factor]), range(axis + 1, x.rank)
    require(has_elements(x))
    if is_fixed(*(x.dims[a] for a in rest)) and g.chance(0.7):
        return g.reshape(x, *[0] * axis, *middle, *(x.dims[a][0] for a in rest))
    sizes = [*(g.size_of(x, a) for a in range(axis)), g.ints(middle)]
    return g.op("Reshape", x, g.op("Concat", *sizes, *(g.size_of(x, a) for a in rest), axis=0))


@step(4)
def reshape(g):
    x = g.value(ANY, range(1, 6))
    match g.pick(*range(7)):
        case 0:
            return g.op("Flatten", x, axis=g.pick(g.axis(x), x.rank))
        case 1:
            return g.unsqueeze(x, g.axis(x, spare=1))
        case 2:
            ones = [axis for axis, size in enumerate(x.dims) if size == g.size(1)]
            return g.with_axes("Squeeze", 13, x, [g.pick(*ones)])
        case 3:
            sizes = [fixed(size) for size in x.dims]
            g.random.shuffle(sizes)
            return g.op("Reshape", x, g.ints(sizes), allowzero=since(g, 14, 1))
        case _:
            return regroup(g, x)


@step(3)
def slices(g):
    x = g.value(ANY, range(1, 6))
    axes, far = g.axes(x), 2**63 - 1
    steps = [g.pick(1, 1, 1, 2, 3, -1, -1, -2) if g.opset >= 10 else 1 for _ in axes]
    near = [0, 0, 1, 1, 2, -3, -100], [far, far, -1, -1, -2, 3, 5, 100, 2**31 - 1]
    back = [-1, -1, -2, 4, 100, far], [-far, -far - 1, -100, 0, 1, -4]
    starts, ends = ([g.pick(*(near if s > 0 else back)[side]) for s in steps] for side in (0, 1))
    return g.slice(x, starts, ends, axes, steps if g.chance(0.5) or set(steps) != {1} else None)


def pieces_like(g, x, axis):
    def piece():
        dims = x.dims
        dims[axis] = g.pick(dims[axis], g.size(), g.size(g.pick(1, 2, 16)))
        y = g.operand(dims, x.dtype)
        return g.op("Neg", y) if is_float(x.dtype) and g.chance(0.3) else y

    pieces = [x, *(piece() for _ in range(g.pick(0, 1, 1, 1, 2, 3, 5)))]
    g.random.shuffle(pieces)
    return pieces


@step(3)
def concat(g):
    x = g.value(ANY, range(1, 6))
    axis = g.axis(x)
    return g.op("Concat", *pieces_like(g, x, axis), axis=axis)


@step()
def split(g):
    x = g.value(ANY, range(1, 6))
    axis, count = g.axis(x), g.pick(2, 2, 3)
    if g.chance(0.4):
        return g.op("Split", x, axis=axis, outputs=count, num_outputs=since(g, 18, count))[-1]
    size = fixed(x.dims[axis])
    cuts = sorted(g.pick(*range(size + 1)) for _ in range(count - 1))
    sizes = np.diff([0, *cuts, size]).tolist()
    if g.opset < 13:
        return g.op("Split", x, axis=axis, outputs=count, split=sizes)[0]
    return g.op("Split", x, g.ints(sizes), axis=axis, outputs=count)[0]


@step(2)
def pad(g):
    x = g.value(NUMBERS, range(1, 5))
    mode = g.pick("constant", "constant", "reflect", "edge", "wrap" if g.opset >= 19 else "edge")
    pads = [g.pick(0, 0, 0, 1, 2, 3, -1 if mode == "constant" else 1) for _ in range(2 * x.rank)]
    for axis, size in enumerate(x.dims):
        low, high = pads[axis], pads[axis + x.rank]
        require(min(size) + min(low, 0) + min(high, 0) >= 0)
        require(mode == "constant" or min(size) > (max(low, high) if mode != "edge" else 0))
    return g.pad(x, pads, g.pick(0, 0, 1, 3), mode)


@step(2)
def repeat(g):
    x = g.value(ANY, range(5))
    if g.chance(0.4) and x.rank:
        return g.op("Tile", x, g.ints([g.pick(1, 1, 2, 3) for _ in x.dims]))
    if g.chance(0.5):
        return g.op("Expand", g.partner(x), g.op("Shape", x))
    sizes = [g.pick(1, 3, 16) if size == g.size(1) else 1 for size in x.dims]
    return g.op("Expand", x, g.ints([*g.pick([], [2], [1, 3]), *sizes]))


@step()
def rearrange(g):
    match g.pick(*range(4)):
        case 0:
            x = g.value(ranks=[4])
            return g.op("DepthToSpace", x, blocksize=2, mode=since(g, 11, g.pick("DCR", "CRD")))
        case 1:
            return g.op("SpaceToDepth", g.value(ranks=[4]), blocksize=g.pick(2, 3))
        case 2:
            x = g.value(NUMBERS, range(2, 5))
            return g.op("Trilu", x, g.ints(g.pick(0, 1, -1, 5, -40)), upper=g.pick(0, 1))
        case _:
            x, time = g.value(ranks=range(2, 5)), g.pick(0, 1)
            sizes = zip(x.dims[time], x.dims[1 - time], strict=True)
            lengths = g.feed(g.numbers.integers(min(t, 1), t + 1, n) for t, n in sizes)
            return g.op("ReverseSequence", x, lengths, time_axis=time, batch_axis=1 - time)


# ---- Indexing ------------------------------------------------------------------------------------


@step(3)
def gather(g):
    x = g.value(ANY, range(1, 5))
    axis = g.axis(x)
    match g.pick(*range(5)):
        case 0:
            dims = [g.pick(size, size, g.size(min(1, *size))) for size in x.dims]
            dims[axis] = g.size()
            return g.op("GatherElements", x, g.indices(dims, x.dims[axis]), axis=axis)
        case 1:
            batch = g.pick(*range(x.rank)) if g.opset >= 12 else 0
            depth = g.pick(*range(1, x.rank - batch + 1))
            limit = tuple(map(min, zip(*x.dims[batch : batch + depth], strict=True)))
            require(has_elements(x))
            places = g.indices([*x.dims[:batch], *g.new_dims(g.pick(0, 1)), depth], limit)
            return g.op("GatherND", x, g.cast(places, np.int64), batch_dims=batch or None)
        case _:
            places = g.indices(g.new_dims(g.pick(0, 1, 1, 2)), x.dims[axis])
            return g.op("Gather", x, places, axis=axis)


@step()
def scatter(g):
    """Without a reduction, no place may be written twice."""
    x = g.value(NUMBERS, range(1, 5))
    reduction = since(g, 16, g.pick(None, "add", "mul", since(g, 18, "max"), since(g, 18, "min")))
    by_rows = g.chance(0.4)
    axis = 0 if by_rows else g.axis(x)
    dims = x.dims
    dims[axis] = g.size(g.pick(1, 2, 5) if reduction else 1)
    updates = g.operand(dims, x.dtype)
    if by_rows:
        rows = g.cast(g.indices([dims[0], 1], x.dims[0]), np.int64)
        return g.op("ScatterND", x, rows, updates, reduction=reduction)
    places = g.indices(dims, x.dims[axis])
    return g.op("ScatterElements", x, places, updates, axis=axis, reduction=reduction)


@step()
def sizes_from_data(g):
    x = g.value(ANY, range(1, 4))
    axis = g.axis(x)
    match g.pick(*range(4)):
        case 0:
            return g.op("NonZero", x)
        case 1:
            return g.op("Compress", x, g.operand([x.dims[axis]], bool), axis=axis)
        case 2:
            ends = g.feed(g.numbers.integers(-3, 9, 1) for _ in range(g.run_count))
            return g.op("Slice", g.op("Add", x, x), g.ints([g.pick(0, 1)]), ends, g.ints([axis]))
        case _:
            require(has_elements(x))
            count = g.ints([g.pick(*range(1, min(x.dims[axis]) + 1))])
            return g.op("TopK", x, count, axis=axis, largest=since(g, 11, g.pick(0, 1)), outputs=2)[
                0
            ]


@step()
def generate(g):
    x = g.value(ANY, range(1, 4))
    match g.pick(*range(4)):
        case 0:
            fill = numpy_helper.from_array(g.noise([1], g.pick(*FLOATS, *INTEGERS, bool)))
            return g.op("ConstantOfShape", g.op("Shape", x), value=fill)
        case 1:
            size, stride = g.reshape(g.size_of(x, g.axis(x))), g.pick(1, 1, 2, 3, -1, -2)
            ends = [g.ints(g.pick(0, 1, -2)), size][:: 1 if stride > 0 else -1]
            return g.op("Range", *ends, g.ints(stride))
        case 2:
            return g.op("EyeLike", x, k=g.pick(0, 1, -2), dtype=TensorProto.FLOAT)
        case _:
            depth = g.pick(1, 3, 17)
            places = g.cast(g.indices(x.dims, g.size(depth)), np.int64)
            values = g.constant(g.noise([2], np.float32))
            return g.op("OneHot", places, g.ints(depth), values, axis=g.axis(x, spare=1))


# ---- Reductions and norms ------------------------------------------------------------------------


@step(5)
def reduce(g):
    x = g.value(g.pick("f", "f", NUMBERS), range(1, 6))
    kinds = ["Sum", "Sum", "Max", "Min", "L1", "SumSquare"]
    kinds += ["Mean", "Mean", "L2", "LogSumExp", "Prod"] if is_float(x.dtype) else []
    kind, axes = g.pick(*kinds), g.usually(g.axes(x), None, [-1])
    require(kind in ("Sum", "L1", "SumSquare", "L2", "Prod") or has_elements(x))
    return g.reduce(f"Reduce{kind}", x, axes, g.pick(0, 1))


@step(2)
def along_an_axis(g):
    x = g.value(NUMBERS, range(1, 5))
    if g.chance(0.5):
        return g.op("CumSum", x, g.ints(g.axis(x)), exclusive=g.pick(0, 1), reverse=g.pick(0, 1))
    require(has_elements(x))
    options = {"keepdims": g.pick(0, 1), "select_last_index": since(g, 12, g.pick(0, 1))}
    return g.op(g.pick("ArgMax", "ArgMin"), x, axis=g.axis(x), **options)


@step(2)
def softmax(g):
    x = g.value(ranks=range(2, 6))
    kind = g.pick("Softmax", "Softmax", "Softmax", "LogSoftmax", "Hardmax")
    return g.op(kind, x, axis=g.usually(g.axis(x), None))


def batch_norm(g, x):
    channels = [x.dims[1]]
    scale, shift, mean = (g.weights(channels, x.dtype) for _ in range(3))
    variance, epsilon = g.positive(channels, x.dtype), g.pick(None, 1e-3, 0.5)
    return g.op("BatchNormalization", x, scale, shift, mean, variance, epsilon=epsilon)


@step(3)
def norm(g):
    x = g.value(ranks=range(2, 6))
    axis, epsilon = g.axis(x), g.pick(None, 1e-2, 1.0)
    require(has_elements(x))
    match g.pick(*range(8)):
        case 0:
            return batch_norm(g, x)
        case 1:
            scale, shift = (g.weights([x.dims[1]], x.dtype) for _ in range(2))
            if g.opset >= 21 and g.chance(0.5):
                groups = g.pick(*(n for n in (1, 2, 3, 4) if fixed(x.dims[1]) % n == 0))
                return g.op("GroupNormalization", x, scale, shift, num_groups=groups)
            return g.op("InstanceNormalization", x, scale, shift, epsilon=epsilon)
        case 2:
            return g.op("LpNormalization", x, axis=axis, p=g.pick(1, 2))
        case 3:
            return g.op("LRN", x, size=g.pick(1, 3, 5), alpha=0.5, beta=g.pick(0.75, 1.0))
        case 4:
            require(g.opset >= 23)
            scale = g.weights(x.dims[axis:], x.dtype)
            return g.op("RMSNormalization", x, scale, axis=axis, epsilon=epsilon)
        case _:
            require(g.opset >= 17)
            affine = (g.weights(x.dims[axis:], x.dtype) for _ in range(g.pick(1, 2)))
            return g.op("LayerNormalization", x, *affine, axis=axis, epsilon=epsilon)


# ---- Products ------------------------------------------------------------------------------------


def width(g):
    return g.pick(g.size(), g.size(), g.size(g.pick(16, 31, 48, 64, 65, 100, 130)))


def dense(g, x, columns=None):
    inner = x.dims[-1]
    return g.op("MatMul", x, g.weights([inner, columns or width(g)], x.dtype, max(inner)))


@step(5)
def product(g):
    x = g.value(g.usually("f", "fi"), range(1, 5))
    inner = x.dims[-1]
    match g.pick(*range(6)):
        case 0:
            return g.op(
                "MatMul", x, g.operand([*g.narrower(x.dims[:-2]), inner, width(g)], x.dtype)
            )
        case 1:
            rows = g.pick([], [g.size()], [*g.narrower(x.dims[:-2]), g.size()])
            return g.op("MatMul", g.operand([*rows, x.dims[max(-2, -x.rank)]], x.dtype), x)
        case 2:
            return g.op("MatMul", x, g.operand([inner], x.dtype))
        case _:
            return dense(g, x)


@step(2)
def gemm(g):
    x = g.value(ranks=[2])
    flip_a, flip_b, columns = g.pick(0, 1), g.pick(0, 1), width(g)
    rows, inner = x.dims[:: -1 if flip_a else 1]
    b = g.weights([inner, columns][:: -1 if flip_b else 1], x.dtype, max(inner))
    c = g.operand(g.narrower([rows, columns]), x.dtype) if g.chance(0.8) else None
    scales = {"alpha": g.pick(None, 0.5, 300.0), "beta": g.pick(None, 0.0, 2.0)}
    return g.op("Gemm", x, b, c, transA=flip_a, transB=flip_b, **scales)


@step()
def einsum(g):
    x = g.value(ranks=range(1, 5))
    sizes = dict(zip("abcdef", [*x.dims, g.size(), g.size()], strict=False))
    first = "abcd"[: x.rank]
    second = "".join(g.random.sample(sorted(sizes), g.pick(1, 2, 3)))
    letters = sorted({*first, *second})
    result = "".join(g.random.sample(letters, g.pick(*range(len(letters) + 1))))
    y = g.operand([sizes[letter] for letter in second], x.dtype)
    require(has_elements(x, y))
    return g.op("Einsum", x, y, equation=f"{first},{second}->{result}")


@step()
def integer_product(g):
    x = g.input(g.new_dims(g.pick(2, 3)), np.uint8)
    w = g.weights([x.dims[-1], width(g)], g.pick(np.uint8, np.int8))
    return g.op("MatMulInteger", x, w, g.scalar(x, g.pick(0, 3, 128)), g.scalar(w, g.pick(0, 2)))


# ---- Images --------------------------------------------------------------------------------------


def image(g):
    """A value with a fixed number of channels, and no empty axis but perhaps the first."""
    x = g.value(ranks=[3, 4, 4, 5])
    if is_fixed(x.dims[1]) and all(min(size) for size in x.dims[1:]):
        return x
    sides = [tuple(n + 3 for n in size) for size in g.new_dims(g.pick(1, 2, 2))]
    return g.input([g.pick(1, 2, g.size()), g.pick(1, 2, 3, 4, 8, 16, 17), *sides])


def window(g, x, may_dilate=True, may_pad_fully=False):
    """Returns the taps and the attributes of a window that fits at least once."""
    taps = [g.pick(1, 2, 3, 3, 3, 4, 5) for _ in x.dims[2:]]
    strides = [g.pick(1, 1, 2, 3) for _ in taps]
    if g.chance(0.2):
        require(all(t >= s for t, s in zip(taps, strides, strict=True)))
        return taps, {"strides": strides, "auto_pad": g.pick("SAME_UPPER", "SAME_LOWER")}
    dilations = [g.pick(1, 1, 1, 2) if may_dilate else 1 for _ in taps]
    pads = [g.pick(t // 2, *range(t + may_pad_fully)) for t in taps * 2]
    for axis, size in enumerate(x.dims[2:]):
        room = min(size) + pads[axis] + pads[axis + len(taps)]
        if room <= (taps[axis] - 1) * dilations[axis] or min(size) < dilations[axis]:
            taps[axis], dilations[axis], pads[axis], pads[axis + len(taps)] = 1, 1, 0, 0
    return taps, {"strides": strides, "pads": pads, "dilations": dilations if may_dilate else None}


def convolve(g, x):
    channels = fixed(x.dims[1])
    groups = g.pick(1, 1, 1, channels, *(n for n in (2, 3, 4) if channels % n == 0))
    filters = groups * (g.pick(1, 1, 2, 5) if groups > 1 else g.pick(1, 3, 4, 8, 16, 19, 32, 70))
    taps, geometry = window(g, x, may_pad_fully=True)
    dims = [filters, channels // groups, *taps]
    weights = g.weights(dims, x.dtype, math.prod(dims[1:]))
    bias = g.weights([filters], x.dtype) if g.chance(0.6) else None
    return g.op("Conv", x, weights, bias, group=groups, **geometry)


@step(4)
def convolution(g):
    return convolve(g, image(g))


@step(2)
def transposed_convolution(g):
    x = image(g)
    channels = fixed(x.dims[1])
    groups, filters = g.pick(1, 1, channels), g.pick(1, 2, 5, 16)
    taps = [g.pick(1, 2, 3, 4, 5) for _ in x.dims[2:]]
    strides = [g.pick(1, 2, 2, 3) for _ in taps]
    geometry = {
        "strides": strides,
        "pads": [g.pick(0, (t - 1) // 2, t - 1) for t in taps * 2],
        "dilations": [g.pick(1, 1, 1, 2) for _ in taps],
        "output_padding": [g.pick(0, s - 1) for s in strides],
    }
    weights = g.weights([channels, filters, *taps], x.dtype, channels)
    bias = g.weights([filters * groups], x.dtype) if g.chance(0.5) else None
    return g.op("ConvTranspose", x, weights, bias, group=groups, **geometry)


def pool(g, x):
    kind = g.pick("MaxPool", "MaxPool", "AveragePool", "AveragePool", "LpPool")
    if g.chance(0.15):
        return g.op(g.pick("GlobalMaxPool", "GlobalAveragePool"), x)
    dilates, rounds = {"MaxPool": (10, 10), "AveragePool": (19, 10), "LpPool": (18, 18)}[kind]
    taps, options = window(g, x, may_dilate=g.opset >= dilates)
    if "pads" in options:
        options["ceil_mode"] = since(g, rounds, g.pick(0, 0, 1))
    if kind == "AveragePool":
        options["count_include_pad"] = g.pick(0, 1)
    return g.op(kind, x, kernel_shape=taps, **options)


@step(3)
def pooling(g):
    return pool(g, image(g))


@step(2)
def resize(g):
    """Scales are powers of two or whole, so that no coordinate is nearly a tie."""
    x = g.value(ranks=[4])
    require(g.opset >= 11 and has_elements(x))
    mode = g.pick("nearest", "nearest", "linear", "cubic")
    scales = [1, 1, g.pick(0.5, 1, 2, 2, 4), g.pick(0.5, 1, 2, 2, 4 if mode == "nearest" else 3)]
    require(
        all(
            n * s >= 2 and n * s % 1 == 0
            for d, s in zip(x.dims[2:], scales[2:], strict=True)
            for n in d
        )
    )
    ways = ["half_pixel", "asymmetric", "pytorch_half_pixel"]
    options = {
        "mode": mode,
        "coordinate_transformation_mode": g.pick(*ways, *["align_corners"] * (mode != "nearest")),
        "nearest_mode": g.pick("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
    }
    nothing, scales = g.constant([], np.float32), g.constant(scales, np.float32)
    if g.chance(0.6):
        return g.op("Resize", x, nothing, scales, **options)
    sizes = g.cast(g.op("Mul", g.cast(g.op("Shape", x), np.float32), scales), np.int64)
    return g.op("Resize", x, nothing, nothing if g.opset < 13 else None, sizes, **options)


# ---- Control -------------------------------------------------------------------------------------


@step()
def recurrent(g):
    x = g.value(ranks=[3])
    require(has_elements(x))
    kind, gates = g.pick(("RNN", 1), ("GRU", 3), ("LSTM", 4))
    direction, hidden = g.pick("forward", "reverse", "bidirectional"), g.pick(1, 3, 8)
    ways, inner = 1 + (direction == "bidirectional"), fixed(x.dims[2])
    w, r = (g.weights([ways, gates * hidden, n], x.dtype, 2 * n) for n in (inner, hidden))
    bias = g.weights([ways, 2 * gates * hidden], x.dtype) if g.chance(0.6) else None
    options = {"linear_before_reset": g.pick(0, 1)} if kind == "GRU" else {}
    return g.op(kind, x, w, r, bias, hidden_size=hidden, direction=direction, outputs=2, **options)[
        0
    ]


def port(name, x):
    return helper.make_tensor_value_info(name, onnx_type(x.dtype), None)


@step(2)
def branch(g):
    """Both sides are computed in every run, so each is valid whether or not it is taken."""
    x = g.value(ranks=range(1, 5))
    if g.chance(0.5):
        condition = g.feed(np.asarray(g.chance(0.5)) for _ in range(g.run_count))
    else:
        condition = g.op("Greater", g.size_of(x, g.axis(x)), g.ints([g.pick(1, 4)]))
    outer_nodes, outer_visible, sides = g.nodes, g.visible, []
    try:
        for _ in range(2):
            g.nodes, g.visible = [], [*outer_visible, x]
            y = g.op("Identity", g.pick(unary, binary, slices, concat, product, pad, branch)(g))
            require(y.rank == x.rank and y.dtype == x.dtype)
            sides.append((y, helper.make_graph(g.nodes, "side", [], [port(y.name, y)])))
    finally:
        g.nodes, g.visible = outer_nodes, outer_visible
    bodies = {"else_branch": sides[0][1], "then_branch": sides[1][1]}
    node = helper.make_node("If", [condition.name], [f"v{len(g.values)}"], **bodies)
    taken = [sides[run.array.item()][0].runs[i] for i, run in enumerate(condition.runs)]
    return g.record(node, [taken])[0]


@step()
def loop(g):
    x = g.value(ranks=range(1, 4))
    other, name = g.operand(g.narrower(x.dims), x.dtype), f"loop{len(g.values)}"
    require(g.opset >= 11 and has_elements(x))
    count, go, state, mixed, after, again = (f"{name}_{i}" for i in range(6))
    grows = g.chance(0.3)
    nodes = [
        helper.make_node(g.pick("Add", "Mul", "Max"), [state, other.name], [mixed]),
        helper.make_node(g.pick("Tanh", "Neg", "Softmax"), [mixed], [after]),
        helper.make_node("Identity", [go], [again]),
    ]
    if grows:
        nodes[:2] = [
            helper.make_node("Neg", [other.name], [mixed]),
            helper.make_node("Concat", [state, state], [after], axis=g.axis(x)),
        ]
    inputs = [
        helper.make_tensor_value_info(count, TensorProto.INT64, []),
        helper.make_tensor_value_info(go, TensorProto.BOOL, []),
        port(state, x),
    ]
    outputs = [
        helper.make_tensor_value_info(again, TensorProto.BOOL, []),
        port(after, x),
        port(mixed, x),
    ]
    trips = g.tensor([], lambda _: np.asarray(g.pick(1, 2, 3), np.int64))
    body = helper.make_graph(nodes, name, inputs, outputs)
    return g.op("Loop", trips, g.constant(True), x, body=body, captures=[other], outputs=2)[0]
