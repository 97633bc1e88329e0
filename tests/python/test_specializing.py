"""Models whose inputs decide what is compiled, through weir.compile and InferenceSession."""

import asyncio
import os
import pickle
import queue
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx.parser
import onnxruntime
import pytest
from onnx import helper

import weir

X = np.arange(6, dtype=np.float32).reshape(2, 3)
SUM = "g (float[n, 3] x, int64[k] axes) => (float[] y) { y = ReduceSum<keepdims = 0>(x, axes) }"
SCALE = "g (float[3] w = {10, 20, 30}, float[n, 3] x) => (float[n, 3] y) { y = Mul(x, w) }"
SQUEEZE = "g (float[n, 3] x) => (float[] y) { y = Squeeze(x) }"
APPEND = """g (seq(float[]) s, optional(float[2]) o) => (seq(float[]) t, optional(float[2]) p) {
    has = OptionalHasElement(o)
    t = If(has) <
        then_branch = a () => (seq(float[]) u) {
            x = OptionalGetElement(o)
            u = SequenceInsert(s, x) },
        else_branch = b () => (seq(float[]) v) { v = Identity(s) }>
    p = Identity(o) }"""


def parse(text):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 18]> {text}')


def assert_same(got, expected):
    np.testing.assert_array_equal(got, expected, strict=True)


def described(args):
    return [(arg.name, arg.type, arg.shape) for arg in args]


def test_each_value_of_the_axes_is_compiled_once(tmp_path):
    onnx.save(parse(SUM), "sum.onnx")
    program = weir.compile("sum.onnx", cache=tmp_path / "cache")
    os.remove("sum.onnx")
    assert isinstance(program, weir.Program)
    assert [str(port) for port in program.inputs] == ["x: float32[n, 3]", "axes: int64[k]"]

    def check(axes):
        assert_same(program.run(X, axes)["y"], X.sum(tuple(axes)))
        assert_same(
            program.submit(axes=np.int64(axes), x=X[:1]).result()[0], X[:1].sum(tuple(axes))
        )

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(check, [[0], [1], [0, 1]] * 8))
    assert len(list((tmp_path / "cache").rglob("*.weir"))) == 3
    with pytest.raises(weir.UnsupportedError, match="axes"):
        program.save("sum.weir")


@pytest.mark.parametrize(
    ("arguments", "named", "words"),
    [
        ([X], {}, "'axes' is missing"),
        ([X, [0], [0]], {}, "too many"),
        ([X, [0]], {"x": X}, "given twice"),
        ([X], {"axis": [0]}, "no input 'axis'"),
        ([X, np.int32([0])], {}, "must be i64"),
        ([X, [5]], {}, "axis 5 is out of range"),
        ([X.T, [0]], {}, '"x"'),
    ],
)
def test_bad_inputs_are_named(arguments, named, words):
    with pytest.raises(weir.InvalidArgumentError, match=words):
        weir.compile(parse(SUM)).run(*arguments, **named)


def test_pins_shapes_and_exposed_defaults_make_a_program_that_can_be_saved():
    weir.compile(parse(SUM), pins={"axes": [1]}, shapes={"x": (2, None)}).save("sum.weir")
    loaded = weir.load("sum.weir")
    assert [str(port) for port in loaded.inputs] == ["x: float32[2, 3]"]
    assert_same(loaded.run(X)[0], X.sum(1))

    weir.compile(parse(SCALE), expose=["w"]).save("scale.weir")
    assert_same(weir.load("scale.weir").run(w=X[1], x=X)[0], X * X[1])
    with pytest.raises(weir.InvalidArgumentError, match='no input named "v"'):
        weir.compile(parse(SCALE), pins={"v": X})


def test_a_default_may_be_overridden():
    program = weir.compile(parse(SCALE))
    assert [port.name for port in program.inputs + program.defaults] == ["x", "w"]
    for each in program, pickle.loads(pickle.dumps(program)):
        assert_same(each.run(X)[0], X * np.float32([10, 20, 30]))
        assert_same(each.run(X, w=X[1])[0], X * X[1])
        assert_same(each.submit({"x": X, "w": X[0]}).result()[0], X * X[0])
    with pytest.raises(weir.InvalidArgumentError, match='"x"'):
        program.run(X.T)

    model = parse(SCALE).SerializeToString()
    ours, theirs = weir.InferenceSession(model), onnxruntime.InferenceSession(model)
    for method in "get_inputs", "get_overridable_initializers":
        assert described(getattr(ours, method)()) == described(getattr(theirs, method)())
    assert_same(ours.run(None, {"x": X, "w": X[1]}), theirs.run(None, {"x": X, "w": X[1]}))


def test_an_input_with_no_shape_takes_any_rank():
    model = parse("g (float[1] x) => (float[] y) { y = Transpose(x) }")
    model.graph.input[0].type.tensor_type.ClearField("shape")
    program = weir.compile(model)
    for x in X, X[0], X.reshape(1, 2, 3), X[:1]:
        assert_same(program.run(x)[0], x.T)


def test_a_run_that_breaks_an_assumption_is_compiled_for_itself():
    async def awaited(x):
        return await program.submit(x)

    program = weir.compile(parse(SQUEEZE))
    for x in X[:1], X, X[1:]:
        assert_same(program.submit(x).result(60)[0], x.squeeze())
        assert_same(asyncio.run(awaited(x))[0], x.squeeze())
        assert_same(program.run(x)[0], x.squeeze())


def test_sequences_are_lists_and_an_empty_optional_is_none():
    session = pickle.loads(pickle.dumps(weir.InferenceSession(parse(APPEND))))
    types = ["seq(tensor(float))", "optional(tensor(float))"]
    assert [arg.type for arg in session.get_inputs() + session.get_outputs()] == types * 2
    pair = X[0, :2]
    for items in [], [X[0], X[1, :1]], [X, X[0], np.float32(7)]:
        for extra in {}, {"o": None}, {"o": pair}:
            longer, echo = session.run(None, {"s": items, **extra})
            is_absent = extra.get("o") is None
            for got, expected in zip(longer, items + [pair] * (not is_absent), strict=True):
                assert_same(got, expected)
            assert echo is None if is_absent else echo.tolist() == pair.tolist()
    assert weir.compile(parse(APPEND)).submit([], None).result() == ([], None)
    with pytest.raises(weir.InvalidArgumentError, match=r'item 1 of input "s" is int64'):
        session.run(None, {"s": [X, np.int64([1])]})


@pytest.mark.parametrize("classes", [[7, 3], ["no", 'y"es']])
def test_a_classifier_gives_labels_and_dicts(classes):
    is_text = isinstance(classes[0], str)
    kind = onnx.TensorProto.STRING if is_text else onnx.TensorProto.INT64
    classifier = helper.make_node(
        "LinearClassifier",
        ["x"],
        ["label", "scores"],
        domain="ai.onnx.ml",
        coefficients=[1.0, 0, 0, 0, 0, 0.75],
        intercepts=[0.0, 0],
        **{"classlabels_strings" if is_text else "classlabels_ints": classes},
    )
    keys = {"classlabels_strings" if is_text else "classlabels_int64s": classes}
    zipped = helper.make_node("ZipMap", ["scores"], ["table"], domain="ai.onnx.ml", **keys)
    row = helper.make_map_type_proto(kind, helper.make_tensor_type_proto(1, []))
    outputs = [
        helper.make_tensor_value_info("label", kind, [None]),
        helper.make_value_info("table", helper.make_sequence_type_proto(row)),
    ]
    x = helper.make_tensor_value_info("x", 1, [None, 3])
    graph = helper.make_graph([classifier, zipped], "g", [x], outputs)
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("ai.onnx.ml", 1)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString()

    ours, theirs = weir.InferenceSession(model), onnxruntime.InferenceSession(model)
    assert described(ours.get_outputs()) == described(theirs.get_outputs())
    feeds = {"x": np.float32([[1, 0, 0], [0, 0, 1]])}
    (labels, table), expected = ours.run(None, feeds), theirs.run(None, feeds)
    assert_same(labels, expected[0])
    assert table == expected[1]


def test_variables_pass_through_a_variant():
    program = weir.compile(parse(SCALE))
    x = weir.Variable(X)
    program.enqueue(x, w=X[1], out=x)
    program.submit(x, out=x).result()
    assert_same(x.numpy(), X * X[1] * np.float32([10, 20, 30]))


def test_run_options_terminate_a_run_that_would_never_end():
    endless = """g (float[n] x, int64 trips) => (float[] y) {
        z = Loop(trips, , x) <body = b (int64 i, bool c, float[n] a) => (bool d, float[n] e) {
            d = Identity(c)
            e = Cos(a) }>
        y = Squeeze(z) }"""
    session, options = weir.InferenceSession(parse(endless)), weir.RunOptions()
    assert session.run(None, {"x": X[0], "trips": 0}, options)[0].tolist() == [0, 1, 2]
    messages = queue.SimpleQueue()
    feeds = {"x": X[0], "trips": 2**62}
    session.run_async(None, feeds, lambda *given: messages.put(given[2]), None, options)
    options.terminate = True
    assert "cancelled" in messages.get(timeout=60)
    with pytest.raises(weir.CancelledError):
        session.run(None, feeds, options)
