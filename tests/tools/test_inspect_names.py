"""Whatever a model calls things, its names stay inert text in every format."""

import json
import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest
from onnx import helper

from command import call, node, noise, port, save_model, weir
from inspection import by_name, draw, inspect

NAMES = {
    "markup": '</script>"b\'\\" ]; x -> y }\\N\\l&lt;&#0;&%s%n{a}\\',
    "controls": "line\n  break\r\t\x1b[2J\x1b]0;t\x07\x7f\x9b\u2028\u202e\ufffe"
    "\udce9\udcff\udcc0\udc80",
    "long": "é" * 10000,
}
FORBIDDEN = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u202e]|^ *break", re.MULTILINE)


def save_named(name, op="Relu", path="model.onnx", seed=0):
    """The name is in every place that a model has for one."""
    raw = name.encode(errors="surrogateescape")
    mark = "@" * len(raw)

    def branch(side):
        body = [node("Neg", [f"{mark}r"], f"{mark}{side}", name=f"{mark}{side}")]
        return helper.make_graph(body, side, [], [port(f"{mark}{side}", None)])

    nodes = [
        node("MatMul", [f"{mark}x", f"{mark}w"], f"{mark}p", name=mark),
        node(op.replace("@", mark), [f"{mark}p"], f"{mark}r", **{f"_{mark}": mark}),
        node("If", ["c"], f"{mark}y", then_branch=branch("t"), else_branch=branch("e")),
    ]
    inputs = [port(f"{mark}x", [mark, 4]), port("c", [], bool)]
    save_model(nodes, inputs, [port(f"{mark}y", None)], {f"{mark}w": noise(4, 4, seed=seed)}, path)
    model = onnx.load(path)
    model.producer_name = mark
    marked = model.SerializeToString()
    Path(path).write_bytes(marked.replace(mark.encode(), raw))


@pytest.mark.parametrize("kind", NAMES)
def test_names_stay_text(kind):
    name = NAMES[kind]
    save_named(name)
    save_named(name, "Odd@", "blocked.onnx", seed=1)
    weir("compile", "model.onnx", "-o", "model.weir")
    views = [("model.onnx", stage) for stage in ("source", "isolate", "fusion", "tasks", "memory")]
    views += [("blocked.onnx", "summary"), ("model.weir", "summary")]
    for path, stage in views[:1] if kind == "long" else views:
        text = weir("inspect", path, "--stage", stage)
        assert not FORBIDDEN.search(text)
        document = inspect(path, "--stage", stage)
        assert re.sub("[\udc80-\udcff]", "\ufffd", name) in by_name(document)

        dot = weir("inspect", path, "--stage", stage, "--format", "dot")
        assert not FORBIDDEN.search(dot)
        drawing = ElementTree.fromstring(draw(dot, "svg"))
        titles = [title.text for title in drawing.findall(".//{*}title")]
        assert all(re.fullmatch(r"[a-z_]+\d*(->[a-z]\d+)?", title) for title in titles)
        if kind == "markup":
            assert any(name in line.text for line in drawing.findall(".//{*}text"))

    for flags in ["--stage", "kernel"], ["--node", name], ["--node", name[:-1]], []:
        result = call("inspect", "model.onnx", *flags)
        assert not FORBIDDEN.search(result.stdout + result.stderr)
    for other in "blocked.onnx", "model.weir":
        assert not FORBIDDEN.search(call("diff", "model.onnx", other).stdout)
        assert json.loads(call("diff", "model.onnx", other, "--format=json").stdout)["differences"]


def save_faulty(fault, name):
    x, y = port(f"{name}x", [name, 4]), port(f"{name}y", None)
    nodes = {
        "operator": [node(f"Odd{name}", [x.name], y.name, name=name, domain=name)],
        "undefined": [node("Add", [x.name, name], y.name, name=name)],
        "twice": [node("Neg", [x.name], y.name, name=name)] * 2,
        "cycle": [node("Add", [x.name, y.name], y.name, name=name)],
        "shapes": [node("MatMul", [x.name, "w"], y.name, name=name)],
        "attribute": [node("Pad", [x.name, "pads"], y.name, name=name, mode=name)],
        "run": [node("Add", [x.name, "w"], y.name, name=name)],
    }
    weights = {"w": noise(3, 4), "pads": np.ones(4, np.int64)}
    save_model(nodes[fault], [x], [y], weights, f"{name}.onnx")
    np.savez("in.npz", **{x.name: noise(2, 4)})


@pytest.mark.parametrize(
    "fault", ["operator", "undefined", "twice", "cycle", "shapes", "attribute", "run"]
)
def test_a_name_changes_nothing_in_an_error_but_itself(fault):
    def complaints(name):
        save_faulty(fault, name)
        path, texts = f"{name}.onnx", []
        for command in "run", "debug":
            result = call(command, path, "--inputs", "in.npz")
            assert result.returncode == 1
            texts.append(result.stdout + result.stderr)
        result = call("inspect", path, "--assume", f"{name}=2")
        return [*texts, result.stdout + result.stderr]

    def lines(text):
        return [" ".join(line.split()) for line in text.splitlines()]

    escaped = r'@\x0a  in node "forged"\x1b'
    for plain, hostile in zip(
        complaints("@"), complaints('@\n  in node "forged"\x1b'), strict=True
    ):
        assert "@" in plain
        assert lines(hostile) == lines(plain.replace("@", escaped))
