"""`weir debug` names the node at fault and no other, and `--tap` gives any tensor."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper

from command import (
    assert_same,
    call,
    node,
    noise,
    port,
    refused,
    run,
    save_lookup,
    save_model,
    weir,
)

HOSTILE = '../</script>"\n\x1b[2J'


def debug(*arguments, fault):
    result = call("debug", "model.onnx", "--inputs", "in.npz", "--format=json", *arguments)
    assert result.returncode == (fault != "none"), result.stdout + result.stderr
    found = json.loads(result.stdout)
    assert found["fault"] == fault, found["text"]
    return found


def blames(found, name):
    assert found["origin"].startswith(f'node "{name}" ('), found["text"]


def failure_of_case():
    result = call("test", "case")
    assert result.returncode == 1, result.stdout + result.stderr
    return result.stdout


def reference_values(inputs, path="model.onnx"):
    """Every tensor of the main graph, from ONNX Runtime."""
    model = onnx.load(path)
    names = [name for n in model.graph.node for name in n.output]
    model.graph.ClearField("output")
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return dict(zip(names, session.run(names, inputs), strict=True))


def save_network(**changes):
    """A residual block and a classifier, whose inner sizes are expressions. Writes in.npz."""
    weights = {
        "w1": noise(16, 3, 3, 3, seed=1) / 4,
        "w2": noise(16, 16, 3, 3, seed=2) / 8,
        "w3": noise(16, 5, seed=3),
        "scale": noise(16, seed=4),
        "shift": noise(16, seed=5),
        "mean": noise(16, seed=6),
        "variance": noise(16, seed=7) ** 2 + 1,
    }
    for name, (index, value) in changes.items():
        weights[name][index] = value
    statistics = ["scale", "shift", "mean", "variance"]
    nodes = [
        node("Conv", ["x", "w1"], "a", name="stem", strides=[2, 2]),
        node("Relu", ["a"], "b", name="stem_relu"),
        node("Conv", ["b", "w2"], "c", name="inner", pads=[1] * 4),
        node("BatchNormalization", ["c", *statistics], "d", name="norm"),
        node("Add", ["d", "b"], "e", name="join"),
        node("ReduceMean", ["e"], "f", name="pool", axes=[2, 3], keepdims=0),
        node("MatMul", ["f", "w3"], "g", name="dense"),
        node("Softmax", ["g"], "y", name="softmax"),
    ]
    save_model(nodes, [port("x", ["n", 3, "h", "w"])], [port("y", ["n", 5])], weights)
    inputs = {"x": noise(2, 3, 11, 13)}
    np.savez("in.npz", **inputs)
    return inputs


def save_chain(nodes, x, weights=None, dtype=np.float32):
    output = helper.make_value_info("y", port("y", None, dtype).type)
    save_model(nodes, [port("x", x.shape, x.dtype)], [output], weights)
    np.savez("in.npz", x=x)


# ---- Taps --------------------------------------------------------------------------------------


def test_every_tensor_can_be_tapped():
    inputs = save_network()
    expected = reference_values(inputs) | inputs | {"w3": noise(16, 5, seed=3)}
    got = run("model.onnx", "--inputs", "in.npz", *(f"--tap={name}" for name in [*expected, "a"]))
    assert list(got) == ["y", *"abcdefg", "x", "w3"]
    for name, value in expected.items():
        np.testing.assert_allclose(got[name], value, rtol=1e-4, atol=1e-5)


def test_a_tap_is_compiled_into_a_file():
    inputs = save_network()
    weir("compile", "model.onnx", "--tap", "b", "-o", "model.weir")
    got = run("model.weir", "--inputs", "in.npz")
    np.testing.assert_allclose(got["b"], reference_values(inputs)["b"], atol=1e-5)
    refused("run model.weir --inputs in.npz --tap a", "already compiled, so --tap")


def test_ir_text_is_tapped_by_the_last_meaning_of_a_name():
    Path("m.txt").write_text("weir 1 input x: f32[n] t = neg(x) t = add(t, 1) output y = mul(t, t)")
    np.savez("in.npz", x=np.float32([3, 5]))
    assert_same(run("m.txt", "--inputs", "in.npz", "--tap", "t")["t"], np.float32([-2, -4]))


def test_mxnet_is_tapped_and_debugged_by_its_output_names():
    nodes = [
        {"op": "null", "name": "data", "inputs": []},
        {"op": "negative", "name": "flip", "inputs": [[0, 0, 0]]},
        {"op": "log", "name": "log0", "inputs": [[1, 0, 0]]},
        {"op": "exp", "name": "exp0", "inputs": [[2, 0, 0]]},
    ]
    symbol = {"nodes": nodes, "arg_nodes": [0], "heads": [[3, 0, 0]]}
    Path("m-symbol.json").write_text(json.dumps(symbol))
    np.savez("in.npz", data=np.float32([[-1, 2]]))
    given = "m-symbol.json", "--inputs", "in.npz"
    assert_same(run(*given, "--tap", "flip_output")["flip_output"], np.float32([[1, -2]]))
    assert call("debug", *given).stdout.startswith('node "log0" (log) is the first to give NaN')


def save_countdown(start):
    """Each iteration takes 1 from `left`, and while that is under 2 adds its root to a sum."""
    scalar = [port(name, []) for name in ("left", "sum", "left2", "sum2", "root", "same")]
    then = helper.make_graph([node("Sqrt", ["left2"], "root", name="root")], "t", [], scalar[4:5])
    otherwise = helper.make_graph([node("Neg", ["left2"], "same")], "e", [], scalar[5:])
    steps = [
        node("Identity", ["go"], "go2"),
        node("Sub", ["left", "one"], "left2", name="count"),
        node("Less", ["left2", "two"], "is_low"),
        node("If", ["is_low"], "term", name="choose", then_branch=then, else_branch=otherwise),
        node("Add", ["sum", "term"], "sum2", name="total"),
    ]
    flags = [port(name, [], bool) for name in ("go", "go2")]
    ports = [port("i", [], np.int64), flags[0], *scalar[:2]], [flags[1], *scalar[2:4]]
    body = helper.make_graph(steps, "body", *ports)
    loop = helper.make_node("Loop", ["n", "", "x", "x"], ["end", "y"], name="repeat", body=body)
    weights = {"one": np.float32(1), "two": np.float32(2)}
    save_model([loop], [port("x", []), port("n", [], np.int64)], [port("y", [])], weights)
    np.savez("in.npz", x=np.float32(start), n=np.int64(6))


@pytest.mark.parametrize(
    ("name", "phrase"),
    [
        ("varianc", 'no tensor named "varianc"; did you mean "variance"?'),
        ("vairance", 'did you mean "variance"?'),
        ("w", '3 names contain it: "w1", "w2", "w3"'),
        ("stem_relu", 'that is a node, which gives "b"'),
        (HOSTILE, r"\x0a\x1b[2J"),
    ],
)
def test_a_missing_tap_gets_advice(name, phrase):
    save_network()
    refused(["run", "model.onnx", "--inputs", "in.npz", "--tap", name], phrase)


def test_a_tap_with_no_one_value_is_refused():
    save_countdown(9)
    refused("run model.onnx --inputs in.npz --tap sum2", "inside a branch, loop", 'node "total"')
    nodes = [node("SplitToSequence", ["x"], "s"), node("ConcatFromSequence", ["s"], "y", axis=0)]
    save_chain(nodes, noise(2, 3))
    refused("run model.onnx --inputs in.npz --tap s", "it is a sequence")


# ---- Faults ------------------------------------------------------------------------------------


@pytest.mark.parametrize(
    ("weight", "index", "culprit", "place"),
    [
        ("w1", (3, 0, 1, 1), "stem", "[:, 3, :, :]"),
        ("w2", (7, 2, 0, 0), "inner", "[:, 7, "),
        ("mean", 9, "norm", "[:, 9, :, :]"),
        ("w3", (4, 2), "dense", "[:, 2]"),
    ],
)
def test_a_wrong_weight_is_traced_to_its_node(weight, index, culprit, place):
    np.savez("right.npz", **reference_values(save_network()))
    debug("--reference", "right.npz", fault="none")
    save_network(**{weight: (index, 3)})
    found = debug("--reference", "right.npz", "--cut", "case", fault="reference")
    blames(found, culprit)
    assert f"within {place}" in found["text"] and f'weight "{weight}"' in found["text"]
    assert "wrong; the worst is at" in failure_of_case()
    assert len(weir("inspect", "case", "--stage", "imported").splitlines()) < 30


def test_a_case_passes_on_the_right_values():
    """What is cut out computes just what its node does."""
    right = reference_values(save_network())
    np.savez("wrong.npz", **{**right, "c": right["c"] + 1})
    blames(debug("--reference", "wrong.npz", "--cut", "case", fault="reference"), "inner")
    got = run("case", "--inputs", "case/test_data_set_0")
    np.testing.assert_allclose(got["c"], right["c"], atol=1e-5)


def test_few_references_narrow_it_to_the_nodes_between_them():
    right = reference_values(save_network())
    Path("right").mkdir()
    np.save("right/b.npy", right["b"])
    np.save("right/f.npy", right["f"].astype(np.float64))
    np.save("right/elsewhere.npy", right["f"])
    save_network(w2=((0, 0, 1, 1), 5))
    text = debug("--reference", "right", "--cut", "case", fault="reference")["text"]
    assert "any of 4 nodes" in text and '"inner"' in text and '"stem"' not in text
    assert "1 of the 3 references name no tensor" in text
    assert "wrong; the worst is at" in failure_of_case()


def test_a_data_set_gives_its_expected_outputs():
    inputs = save_network()
    Path("m/test_data_set_0").mkdir(parents=True)
    for name, array in ("input", inputs["x"]), ("output", reference_values(inputs)["y"]):
        onnx.save_tensor(onnx.numpy_helper.from_array(array), f"m/test_data_set_0/{name}_0.pb")
    shutil.copy("model.onnx", "m")
    assert "from the references" in weir("debug", "m")
    save_network(w3=((0, 0), 9))
    shutil.copy("model.onnx", "m")
    assert "departs from the reference" in call("debug", "m").stdout


@pytest.mark.parametrize(
    ("change", "culprit", "phrase"),
    [
        ({"w2": ((7, 2, 0, 0), np.nan)}, "inner", "but 1 NaN"),
        ({"w3": ((1, 1), np.nan)}, "dense", 'weight "w3"'),
        ({"variance": (5, -2)}, "norm", "within [:, 5, :, :]"),
        ({"shift": (5, np.inf)}, "softmax", 'infinite since node "norm"'),
    ],
)
@pytest.mark.parametrize("has_references", [False, True])
def test_a_nan_is_traced_to_its_node(change, culprit, phrase, has_references):
    np.savez("right.npz", y=reference_values(save_network())["y"])
    save_network(**change)
    found = debug("--cut", "case", *["--reference", "right.npz"] * has_references, fault="nan")
    blames(found, culprit)
    assert phrase in found["text"]
    assert "got nan, expected 0" in failure_of_case()


def test_a_nan_among_constants_is_traced_to_the_node_that_made_it():
    nodes = [node("Log", ["w"], "l", name="early"), node("Add", ["x", "l"], "y", name="late")]
    save_chain(nodes, noise(3, 2), {"w": np.float32([1, -1])})
    blames(debug(fault="nan"), "early")


def test_a_harmless_nan_does_not_hide_the_one_that_spreads():
    nodes = [
        node("Log", ["x"], "l", name="harmless"),
        node("IsNaN", ["l"], "bad"),
        node("Where", ["bad", "x", "l"], "clean"),
    ]
    save_chain([*nodes, node("Neg", ["clean"], "y")], np.float32([2, -1]))
    assert 'NaN in node "harmless"' in debug(fault="none")["text"]
    save_chain([*nodes, node("Sqrt", ["clean"], "y", name="harmful")], np.float32([2, -1]))
    blames(debug(fault="nan"), "harmful")


def test_a_nan_is_followed_into_a_loop_and_a_branch():
    save_countdown(9)
    debug(fault="none")
    save_countdown(3.5)
    found = debug("--cut", "case", fault="nan")
    blames(found, "root")
    assert 'in the then branch of node "choose"' in found["text"]
    assert 'in iteration 3 of node "repeat"' in found["text"]
    assert_same(run("case")["root"], np.float32(np.nan))


def test_an_error_is_cut_out():
    save_lookup(5)
    np.savez("in.npz", ids=np.int64([[1, 7]]))
    found = debug("--cut", "case", fault="error")
    blames(found, "embedding")
    assert "index 7 is out of range" in found["text"] and "from 1 to 7" in found["text"]
    assert "index 7 is out of range" in failure_of_case()


def test_sizes_that_do_not_fit_are_traced_to_their_node():
    nodes = [node("Relu", ["x"], "r"), node("MatMul", ["r", "w"], "y", name="dense")]
    save_model(nodes, [port("x", ["n", "k"])], [port("y", None)], {"w": noise(4, 2)})
    np.savez("in.npz", x=noise(2, 3))
    blames(debug(fault="error"), "dense")


def test_small_errors_that_add_up_are_told_from_one_that_does_not():
    nodes = [node("Mul", [f"t{i}", f"w{i}"], f"t{i + 1}", name=f"m{i}") for i in range(6)]
    nodes = [node("Identity", ["x"], "t0"), *nodes, node("Identity", ["t6"], "y")]
    x = noise(50)
    save_chain(nodes, x, {f"w{i}": np.float32([1.5]) for i in range(6)})
    np.savez("right.npz", **reference_values({"x": x}))
    errors = [3e-5, 3e-5, 3e-5, 9e-5, 3e-5, 3e-5]
    save_chain(nodes, x, {f"w{i}": np.float32([1.5 * (1 + e)]) for i, e in enumerate(errors)})
    found = debug("--reference", "right.npz", fault="reference")
    blames(found, "m3")
    assert "add up" in found["text"]


# ---- No false alarm ----------------------------------------------------------------------------


@pytest.mark.parametrize("level", [-np.inf, np.finfo(np.float32).min, -1e4])
def test_a_mask_is_no_fault_and_hides_none(level):
    nodes = [node("Add", ["x", "mask"], "masked", name="mask"), node("Softmax", ["masked"], "y")]
    mask = np.triu(np.full((8, 8), level, np.float32), 1)
    save_chain(nodes, noise(8, 8), {"mask": mask})
    np.savez("right.npz", **reference_values({"x": noise(8, 8)}))
    debug("--reference", "right.npz", fault="none")
    mask[5, 2] = 0.01
    save_chain(nodes, noise(8, 8), {"mask": mask})
    blames(debug("--reference", "right.npz", fault="reference"), "mask")


def test_a_sum_that_cancels_is_no_fault_unless_a_tolerance_says_so():
    x = noise(1000)
    x = np.float32(x - x.astype(np.float64).mean())
    save_chain([node("ReduceSum", ["x"], "y", name="sum")], x)
    assert "rounding explains" in debug(fault="none")["text"]
    blames(debug("--scale-tol", "1e-4", "--cut", "case", fault="evaluator"), "sum")
    assert "1 of 1 element wrong" in failure_of_case()


def test_a_reference_that_rounds_the_other_way_is_no_fault():
    x = noise(64, 64) * 30
    x[0, :8] = (np.arange(8) + 0.5) * 0.7
    nodes = [node("QuantizeLinear", ["x", "scale", "zero"], "y", name="quantize")]
    save_chain(nodes, x, {"scale": np.float32(0.7), "zero": np.int8(0)}, np.int8)
    nudged = reference_values({"x": np.nextafter(x, np.float32(np.inf)) * np.float32(1 + 2e-7)})
    assert (nudged["y"] != reference_values({"x": x})["y"]).any()
    np.savez("right.npz", **nudged)
    debug("--reference", "right.npz", fault="none")
    np.savez("wrong.npz", y=nudged["y"] - (nudged["y"] > 0).astype(np.int8))
    blames(debug("--reference", "wrong.npz", fault="reference"), "quantize")


def test_subnormals_and_long_chains_of_constants_are_no_fault():
    save_chain([node("MatMul", ["x", "w"], "y")], noise(4, 8) * 1e-42, {"w": noise(8, 8)})
    assert "rounding explains" not in debug(fault="none")["text"]
    nodes = [node("Sin", [f"c{i}"], f"c{i + 1}") for i in range(80)]
    save_chain([*nodes, node("Add", ["x", "c80"], "y")], noise(300), {"c0": noise(300)})
    np.savez("right.npz", **reference_values({"x": noise(300)}))
    debug("--reference", "right.npz", fault="none")


def test_an_input_that_gives_axes_is_compiled_in():
    nodes = [node("Neg", ["x"], "n"), node("ReduceSum", ["n", "axes"], "s", keepdims=0)]
    nodes += [node("Unsqueeze", ["s", "axes"], "u"), node("Sqrt", ["u"], "y", name="root")]
    save_model(nodes, [port("x", [2, 3]), port("axes", [1], np.int64)], [port("y", None)])
    np.savez("in.npz", x=np.ones((2, 3), np.float32), axes=np.int64([1]))
    assert_same(run("model.onnx", "--inputs", "in.npz", "--tap", "s")["s"], np.float32([-3, -3]))
    blames(debug(fault="nan"), "root")


def test_a_case_keeps_elements_of_under_a_byte():
    Path("model.onnx").write_text(
        "weir 1 input x: f32[5] codes = cast(x, i4) output y = sqrt(cast(codes, f32))"
    )
    np.savez("in.npz", x=np.float32([1, 4, -3, 0, 7]))
    debug("--cut", "case", fault="nan")
    np.testing.assert_allclose(run("case")["y"], [1, 2, np.nan, 0, 7**0.5], rtol=1e-6)


def test_random_nodes_and_sizes_from_data_are_no_fault():
    nodes = [
        node("NonZero", ["x"], "places"),
        node("Cast", ["places"], "real", to=onnx.TensorProto.FLOAT),
        node("Concat", ["real", "real"], "twice", axis=1),
    ]
    x = np.maximum(noise(4, 5), 0)
    save_chain([*nodes, node("Exp", ["twice"], "y")], x)
    np.savez("right.npz", **reference_values({"x": x}))
    debug("--reference", "right.npz", fault="none")
    save_chain([*nodes, node("RandomUniformLike", ["twice"], "y")], x)
    assert "Random nodes" in debug(fault="none")["text"]


# ---- Names and files ---------------------------------------------------------------------------


def test_hostile_names_stay_text():
    save_chain([node("Neg", ["x"], HOSTILE), node("Log", [HOSTILE], "y", name=HOSTILE)], noise(9))
    raw = Path("model.onnx").read_bytes()
    Path("model.onnx").write_bytes(raw.replace(b"script", b"scr\xffpt"))
    text = call("debug", "model.onnx", "--inputs", "in.npz", "--cut", "case").stdout
    assert text.startswith(r'node "../</scr\xffpt>"\x0a\x1b[2J" (Log') and "\x1b" not in text
    assert "scr\ufffdpt" in debug(fault="nan")["origin"]
    files = sorted(str(path) for path in Path("case").rglob("*.*"))
    assert files == [
        "case/model.txt",
        *(f"case/test_data_set_0/{k}put_0.pb" for k in ("in", "out")),
    ]
    assert "got nan" in failure_of_case()

    weir("bench", "model.onnx", "--runs", "2", "--trace", "trace.json")
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    assert sum('scr\ufffdpt>"\n\x1b[2J' in event["name"] for event in events) == 2


def test_a_case_replaces_only_an_earlier_case():
    save_network(w2=((0, 0, 0, 0), np.nan))
    debug("--cut", "case", fault="nan")
    save_lookup(5)
    np.savez("in.npz", ids=np.int64([[7]]))
    debug("--cut", "case", fault="error")
    assert not Path("case/test_data_set_0/output_0.pb").exists()
    result = call("debug", "model.onnx", "--inputs", "in.npz", "--cut", ".")
    assert "neither an empty folder nor an earlier case" in result.stderr
    assert not Path("model.txt").exists()


def test_bad_requests_are_refused():
    save_network()
    np.savez("other.npz", z=noise(2))
    refused("debug model.onnx --inputs in.npz --reference other.npz", "no reference names")
    refused("debug model.onnx --inputs in.npz --reference none.npz", "none.npz")
    refused("debug model.onnx", "missing input")
    weir("compile", "model.onnx", "-o", "model.weir")
    refused("debug model.weir --inputs in.npz", "already compiled")
    refused("bench model.onnx --trace model.onnx", "model.onnx")
