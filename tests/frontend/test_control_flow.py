"""If, Loop, Scan and functions in their awkward forms, against ONNX Runtime."""

import functools
import itertools

import numpy as np
import pytest
from control_models import Compiled, RefusedError, ints, noise, parse, scalar
from onnx import helper, numpy_helper

YES, NO = scalar(True), scalar(False)


@pytest.fixture
def build(tmp_path):
    return functools.partial(Compiled, tmp_path)


def test_scan_outputs_have_sizes_that_only_the_body_knows(build):
    model = build("""g (float[n, 2] x, int64 m) => (float[] rows, int64[] places)
        <int64[1] zero = {0}, int64[1] two = {2}, bool yes = {1}> {
        rows, places = Loop(m, yes) <body = f (int64 i, bool c) => (bool c, float[] r, int64[] p) {
            start = Unsqueeze(i, zero)
            end = Add(start, two)
            r = Slice(x, start, end)
            p = NonZero(r) }> }""")
    model.agrees([noise(5, 2), scalar(1)], [noise(5, 2), scalar(4)], [noise(1, 2), scalar(1)])
    with pytest.raises(RefusedError, match="a scan output has size 1, but must have size 2"):
        model(noise(5, 2), scalar(5))
    with pytest.raises(RefusedError, match="has the sizes 3 and 4"):
        model(np.float32([[1, 0], [1, 1], [1, 1]]), scalar(2))


def test_a_counter_slices_a_constant_past_its_end(build):
    build("""g (float[1] x) => (float[] y)
        <float[5] table = {1, 2, 3, 4, 5}, int64[1] zero = {0}, int64[1] three = {3},
         int64 m = {7}, bool yes = {1}> {
        y = Loop(m, yes, x) <body = f (int64 i, bool c, float[] a) => (bool c, float[] b) {
            start = Unsqueeze(i, zero)
            end = Add(start, three)
            part = Slice(table, start, end)
            b = Concat<axis = 0>(a, part) }> }""").agrees([noise(1)])


def test_a_carried_scalar_takes_the_rank_of_what_is_added_to_it(build):
    model = build("""g (float[n, 2] x, int64 m, bool go) => (float[] y, float[] all)
        <float zero = {0}> {
        y, all = Loop(m, go, zero) <body = f (int64 i, bool c, float[] a) =>
            (bool c, float[] b, float[] d) { b = Add(a, x) d = Neg(b) }> }""")
    model.agrees(*([noise(3, 2), scalar(m), YES] for m in (1, 2, 5)))
    untouched = [np.zeros((), np.float32), noise(0, 3, 2)]
    for m, go in ((0, YES), (2, NO)):
        with pytest.raises(RefusedError, match="a compile of its own"):
            model(noise(3, 2), scalar(m), go)
        model.agrees(
            [noise(3, 2), scalar(m), go], specialising=True, reference=lambda *_: untouched
        )


def test_a_body_that_needs_a_constant_counter_is_unrolled(build):
    text = """g (float[2, 3, 4] x {}) => (float[] y) <int64[1] zero = {{0}}, bool yes = {{1}} {}> {{
        y = Loop(m, yes, x) <body = f (int64 i, bool c, float[] a) => (bool c, float[] b) {{
            axes = Unsqueeze(i, zero)
            b = Unsqueeze(a, axes) }}> }}"""
    build(text.format("", ", int64 m = {3}")).agrees([noise(2, 3, 4)])
    with pytest.raises(RefusedError, match="--pin m=") as refusal:
        build(text.format(", int64 m", ""))
    assert "--pin x" not in str(refusal.value)


def test_a_loop_without_a_condition_obeys_its_bodys(build):
    build("""g (float x, int64 m, int64 last) => (float[] y, float[] all) {
        y, all = Loop(m, "", x) <body = f (int64 i, bool c, float a) => (bool d, float b, float e)
            { b = Add(a, a) e = Neg(a) d = Less(i, last) }> }""").agrees(
        [noise(), scalar(5), scalar(2)], [noise(), scalar(2), scalar(5)]
    )


def test_a_while_loop_on_sizes_folds(build):
    model = build("""g (float[a, b, c] x) => (float[] y)
        <int64[0] none = {}, int64[1] zero = {0}, int64 two = {2}, bool yes = {1}> {
        shape = Shape(x)
        back = Loop("", yes, none) <body = f (int64 i, bool c, int64[] s) => (bool d, int64[] t) {
            place = Unsqueeze(i, zero)
            size = Gather(shape, place)
            t = Concat<axis = 0>(size, s)
            d = Less(i, two) }>
        y = Reshape(x, back) }""").agrees([noise(2, 3, 4)], [noise(5, 1, 2)])
    assert not model.has_loop


def test_a_loop_is_unrolled_only_while_its_condition_is_known(build):
    build("""g (float[2] x, float limit) => (seq(float[]) all, float[] sums)
        <int64 m = {6}, int64 last = {-1}, bool yes = {1}> {
        start = SequenceConstruct(x)
        all, sums = Loop(m, yes, start) <body = f (int64 i, bool c, seq(float[]) s) =>
            (bool d, seq(float[]) t, float[] sum) {
            a = SequenceAt(s, last)
            b = Add(a, a)
            t = SequenceInsert(s, b)
            sum = ReduceSum<keepdims = 0>(b)
            d = Less(sum, limit) }> }""").agrees(
        *([np.float32([1, 2]), np.array(limit, np.float32)] for limit in (0, 7, 30, 1e9))
    )


def test_a_branch_that_cannot_be_built_fails_only_the_runs_that_take_it(build):
    model = build("""g (float[2, 3] x, bool c) => (float[] y) {
        y = If(c) <then_branch = a () => (float[] r) { r = own.square(x) },
                   else_branch = b () => (float[] r) { r = Neg(x) }> }
        <domain: "own", opset_import: ["": 18]> square (x) => (y) { y = MatMul(x, x) }""")
    model.agrees([noise(2, 3), NO], reference=lambda x, c: [-x])
    with pytest.raises(RefusedError, match=r"(?s)cannot multiply.*MatMul.*If"):
        model(noise(2, 3), YES)


def test_such_branches_nest_without_doubling_the_work(build):
    nodes = "y25 = Neg(x)"
    for depth in range(25, 0, -1):
        nodes = f"""y{depth - 1} = If(c) <then_branch = a () => (float[] y{depth}) {{ {nodes} }},
            else_branch = b () => (float[] r) {{ r = MatMul(x, x) }}>"""
    model = build(f"g (float[2, 3] x, bool c) => (float[] y0) {{ {nodes} }}")
    model.agrees([noise(2, 3), YES], reference=lambda x, c: [-x])


SQUEEZE_IF_ONE = """g (float[a, b] x) => (float[] y) <int64[1] one = {{1}}> {{
    size = Shape<start = 1>(x)
    c = Equal(size, one)
    z = If(c) <then_branch = a () => (float[] r) {{ r = Squeeze(x, one) }},
               else_branch = b () => (float[] r) {{ r = Identity(x) }}>
    y = {}(z) }}"""


def test_branches_of_different_ranks_go_the_usual_way(build):
    model = build(SQUEEZE_IF_ONE.format("Neg")).agrees([noise(1, 2)], [noise(3, 7)])
    with pytest.raises(RefusedError, match=r"in one branch.*a compile of its own"):
        model(noise(3, 1))
    model.agrees([noise(3, 1)], specialising=True)


def test_a_guess_that_makes_no_sense_later_names_the_input_that_decides(build):
    with pytest.raises(RefusedError, match="--shape x="):
        build(SQUEEZE_IF_ONE.format("Transpose<perm = [0]>"))


@pytest.mark.parametrize(
    ("nodes", "usual", "odd"),
    [
        ("y = Squeeze(x)", (2, 3), (2, 1)),
        ("n = Shape<end = 1>(x) y = Slice(table, zero, n)", (2, 3), (7, 3)),
        ("b = Shape<start = 1>(x) s = Concat<axis = 0>(b, rest) y = Reshape(x, s)", (2, 3), (2, 0)),
    ],
)
def test_a_run_that_breaks_an_assumption_is_specialised(build, nodes, usual, odd):
    model = build(f"""g (float[a, b] x) => (float[] y)
        <float[4] table = {{1, 2, 3, 4}}, int64[1] zero = {{0}}, int64[1] rest = {{-1}}>
        {{ {nodes} }}""").agrees([noise(*usual)])
    with pytest.raises(RefusedError, match="a compile of its own"):
        model(noise(*odd))
    model.agrees([noise(*odd)], specialising=True)


SCAN_BODY = """body = f (float[] s, float[] a, float[] b) => (float[] t, float[] u) {
    ab = Mul(a, b) t = Add(s, ab) u = Sub(t, a) }"""


def test_the_first_scan_has_a_batch_with_lengths_and_directions(build):
    text = """g (float[b, 2] s, float[b, n, 2] x, float[b, n, 2] w {}) => (float[] t, float[] y) {{
        t, y = Scan<{}, num_scan_inputs = 2, directions = [1, 0]>({}, s, x, w) }}"""

    def inputs(batch, length):
        return [noise(batch, 2), noise(batch, length, 2), noise(batch, length, 2) + 1]

    build(parse(text.format("", SCAN_BODY, '""'), 8)).agrees(inputs(1, 1), inputs(3, 4))
    model = build(parse(text.format(", int64[b] lengths", SCAN_BODY, "lengths"), 8))
    model.agrees([*inputs(3, 4), ints(2, 4, 1)])
    with pytest.raises(RefusedError, match="a length is 5"):
        model(*inputs(1, 4), ints(5))


def test_a_scan_of_nothing_keeps_the_shape_of_its_outputs(build):
    for length in ("n", "1"):
        build(f"""g (float[2] s, float[{length}, 2] x) => (float[] t, float[] y)
            <int64[1] zero = {{0}}> {{
            none = Slice(x, zero, zero)
            t, y = Scan<{SCAN_BODY}, num_scan_inputs = 2>(s, none, none) }}""").agrees(
            [noise(2), noise(1, 2)], reference=lambda s, x: [s, x[:0]]
        )


def test_scan_takes_every_axis_and_direction(build):
    for axis, backward in itertools.product((0, -1), (0, 1)):
        build(f"""g (float[2] s, float[n, 2] x, float[2, n] w) => (float[] t, float[] y) {{
            t, y = Scan<{SCAN_BODY}, num_scan_inputs = 2, scan_input_axes = [0, -1],
                scan_input_directions = [{backward}, 1], scan_output_axes = [{axis}],
                scan_output_directions = [{backward}]>(s, x, w) }}""").agrees(
            *([noise(2), noise(n, 2), noise(2, n)] for n in (1, 5))
        )


def test_a_graph_that_is_passed_to_a_function_sees_the_callers_names(build):
    build("""g (float[2] x, bool c) => (float[] y) {
        z = Neg(x)
        y = own.choose<way = a () => (float[] r) { r = Add(x, z) }>(c, z) }
        <domain: "own", opset_import: ["": 18]> choose <way> (c, x) => (y) {
        y = If(c) <then_branch: graph = @way,
                   else_branch = b () => (float[] r) { r = Identity(x) }> }""").agrees(
        [noise(2), YES], [noise(2), NO], reference=lambda x, c: [x - x if c else -x]
    )


def test_functions_have_defaults_overloads_and_opsets_of_their_own(build):
    model = parse("""g (float[2, 3, 4] x) => (float[] a, float[] b, float[] c) {
        a = own.f(x) b = own.f<slope = 0.5>(x) c = own.other(x) }
        <domain: "own", opset_import: ["": 18, "own": 1]> f <slope: float = 0.25> (x) => (y)
            { y = own.leak<alpha: float = @slope>(x) }
        <domain: "own", opset_import: ["": 18]> leak <alpha> (x) => (y)
            { y = LeakyRelu<alpha: float = @alpha>(x) }
        <domain: "own", opset_import: ["": 11]> other (x) => (y) { y = Softmax(x) }""")
    model.graph.node[2].op_type = model.functions[2].name = "f"
    model.graph.node[2].overload = model.functions[2].overload = "old"

    def reference(x):
        flat = np.exp(x) / np.exp(x).sum((1, 2), keepdims=True)
        return [np.maximum(x, x / 4), np.maximum(x, x / 2), flat]

    build(model).agrees([noise(2, 3, 4)], reference=reference)


def test_an_old_body_lists_its_initializers_as_inputs(build):
    model = parse(
        """g (float[2] x, int64 m, bool go) => (float[2] y) {
        y = Loop(m, go, x) <body = f (int64 i, bool c, float[2] a, float[2] k = {2, 3}) =>
            (bool d, float[2] b) { b = Mul(a, k) d = Identity(c) }> }""",
        9,
    )
    model.ir_version = 3
    build(model).agrees([noise(2), scalar(3), YES])


def sparse(name, values, indices, dims):
    values = numpy_helper.from_array(np.float32(values), name)
    return helper.make_sparse_tensor(values, numpy_helper.from_array(np.int64(indices)), dims)


def test_sparse_initializers_and_constants(build):
    model = parse("g (float[n, 30] x) => (float[] y, float[] z) { y = MatMul(x, w) z = Neg(k) }")
    model.graph.sparse_initializer.append(sparse("w", [1, 2, 3], [0, 41, 599], [30, 20]))
    by_coordinates = sparse("k", [4, 5], [[0, 2], [1, 0]], [2, 3])
    model.graph.node.append(helper.make_node("Constant", [], ["k"], sparse_value=by_coordinates))
    build(model).agrees([noise(2, 30)])

    model.graph.sparse_initializer[0].CopyFrom(sparse("w", [1], [[0, 20]], [30, 20]))
    with pytest.raises(RefusedError, match=r'(?s)the index 20 for a size of 20.*"w"'):
        build(model)


def test_annotations_and_the_order_of_nodes_do_not_matter(build):
    model = parse("""g (float[n, 3] x, bool c) => (float[7] y, float[n, 3] x, float[2] k)
        <float[2] k = {1, 2}, float[9, 9, 9] r> {
        y = If(c) <then_branch = a () => (float[1] t) { t = Neg(u) u = Exp(r) },
                   else_branch = b () => (float[5, 5] t) { t = Identity(r) }>
        r = Relu(x) }""")
    model.graph.initializer.append(numpy_helper.from_array(np.float32([3, 4]), "k"))

    def reference(x, c):
        r = np.maximum(x, 0)
        return [-np.exp(r) if c else r, x, np.float32([3, 4])]

    build(model).agrees([noise(2, 3), YES], [noise(4, 3), NO], reference=reference)
