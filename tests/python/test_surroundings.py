"""The package gives the same results in a process that is poor, or set up in unusual ways."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import tour
from programs import run_script

# It has a decimal comma, and an I that is not the capital of i.
LOCALE = "tr_TR.ISO-8859-9"

PREPARATIONS = {
    "one CPU": "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])",
    "no home": "import os; del os.environ['WEIR_CACHE']; os.environ['HOME'] = '/proc'",
    "decimal comma": f"import locale; locale.setlocale(locale.LC_ALL, '{LOCALE}')\n"
    "assert locale.str(0.5) == '0,5'",
}


def take_tour(folder, preparation="", **variables):
    folder.mkdir()
    environment = {**os.environ, "XDG_CACHE_HOME": "", **variables}
    command = [sys.executable, tour.__file__, preparation]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, timeout=300)
    assert (done.returncode, done.stderr.decode()) == (0, "")
    return json.loads(done.stdout)


@pytest.fixture(scope="module")
def usual(tmp_path_factory):
    base = tmp_path_factory.getbasetemp()
    return take_tour(base / "usual", WEIR_CACHE=str(base / "cache"))


@pytest.mark.parametrize("name", PREPARATIONS)
def test_the_results_are_the_usual_ones(name, usual, tmp_path):
    if LOCALE in PREPARATIONS[name]:
        if not Path("/usr/share/i18n/locales/tr_TR").exists():
            pytest.skip("needs the sources of locales")
        source, characters = LOCALE.split(".")
        subprocess.run(["localedef", "-i", source, "-f", characters, tmp_path / LOCALE], check=True)
    assert take_tour(tmp_path / "tour", PREPARATIONS[name], LOCPATH=str(tmp_path)) == usual


@pytest.mark.parametrize("name", ["modèle 模型 'x' 100%s".encode(), b"mod\xe8le"])
def test_a_path_may_hold_any_bytes(name, usual, tmp_path):
    folder = tmp_path / os.fsdecode(name)
    assert take_tour(folder, WEIR_CACHE=str(folder / "the cache")) == usual
    assert list(folder.glob("the cache/*.weir"))


def test_runs_go_on_where_no_thread_can_start():
    script = """
        import ctypes
        libc, settings = ctypes.CDLL(None), ctypes.create_string_buffer(128)
        libc.pthread_attr_init(settings)
        libc.pthread_attr_setstacksize(settings, ctypes.c_size_t(1 << 60))
        assert libc.pthread_setattr_default_np(settings) == 0

        program = weir.compile(COUNT, threads=4, cache=False)
        x = np.arange(1 << 20)
        assert (program.run(x, 3)[0] == x + 3).all()
        for start in lambda: program.submit(x, 3), lambda: weir.save_checkpoint("x", {"x": x}):
            try:
                start().result()
            except (weir.SystemCallError, RuntimeError) as error:
                print(error)
    """
    assert run_script(script).stdout.count("thread") == 2


@pytest.mark.parametrize(("limit", "figure"), [("RLIMIT_AS", "VmSize"), ("RLIMIT_DATA", "VmData")])
def test_a_compile_under_a_memory_limit_is_refused_or_done(limit, figure):
    """Each child starts with an LLVM that has no memory yet, and which aborts if it gets none."""
    script = f"""
        import os, re, resource
        TEXT = b"weir 1 input x: f32[n] output a = exp(x), b = sin(x), c = reduce(x, add, [0])"

        def compile_within(mebibytes):
            old = resource.getrlimit(resource.{limit})
            used = int(re.search(r"{figure}:\\s*(\\d+)", open("/proc/self/status").read())[1])
            resource.setrlimit(resource.{limit}, (used * 1024 + (mebibytes << 20), old[1]))
            try:
                weir.compile(TEXT, threads=8, cache=False)
                return 0
            except MemoryError:
                resource.setrlimit(resource.{limit}, old)
                return 1 if weir.compile(TEXT, cache=False).run([1, 2])[2] == 3 else 2

        weir.inspect(TEXT)
        for mebibytes in 1, 9, 17, 25, 42, 80:
            if not os.fork():
                os._exit(compile_within(mebibytes))
            print(os.waitstatus_to_exitcode(os.wait()[1]), end=" ")
    """
    outcomes = run_script(script).stdout.split()
    assert {*outcomes} == {"0", "1"} and outcomes == sorted(outcomes, reverse=True)
