"""The same script under ONNX Runtime and under Weir; and the guide, whose snippets all run."""

import importlib
import queue
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest

import weir

X = np.random.default_rng(0).standard_normal((3, 16), np.float32)
PORTS = """
    <ir_version: 9, opset_import: ["" : 19]>
    ports (float[batch, 16] x, int64[?, batch] ids, bool flag, double[2] unused)
        => (float[batch, width] y, int64[rows, ?] twice, float16[?, ?] half, bool opposite)
        <float[1] bias = {0.5}>
    {
        y = Add(x, bias)
        twice = Concat<axis = 0>(ids, ids)
        half = Cast<to = 10>(x)
        opposite = Not(flag)
    }
"""


def ordinary_script(ort, model, is_tuned):
    """Returns all that it can see."""
    ort.set_default_logger_severity(3)
    options, run_options = ort.SessionOptions(), ort.RunOptions()
    seen = [ort.get_device(), options.intra_op_num_threads, int(options.graph_optimization_level)]
    providers = None
    if is_tuned:
        options.intra_op_num_threads, options.inter_op_num_threads = 2, 1
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
        options.execution_mode = ort.ExecutionMode.ORT_SEQUENTIAL
        options.enable_cpu_mem_arena = options.enable_mem_pattern = False
        options.log_severity_level = run_options.log_severity_level = 3
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.add_free_dimension_override_by_name("batch", 3)
        options.add_free_dimension_override_by_name("absent", 3)
        providers = [("CUDAExecutionProvider", {"device_id": 0}), "CPUExecutionProvider"]
    with pytest.raises(AttributeError):
        options.intra_op_threads = 1
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        session = ort.InferenceSession(model, sess_options=options, providers=providers)
    seen += [len(warned), session.get_providers(), session.get_provider_options()]
    seen += ["CPUExecutionProvider" in ort.get_available_providers()]
    seen += [
        (a.name, a.type, a.shape, str(a)) for a in session.get_inputs() + session.get_outputs()
    ]
    fields = "producer_name graph_name domain description graph_description version"
    seen += [getattr(session.get_modelmeta(), f) for f in [*fields.split(), "custom_metadata_map"]]

    feed = {"x": X, "ids": [[1, 2, 3]], "flag": np.array(True), "unused": np.zeros(2)}
    for names in None, [], ["opposite", "y"]:
        outputs = session.run(names, feed, run_options)
        seen += [type(outputs), [(type(y), y.dtype, y.tolist()) for y in outputs]]
    if is_tuned:
        answers = queue.Queue()
        session.run_async(["twice"], feed, lambda *answer: answers.put(answer), "mine")
        (twice,), *rest = answers.get(timeout=60)
        seen += [twice.tolist(), rest]
    with pytest.raises(ValueError, match="ids"):
        session.run(None, {"x": X})
    with pytest.raises(Exception, match="absent"):
        session.run(["absent"], feed)
    return seen


@pytest.mark.parametrize("is_tuned", [False, True])
def test_a_script_sees_the_same_under_both(is_tuned):
    model = onnx.parser.parse_model(PORTS)
    if is_tuned:
        model.producer_name, model.domain, model.model_version = "tests", "org.weir", 7
        model.doc_string, model.graph.doc_string = "A model", "Its graph"
        onnx.helper.set_model_props(model, {"labels": "chat, çà", "version": ""})
    onnx.save(model, "model.onnx")
    source = Path("model.onnx") if is_tuned else model.SerializeToString()
    expected = ordinary_script(importlib.import_module("onnxruntime"), source, is_tuned)
    assert ordinary_script(weir, source, is_tuned) == expected


def save_dense():
    text = """<ir_version: 9, opset_import: ["" : 19]>
        dense (float[batch, 16] x) => (float[batch, 4] y) { y = MatMul(x, w) }"""
    model, w = onnx.parser.parse_model(text), np.arange(64, dtype=np.float32).reshape(16, 4)
    model.graph.initializer.append(onnx.numpy_helper.from_array(w, "w"))
    onnx.save(model, "model.onnx")
    return model, w


def test_a_model_proto_compiles_and_a_session_loads_the_result():
    model, w = save_dense()
    weir.compile(model).save("model.weir")
    session = weir.InferenceSession("model.weir")
    assert session.get_outputs()[0].shape == ["batch", 4]
    np.testing.assert_allclose(session.run(["y"], {"x": X})[0], X @ w, 1e-5, 1e-4)
