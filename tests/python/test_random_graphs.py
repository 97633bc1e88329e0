"""A slice of the random graphs, and proof that their check notices small faults."""

import numpy as np
import pytest
from onnx import numpy_helper

from random_graphs.check import describe, judge, make_case, reduced


@pytest.mark.parametrize("seed", range(80))
def test_agrees_with_onnxruntime(seed):
    case = make_case(seed)
    if judge(case).failure:
        pytest.fail(describe(reduced(case, lambda verdict: verdict.failure)))


def scale_weights(model):
    """By one part in ten thousand."""
    used = {n.input[1] for n in model.graph.node if n.op_type in ("MatMul", "Conv")}
    for tensor in model.graph.initializer:
        array = numpy_helper.to_array(tensor)
        if tensor.name in used and array.dtype == np.float32:
            tensor.CopyFrom(numpy_helper.from_array(array * np.float32(1.0001), tensor.name))
    return model


def swap_extremes(model):
    for node in model.graph.node:
        node.op_type = {"Max": "Min", "ReduceMax": "ReduceMin"}.get(node.op_type, node.op_type)
    return model


def forget_pad_values(model):
    for node in model.graph.node:
        if node.op_type == "Pad" and any(node.input[2:]) and node.attribute[0].s == b"constant":
            del node.input[2:]
    return model


@pytest.mark.parametrize("plant", [scale_weights, swap_extremes, forget_pad_values])
def test_notices_a_planted_fault(plant):
    cases = (make_case(seed) for seed in range(1000))
    touched = (case for case in cases if plant(case.model()) != case.model())
    verdicts = [judge(case, plant) for case, _ in zip(touched, range(5), strict=False)]
    assert sum("wrong" in (verdict.failure or "") for verdict in verdicts) >= 3
