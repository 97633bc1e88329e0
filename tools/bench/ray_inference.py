#!/usr/bin/env python3
"""Compares batch inference through Ray with a direct loop on the same cores.

Ray's own processes share those cores. Its time runs from asking for the results to having the last,
so it includes scheduling, moving the rows, and gathering the outputs on the driver. The direct loop
does half of the rows one run at a time, and half with as many runs as cores; the faster counts.
The exit status is 1 unless Ray's median turn keeps 85% of the best direct one.
"""

from __future__ import annotations

import argparse
import logging
import os
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from cases import TOLERANCE, Array, check_outputs, find_data_sets, read_data_set
from engines import import_weir
from machine import DEFAULT_BUILD, core_count, cpu_name

GOAL = 0.85
Columns = dict[str, Array]


def timed(work: Callable[[], list[Columns]]) -> tuple[float, list[Array]]:
    """Its seconds, and its outputs in the order of the rows."""
    start = time.perf_counter()
    batches = work()
    seconds = time.perf_counter() - start
    columns = {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}
    order = np.argsort(columns.pop("row"))
    return seconds, [column[order] for column in columns.values()]


def direct(program: Any, rows: Columns, batch_size: int, callers: int) -> list[Columns]:
    def run(start: int) -> Columns:
        batch = {name: column[start : start + batch_size] for name, column in rows.items()}
        numbers = batch.pop("row")
        results = program.run(batch)
        return {"row": numbers, **dict(zip(results.names, results, strict=True))}

    with ThreadPoolExecutor(callers) as threads:
        return list(threads.map(run, range(0, len(rows["row"]), batch_size)))


def in_object_store(rows: Columns, block_size: int) -> Any:
    import ray.data

    logging.getLogger("ray.data").setLevel(logging.ERROR)
    ray.data.DataContext.get_current().enable_progress_bars = False
    count, stored = len(rows["row"]), ray.put(rows)

    def fill(batch: Columns) -> Columns:
        return {name: column[batch["id"]] for name, column in ray.get(stored).items()}

    numbers = ray.data.range(count, override_num_blocks=-(-count // block_size))
    return numbers.map_batches(fill).materialize()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("folder", type=Path, metavar="DIR", help="a model in the ONNX backend-test layout")
    add("--rows", type=int, default=1920, help="in a turn (%(default)s)")
    add("--batch-size", type=int, default=16, help="rows in a run (%(default)s)")
    add("--block-size", type=int, default=192, help="rows in one of Ray's blocks (%(default)s)")
    add("--turns", type=int, default=3, help="after the first, which compiles (%(default)s)")
    add("--build", type=Path, default=DEFAULT_BUILD, help="Weir's build folder")
    options = parser.parse_args()

    weir, cores, model = import_weir(options.build), core_count(), options.folder / "model.onnx"
    os.environ["PYTHONPATH"] = sys.path[0]  # for the workers
    program = weir.compile(model, threads=cores)
    samples = read_data_set(find_data_sets(options.folder)[0]).inputs
    picks = np.arange(options.rows)
    rows = {port.name: x[picks % len(x)] for port, x in zip(program.inputs, samples, strict=True)}
    rows["row"] = picks
    halves = [{name: np.array_split(x, 2)[half] for name, x in rows.items()} for half in (0, 1)]
    print(f"{cpu_name()}, {cores} cores, {options.rows} rows\n")
    print("| Turn | Direct, rows/s | Ray, rows/s |\n|---|--:|--:|")

    room = 3 * sum(column.nbytes for column in rows.values()) + (1 << 30)
    weir.ray.init("local", num_cpus=cores, object_store_memory=room)
    direct_rates, ray_rates = [], []
    try:
        dataset = in_object_store(rows, options.block_size)
        stage = weir.ray.infer(dataset, model, batch_size=options.batch_size)
        for turn in range(options.turns + 1):
            seconds, got = timed(lambda: list(stage.iter_batches(batch_size=None)))
            together, early = timed(lambda: direct(program, halves[0], options.batch_size, 1))
            apart, late = timed(lambda: direct(program, halves[1], options.batch_size, cores))
            check_outputs(got, [*map(np.concatenate, zip(early, late, strict=True))], TOLERANCE)
            direct_rates.append(options.rows / 2 / min(together, apart))
            ray_rates.append(options.rows / seconds)
            print(f"| {turn or 'First'} | {direct_rates[-1]:.1f} | {ray_rates[-1]:.1f} |")
    finally:
        weir.ray.shutdown()
    share = statistics.median(ray_rates[1:]) / max(direct_rates)
    print(f"\nRay keeps {share:.0%}, and {ray_rates[0] / max(direct_rates):.0%} in its first turn.")
    return int(share < GOAL)


if __name__ == "__main__":
    sys.exit(main())
