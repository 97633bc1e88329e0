"""Reads what `weir inspect` prints, and checks what must hold of every document."""

import json
import re
import subprocess
from pathlib import Path

import onnx.parser

from command import ROOT, call, weir

# An If inside a Loop inside an If, each of which reads values from outside it.
NESTED = """
nested (float[n, 8] x, float[8, 8] w, bool go, int64 turns) => (float[n, 8] y) {
    start = Tanh(x)
    y = If(go) <
        then_branch = looping () => (float[n, 8] last) {
            last = Loop(turns, "", start) <
                body = turn (int64 i, bool on, float[n, 8] h) => (bool still, float[n, 8] next) {
                    still = Identity(on)
                    product = MatMul(h, w)
                    total = ReduceSum<keepdims = 0>(product)
                    zero = Constant<value = float {0}>()
                    positive = Greater(total, zero)
                    next = If(positive) <
                        then_branch = up () => (float[n, 8] raised) { raised = Exp(product) },
                        else_branch = down () => (float[n, 8] cut) { cut = Sub(product, start) }
                    >
                }
            >
        },
        else_branch = plain () => (float[n, 8] negated) { negated = Neg(start) }
    >
}
"""


def save_text(text, path="model.onnx", weights=None):
    """Nodes have no names in ONNX's text, so each is known by its first output."""
    opsets = '["": 18, "own": 1, "com.microsoft": 1]'
    model = onnx.parser.parse_model(f"<ir_version: 10, opset_import: {opsets}> {text}")
    for name, array in (weights or {}).items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    onnx.save(model, path)
    return path


def read_schema():
    """The tables of docs/inspect-json.md: for each kind of object, its members' types."""
    page = (ROOT / "docs/inspect-json.md").read_text()
    sections = re.findall(r"^### (\w+)\n(.*?)(?=^#|\Z)", page, re.MULTILINE | re.DOTALL)
    row = re.compile(r"^\| `(\w+)` \| ([^|]+) \|(.*)\|$", re.MULTILINE)
    return {kind: {name: rest for name, *rest in row.findall(text)} for kind, text in sections}


SCHEMA = read_schema()
SCALARS = {"string": str, "integer": int, "id": int, "number": float, "boolean": bool}


def check_type(value, kind, meaning=""):
    """Where a meaning starts with "One of", it lists every word that may appear."""
    if kind.endswith("?") and value is None:
        return
    kind = kind.removesuffix("?")
    if kind.startswith("["):
        assert isinstance(value, list)
        for item in value:
            check_type(item, kind[1:-1])
    elif kind in SCHEMA:
        assert value.keys() == SCHEMA[kind].keys()
        for name, member in value.items():
            check_type(member, *SCHEMA[kind][name])
    else:
        assert type(value) in [SCALARS[name] for name in kind.split(" or ")], (value, kind)
        assert not meaning.startswith(" One of") or f"`{value}`" in meaning


def pairs(entries, member):
    return sorted((entry["id"], other) for entry in entries for other in entry[member])


def check_mirrored(entries, member, others, other_member):
    assert pairs(entries, member) == sorted((b, a) for a, b in pairs(others, other_member))


def check_graph(graph):
    nodes, values = graph["nodes"], graph["values"]
    read = {(value, node) for node, value in pairs_with_gaps(nodes, "inputs")}
    assert sorted(read) == pairs(values, "readers")
    for node, value in pairs_with_gaps(nodes, "outputs"):
        assert values[value]["producer"] == node
    for value, node in read:
        assert values[value]["producer"] is None or values[value]["producer"] < node
    assert all(node["parent"] is None or node["parent"] < node["id"] for node in nodes)


def pairs_with_gaps(entries, member):
    return [(e["id"], other) for e in entries for other in e[member] if other is not None]


def check_document(document):
    check_type(document, "Document")
    check_graph(document["source"])
    if document["graph"]:
        check_graph(document["graph"])
    nodes, steps, buffers = document["source"]["nodes"], document["steps"], document["buffers"]
    for entries in nodes, steps, buffers, document["kernels"], document["source"]["values"]:
        assert [entry["id"] for entry in entries] == [*range(len(entries))]
    check_mirrored(nodes, "steps", steps, "nodes")
    check_mirrored(steps, "predecessors", steps, "successors")
    check_mirrored(steps, "reads", buffers, "readers")
    check_mirrored(steps, "writes", buffers, "writers")
    launches = sorted((s["kernel"], s["id"]) for s in steps if s["kind"] == "kernel")
    assert launches == pairs(document["kernels"], "steps")
    for total in "parameters", "multiply_adds", "flops":
        assert document[total] == min(sum(node[total] for node in nodes), 2**63 - 1)
    for node in nodes:
        assert bool(node["steps"]) == (node["fate"] in ("computed", "merged"))
    for step in steps:
        assert step["node"] is None or step["node"] in step["nodes"]
        assert bool(step["refusals"]) == (step["group"] is not None)
    return document


def inspect(*arguments):
    """The document, which has passed every check unless it is narrowed."""
    document = json.loads(weir("inspect", *arguments, "--format", "json"))
    return document if "--node" in arguments else check_document(document)


def by_name(document):
    return {node["name"]: node for node in document["source"]["nodes"]}


def groups(document):
    """The names of the source nodes of each step."""
    names = {node["id"]: node["name"] for node in document["source"]["nodes"]}
    return [[names[node] for node in step["nodes"]] for step in document["steps"]]


def stages(*arguments):
    """From the error that lists them."""
    listed = call("inspect", *arguments, "--stage", "?").stderr.partition("the stages are ")[2]
    return listed.strip().split(", ")


def draw(dot_text, format="json"):
    """What Graphviz makes of the text, about which it must have no complaint."""
    Path("graph.dot").write_text(dot_text)
    result = subprocess.run(["dot", f"-T{format}", "graph.dot"], capture_output=True, timeout=120)
    assert result.returncode == 0 and not result.stderr, result.stderr
    return result.stdout.decode()
