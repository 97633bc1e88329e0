"""Writes a fuzz target's first inputs, and a dictionary of the words that its parser knows.

usage: seeds.py TARGET FOLDER DICTIONARY

The inputs come from installed packages, from the tests' builders and from the command in $WEIR.
"""

import contextlib
import hashlib
import inspect
import io
import re
import subprocess
import sys
import tempfile
import types
from pathlib import Path

import numpy as np
import onnx
import pytest
import safetensors.numpy
from onnx import helper, numpy_helper

ROOT = Path(__file__).resolve().parents[2]
sys.path += [str(ROOT / "tests" / folder) for folder in ("frontend", "python", "tools")]
from command import WEIR  # noqa: E402

BACKEND = Path(onnx.__file__).parent / "backend" / "test" / "data"
MXNET = ROOT / ".cache" / "mxnet" / "bin" / "python"
MOST_BYTES = 6000

# ---- ONNX ----------------------------------------------------------------------------------------


def with_open_sizes(model):
    changed = onnx.ModelProto.FromString(model.SerializeToString())
    for port in changed.graph.input[:1]:
        for dim in port.type.tensor_type.shape.dim:
            dim.dim_param = dim.dim_param or f"n{dim.dim_value}"
    return changed


def with_constants(model, folder, first):
    """The inputs from `first` on take the values of the model's test."""
    changed = onnx.ModelProto.FromString(model.SerializeToString())
    for number, port in reversed(list(enumerate(model.graph.input))[first:]):
        path = folder / "test_data_set_0" / f"input_{number}.pb"
        if path.exists() and port.type.HasField("tensor_type"):
            changed.graph.initializer.append(onnx.load_tensor(path))
            changed.graph.initializer[-1].name = port.name
            del changed.graph.input[number]
    return changed


def backend_models():
    for path in sorted(BACKEND.glob("*/*/model.onnx")):
        if path.stat().st_size <= MOST_BYTES:
            model = onnx.load(path)
            yield model
            yield with_open_sizes(with_constants(model, path.parent, 1))
            yield with_constants(model, path.parent, 0)


def domain_models():
    """Calls the tests that take only a checker, with one that keeps models and judges none."""
    import domain_nodes
    import test_classical
    import test_microsoft

    models = []

    class Collector(domain_nodes.Checker):
        def add(self, model, *_):
            models.append(model)

        def refusal(self, model):
            return ""

    for tests, domain in (test_microsoft, "com.microsoft"), (test_classical, "ai.onnx.ml"):
        for name, test in vars(tests).items():
            if name.startswith("test_") and [*inspect.signature(test).parameters] == ["c"]:
                with contextlib.suppress(AssertionError, pytest.fail.Exception):
                    test(Collector(None, domain))
    return models


def onnx_seeds():
    sys.modules["weir"] = types.ModuleType("weir")  # Its graphs are made here, but not run.
    from random_graphs.check import make_case

    models = [*backend_models(), *domain_models(), *(make_case(i).model() for i in range(100))]
    return [model.SerializeToString() for model in models]


# ---- MXNet ---------------------------------------------------------------------------------------


def mxnet_seeds():
    if not MXNET.exists():
        return []
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([MXNET, Path(__file__).with_name("mxnet_seeds.py"), folder], check=True)
        return [path.read_bytes() for path in sorted(Path(folder).iterdir())]


# ---- What Weir writes ----------------------------------------------------------------------------


def compiled(sources, *flags):
    with tempfile.TemporaryDirectory() as folder:
        source, result = Path(folder, "model"), Path(folder, "model.weir")
        for data in sources:
            source.write_bytes(data)
            command = [WEIR, "compile", source, "-o", result, "--no-cache", *flags]
            if subprocess.run(command, capture_output=True, check=False).returncode == 0:
                yield result.read_bytes()


def printed(sources):
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, str(number)) for number in range(len(sources))]
        for path, data in zip(paths, sources, strict=True):
            path.write_bytes(data)
        return subprocess.check_output([ROOT / "build-fuzz/print_models", *paths]).split(b"\0")


def written_texts():
    paths = [ROOT / "tools/examples/digits.txt", *ROOT.glob("tests/runtime/stored/*.txt")]
    return [path.read_bytes() for path in paths]


def one_model_for_each_operator():
    models = {model.graph.node[0].op_type: with_open_sizes(model) for model in backend_models()
              if model.graph.input and model.graph.node}  # fmt: skip
    return {name: model.SerializeToString() for name, model in models.items()}


def text_seeds():
    return [*written_texts(), *printed(one_model_for_each_operator().values())]


def executable_seeds():
    models = one_model_for_each_operator()
    names = "Add Gather If Loop NonZero Scan Tanh TopK Unique"
    sources = [*written_texts(), *(models[name] for name in names.split())]
    stored = [path.read_bytes() for path in ROOT.glob("tests/runtime/stored/*.weir")]
    return [*stored, *compiled(sources), *compiled(sources[-3:], "--target", "sm_80")]


# ---- Tensor files --------------------------------------------------------------------------------


def saved(save, *arguments, **keywords):
    file = io.BytesIO()
    save(file, *arguments, **keywords)
    return file.getvalue()


def tensors_seeds():
    grid = np.arange(6).reshape(2, 3)
    for dtype in "?", "u1", "i2", ">i4", "i8", "f2", "f4", ">f8":
        for x in (y.astype(dtype) for y in (grid, grid.T, grid[:0], np.array(1))):
            yield from (saved(np.lib.format.write_array, x, (v, 0)) for v in (1, 2, 3))
    arrays = {dtype: grid.astype(dtype) for dtype in ("float32", "uint8", "int64")}
    yield from (saved(save, **arrays) for save in (np.savez, np.savez_compressed))
    yield safetensors.numpy.save(arrays, {"kéy": 'a "value"\n'})
    yield from (seed.partition(b"\0")[2] for seed in mxnet_seeds())
    for dtype in set(helper.get_all_tensor_dtypes()) - {onnx.TensorProto.STRING}:
        x = grid.astype(helper.tensor_dtype_to_np_dtype(dtype))
        yield numpy_helper.from_array(x, "x").SerializeToString()
        yield helper.make_tensor("x", dtype, x.shape, x.ravel()).SerializeToString()


TARGETS = {
    "onnx": (onnx_seeds, ["frontend/onnx"]),
    "mxnet": (mxnet_seeds, ["frontend/mxnet"]),
    "text": (text_seeds, ["ir/text", "ir/ops.def", "runtime/base/dtype.c", "runtime/operators"]),
    "tensors": (tensors_seeds, ["runtime/files", "tools/weir/npy.c"]),
    "executable": (executable_seeds, ["runtime/imports.c", "runtime/operators"]),
}


def dictionary(places):
    paths = [p for place in places for p in [ROOT / place, *(ROOT / place).rglob("*.c")]]
    source = "".join(path.read_text() for path in paths if path.is_file())
    return "".join(f"{word}\n" for word in sorted(set(re.findall(r'"[\w.]{2,40}"', source))))


if __name__ == "__main__":
    make, places = TARGETS[sys.argv[1]]
    for seed in make():
        if len(seed) <= MOST_BYTES or make is executable_seeds:
            Path(sys.argv[2], hashlib.sha1(seed).hexdigest()).write_bytes(seed)
    Path(sys.argv[3]).write_text(dictionary(places))
