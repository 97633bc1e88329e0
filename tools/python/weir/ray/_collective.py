"""Averages gradients over processes with Gloo, through the binding that Xoscar ships."""

from __future__ import annotations

import contextlib
import datetime
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import ray

from weir._arrays import Array, DType
from weir._errors import SystemCallError
from weir._imports import deferred
from weir.ray._depot import Depot

# Only for a peer that is alive but stuck. A dead one closes its sockets, or Ray reports it.
_PATIENCE = datetime.timedelta(minutes=30)
_COUNT = "weir.count"
_TYPES: dict[DType, str] = {
    np.dtype(np.float32): "glooFloat32",
    np.dtype(np.float64): "glooFloat64",
}


class PeerLostError(SystemCallError):
    """A worker's connection to another failed."""


@contextlib.contextmanager
def _needing_peers() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise PeerLostError(f"a worker cannot reach another: {error}") from None


class _Addresses:
    """The store through which Gloo's ranks find each other. The binding names the methods."""

    def __init__(self, depot: Depot, group: str) -> None:
        self._depot, self._group = depot, group

    def set_tcp(self, key: str, value: bytes) -> None:
        self._depot.put(f"{self._group}/{key}", value)

    def get_tcp(self, key: str) -> object:
        return self._depot.get(f"{self._group}/{key}")

    def wait(self, keys: Sequence[str]) -> None:
        for key in keys:
            self.get_tcp(key)


class Group:
    """One process's place among `size`. All of them must make the same calls."""

    def __init__(self, depot: Depot, name: str, rank: int, size: int) -> None:
        self._gloo = gloo = deferred("xoscar.collective.xoscar_pygloo")  # slow to import
        self._context = gloo.rendezvous.Context(rank, size)
        self._context.setTimeout(_PATIENCE)
        self._buffers: list[Array] = []
        self._means: dict[str, Array] = {}
        tcp = gloo.transport.tcp
        device = tcp.CreateDevice(tcp.attr(ray.util.get_node_ip_address()))
        with _needing_peers():
            store = gloo.rendezvous.CustomStore(_Addresses(depot, name))
            self._context.connectFullMesh(store, device)

    def mean(self, gradients: Mapping[str, Array]) -> dict[str, Array]:
        """As `Trainer.apply` combines them, with the same bits for all. The next call reuses it."""
        if not self._means:
            self._lay_out(gradients)
        count = float(gradients[_COUNT])
        total = self._sum(np.array([count]))[0]
        share = float(count / total) if total else 1 / self._context.size
        for name, mean in self._means.items():
            if share:
                np.multiply(gradients[name], share, out=mean, dtype=mean.dtype)
            else:
                mean.fill(0)
        for buffer in self._buffers:
            self._sum(buffer)
        self._means[_COUNT][...] = total
        return {k: mean.astype(gradients[k].dtype, copy=False) for k, mean in self._means.items()}

    def _lay_out(self, gradients: Mapping[str, Array]) -> None:
        """In one buffer for each width, so that a step costs few messages. Halves add in f32."""
        for dtype in _TYPES:
            mine = {k: x for k, x in gradients.items() if max(x.itemsize, 4) == dtype.itemsize}
            if not mine:
                continue
            ends = np.cumsum([x.size for x in mine.values()])
            self._buffers.append(np.empty(ends[-1], dtype))
            for (name, x), end in zip(mine.items(), ends, strict=True):
                self._means[name] = self._buffers[-1][end - x.size : end].reshape(x.shape)

    def _sum(self, array: Array) -> Array:
        address, kind = array.ctypes.data, getattr(self._gloo.GlooDataType_t, _TYPES[array.dtype])
        with _needing_peers():
            self._gloo.allreduce(self._context, address, address, array.size, kind)
        return array
