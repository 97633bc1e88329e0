"""What the manual's own commands leave untried in tools/demo and tools/examples."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from tokenizers import Tokenizer, models, pre_tokenizers

from command import ROOT, WEIR, node, noise, port, save_model, weir
from toolchain import shell

SERVE = ROOT / "tools/examples/serve.c"

# ---- The server ---------------------------------------------------------------------------------


@contextlib.contextmanager
def serving(*command):
    with subprocess.Popen([*command, "model.weir", "socket"], stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout.readline() == b"listening\n"
            yield
            assert server.poll() is None
        finally:
            server.kill()


def ask(request):
    with socket.socket(socket.AF_UNIX) as client:
        client.settimeout(120)
        client.connect("socket")
        client.sendall(request)
        client.shutdown(socket.SHUT_WR)
        with client.makefile("rb") as reply:
            return reply.readline().decode(), reply.read()


def check_server(target, *command):
    table, weights = noise(10, 8), noise(8, 5, seed=1)
    nodes = [node("Gather", ["table", "ids"], "rows"), node("MatMul", ["rows", "w"], "y")]
    ports = [port("ids", ["batch", 3], np.int64)], [port("y", ["batch", 3, 5])]
    save_model(nodes, *ports, {"table": table, "w": weights})
    weir("compile", "model.onnx", "--target", target, "-o", "model.weir")
    batches = [np.random.default_rng(rows).integers(10, size=(rows, 3)) for rows in range(32)]
    bad = [np.int64([0, 10, 0]).tobytes(), bytes(25)]
    with serving(*command), ThreadPoolExecutor(8) as threads:
        out_of_range, ragged, *replies = threads.map(ask, bad + [x.tobytes() for x in batches])
    assert out_of_range[0].startswith("error: ") and "out of range" in out_of_range[0]
    assert "whole rows of 24 bytes" in ragged[0]
    for ids, (line, data) in zip(batches, replies, strict=True):
        assert line == "ok\n"
        got = np.frombuffer(data, np.float32).reshape(-1, 3, 5)
        np.testing.assert_allclose(got, table[ids].astype(np.float64) @ weights, 0, 1e-5)


def test_the_server_answers_many_clients_and_outlives_bad_requests():
    check_server("native", WEIR.with_name("serve"))


@pytest.mark.skipif("WEIR_AARCH64" not in os.environ, reason="`tools/test emulated` runs it")
def test_the_server_ships_to_aarch64():
    """As docs/tasks.md has it, but for the build."""
    shell("cmake", "--install", os.environ["WEIR_AARCH64"], "--prefix", "arm")
    search = "-Iarm/include", "-Larm/lib"
    shell("aarch64-linux-gnu-gcc", "-static", SERVE, *search, "-lweir_rt", "-lm", "-o", "serve")
    check_server("aarch64", "qemu-aarch64", "./serve")


# ---- Moving from ONNX Runtime -------------------------------------------------------------------


def test_engines_that_differ_are_told_apart(environment):
    """Each has random numbers of its own."""
    nodes = [node("Neg", ["x"], "same"), node("RandomNormalLike", ["x"], "drawn")]
    save_model(nodes, [port("x", [8])], [port("same", [8]), port("drawn", [8])])
    np.savez("in.npz", x=noise(8))
    command = sys.executable, ROOT / "tools/examples/from_onnxruntime.py", "model.onnx", "in.npz"
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert done.returncode == 1 and "'same' agrees\n'drawn' differs" in done.stdout


# ---- The demo -----------------------------------------------------------------------------------


def write_script(path, text):
    Path(path).write_text(f"#!/bin/sh\n{text}\n")
    Path(path).chmod(0o755)


def demo(*arguments):
    """Runs it offline, in a checkout that is set up and built. Then runs what it suggests."""
    shutil.copytree(ROOT / "tools/examples", "tools/examples")
    shutil.copy(ROOT / "tools/demo", "tools")
    for folder in "build", "bin", ".venv/bin":
        Path(folder).mkdir(parents=True)
    Path("build/weir").symlink_to(WEIR)
    write_script("tools/setup", "true")
    write_script("bin/cmake", "true")
    write_script(".venv/bin/python", f'exec "{sys.executable}" "$@"')
    here = Path.cwd()
    settings = {"PATH": f"{here}/bin:{os.environ['PATH']}", "HF_HUB_CACHE": f"{here}/hub"}
    printed = shell("tools/demo", *arguments, env=os.environ | settings | {"HF_HUB_OFFLINE": "1"})
    suggested = [line.split() for line in printed.splitlines() if line.startswith("  build/weir ")]
    assert suggested
    for command in suggested:
        weir(*command[1:], *(["--runs", "1"] if "bench" in command else []))
    return printed


def test_the_demo_reads_a_digit_without_the_model_hub():
    printed = demo()
    assert "Cannot get" in printed and "digit: i64[1]\n  values  7\n" in printed


def test_the_demo_ranks_sentences():
    """The hub's cache holds a stand-in, whose words are at known angles."""
    repository = Path("hub/models--Xenova--all-MiniLM-L6-v2")
    snapshot = repository / "snapshots" / ("0" * 40)
    names = "input_ids", "attention_mask", "token_type_ids"
    inputs = [port(name, ["batch", "seq"], np.int64) for name in names]
    nodes = [node("Gather", ["table", "input_ids"], "last_hidden_state")]
    table = {"table": np.float32([[9, 9], [1, 0], [3, 4], [0, 1]])}
    outputs = [port("last_hidden_state", ["batch", "seq", 2])]
    save_model(nodes, inputs, outputs, table, snapshot / "onnx/model.onnx")
    tokenizer = Tokenizer(models.WordLevel({"?": 0, "cat": 1, "dog": 2, "car": 3}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(snapshot / "tokenizer.json"))
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(snapshot.name)
    assert "0.707  cat car\n   0.600  dog\n   0.000  car\n" in demo("cat", "car", "cat car", "dog")
