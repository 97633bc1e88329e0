"""Finds models in the ONNX backend-test layout, and judges outputs against their data sets."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

Array = NDArray[Any]
TOLERANCE = 1e-4


@dataclass(frozen=True)
class DataSet:
    inputs: list[Array]
    outputs: list[Array]


def in_numeric_order(folder: Path, pattern: str) -> list[Path]:
    def numbers(path: Path) -> list[int]:
        return [int(digits) for digits in re.findall(r"\d+", path.name)]

    return sorted(sorted(folder.glob(pattern)), key=numbers)


def find_models(folder: Path) -> list[Path]:
    """The folder itself if it holds a model, and otherwise those of its folders that do."""
    if (folder / "model.onnx").exists():
        return [folder]
    return [path.parent for path in sorted(folder.glob("*/model.onnx"))]


def find_data_sets(model: Path) -> list[Path]:
    return in_numeric_order(model, "test_data_set_*")


def read_data_set(folder: Path) -> DataSet:
    def read(kind: str) -> list[Array]:
        paths = in_numeric_order(folder, f"{kind}_*.pb")
        return [onnx.numpy_helper.to_array(onnx.load_tensor(path)).copy() for path in paths]

    return DataSet(read("input"), read("output"))


def write_data_set(folder: Path, data: DataSet) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for kind, arrays in (("input", data.inputs), ("output", data.outputs)):
        for index, array in enumerate(arrays):
            onnx.save_tensor(onnx.numpy_helper.from_array(array), folder / f"{kind}_{index}.pb")


def relative_error(got: Array, expected: Array) -> float:
    """max|got - expected| / max|expected|. Anything but finite floats must match exactly."""
    if got.shape != expected.shape or got.dtype != expected.dtype:
        return math.inf
    if expected.dtype.kind != "f":
        return 0.0 if np.array_equal(got, expected) else math.inf
    finite = np.isfinite(expected)
    if not np.array_equal(got[~finite], expected[~finite], equal_nan=True):
        return math.inf
    wanted = expected[finite].astype(np.float64)
    difference = float(np.abs(got[finite] - wanted).max(initial=0))
    scale = float(np.abs(wanted).max(initial=0))
    if difference == 0:
        return 0.0
    return difference / scale if scale and math.isfinite(difference) else math.inf


def check_outputs(got: Sequence[Array], expected: Sequence[Array], tolerance: float) -> None:
    if not expected or len(got) != len(expected):
        raise ValueError(f"got {len(got)} outputs, but the data set has {len(expected)}")
    for index, pair in enumerate(zip(got, expected, strict=True)):
        error = relative_error(*pair)
        if error > tolerance:
            raise ValueError(f"output {index} is wrong: error {error:.1e} exceeds {tolerance:.1e}")
