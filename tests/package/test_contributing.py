"""Adds the operator, pass and target of CONTRIBUTING.md to a copy of the command, and uses them."""

import json
import platform
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pytest

import command
import manual
from command import ROOT, WEIR, node, noise, port, run, save_model, weir

BUILD = WEIR.parent


def with_additions(path, additions):
    """An object of that source, in which each text stands before the line that starts so."""
    source = (ROOT / path).read_text()
    for line, text in additions.items():
        assert f"\n{line}" in source, f"{path} has no line {line!r}"
        source = source.replace(f"\n{line}", f"\n{text}{line}", 1)
    copy = Path(Path(path).name).resolve()
    copy.write_text(source)
    entries = json.loads((BUILD / "compile_commands.json").read_text())
    words = shlex.split(next(e["command"] for e in entries if e["file"] == str(ROOT / path)))
    flags = [*words[: words.index("-o")], "-O0", "-Wno-missing-prototypes"]
    subprocess.run([*flags, "-c", copy, "-o", copy.with_suffix(".o")], cwd=BUILD, check=True)
    return str(copy.with_suffix(".o"))


def link_with(objects):
    """They come before the libraries, and so take the place of their originals."""
    steps = subprocess.check_output(["ninja", "-t", "commands", "weir"], cwd=BUILD, text=True)
    line = steps.splitlines()[-1]
    assert " -o weir " in line
    result = Path("weir").resolve()
    line = line.replace(" -o weir ", f" {shlex.join([*objects, '-o', str(result)])} ")
    subprocess.run(line, shell=True, cwd=BUILD, check=True)
    return result


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it runs code for x86-64")
@pytest.mark.skipif(not (BUILD / "build.ninja").exists(), reason="it asks Ninja how to link")
def test_the_new_operator_pass_and_target_work(monkeypatch):
    blocks = manual.blocks_of(ROOT / "CONTRIBUTING.md")
    operator, row, rewrite, place, target = (b.text for b in blocks if b.language == "c")
    additions = {
        "frontend/onnx/ops/activation.c": {
            "static const ir_node *mish(": operator,
            '    {"Mish",': row,
        },
        "passes/optimize.c": {
            "/* Checks a pass": f'#include "ir/rewrite.h"\n{rewrite}',
            "    if (!ir_failed(g) && !layout->is_for_gpu)": place,
        },
        "codegen/target.c": {
            "enum { V3": "enum { FORMAT_FEATURE_X86_64_V2 = 0 };\n",
            '    {"x86-64",': target,
        },
    }
    monkeypatch.setattr(command, "WEIR", link_with(with_additions(*a) for a in additions.items()))

    nodes = [node("Cube", ["x"], "c", alpha=0.5), node("Neg", ["c"], "n"), node("Abs", ["n"], "y")]
    save_model(nodes, [port("x", ["n"])], [port("y", ["n"])])
    x = noise(37)
    np.save("x.npy", x)
    got = run("model.onnx", "--input", "x=x.npy", "--target", "x86-64-v2")["y"]
    np.testing.assert_allclose(got, np.abs(0.5 * x**3), rtol=1e-6)
    assert "neg(" in weir("inspect", "model.onnx", "--stage", "transposes")
    assert "neg(" not in weir("inspect", "model.onnx", "--stage", "signs")
    weir("compile", "model.onnx", "--target", "x86-64-v2", "-o", "model.weir")
    assert "x86-64-v2" in weir("inspect", "model.weir")
