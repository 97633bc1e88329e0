"""Runs an engine in a process of its own, which is stopped whenever it is not its turn.

So each engine keeps its default spinning while it is timed, and takes no CPU from the others.
"""

from __future__ import annotations

import ctypes
import gc
import multiprocessing
import os
import signal
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from cases import check_outputs, read_data_set
from engines import Engine, Setup

PR_SET_PDEATHSIG = 1
PATIENCE_SECONDS = 600


class EngineError(Exception):
    """The engine refused the model, got it wrong, hung or crashed."""


class Server:
    """The child's side. Each method answers one kind of request."""

    def load(self, factory: Callable[[Setup], Engine], setup: Setup) -> str:
        self.engine = factory(setup)
        return self.engine.version

    def prepare(self, data_set: Path, tolerance: float) -> None:
        self.data = read_data_set(data_set)
        self.bound = self.engine.bind(self.data.inputs)
        self.bound.call()  # the run that is checked reuses memory, as the timed ones do
        check_outputs(self.bound.outputs(), self.data.outputs, tolerance)

    def time(self, seconds: float) -> list[float]:
        call, clock = self.bound.call, time.perf_counter
        call()  # wakes the threads, and refills the caches after another engine's turn
        samples = []
        deadline = clock() + seconds
        while True:
            start = clock()
            call()
            end = clock()
            samples.append(end - start)
            if end >= deadline:
                return samples


def serve(connection: Connection) -> None:
    # A stopped process would otherwise outlive a parent that was killed.
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.disable()
    server = Server()
    while True:
        method, arguments = connection.recv()
        try:
            connection.send((getattr(server, method)(*arguments), None))
        except Exception as error:
            connection.send((None, " ".join(str(error).split()) or type(error).__name__))


class Worker:
    """The parent's side."""

    def __init__(self) -> None:
        os.environ["OPENBLAS_NUM_THREADS"] = "1"  # NumPy's own pool spins too
        context = multiprocessing.get_context("spawn")
        self.connection, theirs = context.Pipe()
        self.process = context.Process(target=serve, args=(theirs,), daemon=True)
        self.process.start()
        theirs.close()
        assert self.process.pid is not None
        self.pid = self.process.pid

    def load(self, factory: Callable[[Setup], Engine], setup: Setup) -> str:
        """Returns the engine's version."""
        return str(self.take_turn("load", factory, setup))

    def prepare(self, data_set: Path, tolerance: float) -> None:
        """Binds a data set's inputs, and checks the outputs."""
        self.take_turn("prepare", data_set, tolerance)

    def time(self, seconds: float) -> list[float]:
        """Returns the seconds that each call took; there is at least one."""
        return list(self.take_turn("time", seconds))

    def take_turn(self, method: str, *arguments: object) -> Any:
        if not self.process.is_alive():
            raise EngineError(f"the process ended with status {self.process.exitcode}")
        os.kill(self.pid, signal.SIGCONT)
        try:
            self.connection.send((method, arguments))
            if not self.connection.poll(PATIENCE_SECONDS):
                self.close()
                raise EngineError(f"no answer in {PATIENCE_SECONDS} seconds")
            result, failure = self.connection.recv()
        except (EOFError, ConnectionError):
            self.close()
            raise EngineError(f"the process ended with status {self.process.exitcode}") from None

        os.kill(self.pid, signal.SIGSTOP)
        os.waitid(os.P_PID, self.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        if failure:
            raise EngineError(failure)
        return result

    def close(self) -> None:
        self.process.kill()
        self.process.join()
        self.connection.close()
