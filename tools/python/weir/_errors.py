"""The exceptions: one for each of the C library's codes, and each also a built-in one."""

from __future__ import annotations

import errno
import os


class Error(Exception):
    """The base of every exception that Weir raises. Its text is the C library's message."""


class InvalidArgumentError(Error, ValueError):
    """An argument, input or graph is wrong."""


class BadFileError(Error, ValueError):
    """A model is damaged, or is not a model."""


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
}


def from_status(code: int, message: str) -> Error:
    """Called by the extension. A status has no errno, but its cause ends with errno's text."""
    kind = _BY_CODE.get(code, Error)
    is_missing = f": {os.strerror(errno.ENOENT)}\n" in f"{message}\n"
    return (NotFoundError if kind is SystemCallError and is_missing else kind)(message)
