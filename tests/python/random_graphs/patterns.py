"""Steps that add what Weir fuses, folds or rewrites, and what only nearly is that.

Any value on the way may also become an output, or gain another user.
"""

import numpy as np

from .builder import fixed
from .operators import (
    ANY,
    NUMBERS,
    activate,
    batch_norm,
    convolve,
    dense,
    has_elements,
    image,
    pieces_like,
    pool,
    regroup,
    require,
    width,
)

PATTERNS = []


def pattern(function):
    PATTERNS.append(function)
    return function


def twin(g, x):
    """Usually `x` itself."""
    return x if g.chance(0.85) else g.operand(x.dims, x.dtype)


def row_statistic(g, kind, x, axes):
    """Usually over `axes`. Without its kept axes, it may broadcast along the wrong ones."""
    return g.reduce(kind, x, g.usually(axes, g.axes(x), [0]), int(g.chance(0.9)))


def rows(g):
    if g.chance(0.25):  # square, so that a wrong axis still fits
        x = g.input([g.size()] * g.pick(2, 2, 3))
    elif g.chance(0.2):
        x = g.input([*g.new_dims(1), g.pick(64, 100, 257, 1100)])
    else:
        x = g.value(ranks=range(1, 5))
    require(has_elements(x))
    return x, g.usually([-1], [-2, -1], [1]) if x.rank > 1 else [-1]


@pattern
def spelled_out_norm(g):
    x, axes = rows(g)
    centred = g.op("Sub", twin(g, x), row_statistic(g, "ReduceMean", x, axes))
    centred = g.usually(centred, x)
    squares = (
        g.apply("Pow", centred, g.usually(2, 4)) if g.chance(0.5) else g.op("Mul", centred, centred)
    )
    variance = row_statistic(g, g.usually("ReduceMean", "ReduceSum", "ReduceMax"), squares, axes)
    deviation = g.op("Sqrt", g.apply("Add", variance, g.pick(1e-5, 1e-2, 1)))
    y = g.op("Div", g.usually(centred, x), deviation)
    return g.op("Add", g.op("Mul", y, g.partner(y)), g.partner(y))


@pattern
def spelled_out_softmax(g):
    x, axes = rows(g)
    peak = row_statistic(g, g.usually("ReduceMax", "ReduceMin", "ReduceMean"), twin(g, x), axes)
    powers = g.op("Exp", g.op("Sub", x, peak))
    total = row_statistic(g, "ReduceSum", g.usually(powers, g.op("Exp", x)), axes)
    return g.op("Div", powers, g.usually(total, g.apply("Add", total, 1)))


@pattern
def statistic_put_back(g):
    """A row's statistic is moved about before it meets the rows again."""
    x, axes = rows(g)
    y = g.reduce(g.pick("ReduceSum", "ReduceMax"), x, axes, 0)
    if y.rank > 1 and g.chance(0.4):
        y = g.transpose(y, g.permutation(y.rank))
    if y.rank and g.chance(0.3):
        y = g.slice(y, [-1], [-(2**62)], [0], [-1])
    y = g.unsqueeze(g.op("Tanh", y), g.usually(y.rank, 0))
    if g.chance(0.3):
        x = g.operand([*x.dims[:-1], g.size()], x.dtype)
    return g.op("Sub", x, y)


@pattern
def spelled_out_activation(g):
    x = g.value()
    if g.chance(0.3):
        return g.op("Mul", twin(g, x), g.op("Sigmoid", g.apply("Mul", x, g.pick(1, 1.702))))
    divisor = g.usually(
        g.scalar(x, g.pick(2**0.5, 2, -3, 300, 1 / 300)), g.positive(x.dims[-1:], x.dtype)
    )
    ratio = g.op("Div", *g.usually((x, divisor), (divisor, g.apply("Add", g.op("Abs", x), 1))))
    gate = g.apply("Add", g.op(g.pick("Erf", "Tanh"), ratio), g.usually(1, 0, 2))
    return g.apply("Mul", g.op("Mul", twin(g, x), gate), 0.5)


@pattern
def near_identity(g):
    x = g.value(NUMBERS)
    kind, number = g.pick(("Add", 0), ("Sub", 0), ("Mul", 1), ("Div", 1), ("Mul", 0), ("Pow", 1))
    if x.dtype.kind == "f":
        number = g.usually(number, -number, number + 2**-10, 2, 3, 4, 0.25, -1, 0)
    array = np.full(
        [g.pick(1, min(size)) if len(set(size)) == 1 else 1 for size in x.dims], number, x.dtype
    )
    if array.size > 1 and g.chance(0.3):  # a splat but for one element
        array.flat[g.pick(0, -1, array.size // 2)] = 2
    other = g.constant(array[None].repeat(2, 0) if g.chance(0.15) else array)
    if kind in ("Div", "Pow") and x.dtype.kind != "f":
        return g.op("Div", x, other)
    return g.op(kind, *g.usually((x, other), (other, x)))


def scaled(g, x):
    match g.pick(*range(6)):
        case 0:
            return x
        case 1:
            return g.op("Mul", g.partner(x), x)
        case 2:
            return g.apply(g.pick("Div", "Add"), x, g.pick(8, 3))
        case _:
            return g.apply("Mul", x, g.pick(0.125, 0.3, -2, 0, 256, 257, 2**-9))


@pattern
def scaled_product(g):
    x = g.value(ranks=range(2, 5))
    other = g.operand([*g.narrower(x.dims[:-2]), x.dims[-1], width(g)], x.dtype)
    return scaled(g, g.op("MatMul", scaled(g, x), scaled(g, other)))


@pattern
def attention(g):
    heads, depth = g.pick(1, 2, 3), g.pick(2, 5, 16, 32)
    x = g.input([g.pick(1, 2, g.size()), g.size(), heads * depth])
    require(has_elements(x))

    def project(perm):
        y = dense(g, x, heads * depth) if g.chance(0.6) else x
        return g.transpose(g.reshape(y, 0, 0, heads, depth), perm)

    q, k, v = project([0, 2, 1, 3]), project([0, 2, 3, 1]), project([0, 2, 1, 3])
    scores = g.apply("Mul", g.op("MatMul", q, k), depth**-0.5)
    if g.chance(0.3):
        scores = g.op("Add", scores, g.partner(scores))
    elif g.chance(0.4):
        allowed = g.tensor(scores.dims[2:], lambda shape: np.tri(*shape, dtype=bool))
        scores = g.op("Where", allowed, scores, g.scalar(x, -np.inf))
    mixed = g.op("MatMul", g.op("Softmax", scores, axis=g.usually(3, 2, 1)), v)
    return g.reshape(g.transpose(mixed, g.usually([0, 2, 1, 3], [0, 2, 3, 1])), 0, 0, -1)


def anchor(g):
    return convolve(g, image(g)) if g.chance(0.5) else dense(g, g.value(ranks=range(2, 5)))


@pattern
def epilogue(g):
    """What follows a product, with operands from within and without, and moves on the way."""
    chain = [anchor(g)]
    for _ in range(g.pick(1, 2, 3, 5)):
        x = chain[-1]
        match g.pick(*range(8)):
            case 0 | 1:
                chain.append(activate(g, x))
            case 2:
                chain.append(g.op(g.pick("Add", "Mul", "Sub"), x, g.pick(*chain)))
            case 3:
                chain.append(regroup(g, x))
            case 4:
                chain.append(g.transpose(x, g.permutation(x.rank)))
            case _:
                chain.append(g.op(g.pick("Add", "Mul", "Max"), x, g.partner(x)))
    return chain[-1]


@pattern
def products_side_by_side(g):
    x = g.value(ranks=range(2, 4))
    columns = g.pick(3, 16, 32, 40)
    pieces = [dense(g, x, columns) for _ in range(g.pick(2, 3))]
    pieces = [g.op("Relu", y) if g.chance(0.5) else y for y in pieces]
    if g.chance(0.3):
        return g.op("Mul", g.op("Add", *pieces[:2]), pieces[-1])
    if g.chance(0.4):
        perm = [*g.permutation(x.rank - 1), x.rank - 1]
        pieces = [g.transpose(y, perm) for y in pieces]
    return g.op("Concat", *pieces, *g.usually([], pieces[:1]), axis=g.axis(x))


@pattern
def product_of_views(g):
    x = g.value(ranks=range(2, 5))
    for _ in range(g.pick(1, 2)):
        match g.pick(*range(4)):
            case 0:
                x = g.slice(x, [g.pick(0, 1)], [2**62], [g.axis(x)], [g.pick(1, 2)])
            case 1:
                x = g.slice(x, [-1], [-(2**62)], [g.axis(x)], [-1])
            case 2:
                x = regroup(g, x)
            case _:
                x = g.transpose(x, g.permutation(x.rank))
    if x.rank < 2 or g.chance(0.5):
        return dense(g, x)
    flipped = g.transpose(x, [*range(x.rank - 2), x.rank - 1, x.rank - 2])
    return g.op("MatMul", *g.pick((x, flipped), (flipped, x)))


@pattern
def convolution_block(g):
    x = image(g)
    y = convolve(g, x)
    y = batch_norm(g, y) if g.chance(0.7) else g.op("Mul", y, g.partner(y))
    y = g.op("Relu", g.op("Add", y, g.operand(y.dims, y.dtype)))
    match g.pick(*range(4)):
        case 0:
            return convolve(g, y)
        case 1:
            return g.op("Mul", y, g.op("Sigmoid", g.op("GlobalAveragePool", y)))
        case 2:
            return g.op("Concat", y, g.op("Neg", y), axis=g.axis(y))
        case _:
            return pool(g, y)


@pattern
def pad_then_window(g):
    x = image(g)
    ends = [[0, g.usually(0, 1), *(g.pick(0, 1, 2) for _ in x.dims[2:])] for _ in range(2)]
    x = g.pad(x, ends[0] + ends[1], g.usually(0, 1, -2), g.usually("constant", "edge"))
    return g.pick(convolve, pool)(g, x)


@pattern
def winograd_edges(g):
    """Around the fewest channels and pixels for which it is chosen, and its tiles of four."""
    channels, filters = g.pick(31, 32, 32, 33, 40), g.pick(7, 8, 16, 35, 64)
    sides = [g.pick(3, 4, 9, 10, 11, 12, 13, g.size()) for _ in range(2)]
    x = g.input([g.pick(1, 1, 2), channels, *sides])
    pads = [g.pick(1, 1, 1, 0, 2, 3) for _ in range(4)]
    dilation = g.usually(1, 1, 2)
    require(all(min(x.dims[2 + i]) + pads[i] + pads[2 + i] > 2 * dilation for i in range(2)))
    require(has_elements(x))
    weights = g.weights([filters, channels, 3, 3], x.dtype, 9 * channels)
    geometry = {"pads": pads, "dilations": [dilation, 1], "strides": [1, g.usually(1, 1, 2)]}
    y = g.op("Conv", x, weights, g.weights([filters], x.dtype), **geometry)
    return g.op("Relu", g.op("Add", y, g.partner(y)))


@pattern
def between_transposes(g):
    """The second undoes the first, or nearly, and what lies between must move with the axes."""
    x = g.value(ranks=range(2, 6)) if g.chance(0.7) else g.input([g.size()] * 3)
    perm = g.permutation(x.rank)
    y = g.transpose(x, perm)
    for _ in range(g.pick(0, 1, 1, 2)):
        axis = g.axis(y)
        match g.pick(*range(9)):
            case 0:
                y = g.op("Sub", y, g.transpose(x, g.usually(perm, g.permutation(x.rank))))
            case 1:
                y = g.op("Mul", y, g.partner(y))
            case 2:
                y = g.pad(y, [g.pick(0, 1, 2) for _ in range(2 * y.rank)], 1)
            case 3:
                y = g.slice(y, [1], [2**62], [axis], [g.pick(1, 2)])
            case 4:
                y = g.op(
                    "Concat", y, g.op("Abs", y), *g.pick([], pieces_like(g, y, axis)), axis=axis
                )
            case 5:
                y = g.reduce("ReduceSum", y, g.axes(y), g.pick(0, 1))
            case 6:
                y = g.op("CumSum", y, g.ints(axis))
            case 7:
                y = g.op("Gather", y, g.indices([g.size()], y.dims[axis]), axis=axis)
            case _:
                y = regroup(g, y)
    undo = np.argsort(perm).tolist() if y.rank == x.rank else g.permutation(y.rank)
    return g.transpose(y, g.usually(undo, g.permutation(y.rank)))


@pattern
def slice_of_concat(g):
    """At the seams, or one element off."""
    x = g.value(ANY, range(1, 5))
    axis = g.axis(x)
    pieces = pieces_like(g, x, axis)
    whole = g.op("Concat", *pieces, axis=axis)
    first = g.pick(*range(len(pieces)))
    if g.opset >= 10 and g.chance(0.4):
        start = g.ints([g.usually(0, 1)])
        for piece in pieces[:first]:
            start = g.op("Add", start, g.size_of(piece, axis))
        end = g.op("Add", start, g.size_of(pieces[first], axis))
        return g.op("Slice", g.op("Identity", whole), start, end, g.ints([axis]))
    seams = np.cumsum([0, *(piece.dims[axis][0] for piece in pieces)]).tolist()
    start, end = (seams[first + side] + g.usually(0, 1, -1) for side in (0, 1))
    return g.slice(whole, [start], [end], [g.usually(axis, g.axis(x))], [g.usually(1, 2)])


@pattern
def pads_and_slices(g):
    """Pairs that merge or cancel only when their amounts and fills agree."""
    x = g.value(NUMBERS, range(1, 4))
    axis = g.axis(x) % x.rank
    for _ in range(g.pick(2, 3, 4)):
        if g.chance(0.5):
            pads = [g.pick(0, 1, 2) * (a % x.rank == axis) for a in range(2 * x.rank)]
            x = g.pad(x, pads, g.usually(0, 1))
        elif g.chance(0.3):
            x = g.slice(x, [g.pick(-1, -2)], [-(2**62)], [axis], [g.pick(-1, -2)])
        else:
            x = g.slice(x, [g.pick(0, 1, 2)], [g.pick(-1, -2, 2**62)], [axis], [g.usually(1, 2)])
    return x


@pattern
def computed_on_broadcasts(g):
    x = g.value(NUMBERS, range(1, 5))
    shape = g.op("Shape", x)
    a, b = (g.op("Expand", g.operand(g.narrower(x.dims), x.dtype), shape) for _ in range(2))
    y = g.op(g.pick("Add", "Mul", "Sub", "Max"), a, b)
    if g.chance(0.5):
        return g.reduce("ReduceSum", y, g.axes(y), g.pick(0, 1))
    return g.op("Sub", x, y)


@pattern
def arithmetic_on_sizes(g):
    """It folds to formulas, whose division rounds another way than a tensor's."""
    x = g.value(ANY, range(1, 5))
    known = [g.size_of(x, g.axis(x)) for _ in range(2)]
    for _ in range(g.pick(2, 4, 7)):
        a, b = known[-1], g.pick(*known, g.ints([g.pick(-7, -1, 0, 1, 2, 3, 16)]))
        divisor = g.ints([g.pick(1, 2, 3, 4, 8, -2, -3)])
        if all(run.array.all() for run in b.runs) and g.chance(0.4):
            divisor = b
        match g.pick(*range(9)):
            case 0:
                known.append(g.op("Div", a, divisor))
            case 1:
                known.append(g.op("Mod", a, divisor, fmod=g.pick(0, 1)))
            case 2:
                test = g.op(g.pick("Less", "Equal", "Greater"), a, b)
                known.append(g.op("Where", test, g.pick(*known), g.pick(*known)))
            case 3:
                real = g.op("Div", g.cast(a, np.float32), g.cast(divisor, np.float32))
                known.append(g.cast(g.op(g.pick("Floor", "Ceil", "Identity"), real), np.int64))
            case 4:
                known.append(g.cast(g.cast(a, g.pick(np.int32, np.uint8, np.int8, bool)), np.int64))
            case _:
                known.append(g.op(g.pick("Add", "Sub", "Sub", "Mul", "Min", "Max"), a, b))
    if g.chance(0.5):
        return g.op("Concat", *known, axis=0)
    ends = g.pick((g.ints([0]), known[-1]), (known[-1], g.ints([2**62])), known[-2:])
    return g.op("Slice", g.op("Add", x, x), *ends, g.ints([g.axis(x)]))


@pattern
def computed_weights(g):
    """Constants on both sides of the size up to which they fold at once, with one user or many."""
    x = g.value(ranks=range(2, 4))
    inner, columns = fixed(x.dims[-1]), g.pick(2, 16, 70, 300)
    w = g.constant(g.noise([columns, inner], x.dtype))
    w = g.transpose(g.op("Mul", w, g.constant(g.noise([columns, 1], x.dtype))), [1, 0])
    if g.chance(0.5):
        w = g.op(g.pick("Softmax", "Tanh", "Abs"), w)
    if columns < 70 or g.chance(0.8):
        return g.op("MatMul", x, w)
    parts = [g.op("MatMul", x, g.slice(w, [3 * i], [3 * i + 3], [1])) for i in range(20)]
    return g.op("Sum", *parts)


@pattern
def long_chain(g):
    """Past the most nodes that an epilogue takes, and the most moves that a kernel does."""
    x = first = dense(g, g.value(ranks=[2, 3])) if g.chance(0.5) else g.value(ranks=[2, 3])
    if g.chance(0.5):
        for _ in range(g.pick(4, 7)):
            x = regroup(g, g.transpose(x, g.permutation(x.rank)))
        return x
    for _ in range(26):
        x = g.op("Neg", g.op(g.pick("Max", "Min"), x, g.usually(first, x)))
    return x
