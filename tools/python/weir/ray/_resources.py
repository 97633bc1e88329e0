"""What a worker asks of Ray, and keeping to what it is granted."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import ray

from weir import _native
from weir._errors import InvalidArgumentError
from weir._model import Recipe


def check_counts(least: int = 1, /, **counts: int | None) -> None:
    for name, count in counts.items():
        if count is not None and (not hasattr(count, "__index__") or count < least):
            raise InvalidArgumentError(f"{name} must be an integer from {least} up, not {count!r}")


def worker_resources(
    recipe: Recipe, threads: int, others: Mapping[str, float] | None
) -> dict[str, float]:
    """What to ask Ray for, for each worker."""
    if "CPU" in (others or {}):
        raise InvalidArgumentError("a worker's CPUs are set by `threads`, not by `resources`")
    if recipe.device not in (None, "cpu", "cuda", "cuda:0"):
        raise InvalidArgumentError(
            f'Ray chooses the GPUs, so the device is "cpu" or "cuda", not {recipe.device!r}'
        )
    gpus = {"GPU": 1} if recipe.device not in (None, "cpu") else {}
    return {"CPU": threads, **gpus, **(others or {})}


def as_options(resources: Mapping[str, float]) -> dict[str, Any]:
    """For a task or actor, which takes the common ones by other names."""
    others = dict(resources)
    names = {"CPU": "num_cpus", "GPU": "num_gpus", "memory": "memory"}
    options = {option: others.pop(name) for name, option in names.items() if name in others}
    return {**options, "resources": others} if others else options


@contextlib.contextmanager
def granted_cores() -> Iterator[None]:
    """Runs and compiles keep to them in this, also those of a custom operator."""
    granted = max(1, int(ray.get_runtime_context().get_assigned_resources().get("CPU", 1)))
    _native.set_threads(granted)
    _native.set_compile_threads(granted)
    try:
        yield
    finally:
        _native.set_threads(0)
        _native.set_compile_threads(0)


def fetch(reference: ray.ObjectRef[Any]) -> Any:
    """`ray.get`, keeping the CPUs. On a task's own thread it would let a queued task take them."""
    with ThreadPoolExecutor(1) as elsewhere:
        return elsewhere.submit(ray.get, reference).result()
