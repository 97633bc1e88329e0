"""What is true only of an installed wheel: its command, its metadata and its libraries."""

import importlib.metadata
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import weir
from programs import SUBTRACT, run_script

PACKAGE = Path(weir.__file__).parent
C_LIBRARY = re.compile(r"ld-linux|linux-vdso|lib(c|m|dl|rt|pthread)\.so")

pytestmark = pytest.mark.skipif(not (PACKAGE / "lib").exists(), reason="this is not the wheel")


def output_of(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def test_it_is_typed_and_needs_only_numpy():
    assert importlib.metadata.version("weir-graph") == weir.__version__
    required = importlib.metadata.requires("weir-graph")
    assert [package for package in required if "extra ==" not in package] == ["numpy>=1.26"]
    assert (PACKAGE / "py.typed").exists() and (PACKAGE / "_native.pyi").exists()


def test_the_command_has_its_zip_and_json_libraries():
    command, a = Path(sys.executable).with_name("weir"), np.ones((2, 3), np.float32)
    Path("model.txt").write_bytes(SUBTRACT)
    header = json.dumps({"a": {"dtype": "F32", "shape": [2, 3], "data_offsets": [0, 24]}}).encode()
    Path("a.safetensors").write_bytes(
        len(header).to_bytes(8, "little") + header + (3 * a).tobytes()
    )
    np.savez_compressed("b.npz", b=a)
    output_of(command, "compile", "model.txt", "-o", "model.weir")
    inputs = "--inputs", "a.safetensors", "--inputs", "b.npz"
    output_of(command, "run", "model.weir", *inputs, "--outputs", "out.npz")
    assert np.array_equal(np.load("out.npz")["difference"], 2 * a)
    assert weir.load("model.weir").run(a, a)["total"] == 6
    assert subprocess.run([command, "nonsense"], capture_output=True).returncode == 2


@pytest.mark.parametrize("binary", ["_native.abi3.so", "lib/weir"])
def test_it_needs_only_the_c_library(binary):
    needed = output_of("ldd", PACKAGE / binary).splitlines()
    assert any("libweir" in line for line in needed)
    assert [
        line for line in needed if str(PACKAGE) not in line and not C_LIBRARY.search(line)
    ] == []


def test_python_gets_no_library_or_symbol_that_could_clash():
    maps = run_script("print(open('/proc/self/maps').read())").stdout
    assert set(re.findall(rf"{re.escape(str(PACKAGE))}/lib/(\S+)", maps)) == {"libweir_python.so"}
    symbols = output_of("nm", "-D", "--defined-only", "-j", PACKAGE / "lib/libweir_python.so")
    assert [name for name in symbols.split() if not name.startswith("weir_")] == []
    assert len([path for path in PACKAGE.rglob("*") if path.stat().st_size > 20e6]) == 1
