"""`weir bench`: its inputs and its reports. No test depends on how long anything takes."""

import json
from pathlib import Path

import numpy as np
import pytest

from command import (
    call,
    node,
    noise,
    port,
    refused,
    save_data_set,
    save_dense,
    save_difference,
    save_lookup,
    save_model,
    weir,
)


def bench(*arguments):
    return json.loads(weir("bench", *arguments, "--json", "--runs", "20"))


def test_json_report():
    save_dense()
    np.savez("in.npz", x=noise(5, 16))
    report = bench("model.onnx", "--inputs", "in.npz", "--threads", "2", "--warmup", "3")
    assert report["inputs"] == [{"name": "x", "dtype": "f32", "shape": [5, 16]}]
    assert (report["threads"], report["runs"], report["warmup_runs"]) == (2, 20, 3)
    assert not report["inputs_generated"] and "kernels" not in report
    latency = report["latency_ms"]
    assert 0 < latency["min"] <= latency["p50"] <= latency["p90"] <= latency["p99"]
    assert latency["min"] <= latency["mean"] <= latency["max"] == latency["p99"]
    assert report["compile_ms"] > 0


def test_peak_memory_counts_the_tensors():
    save_difference()
    weir("compile", "model.onnx", "-o", "model.weir")  # a compile has a peak of its own
    small, large = (bench("model.weir", "--dim", f"batch={n}") for n in (1, 8_000_000))
    assert large["peak_memory_bytes"] - small["peak_memory_bytes"] > 2 * 8_000_000 * 3 * 4


def test_profile_counts_the_work():
    save_dense()
    kernels = bench("model.onnx", "--dim", "batch=100", "--profile")["kernels"]
    assert sum(kernel["share"] for kernel in kernels) == pytest.approx(1, abs=1e-4)
    operations = sum(1e6 * kernel["gflop_per_s"] * kernel["time_ms"] for kernel in kernels)
    assert operations == pytest.approx(2 * 100 * 16 * 24, rel=0.1)
    assert any("dense" in kernel["origin"] and kernel["calls"] == 1 for kernel in kernels)


def test_text_report():
    save_dense()
    result = call("bench", "model.onnx", "--seconds", "0", "--profile")
    assert result.returncode == 0 and "batch=1" in result.stderr
    for phrase in ("x: f32[1, 16], generated", "compile", "p99", "MiB", "GFLOP/s", "GB/s"):
        assert phrase in result.stdout


@pytest.mark.parametrize("rows", [1, 10])
def test_generated_inputs_are_valid_and_sized_by_dim(rows):
    save_lookup(rows)
    weir("compile", "model.onnx", "-o", "model.weir")
    for model in ("model.onnx", "model.weir"):
        report = bench(model, "--dim", "seq=7")
        assert report["inputs_generated"] and report["inputs"][0]["shape"] == [1, 7]


def test_a_generated_size_may_be_the_sum_of_two_others():
    nodes = [node("Concat", ["past", "new"], "all", axis=1), node("MatMul", ["all", "w"], "y")]
    inputs = [port("past", [1, "p"]), port("new", [1, "n"]), port("w", [1, "total", 1])]
    save_model(nodes, inputs, [port("y", [1, 1, 1])])
    assert [entry["shape"][1] for entry in bench("model.onnx")["inputs"]] == [64, 64, 128]
    refused("bench model.onnx --dim total=1000", "generated inputs of p=64 n=64", "--inputs")


@pytest.mark.parametrize("side", [32, 128, 224, 256, 512])
def test_generated_sizes_include_those_of_images(side):
    nodes = [node("Flatten", ["image"], "flat"), node("MatMul", ["flat", "w"], "y")]
    ports = [port("image", [1, "side", "side"])], [port("y", [1])]
    save_model(nodes, *ports, {"w": noise(side * side)})
    assert bench("model.onnx")["inputs"][0]["shape"] == [1, side, side]


def test_a_folder_brings_its_first_data_set():
    save_dense("m/model.onnx")
    save_data_set("m/test_data_set_0", [noise(3, 16)], [])
    save_data_set("m/test_data_set_1", [noise(4, 16)], [])
    assert bench("m")["inputs"][0]["shape"] == [3, 16]
    assert bench("m", "--inputs", "m/test_data_set_1")["inputs"][0]["shape"] == [4, 16]


def test_json_is_valid_for_any_name():
    awkward = '"\\\n\x01\x7f%sé\U0001f30a'
    save_difference((awkward, "NOT-UTF8"))
    model = Path("model.onnx")
    model.write_bytes(model.read_bytes().replace(b"NOT-UTF8", b"\xff\xed\xa0\x80ok\xe2\x82"))
    names = [entry["name"] for entry in bench(model, "--profile")["inputs"]]
    assert names == [awkward, "\ufffd" * 4 + "ok" + "\ufffd" * 2]
