"""The benchmark of kernels must work when it meets a GPU. It checks its own results."""

import os
import subprocess
from pathlib import Path

BUILD = Path(os.environ.get("WEIR", Path(__file__).parents[2] / "build/weir")).resolve().parent


def test_every_case_runs_on_the_stand_in():
    stand_ins = {
        "WEIR_CUDA_DRIVER": str(BUILD / "tests/libstand_in_driver.so"),
        "WEIR_NVRTC": str(BUILD / "tests/libstand_in_nvrtc.so"),
    }
    command = [BUILD / "gpu_kernels", "--small"]
    report = subprocess.check_output(command, env=os.environ | stand_ins, text=True, timeout=300)
    assert "not a GPU's figures" in report
    assert (report.count("GB/s"), report.count("TFLOP/s")) == (5, 3)
