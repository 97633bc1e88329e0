#!/usr/bin/env python3
"""Measures how a compile's CPU time and peak memory grow with the number of nodes.

Each compile is a fresh process with a stack of 256 KiB. The exit status is 1 unless all succeed,
and ten times the nodes never costs more than 15 times the time or the memory.
"""

from __future__ import annotations

import argparse
import itertools
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from large_graphs import SHAPES, make_model
from machine import cpu_name

STACK_BYTES = 256 << 10
ALLOWED_GROWTH = 1.5  # beyond linear, for each tenfold step

# A child's peak memory starts at its parent's, so the parent is a bare interpreter.
LAUNCHER = """
import os, resource, sys
stack, seconds = map(int, sys.argv[1:3])
resource.setrlimit(resource.RLIMIT_STACK, (stack, stack))
resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
_, status, usage = os.wait4(os.posix_spawn(sys.argv[3], sys.argv[3:], os.environ), 0)
print(os.waitstatus_to_exitcode(status), usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
"""


class Cost(NamedTuple):
    status: int
    seconds: float
    mib: float
    errors: str


def measure(command: list[str | Path], most_seconds: int) -> Cost:
    """Runs a command on a small stack, and stops it after so much CPU time."""
    limits = str(STACK_BYTES), str(most_seconds)
    result = subprocess.run(
        [sys.executable, "-IS", "-c", LAUNCHER, *limits, *command], capture_output=True, text=True
    )
    status, seconds, kib = result.stdout.split()[-3:]
    return Cost(int(status), float(seconds), int(kib) / 1024, result.stderr)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", metavar="SHAPE", help=f"any of {', '.join(SHAPES)}")
    parser.add_argument("--nodes", type=int, nargs="+", default=[1_000, 10_000, 100_000])
    parser.add_argument("--dims", choices=["fixed", "symbolic"], help="only one kind of size")
    parser.add_argument("--rounds", type=int, default=1, help="keep the best of so many")
    parser.add_argument("--seconds", type=int, default=600, help="CPU time that a compile may take")
    parser.add_argument("--build", type=Path, default=Path(__file__).parents[2] / "build")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the models here")
    options = parser.parse_args()
    if unknown := [name for name in options.shapes if name not in SHAPES]:
        parser.error(f"there is no shape {unknown[0]!r}")
    return options


def measure_shape(name: str, dims: str, folder: Path, options: argparse.Namespace) -> list[Cost]:
    """The cost at each number of nodes, up to the first failure."""
    costs: list[Cost] = []
    for nodes in options.nodes:
        path = folder / f"{name}-{dims}-{nodes}.onnx"
        if not path.exists():
            path.write_bytes(make_model(name, nodes, dims == "symbolic").SerializeToString())
        command = [options.build / "weir", "compile", path, "-o", folder / "model.weir"]
        costs.append(min(measure(command, options.seconds) for _ in range(options.rounds)))
        if costs[-1].status:
            break
    return costs


def worst_growth(nodes: list[int], amounts: list[float]) -> float:
    """Scaled to a tenfold step in nodes."""
    steps = itertools.pairwise(zip(nodes, amounts, strict=True))
    return max((10 * (b / a) / (n / m) for (m, a), (n, b) in steps), default=0)


def main() -> int:
    options = parse_options()
    counts = ", ".join(f"{nodes:,}" for nodes in options.nodes)
    print(f"{cpu_name()}; at {counts} nodes\n")
    print("| Graph | Sizes | CPU time, s | Worst growth | Peak memory, MiB | Worst growth |")
    print("|---|---|--:|--:|--:|--:|")
    all_hold = True
    kinds = [options.dims] if options.dims else ["fixed", "symbolic"]
    for name, dims in itertools.product(options.shapes or SHAPES, kinds):
        with tempfile.TemporaryDirectory() as scratch:
            costs = measure_shape(name, dims, options.keep or Path(scratch), options)
        if costs[-1].status:
            reason = costs[-1].errors.partition("\n")[0] or f"status {costs[-1].status}"
            print(f"| {name} | {dims} | failed at {options.nodes[len(costs) - 1]:,}: {reason} |")
            all_hold = False
            continue
        row = f"| {name} | {dims} |"
        for amounts, digits in ([c.seconds for c in costs], 2), ([c.mib for c in costs], 0):
            growth = worst_growth(options.nodes, amounts)
            all_hold &= growth <= 10 * ALLOWED_GROWTH
            row += f" {', '.join(f'{amount:.{digits}f}' for amount in amounts)} | {growth:.1f} |"
        print(row, flush=True)
    return int(not all_hold)


if __name__ == "__main__":
    sys.exit(main())
