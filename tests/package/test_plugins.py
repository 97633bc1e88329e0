"""Plug-ins of custom operators, in the command, in Python and in programs without the compiler."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx.parser
import pytest

from command import ROOT, WEIR, assert_same, refused, run, weir
from stream import pack, unpack
from toolchain import RUNNER, build, shell

EXAMPLE = ROOT / "tools/examples/plugin.c"
MODEL = """<ir_version: 10, opset_import: ["": 18, "example": 1]>
g (float[n] x) => (float[?] y) {
    scaled = example.Scale<factor = 3.0>(x)
    steps = example.Steps(scaled)
    rises = example.Positives(steps)
    y = Neg(rises)
}"""
X, Y = np.float32([1, 3, 2, 7]), np.float32([-6, -15])

REGISTER_AT_START = """
#include <weir/operator.h>
__attribute__((constructor)) static void start(void)
{
    for (size_t i = 0; weir_plugin_operator(i); i++)
        weir_operator_register(weir_plugin_operator(i));
}
"""
LOAD_AT_START = """
#include <weir/operator.h>
__attribute__((constructor)) static void start(void) { weir_operators_load("plugin.so"); }
"""


def make_plugin(prefix, source, name):
    flags = "-shared", "-fPIC", "-fvisibility=hidden", "-Wl,--no-undefined", f"-I{prefix}/include"
    shell("gcc", *flags, source, "-o", name)


@pytest.fixture
def example(prefix):
    make_plugin(prefix, EXAMPLE, "plugin.so")
    onnx.save(onnx.parser.parse_model(MODEL), "model.onnx")
    np.savez("in.npz", x=X)


def test_the_command_loads_a_plugin_or_names_what_is_missing(example):
    refused("run model.onnx --inputs in.npz", "Scale (example)", "Positives (example)")
    assert_same(run("model.onnx", "--inputs", "in.npz", "--operators", "plugin.so")["y"], Y)
    weir("compile", "model.onnx", "--operators", "plugin.so", "-o", "model.weir")
    refused("run model.weir --inputs in.npz", 'no operator "Scale" of domain "example"')
    assert_same(run("model.weir", "--inputs", "in.npz", "--operators", "plugin.so")["y"], Y)
    np.savez("in.npz", x=X[:0])
    refused("run model.weir --inputs in.npz --operators plugin.so", "not empty", 'node "steps"')


def test_what_is_no_plugin_is_refused(example, prefix):
    Path("empty.c").write_text("int unrelated;")
    make_plugin(prefix, "empty.c", "empty.so")
    refused("run model.onnx --operators empty.so", "weir_plugin_operator", "empty.so")
    refused("run model.onnx --operators model.onnx", "cannot load the plug-in", "model.onnx")
    refused("run model.onnx --operators absent.so", "absent.so", "No such file")


@pytest.mark.parametrize(
    ("start", "arguments"),
    [
        (LOAD_AT_START, ["-lweir_rt"]),
        (LOAD_AT_START, ["-l:libweir_rt.a", "-lm"]),
        (REGISTER_AT_START, [EXAMPLE, "-l:libweir_rt.a", "-lm"]),
    ],
    ids=["shared", "static", "linked"],
)
def test_a_program_with_only_the_runtime(example, prefix, start, arguments):
    weir("compile", "model.onnx", "--operators", "plugin.so", "-o", "model.weir")
    Path("start.c").write_text(start)
    build(prefix, *RUNNER, "start.c", *arguments)
    output = subprocess.check_output(["./program", "model.weir"], input=pack([X]), timeout=60)
    assert_same(unpack(output)[0], Y)


def python(script):
    package = {"PYTHONPATH": str(WEIR.with_name("python"))}
    return shell(sys.executable, "-c", script, env={**os.environ, **package})


def test_python_loads_a_plugin(example):
    printed = python("""import numpy as np, weir
weir.load_operators("plugin.so")
x = np.load("in.npz")["x"]
print(weir.compile("model.onnx").run(x)[0].tolist())
print(weir.jit(lambda x: weir.call_operator("example", "Scale", x, factor=2))(x).tolist())
""")
    assert printed.splitlines() == [str(Y.tolist()), str((2 * X).tolist())]
