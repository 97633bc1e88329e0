"""Tensors as bytes, for the C programs in first_result/."""

from __future__ import annotations

import struct
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from onnx import helper

from cases import Array

PROGRAMS = Path(__file__).resolve().parent / "first_result"
MAX_RANK = 16
HEADER = struct.Struct(f"<3q{MAX_RANK}q")


def pack(arrays: Iterable[Array]) -> bytes:
    def header(array: Array) -> bytes:
        dims = (*array.shape, *[0] * (MAX_RANK - array.ndim))
        dtype = helper.np_dtype_to_tensor_dtype(array.dtype)
        return HEADER.pack(dtype, array.nbytes, array.ndim, *dims)

    return b"".join(header(array) + array.tobytes() for array in arrays)


def unpack(data: bytes) -> list[Array]:
    arrays = []
    while data:
        dtype, size, rank, *dims = HEADER.unpack_from(data)
        elements, data = data[HEADER.size : HEADER.size + size], data[HEADER.size + size :]
        flat = np.frombuffer(elements, helper.tensor_dtype_to_np_dtype(dtype))
        arrays.append(flat.reshape(dims[:rank]))
    return arrays
