#!/usr/bin/env python3
"""Times one call from Python on a small model, by each way that Weir and ONNX Runtime offer.

The exit status is 1 unless Weir's slowest way beats ONNX Runtime's fastest.
"""

from __future__ import annotations

import argparse
import statistics
import sys
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

from cases import TOLERANCE, check_outputs, find_data_sets, read_data_set
from engines import OnnxRuntime, Setup, Weir, import_weir
from machine import DEFAULT_BUILD, cpu_name

CALLS_PER_TURN = 500


def checked_calls(setup: Setup) -> dict[str, Callable[[], object]]:
    data = read_data_set(find_data_sets(setup.model.parent)[0])
    weir, peer = import_weir(setup.build), OnnxRuntime(setup).session
    options = weir.SessionOptions()
    options.intra_op_num_threads = setup.threads
    feed = {port.name: x for port, x in zip(peer.get_inputs(), data.inputs, strict=True)}
    calls = {
        "weir, program.run": partial(Weir(setup).program.run, *data.inputs),
        "weir, session.run": partial(weir.InferenceSession(setup.model, options).run, None, feed),
        "onnxruntime, session.run": partial(peer.run, None, feed),
    }
    for call in calls.values():
        check_outputs(call(), data.outputs, TOLERANCE)

    binding = peer.io_binding()
    for name, x in feed.items():
        binding.bind_cpu_input(name, x)
    for port in peer.get_outputs():
        binding.bind_output(port.name)
    return {**calls, "onnxruntime, run_with_iobinding": partial(peer.run_with_iobinding, binding)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("folder", type=Path, metavar="DIR", help="a model in the ONNX backend-test layout")
    add("--threads", type=int, default=0, help="0 is each engine's default")
    add("--rounds", type=int, default=200, help="turns for each way (%(default)s)")
    add("--build", type=Path, default=DEFAULT_BUILD, help="Weir's build folder")
    options = parser.parse_args()

    calls = checked_calls(Setup(options.folder / "model.onnx", options.threads, options.build))
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(options.rounds):
        for name, call in calls.items():
            times[name].append(timeit.timeit(call, number=CALLS_PER_TURN) / CALLS_PER_TURN * 1e6)

    medians = {name: statistics.median(turns) for name, turns in times.items()}
    print(f"{cpu_name()}\n\n| Call | Median, µs | Best, µs |\n|---|---|---|")
    for name, median in medians.items():
        print(f"| {name} | {median:.2f} | {min(times[name]):.2f} |")
    ours = max(time for name, time in medians.items() if name.startswith("weir"))
    return int(any(time <= ours for name, time in medians.items() if not name.startswith("weir")))


if __name__ == "__main__":
    sys.exit(main())
