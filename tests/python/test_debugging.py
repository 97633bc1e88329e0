"""Taps, diagnoses, profiles and traces from Python."""

import json
import os
import threading
import time

import numpy as np
import pytest

import weir

TEXT = b"""weir 1
input x: f32[n, 64]
origin "first" shifted = sub(x, 1)
origin "second" root = sqrt(shifted)
origin "third" output y = matmul(root, transpose(root, [1, 0]))
"""
X = np.random.default_rng(0).uniform(1, 2, (96, 64)).astype(np.float32)


def test_taps_follow_the_outputs():
    outputs = weir.compile(TEXT, taps=["root", "shifted"]).run(X)
    assert outputs.names == ("y", "root", "shifted")
    np.testing.assert_allclose(outputs["root"], np.sqrt(X - 1), rtol=1e-6)
    with pytest.raises(weir.InvalidArgumentError, match='did you mean "shifted"'):
        weir.compile(TEXT, taps="shfited")


def test_a_diagnosis_names_the_node_and_outlives_its_inputs(tmp_path):
    clean = weir.debug(TEXT, {"x": X}, {"root": np.sqrt(X - 1)})
    assert (clean.fault, clean.origin) == (None, "")
    with pytest.raises(weir.InvalidArgumentError, match="no fault was found"):
        clean.cut(tmp_path)
    wrong = weir.debug(TEXT, {"x": X}, {"shifted": X - 1, "root": np.sqrt(X)}, dims={"n": 96})
    assert (wrong.fault, wrong.origin, wrong.tensor) == ("reference", "second", "root")

    x = X - 1
    found = weir.debug(TEXT, {"x": x})
    x[:] = 0
    assert str(found).startswith("second is the first to give NaN")
    found.cut(tmp_path)
    assert [port.name for port in weir.compile(tmp_path / "model.txt").inputs] == ["shifted"]
    assert (X - 1 - 1).tobytes() in (tmp_path / "test_data_set_0" / "input_0.pb").read_bytes()


@pytest.mark.parametrize(
    ("inputs", "phrase"),
    [({}, "is missing"), ({"x": X[:, :3]}, "must be"), ({"x": X, "z": X}, "no input named")],
)
def test_inputs_that_do_not_fit_are_no_diagnosis(inputs, phrase):
    with pytest.raises(weir.InvalidArgumentError, match=phrase):
        weir.debug(TEXT, inputs)


@pytest.mark.parametrize("make", [weir.compile, weir.InferenceSession])
def test_a_profile_counts_the_work(make):
    rows = weir.profile(make(TEXT), {"x": X}, runs=3)
    (product,) = (row for row in rows if row.kernel == "matmul")
    assert (product.origin, product.calls) == ("third", 3)
    assert product.flops >= 3 * 2 * 96 * 96 * 64 and product.nanoseconds > 0


def test_a_trace_has_each_thread_and_its_file_has_each_span(tmp_path):
    program = weir.compile(TEXT, threads=2)
    submitter = threading.Thread(target=lambda: program.submit(X).result())
    start = time.monotonic_ns()
    with weir.trace(tmp_path / "trace.json") as trace:
        with pytest.raises(weir.InvalidArgumentError, match="another trace"):
            weir.trace()
        program.run(X)
        submitter.start()
        submitter.join()
    program.run(X)

    spans = trace.spans
    assert trace.lost_count == 0
    assert all(start <= span.start <= span.end <= time.monotonic_ns() for span in spans)
    assert sum(span.kind == "run" for span in spans) == 2
    assert submitter.native_id in {span.thread for span in spans if span.kind == "submit"}
    steps = {(row.step, row.kernel, row.origin) for row in weir.profile(program, {"x": X})}
    kernels = [span for span in spans if span.kind == "kernel"]
    assert {(span.step, span.kernel, span.origin) for span in kernels} == steps

    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    saved = [event for event in events if event.get("cat") == "kernel"]
    assert [(e["pid"], e["tid"], round(e["dur"] * 1000)) for e in saved] == [
        (os.getpid(), span.thread, span.end - span.start) for span in kernels
    ]
