"""Calls the `weir` command that $WEIR names, and writes small models for it."""

import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

ROOT = Path(__file__).resolve().parents[2]
WEIR = Path(os.environ.get("WEIR", ROOT / "build" / "weir")).resolve()

# A sanitizer's report must not pass for the status 1 of bad input.
ENVIRONMENT = {
    **os.environ,
    "ASAN_OPTIONS": "exitcode=99:allocator_may_return_null=1",
    "UBSAN_OPTIONS": "exitcode=99",
    "TERM": "xterm",
}

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize 9000\n" % (
    b"0" * 64
)


def is_sanitized():
    """A static LLVM holds many of the sanitizer's other names, such as __asan_init."""
    return b"__asan_default_options" in WEIR.read_bytes()


def call(*arguments, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    return subprocess.run(
        [WEIR, *arguments], env=ENVIRONMENT, encoding="utf-8", timeout=120, **options
    )


def weir(*arguments):
    """Returns the stdout of a command that must succeed."""
    result = call(*arguments)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def refused(arguments, *phrases, status=1, **options):
    """Checks that a command fails, says each phrase, and changes no file."""

    def files():
        return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}

    before = files()
    result = call(*(arguments.split() if isinstance(arguments, str) else arguments), **options)
    assert result.returncode == status, result.stderr
    assert result.stderr.startswith("error: ")
    assert not result.stdout
    for phrase in phrases:
        assert phrase in result.stderr
    assert files() == before
    return result.stderr


def run(*arguments):
    """Returns the outputs of `weir run`."""
    assert weir("run", *arguments, "--outputs", "out.npz") == ""
    with np.load("out.npz") as outputs:
        return dict(outputs)


def assert_same(got, expected):
    np.testing.assert_array_equal(got, expected, strict=True)


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def port(name, shape, dtype=np.float32):
    onnx_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype).newbyteorder("="))
    return helper.make_tensor_value_info(name, onnx_type, shape)


def node(op, inputs, output, **attributes):
    return helper.make_node(op, inputs, [output], **attributes)


def save_model(nodes, inputs, outputs, weights=None, path="model.onnx", **options):
    tensors = [numpy_helper.from_array(array, name) for name, array in (weights or {}).items()]
    graph = helper.make_graph(nodes, "test", inputs, outputs, tensors)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, path, **options)


def save_identity(array, path="model.onnx"):
    """y = x, for arrays of this type and shape."""
    x, y = (port(name, array.shape, array.dtype) for name in "xy")
    save_model([node("Identity", ["x"], "y")], [x], [y], path=path)


def save_difference(names=("a", "b"), output="y", path="model.onnx"):
    """The first input less the second, both f32[batch, 3]."""
    ports = [port(name, ["batch", 3]) for name in (*names, output)]
    save_model([node("Sub", names, output)], ports[:2], ports[2:], path=path)


def save_dense(path="model.onnx", **options):
    """y = relu(x @ w), for x of f32[batch, 16]. Returns the same function in NumPy."""
    w = noise(16, 24, seed=1)
    nodes = [node("MatMul", ["x", "w"], "product", name="dense"), node("Relu", ["product"], "y")]
    ports = [port("x", ["batch", 16])], [port("y", ["batch", 24])]
    save_model(nodes, *ports, {"w": w}, path, **options)
    return lambda x: np.maximum(x.astype(np.float64) @ w, 0).astype(np.float32)


def save_lookup(rows, path="model.onnx"):
    """y = table[ids], for ids of i64[batch, seq]."""
    ports = [port("ids", ["batch", "seq"], np.int64)], [port("y", ["batch", "seq", 2])]
    nodes = [node("Gather", ["table", "ids"], "y", name="embedding")]
    save_model(nodes, *ports, {"table": noise(rows, 2)}, path)


def save_data_set(folder, inputs, outputs):
    """Each side is a list of unnamed arrays, or a dict of named ones."""
    Path(folder).mkdir(parents=True)
    for kind, arrays in (("input", inputs), ("output", outputs)):
        named = arrays.items() if isinstance(arrays, dict) else [(None, a) for a in arrays]
        for index, (name, array) in enumerate(named):
            onnx.save_tensor(numpy_helper.from_array(array, name), f"{folder}/{kind}_{index}.pb")
