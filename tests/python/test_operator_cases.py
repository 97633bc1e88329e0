"""Operators against ONNX Runtime, with sizes open or fixed and operands fed or constant.

Where the two differ, onnx.reference decides. WEIR_SEEDS asks for more cases of each kind.
"""

import os

import numpy as np
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import weir
from operator_cases import MAKERS


def single_node(op, opset, inputs, output_count, attributes, is_open=True, has_constants=False):
    """A model and its feeds."""
    names = ["" if array is None else f"x{i}" for i, array in enumerate(inputs)]
    feeds = {name: np.asarray(array) for name, array in zip(names, inputs, strict=True) if name}
    constants = [n for n, a in feeds.items() if n != "x0" and (has_constants or not a.size)]
    weights = [numpy_helper.from_array(feeds.pop(name), name) for name in constants]
    ports = [
        helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(a.dtype), [None] * a.ndim if is_open else a.shape
        )
        for name, a in feeds.items()
    ]
    results = [f"y{i}" for i in range(output_count)]
    node = helper.make_node(op, names, results, **attributes)
    outputs = [helper.make_empty_tensor_value_info(name) for name in results]
    graph = helper.make_graph([node], op, ports, outputs, weights)
    return helper.make_model(
        graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10
    ), feeds


def by_onnxruntime(model, feeds):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)


def by_reference(model, feeds):
    return ReferenceEvaluator(model).run(None, feeds)


def assert_close(got, expected):
    for ours, theirs in zip(got, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=2e-5, strict=True)


@pytest.mark.parametrize("make", MAKERS)
def test_seeded_cases(make):
    failures = []
    for seed in range(int(os.environ.get("WEIR_SEEDS", 6))):
        case = make(np.random.default_rng(seed))
        model, feeds = single_node(*case, is_open=seed % 2 == 0, has_constants=seed % 4 > 1)
        got, complaints = weir.compile(model, cache=False).run(feeds), []
        for peer in by_onnxruntime, by_reference:
            try:
                assert_close(got, peer(*single_node(*case, is_open=False)))
                break
            except Exception as error:  # Each peer lacks some operators and types.
                complaints.append(" ".join(str(error).split())[:200])
        else:
            failures.append(f"seed {seed}: {case[:2]} {case[4]}: {complaints}")
    assert not failures, "\n".join(failures)


def test_batch_norm_before_opset_14_trains_when_asked_for_statistics():
    x = np.float32([[1, 10], [3, 30]])
    ones, zeros = np.ones(2, np.float32), np.zeros(2, np.float32)
    attributes = {"momentum": 0.5, "epsilon": 0.0}
    model, feeds = single_node(
        "BatchNormalization", 9, [x, ones, zeros, zeros, ones], 5, attributes
    )
    expected = [[[-1, -1], [1, 1]], [1, 10], [1, 50.5], [2, 20], [1, 100]]
    assert_close(weir.compile(model).run(feeds), map(np.float32, expected))


def test_gemm_scales_integers_by_fractions():
    a, b, c = np.int32([[1, 2]]), np.int32([[3, -3], [4, -4]]), np.int32([3, 1])
    model, feeds = single_node("Gemm", 13, [a, b, c], 1, {"alpha": 0.5, "beta": 0.5})
    assert weir.compile(model).run(feeds)[0].tolist() == [[7, -5]]
