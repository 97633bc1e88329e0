"""Opens a model in a fresh Python that imports only NumPy and one engine, and reports the cost.

Both engines go through ONNX Runtime's interface. This file is also the child's script.
"""

from __future__ import annotations

import argparse
import importlib
import os
import pickle
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from machine import DEFAULT_BUILD, core_count

RUNS_PER_FEED = 3


@dataclass(frozen=True)
class Cost:
    seconds: float  # of creating the session
    cpu_seconds: float
    peak_mib: float  # resident, over the process's life
    serving_mib: float  # the same, from when the session exists
    outputs: list[list[Any]]  # for each feed


def peak_mib() -> float:
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def serve(engine: str, model: str, feeds: list[list[Any]]) -> tuple[Any, ...]:
    module = importlib.import_module(engine)
    options = module.SessionOptions()
    options.intra_op_num_threads = core_count()
    options.log_severity_level = 3
    start, cpu_start = time.perf_counter(), time.process_time()
    session = module.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    times = time.perf_counter() - start, time.process_time() - cpu_start

    opening_mib = peak_mib()
    Path("/proc/self/clear_refs").write_text("5")  # starts the peak again from the present size
    names = [port.name for port in session.get_inputs()]
    outputs = []
    for feed in feeds:
        for _ in range(RUNS_PER_FEED - 1):
            session.run(None, dict(zip(names, feed, strict=True)))
        outputs.append(session.run(None, dict(zip(names, feed, strict=True))))
    serving_mib = peak_mib()
    return *times, max(opening_mib, serving_mib), serving_mib, outputs


def measure(engine: str, case: Path, feeds: list[list[Any]], build: Path, cache: str) -> Cost:
    environment = {
        **os.environ,
        "PYTHONPATH": str(build.resolve() / "python"),
        "WEIR_CACHE": cache,
        "ORT_DISABLE_TELEMETRY": "1",
        "OPENBLAS_NUM_THREADS": "1",
    }
    request = pickle.dumps((engine, str(case / "model.onnx"), feeds))
    answer = subprocess.check_output([sys.executable, __file__], input=request, env=environment)
    return Cost(*pickle.loads(answer))


def measure_cold(engine: str, case: Path, feeds: list[list[Any]], build: Path) -> Cost:
    """With an empty cache, so Weir also pays for filling it."""
    with tempfile.TemporaryDirectory() as cache:
        return measure(engine, case, feeds, build, cache)


def make_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    add = parser.add_argument
    add("folders", nargs="+", type=Path, metavar="DIR", help="a model's folder, or their parent")
    add("--build", type=Path, default=DEFAULT_BUILD, help="Weir's build folder")
    return parser


if __name__ == "__main__":
    pickle.dump(serve(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
