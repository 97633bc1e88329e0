#!/usr/bin/env python3
"""Records each model's tasks, and replays them through the real pool on many simulated cores.

The simulation has no memory bandwidth, NUMA, clock throttling or noise, and every tile finds its
data where one thread found it. So a speed-up is what the scheduler and the tiles allow, at best.
"""

from __future__ import annotations

import argparse
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from cases import find_data_sets, find_models, read_data_set
from machine import DEFAULT_BUILD, cpu_name


@dataclass(frozen=True)
class Step:
    name: str
    tiles: int
    alone: float
    with_others: float  # and the steps that ended meanwhile
    elapsed: float


@dataclass(frozen=True)
class Replay:
    """Times are in nanoseconds."""

    alone: float
    from_sleep: float
    back_to_back: float
    critical_path: list[Step]


def run(*command: object, given: str = "") -> str:
    words = [str(word) for word in command]
    result = subprocess.run(words, input=given, capture_output=True, text=True)
    if result.returncode:
        raise SystemExit(result.stderr.strip() or f"error: {words[0]} gave {result.returncode}")
    return result.stdout


def write_inputs(data_set: Path, folder: Path) -> list[str]:
    """Returns the recorder's argument for each."""
    arguments = []
    for index, array in enumerate(read_data_set(data_set).inputs):
        array.tofile(folder / f"{index}.bin")
        arguments.append(f"{folder}/{index}.bin:{'x'.join(map(str, array.shape))}")
    return arguments


def measure_costs(build: Path, distance: float) -> str:
    transfer, overlapped, *rest = map(float, run(build / "replay_costs").split()[1:])
    costs = (distance * transfer, distance * overlapped, *rest)
    return f"costs {' '.join(f'{cost:g}' for cost in costs)}\n"


def replay(build: Path, recording: str, workers: int) -> Replay:
    totals, *rows = run(build / "replay_tasks", workers, given=recording).splitlines()
    alone, from_sleep, back_to_back = map(float, totals.split())
    fields = (row.split(" ", 4) for row in rows)
    path = [Step(name, int(tiles), *map(float, times)) for tiles, *times, name in fields]
    return Replay(alone, from_sleep, back_to_back, path)


def real_speed_up(recording: str) -> float:
    """Of two threads: the median over the rounds."""
    rows = (line.split() for line in recording.splitlines() if line.startswith("real "))
    return statistics.median(float(one) / float(two) for _, one, two in rows)


def limits(result: Replay, workers: int, count: int) -> list[str]:
    """The steps on the critical path that lose most against a perfect split, with their likes."""
    groups = defaultdict(list)
    for step in result.critical_path:
        groups[step.name.split()[0], step.tiles].append(step)

    def loss(steps: list[Step]) -> float:
        return (
            sum(step.elapsed - step.with_others / workers for step in steps) / result.back_to_back
        )

    return [
        f"{loss(steps):4.0%} in {len(steps)} x {steps[0].tiles} tiles,"
        f" {1e-3 * statistics.mean(step.alone for step in steps):.1f} us ->"
        f" {1e-3 * statistics.mean(step.elapsed for step in steps):.1f}:"
        f" {max(steps, key=lambda step: loss([step])).name}"
        for steps in sorted(groups.values(), key=loss, reverse=True)[:count]
    ]


def report(name: str, recording: str, options: argparse.Namespace) -> list[float]:
    results = [replay(options.build, recording, workers) for workers in options.workers]
    last = results[-1]
    ratios = [real_speed_up(recording), *(each.alone / each.back_to_back for each in results)]
    ratios.append(last.alone / last.from_sleep)
    print(f"| {name} | {1e-6 * last.alone:.3g} | {' | '.join(f'{x:.2f}' for x in ratios)} |")
    for line in limits(last, options.workers[-1], options.limits):
        print("    ", line)
    return ratios


def main() -> int:
    def numbers(text: str) -> list[int]:
        return [int(word) for word in text.split(",")]

    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("folder", type=Path, help="a model, or a folder of them, in the ONNX backend-test layout")
    add("--workers", type=numbers, default="2,8,16,64", help="up to 64 (%(default)s)")
    add("--limits", type=int, default=3, help="kinds of step to list for the last (%(default)s)")
    add("--distance", type=float, default=1, help="multiplies the time to move a cache line")
    add("--rounds", type=int, default=7, help="of timing (%(default)s)")
    add("--build", type=Path, default=DEFAULT_BUILD, help="Weir's build folder")
    options = parser.parse_args()
    models = find_models(options.folder)
    if not models or options.rounds < 1:
        parser.error("the folder needs a model, and --rounds must be positive")

    costs = measure_costs(options.build, options.distance)
    print(f"{cpu_name()}; {costs}")
    simulated = " | ".join(f"Simulated {workers}" for workers in options.workers)
    print(f"| Model | 1 thread, ms | Real 2 | {simulated} | The last, from sleep |")
    print("|---|" + "--:|" * (len(options.workers) + 3))
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder) / "model.weir"
        for model in models:
            run(options.build / "weir", "compile", model / "model.onnx", "-o", program)
            for data_set in find_data_sets(model):
                inputs = write_inputs(data_set, Path(folder))
                recording = run(options.build / "record_tasks", program, options.rounds, *inputs)
                sizes = inputs[0].rpartition(":")[2] if inputs else ""
                rows.append(report(f"{model.name} {sizes}", costs + recording, options))
    means = (statistics.geometric_mean(column) for column in zip(*rows, strict=True))
    print(f"| Geometric mean | | {' | '.join(f'{x:.2f}' for x in means)} |")
    return 0


if __name__ == "__main__":
    sys.exit(main())
