"""One worker of a training job."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from weir._arrays import Array
from weir._training import Plan, Trainer
from weir._variables import fetch
from weir.ray._collective import Group
from weir.ray._parcels import Parcel
from weir.ray._resources import granted_cores
from weir.ray._shipment import Shipment

State = Mapping[str, Array]


class Job(NamedTuple):
    plan: Plan
    batches: Callable[[int, int], Any]
    learning_rate: Callable[[int], float]
    steps: int
    checkpoint_every: int


class Progress(NamedTuple):
    step: int
    loss: float
    state: State | None  # after that step, if it ends at a checkpoint


def take_up(trainer: Trainer, state: State) -> None:
    pending = [*state.items()]
    try:
        while pending:
            name, value = pending[-1]
            trainer.state[name].assign(value)
            pending.pop()
    except KeyboardInterrupt:  # which must not leave half of one state and half of another
        take_up(trainer, dict(pending))
        raise


def _arguments(batch: Any) -> tuple[Any, ...]:
    return tuple(batch) if isinstance(batch, tuple | list) else (batch,)


class Replica:
    def __init__(self, rank: int, size: int) -> None:
        self._rank, self._size = rank, size

    def run(
        self, shipment: Shipment, parcel: Parcel, state: State, group_name: str
    ) -> Iterator[Progress]:
        """Trains from that state to the end. Only the first replica reports."""
        with granted_cores():
            job: Job = parcel.open()
            first = int(state["weir.steps"])
            batch = _arguments(job.batches(first, self._rank))
            with shipment.compiling() as recipe:
                trainer = Trainer._remade(recipe, job.plan, state)
                trainer.apply(trainer.gradients(*batch), learning_rate=0).wait()  # to compile both
            take_up(trainer, state)
            # Kept after an error, so that the driver hears of that before any lost connection.
            self._group = Group(shipment.depot, group_name, self._rank, self._size)
            for progress in self._train(trainer, job, first, batch):
                if self._rank == 0:
                    yield progress

    def _train(
        self, trainer: Trainer, job: Job, first: int, batch: tuple[Any, ...]
    ) -> Iterator[Progress]:
        for step in range(first, job.steps):
            gradients = trainer.gradients(*batch, replica=self._rank)
            is_last = step + 1 == job.steps
            if not is_last:  # while those are computed
                batch = _arguments(job.batches(step + 1, self._rank))
            mean = self._group.mean(fetch(gradients))
            trainer.apply(mean, learning_rate=job.learning_rate(step))
            is_kept = self._rank == 0 and (is_last or (step + 1) % job.checkpoint_every == 0)
            state = fetch(dict(trainer.state)) if is_kept else None
            yield Progress(step, float(mean["weir.loss"]), state)
