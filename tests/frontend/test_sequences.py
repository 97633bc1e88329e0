"""Sequences and optionals, as lists and packed, against ONNX Runtime."""

import functools
import itertools

import numpy as np
import pytest
from control_models import Compiled, RefusedError, ints, noise, parse, scalar

RAGGED = [noise(2, 3), noise(0, 4), noise(1, 1), noise(4, 2)]


@pytest.fixture
def build(tmp_path):
    return functools.partial(Compiled, tmp_path)


def test_a_fed_sequence_is_read_and_changed_at_fed_positions(build):
    model = build("""g (seq(float[?, ?]) s, float[a, b] x, int64 i) =>
        (float[?, ?] at, seq(float[?, ?]) more, seq(float[?, ?]) less, seq(float[?, ?]) popped,
         int64 n) {
        at = SequenceAt(s, i)
        more = SequenceInsert(s, x, i)
        less = SequenceErase(s, i)
        popped = SequenceErase(more)
        n = SequenceLength(less) }""")
    model.agrees(
        *([RAGGED[:n], noise(3, 2), scalar(i)] for n in (1, 4) for i in range(-n, n)),
    )
    for i in (4, -5, 2**63 - 1, -(2**63)):
        with pytest.raises(RefusedError, match="outside the sequence"):
            model(RAGGED, noise(3, 2), scalar(i))


def test_a_list_is_read_and_changed_at_fed_positions(build):
    build("""g (float[n, 2] a, float[3, 2] b, int32 i) =>
        (float[?, 2] at, float[?, 2] same, float[?, 2] joined) {
        ragged = SequenceConstruct(a, b, a)
        at = SequenceAt(ragged, i)
        c = Neg(a)
        even = SequenceConstruct(a, c, c)
        same = SequenceAt(even, i)
        less = SequenceErase(ragged, i)
        more = SequenceInsert(less, c, i)
        joined = ConcatFromSequence<axis = 0>(more) }""").agrees(
        *([noise(n, 2), noise(3, 2), np.array(i, np.int32)] for n in (0, 4) for i in range(-2, 3))
    )


def test_a_sequence_holds_tensors_of_different_ranks(build):
    model = build("""g (seq(float[?]) s, float[2, 3] x, float y, int64 i) =>
        (seq(float[]) all, float[] at) {
        t = SequenceInsert(s, x)
        all = SequenceInsert(t, y)
        at = SequenceAt(all, i) }""")
    model.agrees(
        [[], noise(2, 3), noise(), scalar(0)], [[noise(4)], noise(2, 3), noise(), scalar(1)]
    )
    with pytest.raises(RefusedError, match="fewer than 2 axes"):
        model([noise(4)], noise(2, 3), noise(), scalar(0))


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_a_fed_sequence_is_joined(build, axis):
    def pieces(*sizes):
        shapes = [[2, 3, 4] for _ in sizes]
        for shape, size in zip(shapes, sizes, strict=True):
            shape[axis] = size
        return [[noise(*shape) + i for i, shape in enumerate(shapes)]]

    text = "g (seq(float[?, ?, ?]) s) => (float[] y) {{ y = ConcatFromSequence<{}>(s) }}"
    joined = build(text.format(f"axis = {axis}"))
    joined.agrees(pieces(2), pieces(1, 3, 2), pieces(0, 2, 0, 0, 5, 0), pieces(0))
    stacked = build(text.format(f"axis = {axis}, new_axis = 1")).agrees(pieces(2), pieces(3, 3, 3))
    with pytest.raises(RefusedError, match="has the sizes 2 and 3"):
        stacked(*pieces(2, 3))
    with pytest.raises(RefusedError, match="the sequence is empty"):
        joined([])


@pytest.mark.parametrize("shape", ["a, b, c", "2, 7, 3"])
def test_splits_of_every_kind(build, shape):
    build(f"""g (float[{shape}] x, int64 size, int64[k] sizes) =>
        (seq(float[]) kept, seq(float[]) dropped, seq(float[]) threes, seq(float[]) even,
         seq(float[]) given, float[] again) <int64 three = {{3}}> {{
        kept = SplitToSequence<axis = 1>(x)
        dropped = SplitToSequence<axis = -1, keepdims = 0>(x)
        threes = SplitToSequence<axis = 1>(x, three)
        even = SplitToSequence<axis = 1>(x, size)
        given = SplitToSequence<axis = 1>(x, sizes)
        again = ConcatFromSequence<axis = 0>(dropped) }}""").agrees(
        [noise(2, 7, 3), scalar(2), ints(7)],
        [noise(2, 7, 3), scalar(9), ints(0, 3, 0, 4, 0)],
        [noise(2, 7, 3), scalar(1), ints(5, 1, 1)],
    )


def test_a_split_of_one_may_drop_the_axis_as_pytorch_expects(build):
    build("""g (float[a, b] x) => (seq(float[]) y) <int64 one = {1}>
        { y = SplitToSequence<axis = 1, keepdims = 0>(x, one) }""").agrees([noise(2, 3)])


def test_a_table_of_shapes_that_does_not_fit_its_data_is_refused(build):
    program = build("""g (seq(float[?, ?]) s) => (float[] y) <int64 i = {0}>
        { y = SequenceAt(s, i) }""")
    for rows in ([[2, 3]], [[-2, -2]], [[2**62, 4], [2, 2]], [[2**32, 2**32], [4, 1]]):
        with pytest.raises(RefusedError, match=r"shapes|size"):
            program.run({"s": noise(4), "s#shapes": np.array(rows)})


def test_maps_over_fed_and_listed_sequences(build):
    body = """<body = f (float[] a, float[] b, float[] c) => (float[] sum, int64[] shape) {
        ab = Mul(a, b) abc = Add(ab, c) sum = Add(abc, k) shape = Shape(a) }>"""
    build(f"""g (seq(float[?, ?]) s, float k, float[1] c) => (seq(float[]) y, seq(int64[]) z)
        {{ y, z = SequenceMap{body}(s, s, c) }}""").agrees(
        *([RAGGED[:n], noise(), noise(1)] for n in (0, 1, 4))
    )
    listed = build(f"""g (float[n] x, float[2, n] w, float k) => (seq(float[]) y, seq(int64[]) z)
        {{ s = SequenceConstruct(x, w) y, z = SequenceMap{body}(s, s, x) }}""")
    listed.agrees([noise(3), noise(2, 3), noise()])


APPEND_ROWS = """g (float[{rows}, 3] x, bool go) => (float[] y) <int64 zero = {{0}}> {{
    rows = SplitToSequence<keepdims = 0>(x)
    n = SequenceLength(rows)
    none = SequenceEmpty()
    yes = Constant<value = bool {{1}}>()
    all = Loop(n, yes, none) <body = f (int64 i, bool c, seq(float[]) s) =>
        (bool d, seq(float[]) u) {{
        row = SequenceAt(rows, i)
        twice = Add(row, row)
        t = SequenceInsert(s, row)
        u = SequenceInsert(t, twice)
        d = Identity(c) }}>
    y = ConcatFromSequence<axis = 1, new_axis = 1>(all) }}"""


def test_a_short_loop_over_a_list_folds_away(build):
    model = build(APPEND_ROWS.format(rows=4)).agrees([noise(4, 3), scalar(True)])
    assert not model.has_loop


@pytest.mark.parametrize(("rows", "sizes"), [("n", (1, 6)), (100, (100,)), (2000, (2000,))])
def test_a_loop_that_only_appends_carries_nothing(build, rows, sizes):
    model = build(APPEND_ROWS.format(rows=rows))
    model.agrees(*([noise(n, 3), scalar(True)] for n in sizes))
    assert model.has_loop


def test_a_loop_appends_ragged_tensors_and_only_sometimes(build):
    build("""g (float[n] x, int64 m, seq(float[?]) first) => (seq(float[]) all, seq(float[]) odd)
        <int64[1] zero = {0}, int64 two = {2}, bool yes = {1}> {
        none = SequenceEmpty()
        all, odd = Loop(m, yes, first, none) <body = f (int64 i, bool c, seq(float[]) s,
            seq(float[]) t) => (bool c, seq(float[]) s2, seq(float[]) t2) {
            end = Unsqueeze(i, zero)
            head = Slice(x, zero, end)
            s2 = SequenceInsert(s, head)
            rest = Mod(i, two)
            is_odd = Cast<to = 9>(rest)
            t2 = If(is_odd) <then_branch = a () => (seq(float[]) r) { r = SequenceInsert(t, x) },
                             else_branch = b () => (seq(float[]) r) { r = Identity(t) }> }> }
        """).agrees(
        *([noise(3), scalar(m), first] for m in (0, 1, 6) for first in ([], [noise(2), noise(5)]))
    )


def test_a_loop_reads_the_sequences_that_it_carries(build):
    build("""g (float[n] x, int64 m) => (seq(float[]) series, seq(float[]) pair)
        <int64 last = {-1}, int64 before = {-2}, int64 zero = {0}, bool yes = {1}> {
        ones = Exp(x)
        start = SequenceConstruct(x, ones)
        series, pair = Loop(m, yes, start, start) <body = f (int64 i, bool c, seq(float[]) s,
            seq(float[]) p) => (bool c, seq(float[]) s2, seq(float[]) p3) {
            a = SequenceAt(s, last)
            b = SequenceAt(s, before)
            sum = Add(a, b)
            s2 = SequenceInsert(s, sum)
            oldest = SequenceAt(p, zero)
            longer = Concat<axis = 0>(oldest, sum)
            p2 = SequenceErase(p, zero)
            p3 = SequenceInsert(p2, longer) }> }""").agrees(
        *([noise(n), scalar(m)] for n in (0, 3) for m in (0, 1, 5))
    )


def test_branches_give_sequences_and_optionals(build):
    build("""g (float[n] x, bool c) => (seq(float[]) same, seq(float[]) other,
                                        optional(float[]) o, optional(seq(float[])) os) {
        same, other, o, os = If(c) <
            then_branch = a () => (seq(float[]) p, seq(float[]) q, optional(float[]) r,
                                   optional(seq(float[])) s) {
                y = Concat<axis = 0>(x, x)
                p = SequenceConstruct(x, y)
                q = SequenceEmpty()
                r = Optional(y)
                s = Optional<type = seq(float[])>() },
            else_branch = b () => (seq(float[]) p, seq(float[]) q, optional(float[]) r,
                                   optional(seq(float[])) s) {
                p = SequenceConstruct(x, x)
                places = NonZero(x)
                y = Cast<to = 1>(places)
                q = SequenceConstruct(y)
                r = Optional<type = float[]>()
                s = Optional(p) }> }""").agrees(
        *([noise(n), scalar(c)] for n in (1, 4) for c in (False, True))
    )


def test_optional_inputs_pass_through_functions_and_loops(build):
    model = build("""g (optional(float[n]) bias, float[n] x, int64 m) => (float[] y, float[] z)
        <bool yes = {1}> {
        y = own.plus(x, bias)
        last = Loop(m, yes, bias) <body = f (int64 i, bool c, optional(float[]) o) =>
            (bool c, optional(float[]) o2) { sum = own.plus(x, o) o2 = Optional(sum) }>
        z = OptionalGetElement(last) }
        <domain: "own", opset_import: ["": 18]> plus (x, o) => (y) {
        has = OptionalHasElement(o)
        y = If(has) <then_branch = a () => (float[] r) { b = OptionalGetElement(o) r = Add(x, b) },
                     else_branch = b () => (float[] r) { r = Identity(x) }> }""")

    def reference(bias, x, m):
        bias = 0 if bias is None else bias
        return [x + bias, (m * x + bias).astype(np.float32)]

    cases = itertools.product((None, noise(3) + 1), [noise(3)], (scalar(1), scalar(3)))
    model.agrees(*cases, [noise(3), noise(3), scalar(0)], reference=reference)
    with pytest.raises(RefusedError, match="an optional has no element"):
        model(None, noise(3), scalar(0))


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("s = SequenceConstruct(x) y = Relu(s)", "input 0 is a sequence, but must be a tensor"),
        ("y = SequenceAt(x, i)", "input 0 is a tensor, but must be a sequence"),
        ("s = SequenceConstruct(x, i) y = SequenceAt(s, i)", "cannot hold both f32 and i64"),
        ("s = SequenceEmpty() y = SequenceAt(s, i)", "the sequence is empty"),
        ("s = SequenceEmpty() t = SequenceErase(s) y = SequenceAt(t, i)", "outside the sequence"),
        ("o = Optional<type = float[]>() y = OptionalGetElement(o)", "has no element"),
    ],
)
def test_misuse_is_named(build, nodes, message):
    with pytest.raises(RefusedError, match=message):
        build(parse(f"g (float[2] x, int64 i) => (float[] y) {{ {nodes} }}"))
