"""Builds the C programs in programs/, and gives them tensors as bytes."""

from __future__ import annotations

import struct
import subprocess
from collections.abc import Iterable
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
from onnx import helper

from cases import Array

PROGRAMS = Path(__file__).resolve().parent / "programs"
ROOT = PROGRAMS.parents[2]
MAX_RANK = 16
HEADER = struct.Struct(f"<3q{MAX_RANK}q")


def build_program(program: Path, sources: list[str], library: Path, *flags: str | Path) -> Path:
    paths = [PROGRAMS / source for source in sources]
    linking = library, f"-Wl,-rpath,{library.parent}", "-lm"
    subprocess.run(["cc", "-O2", *paths, *flags, *linking, "-o", program], check=True)
    return program


def build_with_weir(program: Path, driver: str, library: Path, *flags: str | Path) -> Path:
    headers = [f"-I{path}" for path in (program.parent, *ROOT.glob("*/include"))]
    return build_program(program, [driver, "with_weir.c"], library, *headers, *flags)


def build_with_onnxruntime(program: Path, driver: str, header: Path) -> Path:
    # The wheel has the library, but not under the name that programs will ask for.
    wheel = Path(str(distribution("onnxruntime").locate_file("onnxruntime/capi")))
    library = program.parent / "libonnxruntime.so.1"
    library.symlink_to(next(wheel.glob("libonnxruntime.so.*")))
    return build_program(program, [driver, "with_onnxruntime.c"], library, f"-I{header.parent}")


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
