"""A temporary folder that a node's workers fill together, and that the last of them removes."""

from __future__ import annotations

import contextlib
import fcntl
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from weir._arrays import Array
from weir._errors import SystemCallError


def _hold(path: Path) -> int:
    while True:
        path.mkdir(mode=0o700, exist_ok=True)
        try:
            descriptor = os.open(path, os.O_DIRECTORY | os.O_NOFOLLOW)
        except FileNotFoundError:
            continue
        if os.fstat(descriptor).st_uid != os.geteuid():
            os.close(descriptor)
            raise SystemCallError(f"{path} is to hold native code, but another user owns it")
        fcntl.flock(descriptor, fcntl.LOCK_SH)
        if os.fstat(descriptor).st_nlink:  # Otherwise its last user has just removed it.
            return descriptor
        os.close(descriptor)


def _let_go(path: Path, descriptor: int) -> None:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_UN)
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if os.fstat(descriptor).st_nlink:
            shutil.rmtree(path, ignore_errors=True)
    except BlockingIOError:
        pass
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def node_folder(name: str) -> Iterator[Path]:
    """Workers that map one of its files share the memory, also once it has been removed."""
    path = Path(tempfile.gettempdir(), name)
    descriptor = _hold(path)
    try:
        yield path
    finally:
        _let_go(path, descriptor)


def add_file(folder: Path, name: str, contents: Callable[[], Array]) -> None:
    """Writes that file, unless another worker has."""
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        file, partial = folder / name, folder / "partial"
        if not file.exists():
            file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            partial.touch(0o600)
            partial.write_bytes(contents().data)
            partial.rename(file)
