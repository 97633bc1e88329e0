"""`Inspection.report`, for each kind of thing that can be inspected."""

import json
import re

import numpy as np
import pytest

import weir

TEXT = b"weir 1\ninput x: f32[n, 4]\noutput y = exp(x)\n"
X = np.ones((5, 4), np.float32)


def data_of(report, name):
    return json.loads(re.search(f'id="{name}-data">(.*?)</script>', report.html, re.S)[1])


def test_a_report_is_saved_as_it_is(tmp_path):
    seen = weir.inspect(TEXT)
    report = seen.report()
    report.save(tmp_path / "report.html")
    assert (tmp_path / "report.html").read_bytes() == report.html.encode()
    assert data_of(report, "model") == json.loads(seen.render(format="json"))
    assert data_of(report, "profile") is None


@pytest.mark.parametrize("kind", ["text", "program", "file", "function"])
def test_a_profile_is_counted_at_the_sizes_of_its_inputs(kind, tmp_path):
    weir.compile(TEXT).save(tmp_path / "model.weir")
    if kind == "function":
        seen = weir.jit(lambda x: np.exp(x)).inspect(X[:2])
    else:
        models = {"text": TEXT, "program": weir.compile(TEXT), "file": tmp_path / "model.weir"}
        seen = weir.inspect(models[kind], assume={"n": 2})
    report = seen.report({"x": X}, threads=1)
    (step,), profile = data_of(report, "model")["steps"], data_of(report, "profile")
    assert step["bytes"] == profile["steps"][0]["bytes"] == 2 * X.nbytes
    assert profile["threads"] == 1
    assert seen.steps[0].bytes == 2 * X[:2].nbytes


def test_bad_inputs_are_named():
    with pytest.raises(weir.InvalidArgumentError, match="no input 'z'"):
        weir.inspect(TEXT).report({"z": X})
    with pytest.raises(weir.InvalidArgumentError, match="only arrays"):
        weir.inspect(TEXT).report({"x": weir.Variable(X)})
