#!/usr/bin/env python3
"""Measures a model under many callers, among forked workers, with rare requests, and idle.

Each figure is the median of a few rounds, in which the engines take turns, each in a fresh C
process whose last result is checked. ONNX Runtime takes part if its header is given.
"""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from cases import TOLERANCE, DataSet, check_outputs, find_data_sets, find_models, read_data_set
from machine import DEFAULT_BUILD, core_count, cpu_name
from stream import build_with_onnxruntime, build_with_weir, pack, unpack

Figures = dict[str, float]


@dataclass(frozen=True)
class Load:
    name: str
    callers: int = 1
    processes: int = 1
    pause_ms: int = 0


@dataclass(frozen=True)
class Engine:
    name: str
    program: Path
    model: Path
    threads: int
    forks: bool = False


def loads(callers: int) -> list[Load]:
    return [
        Load("1 caller"),
        Load("2 callers", 2),
        Load(f"{callers} callers", callers),
        Load("10 forked workers", processes=10),
        Load("a call every 50 ms", pause_ms=50),
        Load("idle", 0),
    ]


def measure(engine: Engine, load: Load, data: DataSet, seconds: float) -> Figures:
    numbers = engine.threads, load.callers, load.processes, load.pause_ms, seconds
    command = [str(part) for part in (engine.program, engine.model, *numbers)]
    result = subprocess.run(command, input=pack(data.inputs), capture_output=True, check=True)
    check_outputs(unpack(result.stdout), data.outputs, TOLERANCE)
    figures: Figures = json.loads(result.stderr.splitlines()[-1])
    return figures


def make_engines(case: Path, options: argparse.Namespace, folder: Path) -> list[Engine]:
    build, model, compiled = options.build.resolve(), case / "model.onnx", folder / "model.weir"
    subprocess.run([build / "weir", "compile", model, "-o", compiled], check=True)
    weir = build_with_weir(folder / "weir", "load.c", build / "libweir_rt.so")
    counts = sorted({core_count(), 1}, reverse=True)
    engines = [Engine("Weir", weir, compiled, count, forks=True) for count in counts]
    if options.onnxruntime_header:
        peer = build_with_onnxruntime(folder / "peer", "load.c", options.onnxruntime_header)
        engines += [Engine("ONNX Runtime", peer, model, count) for count in counts]
    return engines


def print_row(model: str, load: Load, engine: Engine, rounds: list[Figures]) -> None:
    f = {key: statistics.median(figures[key] for figures in rounds) for key in rounds[0]}
    cells = [""] * 7
    if f["rate"]:
        cells[:4] = f"{f['rate']:.0f}", *(f"{f[k]:.3g}" for k in ("p50_ms", "p99_ms", "worst_ms"))
    if load.processes == 1:
        cells[4] = f"{1e3 * f['cores'] / f['rate']:.3g}" if f["rate"] else ""
        cells[5:] = f"{100 * f['cores']:.3f}", f"{f['working_mib']:.2f}"
    print("|", " | ".join([model, load.name, engine.name, str(engine.threads), *cells]), "|")


def report(case: Path, options: argparse.Namespace, folder: Path) -> None:
    data = read_data_set(find_data_sets(case)[0])
    engines = make_engines(case, options, folder)
    trials: dict[tuple[Load, Engine], list[Figures]] = {
        (load, engine): []
        for load in loads(options.callers)
        for engine in engines
        if (engine.forks or load.processes == 1) and options.only in load.name
    }
    for _ in range(options.rounds):
        for (load, engine), rounds in trials.items():
            rounds.append(measure(engine, load, data, options.seconds))
    for (load, engine), rounds in trials.items():
        print_row(case.name, load, engine, rounds)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("folders", nargs="+", type=Path, metavar="DIR", help="a model's folder, or their parent")
    add("--onnxruntime-header", type=Path, metavar="FILE", help="the path of onnxruntime_c_api.h")
    add("--callers", type=int, default=100, help="threads in the crowd (%(default)s)")
    add("--only", default="", metavar="TEXT", help="the loads with this in their names")
    add("--seconds", type=float, default=2, help="of each trial (%(default)s)")
    add("--rounds", type=int, default=3, help="trials of each kind (%(default)s)")
    add("--build", type=Path, default=DEFAULT_BUILD, help="Weir's build folder")
    options = parser.parse_args()
    cases = [case for folder in options.folders for case in find_models(folder)]
    if not cases or not all(map(find_data_sets, cases)) or options.rounds < 1:
        parser.error("it takes at least one round, and models that each have a data set")

    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    print(f"{cpu_name()}, {core_count()} cores.\n")
    print(
        "| Model | Load | Engine | Threads | Calls/s | p50, ms | p99, ms | Worst, ms "
        "| CPU a call, ms | CPU, % of a core | Working memory, MiB |\n"
        + "|---" * 3
        + "|--:" * 8
        + "|"
    )
    for case in cases:
        with tempfile.TemporaryDirectory() as folder:
            try:
                report(case, options, Path(folder))
            except (subprocess.CalledProcessError, OSError, ValueError) as error:
                print(f"error: {case}: {error}", file=sys.stderr)
                return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
