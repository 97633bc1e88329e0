#!/usr/bin/env python3
"""Measures the peak resident memory of a Python process that serves a model's data sets.

Weir is measured with an empty cache, and again with a warm one. Each cell is the peak over the
whole process, then the peak once the model is open, in MiB. The exit status is 1 if Weir needs more
than ONNX Runtime while serving.
"""

from __future__ import annotations

import sys
import tempfile
from pathlib import Path

from cases import TOLERANCE, check_outputs, find_data_sets, find_models, read_data_set
from fresh_session import Cost, make_parser, measure
from machine import core_count, cpu_name


def measure_all(case: Path, build: Path) -> list[Cost]:
    data_sets = [read_data_set(folder) for folder in find_data_sets(case)]
    feeds = [data.inputs for data in data_sets]
    with tempfile.TemporaryDirectory() as cache:
        engines = "weir", "weir", "onnxruntime"
        costs = [measure(engine, case, feeds, build, cache) for engine in engines]
    for cost in costs:
        for outputs, data in zip(cost.outputs, data_sets, strict=True):
            check_outputs(outputs, data.outputs, TOLERANCE)
    return costs


def main() -> int:
    parser = make_parser(__doc__)
    options = parser.parse_args()
    cases = [case for folder in options.folders for case in find_models(folder)]
    if not cases or not all(map(find_data_sets, cases)):
        parser.error("it takes models that each have a data set")

    print(f"{cpu_name()}, {core_count()} cores. MiB: the whole process / while serving.\n")
    print("| Model | Weir, compiling | Weir, cached | ONNX Runtime | Weir needs no more |")
    print("|---|--:|--:|--:|---|")
    all_hold = True
    for case in cases:
        *ours, peer = costs = measure_all(case, options.build)
        holds = (
            all(cost.peak_mib <= peer.peak_mib for cost in ours),
            all(cost.serving_mib <= peer.serving_mib for cost in ours),
        )
        all_hold &= holds[1]
        verdict = " / ".join("yes" if part else "no" for part in holds)
        cells = " | ".join(f"{cost.peak_mib:.0f} / {cost.serving_mib:.0f}" for cost in costs)
        print(f"| {case.name} | {cells} | {verdict} |", flush=True)
    return int(not all_hold)


if __name__ == "__main__":
    sys.exit(main())
