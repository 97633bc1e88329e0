"""Writes models and their data in the ONNX backend-test layout, and has `weir test` judge them."""

import os
import re
import subprocess
from pathlib import Path

import onnx
from onnx import numpy_helper

WEIR = Path(os.environ.get("WEIR", Path(__file__).parents[2] / "build" / "weir")).resolve()


def save_folder(folder, model, data_sets):
    """Each data set is a list of inputs and a list of outputs, as arrays."""
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(model, folder / "model.onnx")
    for number, sides in enumerate(data_sets):
        data = folder / f"test_data_set_{number}"
        data.mkdir()
        for kind, arrays in zip(("input", "output"), sides, strict=True):
            for index, array in enumerate(arrays):
                onnx.save_tensor(numpy_helper.from_array(array), data / f"{kind}_{index}.pb")


def failures(folders, *flags):
    """The message for each folder that does not pass, by its name."""
    result = subprocess.run(
        [WEIR, "test", *flags, *folders], capture_output=True, encoding="utf-8", timeout=900
    )
    verdicts = re.findall(r"^(ok  |FAIL) (\S+).*\n((?:  .*\n)*)", result.stdout, re.MULTILINE)
    assert len(verdicts) == len(folders), result.stdout[-1000:] + result.stderr
    failed = {Path(path).name: why.strip() for word, path, why in verdicts if word == "FAIL"}
    assert result.returncode == bool(failed), result.stderr
    return failed
