"""Takes a model to the workers, where it is compiled once for each kind of CPU.

The first worker of a kind compiles into an empty cache, and the others are given its entries. So
the cache's own key decides what may be used where, for a trainer's programs as for any other.
"""

from __future__ import annotations

import contextlib
import functools
import logging
import os
import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path

import ray

from weir._model import Recipe, build
from weir.ray._depot import Depot
from weir.ray._instance import variable
from weir.ray._model_files import contents_of, gather, is_compiled
from weir.ray._node_folder import add_file, node_folder
from weir.ray._parcels import pack_operators
from weir.ray._resources import fetch

_log = logging.getLogger("weir.ray")
_ANY_SIZE = str(1 << 30)
_SMALLEST_MODEL = b"weir 1 input x: f32 output y = x"


def _kind_of_machine(recipe: Recipe) -> str:
    """The name that the cache gives one fixed model: a hash of the targets, tuning and build."""
    with tempfile.TemporaryDirectory(prefix="weir-") as folder:
        smallest = Recipe(_SMALLEST_MODEL, target=recipe.target, cache=folder)
        build(smallest._replace(device=recipe.device, precision=recipe.precision))
        return "".join(os.listdir(folder))


class Shipment:
    """Made on the driver, which needs the model's files no longer. It pickles as a few handles."""

    def __init__(self, recipe: Recipe) -> None:
        self._recipe, files = gather(recipe)
        self._files = {name: ray.put(contents) for name, contents in files.items()}
        self._operators = ray.put(pack_operators())
        self.name = f"weir-{uuid.uuid4().hex}"
        self.depot = Depot()

    def folder(self) -> contextlib.AbstractContextManager[Path]:
        """Held only briefly, since Ray ends its workers with no chance to clean up."""
        return node_folder(f"{self.name}-{ray.get_runtime_context().get_node_id()[:16]}")

    def unpack(self, folder: Path) -> None:
        for name, contents in self._files.items():
            add_file(folder, name, functools.partial(fetch, contents))

    @contextlib.contextmanager
    def compiling(self) -> Iterator[Recipe]:
        """Gives a worker its recipe. What it compiles in the block, others of its kind need not."""
        for entry in fetch(self._operators):
            entry.register()
        with self.folder() as folder:
            self.unpack(folder)
            recipe = self._recipe._replace(
                source=str(folder / os.fsdecode(self._recipe.source)),
                params=self._recipe.params and str(folder / self._recipe.params),
                threads=0,
                cache=folder / "cache",
            )
            with contextlib.nullcontext() if is_compiled(recipe) else self._sharing(folder):
                yield recipe

    @contextlib.contextmanager
    def _sharing(self, folder: Path) -> Iterator[None]:
        kind = _kind_of_machine(self._recipe)
        with self.depot.turn(kind) as found, variable("WEIR_CACHE_MIB", _ANY_SIZE):
            for name, contents in (found or {}).items():
                add_file(folder, f"cache/{name}", contents.view)
            before = _entries(folder)
            yield
            entries = _entries(folder)
            if found is None:
                self.depot.put(kind, {entry.name: contents_of(entry) for entry in entries})
        _log.info("compiled %d programs, and was given %d", len(entries - before), len(found or ()))


def _entries(folder: Path) -> set[Path]:
    return set(folder.glob("cache/*.weir"))
