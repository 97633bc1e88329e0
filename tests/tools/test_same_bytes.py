"""The same model and options give the same file, whatever process or build of Weir writes it."""

import os
import subprocess
from pathlib import Path

import pytest

from command import ENVIRONMENT, WEIR, node, noise, port, save_model

TARGETS = "x86-64,x86-64-v3,x86-64-v4,aarch64"


def save_network():
    """Has every kind of convolution and product, a pool and a softmax, over named sizes."""
    weights = {
        "stem": noise(32, 3, 5, 5),
        "square": noise(32, 32, 3, 3),
        "depthwise": noise(32, 1, 3, 3),
        "pointwise": noise(512, 32, 1, 1),
        "dense": noise(512, 1100),  # enough for two threads to pack weights
    }
    nodes = [
        node("Conv", ["x", "stem"], "a", strides=[2, 2], pads=[2] * 4),
        node("Conv", ["a", "square"], "b", pads=[1] * 4),
        node("Conv", ["b", "depthwise"], "c", group=32, pads=[1] * 4),
        node("MaxPool", ["c"], "d", kernel_shape=[3, 3], strides=[2, 2]),
        node("Conv", ["d", "pointwise"], "e"),
        node("Tanh", ["e"], "f"),
        node("ReduceMean", ["f"], "g", axes=[2, 3], keepdims=0),
        node("MatMul", ["g", "dense"], "h"),
        node("Transpose", ["h"], "i"),
        node("MatMul", ["h", "i"], "j"),
        node("Softmax", ["j"], "y"),
    ]
    save_model(nodes, [port("x", ["n", 3, "h", "w"])], [port("y", ["n", "n"])], weights)


def compiled(command, targets, threads, model="model.onnx"):
    flags = ["--target", targets, "--threads", str(threads), "-o", "out.weir"]
    subprocess.run([command, "compile", model, *flags], env=ENVIRONMENT, check=True, timeout=300)
    return Path("out.weir").read_bytes()


def test_threads_paths_and_the_order_of_targets_do_not_matter():
    save_network()
    first = compiled(WEIR, "x86-64-v3,aarch64", 1)
    moved = Path("model.onnx").rename("moved.onnx").resolve()
    is_same = compiled(WEIR, "aarch64,x86-64-v3", 5, moved) == first
    assert is_same


@pytest.mark.skipif("WEIR_PEER" not in os.environ, reason="needs a build by another C compiler")
def test_the_c_compiler_that_built_weir_does_not_matter():
    save_network()
    is_same = compiled(WEIR, TARGETS, 2) == compiled(os.environ["WEIR_PEER"], TARGETS, 2)
    assert is_same, "does some call have two arguments that both emit code or make expressions?"
