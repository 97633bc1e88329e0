"""`weir.inspect` and `weir.diff`."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx.parser
import pytest

import weir
from weir import _entries


def model(body="a = MatMul(x, w)  b = Relu(a)  y = Softmax(b)", seed=0):
    text = f"m (float[n, 8] x) => (float[n, 4] y) {{ {body} }}"
    parsed = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 18]> {text}')
    w = np.random.default_rng(seed).standard_normal((8, 4), np.float32)
    parsed.graph.initializer.append(onnx.numpy_helper.from_array(w, "w"))
    return parsed


def test_entries_refer_to_each_other():
    seen = weir.inspect(model(), assume={"n": 3})
    assert (seen.inputs, seen.sizes, seen.parameters) == ({"x": "f32[n, 8]"}, {"n": 3}, 32)
    assert seen.multiply_adds == seen.node("a").multiply_adds == 3 * 8 * 4
    (step,) = seen.node("b").steps
    assert [node.op for node in step.nodes] == ["MatMul", "Relu"]
    assert step.kernel.schedule == "matmul" and step.kernel.steps == (step,)
    assert step.refusals[0].node is seen.node("y")
    assert step.writes[0].readers == step.successors == seen.node("y").steps
    assert seen.node("y").inputs[0].producer is seen.node("b")
    assert repr(seen.node("y")) == "<Node 'Softmax' 'y'>"
    assert str(seen).startswith("model       ONNX\ninputs      x: f32[n, 8]\n")


def test_the_classes_declare_what_the_document_has():
    seen, blocked = weir.inspect(model()), weir.inspect(model("y = Mystery(x)"))
    step, source = seen.steps[0], seen.source
    examples = [step, step.kernel, step.refusals[0], step.writes[0], seen.operators[0]]
    examples += [source.nodes[0], source.values[0], blocked.blockers[0]]
    assert {type(entry) for entry in examples} == {*_entries.Entry.__subclasses__()}
    for entry in examples:
        assert vars(entry).keys() == type(entry).__annotations__.keys()
    members = json.loads(seen.render(format="json")).keys()
    assert members - vars(seen).keys() == {"version", "stage", "graph"}


def test_stages():
    seen = weir.inspect(model(), target="aarch64")
    assert seen.stages[:3] == ("summary", "source", "imported") and seen.stages[-1] == "assembly"
    (product,) = (node for node in seen.graph("pack").nodes if node.op == "matmul")
    assert product.source is seen.node("a") and "packed" in product.attributes["statement"]
    assert "fmla" in seen.code(seen.node("a").steps[0].kernel, "assembly")
    assert seen.render("tasks", format="dot").startswith("digraph")
    assert "Softmax" not in seen.render("source", node="a", radius=1)
    for refused in (
        lambda: seen.graph("tasks"),
        lambda: seen.code(99, "llvm"),
        lambda: seen.code(0, "ptx"),
        lambda: seen.node("absent"),
        lambda: seen.render(format="yaml"),
        lambda: seen.render(node="a", radius=-1),
        lambda: weir.inspect(model(), assume={"m": 1}),
    ):
        with pytest.raises(weir.InvalidArgumentError):
            refused()


def test_a_program_a_file_and_a_traced_function(tmp_path):
    program = weir.compile(model())
    program.save(tmp_path / "model.weir")
    assert weir.inspect(program).format == "weir"
    assert weir.diff(program, tmp_path / "model.weir") == ()

    layer = weir.jit(lambda x, w, scale: np.tanh(x @ w) * scale)
    seen = layer.inspect(np.ones((5, 6), np.float32), np.ones((6, 7), np.float32), 2.0)
    assert seen.multiply_adds == 5 * 6 * 7 and seen.sizes["x.shape[0]"] == 5
    assert {"matmul", "tanh", "mul"} <= {node.op for node in seen.steps[-1].nodes}


def test_the_options_are_those_of_compile():
    blocked = onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["": 18]>'
        "m (float[n, 8] x, int64[1] axes) => (float[] y) { y = ReduceSum<keepdims = 0>(x, axes) }"
    )
    assert weir.inspect(blocked).blockers[0].node.op == "ReduceSum"
    seen = weir.inspect(blocked, pins={"axes": [1]}, shapes={"x": ["rows", 8]}, dims={"rows": 2})
    assert (seen.blockers, seen.outputs) == ((), {"y": "f32[2]"})


def test_diff():
    assert not weir.diff(model(), model())
    (difference,) = differences = weir.diff(model(), model(seed=1))
    assert difference[:2] == ("weight", "w: 32 of 32") and str(differences).endswith(
        "1 difference."
    )
    compiles = (weir.inspect(model(), dims={"n": n}) for n in (1, 2))
    assert ("input", "x", "f32[1, 8]", "f32[2, 8]") in weir.diff(*compiles)


def test_threads_may_share_an_inspection():
    seen, start = weir.inspect(model()), threading.Barrier(4)

    def look(_):
        start.wait()
        return [seen.render(stage) for stage in seen.stages]

    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(look, range(4))
    assert others == [first] * 3
