"""`weir inspect`: each kind of model at each stage, in each format."""

import itertools
import json
import re
from pathlib import Path

import numpy as np
import pytest

import test_mxnet_files as mxnet
from command import ROOT, call, node, noise, port, refused, save_dense, save_model, weir
from inspection import NESTED, SCHEMA, by_name, draw, groups, inspect, save_text, stages

CPU_PASSES = [
    "sizes",
    "simplify",
    "shrink",
    "transposes",
    "narrow",
    "split",
    "pack",
    "constants",
    "isolate",
]
PLAN = ["fusion", "tasks", "memory"]
CODE = ["kernel", "llvm", "assembly"]


def test_the_summary():
    save_dense()
    text = weir("inspect", "model.onnx", "--target", "x86-64-v3", "--assume", "batch=10")
    assert re.sub(r"memory .*", "memory", text).split("\n\nschedule")[0] == (
        "model       model.onnx: ONNX\n"
        "inputs      x: f32[batch, 16]\n"
        "outputs     y: f32[batch, 24]\n"
        "nodes       2: 2 computed\n"
        "parameters  384, in 1.50 KiB\n"
        "assuming    batch=10\n"
        "work        7.92 kFLOP, with 3.84 k multiply-adds\n"
        "            792*batch\n"
        "memory\n"
        "kernels     1 for x86-64-v3, in 1 step; parallelism 1.00\n"
        "\n"
        "operator  nodes  parameters    FLOP  share\n"
        "MatMul        1         384  7.68 k  97.0%\n"
        "Relu          1                 240   3.0%"
    )


def test_the_summary_fits_a_screen_whatever_the_model():
    ops = ["Abs", "Cos", "Elu", "Erf", "Exp", "Log", "Neg", "Relu", "Sin", "Softmax", "Sqrt"]
    nodes = [node(op, [f"x{op}"], f"y{op}") for op in ops]
    ports = [[port(f"{side}{op}", [f"n{op}", 4]) for op in ops] for side in "xy"]
    save_model(nodes, *ports)
    lines = weir("inspect", "model.onnx").splitlines()
    assert len(lines) <= 36 and max(map(len, lines)) <= 100


def save_compiled():
    weir("compile", save_text(NESTED), "-o", "model.weir")
    return "model.weir"


def save_mxnet():
    mxnet.save_dense(mxnet.node("Activation", "act", 3, act_type="relu"))
    return mxnet.FILE


@pytest.mark.parametrize(
    ("save", "format", "expected"),
    [
        (lambda: save_text(NESTED), "onnx", ["imported", *CPU_PASSES, *PLAN, *CODE]),
        (save_mxnet, "mxnet", ["imported", *CPU_PASSES, *PLAN, *CODE]),
        (lambda: ROOT / "tools/examples/digits.txt", "ir", ["imported", *CPU_PASSES, *PLAN, *CODE]),
        (save_compiled, "weir", PLAN),
    ],
)
def test_every_stage_in_every_format(save, format, expected):
    path = save()
    assert stages(path) == ["summary", "source", *expected]
    later = [stage for stage in expected if stage not in CPU_PASSES[:-1]]
    for stage in "summary", "source", *(later if format in ("onnx", "weir") else ["fusion"]):
        document = inspect(path, "--stage", stage)
        assert (document["format"], document["stage"]) == (format, stage)
        assert (document["graph"] is not None) == (stage in ["imported", *CPU_PASSES])
        assert {kernel["code"] is not None for kernel in document["kernels"]} == {stage in CODE}
        text = weir("inspect", path, "--stage", stage)
        assert len(text.splitlines()) > 2
        if stage in CODE:
            assert all(kernel["code"] in text for kernel in document["kernels"])
        else:
            drawn = json.loads(draw(weir("inspect", path, "--stage", stage, "--format", "dot")))
            assert drawn["edges"]
            if stage in PLAN:
                boxes = [box for box in drawn["objects"] if re.fullmatch(r"s\d+", box["name"])]
                assert len(boxes) == len(document["steps"])


def test_the_manual_lists_every_stage_and_word():
    save_dense()
    page = (ROOT / "docs/inspect.md").read_text()
    words = stages("model.onnx") + stages("model.onnx", "--target", "sm_80")
    assert all(word in weir("inspect", "--help") for word in words if word != "summary")
    for kind, member in ("Node", "fate"), ("Refusal", "reason"):
        words += re.findall(r"`(\w+)`", SCHEMA[kind][member][1])
    assert [word for word in words if f"`{word}`" not in page] == []


def test_a_pass_shows_what_it_did():
    weights = {"w": noise(4, 4, 3, 3), "v": noise(4, 4, 3, 3)}
    save_text(
        """m (float[1, 4, 9, 9] x) => (float[1, 4, 5, 5] y) {
            a = Conv(x, w)  b = Relu(a)  y = Conv(b, v)
        }""",
        weights=weights,
    )

    def transposes(stage):
        graph = inspect("model.onnx", "--stage", stage)["graph"]
        return sum(n["op"] == "transpose" and n["fate"] == "computed" for n in graph["nodes"])

    assert [transposes(stage) for stage in ("imported", "shrink", "transposes")] == [4, 4, 2]
    text = weir("inspect", "model.onnx", "--stage", "transposes", "--node", "b", "--radius", "0")
    assert re.search(r'^# Relu "b"\n(%.*\n)*%\d+ = max\(.*# f32\[1, 7, 7, 4\]$', text, re.MULTILINE)
    assert "conv" not in text


@pytest.mark.parametrize(
    ("target", "stage", "phrase"),
    [
        ("x86-64-v3", "llvm", "@llvm.fmuladd.v8f32"),
        ("x86-64-v3", "assembly", "%ymm"),
        ("x86-64-v4", "assembly", "%zmm"),
        ("aarch64", "assembly", "fmla"),
        ("sm_80", "cuda", "weir_matmul_0"),
    ],
)
def test_code_is_for_the_target(target, stage, phrase):
    save_dense()
    assert phrase in weir("inspect", "model.onnx", "--target", target, "--stage", stage)


def test_the_plan_is_the_one_that_is_compiled_and_run():
    weir("compile", save_text(NESTED), "-o", "model.weir")
    source, compiled = inspect("model.onnx"), inspect("model.weir")
    only_in_source = {"node", "nodes", "group", "ops", "type", "refusals"}
    for a, b in zip(source["steps"], compiled["steps"], strict=True):
        assert {name for name in a if a[name] != b[name]} <= only_in_source
    for member in "kernels", "inputs", "outputs", "arena_bytes", "weight_bytes", "scratch_bytes":
        assert source[member] == compiled[member]

    np.savez("in.npz", x=noise(3, 8), w=noise(8, 8), go=True, turns=2)
    bench = weir("bench", "model.weir", "--inputs=in.npz", "--profile", "--json", "--runs=1")
    ran = {re.search('"(.*)"', row["origin"])[1] for row in json.loads(bench)["kernels"]}
    assert {"start", "product"} <= ran <= {step["name"] for step in source["steps"]}


def test_a_compiled_model_is_shown_for_any_of_its_targets():
    save_dense()
    weir("compile", "model.onnx", "--target", "x86-64,aarch64", "-o", "model.weir")
    for target in "x86-64", "aarch64":
        assert inspect("model.weir", "--target", target)["target"] == target
    refused("inspect model.weir --target x86-64-v4", "and not for x86-64-v4")
    refused("inspect model.weir --dim batch=1", "already compiled")
    refused("inspect model.weir --stage llvm", "already compiled", "fusion, tasks, memory")


# ---- Sizes, the critical path and memory --------------------------------------------------------


def test_assuming_a_size_leaves_it_open_and_fixing_it_does_not():
    save_dense()
    assumed, fixed = (inspect("model.onnx", flag, "batch=5") for flag in ("--assume", "--dim"))
    assert assumed["flops"] == fixed["flops"] == 5 * (2 * 16 * 24 + 24)
    assert (assumed["sizes"], fixed["sizes"]) == ([{"name": "batch", "size": 5}], [])
    assert {value["type"] for value in fixed["source"]["values"]} == {
        "f32[5, 16]",
        "f32[16, 24]",
        "f32[5, 24]",
    }
    assert [buffer["bytes"] for buffer in assumed["buffers"][:2]] == [5 * 16 * 4, 5 * 24 * 4]


def test_sizes_that_a_run_would_refuse_get_a_warning():
    save_text("m (float[a, 4] x, float[b, 4] z) => (float[a, 8] y) { y = Concat<axis = 1>(x, z) }")
    assert inspect("model.onnx")["size_error"] is None
    assert 'node "y"' in inspect("model.onnx", "--assume", "a=2")["size_error"]
    assert "would refuse these sizes" in weir("inspect", "model.onnx", "--assume", "a=2")


def test_counts_stop_rather_than_wrap():
    save_text("m (float[n, n] x) => (float[n, n] y) { y = MatMul(x, x) }")
    assert inspect("model.onnx", "--assume", f"n={2**40}")["flops"] == 2**63 - 1


def test_the_critical_path_takes_the_longer_way():
    save_text("""m (float[64, 64] x) => (float[64, 64] y) {
        short = Softmax(x)  a = MatMul(x, x)  b = MatMul(a, x)  y = MatMul(short, b)
    }""")
    document = inspect("model.onnx")
    assert [step["name"] for step in document["steps"] if step["is_critical"]] == ["a", "b", "y"]
    costs = {step["name"]: step["flops"] + 2 * step["bytes"] for step in document["steps"]}
    total = sum(costs.values())
    assert document["parallelism"] == round(total / (total - costs["short"]), 3)
    starred = re.findall(r"^\*  +\d.* (\w+)$", weir("inspect", "model.onnx", "--stage=tasks"), re.M)
    assert starred == ["a", "b", "y"]


def test_buffers_share_the_arena_only_at_different_times():
    chain = "  ".join(f"v{i + 1} = MatMul(v{i}, v0)" for i in range(6))
    document = inspect(save_text(f"m (float[32, 32] v0) => (float[32, 32] v6) {{ {chain} }}"))
    arena = [buffer for buffer in document["buffers"] if buffer["kind"] == "arena"]
    assert [buffer["bytes"] for buffer in arena] == [4096] * 5
    assert document["arena_bytes"] == 2 * 4096 == max(b["offset"] + b["bytes"] for b in arena)
    for a, b in itertools.pairwise(arena):
        assert a["readers"] == b["writers"] and a["offset"] != b["offset"]


# ---- Narrowing ----------------------------------------------------------------------------------

CHAIN = """m (float[8, 8] x) => (float[8, 8] e) {
    a = MatMul(x, x)  b = Relu(a)  c = MatMul(b, b)  d = MatMul(c, x)  e = Neg(d)
}"""


@pytest.mark.parametrize(
    ("flags", "nodes", "steps"),
    [
        ("--node c --radius 0", "c", [1]),
        ("--node c", "bcd", [0, 1, 2]),
        ("--node e --radius 2", "cde", [1, 2]),
        ("--node x --radius 0", "ad", [0, 2]),
        ("--node c --stage kernel", "c", [1]),
        ("--node a --radius 2000000000", "abcde", [0, 1, 2]),
    ],
)
def test_a_node_narrows_the_document(flags, nodes, steps):
    document = inspect(save_text(CHAIN), *flags.split())
    assert "".join(by_name(document)) == nodes
    assert [step["id"] for step in document["steps"]] == steps
    assert {k["id"] for k in document["kernels"]} == {step["kernel"] for step in document["steps"]}
    used = {b for step in document["steps"] for b in step["reads"] + step["writes"]}
    assert {buffer["id"] for buffer in document["buffers"]} == used


def test_a_node_brings_what_is_inside_it_and_around_it():
    document = inspect(save_text(NESTED), "--node", "next", "--radius", "0")
    assert [*by_name(document)] == ["y", "last", "next", "raised", "cut"]
    for stage in "source", "isolate", *PLAN:
        draw(weir("inspect", "model.onnx", "--node", "raised", "--stage", stage, "--format", "dot"))


def test_the_summary_of_a_node():
    text = weir("inspect", save_text(CHAIN), "--node", "b", "--radius", "0")
    assert text.startswith(
        'node        Relu "b"\n'
        'inputs      a: f32[8, 8], from "a"\n'
        'outputs     b: f32[8, 8], to "c"\n'
    )
    assert groups(inspect("model.onnx"))[0] == ["a", "b"] and 'MatMul "a"' in text


# ---- The command line ---------------------------------------------------------------------------


def test_the_extension_chooses_the_format():
    save_dense()
    for name, format in ("a.json", "json"), ("a.dot", "dot"), ("a.txt", "text"):
        assert weir("inspect", "model.onnx", "-o", name) == ""
        assert Path(name).read_text() == weir("inspect", "model.onnx", "--format", format)


def test_a_model_may_come_through_a_pipe():
    text = (ROOT / "tools/examples/digits.txt").read_text()
    assert "Weir IR" in call("inspect", "/dev/stdin", input=text).stdout


@pytest.mark.parametrize(
    ("arguments", "phrase", "status"),
    [
        ("model.onnx --stage fuse", "the stages are summary, source, imported", 1),
        ("model.onnx --stage ptx", "such as sm_80", 1),
        ("model.onnx --stage llvm --target sm_80", "without a CPU's target", 1),
        ("model.onnx --stage llvm --format dot", "no dot format", 1),
        ("model.onnx --node dens", 'the nearest are "dense"', 1),
        ("model.onnx --assume n=1", 'the names are "batch"', 1),
        ("model.onnx --dim n=1", 'the names are "batch"', 1),
        ("model.onnx --assume batch=999999999999999", "from 0 to 2^48", 1),
        ("model.onnx -o model.onnx", "model.onnx", 1),
        ("absent.onnx", "No such file", 1),
        ("junk", "not an ONNX model", 1),
        ("model.onnx --format yaml", "text, json, dot or html", 2),
        ("model.onnx --radius 1", "--radius needs --node", 2),
        ("model.onnx --assume batch", "--assume takes NAME=SIZE", 2),
    ],
)
def test_refusals(arguments, phrase, status):
    save_dense()
    Path("junk").write_text("junk")
    refused(f"inspect {arguments}", phrase, status=status)
