"""Saving variables to a file in the background, and bringing them back."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal

from weir import _native
from weir._arrays import Array
from weir._errors import InvalidArgumentError
from weir._imports import deferred
from weir._variables import Variable

if TYPE_CHECKING:
    from weir._future import Future
    from weir._program import Path

_FORMATS = {"safetensors": 1, "mxnet": 2}


class Checkpoint(dict[str, Array]):
    """A file's arrays by name."""

    metadata: dict[str, str]


def encode_names(texts: Iterable[str], what: str) -> tuple[bytes, ...]:
    """Bytes that are not UTF-8 come back from a file as lone surrogates, and go to one likewise."""
    encoded = []
    for text in texts:
        if not isinstance(text, str) or "\0" in text:
            raise InvalidArgumentError(f"{what} must be text without NUL, not {text!r}")
        try:
            encoded.append(text.encode(errors="surrogateescape"))
        except UnicodeError:
            raise InvalidArgumentError(f"{what} must be valid Unicode, not {text!r}") from None
    return tuple(encoded)


def encode_metadata(metadata: Mapping[str, str] | None) -> tuple[bytes, ...]:
    return encode_names((text for pair in (metadata or {}).items() for text in pair), "metadata")


def save_checkpoint(
    path: Path,
    variables: Mapping[str, Any],
    *,
    metadata: Mapping[str, str] | None = None,
    format: Literal["safetensors", "mxnet"] | None = None,
) -> Future[None]:
    """Takes the values that `variables` have at this instant, and writes them in the background.

    The file is replaced atomically, and is on the disk once the future has its result. Arrays among
    the variables are copied. The format is MXNet's for a `.params` or `.nd` file, and otherwise
    safetensors. While four saves are unfinished, this waits for one of them.
    """
    file = os.fsencode(path)
    format = format or ("mxnet" if file.endswith((b".params", b".nd")) else "safetensors")
    if format not in _FORMATS:
        raise InvalidArgumentError(f"the format is one of {list(_FORMATS)}, not {format!r}")
    named = dict(variables)
    names = encode_names(named, "a name")
    strings = encode_metadata(metadata)
    values = tuple(x if isinstance(x, Variable) else Variable(x) for x in named.values())
    saving = deferred("weir._future").Saving
    future: Future[None] = saving(
        _native.save_checkpoint(file, _FORMATS[format], names, values, strings)
    )
    return future


def load_checkpoint(
    path: Path, into: Mapping[str, Variable] | None = None, *, strict: bool = True
) -> Checkpoint:
    """Reads a safetensors or MXNet file, which is told by its contents.

    into: variables to restore, at one instant. If their names, types or shapes are not the file's,
        none of them changes. They then share the arrays, which are therefore read-only.
    strict: whether every array must have a variable.
    """
    loaded = _native.load_checkpoint(os.fsencode(path))
    arrays, strings = _native.checkpoint_contents(loaded, into is not None)
    checkpoint = Checkpoint(arrays)
    checkpoint.metadata = dict(zip(strings[::2], strings[1::2], strict=True))
    if into is not None:
        named = dict(into)
        names, variables = encode_names(named, "a name"), tuple(named.values())
        run = _native.restore_checkpoint(loaded, names, variables, not strict)
        run.wait(None)
        run.outputs()
        for name in named.keys() & checkpoint.keys():
            named[name]._learn(checkpoint[name])
    return checkpoint
