#!/usr/bin/env python3
"""Compare Weir's gradients, and the losses of 20 optimiser steps, with PyTorch's.

usage: training_accuracy.py [NAME...]

Both train in f32, and both are measured against PyTorch in f64. A gradient's error is the norm of
its difference, over its own norm or 1e-4 of that of them all, whichever is more: the slope of a
key's bias, for one, is rounding alone. Weir passes if its worst error is within 1e-4, or 4 times
PyTorch's own; likewise for the losses. Otherwise the exit status is 1.

Needs: weir, and what training_models.py does
"""

from __future__ import annotations

import copy
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx.numpy_helper import to_array
from torch import Tensor, nn

import weir
from training_models import TASKS, export

STEPS, TOLERANCE, ALLOWANCE, CLIP_NORM = 20, 1e-4, 4, 1.0
Batch = tuple[Tensor, ...]

# The batch's size and side or length, and the rates of SGD and AdamW.
SETTINGS = {
    "resnet18": (8, 64, 1e-2, 1e-4),
    "minilm": (4, 32, 1e-2, 1e-4),
    "lstm": (4, 20, 0.3, 1e-3),
}


def loss_of(model: nn.Module, batch: Batch) -> Tensor:
    dtype = next(model.parameters()).dtype
    inputs = (x.to(dtype) if x.is_floating_point() else x for x in batch[:-1])
    return nn.functional.cross_entropy(model(*inputs), batch[-1])


def gradients_of(model: nn.Module, batch: Batch) -> dict[str, np.ndarray]:
    loss_of(model, batch).backward()
    return {name: p.grad.numpy() for name, p in model.named_parameters() if p.grad is not None}


def worst_error(found: Mapping[str, np.ndarray], exact: Mapping[str, np.ndarray]) -> float:
    floor = 1e-4 * np.linalg.norm([np.linalg.norm(x) for x in exact.values()])
    errors = [
        np.linalg.norm(found[k] - x) / max(np.linalg.norm(x), floor) for k, x in exact.items()
    ]
    return float(np.max(errors))


def losses_of(model: nn.Module, batches: Sequence[Batch], is_adam: bool, rate: float) -> np.ndarray:
    optimizer = (
        torch.optim.AdamW(model.parameters(), rate)
        if is_adam
        else torch.optim.SGD(model.parameters(), rate, momentum=0.9, weight_decay=1e-4)
    )
    losses = []
    for batch in batches:
        optimizer.zero_grad()
        loss = loss_of(model, batch)
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), CLIP_NORM)
        optimizer.step()
        losses.append(loss.item())
    return np.array(losses)


def report(name: str, what: str, ours: float, theirs: float) -> bool:
    passes = ours <= max(TOLERANCE, ALLOWANCE * theirs)
    print(
        f"| {name} | {what} | {ours:.1e} | {theirs:.1e} | {'ok' if passes else 'FAIL'} |",
        flush=True,
    )
    return passes


def check(name: str, folder: Path) -> bool:
    torch.manual_seed(0)
    count, size, *rates = SETTINGS[name]
    task, path = TASKS[name](), folder / f"{name}.onnx"
    export(task, path)
    stored = {x.name: torch.tensor(to_array(x)) for x in onnx.load(path).graph.initializer}
    task.model.load_state_dict(stored, strict=False)
    batches = [task.batch(count, size) for _ in range(4)] * (STEPS // 4)

    def twins() -> tuple[nn.Module, nn.Module]:
        return copy.deepcopy(task.model), copy.deepcopy(task.model).double()

    theirs, exact = (gradients_of(model, batches[0]) for model in twins())
    ours = weir.fetch(weir.Trainer(path).gradients(*batches[0]))
    what = f"{len(exact)} gradients"
    passes = report(name, what, worst_error(ours, exact), worst_error(theirs, exact))

    optimizers: list[weir.SGD | weir.AdamW] = [weir.SGD(0.9, weight_decay=1e-4), weir.AdamW()]
    for number, rate in enumerate(rates):
        optimizer = optimizers[number]
        trainer = weir.Trainer(path, optimizer=optimizer, clip_norm=CLIP_NORM)
        losses = np.array([float(trainer.step(*batch, learning_rate=rate)) for batch in batches])
        is_adam = isinstance(optimizer, weir.AdamW)
        single, double = (losses_of(model, batches, is_adam, rate) for model in twins())
        what = f"{type(optimizer).__name__}, loss {double[0]:.2f} to {double[-1]:.2f}"
        errors = (float(np.max(abs(x - double)) / double[0]) for x in (losses, single))
        passes &= report(name, what, *errors)
    return passes


def main(names: Sequence[str]) -> int:
    if not set(names) <= set(TASKS):
        print("usage: training_accuracy.py [NAME...]\nnames:", *TASKS, file=sys.stderr)
        return 2
    print("| Model | Of | Weir's error | PyTorch's | |\n|---|---|--:|--:|---|")
    with tempfile.TemporaryDirectory() as folder:
        results = [check(name, Path(folder)) for name in names or TASKS]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
