"""Asynchronous tensors. Runs that use them are started by `Program.enqueue`, in the extension."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, Self, SupportsIndex, TypeVar, overload

import numpy as np

from weir import _native
from weir._arrays import Array, DeviceArray, DType, adapt, code_of, dense_form, dtype_of
from weir._errors import Error, InvalidArgumentError, TimedOutError, TraceError
from weir._imports import deferred

if TYPE_CHECKING:
    from weir._program import Outputs
    from weir._shared import SharedArray

K = TypeVar("K")
_NO_VALUE = 0  # in place of a type's number; a negative one is not known without waiting
_is_tracing = contextvars.ContextVar("is_tracing", default=False)


@contextlib.contextmanager
def refusing_reads() -> Iterator[None]:
    """A trace that read a variable would keep that one value for ever."""
    token = _is_tracing.set(True)
    try:
        yield
    finally:
        _is_tracing.reset(token)


def _await(
    start: Callable[[tuple[Variable, ...], float | None], _native.Run],
    variables: Iterable[Variable],
    timeout: float | None,
) -> tuple[Array, ...]:
    """The time that back-pressure takes counts too."""
    began = time.monotonic()
    run = start(tuple(variables), timeout)
    if not run.wait(timeout and timeout - (time.monotonic() - began)):
        raise TimedOutError(f"earlier runs did not finish within {timeout} s")
    outputs: tuple[Array, ...] = run.outputs()
    return outputs


def _value_form(value: Any, number_type: int = _NO_VALUE) -> tuple[Array | DeviceArray, int]:
    if isinstance(value, Variable):
        (value,) = fetch([value])
    return adapt(value, "value", number_type) if number_type else dense_form(value)


class Variable(_native.Variable):
    """A tensor that runs may have yet to write. They use it in the order they were asked for.

    value: is copied. Without one, the variable must be written before it is read.
    shared: keeps the value in shared memory, which fixes its type and shape.
    device: where its values belong. The default is where `value` is.
    """

    _memory: SharedArray | None = None
    _home: str | None = None

    def __new__(cls, value: Any = None, *, shared: bool = False, device: str | None = None) -> Self:
        if value is None and (shared or device):
            place = "in shared memory" if shared else "with a device"
            raise InvalidArgumentError(f"a variable {place} needs a first value")
        if shared:
            if device not in (None, "cpu"):
                raise InvalidArgumentError(f"shared memory is on the CPU, not on {device}")
            variable: Self = deferred("weir._shared").new_variable(cls, value)
            variable._home = "cpu"
            return variable
        first = None if value is None else _native.copy_value(*_value_form(value), device)
        variable = super().__new__(cls, first, False)
        if first is not None:
            variable._home = first.device if isinstance(first, DeviceArray) else "cpu"
        return variable

    @property
    def memory(self) -> SharedArray | None:
        """The shared memory that holds the value, if any. Touch it only after `wait`."""
        return None if self._memory is None else self._memory.view()

    @property
    def dtype(self) -> DType:
        """This and `ndim` describe the last write that was asked for, and do not wait for it."""
        code = self._kind[0]
        return dtype_of(code) if code > 0 and self._memory is None else self._like().dtype

    @property
    def ndim(self) -> int:
        code, rank = self._kind
        return rank if code > 0 and self._memory is None else self._like().ndim

    @property
    def shape(self) -> tuple[int, ...]:
        """Waits for the value, since a size may depend on data."""
        return self._like().shape

    def _like(self, timeout: float | None = None) -> Array:
        """An array of the value's type and shape."""
        if self._memory is not None:
            return self._memory
        (value,) = _await(_native.fetch, [self], timeout)
        self._learn(value)
        return value

    def _learn(self, value: Array) -> None:
        self._learn_type(code_of(value.dtype) or _NO_VALUE, value.ndim)

    def numpy(self, timeout: float | None = None) -> Array:
        """The value after every earlier write. It is read-only, and later writes leave it alone."""
        (value,) = fetch([self], timeout)
        if isinstance(value, DeviceArray):
            value = value.numpy()
            value.flags.writeable = False
        return value

    def assign(self, value: Any) -> None:
        """Writes a copy of `value` after every earlier run, and clears an error. Python's numbers
        take the variable's type."""
        own_code = _NO_VALUE
        if isinstance(value, list | tuple | range | int | float):
            with contextlib.suppress(Error):
                own_code = code_of(self.dtype) or _NO_VALUE
        dense, code = _value_form(value, own_code)
        home = self._memory
        if home is not None and (code, dense.shape) != (code_of(home.dtype), home.shape):
            raise InvalidArgumentError(
                f"the value is {dtype_of(code)}{list(dense.shape)}, but the variable's shared "
                f"memory is {home.dtype}{list(home.shape)}"
            )
        _native.assign(self, _native.copy_value(dense, code, self._home))

    def recover(self) -> None:
        """Clears an error, which leaves the value from before the run that failed."""
        _native.assign(self, None)

    def wait(self, timeout: float | None = None) -> None:
        """Waits for every earlier run that reads or writes the variable, and raises its error."""
        _await(_native.barrier, [self], timeout)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        value = self.numpy()
        if copy is False and dtype is not None and value.dtype != dtype:
            raise ValueError(f"converting {value.dtype} to {np.dtype(dtype)} needs a copy")
        return np.array(value, dtype) if copy else np.asarray(value, dtype)

    def __float__(self) -> float:
        return float(self.numpy())

    def __dlpack__(self, /, *, copy: bool | None = None, **options: Any) -> Any:
        """A copy unless that is refused, since PyTorch writes to read-only tensors."""
        (value,) = fetch([self])
        if isinstance(value, DeviceArray):
            return value.__dlpack__(copy=copy is not False, **options)
        return (value if copy is False else value.copy()).__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        if self._home == "cpu":
            return 1, 0
        device: tuple[int, int] = self._like().__dlpack_device__()
        return device

    def __reduce__(self) -> tuple[Any, ...]:
        if self._home not in (None, "cpu"):
            return functools.partial(type(self), device=self._home), (np.asarray(self),)
        return type(self), () if self._kind[0] == _NO_VALUE else (np.asarray(self),)

    def __repr__(self) -> str:
        try:
            value = self._like(0)
        except TimedOutError:
            return "<weir.Variable, pending>"
        except Error as error:
            return f"<weir.Variable: {str(error).splitlines()[0]}>"
        place = f" on {value.device}" if isinstance(value, DeviceArray) else ""
        return f"<weir.Variable {value.dtype}{list(value.shape)}{place}>"


_native.set_variable_class(Variable)


class Variables(Protocol):
    """The results of `Program.enqueue`: a tuple that can also be indexed by name."""

    def __getitem__(self, key: SupportsIndex | str, /) -> Variable: ...
    def __iter__(self) -> Iterator[Variable]: ...
    def __len__(self) -> int: ...


def targets_by_name(outputs: type[Outputs], out: Any) -> tuple[Variable | None, ...]:
    """Called by the extension."""
    if not isinstance(out, Mapping):
        found = type(out).__name__
        raise InvalidArgumentError(
            f"out is a weir.Variable, or a list or dict of them, not {found}"
        )
    if unknown := out.keys() - outputs.names:
        raise InvalidArgumentError(
            f"the program has no output {unknown.pop()!r}; its outputs are {outputs.names}"
        )
    return tuple(map(out.get, outputs.names))


@overload
def fetch(variables: Mapping[K, Variable], timeout: float | None = None) -> dict[K, Array]: ...
@overload
def fetch(variables: Sequence[Variable], timeout: float | None = None) -> list[Array]: ...
def fetch(variables: Any, timeout: float | None = None) -> Any:
    """The values that several variables have at one instant, as read-only arrays.

    One that is on a GPU stays there, as a `DeviceArray`, which must not be written to either.
    """
    if _is_tracing.get():
        raise TraceError("a variable would be compiled in as a constant; pass it as an argument")
    if isinstance(variables, Mapping):
        named = dict(variables)
        return dict(zip(named, fetch([*named.values()], timeout), strict=True))
    return list(_await(_native.fetch, variables, timeout))
