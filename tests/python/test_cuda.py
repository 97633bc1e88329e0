"""CUDA from Python and the command line. A process keeps its driver, so each has its own."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import weir

HERE = Path(__file__).parent
WEIR = Path(os.environ.get("WEIR", HERE.parents[1] / "build/weir")).resolve()
TEXT = "weir 1 input x: f32[n] output y = mul(x, 2)"


@pytest.fixture
def gpus(monkeypatch):
    """The stand-ins, unless WEIR_TEST_GPU asks for real ones."""
    if "WEIR_TEST_GPU" in os.environ:
        return
    for variable, name in ("WEIR_CUDA_DRIVER", "driver"), ("WEIR_NVRTC", "nvrtc"):
        library = WEIR.parent / f"tests/libstand_in_{name}.so"
        if not library.exists():
            pytest.skip("needs the target stand_ins")
        monkeypatch.setenv(variable, str(library))


def command(*words):
    return subprocess.run([WEIR, *words], capture_output=True, text=True, timeout=100)


def test_the_package(gpus):
    words = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", HERE / "cuda_cases.py"]
    done = subprocess.run(words, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_command(gpus):
    Path("m.txt").write_text(TEXT)
    np.save("x.npy", np.float32([1, 2, 3]))
    assert command("compile", "m.txt", "--target", "cuda,native", "-o", "m.weir").returncode == 0
    for model in "m.txt", "m.weir":
        done = command("run", model, "--device", "cuda", "--input", "x=x.npy", "-o", "y.npz")
        assert done.returncode == 0, done.stderr
        assert np.load("y.npz")["y"].tolist() == [2, 4, 6]

    bench = "bench", "m.weir", "--dim", "n=8", "--runs", "2", "--profile", "--json"
    report = json.loads(command(*bench).stdout)
    assert report["device"] == "cuda:0"
    assert {row["kernel"] for row in report["kernels"]} == {"upload", "map", "download"}
    assert json.loads(command(*bench, "--device", "cpu").stdout)["device"] == "cpu"

    for model, flag, value, words in [
        ("m.txt", "--device", "gpu", '"gpu" is not a device'),
        ("m.txt", "--device", "cuda:63", "there is no cuda:63"),
        ("m.txt", "--precision", "f8", "use f32, tf32 or bf16"),
        ("m.weir", "--precision", "tf32", "already compiled"),
    ]:
        done = command("run", model, "--input", "x=x.npy", flag, value)
        assert done.returncode == 1 and words in done.stderr


@pytest.mark.parametrize("target", ["cuda", "cuda,native"])
def test_an_object_file_may_hold_a_gpu_s_code(gpus, target):
    Path("m.txt").write_text(TEXT)
    assert command("compile", "m.txt", "--target", target, "-o", "m.o").stderr == ""
    Path("main.c").write_text("""
        #include "m.h"
        #include <stdio.h>
        int main(void) {
            weir_program *program;
            return m_load(&program) || puts(weir_program_device(program)) < 0;
        }""")
    flags = f"-I{HERE.parents[1]}/runtime/include", f"-L{WEIR.parent}", f"-Wl,-rpath,{WEIR.parent}"
    runtime = WEIR.parent / "libweir_rt.so"
    if not runtime.exists() or b"san_init" in runtime.read_bytes():
        pytest.skip("needs a plain build of libweir_rt")
    subprocess.run(["cc", "main.c", "m.o", *flags, "-lweir_rt"], check=True)
    assert subprocess.check_output("./a.out", timeout=60) == b"cuda:0\n"


@pytest.mark.skipif("WEIR_TEST_GPU" in os.environ, reason="needs a process with no driver")
def test_without_a_driver():
    assert weir.gpu_count() == 0 and weir.get_available_providers() == ["CPUExecutionProvider"]
    with pytest.raises(weir.UnsupportedError, match="NVIDIA's driver"):
        weir.compile(TEXT.encode(), device="cuda")
    with pytest.raises(weir.UnsupportedError, match="NVIDIA's driver"):
        weir.to_device(np.zeros(1), "cuda")
    assert weir.compile(TEXT.encode()).device == "cpu"
