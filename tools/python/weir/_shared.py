"""Arrays and variables in shared memory, which `multiprocessing` passes by reference."""

from __future__ import annotations

import operator
import os
import weakref
from collections.abc import Iterable
from multiprocessing.reduction import ForkingPickler
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import DTypeLike

from weir import _handover, _native
from weir._arrays import Array, BFloat16Array, DType, as_array, code_of, dense_form, dtype_of
from weir._errors import InvalidArgumentError, SystemCallError
from weir._variables import Variable

# By inode, so that memory which arrives again and again takes one descriptor and one mapping.
_segments: weakref.WeakValueDictionary[int, _Segment] = weakref.WeakValueDictionary()
_variables: weakref.WeakValueDictionary[int, Variable] = weakref.WeakValueDictionary()


class _Segment(_native.Memory):
    def __init__(self, dtype: int, shape: tuple[int, ...], descriptor: int = -1, /) -> None:
        self.dtype, self.shape = dtype, shape
        self.inode = os.fstat(self.descriptor).st_ino

    def whole(self) -> SharedArray:
        return self.view(self.shape, dtype_of(self.dtype))

    def view(self: Any, shape: tuple[int, ...], dtype: DType, *placing: Any) -> SharedArray:
        """`placing` is an offset and strides."""
        return SharedArray(shape, dtype, self, *placing)


def _new_segment(dtype: int, shape: tuple[int, ...]) -> _Segment:
    segment = _Segment(dtype, shape)
    _segments[segment.inode] = segment
    return segment


def _segment_of(array: Any) -> _Segment | None:
    while isinstance(array, np.ndarray):
        array = array.base
    return array if isinstance(array, _Segment) else None


class SharedArray(BFloat16Array):
    """A NumPy array from `share` or `shared_zeros`, or a view of one.

    `multiprocessing` passes it without a copy. Ordinary `pickle` stores its values.
    """

    @property
    def is_shared(self) -> bool:
        """False for a copy, to which NumPy gives the same class."""
        return _segment_of(self) is not None

    def __array_wrap__(
        self, array: Any, context: Any = None, return_scalar: bool = False, /
    ) -> Any:
        """What is computed from it is an ordinary array."""
        if array is self:
            return self
        plain = np.asarray(array)
        return plain[()] if plain.ndim == 0 and _segment_of(plain) is None else plain

    def __reduce_ex__(self, protocol: SupportsIndex, /) -> Any:
        return np.asarray(self).__reduce_ex__(protocol)


def shared_zeros(
    shape: SupportsIndex | Iterable[SupportsIndex], dtype: DTypeLike = np.float32
) -> SharedArray:
    """A new array in shared memory. A page takes memory only once it is touched."""
    code = code_of(np.dtype(dtype))
    if code is None:
        raise InvalidArgumentError(f"Weir has no type {np.dtype(dtype)}")
    sizes = shape if isinstance(shape, Iterable) else [shape]
    return _new_segment(code, tuple(map(operator.index, sizes))).whole()


def _copy_to_segment(value: Any) -> _Segment:
    dense, code = dense_form(value.numpy() if isinstance(value, Variable) else as_array(value))
    segment = _new_segment(code, dense.shape)
    np.copyto(segment.view(dense.shape, dense.dtype), dense)
    return segment


def share(value: Any) -> SharedArray:
    """A copy of `value` in shared memory, or a view of it if it is there already."""
    if _segment_of(value) is not None:
        view: SharedArray = value.view(SharedArray)
        return view
    return _copy_to_segment(value).whole()


def _variable_in(kind: type[Variable], segment: _Segment) -> Variable:
    """Only runs on one variable are ordered, so a process has one for each segment."""
    variable = _variables.get(segment.inode)
    if variable is None:
        variable = _native.Variable.__new__(kind, segment, True)
        variable._memory = segment.whole()
        variable = _variables.setdefault(segment.inode, variable)
    return variable


def new_variable(kind: type[Variable], value: Any) -> Variable:
    return _variable_in(kind, _copy_to_segment(value))


# ---- Crossing to another process ----------------------------------------------------------------


def _send_segment(segment: _Segment) -> tuple[Any, ...]:
    ticket = _handover.offer(segment.descriptor, segment)
    return _receive_segment, (ticket, segment.inode, segment.dtype, segment.shape)


def _receive_segment(
    ticket: _handover.Ticket, inode: int, dtype: int, shape: tuple[int, ...]
) -> _Segment:
    segment = _segments.get(inode)
    try:
        descriptor = _handover.claim(ticket)
    except OSError as error:
        if segment is not None:
            return segment
        raise SystemCallError(f"cannot receive shared memory: {error}") from None
    try:
        return segment or _segments.setdefault(inode, _Segment(dtype, shape, descriptor))
    finally:
        os.close(descriptor)


def _send_array(array: SharedArray) -> Any:
    segment = _segment_of(array)
    if segment is None or array.size == 0:
        return np.asarray(array).__reduce__()
    offset = array.ctypes.data - segment.whole().ctypes.data
    view = array.shape, array.dtype, offset, array.strides, array.flags.writeable
    return _receive_array, (segment, *view)


def _receive_array(
    segment: _Segment,
    shape: tuple[int, ...],
    dtype: DType,
    offset: int,
    strides: tuple[int, ...],
    is_writable: bool,
) -> Array:
    array = segment.view(shape, dtype, offset, strides)
    array.flags.writeable = is_writable
    return array


def _send_variable(variable: Variable) -> tuple[Any, ...]:
    segment = _segment_of(variable._memory)
    if segment is None:
        return variable.__reduce__()
    variable.wait()  # The receiver cannot wait for this process's runs.
    return _variable_in, (Variable, segment)


ForkingPickler.register(_Segment, _send_segment)
ForkingPickler.register(SharedArray, _send_array)
ForkingPickler.register(Variable, _send_variable)
