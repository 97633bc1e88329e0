"""A model that cannot be compiled shows everything that blocks it, and nothing that does not."""

import test_mxnet_files as mxnet
from command import noise, refused, weir
from inspection import by_name, draw, inspect, save_text


def blockers(document):
    nodes = document["source"]["nodes"]
    return {
        b["node"] is not None and nodes[b["node"]]["name"]: b["message"]
        for b in document["blockers"]
    }


def test_every_kind_of_blocker_at_once():
    save_text(
        """m (float[n, 8] x, int64[1] axes, string[2] words) => (float[] y, float[] z)
            <float[n, 8] declared> {
            fine = Add(x, w)
            declared = own.Mystery(fine)
            odd = Relu<odd = 1>(declared)
            after = Neg(odd)
            y = own.Mystery(after)
            z = ReduceSum<keepdims = 0>(x, axes)
            misfit = MatMul(x, tall)
        }""",
        weights={"w": noise(8), "tall": noise(9, 2)},
    )
    document = inspect("model.onnx")
    found = blockers(document)
    assert found.keys() == {"declared", "y", "odd", "z", "misfit", False}
    assert found["declared"] == found["y"] == "the operator is not supported"
    assert 'attribute "odd"' in found["odd"] and "--pin" not in found["odd"]
    assert "--pin axes=" in found["z"]
    assert 'input "words"' in found[False]
    fates = {name: node["fate"] for name, node in by_name(document).items()}
    assert (fates["fine"], fates["odd"], fates["after"]) == ("imported", "blocked", "unknown")
    assert (document["target"], document["steps"], document["parameters"]) == (None, [], 26)
    assert document["inputs"][0] == {"name": "x", "value": "f32[n, 8]"}

    text = weir("inspect", "model.onnx")
    assert 'own.Mystery: the operator is not supported\n    in nodes "declared", "y"\n' in text
    assert 'attribute "odd"' in weir("inspect", "model.onnx", "--node", "odd")
    draw(weir("inspect", "model.onnx", "--format", "dot"))
    refused("inspect model.onnx --stage tasks", "cannot be compiled")


def test_the_advice_clears_the_blocker():
    save_text("m (float[n, 8] x, int64[1] a) => (float[] y) { y = ReduceSum<keepdims = 0>(x, a) }")
    assert "--pin a=" in blockers(inspect("model.onnx"))["y"]
    assert inspect("model.onnx", "--pin", "a=1")["outputs"] == [{"name": "y", "value": "f32[n]"}]


def test_blockers_inside_loops_and_functions_are_named():
    save_text("""
        m (float[4] x, int64 n) => (float[] y, float[] z) {
            y = Loop(n, "", x) <body = b (int64 i, bool on, float[4] h) => (bool s, float[] out) {
                s = Identity(on)  bad = Relu<odd = 1>(h)  out = own.Mystery(bad)
            }>
            z = own.Layer(x)
        }
        <domain: "own", opset_import: ["": 18]>
        Layer (v) => (sum) { p = Exp<odd = 1>(v)  q = Neg<odd = 1>(v)  sum = Add(p, q) }""")
    assert blockers(inspect("model.onnx")).keys() == {"bad", "out", "p", "q"}


def test_a_fault_of_the_whole_model_still_shows_its_nodes():
    save_text("m (float[4] x) => (float[4] y) { a = Add(x, y)  y = Neg(a) }")
    text = weir("inspect", "model.onnx")
    assert "nodes       2: 2 not checked" in text and "cycle" in text


def test_sizes_that_cannot_be_compiled_are_a_blocker():
    save_text("m (float[a, 4] x, float[3, 4] z) => (float[] y) { y = Concat<axis = 1>(x, z) }")
    assert 'node "y"' in blockers(inspect("model.onnx", "--dim", "a=2"))[False]


def test_mxnet_blockers():
    mxnet.save_dense(mxnet.node("Mystery", "first", 3), mxnet.node("Riddle", "second", 4))
    assert blockers(inspect(mxnet.FILE)).keys() == {"first", "second"}
    mxnet.save_dense(mxnet.node("Activation", "act", 3, act_type="odd"))
    assert "odd" in str(blockers(inspect(mxnet.FILE)))
    mxnet.save_dense()
    assert by_name(inspect(mxnet.FILE))["fc"]["parameters"] == 8
