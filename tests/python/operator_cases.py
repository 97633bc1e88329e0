"""Seeded single operators, with the attributes, opsets and types that ONNX's tests leave out.

Each maker gives an operator's name, an opset, its inputs (None for one left out), its number of
outputs, and its attributes.
"""

import numpy as np

FLOATS = [np.float32, np.float32, np.float64]


def pick(r, *choices):
    return choices[r.integers(len(choices))]


def sizes(r, count, low, high):
    return r.integers(low, high + 1, count).tolist()


def noise(r, shape, dtype=np.float32):
    if np.dtype(dtype).kind == "f":
        return r.standard_normal(shape).astype(dtype)
    return r.integers(-9 if np.dtype(dtype).kind == "i" else 0, 10, shape).astype(dtype)


def signed(r, axes, rank):
    return [int(axis) - rank * pick(r, 0, 1) for axis in axes]


def resize(r):
    opset, rank = pick(r, 11, 13, 18, 19), pick(r, 2, 4)
    mode = pick(r, "nearest", "linear", "cubic")
    x = noise(r, [*sizes(r, rank - 2, 1, 2), *sizes(r, 2, 2, 9)])
    transforms = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
    transform = pick(r, *transforms, "tf_crop_and_resize", *["half_pixel_symmetric"] * (opset > 18))
    attributes = {"mode": mode, "coordinate_transformation_mode": transform}
    if mode == "nearest":
        attributes["nearest_mode"] = pick(
            r, "round_prefer_floor", "round_prefer_ceil", "floor", "ceil"
        )
    elif opset >= 18 and pick(r, 0, 1):
        attributes["antialias"] = 1
    if mode == "cubic":
        attributes |= {"cubic_coeff_a": pick(r, -0.75, -0.5), "exclude_outside": pick(r, 0, 1)}
    kept = rank - 2
    if opset >= 18 and pick(r, 0, 1):
        attributes["axes"], kept = [rank - 2, rank - 1], 0
    roi = left_out = np.zeros(0, np.float32) if opset < 13 else None
    if transform == "tf_crop_and_resize":
        attributes["extrapolation_value"] = 7.0
        roi = np.float32(
            [*[0] * kept, *r.uniform(-0.2, 0.4, 2), *[1] * kept, *r.uniform(0.6, 1.2, 2)]
        )
    if transform in ("align_corners", "tf_crop_and_resize") or pick(r, 0, 1):
        wanted = np.int64([*x.shape[:kept], *sizes(r, 2, 2, 13)])
        return "Resize", opset, [x, roi, left_out, wanted], 1, attributes
    return (
        "Resize",
        opset,
        [x, roi, np.float32([*[1] * kept, *r.uniform(0.51, 2.5, 2)])],
        1,
        attributes,
    )


def window(r, count, has_dilations):
    kernel = sizes(r, count, 2, 3)
    attributes = {"kernel_shape": kernel, "strides": sizes(r, count, 1, 2)}
    if pick(r, 0, 0, 1):
        return attributes | {"auto_pad": pick(r, "SAME_UPPER", "SAME_LOWER", "VALID")}
    if has_dilations:
        attributes["dilations"] = sizes(r, count, 1, 2)
    return attributes | {"pads": [int(r.integers(size)) for size in kernel * 2]}


def pool(r):
    op, opset = pick(r, "MaxPool", "AveragePool", "LpPool"), pick(r, 8, 11, 12, 19, 22)
    count, is_max = pick(r, 1, 2, 3), op == "MaxPool"
    attributes = window(r, count, opset >= (10 if is_max else 19))
    if "pads" in attributes and opset >= (18 if op == "LpPool" else 10):
        attributes["ceil_mode"] = pick(r, 0, 1)
    name, choices = {
        "MaxPool": ("storage_order", (0, 1)),
        "AveragePool": ("count_include_pad", (0, 1)),
        "LpPool": ("p", (1, 2, 3)),
    }[op]
    attributes[name] = pick(r, *choices)
    dtype = pick(r, np.float32, np.int8, np.uint8) if is_max and opset >= 12 else np.float32
    return op, opset, [noise(r, [2, 2, *sizes(r, count, 5, 8)], dtype)], 1 + is_max, attributes


def convolution(r):
    op, count, groups = pick(r, "Conv", "ConvTranspose"), pick(r, 1, 2, 3), pick(r, 1, 2, 3)
    attributes = window(r, count, True) | {"group": groups}
    ins, outs = sizes(r, 2, 1, 3)
    channels = [outs * groups, ins] if op == "Conv" else [ins * groups, outs]
    if op == "ConvTranspose" and "pads" in attributes:
        attributes["output_padding"] = [int(r.integers(s)) for s in attributes["strides"]]
    x = noise(r, [2, ins * groups, *sizes(r, count, 5, 7)])
    w = noise(r, channels + attributes["kernel_shape"])
    if pick(r, 0, 1):
        del attributes["kernel_shape"]
    return op, pick(r, 11, 22), [x, w, pick(r, None, noise(r, outs * groups))], 1, attributes


def reduction(r):
    kind = pick(
        r, "L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare"
    )
    opset, rank = pick(r, 11, 13, 18, 20), pick(r, 1, 2, 3, 4)
    is_real = kind.startswith("Log") or kind in ("L2", "Prod")
    x = noise(r, sizes(r, rank, 1, 4), pick(r, *FLOATS, *[np.int32, np.int64] * (not is_real)))
    x = abs(x) if kind == "LogSum" else x
    axes = signed(r, r.permutation(rank)[: r.integers(rank + 1)], rank)
    attributes = {"keepdims": pick(r, 0, 1)}
    if opset < (13 if kind == "Sum" else 18):
        return f"Reduce{kind}", opset, [x], 1, attributes | ({"axes": axes} if axes else {})
    attributes["noop_with_empty_axes"] = pick(r, 0, 1)
    return f"Reduce{kind}", opset, [x, np.int64(axes)], 1, attributes


def along_an_axis(r):
    rank = pick(r, 1, 2, 3)
    x, (axis,) = noise(r, sizes(r, rank, 1, 5), np.int32), signed(r, [r.integers(rank)], rank)
    flags = sizes(r, 2, 0, 1)
    if pick(r, 0, 1):
        attributes = {"axis": axis, "keepdims": flags[0], "select_last_index": flags[1]}
        return pick(r, "ArgMax", "ArgMin"), 13, [x // 4], 1, attributes
    attributes = {"exclusive": flags[0], "reverse": flags[1]}
    return "CumSum", 14, [x, np.array(axis, pick(r, np.int32, np.int64))], 1, attributes


def normalisation(r):
    x = noise(r, [2, 4, *sizes(r, pick(r, 1, 2, 3), 2, 4)])
    (axis,) = signed(r, [r.integers(x.ndim)], x.ndim)
    channels = [abs(noise(r, 4)) for _ in range(4)]
    tail = [noise(r, x.shape[axis:]) for _ in range(2)]
    epsilon = {"epsilon": 0.01}
    return pick(
        r,
        ("BatchNormalization", pick(r, 7, 9, 14, 15), [x, *channels], 1, epsilon),
        ("BatchNormalization", 15, [x, *channels], 3, {"training_mode": 1, "momentum": 0.7}),
        ("InstanceNormalization", pick(r, 7, 22), [x, *channels[:2]], 1, epsilon),
        (
            "GroupNormalization",
            21,
            [x, *channels[:2]],
            1,
            epsilon | {"num_groups": pick(r, 1, 2, 4)},
        ),
        ("GroupNormalization", 18, [x, noise(r, 2), noise(r, 2)], 1, {"num_groups": 2}),
        ("LayerNormalization", 17, [x, *tail[: pick(r, 1, 2)]], 3, epsilon | {"axis": axis}),
        ("RMSNormalization", 23, [x, tail[0]], 1, epsilon | {"axis": axis}),
        ("LpNormalization", 7, [x], 1, {"axis": axis, "p": pick(r, 1, 2)}),
        ("MeanVarianceNormalization", 13, [x], 1, {"axes": [1, 2]}),
        (
            "LRN",
            13,
            [noise(r, (2, 5, 2, 3))],
            1,
            {"size": pick(r, 1, 3, 5), "alpha": 0.5, "bias": 2.0},
        ),
        ("GlobalLpPool", 7, [x], 1, {"p": pick(r, 1, 2, 3)}),
    )


def loss(r):
    op = pick(r, "NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss")
    rest = sizes(r, pick(r, 0, 1, 2), 1, 3)
    labels = r.integers(0, 4, [5, *rest]).astype(np.int64)
    attributes = {"reduction": pick(r, "none", "sum", "mean")}
    if pick(r, 0, 1):
        attributes["ignore_index"] = labels.flat[0] = pick(r, -100, 9)
    weights = pick(r, None, abs(noise(r, 4)))
    return op, pick(r, 12, 13), [noise(r, [5, 4, *rest]), labels, weights], 1, attributes


def indexing(r):
    rank = pick(r, 2, 3)
    x = noise(r, sizes(r, rank, 2, 4), pick(r, np.float32, np.int64, np.float64))
    (axis,) = signed(r, [r.integers(rank)], rank)
    size, index_type = x.shape[axis], pick(r, np.int32, np.int64)
    part = r.integers(-size, size, [r.integers(1, n + 1) for n in x.shape]).astype(index_type)
    batch = pick(r, 0, 1)
    depth = int(r.integers(1, rank - batch + 1))
    places = r.integers(-2, 2, [*x.shape[:batch], 3, depth])
    rows = r.integers(-2, 2, [4, depth])
    combine = {"reduction": pick(r, "add", "mul", "max", "min")}
    updates = noise(r, [4, *x.shape[depth:]], x.dtype)
    lengths = r.integers(0, x.shape[1 - batch] + 1, x.shape[batch])
    on_off = np.float32([2, 5])
    return pick(
        r,
        ("Gather", pick(r, 11, 13), [x, pick(r, part, part.ravel()[0])], 1, {"axis": axis}),
        ("GatherElements", 13, [x, part], 1, {"axis": axis}),
        (
            "ScatterElements",
            18,
            [x, part, noise(r, part.shape, x.dtype)],
            1,
            combine | {"axis": axis},
        ),
        ("GatherND", 13, [x, places], 1, {"batch_dims": batch}),
        ("ScatterND", 18, [x, rows, updates], 1, combine),
        ("Compress", 11, [x, r.random(r.integers(size + 1)) > 0.4], 1, pick(r, {}, {"axis": axis})),
        ("OneHot", 11, [r.integers(-6, 6, (2, 3)), np.array(4), on_off], 1, {"axis": axis}),
        ("Trilu", 14, [x, np.array(r.integers(-4, 5))], 1, {"upper": pick(r, 0, 1)}),
        ("ReverseSequence", 10, [x, lengths], 1, {"batch_axis": batch, "time_axis": 1 - batch}),
        ("NonZero", 13, [noise(r, x.shape, np.int32) // 5], 1, {}),
    )


def sampling(r):
    count = pick(r, 2, 2, 3)
    x = noise(r, [2, 2, *sizes(r, count, 2, 5)])
    grid = r.uniform(-2.5, 2.5, [2, *sizes(r, count, 1, 3), count]).astype(np.float32)
    attributes = {
        "mode": pick(r, "linear", "nearest", *["cubic"] * (count == 2)),
        "padding_mode": pick(r, "zeros", "border", "reflection"),
        "align_corners": pick(r, 0, 1),
    }
    return "GridSample", 20, [x, grid], 1, attributes


def regions(r):
    x, images = noise(r, [2, 3, *sizes(r, 2, 4, 9)]), r.integers(0, 2, 4)
    corners = r.uniform(-3, 9, (4, 2))
    boxes = np.float32(np.hstack([corners, corners + r.uniform(0, 12, (4, 2))]))
    rows, columns = sizes(r, 2, 1, 3)
    attributes = {"spatial_scale": pick(r, 0.5, 1.0)}
    if pick(r, 0, 1):
        rois = np.float32(np.hstack([images[:, None], pick(r, boxes, boxes.round())]))
        return (
            "MaxRoiPool",
            7,
            [x, rois],
            1,
            attributes | {"pooled_shape": [rows, columns]},
        )
    attributes |= {"output_height": rows, "output_width": columns, "mode": pick(r, "avg", "max")}
    attributes["sampling_ratio"] = pick(r, 0, 1, 3)
    return "RoiAlign", pick(r, 10, 16), [x, boxes, images], 1, attributes


def recurrence(r):
    op, gates = pick(r, ("RNN", 1), ("GRU", 3), ("LSTM", 4))
    direction = pick(r, "forward", "reverse", "bidirectional")
    sides, width = 1 + (direction == "bidirectional"), 3
    states = [pick(r, None, noise(r, (sides, 4, width))) for _ in range(1 + (op == "LSTM"))]
    inputs = [
        noise(r, (5, 4, 2)),
        noise(r, (sides, gates * width, 2)),
        noise(r, (sides, gates * width, width)) / 2,
        pick(r, None, noise(r, (sides, 2 * gates * width))),
        pick(r, None, np.int32([5, 0, 2, 1])),
        *states,
    ]
    attributes = {"hidden_size": width, "direction": direction}
    return op, pick(r, 7, 14, 22), inputs, 1 + len(states), attributes


def ngrams(r):
    pool, starts, count = [], [], 0
    for length in (1, 2, 3):
        grams = np.unique(r.integers(-1, 3, (r.integers(1, 12), length)), axis=0)
        starts.append(len(pool))
        pool += r.permutation(grams).ravel().tolist()
        count += len(grams)
    shortest, longest = sorted(sizes(r, 2, 1, 3))
    attributes = {
        "mode": pick(r, "TF", "IDF", "TFIDF"),
        "min_gram_length": shortest,
        "max_gram_length": longest,
        "max_skip_count": pick(r, 0, 1, 4),
        "pool_int64s": pool,
        "ngram_counts": starts,
        "ngram_indexes": r.permutation(count).tolist(),
        "weights": r.random(count).tolist(),
    }
    x = r.integers(-1, 4, pick(r, [0], [1], [20], [3, 15])).astype(pick(r, np.int32, np.int64))
    return "TfIdfVectorizer", 9, [x], 1, attributes


MAKERS = [
    resize,
    pool,
    convolution,
    reduction,
    along_an_axis,
    normalisation,
    loss,
    indexing,
    sampling,
    regions,
    recurrence,
    ngrams,
]
