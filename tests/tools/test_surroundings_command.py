"""The command works with one CPU, no home and any path, and fails cleanly without memory."""

import json
import os
import resource
import subprocess
from pathlib import Path

import numpy as np
import pytest

from command import ENVIRONMENT, WEIR, call, is_sanitized, noise, save_dense, weir


@pytest.mark.parametrize("name", ["modèle 模型 100%s".encode(), b"mod\xe8le"])
def test_each_command_with_one_cpu_no_home_and_an_odd_path(name):
    folder = Path(os.fsdecode(name))
    reference, x = save_dense("plain/model.onnx", save_as_external_data=True), noise(3, 16)
    Path("plain").rename(folder)
    np.savez(folder / "in put.npz", x=x)
    inputs = ["--inputs", folder / "in put.npz"]
    kept = {k: v for k, v in ENVIRONMENT.items() if k not in ("WEIR_CACHE", "XDG_CACHE_HOME")}
    for arguments in (
        ["compile", folder, "-o", folder / "a model.weir"],
        ["compile", folder, "-o", folder / "model.so"],
        ["run", folder / "a model.weir", *inputs, "-o", folder / "out put.npz"],
        ["inspect", folder, "--format", "json", "-o", folder / "a model.json"],
        ["diff", folder, folder],
        ["debug", folder, *inputs],
        ["bench", folder, "--runs", "1"],
    ):
        done = subprocess.run(
            [WEIR, *arguments],
            env={**kept, "HOME": "/proc"},
            preexec_fn=lambda: os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]),
            capture_output=True,
            encoding="utf-8",
            timeout=120,
        )
        assert done.returncode == 0, done.stderr
    np.testing.assert_allclose(np.load(folder / "out put.npz")["y"], reference(x), atol=1e-5)
    assert json.loads((folder / "a model.json").read_bytes())["path"].startswith("mod")


def test_a_compiled_model_runs_in_less_memory_than_a_compile_needs():
    if is_sanitized():
        pytest.skip("a sanitizer reserves terabytes")
    save_dense()
    np.savez("in.npz", x=noise(3, 16))
    weir("compile", "model.onnx", "-o", "model.weir")

    def run_in_24_mib(model):
        return call(
            *("run", model, "--inputs", "in.npz", "--no-cache"),
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (24 << 20, 24 << 20)),
        )

    assert run_in_24_mib("model.weir").returncode == 0
    refusal = run_in_24_mib("model.onnx")
    assert refusal.returncode == 1 and refusal.stderr.startswith("error: out of memory")
