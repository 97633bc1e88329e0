"""Finds the files that make up a model, so that they can go to machines that lack them."""

from __future__ import annotations

import mmap
import re
from pathlib import Path

import numpy as np

from weir._arrays import Array
from weir._model import Recipe
from weir._protobuf import Message, fields, text

# From onnx.proto: for each kind of message, the numbers of the fields that can lead to a tensor.
_PARTS: dict[str, dict[str, tuple[int, ...]]] = {
    "model": {"graph": (7,), "function": (25,)},
    "function": {"node": (7,), "attribute": (11,)},
    "graph": {"node": (1,), "tensor": (5,), "sparse": (15,)},
    "node": {"attribute": (5,)},
    "attribute": {"tensor": (5, 10), "graph": (6, 11), "sparse": (22, 23)},
    "sparse": {"tensor": (1, 2)},
    "tensor": {"entry": (13,)},
}
_KEY, _VALUE = 1, 2
_TEXT_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*({|#|weir)")  # of an MXNet symbol, or of IR text


def _external_locations(model: Message) -> set[str]:
    locations = set()
    pending = [("model", slice(0, len(model)))]
    while pending:
        kind, span = pending.pop()
        if kind != "entry":
            for part, numbers in _PARTS[kind].items():
                pending += [(part, inner) for inner in fields(model, span, *numbers)]
        elif text(model, span, _KEY) == "location":
            locations.add(text(model, span, _VALUE))
    return locations


def _may_read(model: Path, location: str) -> bool:
    """The importer's rule. It has checked only the tensors that it has needed so far."""
    if location.startswith("/") or ".." in location.split("/"):
        return False
    data, home = (model.parent / location).resolve(), model.resolve().parent
    is_sibling_blob = home.name == "blobs" and data.parent == home
    return data.is_file() and (data.is_relative_to(model.parent.resolve()) or is_sibling_blob)


def _latest_params(symbol: Path) -> Path | None:
    stem = re.sub(r"([-_]symbol)?\.json$", "", symbol.name)
    pattern = re.compile(re.escape(stem) + r"(?:-([0-9]{1,18}))?\.params")
    matches = [pattern.fullmatch(path.name) for path in sorted(symbol.parent.iterdir())]
    latest = max(filter(None, matches), key=lambda match: int(match[1] or -1), default=None)
    return symbol.with_name(latest[0]) if latest else None


def _companions(model: Path) -> tuple[list[str], Path | None]:
    """Its external data, and the parameters that it has by default."""
    with model.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
        if start := _TEXT_START.match(data):
            return [], _latest_params(model) if start[1] == b"{" else None
        return [name for name in _external_locations(data) if _may_read(model, name)], None


def contents_of(path: Path) -> Array:
    return np.asarray(np.memmap(path, mode="r")) if path.stat().st_size else np.empty(0, np.uint8)


def gather(recipe: Recipe) -> tuple[Recipe, dict[str, Array]]:
    """The files of a model that opens without error, and a recipe with their relative paths."""
    params = Path(recipe.params) if recipe.params else None
    if isinstance(recipe.source, bytes):
        name = "model/model"
        files = {name: np.frombuffer(recipe.source, np.uint8)}
    else:
        model = Path(recipe.source)
        name = f"model/{model.name}"
        files = {name: contents_of(model)}
        if not params and not is_compiled(recipe):
            locations, params = _companions(model)
            files |= {f"model/{place}": contents_of(model.parent / place) for place in locations}
    if params:
        files["params"] = contents_of(params)
    return recipe._replace(source=name, params="params" if params else ""), files


def is_compiled(recipe: Recipe) -> bool:
    return isinstance(recipe.source, str) and recipe.source.endswith(".weir")
