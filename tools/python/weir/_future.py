"""The result of `Program.submit`."""

from __future__ import annotations

import concurrent.futures
import contextlib
from collections.abc import Generator
from typing import TYPE_CHECKING, Any

from weir import _native

if TYPE_CHECKING:
    from weir._program import Outputs


class Future(concurrent.futures.Future["Outputs"]):
    """A run in progress, which `asyncio` can also await. It cannot be cancelled.

    Callbacks never run on a worker: they run on a thread that waits for the future, or on the one
    thread that settles all the rest.
    """

    def __init__(self) -> None:
        super().__init__()
        self._run: _native.Run | None = None
        self.set_running_or_notify_cancel()

    def _settle(self, run: _native.Run) -> None:
        """Whoever first sees that the run has ended sets the outcome."""
        with contextlib.suppress(concurrent.futures.InvalidStateError):
            try:
                outputs = run.outputs()
            except Exception as error:
                self.set_exception(error)
            else:
                self.set_result(outputs)

    def _wait(self, timeout: float | None) -> None:
        """Does without the settling thread, so that a callback may wait for another future."""
        run = self._run
        if run and not self.done() and run.wait(timeout):
            self._settle(run)

    def result(self, timeout: float | None = None) -> Outputs:
        self._wait(timeout)
        return super().result(0)

    def exception(self, timeout: float | None = None) -> BaseException | None:
        self._wait(timeout)
        return super().exception(0)

    def __await__(self) -> Generator[Any, None, Outputs]:
        import asyncio

        return asyncio.wrap_future(self).__await__()
