#!/usr/bin/env python3
"""Measures what tracing costs, and how well a profile's rows add up to a run on one thread.

Plain and observed runs take short turns, and each figure is the median of the pairs' ratios.
"""

from __future__ import annotations

import argparse
import statistics
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

from cases import TOLERANCE, check_outputs, find_data_sets, find_models, read_data_set
from engines import import_weir
from machine import DEFAULT_BUILD, cpu_name

TURN_SECONDS = 0.01


def median_ratio(first: Callable[[], float], second: Callable[[], float], rounds: int) -> float:
    """Of the first to the second, which goes first in every other round."""
    ratios = [first() / second() if i % 2 else 1 / second() * first() for i in range(rounds)]
    return statistics.median(ratios)


def measure(weir: Any, folder: Path, threads: int, rounds: int) -> tuple[float, float, float]:
    """A run's seconds; then over those, a traced run's, and on one thread the profile's sum."""
    data = read_data_set(find_data_sets(folder)[0])
    program = weir.compile(folder / "model.onnx", threads=threads)
    check_outputs(program.run(*data.inputs), data.outputs, TOLERANCE)
    timer = timeit.Timer(lambda: program.run(*data.inputs))
    seconds = min(timer.repeat(3, 1))
    count = max(round(TURN_SECONDS / seconds), 1)

    def plain() -> float:
        timer.timeit(1)  # Starting a trace clears its memory, and so the caches.
        return timer.timeit(count)

    def traced() -> float:
        with weir.trace() as trace:
            elapsed = plain()
        if trace.lost_count:
            raise ValueError("the trace is full")
        return elapsed

    def profiled() -> float:
        feeds = {port.name: x for port, x in zip(program.inputs, data.inputs, strict=True)}
        return 1e-9 * float(sum(r.nanoseconds for r in weir.profile(program, feeds, runs=count)))

    total = median_ratio(profiled, plain, rounds // 2) if threads == 1 else 1
    return seconds, median_ratio(traced, plain, rounds), total


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("folder", type=Path, metavar="DIR", help="models in the ONNX backend-test layout")
    add("--threads", type=int, default=2, help="besides one (%(default)s)")
    add("--rounds", type=int, default=40, help="turns for each way (%(default)s)")
    add("--build", type=Path, default=DEFAULT_BUILD, help="Weir's build folder")
    options = parser.parse_args()

    weir = import_weir(options.build)
    print(f"{cpu_name()}\n")
    print(f"| Model | Run, ms | Tracing, 1 thread | {options.threads} threads | Sum of the rows |")
    print("|---|--:|--:|--:|--:|")
    for folder in find_models(options.folder):
        seconds, alone, total = measure(weir, folder, 1, options.rounds)
        shared = measure(weir, folder, options.threads, options.rounds)[1]
        costs = f"{alone - 1:+.1%} | {shared - 1:+.1%}"
        print(f"| {folder.name} | {1e3 * seconds:.3g} | {costs} | {total:.1%} |", flush=True)


if __name__ == "__main__":
    main()
