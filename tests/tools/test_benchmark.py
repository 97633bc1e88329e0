"""The comparison benchmark's checks, turns and arithmetic."""

import json
import math
import os
import signal
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from cases import relative_error
from chart import ratio_chart
from command import ROOT, WEIR, noise, save_data_set, save_dense
from decoding import generate
from engines import ENGINES, Setup
from report import FASTEST, Row, Timing, summarise
from worker import EngineError, Worker


def script(name, arguments):
    command = [sys.executable, ROOT / "tools/bench" / name, "--build", WEIR.parent]
    brief = ["--rounds", "2", "--seconds", "0.01"]
    return subprocess.run([*command, *brief, *arguments.split()], capture_output=True, text=True)


@pytest.mark.parametrize(
    ("got", "expected", "error"),
    [
        ([8.0, 1.0], [8.0, 0.0], 0.125),
        ([math.nan, math.inf, 3.0], [math.nan, math.inf, 2.0], 0.5),
        ([math.nan], [1.0], math.inf),
        ([1.0], [math.inf], math.inf),
        ([1e-9], [0.0], math.inf),
        ([1.0], [[1.0]], math.inf),
        ([1], [1.0], math.inf),
        ([10**9], [10**9 + 1], math.inf),
        ([], [], 0),
    ],
)
def test_relative_error(got, expected, error):
    assert relative_error(np.array(got), np.array(expected)) == error


def test_each_model_counts_once_and_a_failure_leaves_it_out():
    def row(model, threads=1, **medians):
        timings = {engine: Timing(median, 0, 1) for engine, median in medians.items()}
        return Row(model, "", "", threads, timings)

    rows = [
        row("two sets", weir=1, peer=2),
        row("two sets", weir=1, peer=32),
        row("one set", weir=2, peer=1),
        row("one set", threads=2, weir=1, peer=100),
        row("half failed", weir=1, peer=100),
        row("half failed", weir=1),
    ]
    summary = summarise(rows, "peer", 1)
    assert summary.models == pytest.approx({"two sets": 8, "one set": 0.5})
    assert summary.geometric_mean == pytest.approx(2)
    assert summary.left_out == ["half failed"]


def test_the_chart_shows_the_fastest_peer_and_names_stay_text():
    medians = {"weir": 2, "slow": 9, "fast": 1}
    row = Row("<a & b>", "", "", 1, {name: Timing(time, 0, 1) for name, time in medians.items()})
    chart = ElementTree.fromstring(ratio_chart([summarise([row], FASTEST, 1)]))
    assert {"<a & b>", "0.50"} <= {element.text for element in chart}


def test_a_worker_is_stopped_between_turns_and_its_crash_is_an_error():
    dense, x = save_dense(), noise(3, 16)
    save_data_set("data", [x], [dense(x)])
    with closing(Worker()) as worker:
        worker.load(ENGINES["weir"], Setup(Path("model.onnx"), 2, WEIR.parent))
        worker.prepare(Path("data"), 1e-4)
        assert len(worker.time(0)) == 1
        for thread in Path(f"/proc/{worker.pid}/task").iterdir():
            assert "State:\tT" in (thread / "status").read_text()
        os.kill(worker.pid, signal.SIGKILL)
        with pytest.raises(EngineError, match="ended with status -9"):
            worker.time(0)


def test_all_engines_are_timed_but_only_on_right_outputs():
    dense, x = save_dense("zoo/dense/model.onnx"), noise(3, 16)
    save_data_set("zoo/dense/test_data_set_0", [x], [dense(x)])
    save_data_set("zoo/dense/test_data_set_1", [x], [dense(x) + 1])
    Path("page.md").write_text("before <!-- compare.py --> stale <!-- end --> after")
    result = script("compare.py", "zoo --threads 1 --json out.json --chart out.svg --page page.md")
    assert result.returncode == 1, result.stderr
    right, wrong = json.loads(Path("out.json").read_text())["rows"]
    assert list(right["timings"]) == list(wrong["failures"]) == list(ENGINES)
    assert not right["failures"] and not wrong["timings"]
    assert "FMA peak" in result.stdout and "output 0 is wrong" in result.stdout
    assert FASTEST in Path("out.svg").read_text()
    page = Path("page.md").read_text()
    assert page.startswith("before") and page.endswith("after") and "stale" not in page
    assert "| dense " in page and right["flops"] > 0


def test_a_peer_that_fails_is_not_fatal():
    Path("model.onnx").write_text("not a model")
    save_data_set("test_data_set_0", [noise(1)], [noise(1)])
    result = script("compare.py", ". --threads 1 --engines onnxruntime")
    assert result.returncode == 0, result.stderr
    assert "- onnxruntime on " in result.stdout


def test_matmul_is_checked_and_set_against_the_peak():
    result = script("matmul_peak.py", "--size 67")
    assert result.returncode == 0, result.stderr
    assert "% of the median peak" in result.stdout


def test_decoding_feeds_back_tokens_and_the_cache():
    calls = []

    def run(inputs):
        ids, mask, positions, cache = inputs
        calls.append((ids.tolist(), mask.shape[1], positions.tolist()))
        return [np.eye(9)[2 * ids % 9], np.concatenate([cache, ids[:, None]], axis=2)]

    prompt = [np.array([[7, 1]]), np.ones((1, 2)), np.array([[0, 1]]), np.zeros((1, 1, 0))]
    assert generate(run, prompt, 3).tolist() == [2, 4, 8]
    assert calls[1:] == [([[2]], 3, [[2]]), ([[4]], 4, [[3]])]
