"""Batch inference as a stage of Ray Data."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import ray

from weir._errors import InvalidArgumentError, NotFoundError
from weir._model import Recipe, SpecializingProgram, build
from weir._program import Model, Path, Program, load
from weir.ray._batches import Columns, run_batch
from weir.ray._instance import check_room, init
from weir.ray._model_files import is_compiled
from weir.ray._resources import as_options, check_counts, granted_cores, worker_resources
from weir.ray._shipment import Shipment

if TYPE_CHECKING:
    from ray.data import Dataset


_IDLE_SECONDS = 60


@dataclass
class _Resident:
    """A stage's program, which a worker process keeps between tasks."""

    program: Program
    last_used: float  # infinity while it runs


_residents: dict[str, _Resident] = {}


def _evict_when_idle(name: str) -> None:
    """Nothing tells a worker that a stage is over, and Ray keeps the process for other work."""
    while time.monotonic() < _residents[name].last_used + _IDLE_SECONDS:
        time.sleep(_IDLE_SECONDS)
    del _residents[name]


class Infer:
    """The stage's function. Ray Data shows this class's name."""

    def __init__(self, shipment: Shipment, outputs: Sequence[str] | None) -> None:
        self._shipment, self._outputs = shipment, outputs

    def __call__(self, batch: Columns) -> Columns:
        with granted_cores():
            resident = _residents.get(self._shipment.name)
            if not resident:
                return self._first(batch)
            resident.last_used = math.inf
            try:
                return self._run(resident.program, batch)
            finally:
                resident.last_used = time.monotonic()

    def _first(self, batch: Columns) -> Columns:
        with self._shipment.compiling() as recipe:
            program = _open(recipe)
            results = run_batch(program, batch, self._outputs)  # Some models compile only now.
        name = self._shipment.name
        _residents[name] = _Resident(program, time.monotonic())
        threading.Thread(target=_evict_when_idle, args=(name,), daemon=True).start()
        return results

    def _run(self, program: Program, batch: Columns) -> Columns:
        if not isinstance(program, SpecializingProgram):
            return run_batch(program, batch, self._outputs)
        with self._shipment.folder() as folder:
            try:
                return run_batch(program, batch, self._outputs)
            except NotFoundError:  # It is compiling again, and so reads its weights again.
                self._shipment.unpack(folder)
                return run_batch(program, batch, self._outputs)


def _open(recipe: Recipe) -> Program:
    if is_compiled(recipe):
        return load(str(recipe.source), threads=recipe.threads, device=recipe.device or "cpu")
    return build(recipe)


def _spread(dataset: Dataset, slots: int, batch_size: int) -> Dataset:
    """A block goes to one worker, and `from_numpy` makes a single block of any number of rows."""
    from ray.data.dataset import MaterializedDataset

    if not isinstance(dataset, MaterializedDataset):
        return dataset
    useful = min(slots, dataset.count() // batch_size)
    if dataset.num_blocks() >= useful:
        return dataset
    most_bytes = dataset.context.target_max_block_size or math.inf
    return dataset.repartition(
        useful * max(1, math.ceil(dataset.size_bytes() / useful / most_bytes))
    )


def _look_ahead(dataset: Dataset) -> None:
    try:
        from weir.ray._lookahead import install
    except ImportError:  # A later Ray has moved what it extends, which costs only speed.
        return
    install(dataset.context)


def infer(
    dataset: Dataset,
    model: Model,
    *,
    outputs: Sequence[str] | None = None,
    batch_size: int = 64,
    workers: int | None = None,
    threads: int = 1,
    resources: Mapping[str, float] | None = None,
    dims: Mapping[str, int] | None = None,
    device: str | None = None,
    target: str | None = None,
    precision: str = "f32",
    pins: Mapping[str, Any] | None = None,
    shapes: Mapping[str, Sequence[int | str | None]] | None = None,
    params: Path | None = None,
) -> Dataset:
    """Adds a stage that feeds each input from the column of its name, and adds one for each output.

    The inputs' columns are dropped, and the others kept. Like any stage, it runs when it is read.

    model: what `weir.compile` takes, or a `.weir` file. It is read now, on this machine.
    outputs: the names of those to keep. The default is all.
    batch_size: the most rows in one run.
    workers: the most that run at once. The default is as many as there is room for.
    threads: the CPUs that Ray grants each.
    resources: whatever else Ray must grant each, such as `{"GPU": 0.5}` or `{"memory": 2**32}`.
    The other arguments are those of `weir.compile`.
    """
    from ray.data import ActorPoolStrategy, Dataset, TaskPoolStrategy

    if not isinstance(dataset, Dataset):
        raise TypeError(f"the dataset is a ray.data.Dataset, not {type(dataset).__name__}")
    check_counts(batch_size=batch_size, workers=workers, threads=threads)
    recipe = Recipe.of(model, dims, device, target, precision, pins, shapes, params)
    granted = worker_resources(recipe, threads, resources)
    outputs = [outputs] if isinstance(outputs, str) else outputs
    if not is_compiled(recipe):  # Whatever is wrong with it is better told now than by a worker.
        known = [name for name, *_ in recipe.open().declared(True)]
        for name in set(outputs or ()).difference(known):
            raise InvalidArgumentError(f"the model has no output {name!r}; its outputs are {known}")
    init()
    check_room(granted, 1)
    arguments = Shipment(recipe), outputs
    # Tasks hold CPUs only while they run, where a pool of actors on all of them would starve the
    # stages before it. But a process cannot move to another GPU, so those need actors.
    stage: dict[str, Any] = {"fn": Infer(*arguments), "compute": TaskPoolStrategy(workers)}
    if granted.get("GPU"):
        pool = ActorPoolStrategy(max_size=workers)
        stage = {"fn": Infer, "fn_constructor_args": arguments, "compute": pool}
    slots = workers or int(ray.cluster_resources().get("CPU", 0)) // threads
    _look_ahead(dataset)
    return _spread(dataset, slots, batch_size).map_batches(
        **stage,
        batch_size=batch_size,
        batch_format="numpy",
        udf_modifying_row_count=False,
        **as_options(granted),
    )
