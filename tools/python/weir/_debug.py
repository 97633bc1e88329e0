"""Finding the node at which a run first goes wrong."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from weir import _native
from weir._arrays import adapt, dense_form, is_on_gpu
from weir._errors import InvalidArgumentError
from weir._model import Recipe, encoded
from weir._program import Model, Path
from weir._values import Declared, group_ports, pack

_FAULTS = None, "error", "nan", "reference", "evaluator", "fusion"
_FLOAT32 = 1


class Diagnosis:
    """What `debug` found. `str` gives what `weir debug` prints.

    fault: None, "error", "nan", "reference", "evaluator" or "fusion".
    origin: the source node, as errors and profiles name it.
    tensor: the name of its tensor that is wrong.
    """

    def __init__(self, handle: object, fault: int, origin: str, tensor: str, text: str) -> None:
        self.fault, self.origin, self.tensor = _FAULTS[fault], origin, tensor
        self._handle, self._text = handle, text

    def cut(self, folder: Path) -> None:
        """Writes the fault as a small case for `weir test`."""
        _native.cut_diagnosis(self._handle, os.fsencode(folder))

    def __str__(self) -> str:
        return self._text.rstrip("\n")

    def __repr__(self) -> str:
        return f"<weir.Diagnosis: {self._text.splitlines()[0]}>"


def _feeds(values: Mapping[str, Any], codes: Mapping[str, int]) -> tuple[Any, ...]:
    return tuple(
        (
            encoded(name),
            *(dense_form(x) if is_on_gpu(x) else adapt(x, name, codes.get(name) or _FLOAT32)),
        )
        for name, x in values.items()
    )


def debug(
    model: Model,
    inputs: Mapping[str, Any],
    references: Mapping[str, Any] | None = None,
    *,
    scale_tol: float | None = None,
    dims: Mapping[str, int] | None = None,
    device: str | None = None,
    target: str | None = None,
    precision: str = "f32",
    pins: Mapping[str, Any] | None = None,
    shapes: Mapping[str, Sequence[int | str | None]] | None = None,
    expose: Iterable[str] = (),
    params: Path | None = None,
) -> Diagnosis:
    """Finds the first node that fails, makes a NaN that reaches an output, or departs from Weir's
    evaluator or from a reference.

    references: right values of any of the model's tensors, by name, as from another engine.
    scale_tol: an element's error, over its tensor's largest magnitude. The default suits the types,
        and also passes whatever rounding can explain.
    The other arguments are those of `compile`.
    """
    if scale_tol is not None and scale_tol < 0:
        raise InvalidArgumentError(f"scale_tol must be 0 or more, not {scale_tol}")
    opened = Recipe.of(model, dims, device, target, precision, pins, shapes, params, expose).open()
    ports = [Declared(*port) for port in opened.declared(False)]
    feeds = dict(inputs)
    for group in group_ports(ports):
        if group.present or (group.shapes and group.name in feeds):
            feeds |= pack(group, feeds.get(group.name))
    given = _feeds(feeds, {port.name: port.code for port in ports})
    limit = -1.0 if scale_tol is None else scale_tol
    return Diagnosis(*opened.debug(given, _feeds(references or {}, {}), limit))
