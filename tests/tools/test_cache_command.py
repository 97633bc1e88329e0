"""The cache as the commands use it, and `weir cache`."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from command import ENVIRONMENT, WEIR, noise, refused, run, save_dense, save_lookup, weir

KEY = "0123456789abcdef" * 2


@pytest.fixture(autouse=True)
def own_cache(monkeypatch):
    monkeypatch.setitem(ENVIRONMENT, "WEIR_CACHE", "cache")


def is_hit(*arguments):
    return json.loads(weir("bench", "model.onnx", "--runs", "1", "--json", *arguments))["cache_hit"]


def test_bench_says_whether_it_hit_and_cache_shows_and_clears():
    save_lookup(2**17)
    assert weir("cache").splitlines()[:2] == ["folder    cache", "programs  0"]
    assert weir("cache", "clear").startswith("removed 0 programs")
    weir("compile", "model.onnx", "-o", "model.weir")
    assert not is_hit("--no-cache")
    assert not Path("cache").exists()

    assert [is_hit(), is_hit(), is_hit("--threads", "1")] == [False, True, True]
    assert [is_hit("--no-cache"), is_hit("--dim", "batch=2")] == [False, False]
    assert "a cache hit" in weir("bench", "model.onnx", "--runs", "1")
    assert weir("cache").splitlines()[1:] == ["programs  2", "size      2.0 MiB of 4096 MiB"]
    assert Path("model.weir").read_bytes() in [p.read_bytes() for p in Path("cache").iterdir()]

    others = {"mine.weir", f"{KEY}.txt", f"{KEY}0.weir", f"{KEY}.notes.tmp"}
    for name in (*others, f"{KEY}.12-3.tmp"):
        Path("cache", name).write_text("text")
    assert weir("cache", "clear") == "removed 2 programs, 2.0 MiB, from cache\n"
    assert {path.name for path in Path("cache").iterdir()} == others
    assert not is_hit()


def test_a_change_to_external_weights_is_seen():
    expected = save_dense(save_as_external_data=True, location="weights", size_threshold=0)
    x = noise(2, 16)
    np.save("x.npy", x)
    np.testing.assert_allclose(run("model.onnx", "--input", "x=x.npy")["y"], expected(x), atol=1e-5)
    (-np.fromfile("weights", np.float32)).tofile("weights")
    got = run("model.onnx", "--input", "x=x.npy")["y"]
    np.testing.assert_allclose(got, expected(-x), atol=1e-5)


def test_a_model_from_a_pipe_keeps_its_weights():
    expected = save_dense()
    x = noise(2, 16)
    np.save("x.npy", x)
    command = [WEIR, "run", "/dev/stdin", "--input", "x=x.npy", "-o", "y.npz"]
    subprocess.run(command, input=Path("model.onnx").read_bytes(), env=ENVIRONMENT, check=True)
    np.testing.assert_allclose(np.load("y.npz")["y"], expected(x), atol=1e-5)


def test_another_build_misses():
    save_dense()
    assert not is_hit()
    notes = subprocess.check_output(["readelf", "--notes", WEIR], text=True)
    build_id = bytes.fromhex(notes.partition("Build ID:")[2].split()[0])
    other = Path(shutil.copy(WEIR, "other")).resolve()
    other.write_bytes(WEIR.read_bytes().replace(build_id, build_id[::-1]))
    subprocess.run([other, "bench", "model.onnx", "--runs", "1"], env=ENVIRONMENT, check=True)
    assert len(list(Path("cache").iterdir())) == 2


@pytest.mark.parametrize(
    ("variables", "folder"),
    [
        ({"WEIR_CACHE": "/own", "XDG_CACHE_HOME": "/xdg"}, "/own"),
        ({"XDG_CACHE_HOME": "/xdg"}, "/xdg/weir"),
        ({"XDG_CACHE_HOME": "relative"}, "/nobody/.cache/weir"),
        ({}, "/nobody/.cache/weir"),
    ],
)
def test_the_folder_follows_xdg(variables, folder, monkeypatch, tmp_path):
    for name, value in {
        "WEIR_CACHE": "",
        "XDG_CACHE_HOME": "",
        "HOME": "/nobody",
        **variables,
    }.items():
        rooted = f"{tmp_path}{value}" if value.startswith("/") else value
        monkeypatch.setitem(ENVIRONMENT, name, rooted)
    assert weir("cache").splitlines()[0] == f"folder    {tmp_path}{folder}"


def test_an_unusable_cache_is_explained_and_does_not_stop_a_run(monkeypatch):
    save_dense()
    refused("cache claer", '"clear"', '"claer"', status=2)
    refused("cache --threads 2", "no option", status=2)
    Path("cache").mkdir()
    Path("cache").chmod(0o777)
    refused("cache clear", "other users can write to it")
    assert [is_hit(), is_hit()] == [False, False]
    monkeypatch.setitem(ENVIRONMENT, "WEIR_CACHE_MIB", "1G")
    refused("cache", "WEIR_CACHE_MIB", '"1G"')
    assert not is_hit()
    monkeypatch.delitem(ENVIRONMENT, "WEIR_CACHE_MIB")
    monkeypatch.setitem(ENVIRONMENT, "WEIR_CACHE", "off")
    assert "is off" in weir("cache")
    assert [is_hit(), is_hit()] == [False, False]


def test_many_processes_fill_evict_and_clear_at_once(monkeypatch):
    monkeypatch.setitem(ENVIRONMENT, "WEIR_CACHE_MIB", "2")
    sizes = [100_000 + i % 3 for i in range(12)]
    np.save("ids.npy", np.array([[0, -1]]))
    commands = []
    for i, rows in enumerate(sizes):
        save_lookup(rows, f"{i}.onnx")
        commands.append(["run", f"{i}.onnx", "--input", "ids=ids.npy", "-o", f"{i}.npz"])
    commands.insert(len(sizes) // 2, ["cache", "clear"])
    processes = [subprocess.Popen([WEIR, *command], env=ENVIRONMENT) for command in commands]
    assert [process.wait(120) for process in processes] == [0] * len(commands)

    for i, rows in enumerate(sizes):
        np.testing.assert_array_equal(np.load(f"{i}.npz")["y"], noise(rows, 2)[[[0, -1]]])
    left = list(Path("cache").iterdir())
    assert all(path.suffix == ".weir" for path in left)
    assert sum(path.stat().st_size for path in left) <= 2 << 20
