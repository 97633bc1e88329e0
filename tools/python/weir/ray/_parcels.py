"""Pickles the user's functions and custom operators for workers, which may not import them."""

from __future__ import annotations

import io
import os
import pickle
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from ray import cloudpickle

from weir import _operators
from weir._arrays import Array
from weir._operators import Operator, load_operators, operator


class _Pickler(cloudpickle.CloudPickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        """Operators and `jit` functions would pickle by name, which fails for a script's."""
        if hasattr(type(value), "_by_value"):
            return value._by_value()
        return super().reducer_override(value)


class Parcel:
    """Its arrays stay arrays, which the workers of a node read in place in Ray's object store."""

    def __init__(self, value: object) -> None:
        stream = io.BytesIO()
        buffers: list[pickle.PickleBuffer] = []
        _Pickler(stream, protocol=5, buffer_callback=buffers.append).dump(value)
        self._pickled = stream.getvalue()
        self._arrays = [np.frombuffer(buffer.raw(), np.uint8) for buffer in buffers]

    def open(self) -> Any:
        return pickle.loads(self._pickled, buffers=self._arrays)


class _PythonOperator:
    """One that cannot travel fails only a model that uses it."""

    def __init__(self, original: Operator) -> None:
        self._names = original.domain, original.name
        self._parcel: Parcel | None = None
        try:
            self._parcel = Parcel(original)
        except Exception as error:
            self._obstacle = repr(error)

    def register(self) -> None:
        try:
            if self._parcel:
                self._parcel.open()._register()
                return
        except Exception as error:
            self._obstacle = repr(error)
        if self._names not in _operators.registered:
            operator(*self._names, shape=self._refuse)(self._refuse)

    def _refuse(self, *_: object, **__: object) -> None:
        raise pickle.PickleError(f"it cannot be sent to Ray's workers: {self._obstacle}")


class _Plugin:
    def __init__(self, path: str) -> None:
        self._name = os.path.basename(path)
        self._contents: Array = np.fromfile(path, np.uint8)

    def register(self) -> None:
        with tempfile.TemporaryDirectory(prefix="weir-") as folder:
            self._contents.tofile(Path(folder, self._name))
            load_operators(Path(folder, self._name))


def pack_operators() -> list[_PythonOperator | _Plugin]:
    """All that this process has registered, in order, but for plug-ins whose files are gone."""
    return [
        _Plugin(entry) if isinstance(entry, str) else _PythonOperator(entry)
        for entry in [*_operators.registered.values()]
        if not isinstance(entry, str) or os.path.exists(entry)
    ]
