"""Unloading the installed libraries, and exiting, with work in flight."""

from pathlib import Path

import pytest
import safetensors.numpy

from command import weir
from toolchain import build, shell

HERE = Path(__file__).parent
SLOW_STEP = """weir 1
input x: i64[n]
y = loop i < 10000 carry state = x { yield add(state, 1) }
output y
"""


@pytest.mark.parametrize("library", ["-lweir", "-lweir_rt", "-l:libweir_rt.a"])
def test_a_plugin_may_be_unloaded_while_its_runs_and_saves_go_on(prefix, library):
    Path("model.txt").write_text(SLOW_STEP)
    weir("compile", "model.txt", "-o", "model.weir")
    build(prefix, "-shared", "-fPIC", HERE / "busy_plugin.c", library, "-lm")
    Path("program").rename("plugin.so")
    build(prefix, HERE / "unloader.c")
    shell("./program")
    assert safetensors.numpy.load_file("done.safetensors")["x"].tolist() == [400_000]


def test_a_host_may_unload_and_exit_while_its_threads_compile(prefix, lib, monkeypatch):
    monkeypatch.setenv("WEIR_CACHE", "off")
    build(prefix, HERE / "leaver.c")
    for microseconds in 0, 1000, 3000, 10_000, 30_000, 100_000:
        shell("./program", lib / "libweir.so", str(microseconds))
