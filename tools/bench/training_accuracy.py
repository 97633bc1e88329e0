#!/usr/bin/env python3
"""Compare Weir's gradients, and the losses of 20 optimiser steps, with PyTorch's.

usage: training_accuracy.py [NAME...]

Both train in f32, and both are measured against PyTorch in f64. A gradient's error is the norm of
its difference, over its own norm or 1e-4 of that of them all, whichever is more: the slope of a
key's bias, for one, is rounding alone. A ReLU whose input is zero but for rounding may take either
slope, so the reference takes the one that the engine did. Weir passes if its gradients are within
1e-4, and its losses within that or 4 times PyTorch's own. Otherwise the exit status is 1.

Needs: weir, and what training_models.py does
"""

from __future__ import annotations

import copy
import itertools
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
KINK_WIDTH = 1e-5
Batch = tuple[Tensor, ...]
Kink = tuple[int, int]  # which call of a ReLU, and which of its elements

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


def exact_gradients(
    model: nn.Module, batch: Batch, crossed: Sequence[Kink]
) -> tuple[dict[str, np.ndarray], list[Kink]]:
    """In f64, with the `crossed` inputs on the other side of zero. Also lists those that may be."""
    model, calls = copy.deepcopy(model).double(), itertools.count()
    kinks: list[Kink] = []

    def cross(_: nn.Module, inputs: tuple[Tensor]) -> Tensor:
        call, x = next(calls), inputs[0]
        values, shift = x.detach().flatten(), x.new_zeros(x.numel())
        kinks.extend((call, int(i)) for i in (values.abs() < KINK_WIDTH).nonzero())
        places = [i for number, i in crossed if number == call]
        shift[places] = -2 * values[places]
        return x + shift.view(x.shape)

    for module in model.modules():
        if isinstance(module, nn.ReLU):
            module.register_forward_pre_hook(cross)
    return gradients_of(model, batch), kinks


def gradient_error(found: Mapping[str, np.ndarray], model: nn.Module, batch: Batch) -> float:
    exact, kinks = exact_gradients(model, batch, [])
    error = worst_error(found, exact)
    crossed: list[Kink] = []
    for kink in kinks:
        other = worst_error(found, exact_gradients(model, batch, [*crossed, kink])[0])
        if other < error / 2:
            error, crossed = other, [*crossed, kink]
    return error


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


def report(name: str, what: str, ours: float, theirs: float, allowance: float) -> bool:
    passes = ours <= max(TOLERANCE, allowance * theirs)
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

    theirs = gradients_of(copy.deepcopy(task.model), batches[0])
    ours = weir.fetch(weir.Trainer(path).gradients(*batches[0]))
    our_error, their_error = (gradient_error(x, task.model, batches[0]) for x in (ours, theirs))
    passes = report(name, f"{len(theirs)} gradients", our_error, their_error, 0)

    optimizers: list[weir.SGD | weir.AdamW] = [weir.SGD(0.9, weight_decay=1e-4), weir.AdamW()]
    for number, rate in enumerate(rates):
        optimizer = optimizers[number]
        trainer = weir.Trainer(path, optimizer=optimizer, clip_norm=CLIP_NORM)
        losses = np.array([float(trainer.step(*batch, learning_rate=rate)) for batch in batches])
        is_adam = isinstance(optimizer, weir.AdamW)
        single, double = (losses_of(model, batches, is_adam, rate) for model in twins())
        what = f"{type(optimizer).__name__}, loss {double[0]:.2f} to {double[-1]:.2f}"
        our_error, their_error = (
            float(np.max(abs(x - double)) / double[0]) for x in (losses, single)
        )
        passes &= report(name, what, our_error, their_error, ALLOWANCE)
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
