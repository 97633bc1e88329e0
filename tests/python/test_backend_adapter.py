"""weir.backend, under ONNX's own runner on a slice of its node tests."""

import unittest
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.backend.test import runner
from onnx.backend.test.loader import load_model_tests

import weir.backend
from programs import run_script

CASES = [
    "add_bcast",
    "argmax_default_axis_example",
    "basic_conv_with_padding",
    "cast_FLOAT_to_BFLOAT16",
    "gather_negative_indices",
    "gemm_all_attributes",
    "if",
    "layer_normalization_2d_axis1",
    "lstm_defaults",
    "maxpool_2d_pads",
    "nonzero_example",
    "reduce_sum_keepdims_random",
    "reshape_negative_dim",
    "scan9_sum",
    "slice_neg_steps",
    "softmax_axis_0",
    "split_variable_parts_1d_opset18",
    "unsqueeze_two_axes",
]


@pytest.fixture(scope="module")
def node_tests():
    def load_slice(kind):
        cases = load_model_tests(kind=kind) if kind == "node" else []
        return [case for case in cases if case.name.removeprefix("test_") in CASES]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(runner, "load_model_tests", load_slice)
        return runner.Runner(weir.backend, __name__).test_cases["OnnxBackendNodeModelTest"]


@pytest.mark.parametrize("name", CASES)
def test_onnx_node_test(node_tests, name):
    result = unittest.TestResult()
    node_tests(f"test_{name}_cpu").run(result)
    assert (result.errors, result.failures, result.skipped) == ([], [], [])


def test_a_node_runs_with_each_value_of_its_axes():
    node = onnx.helper.make_node("ReduceMax", ["x", "axes"], ["y"], keepdims=0)
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    assert weir.backend.run_node(node, [x, np.array([0])])["y"].tolist() == [3, 4, 5]

    folder = Path(onnx.backend.test.loader.DATA_DIR, "node/test_unsqueeze_axis_0")
    prepared = weir.backend.prepare(onnx.load(folder / "model.onnx"))
    for axis in 0, 2, 0:
        x = np.zeros((3, 4, 5), np.float32)
        assert prepared.run([x, np.array([axis])])[0].shape == np.expand_dims(x, axis).shape


def test_only_the_cpu_is_supported_and_onnx_is_not_imported_early():
    assert weir.backend.supports_device("CPU") and not weir.backend.supports_device("CUDA:0")
    with pytest.raises(weir.UnsupportedError):
        weir.backend.prepare(b"", "CUDA")
    run_script("import sys, weir.backend; assert 'onnx' not in sys.modules")
