"""The driver's side of training: it keeps the checkpoint, and restarts the workers."""

from __future__ import annotations

import contextlib
import importlib.util
import itertools
import logging
from collections.abc import Callable, Generator, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.placement_group import PlacementGroup, placement_group, remove_placement_group
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from weir._errors import InvalidArgumentError
from weir._program import Path
from weir._training import Trainer
from weir._variables import fetch
from weir.ray._collective import PeerLostError
from weir.ray._instance import check_room, init
from weir.ray._parcels import Parcel
from weir.ray._replica import Job, Progress, Replica, take_up
from weir.ray._resources import as_options, check_counts, worker_resources
from weir.ray._shipment import Shipment

if TYPE_CHECKING:
    from weir._future import Future

_log = logging.getLogger("weir.ray")
_LAST_WORDS_SECONDS = 2


@contextlib.contextmanager
def _reserved(resources: dict[str, float], workers: int) -> Iterator[PlacementGroup]:
    """All at once, so that two jobs cannot each hold half of what they need."""
    places = placement_group([resources] * workers)
    try:
        yield places
    finally:
        remove_placement_group(places)


def _reports(streams: list[Any], timeout: float | None) -> Iterator[Progress]:
    streams = [*streams]
    while streams and (ready := ray.wait(streams, timeout=timeout)[0]):
        if (report := next(ready[0], None)) is None:
            streams.remove(ready[0])
        else:
            yield ray.get(report)


def _attempt(places: PlacementGroup, *arguments: Any) -> Generator[Progress, None, None]:
    """Runs a new set of replicas, until the end or the first failure of any."""
    actors: list[Any] = []
    try:
        for rank, resources in enumerate(places.bundle_specs):
            place = PlacementGroupSchedulingStrategy(places, rank)
            kind: Any = ray.remote(scheduling_strategy=place, **as_options(resources))(Replica)
            actors.append(kind.remote(rank, places.bundle_count))
        streams = [actor.run.remote(*arguments) for actor in actors]
        try:
            yield from _reports(streams, None)
        except RayError:
            with contextlib.suppress(RayError):  # Bad news may have overtaken a checkpoint.
                yield from _reports(streams[:1], _LAST_WORDS_SECONDS)
            raise
    finally:
        for actor in actors:
            ray.kill(actor)


def _is_death(error: Exception) -> bool:
    cause = error.cause if isinstance(error, RayTaskError) else error
    return isinstance(cause, PeerLostError | RayError)


def _persist(
    trainer: Trainer, job: Job, places: PlacementGroup, restarts: int
) -> Generator[Progress, None, None]:
    """Brings each checkpoint into the trainer, from which any later attempt starts."""
    shipment, parcel = Shipment(trainer._recipe), ray.put(Parcel(job))
    failures = 0
    for number in itertools.count():
        state = ray.put(fetch(dict(trainer.state)))
        try:
            with contextlib.closing(_attempt(places, shipment, parcel, state, f"{number}")) as run:
                for progress in run:
                    if progress.state:
                        failures = 0
                        take_up(trainer, progress.state)
                    yield progress
                    if progress.step + 1 == job.steps:
                        return
        except RayError as error:
            failures += 1
            if not _is_death(error) or failures > restarts:
                raise
            _log.warning("a worker was lost; resuming from step %d: %s", trainer.steps, error)


def train(
    trainer: Trainer,
    batches: Callable[[int, int], Any],
    *,
    steps: int,
    learning_rate: float | Callable[[int], float],
    workers: int,
    threads: int = 1,
    resources: Mapping[str, float] | None = None,
    checkpoint: Path | None = None,
    checkpoint_every: int = 100,
    restarts: int = 3,
    on_step: Callable[[int, float], object] | None = None,
) -> list[float]:
    """Trains on Ray's workers until `trainer.steps` is `steps`, and gives each new step's loss.

    Each checkpoint comes back into `trainer`. If a worker dies, all start again from the last.

    batches: called in a worker as `batches(step, replica)`, for what `Trainer.step` takes: a tuple
        or a dict. It must give the same again, since steps may be repeated.
    learning_rate: a number, or a function of the step.
    workers: how many replicas.
    threads: the CPUs that Ray grants each.
    resources: whatever else Ray must grant each.
    checkpoint: a file on this machine, in which to save each checkpoint too.
    restarts: how many to try with no new checkpoint between them.
    on_step: called here with each step's number and loss, once.
    """
    if not importlib.util.find_spec("xoscar"):
        raise ModuleNotFoundError('training on Ray needs: pip install "weir-graph[ray]"')
    if not isinstance(trainer, Trainer) or not callable(batches):
        raise InvalidArgumentError("train takes a weir.Trainer, and a function that gives batches")
    check_counts(workers=workers, threads=threads, checkpoint_every=checkpoint_every)
    check_counts(0, steps=steps, restarts=restarts)
    granted = worker_resources(trainer._recipe, threads, resources)
    first = trainer.steps
    losses: list[float] = []
    if first >= steps:
        return losses
    if checkpoint is not None:  # A path that will not do should not cost any training.
        trainer.save(checkpoint).result()
    init()
    check_room(granted, workers)

    schedule = learning_rate if callable(learning_rate) else lambda _: learning_rate
    job = Job(trainer._plan, batches, schedule, steps, checkpoint_every)
    saving: Future[None] | None = None
    try:
        with (
            _reserved(granted, workers) as places,
            contextlib.closing(_persist(trainer, job, places, restarts)) as run,
        ):
            for step, loss, state in run:
                if state and checkpoint is not None:
                    if saving:
                        saving.result()
                    saving = trainer.save(checkpoint)
                if step == first + len(losses):  # and so not a repeat
                    losses.append(loss)
                    if on_step:
                        on_step(step, loss)
    finally:
        if saving:
            saving.result()
    return losses
