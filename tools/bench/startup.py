#!/usr/bin/env python3
"""Measures the time from starting a process to its first result, against ONNX Runtime.

Weir is timed three ways: a .weir file, a linked object, and the ONNX file with a warm cache. ONNX
Runtime is timed inside a fresh Python for only its session creation and first run, and also as a
whole C program if its header is given. All files are in the page cache. Every result is checked.
"""

from __future__ import annotations

import argparse
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from cases import TOLERANCE, Array, check_outputs, find_data_sets, find_models, read_data_set
from machine import DEFAULT_BUILD, core_count, cpu_name
from stream import build_with_onnxruntime, build_with_weir, pack, unpack

SESSION = "onnxruntime, session and run"
LIBRARY = "onnxruntime, C program"

Trial = Callable[[], tuple[float, list[Array]]]


def time_process(inputs: Path, *command: str | Path) -> tuple[float, list[Array]]:
    """The clock stops at the first byte of the outputs, so the exit is not counted."""
    with inputs.open("rb") as source:
        start = time.perf_counter()
        with subprocess.Popen(command, stdin=source, stdout=subprocess.PIPE, bufsize=0) as process:
            assert process.stdout
            first = process.stdout.read(1)
            seconds = time.perf_counter() - start
            rest = process.stdout.read()
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return seconds, unpack(first + rest)


def time_session(model: Path, inputs: list[Array]) -> tuple[float, list[Array]]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = core_count()
    options.log_severity_level = 3
    start = time.perf_counter()
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    names = [port.name for port in session.get_inputs()]
    outputs = session.run(None, dict(zip(names, inputs, strict=True)))
    return time.perf_counter() - start, outputs


def time_fresh_session(model: Path, inputs: list[Array]) -> tuple[float, list[Array]]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        return executor.submit(time_session, model, inputs).result()


def weir_trials(model: Path, inputs: Path, build: Path, folder: Path) -> dict[str, Trial]:
    def program(name: str, library: str, *flags: str | Path) -> Path:
        return build_with_weir(folder / name, "first_result.c", build / library, *flags)

    compiled, linkable = folder / "model.weir", folder / "model.o"
    subprocess.run([build / "weir", "compile", model, "-o", compiled], check=True)
    subprocess.run([build / "weir", "compile", compiled, "-o", linkable], check=True)
    trial = partial(partial, time_process, inputs)
    return {
        "weir, .weir file": trial(program("loaded", "libweir_rt.so"), compiled),
        "weir, linked": trial(program("linked", "libweir_rt.so", "-DLINKED", linkable)),
        "weir, cached": trial(program("cached", "libweir.so", "-DIMPORTED"), model),
    }


def library_trial(model: Path, inputs: Path, header: Path, folder: Path) -> Trial:
    program = build_with_onnxruntime(folder / "peer", "first_result.c", header)
    return partial(time_process, inputs, program, model, str(core_count()))


def measure(case: Path, options: argparse.Namespace, folder: Path) -> dict[str, list[float]]:
    model, inputs = case / "model.onnx", folder / "inputs"
    data = read_data_set(find_data_sets(case)[0])
    inputs.write_bytes(pack(data.inputs))
    os.environ["WEIR_CACHE"] = str(folder / "cache")
    trials = weir_trials(model, inputs, options.build.resolve(), folder)
    trials[SESSION] = partial(time_fresh_session, model, data.inputs)
    if options.onnxruntime_header:
        trials[LIBRARY] = library_trial(model, inputs, options.onnxruntime_header, folder)

    times: dict[str, list[float]] = {name: [] for name in trials}
    for _ in range(1 + options.rounds):
        for name, trial in trials.items():
            seconds, outputs = trial()
            check_outputs(outputs, data.outputs, TOLERANCE)
            times[name].append(seconds)
    return {name: samples[1:] for name, samples in times.items()}  # the first fills the caches


def print_rows(model: str, times: dict[str, list[float]]) -> None:
    medians = {name: statistics.median(samples) for name, samples in times.items()}
    for name, median in medians.items():
        ratios = [f"{medians[p] / median:.2f}" if p in times else "" for p in (SESSION, LIBRARY)]
        cells = model, name, f"{1e3 * median:.1f}", f"{1e3 * min(times[name]):.1f}", *ratios
        print("|", " | ".join(cells), "|", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("folders", nargs="+", type=Path, metavar="DIR", help="a model's folder, or their parent")
    add("--onnxruntime-header", type=Path, metavar="FILE", help="the path of onnxruntime_c_api.h")
    add("--rounds", type=int, default=9, help="starts of each kind (%(default)s)")
    add("--build", type=Path, default=DEFAULT_BUILD, help="Weir's build folder")
    options = parser.parse_args()
    cases = [case for folder in options.folders for case in find_models(folder)]
    if not cases or not all(map(find_data_sets, cases)) or options.rounds < 1:
        parser.error("it takes at least one round, and models that each have a data set")

    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    print(f"{cpu_name()}, {core_count()} cores. A ratio is ONNX Runtime's median over the row's.\n")
    print("| Model | Start | Median, ms | Best, ms | Ratio to session | Ratio to C program |")
    print("|---|---|--:|--:|--:|--:|")
    for case in cases:
        with tempfile.TemporaryDirectory() as folder:
            try:
                print_rows(case.name, measure(case, options, Path(folder)))
            except (subprocess.CalledProcessError, OSError, ValueError) as error:
                print(f"error: {case}: {error}", file=sys.stderr)
                return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
