"""What ONNX's backend tests leave out, against ONNX Runtime or NumPy, with open sizes."""

import itertools

import numpy as np
import onnx.parser
import onnxruntime
import pytest
from model_folders import failures, save_folder

onnxruntime.set_default_logger_severity(3)
LARGEST, SMALLEST = 2**63 - 1, -(2**63)


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def ints(*values):
    return np.array(values, np.int64)


def parse(text, opset=18):
    return onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": {opset}, "own": 1]> {text}'
    )


@pytest.fixture
def check(tmp_path):
    """Runs a model, in ONNX's text form, on each list of inputs."""
    numbers = itertools.count()

    def run(text, *input_sets, opset=18, expect=None, fails_with=None):
        model = parse(text, opset)
        if not expect:
            options = onnxruntime.SessionOptions()
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
            options.intra_op_num_threads = 1
            session = onnxruntime.InferenceSession(model.SerializeToString(), options)
            names = [port.name for port in model.graph.input]

            def expect(*inputs):
                return session.run(None, dict(zip(names, inputs, strict=True)))

        folder = tmp_path / str(next(numbers))
        save_folder(folder, model, [(inputs, expect(*inputs)) for inputs in input_sets])
        failed = failures([folder], "--rtol", "1e-4", "--atol", "1e-5")
        if fails_with:
            assert fails_with in failed[folder.name]
        else:
            assert not failed, text

    return run


def test_slices_clamp_whether_bounds_are_fixed_or_fed(check):
    places = [SMALLEST, -(2**31), -9, -3, -1, 0, 2, 9, LARGEST]
    for step in (1, 3, -1, -2):
        # ONNX Runtime reads the largest end as "all the way", whichever way the step goes.
        pairs = [(a, b) for a in places for b in places if step > 0 or b != LARGEST]
        constants = f"<int64[1] axes = {{0}}, int64[1] step = {{{step}}}>"
        check(
            f"g (float[n] x, int64[1] a, int64[1] b) => (float[?] y) {constants}"
            "{ y = Slice(x, a, b, axes, step) }",
            *([noise(n), ints(a), ints(b)] for n in (1, 5) for a, b in pairs),
        )
        outputs = ", ".join(f"float[?] y{i}" for i in range(len(pairs)))
        nodes = "".join(
            f"a{i} = Constant<value_ints = [{a}]>() b{i} = Constant<value_ints = [{b}]>() "
            f"y{i} = Slice(x, a{i}, b{i}, axes, step) "
            for i, (a, b) in enumerate(pairs)
        )
        check(
            f"g (float[n] x) => ({outputs}) {constants} {{ {nodes} }}",
            *([noise(n)] for n in (0, 1, 5, 12)),
        )


def test_a_table_is_cut_to_an_input_and_refuses_a_longer_one(check):
    text = """g (float[n] x) => (float[n] y) <float[4] table = {1, 2, 3, 4}, int64[1] zero = {0}> {
        n = Shape(x)
        part = Slice(table, zero, n)
        y = Add(x, part) }"""
    check(text, [noise(1)], [noise(4)])
    check(text, [noise(5)], expect=lambda x: [x], fails_with="sizes 5 and 4 differ")


@pytest.mark.parametrize(
    "end",
    [
        "places = NonZero(x) end = Shape<start = 1>(places)",
        "n = Shape(x) three = Constant<value_ints = [3]>() end = Mul(n, three)",
    ],
    ids=["from data", "past it for small inputs"],
)
def test_an_end_that_is_no_length_of_an_input_is_clamped_to_the_table(check, end):
    text = f"""g (float[n] x) => (float[?] y)
        <float[4] table = {{1, 2, 3, 4}}, int64[1] zero = {{0}}>
        {{ {end} y = Slice(table, zero, end) }}"""
    check(text, [noise(1)], [noise(9)])


def test_a_fed_shape_may_copy_and_infer_sizes(check):
    text = "g (float[a, b] x, int64[3] shape) => (float[?, ?, ?] y) { y = Reshape(x, shape) }"
    shapes = [(0, -1, 2), (-1, 0, 1), (2, 3, 4), (1, 1, -1)]
    check(text, *([noise(4, 6), ints(*shape)] for shape in shapes))
    for shape, words in [((-1, -1, 2), "-1"), ((5, 1, -1), "reshape"), ((-2, 3, 4), "negative")]:
        check(text, [noise(4, 6), ints(*shape)], expect=lambda x, _: [x], fails_with=words)


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
def test_pads_fed_at_run_time(check, mode):
    def expect(x, pads):
        low, high = np.split(pads, 2)
        kept = tuple(slice(max(-a, 0), min(b, 0) or None) for a, b in zip(low, high, strict=True))
        return [np.pad(x[kept], np.maximum([low, high], 0).T, mode)]

    check(
        f'g (float[a, b] x, int64[4] p) => (float[?, ?] y) {{ y = Pad<mode = "{mode}">(x, p) }}',
        *(
            [noise(4, 5), ints(*p)]
            for p in [(0, 0, 0, 0), (1, 2, 3, 0), (-1, 2, 1, -2), (9, 0, 0, 11)]
        ),
        [noise(1, 1), ints(2, 0, 1, 3)],
        opset=19,
        expect=expect,
    )


@pytest.mark.parametrize("op", ["MaxPool<", "AveragePool<", "AveragePool<count_include_pad = 1,"])
@pytest.mark.parametrize(
    "window",
    [
        "kernel_shape = [3, 2], strides = [2, 3], pads = [1, 0, 1, 1], ceil_mode = 1",
        "kernel_shape = [2, 3], strides = [2, 1], dilations = [2, 1], ceil_mode = 1",
        'kernel_shape = [3, 4], strides = [2, 3], auto_pad = "SAME_UPPER"',
        'kernel_shape = [2, 3], strides = [1, 2], auto_pad = "SAME_LOWER"',
    ],
)
def test_pools_of_any_size(check, op, window):
    check(
        f"g (float[1, 2, h, w] x) => (float[1, 2, ?, ?] y) {{ y = {op} {window}>(x) }}",
        *([noise(1, 2, h, w)] for h, w in [(3, 3), (4, 5), (7, 6), (8, 10)]),
        opset=19,
    )


def test_max_pool_indices_count_batches_and_channels(check):
    check(
        """g (float[n, 2, h, 5] x) => (float[?, ?, ?, ?] y, int64[?, ?, ?, ?] i) {
           y, i = MaxPool<kernel_shape = [2, 3], pads = [1, 1, 0, 1], strides = [2, 1]>(x) }""",
        [noise(2, 2, 4, 5) - 3],
    )


@pytest.mark.parametrize(
    "settings",
    [
        "strides = [2, 3], pads = [1, 0, 2, 1], output_padding = [1, 2]",
        "dilations = [2, 1], pads = [0, 2, 0, 0]",
        'strides = [2, 2], auto_pad = "SAME_UPPER"',
        'strides = [2, 1], auto_pad = "SAME_LOWER"',
    ],
)
def test_grouped_transposed_convolution(check, settings):
    check(
        f"""g (float[n, 4, h, w] x, float[4, 3, 3, 2] k, float[6] b) => (float[n, 6, ?, ?] y) {{
            y = ConvTranspose<group = 2, {settings}>(x, k, b) }}""",
        *([noise(2, 4, h, w), noise(4, 3, 3, 2), noise(6)] for h, w in [(2, 3), (5, 4)]),
    )


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize(
    "transform", ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
)
def test_resize_to_fed_sizes(check, mode, transform):
    check(
        f"""g (float[1, 2, h, w] x, int64[2] size) => (float[1, 2, ?, ?] y)
            <int64[2] nc = {{1, 2}}> {{
            sizes = Concat<axis = 0>(nc, size)
            y = Resize<mode = "{mode}", coordinate_transformation_mode = "{transform}">
                (x, , , sizes)
        }}""",
        *([noise(1, 2, 5, 6), ints(*size)] for size in [(10, 12), (3, 4), (7, 17), (5, 2)]),
    )


@pytest.mark.parametrize(
    ("opset", "call"),
    [
        (9, "Upsample(x, s)"),
        (9, 'Upsample<mode = "linear">(x, s)'),
        (10, "Resize(x, s)"),
        (13, "Resize(x, , s)"),
        (
            13,
            'Resize<coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">(x, , s)',
        ),
    ],
)
def test_resize_by_fixed_scales(check, opset, call):
    for scales in ["2, 3", "1.5, 1.7"] + ["0.5, 0.7"] * (opset > 9):
        check(
            f"g (float[1, 1, h, w] x) => (float[1, 1, ?, ?] y) <float[4] s = {{1, 1, {scales}}}>"
            f"{{ y = {call} }}",
            [noise(1, 1, 3, 10)],
            [noise(1, 1, 8, 5)],
            opset=opset,
        )


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(
    ("op", "gates", "settings", "activations"),
    [
        ("RNN", 1, "clip = 0.8,", ["Softsign"]),
        ("GRU", 3, "", ["Sigmoid", "Tanh"]),
        ("GRU", 3, "linear_before_reset = 1,", ["Sigmoid", "Relu"]),
        ("LSTM", 4, "clip = 1.5,", ["Sigmoid", "Tanh", "Tanh"]),
        (
            "LSTM",
            4,
            "input_forget = 1, activation_alpha = [0.3, 0.1], activation_beta = [0.4, 0.6],",
            ["HardSigmoid", "Tanh", "Softsign"],
        ),
    ],
)
def test_recurrent_layers(check, direction, op, gates, settings, activations):
    d, rows = 1 + (direction == "bidirectional"), 5 * gates
    ports = f"""float[t, n, 3] x, float[{d}, {rows}, 3] w, float[{d}, {rows}, 5] r,
                float[{d}, {2 * rows}] b, int32[n] lengths, float[{d}, n, 5] h"""
    has_memory = op == "LSTM"
    names = ", ".join(f'"{name}"' for name in activations * d)

    def inputs(steps, *lengths):
        n = len(lengths)
        weights = [noise(d, rows, 3), noise(d, rows, 5) / 2, noise(d, 2 * rows)]
        more = [-noise(d, n, 5), noise(d, 15)] * has_memory
        return [noise(steps, n, 3), *weights, np.array(lengths, np.int32), noise(d, n, 5), *more]

    check(
        f"""g ({ports} {f", float[{d}, n, 5] c, float[{d}, 15] p" * has_memory})
            => (float[t, {d}, n, 5] y, float[{d}, n, 5] last
                {f", float[{d}, n, 5] memory" * has_memory}) {{
            y, last {", memory" * has_memory} = {op}<{settings} hidden_size = 5,
                direction = "{direction}",
                activations = [{names}]>(x, w, r, b, lengths, h {", c, p" * has_memory}) }}""",
        inputs(1, 1),
        inputs(6, 6, 2, 5),
    )


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhqd,bhkd->bhqk", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("ij,jk,kl->li", [(2, 3), (3, 4), (4, 5)]),
        ("...ij,...jk", [(2, 1, 3, 4), (5, 4, 2)]),
        ("iji,j->j", [(3, 2, 3), (2,)]),
        ("ab,cd->da", [(2, 3), (4, 5)]),
        ("bA", [(2, 3)]),
        ("i,i,i->", [(4,), (1,), (4,)]),
    ],
)
def test_einsum(check, equation, shapes):
    ports = ", ".join(f"float[{', '.join('?' * len(s))}] x{i}" for i, s in enumerate(shapes))
    names = ", ".join(f"x{i}" for i in range(len(shapes)))
    check(
        f'g ({ports}) => (float[] y) {{ y = Einsum<equation = "{equation}">({names}) }}',
        [noise(*shape) for shape in shapes],
        expect=lambda *xs: [np.asarray(np.einsum(equation, *xs))],
    )


def test_integer_powers_are_exact(check):
    bases, exponents = ints(3, -3, 2, 0, 1, -1, -1, 7, 5), ints(39, 3, 62, 0, 999, 101, -4, -1, 1)
    powers = ints(3**39, -27, 2**62, 1, 1, -1, 1, 0, 5)
    text = "g (int64[n] x, int64[n] e) => (int64[n] y) { y = Pow(x, e) }"
    check(text, [bases, exponents], expect=lambda *_: [powers])


def test_one_bad_coordinate_is_not_taken_for_another_element(check):
    text = "g (float[a, b] x, int64[n, 2] i) => (float[n] y) { y = GatherND(x, i) }"
    check(text, [noise(3, 4), ints([0, -1], [-3, 2], [2, 3])])
    check(text, [noise(3, 4), ints([0, 4])], expect=lambda x, _: [x[1, :1]], fails_with="range")


def test_indices_may_cover_part_of_the_data(check):
    check(
        """g (float[a, b] x, int64[c, d] i, float[c, d] u) => (float[c, d] y, float[a, b] z) {
           y = GatherElements(x, i)
           z = ScatterElements<reduction = "add">(x, i, u) }""",
        [noise(3, 4), ints([2, -3], [2, 1]), noise(2, 2)],
        [noise(3, 2), ints([0, 1]), noise(1, 2)],
    )


def test_sizes_that_depend_on_data(check):
    check(
        """g (float[a, b] x) => (int64[2, ?] places, float[?] kept, float[?] steps)
           <float zero = {0}, float one = {1}, int64[1] flat = {-1}> {
           positive = Greater(x, zero)
           places = NonZero(positive)
           mask = Reshape(positive, flat)
           kept = Compress(x, mask)
           count = Size(kept)
           limit = Cast<to = 1>(count)
           steps = Range(zero, limit, one) }""",
        [noise(3, 7)],
        [-np.ones((2, 2), np.float32)],
        [np.ones((1, 3), np.float32)],
    )


def test_a_loop_that_grows_its_value_and_stops_early(check):
    check(
        """g (float[n] x, int64 limit, float goal) => (float[?] all, float[?] sums)
           <bool go = {1}> {
           all, sums = Loop(limit, go, x) <body = b (int64 i, bool c, float[?] so_far)
                                                    => (bool more, float[?] longer, float sum) {
               longer = Concat<axis = 0>(so_far, x)
               sum = ReduceSum<keepdims = 0>(longer)
               more = Less(sum, goal) }> }""",
        *(
            [np.ones(3, np.float32), np.array(limit), np.array(goal, np.float32)]
            for limit, goal in [(5, 100), (LARGEST, 10), (1, 0)]
        ),
    )


def test_nested_loops_that_change_shapes(check):
    check(
        """g (float[n] x, int64 trips) => (float[?] y) <bool go = {1}> {
           y = Loop(trips, go, x) <body = outer (int64 i, bool c, float[?] a)
                                          => (bool c2, float[?] b) {
               c2 = Identity(c)
               b = Loop(i, go, a) <body = inner (int64 j, bool d, float[?] e)
                                          => (bool d2, float[?] f) {
                   d2 = Identity(d)
                   f = Concat<axis = 0>(e, x) }> }> }""",
        *([noise(2), np.array(trips)] for trips in (0, 1, 4)),
    )


def test_scan_in_other_directions_and_axes(check):
    check(
        """g (float[2] start, float[2, t] x) => (float[2] last, float[2, t] all) {
           last, all = Scan(start, x) <num_scan_inputs = 1, scan_input_axes = [1],
               scan_input_directions = [1], scan_output_axes = [-1], scan_output_directions = [1],
               body = b (float[2] sum, float[2] item) => (float[2] next, float[2] shown) {
                   next = Add(sum, item)
                   shown = Mul(next, item) }> }""",
        [noise(2), noise(2, 5)],
    )


def test_a_dead_branch_need_not_fit_the_shapes(check):
    check(
        """g (float[n, 3] x) => (float[n, 3] y) <int64[1] one = {1}> {
           width = Shape<start = 1>(x)
           narrow = Equal(width, one)
           y = If(narrow) <then_branch = a () => (float[] p) { p = Squeeze(x, one) },
                           else_branch = b () => (float[] q) { q = Neg(x) }> }""",
        [noise(2, 3)],
        expect=lambda x: [-x],
    )


def test_functions_pass_attributes_and_leave_out_inputs(check):
    check(
        """g (float[n] x) => (float[n] y, float[n] z) <float top = {0.25}> {
               y = own.Outer<slope = 0.5>(x, top)
               z = own.Outer(x) }
           <domain: "own", opset_import: ["": 18, "own": 1]>
           Outer <slope: float = 0.125> (a, high) => (b) {
               leaked = own.Inner<alpha: float = @slope>(a)
               b = Clip(leaked, , high) }
           <domain: "own", opset_import: ["": 18]>
           Inner <alpha> (a) => (b) { b = LeakyRelu<alpha: float = @alpha>(a) }""",
        [noise(9)],
        expect=lambda x: [np.minimum(np.maximum(x, x / 2), 0.25), np.maximum(x, x / 8)],
    )


def test_softmax_before_opset_13_spans_the_trailing_axes(check):
    text = "g (float[a, 3, b] x) => (float[a, 3, b] y) { y = Softmax(x) }"
    check(text, [noise(2, 3, 4)], opset=11)


@pytest.mark.parametrize("settings", ["sampling_ratio = 0", 'sampling_ratio = 0, mode = "max"'])
def test_regions_with_different_numbers_of_samples(check, settings):
    regions = np.array([[0, 0, 17, 15], [3, 2, 5, 4], [-4, 6, 30, 9]], np.float32)
    check(
        f"""g (float[2, 3, h, w] x, float[r, 4] rois, int64[r] i) => (float[r, 3, 2, 3] y) {{
            y = RoiAlign<{settings}, output_height = 2, output_width = 3, spatial_scale = 0.5>
                (x, rois, i)
        }}""",
        [noise(2, 3, 8, 9), regions, ints(1, 0, 1)],
    )


def test_quantised_products_saturate(check):
    a, b = (np.clip(noise(*shape) * 90, -128, 127).astype(np.int8) for shape in [(3, 4), (4, 5)])
    sums = (a.astype(int) - 3) @ (b.astype(int) - 3)
    check(
        """g (int8[3, 4] a, int8[4, 5] b) => (int8[3, 5] y) <float s = {0.015625}, int8 z = {3}> {
           y = QLinearMatMul(a, s, z, b, s, z, s, z) }""",
        [a, b],
        expect=lambda *_: [np.clip(np.rint(sums / 64) + 3, -128, 127).astype(np.int8)],
    )


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("Relu<slope = 1.0>(x)", 'attribute "slope" is not supported'),
        ("LeakyRelu<alpha = 1>(x)", 'attribute "alpha" must be a float'),
        ('Gelu<approximate = "sigmoid">(x)', 'approximate "sigmoid" is not supported'),
        ("Softmax<axis = 2>(x)", "axis 2 is out of range for rank 2"),
        ("MatMul(x, x)", "f32[2, 3] by f32[2, 3]: inner sizes 3 and 2 differ"),
        ("Add(x)", "input 1 is missing"),
        ("Cast<to = 8>(x)", "element type string is not supported"),
    ],
)
def test_refusals_name_their_cause(check, call, words):
    text = f"g (float[2, 3] x, int64[1] i) => (float[] y) {{ y = {call} }}"
    check(text, [noise(2, 3), ints(0)], opset=20, expect=lambda x, _: [x], fails_with=words)


@pytest.mark.parametrize(
    ("grouped", "count"), [("0, 2, -1", 2), ("0, 1, -1", 1), ("0, 4, -1", 4), ("-1, 3, 8", 3)]
)
def test_a_group_norm_as_pytorch_writes_it(check, grouped, count):
    """The last two cut across channels or images, and so are plain instance norms."""
    check(
        f"""g (float[n, 6, h, w] x, float[{count}] scale, float[{count}] bias) => (y) {{
            grouped = Constant<value_ints = [{grouped}]>()
            rows = Reshape(x, grouped)
            normal = InstanceNormalization(rows, scale, bias)
            shape = Shape(x)
            y = Reshape(normal, shape)
        }}""",
        [noise(2, 6, 4, 3) + 5, noise(count), noise(count, 1).ravel()],
    )


def test_an_infinity_reaches_only_its_own_outputs_of_a_transposed_convolution(check):
    x = noise(1, 2, 6)
    x[0, 1, 2] = np.inf
    check(
        "g (float[1, 2, n] x, float[2, 1, 5] w) => (y) { y = ConvTranspose<strides = [3]>(x, w) }",
        [x, noise(2, 1, 5)],
    )
