"""Compiling, loading and describing programs. Running them is in the extension."""

from __future__ import annotations

import functools
import os
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, Self, SupportsIndex, overload

from weir import _native
from weir._arrays import Array, DType, dtype_of
from weir._imports import deferred

if TYPE_CHECKING:
    from weir._future import Future


class ModelProto(Protocol):
    def SerializeToString(self) -> bytes: ...


Path = str | os.PathLike[str]
Model = Path | bytes | bytearray | memoryview | ModelProto


class Settings(NamedTuple):
    """Of a compile. The extension reads them in this order."""

    dims: dict[str, int]
    target: str | None = None
    cache: bool | Path = True
    device: str | None = None
    precision: str = "f32"


class Port(NamedTuple):
    """An input or output. A size that varies between runs is text, such as "past + seq"."""

    name: str
    dtype: DType
    shape: tuple[int | str, ...]

    def __str__(self) -> str:
        return f"{self.name}: {self.dtype}[{', '.join(map(str, self.shape))}]"


class Outputs(tuple[Array, ...]):
    """A run's results, in order. It can also be indexed by name."""

    __slots__ = ()
    names: ClassVar[tuple[str, ...]] = ()

    @overload
    def __getitem__(self, key: SupportsIndex | str) -> Array: ...
    @overload
    def __getitem__(self, key: slice) -> tuple[Array, ...]: ...
    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            if key not in self.names:
                raise KeyError(f"the program has no output {key!r}; its outputs are {self.names}")
            key = self.names.index(key)
        return tuple.__getitem__(self, key)

    def __reduce__(self) -> tuple[Any, ...]:
        return _name_outputs, (self.names, tuple(self))


@functools.lru_cache(maxsize=256)
def outputs_type(names: tuple[str, ...]) -> type[Outputs]:
    """Called by the extension. The names are in a class, so that a run need not attach them."""
    return type("Outputs", (Outputs,), {"__slots__": (), "names": names})


def _name_outputs(names: tuple[str, ...], arrays: tuple[Array, ...]) -> Outputs:
    return outputs_type(names)(arrays)


class Program(_native.Program):
    """A compiled model, from `compile` or `load`. Any number of threads may run it at once."""

    defaults: tuple[Port, ...] = ()
    """The inputs that have defaults, which a run may override by name."""

    def __init__(self, loaded: object, threads: int, /) -> None:
        self.inputs, self.outputs = (
            tuple(Port(name, dtype_of(code), shape) for name, code, shape in ports)
            for ports in self._ports()
        )

    @property
    def device(self) -> str:
        """Where it runs: "cpu" or "cuda:N"."""
        return self._device or "cpu"

    def submit(self, /, *inputs: Any, **named_inputs: Any) -> Future:
        """Starts a run, as `run` does. Do not write to its inputs until the future is done."""
        future: Future = deferred("weir._future").Future()
        future._run = self._start(future._settle, *inputs, **named_inputs)
        return future

    def __reduce__(self) -> tuple[Any, ...]:
        """The bytes are an array, which protocol 5 can pass out of band."""
        return _from_bytes, self._state()

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(map(str, ports)) for ports in (self.inputs, self.outputs))
        return f"<weir.Program ({inputs}) -> ({outputs})>"


def _from_bytes(contents: Array, threads: int, device: str | None = None) -> Program:
    return Program(_native.load_bytes(contents, device), threads)


def set_threads(count: int) -> None:
    """Has every program of this process compute on `count` threads, as after a fork.

    That includes sessions and `jit` functions, but not a later program that names its own count.
    0 gives each program its own count back.
    """
    _native.set_threads(count)


def path_or_contents(model: Model) -> str | bytes:
    if isinstance(model, str | os.PathLike):
        return os.fsdecode(model)
    if isinstance(model, bytes | bytearray | memoryview):
        return bytes(model)
    if hasattr(model, "SerializeToString"):
        return model.SerializeToString()
    raise TypeError(f"a model is a path, bytes or a ModelProto, not {type(model).__name__}")


def compile_graph(graph: _native.Graph, settings: Settings, threads: int) -> Program:
    """A server that runs on one thread should still start quickly, so every core compiles."""
    return Program(graph.compile(settings), threads)


def load(path: Path, *, threads: int = 0, device: str | None = None) -> Program:
    """Loads a `.weir` file. It is native code, so load only files that you trust.

    device: "cpu", "cuda" or "cuda:N". The default is the first GPU if that runs one of the file's
        targets, and otherwise the CPU.
    """
    return Program(_native.load(path, device), threads)
