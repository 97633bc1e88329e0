"""Element types, and the inputs and outputs that the buffer protocol cannot describe."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from weir import _native
from weir._errors import InvalidArgumentError
from weir._imports import deferred

Array = NDArray[Any]
DType = np.dtype[Any]

# Weir numbers its types as ONNX does.
BFLOAT16 = 16
_DTYPES: dict[int, DType] = {
    1: np.dtype("float32"),
    2: np.dtype("uint8"),
    3: np.dtype("int8"),
    4: np.dtype("uint16"),
    5: np.dtype("int16"),
    6: np.dtype("int32"),
    7: np.dtype("int64"),
    9: np.dtype("bool"),
    10: np.dtype("float16"),
    11: np.dtype("float64"),
    12: np.dtype("uint32"),
    13: np.dtype("uint64"),
}
_CODES = {dtype: code for code, dtype in _DTYPES.items()}

# The types that NumPy lacks, by their names in ml_dtypes.
_EXTRA_NAMES = {
    BFLOAT16: "bfloat16",
    17: "float8_e4m3fn",
    18: "float8_e4m3fnuz",
    19: "float8_e5m2",
    20: "float8_e5m2fnuz",
    21: "uint4",
    22: "int4",
    23: "float4_e2m1fn",
    24: "float8_e8m0fnu",
    25: "uint2",
    26: "int2",
    27: "float6_e2m3fn",
    28: "float6_e3m2fn",
}
_EXTRA_CODES = {name: code for code, name in _EXTRA_NAMES.items()}


def _opaque(code: int) -> DType:
    """A record, which stops the bits passing as integers."""
    return np.dtype([(_EXTRA_NAMES[code], np.uint16 if code == BFLOAT16 else np.uint8)])


@functools.cache
def _extra_dtype(code: int) -> DType:
    """That of ml_dtypes, if it is installed and new enough."""
    try:
        dtype: DType = np.dtype(getattr(deferred("ml_dtypes"), _EXTRA_NAMES[code]))
    except (ImportError, AttributeError):
        return _opaque(code)
    return dtype


def dtype_of(code: int) -> DType:
    return _extra_dtype(code) if code in _EXTRA_NAMES else _DTYPES[code]


def is_float(dtype: DType) -> bool:
    """Whether it is one that Weir computes in, and so takes gradients of."""
    return dtype.kind == "f" or code_of(dtype) == BFLOAT16


def code_of(dtype: DType) -> int | None:
    """Weir's number for a type in either byte order; None if Weir has no such type."""
    if dtype.names:
        code = _EXTRA_CODES.get(dtype.names[0])
        return code if code and dtype == _opaque(code) else None
    known = _CODES.get(dtype if dtype.isnative else dtype.newbyteorder())
    return known or _EXTRA_CODES.get(dtype.name)


# ---- DLPack: NumPy does the work, and sees bfloat16 as uint16 -----------------------------------


class BFloat16Array(np.ndarray[Any, DType]):
    """A bfloat16 result. It differs from other arrays only in being able to pass by DLPack."""

    def __dlpack__(self, /, **options: Any) -> Any:
        if code_of(self.dtype) != BFLOAT16:
            return super().__dlpack__(**options)
        options.pop("max_version", None)
        capsule = self.view(np.uint16, np.ndarray).__dlpack__(**options)
        _native.relabel_dlpack(capsule, True)
        return capsule


class _Relabelled:
    def __init__(self, producer: Any) -> None:
        self.__dlpack_device__ = producer.__dlpack_device__
        self.capsule = producer.__dlpack__()
        self.was_bfloat16 = _native.relabel_dlpack(self.capsule, False)

    def __dlpack__(self, /, **options: Any) -> Any:
        return self.capsule


def _from_dlpack(producer: Any) -> Array:
    try:
        relabelled = _Relabelled(producer)
    except BufferError:  # A read-only tensor needs the newer protocol, which NumPy 2 asks for.
        return np.from_dlpack(producer)
    array = np.from_dlpack(relabelled)
    return array.view(dtype_of(BFLOAT16)) if relabelled.was_bfloat16 else array


def result_type(code: int) -> tuple[type, DType]:
    """Called by the extension: the class and the dtype of a result."""
    return BFloat16Array if code == BFLOAT16 else np.ndarray, dtype_of(code)


# ---- Tensors on a GPU ---------------------------------------------------------------------------

_DLPACK_CUDA, _DLPACK_MANAGED = 2, 13
_DEFAULT_STREAM = 1  # DLPack's number for CUDA's legacy one


class DeviceArray(_native.DeviceArray):
    """A tensor on a GPU, from `to_device` or from a run that was given one. Programs take it, and
    other libraries' `from_dlpack` shares its memory."""

    __slots__ = ()
    __module__ = "weir"

    @property
    def dtype(self) -> DType:
        return dtype_of(self._description[0])

    @property
    def shape(self) -> tuple[int, ...]:
        return self._description[1]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def device(self) -> str:
        return self._description[2]

    def numpy(self) -> Array:
        """A copy on the CPU."""
        copy: Array = _native.copy_array(self, 0, "cpu")
        return copy

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError(f"an array on {self.device} reaches NumPy only as a copy")
        return np.asarray(self.numpy(), dtype)

    def __bool__(self) -> bool:
        return bool(self.numpy())

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CUDA, int(self.device.removeprefix("cuda:"))

    def __dlpack__(
        self,
        /,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        if dl_device is not None and tuple(dl_device) != self.__dlpack_device__():
            if tuple(dl_device) != (1, 0) or copy is False:
                raise BufferError(f"the array is on {self.device}; use weir.to_device")
            options: dict[str, Any] = {} if max_version is None else {"max_version": max_version}
            return self.numpy().__dlpack__(**options)
        source: DeviceArray = _native.copy_array(self, 0, None) if copy else self
        return source._export(_DEFAULT_STREAM if stream is None or stream == -1 else stream)

    def __reduce__(self) -> tuple[Any, ...]:
        return to_device, (self.numpy(), self.device)

    def __repr__(self) -> str:
        return f"<weir.DeviceArray {self.dtype}{list(self.shape)} on {self.device}>"


_native.set_device_array_class(DeviceArray)


def is_on_gpu(value: Any) -> bool:
    if isinstance(value, np.ndarray) or not hasattr(value, "__dlpack_device__"):
        return False
    return value.__dlpack_device__()[0] in (_DLPACK_CUDA, _DLPACK_MANAGED)


def capsule_of(value: Any) -> Any:
    """Called by the extension too. A producer orders its work only before a named stream."""
    return value.__dlpack__(stream=_DEFAULT_STREAM) if is_on_gpu(value) else value.__dlpack__()


def device_view(value: Any) -> DeviceArray:
    """Of a value that is on a GPU."""
    return value if isinstance(value, DeviceArray) else _native.view_capsule(capsule_of(value))


def dense_form(value: Any) -> tuple[Array | DeviceArray, int]:
    """As `adapt`, for a value that may have any type, and that stays on its GPU."""
    array = device_view(value) if is_on_gpu(value) else as_array(value)
    code = code_of(array.dtype)
    if not code:
        raise InvalidArgumentError(f"Weir has no type {array.dtype}")
    return array if isinstance(array, DeviceArray) else densify(array), code


def to_device(value: Any, device: str) -> Any:
    """Copies an array to "cuda" or "cuda:N" as a `DeviceArray`, or to "cpu" as one of NumPy's."""
    return _native.copy_array(*dense_form(value), device)


# ---- Inputs -------------------------------------------------------------------------------------


def as_array(value: Any) -> Array:
    """A view of anything array-like, if there can be one. What is on a GPU is copied."""
    if not isinstance(value, np.ndarray) and hasattr(value, "__dlpack__"):
        return device_view(value).numpy() if is_on_gpu(value) else _from_dlpack(value)
    return np.asarray(value)


def _from_numbers(numbers: Any, dtype: DType) -> Array:
    """Python's numbers have no width, so they take `dtype` if that costs no more than rounding."""
    found = np.asarray(numbers)
    if dtype.names or (found.size and found.dtype.kind not in "biuf"):
        return found
    if dtype.kind in "iu" and found.dtype.kind == "f":
        # NumPy makes floats of a list that has integers on both sides of 2**63.
        exact = np.array(numbers, object)
        limits = np.iinfo(dtype)
        fits = all(type(n) is int and limits.min <= n <= limits.max for n in exact.flat)
        return exact.astype(dtype) if fits else found
    with np.errstate(all="ignore"):
        converted = found.astype(dtype)
    if dtype.kind in "biu" or "int" in dtype.name:
        is_kept = (converted == found) & ((converted < 0) == (found < 0))
    else:
        is_kept = np.isfinite(converted) == np.isfinite(found)
    return converted if is_kept.all() else found


def densify(array: Array) -> Array:
    """`array` if Weir can read it in place, and otherwise a copy. Extra types become bits."""
    if code_of(array.dtype) in _EXTRA_NAMES:
        array = array.view(f"u{array.itemsize}")
    flags = array.flags
    if flags.c_contiguous and flags.aligned and array.dtype.isnative:
        return array
    return np.array(array, array.dtype.newbyteorder("="), order="C")


def adapt(value: Any, name: str, wanted: int) -> tuple[Array, int]:
    """Called by the extension: a dense form of an input, and its type, which may be wrong."""
    try:
        if isinstance(value, list | tuple | range | int | float):
            array = _from_numbers(value, dtype_of(wanted))
        else:
            array = as_array(value)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise InvalidArgumentError(f'input "{name}" cannot be read: {error}') from error
    code = code_of(array.dtype)
    if code is None:
        found = type(value).__name__ if array.dtype == object else f"of type {array.dtype}"
        raise InvalidArgumentError(
            f'input "{name}" is {found}, but must be an array of {dtype_of(wanted)}'
        )
    return densify(array), code
