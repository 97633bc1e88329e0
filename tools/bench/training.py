#!/usr/bin/env python3
"""Times a training step in Weir, in PyTorch and under torch.compile, and gives their peak memory.

A step is forward, backward and update. Each engine's first loss is checked, and they take turns as
in compare.py. Needs what training_models.py does.
"""

from __future__ import annotations

import argparse
import importlib
import re
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cases import Array, DataSet, write_data_set
from compare import names, positive, thread_counts, time_data_set
from engines import WEIR, Bound, Setup, import_weir
from machine import DEFAULT_BUILD, cpu_name
from report import Row, ratio_text, table
from worker import Worker

EAGER, COMPILED = "pytorch", "torch.compile"
LEARNING_RATE = 1e-4


@dataclass(frozen=True)
class Job:
    task: str
    arguments: tuple[float, ...]
    batch: tuple[int, int]
    is_adamw: bool  # or else SGD with momentum

    def make(self) -> Any:
        """Imports PyTorch, which Weir's process must not hold in its memory."""
        import torch

        from training_models import TASKS

        torch.manual_seed(0)
        make: Callable[..., Any] = TASKS[self.task]
        return make(*self.arguments)


JOBS = {
    "resnet18": Job("resnet18", (), (16, 224), False),
    "minilm": Job("minilm", (0.1,), (8, 128), True),
    "minilm.no_dropout": Job("minilm", (0,), (8, 128), True),
}


def remembering_first(step: Callable[[], float]) -> Bound:
    first = np.array(step(), np.float32)
    return Bound(step, lambda: [first])


class Idle:
    """Only imports an engine, so that its memory can be told from the training's."""

    def __init__(self, engine: str, setup: Setup) -> None:
        module = import_weir(setup.build) if engine == WEIR else importlib.import_module("torch")
        importlib.import_module("weir._training" if engine == WEIR else "training_models")
        self.version = str(module.__version__)

    def bind(self, inputs: list[Array]) -> Bound:
        raise NotImplementedError("it only imports")


class WeirTraining:
    def __init__(self, job: Job, setup: Setup) -> None:
        weir = import_weir(setup.build)
        self.version: str = weir.__version__
        optimizer = weir.AdamW() if job.is_adamw else weir.SGD(momentum=0.9)
        self.trainer = weir.Trainer(
            setup.model, optimizer=optimizer, threads=setup.threads, cache=False
        )

    def bind(self, inputs: list[Array]) -> Bound:
        return remembering_first(
            lambda: float(self.trainer.step(*inputs, learning_rate=LEARNING_RATE))
        )


class TorchTraining:
    def __init__(self, job: Job, compiles: bool, setup: Setup) -> None:
        import torch
        import torch._inductor.config

        torch.set_num_threads(setup.threads)
        torch._inductor.config.compile_threads = 1
        self.version: str = torch.__version__
        model = job.make().model.train()
        make = torch.optim.AdamW if job.is_adamw else partial(torch.optim.SGD, momentum=0.9)
        self.optimizer = make(model.parameters(), lr=LEARNING_RATE)
        self.model = torch.compile(model, dynamic=False) if compiles else model

    def bind(self, inputs: list[Array]) -> Bound:
        import torch

        *given, labels = map(torch.tensor, inputs)

        def step() -> float:
            self.optimizer.zero_grad()
            loss = torch.nn.functional.cross_entropy(self.model(*given), labels)
            loss.backward()
            self.optimizer.step()
            return float(loss.detach())

        return remembering_first(step)


def write_case(job: Job, folder: Path) -> None:
    import torch

    from training_models import export

    task = job.make()
    export(task, folder / "model.onnx")
    *given, labels = batch = task.batch(*job.batch)
    with torch.no_grad():
        loss = torch.nn.functional.cross_entropy(task.model(*given), labels)
    write_data_set(folder, DataSet([x.numpy() for x in batch], [loss.numpy()]))


def mebibytes(worker: Worker, field: str) -> int:
    return (
        int(re.findall(rf"{field}:\s*(\d+)", Path(f"/proc/{worker.pid}/status").read_text())[0])
        >> 10
    )


def measure(name: str, folder: Path, threads: int, options: argparse.Namespace) -> list[str]:
    job, setup = JOBS[name], Setup(folder / "model.onnx", threads, options.build)
    row = Row(name, "", "", threads)
    with ExitStack() as stack:
        workers = {engine: stack.enter_context(closing(Worker())) for engine in options.engines}
        idle = {}
        for engine, worker in workers.items():
            worker.load(partial(Idle, engine), setup)
            idle[engine] = mebibytes(worker, "VmRSS")
            in_torch = partial(TorchTraining, job, engine == COMPILED)
            worker.load(partial(WeirTraining, job) if engine == WEIR else in_torch, setup)
        options.tolerance = 0.2 if any(job.arguments) else 1e-4  # Each draws its own dropout.
        time_data_set(workers, folder, row, options)
        if row.failures:
            raise SystemExit(f"error: {row.failures}")
        peaks = {engine: mebibytes(worker, "VmHWM") for engine, worker in workers.items()}
    return [
        name,
        str(threads),
        *(f"{row.timings[engine].median_ms:.0f}" for engine in workers),
        *(ratio_text(row.ratio(engine)) for engine in workers if engine != WEIR),
        *(f"{peak} ({peak - idle[engine]})" for engine, peak in peaks.items()),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--models", type=names, metavar="A,B", default=",".join(JOBS), help="%(default)s")
    add(
        "--engines",
        type=names,
        metavar="A,B",
        default=f"{WEIR},{EAGER},{COMPILED}",
        help="%(default)s",
    )
    add("--threads", type=thread_counts, metavar="N,N", default="1,all", help="%(default)s")
    add("--rounds", type=positive, default=5, help="turns for each engine (%(default)s)")
    add("--build", type=Path, default=DEFAULT_BUILD, help="Weir's build folder")
    parser.set_defaults(seconds=0)
    options = parser.parse_args()
    if unknown := {*options.models} - JOBS.keys() | {*options.engines} - {WEIR, EAGER, COMPILED}:
        parser.error(f"there is no such model or engine as {sorted(unknown)}")

    lines = []
    for name in options.models:
        with tempfile.TemporaryDirectory() as folder:
            write_case(JOBS[name], Path(folder))
            lines += [measure(name, Path(folder), count, options) for count in options.threads]
    header = [
        *(f"{engine}, ms" for engine in options.engines),
        *(f"{engine} / {WEIR}" for engine in options.engines if engine != WEIR),
        *(f"{engine}, MiB" for engine in options.engines),
    ]
    print(f"{cpu_name()}. Memory is the peak, and in brackets its part above the imports.\n")
    print(table(["model", "threads", *header], lines, 1))


if __name__ == "__main__":
    main()
