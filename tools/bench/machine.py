"""Describes the machine that a benchmark runs on."""

from __future__ import annotations

import math
import os
import re
import statistics
import subprocess
from dataclasses import dataclass
from pathlib import Path

DEFAULT_BUILD = Path(__file__).resolve().parents[2] / "build"


@dataclass(frozen=True)
class Peak:
    """One core's f32 multiply-add rate, in GFLOP/s, over many short trials."""

    instruction_set: str
    best: float
    median: float


def measure_peak(build: Path, seconds: float) -> Peak:
    program = build.resolve() / "fma_peak"
    if not program.exists():
        raise SystemExit(
            f"error: {program} is missing; build Weir, or name its folder with --build"
        )
    name, *rates = subprocess.check_output([program, str(seconds)], text=True).split()
    return Peak(name, max(map(float, rates)), statistics.median(map(float, rates)))


def cpu_name() -> str:
    first = Path("/proc/cpuinfo").read_text().partition("\n\n")[0]
    facts = dict(re.findall(r"^(.*?)\s*: (.*)$", first, re.MULTILINE))
    if "CPU part" in facts:
        return f"Arm (implementer {facts['CPU implementer']}, part {facts['CPU part']})"
    return f"{facts['model name']} (family {facts['cpu family']}, model {facts['model']})"


def core_count() -> int:
    """The cores that the affinity mask and a container's quota allow."""
    cores = len(os.sched_getaffinity(0))
    try:
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
    except (OSError, ValueError):
        return cores
    return min(cores, math.ceil(quota / period))
