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


# ---- Inputs -------------------------------------------------------------------------------------


def as_array(value: Any) -> Array:
    """A view of anything array-like, if there can be one."""
    if not isinstance(value, np.ndarray) and hasattr(value, "__dlpack__"):
        return _from_dlpack(value)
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
