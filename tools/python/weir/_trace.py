"""Where the time goes: totals for each step of a program, and a timeline of every thread."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from weir import _native
from weir._errors import InvalidArgumentError
from weir._model import warm_up
from weir._program import Path, Program
from weir._session import InferenceSession

_KINDS = [
    "kernel",
    "operator",
    "steal",
    "call",
    "submit",
    "wait",
    "held_back",
    "sleep",
    "queued",
    "run",
]


class ProfileRow(NamedTuple):
    """A launch of a kernel or a call of an operator, with totals over all the runs."""

    step: int
    kernel: str
    origin: str
    calls: int
    nanoseconds: int
    flops: int
    bytes: int


def profile(
    program: Program | InferenceSession, inputs: Mapping[str, Any], *, runs: int = 1
) -> list[ProfileRow]:
    """Runs the program once to warm up and then `runs` times, and gives a row for each step."""
    if runs < 1:
        raise InvalidArgumentError(f"a profile needs at least one run, not {runs}")
    if isinstance(program, InferenceSession):
        program = program._program
    program, inputs = warm_up(program, inputs)
    return [ProfileRow(*row) for row in program._profile(runs, inputs)]


class Span(NamedTuple):
    """What one thread did, in nanoseconds of `time.monotonic_ns`. -1 means "does not apply"."""

    kind: str
    thread: int
    seat: int
    victim: int
    start: int
    end: int
    run: int
    step: int
    tiles: int
    kernel: str
    origin: str


class Trace:
    """From `trace`. Asking for its spans or saving it ends the recording."""

    def __init__(self, path: Path | None, max_bytes: int) -> None:
        self._path, self._process = path, os.getpid()
        self._native = _native.Trace(max_bytes)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()
        if self._path is not None and os.getpid() == self._process:  # A child's copy is empty.
            self.save(self._path)

    def stop(self) -> None:
        self._native.lost_count()

    def save(self, path: Path) -> None:
        """Writes JSON that Perfetto opens."""
        self._native.save(os.fsencode(path))

    @property
    def spans(self) -> list[Span]:
        """In the order of their starts."""
        return [Span(_KINDS[kind - 1], *rest) for kind, *rest in self._native.spans()]

    @property
    def lost_count(self) -> int:
        """How many spans did not fit."""
        return self._native.lost_count()


def trace(path: Path | None = None, *, max_bytes: int = 0) -> Trace:
    """Starts recording what all threads do for Weir. A `with` block ends that, and writes `path`.

    max_bytes: the most memory to use. 0 is 32 MiB, which holds 400,000 spans.
    """
    return Trace(path, max_bytes)
