"""What became of each source node, and why fusion stopped where it did."""

import numpy as np
import pytest

from command import noise
from inspection import NESTED, by_name, groups, inspect, save_text

SQUARES = "float[32, 32] x, float[32, 32] z"


def inspect_body(body, *flags, inputs=SQUARES, outputs="y", weights=None):
    ports = ", ".join(f"float[] {name}" for name in outputs.split())
    return inspect(save_text(f"m ({inputs}) => ({ports}) {{ {body} }}", weights=weights), *flags)


def test_like_layers_keep_their_own_nodes():
    """They share their zeros, the view of their input, and their code."""
    weights = {name: noise(16, 16, seed=seed) for seed, name in enumerate("uvw")}
    body = "  ".join(f"m{w} = MatMul(x, {w})  r{w} = Relu(m{w})" for w in "uvw")
    document = inspect_body(body, inputs="float[b, s, 16] x", outputs="ru rv rw", weights=weights)
    assert sorted(groups(document)) == [["mu", "ru"], ["mv", "rv"], ["mw", "rw"]]
    assert len(document["kernels"]) == 1


def test_links_reach_into_branches_and_loops():
    document = inspect(save_text(NESTED))
    nodes, steps = by_name(document), document["steps"]

    def places(name):
        step = steps[nodes[name]["steps"][0]]
        while step["parent"] is not None:
            yield steps[step["parent"]]["name"], step["region"]
            step = steps[step["parent"]]

    assert [*places("start")] == []
    assert [*places("negated")] == [("y", "else")]
    assert [*places("product")] == [("last", "body"), ("y", "then")]
    assert [*places("raised")] == [("next", "then"), ("last", "body"), ("y", "then")]
    assert next(places("cut")) == ("next", "else")
    assert (nodes["cut"]["parent"], nodes["cut"]["region"]) == (nodes["next"]["id"], "else_branch")
    assert ["total", "positive"] in groups(document)
    assert document["is_estimate"] and steps[nodes["product"]["steps"][0]]["is_estimate"]


def test_each_call_of_a_function_has_nodes_of_its_own():
    save_text("""
        m (float[8, 8] x) => (float[8, 8] y) { a = own.Layer(x)  y = own.Layer(a) }
        <domain: "own", opset_import: ["": 18]>
        Layer (v) => (out) { product = MatMul(v, v)  out = Tanh(product) }""")
    document = inspect("model.onnx")
    rows = [(n["name"], n["parent"], n["fate"], n["steps"]) for n in document["source"]["nodes"]]
    assert rows == [
        ("a", None, "inlined", []),
        ("product", 0, "computed", [0]),
        ("out", 0, "computed", [0]),
        ("y", None, "inlined", []),
        ("product", 3, "computed", [1]),
        ("out", 3, "computed", [1]),
    ]


SHAPED = "s = Shape(x)  t = Neg(z)  r = Shape(t)  e = Expand(x, r)  y = Reshape(e, s)"
BRANCH = """yes = Constant<value = bool {1}>()
    y = If(yes) <then_branch = a () => (float[] p) { p = Exp(x) },
                 else_branch = b () => (float[] q) { q = Neg(x) }>"""


@pytest.mark.parametrize(
    ("body", "name", "fate", "stage", "company"),
    [
        ("i = Identity(x)  y = Exp(i)", "i", "removed", "imported", None),
        ("a = Exp(x)  b = Exp(x)  y = Add(a, b)", "b", "merged", "imported", "a"),
        ("a = Exp(x)  y = Neg(x)", "a", "unused", None, None),
        ("c = Neg(half)  y = Mul(x, c)", "c", "constant", None, None),
        ("a = Mul(x, half)  y = MatMul(a, z)", "a", "merged", "simplify", "y"),
        ("a = Transpose(x)  b = Exp(a)  y = Transpose(b)", "a", "removed", "transposes", None),
        ("s = Shape(z)  e = Expand(half, s)  y = Max(x, e)", "e", "merged", "fusion", "y"),
        (SHAPED, "s", "size", None, None),
        (SHAPED, "t", "unused", None, None),
        (BRANCH, "y", "inlined", None, None),
        (BRANCH, "p", "computed", None, "p"),
        (BRANCH, "q", "unused", None, None),
    ],
)
def test_fates(body, name, fate, stage, company):
    inputs = "float[n, n] x, float[n, n] z"
    document = inspect_body(body, inputs=inputs, weights={"half": np.float32(0.5)})
    nodes = by_name(document)
    assert (nodes[name]["fate"], nodes[name]["stage"]) == (fate, stage)
    assert nodes[name]["steps"] == (nodes[company]["steps"] if company else [])


def test_fixing_a_size_can_make_a_node_constant():
    body = "s = Shape(x)  f = Cast<to = 1>(s)  r = Sqrt(f)  y = Mul(x, r)"
    assert by_name(inspect_body(body, inputs="float[n] x"))["r"]["fate"] == "computed"
    fixed = by_name(inspect_body(body, "--dim", "n=4", inputs="float[n] x"))["r"]
    assert (fixed["fate"], fixed["stage"]) == ("constant", "sizes")


CONSTANTS = {"one": np.array([1]), "zero": np.array(0), "both": np.array([0, 1])}
LONG = "v0 = Abs(x)  " + "  ".join(f"v{i + 1} = Sin(v{i})" for i in range(128)) + "  y = Neg(v128)"
INSIDE = """a = Exp(x)  s = ReduceSum<keepdims = 0>(z)  c = Cast<to = 9>(s)
    y = If(c) <then_branch = p () => (float[] p) { p = Sin(a) },
               else_branch = q () => (float[] q) { q = Cos(z) }>"""


@pytest.mark.parametrize(
    ("body", "name", "reason", "other"),
    [
        ("y = Exp(x)", "y", "output", None),
        ("a = Exp(x)  y = MatMul(a, z)", "a", "operand", "y"),
        ("a = MatMul(x, z)  y = Softmax(a)", "a", "epilogue", "y"),
        ("a = MatMul(x, z)  b = MatMul(z, x)  y = Add(a, b)", "a", "taken", "y"),
        ("a = Exp(x)  s = Sin(a)  c = Cos(a)  y = MatMul(s, c)", "a", "shared", "s"),
        ("m = ReduceSum(x, one)  t = Transpose(m)  y = Add(z, t)", "m", "repeated", "y"),
        ("a = ReduceSum(x, one)  e = Exp(a)  y = ReduceMax(e, both)", "a", "reduction", "e"),
        ("a = CumSum(x, zero)  y = Exp(a)", "a", "serial", "y"),
        ("a = Concat<axis = 0>(x, z, x, z, x)  y = Exp(a)", "a", "concat", "y"),
        ("t = Transpose(x)  a = Add(t, z)  y = Softmax(a)", "t", "layout", "a"),
        (INSIDE, "a", "region", "p"),
        (INSIDE, "c", "control", "y"),
        (LONG, "v1", "limit", "v2"),
    ],
)
def test_refusals(body, name, reason, other):
    document = inspect_body(body, weights=CONSTANTS)
    nodes = by_name(document)
    (refusal,) = document["steps"][nodes[name]["steps"][0]]["refusals"]
    assert (refusal["reason"], refusal["node"]) == (reason, other and nodes[other]["id"])


@pytest.mark.parametrize(
    ("head", "outputs", "words"),
    [(64, "y", None), (256, "y", "fixed size up to 128"), (64, "y p", "needs the softmax too")],
)
def test_attention_says_why_it_was_not_fused(head, outputs, words):
    document = inspect_body(
        "s = MatMul(q, k)  p = Softmax(s)  y = MatMul(p, v)",
        inputs=f"float[2, n, {head}] q, float[2, {head}, n] k, float[2, n, {head}] v",
        outputs=outputs,
    )
    step = document["steps"][by_name(document)["p"]["steps"][0]]
    if words:
        assert step["refusals"][0]["reason"] == "attention"
        assert words in step["refusals"][0]["message"]
    else:
        assert step["group"] == "attention" and groups(document) == [["s", "p", "y"]]
