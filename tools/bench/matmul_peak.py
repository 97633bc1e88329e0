#!/usr/bin/env python3
"""Measures relu(x @ w + b), with constant w and b, as a share of one core's FMA peak.

The peak and the product take turns, so that both see the same clock speed and the same noise.
"""

from __future__ import annotations

import argparse
import statistics
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from cases import TOLERANCE, DataSet, write_data_set
from engines import ENGINES, WEIR, Setup
from machine import DEFAULT_BUILD, cpu_name, measure_peak
from worker import EngineError, Worker


def write_model(folder: Path, size: int) -> None:
    random = np.random.default_rng(0)
    x, w = random.standard_normal((2, size, size), np.float32)
    b = random.standard_normal(size, np.float32)
    graph = helper.make_graph(
        [
            helper.make_node("MatMul", ["x", "w"], ["product"]),
            helper.make_node("Add", ["product", "b"], ["sum"]),
            helper.make_node("Relu", ["sum"], ["y"]),
        ],
        "matmul",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, x.shape)],
        [helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, x.shape)],
        [numpy_helper.from_array(w, "w"), numpy_helper.from_array(b, "b")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    onnx.save(model, folder / "model.onnx")
    y = np.maximum(x.astype(np.float64) @ w + b, 0).astype(np.float32)
    write_data_set(folder / "test_data_set_0", DataSet([x], [y]))


def measure(worker: Worker, options: argparse.Namespace) -> None:
    operations = 2 * options.size**3
    peaks, rates = [], []
    for _ in range(options.rounds):
        peaks.append(measure_peak(options.build, options.seconds))
        rates += [1e-9 * operations / seconds for seconds in worker.time(options.seconds)]

    print(f"{cpu_name()}, {peaks[0].instruction_set}, one thread")
    print(f"{options.engine}: {options.size}^3 matmul + bias + ReLU, {len(rates)} runs")
    for name, rate, peak in (
        ("median", statistics.median(rates), statistics.median(peak.median for peak in peaks)),
        ("best", max(rates), max(peak.best for peak in peaks)),
    ):
        print(f"{name:6} {rate:6.1f} GFLOP/s, {rate / peak:.1%} of the {name} peak of {peak:.1f}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--size", type=int, default=1024, help="M, N and K (%(default)s)")
    add("--engine", choices=ENGINES, default=WEIR)
    add("--rounds", type=int, default=10, help="turns for each side (%(default)s)")
    add("--seconds", type=float, default=0.2, help="length of a turn (%(default)s)")
    add("--build", type=Path, default=DEFAULT_BUILD, help="Weir's build folder")
    options = parser.parse_args()
    if min(options.size, options.rounds, options.seconds) <= 0:
        parser.error("--size, --rounds and --seconds must be positive")

    with tempfile.TemporaryDirectory() as name, closing(Worker()) as worker:
        folder = Path(name)
        write_model(folder, options.size)
        try:
            worker.load(ENGINES[options.engine], Setup(folder / "model.onnx", 1, options.build))
            worker.prepare(folder / "test_data_set_0", TOLERANCE)
            measure(worker, options)
        except EngineError as error:
            print(f"error: {error}", file=sys.stderr)
            return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
