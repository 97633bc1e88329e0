"""Checks single nodes of ONNX's other domains against ONNX Runtime or a given function."""

import itertools
import subprocess

import numpy as np
import onnxruntime
from model_folders import WEIR, failures, save_folder
from onnx import helper, numpy_helper

onnxruntime.set_default_logger_severity(4)


class Fed:
    """An operand that is an input, with an array for each run. Any other is a constant."""

    def __init__(self, arrays):
        self.arrays = list(arrays)

    def port(self, name):
        """Sizes that vary are named, and share a name where they vary together."""
        axes = zip(*(array.shape for array in self.arrays), strict=True)
        dims = [s[0] if len(set(s)) == 1 else "n" + "_".join(map(str, s)) for s in axes]
        dtype = helper.np_dtype_to_tensor_dtype(self.arrays[0].dtype)
        return helper.make_tensor_value_info(name, dtype, dims)


class Checker:
    """Collects cases, and judges them all in one process."""

    def __init__(self, root, domain):
        self.root, self.domain = root, domain
        self.rng = np.random.default_rng(0)
        self.numbers = itertools.count()
        self.cases = {}

    def noise(self, *shape, dtype=np.float32):
        if np.issubdtype(dtype, np.integer):
            limits = np.iinfo(dtype)
            return self.rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)
        return np.asarray(self.rng.standard_normal(shape), dtype)

    def fed(self, *shapes, dtype=np.float32):
        return Fed(self.noise(*shape, dtype=dtype) for shape in shapes)

    def model(self, op, operands, outputs=1, domain=None, version=1, **attributes):
        """`outputs` is a count, or has a flag for each output."""
        domain = self.domain if domain is None else domain
        wanted = [True] * outputs if isinstance(outputs, int) else outputs
        results = [f"y{i}" if flag else "" for i, flag in enumerate(wanted)]
        names = ["" if operand is None else f"x{i}" for i, operand in enumerate(operands)]
        named = [(name, operand) for name, operand in zip(names, operands, strict=True) if name]
        graph = helper.make_graph(
            [helper.make_node(op, names, results, "it", domain=domain, **attributes)],
            "g",
            [x.port(name) for name, x in named if isinstance(x, Fed)],
            [helper.make_empty_tensor_value_info(name) for name in results if name],
            [numpy_helper.from_array(np.asarray(x), n) for n, x in named if not isinstance(x, Fed)],
        )
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid(self.domain, version)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def __call__(self, op, *operands, expect=None, **options):
        model = self.model(op, operands, **options)
        runs = zip(*(x.arrays for x in operands if isinstance(x, Fed)), strict=True)
        self.add(model, runs, f"{op} {str(options)[:200]}", expect)

    def add(self, model, runs, label, expect=None):
        expect = expect or reference(model)
        folder = self.root / str(next(self.numbers))
        save_folder(folder, model, [(inputs, expect(*inputs)) for inputs in runs])
        self.cases[folder] = label

    def judge(self):
        if self.cases:
            failed = failures(list(self.cases), "--rtol", "1e-4", "--scale-tol", "1e-5")
            lines = [f"{n}: {self.cases[self.root / n]}: {why}" for n, why in failed.items()]
            assert not lines, "\n".join(lines)

    def refusal(self, model):
        """What the compiler says of a model that it must refuse."""
        path = self.root / "refused.onnx"
        path.write_bytes(model.SerializeToString())
        command = [WEIR, "compile", path, "-o", self.root / "refused.weir"]
        result = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=60)
        assert result.returncode == 1, result.stderr
        return result.stderr


def reference(model):
    """ONNX Runtime, as a function from the inputs to a list of outputs."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    names = [port.name for port in model.graph.input]
    return lambda *inputs: session.run(None, dict(zip(names, inputs, strict=True)))
