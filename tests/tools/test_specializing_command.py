"""Inputs that decide what is compiled: as the command finds them, and as its flags fix them."""

import json

import numpy as np
import onnx
import onnx.parser
import pytest
from onnx import numpy_helper

from command import assert_same, call, noise, refused, run, save_data_set, save_identity, weir

X = noise(2, 3)
SUM = "g (float[n, 3] x, int64[k] axes) => (float[] y) { y = ReduceMax<keepdims = 0>(x, axes) }"
SCALE = "g (float[3] w = {10, 20, 30}, float[n, 3] x) => (float[n, 3] y) { y = Mul(x, w) }"
ECHO = """g (seq(float[?]) s, optional(float[2]) o) => (seq(float[?]) t, optional(float[2]) p) {
    t = Identity(s)
    p = Identity(o) }"""


@pytest.fixture(autouse=True)
def x_file(in_empty_folder):
    np.save("x.npy", X)


def save(text):
    onnx.save(
        onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 18]> {text}'), "model.onnx"
    )


def test_run_test_and_bench_specialise():
    save(SUM)
    for number, axes in enumerate([(0,), (1,), (0, 1)]):
        save_data_set(f"test_data_set_{number}", [X, np.int64(axes)], [np.array(X.max(axes))])
    assert "1 passed" in weir("test", ".")
    assert_same(run(".", "--inputs", "test_data_set_1")["y"], X.max(1))
    report = json.loads(weir("bench", ".", "--runs", "1", "--json"))
    assert [given["name"] for given in report["inputs"]] == ["x"]


def test_a_broken_assumption_is_compiled_again_but_not_ahead_of_time():
    save("g (float[n, 3] x) => (float[] y) { y = Squeeze(x) }")
    np.save("row.npy", X[:1])
    assert_same(run("model.onnx", "--inputs", "row.npy")["y"], X[0])
    weir("bench", "model.onnx", "--inputs", "row.npy", "--runs", "1")
    weir("compile", "model.onnx", "-o", "any.weir")
    refused("run any.weir --inputs row.npy", "--shape")
    weir("compile", "model.onnx", "-o", "row.weir", "--shape", "1x3")
    assert_same(run("row.weir", "--inputs", "row.npy")["y"], X[0])


@pytest.mark.parametrize("value", ["1", "-1", " [ 1, ] ", "(1,)", "axes.npy", "all.npz"])
def test_a_pin_is_numbers_or_a_file(value):
    save(SUM)
    np.save("axes.npy", np.int64([1]))
    np.savez("all.npz", x=X, axes=np.int64([1]))
    weir("compile", "model.onnx", "-o", "model.weir", "--pin", f"axes={value}")
    assert_same(run("model.weir", "--inputs", "x.npy")["y"], X.max(1))


@pytest.mark.parametrize(
    ("text", "array"),
    [
        ("18446744073709551615", np.uint64(2**64 - 1)),
        ("true,False,1", np.array([True, False, True])),
        ("[[0.5, -inf], [1e3, 2]]", np.float16([[0.5, -np.inf], [1000, 2]])),
        ("[]", np.int64([])),
    ],
)
def test_a_pin_takes_the_type_of_its_input(text, array):
    save_identity(array)
    assert_same(run("model.onnx", "--pin", f"x={text}")["y"], array)


@pytest.mark.parametrize("shape", ["x=rows,3", "x=(rows, ?)", "x=f32[rows, -1]"])
def test_a_shape_may_name_sizes(shape):
    save(SCALE)
    refused(
        ["run", "model.onnx", "--inputs", "x.npy", "--shape", shape, "--dim", "rows=5"],
        "the model takes f32[5, 3]",
    )


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("", "--shape axes="),
        ("--shape axes=1", "--pin axes="),
        ("--pin axis=1", 'did you mean "axes"'),
        ("--pin 1", "must name one"),
        ("--pin axes=1.5", '"1.5" is not a value of type i64'),
        ("--pin axes=9223372036854775808", "not a value of type i64"),
        ("--pin axes=[1", "closing bracket"),
        ("--pin axes=[1]]", "follows the end"),
        ("--pin axes=[[1],[0,1]]", "differ in length"),
        ("--pin axes=[[1],0]", "one depth"),
        ("--pin axes=" + "[" * 99, "more than 16 axes"),
        ("--pin axes=x.npy", "i64"),
        ("--pin axes=none.npy", "none.npy"),
        ("--pin axes=1 --pin axes=0", "already has"),
        ("--shape x=1,,3", "not a size"),
        ("--shape x=" + "1," * 20, "more than 16 axes"),
        ("--shape x=i32[1,3]", "type cannot change"),
        ("--expose y", 'no input "y"'),
    ],
)
def test_bad_flags(flags, words):
    save(SUM)
    refused(f"compile model.onnx -o model.weir {flags}", words)


def test_a_default_is_overridden_in_a_run_and_exposed_ahead_of_time():
    save(SCALE)
    np.savez("both.npz", x=X, w=X[0])
    usual = X * np.float32([10, 20, 30])
    save_data_set("test_data_set_0", [X], [usual])
    save_data_set("test_data_set_1", [X[0], X], [X * X[0]])
    save_data_set("test_data_set_2", {"x": X, "w": X[1]}, [X * X[1]])
    assert "1 passed" in weir("test", ".")
    assert_same(run("model.onnx", "--inputs", "x.npy")["y"], usual)

    weir("compile", "model.onnx", "-o", "model.weir", "--expose", "w")
    assert_same(run("model.weir", "--inputs", "both.npz")["y"], X * X[0])
    refused("run model.weir --inputs both.npz --pin w=1,2,3", "already compiled", "--pin")


def save_values(folder, side, items, optional):
    folder.mkdir(exist_ok=True)
    messages = numpy_helper.from_list(items, dtype=1), numpy_helper.from_optional(optional, dtype=1)
    for index, message in enumerate(messages):
        (folder / f"{side}_{index}.pb").write_bytes(message.SerializeToString())


def test_sequences_and_optionals(tmp_path):
    save(ECHO)
    items, pair = [X[0], X[1, :1]], X[0, :2]
    for number, values in enumerate([(items, pair), ([], None)]):
        for side in "input", "output":
            save_values(tmp_path / f"test_data_set_{number}", side, *values)
    assert "1 passed" in weir("test", ".")
    summary = weir("run", "model.onnx", "--input", "s=test_data_set_0/input_0.pb")
    for line in "t: a sequence of 2 tensors", "t[1]: f32[1]", "p: no value":
        assert line in summary
    outputs = run(".")
    assert outputs["t#shapes"].tolist() == [[3], [1]] and outputs["p#present"]

    for expected, words in [
        ((items[:1], pair), "got 2 tensors, expected 1 tensor"),
        (([X[0], X[1, 1:2]], pair), "in tensor 1 of the sequence"),
        ((items, None), "got 1 tensor, expected no value"),
    ]:
        save_values(tmp_path / "test_data_set_0", "output", *expected)
        result = call("test", ".")
        assert result.returncode == 1 and words in result.stdout

    onnx.save_tensor(numpy_helper.from_array(X), "x.pb")
    refused("run model.onnx --input s=x.pb", "ONNX sequence", "x.pb")
