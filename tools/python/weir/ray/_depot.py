"""An actor in which workers leave things for each other: compiled programs, and addresses."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Iterator
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from weir.ray._resources import fetch

_LEASE_SECONDS = 15


class _Shelves:
    """No method waits, so that no number of workers can keep out the one that they wait for."""

    def __init__(self) -> None:
        self._values: dict[str, ray.ObjectRef[Any]] = {}
        self._lease_ends: dict[str, float] = {}

    def put(self, key: str, value: object) -> None:
        if key not in self._values:
            self._values[key] = ray.put(value)  # An object dies with the process that put it.

    def look(self, key: str, lease_seconds: float) -> tuple[ray.ObjectRef[Any] | None, bool]:
        """The value, or else whether the caller now has the lease to make it."""
        if key in self._values or time.monotonic() < self._lease_ends.get(key, 0):
            return self._values.get(key), False
        self.lease(key, lease_seconds)
        return None, lease_seconds > 0

    def lease(self, key: str, seconds: float) -> None:
        self._lease_ends[key] = time.monotonic() + seconds


class Depot:
    """Pickles as a handle. The actor lives beside the driver, for as long as any handle does."""

    def __init__(self, lease_seconds: float = _LEASE_SECONDS) -> None:
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=True)
        options = {"num_cpus": 0, "max_restarts": -1, "max_task_retries": -1}
        self._actor: Any = ray.remote(scheduling_strategy=here, **options)(_Shelves).remote()
        self._lease_seconds = lease_seconds

    def put(self, key: str, value: object) -> None:
        """The first value stays."""
        fetch(self._actor.put.remote(key, value))

    def get(self, key: str) -> Any:
        """Waits for the value."""
        return self._await(key, 0)

    @contextlib.contextmanager
    def turn(self, key: str) -> Iterator[Any]:
        """Gives the value, or None to one caller at a time, who should `put` it in this block.

        If that caller does not, or dies, another has its turn.
        """
        found = self._await(key, self._lease_seconds)
        if found is not None:
            yield found
            return
        is_over = threading.Event()
        renewer = threading.Thread(target=self._renew, args=(key, is_over), daemon=True)
        renewer.start()
        try:
            yield None
        finally:
            is_over.set()
            renewer.join()
            fetch(self._actor.lease.remote(key, 0))

    def _await(self, key: str, lease_seconds: float) -> Any:
        pause = 0.005
        while True:
            found, has_lease = fetch(self._actor.look.remote(key, lease_seconds))
            if found or has_lease:
                return found and fetch(found)
            time.sleep(pause)
            pause = min(1.2 * pause, 0.5)

    def _renew(self, key: str, is_over: threading.Event) -> None:
        while not is_over.wait(self._lease_seconds / 10):
            fetch(self._actor.lease.remote(key, self._lease_seconds))
