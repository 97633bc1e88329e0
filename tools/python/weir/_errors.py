"""The exceptions: one for each of the C library's codes, and each also a built-in one."""

from __future__ import annotations

import errno
import os

from weir._causes import claim_cause
from weir._imports import deferred


class Error(Exception):
    """The base of every exception that Weir raises. Its text is the C library's message."""

    _needs_specialising = False


class InvalidArgumentError(Error, ValueError):
    """An argument, input or graph is wrong."""


class BadFileError(Error, ValueError):
    """A model or checkpoint is damaged, or is not one."""


class UnsupportedError(Error, NotImplementedError):
    """The request is valid, but beyond this release, this CPU or a stated limit."""


class OutOfRangeError(Error, IndexError):
    """An index was out of range during a run."""


class OutOfMemoryError(Error, MemoryError):
    """Memory ran out."""


class SystemCallError(Error, OSError):
    """The operating system refused a file, thread or mapping."""


class NotFoundError(SystemCallError, FileNotFoundError):
    """A file does not exist."""


class InternalError(Error, RuntimeError):
    """A fault in Weir."""


class TimedOutError(Error, TimeoutError):
    """A wait reached its limit. The work goes on."""


class OperatorError(Error, RuntimeError):
    """A custom operator failed. If it raised an exception, that is the cause."""


class TraceError(Error, TypeError):
    """A function under `weir.jit` did something that a compiled program cannot."""


_BY_CODE: dict[int, type[Error]] = {
    1: InvalidArgumentError,
    2: BadFileError,
    3: UnsupportedError,
    4: OutOfRangeError,
    5: OutOfMemoryError,
    6: SystemCallError,
    7: InternalError,
    8: TimedOutError,
    10: OperatorError,
}
_CANCELLED = 9


def from_status(code: int, message: str, needs_specialising: bool) -> BaseException:
    """Called by the extension. A status has no errno, but its cause ends with errno's text."""
    kind: type[Error] = _BY_CODE.get(code, Error)
    if code == _CANCELLED:
        kind = deferred("weir._future").CancelledError
    if kind is OperatorError:
        return claim_cause(OperatorError(message))
    is_missing = f": {os.strerror(errno.ENOENT)}\n" in f"{message}\n"
    error = (NotFoundError if kind is SystemCallError and is_missing else kind)(message)
    if needs_specialising:
        error._needs_specialising = True
    return error
