#!/usr/bin/env python3
"""Compiles models for aarch64, and checks their first data set under QEMU with libweir_rt alone.

`tools/test emulated` builds the runner.
"""

from __future__ import annotations

import argparse
import io
import math
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from onnx import helper

from cases import TOLERANCE, Array, find_data_sets, find_models, read_data_set, relative_error
from machine import DEFAULT_BUILD

DEFAULT_RUNNER = DEFAULT_BUILD.with_name("build-test") / "aarch64" / "emulated_runner"


def encode(array: Array) -> bytes:
    """In the form of tests/emulated/tensor_stream.h."""
    head = [helper.np_dtype_to_tensor_dtype(array.dtype), array.ndim, *array.shape]
    return struct.pack(f"<{len(head)}q", *head) + array.tobytes()


def decode(stream: io.BytesIO) -> Array:
    onnx_type, rank = struct.unpack("<2q", stream.read(16))
    shape = struct.unpack(f"<{rank}q", stream.read(8 * rank))
    dtype = helper.tensor_dtype_to_np_dtype(onnx_type)
    return np.frombuffer(stream.read(math.prod(shape) * dtype.itemsize), dtype).reshape(shape)


def greatest_error(model: Path, weir: Path, runner: Path) -> float:
    data = read_data_set(find_data_sets(model)[0])
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "model.weir")
        subprocess.check_call([weir, "compile", model, "--target", "aarch64", "-o", file])
        outputs = subprocess.check_output(
            ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", runner, file, "1"],
            input=b"".join(map(encode, data.inputs)),
        )
    stream = io.BytesIO(outputs)
    return max(relative_error(decode(stream), expected) for expected in data.outputs)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a model's folder, or a folder of them")
    parser.add_argument("--build", type=Path, default=DEFAULT_BUILD, help="Weir's build folder")
    parser.add_argument("--runner", type=Path, default=DEFAULT_RUNNER)
    arguments = parser.parse_args()
    weir, models = arguments.build.resolve() / "weir", find_models(arguments.folder)
    if not models:
        parser.error(f"{arguments.folder} holds no model")
    for program in (weir, arguments.runner):
        if not program.exists():
            parser.error(f"{program} is missing")

    all_right = True
    for model in models:
        error = greatest_error(model, weir, arguments.runner)
        all_right &= error <= TOLERANCE
        print(f"{model.name}: relative error {error:.1e}", flush=True)
    return 0 if all_right else 1


if __name__ == "__main__":
    sys.exit(main())
