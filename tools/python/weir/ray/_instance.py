"""Starts or joins Ray, without the connections to the outside that it would make unasked."""

from __future__ import annotations

import contextlib
import os
import signal
import threading
from collections.abc import Iterator
from typing import Any

import ray
from ray._private import node, ray_constants

from weir._errors import InvalidArgumentError

_lock = threading.RLock()
_until_shutdown = contextlib.ExitStack()
_local_job: object = None  # this process's job, if it is on an instance that `init` started


@contextlib.contextmanager
def variable(name: str, value: str) -> Iterator[None]:
    before = os.environ.get(name)
    os.environ[name] = value
    try:
        yield
    finally:
        os.environ.pop(name, None)
        if before is not None:
            os.environ[name] = before


@contextlib.contextmanager
def _attribute(owner: object, name: str, value: object) -> Iterator[None]:
    before = getattr(owner, name)  # If Ray has renamed it, fail rather than start with it on.
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


@contextlib.contextmanager
def _same_sigterm_handler() -> Iterator[None]:
    before = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if before is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, before)


@contextlib.contextmanager
def keeping_to_itself() -> Iterator[None]:
    """Nodes that start in this listen on loopback, and they and their workers call nobody."""
    with (
        variable("RAY_USAGE_STATS_ENABLED", "0"),
        # Otherwise Ray finds its address by connecting a socket to a public one. It read the
        # variable when it was imported, so that reaches only its other processes.
        variable(ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR, "0"),
        _attribute(ray_constants, "ENABLE_RAY_CLUSTER", False),
        # With no dashboard, that process has only the usage report to run. Even when the report is
        # off, it asks three clouds' metadata services where it is, and no setting stops that.
        _attribute(node.Node, "start_api_server", lambda *_, **__: None),
        _same_sigterm_handler(),
    ):
        yield


def _this_job() -> object:
    context = ray.get_runtime_context()
    return context.gcs_address, context.get_job_id()


def init(address: str | None = None, **options: Any) -> None:
    """Starts a local Ray instance, or joins the cluster at `address` or else `RAY_ADDRESS`.

    With no arguments, it does nothing if Ray is already initialised. `options` are `ray.init`'s.
    """
    global _local_job
    with _lock:
        if ray.is_initialized():
            if address or options:
                raise InvalidArgumentError("Ray is already initialised; shut it down first")
            return
        address = address or os.environ.get("RAY_ADDRESS") or "local"
        if address == "local":
            if options.get("include_dashboard"):
                raise InvalidArgumentError("for a dashboard, start Ray with ray.init instead")
            # Having found a TPU, Ray would ask a metadata service about it.
            resources = {"TPU": 0, **(options.get("resources") or {})}
            options |= {"include_dashboard": False, "resources": resources}
        _until_shutdown.close()
        with keeping_to_itself():
            ray.init(address, **options)
        # Ray Data reads this at each execution, and would poll a Prometheus server.
        _until_shutdown.enter_context(variable("RAY_USAGE_STATS_ENABLED", "0"))
        _local_job = _this_job() if address == "local" else None


def shutdown() -> None:
    """Ends the instance that `init` started, or leaves the cluster. Exiting does the same."""
    with _lock:
        ray.shutdown(wait_for_processes=True)
        _until_shutdown.close()


def check_room(resources: dict[str, float], workers: int) -> None:
    """A cluster may grow, so Ray waits for what it lacks. The local instance never will."""
    if _local_job != _this_job():
        return
    totals = ray.cluster_resources()
    for name, amount in resources.items():
        if workers * amount > totals.get(name, 0):
            raise InvalidArgumentError(
                f"{workers} x {amount:g} {name} is needed, "
                f"but the local Ray instance has {totals.get(name, 0):g}"
            )
