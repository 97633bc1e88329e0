"""Deep and wide graphs compile and run on a small stack, and agree with ONNX Runtime."""

import numpy as np
import onnxruntime
import pytest

from command import WEIR
from compile_scaling import measure
from large_graphs import SHAPES, make_model

# At 256 KiB, a recursion with 128 bytes a frame overflows. LLVM's time sets the two exceptions.
NODES = dict.fromkeys(SHAPES, 2500) | {"random_graph": 300, "shared_weights": 100}


@pytest.mark.parametrize("name", SHAPES)
def test_runs_on_a_small_stack(name, tmp_path):
    model = make_model(name, NODES[name], symbolic=True)
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    numbers, feeds = np.random.default_rng(0), {}
    for port in model.graph.input:
        shape = [dim.dim_value or 3 for dim in port.type.tensor_type.shape.dim]
        feeds[port.name] = numbers.standard_normal(shape, np.float32)
    np.savez(tmp_path / "in.npz", **feeds)

    files = ["--inputs", tmp_path / "in.npz", "--outputs", tmp_path / "out.npz"]
    cost = measure([WEIR, "run", tmp_path / "model.onnx", *files], most_seconds=600)
    assert cost.status == 0, cost.errors

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    expected = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)
    with np.load(tmp_path / "out.npz") as outputs:
        for port, array in zip(model.graph.output, expected, strict=True):
            assert np.isfinite(array).all()
            tolerance = 1e-4 * np.abs(array).max(initial=0)
            np.testing.assert_allclose(
                outputs[port.name], array, rtol=0, atol=tolerance, strict=True
            )
