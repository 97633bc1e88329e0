"""MXNet's operators against MXNet itself, which `tools/setup mxnet` installs."""

import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from model_folders import WEIR

SCRIPT = Path(__file__).with_name("mxnet_cases.py")
MXNET = Path(__file__).parents[2] / ".cache" / "mxnet" / "bin" / "python"
NAMES = re.findall(r"^@.*\ndef (\w+)", SCRIPT.read_text(), re.MULTILINE)


def call(*command):
    environment = {**os.environ, "OMP_NUM_THREADS": "1", "PYTHONDONTWRITEBYTECODE": "1"}
    result = subprocess.run(command, capture_output=True, text=True, timeout=600, env=environment)
    assert result.returncode == 0, result.stderr[-3000:]
    return result.stdout


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    if not MXNET.exists():
        pytest.skip("MXNet is not installed")
    folder = tmp_path_factory.mktemp("mxnet")
    call(MXNET, SCRIPT, folder)
    assert sorted(path.name for path in folder.iterdir()) == sorted(NAMES)
    return folder


def differences(program, folder, number):
    outputs = folder / "outputs.npz"
    call(WEIR, "run", program, "--inputs", folder / f"inputs-{number}.npz", "--outputs", outputs)
    with np.load(outputs) as got, np.load(folder / f"expected-{number}.npz") as expected:
        assert list(got) == list(expected)
        for name, y in expected.items():
            if (got[name].dtype, got[name].shape) != (y.dtype, y.shape):
                yield f"{name} is {got[name].dtype}{got[name].shape}, not {y.dtype}{y.shape}"
            elif not np.allclose(got[name], y, rtol=1e-4, atol=2e-5, equal_nan=True):
                yield f"{name} is off by {np.abs(got[name] - y).max()}"


@pytest.mark.parametrize("name", NAMES)
def test_one_compile_matches_mxnet_at_two_sizes(cases, name):
    folder = cases / name
    case = json.loads((folder / "case.json").read_text())
    flags = [word for item in case["shapes"].items() for word in ("--shape", "=".join(item))]
    program = folder / "model.weir"
    call(WEIR, "compile", folder / "model-symbol.json", "-o", program,
         *([] if case["signature"] else flags))  # fmt: skip
    assert not [*differences(program, folder, 0), *differences(program, folder, 1)]
    if case["signature"]:
        result = subprocess.run([WEIR, "run", program], capture_output=True, text=True, check=False)
        assert case["signature"] in result.stderr
