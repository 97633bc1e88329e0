"""Compiles models ahead of time, feeds them through their tensor ports, and asks ONNX Runtime."""

import subprocess

import numpy as np
import onnx.parser
import onnxruntime
from model_folders import WEIR

onnxruntime.set_default_logger_severity(4)


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def ints(*values):
    return np.array(values, np.int64)


def scalar(value):
    return np.array(value, np.bool_ if isinstance(value, bool) else np.int64)


def parse(text, opset=18):
    return onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": {opset}, "own": 1]> {text}'
    )


def from_onnx_runtime(model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    names = [port.name for port in model.graph.input]
    return lambda *inputs: session.run(None, dict(zip(names, inputs, strict=False)))


def to_ports(inputs, values):
    """Follows docs/onnx-control.md. A sequence is a list, and an absent optional is None."""
    feeds = {}
    for declared, value in zip(inputs, values, strict=False):
        name, kind = declared.name, declared.type
        if kind.HasField("optional_type"):
            feeds[f"{name}#present"] = np.array(value is not None)
            kind = kind.optional_type.elem_type
        if kind.HasField("sequence_type"):
            items, rank = value or [], len(kind.sequence_type.elem_type.tensor_type.shape.dim)
            rows = [[*item.shape, *[-1] * (rank - item.ndim)] for item in items]
            feeds[f"{name}#shapes"] = np.array(rows, np.int64).reshape(len(items), rank)
            value = np.concatenate([noise(0), *map(np.ravel, items)])
        elif value is None:
            value = noise(*(dim.dim_value for dim in kind.tensor_type.shape.dim))
        feeds[name] = value
    return feeds


def from_ports(arrays):
    values = []
    for name, value in arrays.items():
        if "#" in name:
            continue
        if not arrays.get(f"{name}#present", True):
            values.append(None)
        elif f"{name}#shapes" in arrays:
            shapes = [row[row >= 0] for row in arrays[f"{name}#shapes"]]
            *pieces, rest = np.split(value, np.cumsum([row.prod() for row in shapes], dtype=int))
            assert not rest.size
            values.append([piece.reshape(row) for piece, row in zip(pieces, shapes, strict=True)])
        else:
            values.append(value)
    return values


def assert_same(got, expected):
    if expected is None:
        assert got is None
    elif isinstance(expected, list):
        assert isinstance(got, list)
        for pair in zip(got, expected, strict=True):
            assert_same(*pair)
    else:
        assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
        np.testing.assert_allclose(got, expected, rtol=1e-5, atol=1e-5)


class RefusedError(Exception):
    pass


def weir(*arguments):
    command = [WEIR, *arguments, "--threads", "1"]
    result = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120)
    assert result.returncode in (0, 1), result.stderr
    if result.returncode:
        raise RefusedError(result.stderr)
    return result.stdout


class Compiled:
    """One compile, which must serve every input that it is then given."""

    def __init__(self, folder, model, *flags):
        self.model = parse(model) if isinstance(model, str) else model
        self.path = folder / f"{len(list(folder.iterdir()))}.onnx"
        onnx.save(self.model, self.path)
        self.program = self.path.with_suffix(".weir")
        weir("compile", self.path, "-o", self.program, *flags)

    def run(self, feeds, specialising=False):
        inputs, outputs = self.path.with_suffix(".in.npz"), self.path.with_suffix(".out.npz")
        np.savez(inputs, **feeds)
        weir("run", self.path if specialising else self.program, "--inputs", inputs, "-o", outputs)
        with np.load(outputs) as arrays:
            return from_ports(dict(arrays))

    def __call__(self, *inputs):
        return self.run(to_ports(self.model.graph.input, inputs))

    def agrees(self, *input_sets, reference=None, specialising=False):
        """With `specialising`, the command is given the model itself, and may compile it anew."""
        reference = reference or from_onnx_runtime(self.model)
        for inputs in input_sets:
            got = self.run(to_ports(self.model.graph.input, inputs), specialising)
            assert_same(got, reference(*inputs))
        return self

    @property
    def has_loop(self):
        """Loops are found in the executable by the names of the nodes that they came from."""
        return b"(Loop," in self.program.read_bytes()
