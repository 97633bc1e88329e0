"""What `Program.submit` and `save_checkpoint` give."""

from __future__ import annotations

import concurrent.futures
import contextlib
import os
import threading
import warnings
from collections.abc import Generator
from concurrent.futures import _base
from typing import TYPE_CHECKING, Any

from weir import _native
from weir._errors import Error
from weir._imports import deferred

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    from weir._program import Outputs

    T = TypeVar("T", default=Outputs)
else:
    from typing import TypeVar

    T = TypeVar("T")

_fork_count = 0


def _count_fork() -> None:
    global _fork_count
    _fork_count += 1


os.register_at_fork(after_in_child=_count_fork)


class CancelledError(Error, concurrent.futures.CancelledError):
    """The run was cancelled, or one whose result it needed."""

    __module__ = "weir"


class Future(concurrent.futures.Future[T]):
    """A run in progress, which `asyncio` can also await.

    Callbacks never run on a worker: they run on a thread that waits for the future, or on one that
    settles all the rest.
    """

    _run: _native.Run | None = None
    _is_cancelling = False

    def __init__(self) -> None:
        super().__init__()
        self.set_running_or_notify_cancel()

    @property
    def _condition(self) -> threading.Condition:
        """The base class takes this before anything else, so it is where a child notices a fork."""
        try:
            return self._conditions[_fork_count]
        except KeyError:  # The lock, the waiters and the callbacks all belong to the parent.
            vars(self).update(_waiters=[], _done_callbacks=[])
            condition = self._conditions.setdefault(_fork_count, threading.Condition())
            if self._run:
                self._settle(self._run)
            return condition

    @_condition.setter
    def _condition(self, condition: threading.Condition) -> None:
        self._conditions = {_fork_count: condition}

    def _outcome(self, run: _native.Run) -> T:
        outputs: T = run.outputs()
        return outputs

    def _settle(self, run: _native.Run) -> None:
        """Whoever first sees that the run has ended sets the outcome."""
        with contextlib.suppress(concurrent.futures.InvalidStateError):
            try:
                outcome = self._outcome(run)
            except (Exception, KeyboardInterrupt) as error:  # which an operator may have raised
                if self._is_cancelling and isinstance(error, CancelledError):
                    self._set_cancelled()
                else:  # A traceback would hold the future in a cycle.
                    self.set_exception(error.with_traceback(None))
            else:
                self.set_result(outcome)

    def _set_cancelled(self) -> bool:
        """The base class cancels only what has not started."""
        with self._condition:
            if self._state != _base.RUNNING:
                return self.cancelled()
            self._state = _base.CANCELLED
            self._condition.notify_all()
            self.set_running_or_notify_cancel()
        self._invoke_callbacks()  # type: ignore[attr-defined]
        return True

    def cancel(self) -> bool:
        """Stops the run, and says whether it was still unfinished.

        A run that only gives results is cancelled at once. One that writes variables or a file may
        be too far on, so its future is done only when it has ended, and then tells which it was.
        """
        run = self._run
        if not run or self.done():
            return self.cancelled()
        self._is_cancelling = True
        if not run.cancel():
            self._settle(run)
            return self.cancelled()
        if run.has_effects:
            return True
        is_cancelled = self._set_cancelled()
        run.give_up()
        return is_cancelled

    def _interrupted(self) -> None:
        self.cancel()

    def _wait(self, timeout: float | None) -> None:
        """Does without the settling thread, which saves a wake-up."""
        run = self._run
        try:
            if run and not self.done() and run.wait(timeout):
                self._settle(run)
        except KeyboardInterrupt:
            self._interrupted()
            raise
        if self._is_cancelling and self.cancelled():
            raise CancelledError("the run was cancelled")

    def result(self, timeout: float | None = None) -> T:
        self._wait(timeout)
        return super().result(0)

    def exception(self, timeout: float | None = None) -> BaseException | None:
        self._wait(timeout)
        return super().exception(0)

    def __await__(self) -> Generator[Any, None, T]:
        waiting: Generator[Any, None, T] = deferred("asyncio").wrap_future(self).__await__()
        return waiting


class Saving(Future[None]):
    """A save, which outlasts Ctrl-C, and which the interpreter waits for as it exits."""

    _is_reported = False

    def __init__(self, run: _native.Run) -> None:
        super().__init__()
        self._run = run
        if threading.main_thread().is_alive():
            # Unlike `atexit`, a thread is also waited for by a child of `multiprocessing`.
            with contextlib.suppress(RuntimeError):
                threading.Thread(target=self._see_out, name="weir-save", daemon=False).start()
                return
        self._see_out()

    def _see_out(self) -> None:
        with contextlib.suppress(CancelledError):
            super()._wait(None)

    def _outcome(self, run: _native.Run) -> None:
        run.outputs()

    def _interrupted(self) -> None:
        """Whoever stops a program wants its last checkpoint."""

    def _wait(self, timeout: float | None) -> None:
        super()._wait(timeout)
        self._is_reported = self.done()

    def __del__(self) -> None:
        is_ours = _fork_count == min(self._conditions)
        if self._exception and is_ours and not self._is_reported:
            message = f"a checkpoint was not saved: {self._exception}"
            warnings.warn(message, RuntimeWarning, stacklevel=1)
