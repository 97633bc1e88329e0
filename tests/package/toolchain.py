"""Runs compilers and their programs, and makes a small convolutional network for them."""

import subprocess

import numpy as np
from onnx.reference import ReferenceEvaluator

from cases import TOLERANCE, check_outputs
from command import node, noise, port, save_model, weir
from stream import PROGRAMS, pack, unpack

RUNNER = PROGRAMS / "first_result.c", PROGRAMS / "with_weir.c"


def shell(*command, **options):
    """Returns the stdout of a command that must succeed without a warning."""
    result = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert (result.returncode, result.stderr) == (0, ""), result.stdout
    return result.stdout


def build(prefix, *arguments, compiler="gcc"):
    """Builds ./program, which finds the installed libraries and those of the current folder."""
    lib = next(prefix.rglob("libweir_rt.so")).parent
    search = "-I.", f"-I{prefix}/include", "-L.", f"-L{lib}", f"-Wl,-rpath,{lib}:$ORIGIN"
    shell(compiler, "-Wall", "-Wextra", *search, *arguments, "-o", "program")


def needed(path):
    """The libraries that a file names, without their versions or the dynamic loader."""
    lines = [line.split() for line in shell("objdump", "-p", path).splitlines()]
    names = {words[1].partition(".so")[0] for words in lines if words[:1] == ["NEEDED"]}
    return {name for name in names if not name.startswith("ld-")}


class ConvNet:
    """f32[batch, 3, 12, 12] to f32[batch, 10], with answers from ONNX's reference evaluator."""

    def __init__(self, folder):
        self.onnx, self.compiled = folder / "model.onnx", folder / "model.weir"
        nodes = [
            node("Conv", ["image", "w", "b"], "conv", pads=[1] * 4),
            node("Relu", ["conv"], "relu"),
            node("MaxPool", ["relu"], "pool", kernel_shape=[2, 2], strides=[2, 2]),
            node("Flatten", ["pool"], "flat"),
            node("MatMul", ["flat", "classes"], "scores"),
        ]
        weights = {"w": noise(8, 3, 3, 3), "b": noise(8), "classes": noise(8 * 6 * 6, 10)}
        ports = [port("image", ["batch", 3, 12, 12])], [port("scores", ["batch", 10])]
        save_model(nodes, *ports, weights, self.onnx)
        weir("compile", self.onnx, "-o", self.compiled)
        self.image = noise(3, 3, 12, 12, seed=1)
        scores = ReferenceEvaluator(str(self.onnx)).run(None, {"image": self.image})[0]
        self.scores = scores.astype(np.float32)

    def check(self, *command):
        """Runs a program that was built from RUNNER."""
        output = subprocess.check_output(command, input=pack([self.image]), timeout=60)
        check_outputs(unpack(output), [self.scores], TOLERANCE)
