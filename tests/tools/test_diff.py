"""`weir diff` names each change, and none of what merely follows from it."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from command import ROOT, call, noise, refused, weir
from inspection import NESTED, check_type, save_text

WEIGHTS = {"u": noise(8, 8, seed=1), "v": noise(8, 8, seed=2)}
BODY = "a = MatMul(x, u)  b = Relu(a)  c = MatMul(b, v)  d = Sub(c, a)  y = Softmax<axis = 1>(d)"


def save(path, body=BODY, weights=WEIGHTS):
    return save_text(f"m (float[n, 8] x) => (float[] y) {{ {body} }}", path, weights)


def diff(*arguments, sections=None):
    result = call("diff", *arguments, "--format", "json")
    document = json.loads(result.stdout)
    check_type(document, "Diff")
    assert result.returncode == bool(document["differences"])
    rows = [tuple(row.values()) for row in document["differences"]]
    return [row for row in rows if not sections or row[0] in sections]


def test_a_model_is_the_same_as_itself():
    weir("compile", save_text(NESTED), "-o", "model.weir")
    for path in "model.onnx", "model.weir", ROOT / "tools/examples/digits.txt":
        assert weir("diff", path, path).endswith("\nNo difference.\n")
    assert diff("model.onnx", "model.weir") == [("model", "format", "onnx", "weir")]


def test_names_alone_are_no_difference():
    shifted = re.sub(r"\b[a-d]\b", lambda name: chr(ord(name[0]) + 1), BODY)
    assert diff(save("a.onnx"), save("b.onnx", shifted)) == []


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("axis = 1", "axis = 0", [("y: axis", "1", "0")]),
        ("Relu", "Tanh", [("b", "Relu", "Tanh")]),
        ("Sub(c, a)", "Sub(c, b)", [("d: input 1", "a", "b")]),
        ("b = Relu(a)", "r = Relu(a)  b = Neg(r)", [("b", None, "Neg")]),
        ("b = Relu(a)  c = MatMul(b,", "c = MatMul(a,", [("b", "Relu", None)]),
    ],
)
def test_one_edit_is_one_difference_among_the_nodes(old, new, expected):
    rows = diff(save("a.onnx"), save("b.onnx", BODY.replace(old, new)), sections=["node", "weight"])
    assert [row[1:] for row in rows] == expected


def test_a_weight_shows_its_widest_change():
    v = WEIGHTS["v"].copy()
    v.flat[[3, 20]] = v.flat[3] + 0.001, 100
    save("a.onnx")
    ((section, name, a, b),) = diff("a.onnx", save("b.onnx", weights={**WEIGHTS, "v": v}))
    assert (section, name, b) == ("weight", "v: 2 of 64", "100 at 20")
    assert np.float32(a.removesuffix(" at 20")) == WEIGHTS["v"].flat[20]
    for name in "ab":
        weir("compile", f"{name}.onnx", "-o", f"{name}.weir")
    assert [row[:2] for row in diff("a.weir", "b.weir")] == [("model", "weights")]


def test_two_compiles_of_one_model():
    save("a.onnx")
    rows = diff("a.onnx", "--dim", "n=2", "--versus", "--dim", "n=4")
    assert ("input", "x", "f32[2, 8]", "f32[4, 8]") in rows
    assert "flops" not in str(diff("a.onnx", "--assume", "n=2", "--versus", "--dim", "n=2"))
    ((a, b),) = [row[2:] for row in rows if row[1] == "flops"]
    assert b == 2 * a
    rows = diff("a.onnx", "--dim", "n=2", "--target=x86-64", "--versus", "--target=aarch64")
    assert rows[0] == ("model", "target", "x86-64", "aarch64")
    assert all(row[0] != "input" for row in rows)


def test_a_change_in_fusion_shows_among_the_steps():
    save("a.onnx", "a = MatMul(x, u)  y = Relu(a)")
    save("b.onnx", "a = MatMul(x, u)  y = Softmax(a)")
    rows = diff("a.onnx", "b.onnx", sections=["step"])
    assert rows[0] == ("step", "a", "matmul: matmul max", "matmul: matmul")
    assert rows[1][:3] == ("step", "y", None)
    text = call("diff", "a.onnx", "b.onnx").stdout
    assert re.search(r"^  steps +1 +2 +\+1$", text, re.MULTILINE)


def test_ir_text_is_compared_by_its_structure():
    text = "weir 1\ninput x: f32[4, 4]\noutput (y = neg(reduce(%s, add, [%d])))\n"
    Path("a.txt").write_text(text % ("exp(x)", 0))
    Path("b.txt").write_text(text % ("exp(abs(x))", 1))
    rows = diff("a.txt", "b.txt", sections=["node"])
    assert [row[2:] for row in rows] == [
        ("%1 = reduce(%0, add, [0])", "%2 = reduce(%1, add, [1])"),
        (None, "abs"),
    ]


@pytest.mark.parametrize(
    ("arguments", "phrase", "status"),
    [
        ("a.onnx", "needs A and B", 2),
        ("a.onnx a.onnx a.onnx", "needs A and B", 2),
        ("a.onnx --versus --versus", "given twice", 2),
        ("a.onnx --versus --dim n=1 --dim n=2", "twice", 2),
        ("a.onnx a.onnx --format dot", "text or json", 2),
        ("a.onnx absent.onnx", "No such file", 1),
    ],
)
def test_refusals(arguments, phrase, status):
    save("a.onnx")
    refused(f"diff {arguments}", phrase, status=status)
