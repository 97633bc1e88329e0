"""`weir run` and `weir compile` on good input."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

from command import (
    ROOT,
    WEIR,
    assert_same,
    node,
    noise,
    port,
    run,
    save_data_set,
    save_dense,
    save_difference,
    save_identity,
    save_model,
    weir,
)

A, B = noise(2, 3, seed=1), noise(2, 3, seed=2)


def test_one_compile_serves_every_size_and_is_told_by_its_contents():
    dense = save_dense()
    assert weir("compile", "model.onnx", "-o", "model.weir") == ""
    weir("compile", "model.weir", "-o", "copy.weir")
    os.replace("copy.weir", "model.onnx")
    for batch in (0, 1, 37):
        x = noise(batch, 16)
        np.save("x.npy", x)
        y = run("model.onnx", "--inputs", "x.npy")["y"]
        np.testing.assert_allclose(y, dense(x), atol=1e-5, strict=True)


@pytest.mark.parametrize("flags", ["--dim batch=5", "--target x86-64,aarch64", "--threads 3"])
def test_compile_options(flags):
    dense, x = save_dense(), noise(5, 16)
    np.save("x.npy", x)
    weir("compile", "model.onnx", "-o", "model.weir", *flags.split())
    for arguments in (["model.weir"], ["model.onnx", *flags.split()]):
        np.testing.assert_allclose(run(*arguments, "--input", "x=x.npy")["y"], dense(x), atol=1e-5)


def test_a_folder_brings_its_first_data_set_and_others_can_be_named():
    save_difference(path="m/model.onnx")
    save_data_set("m/test_data_set_2", [A, B], [])
    save_data_set("m/test_data_set_10", [B, A], [])
    assert_same(run("m")["y"], A - B)
    assert_same(run("m", "--inputs", "m/test_data_set_10")["y"], B - A)


def test_inputs_mix_and_an_archive_gives_up_the_named_array():
    save_difference()
    np.savez("a.npz", a=A)
    np.savez("both.npz", a=A, b=B)
    assert_same(run("model.onnx", "--inputs", "a.npz", "--input", "b=both.npz")["y"], A - B)


def test_names_and_files_may_hold_equals_signs():
    save_difference(("a", "a=b"))
    np.save("b=c.npy", A)
    np.save("d=e.npy", B)
    outputs = run("model.onnx", "--input", "a=b=c.npy", "--input=a=b=d=e.npy")
    assert_same(outputs["y"], A - B)


@pytest.mark.parametrize("name", ["/a/../b:0", "größe 1", 'say "%s"\\', "line\nbreak", "dir/"])
def test_any_name_is_a_key(name):
    save_difference((name + "1", name + "2"), name)
    np.savez("in.npz", **{name + "1": A, name + "2": B})
    outputs = run("model.onnx", "--inputs", "in.npz")
    assert list(outputs) == [name]
    assert_same(outputs[name], A - B)


def test_a_repeated_output_is_written_once():
    x, y = port("x", [2, 3]), port("y", [2, 3])
    save_model([node("Neg", ["x"], "y")], [x], [y, x, y])
    np.save("x.npy", A)
    outputs = run("model.onnx", "--inputs", "x.npy")
    assert list(outputs) == ["y", "x"]
    assert_same(outputs["y"], -A)
    assert_same(outputs["x"], A)


def test_outputs_may_replace_their_inputs_or_go_down_a_pipe():
    save_difference()
    np.savez("out.npz", a=A, b=B)
    command = [WEIR, "run", "model.onnx", "--inputs", "/dev/stdin", "-o", "/dev/stdout"]
    piped = subprocess.check_output(command, input=Path("out.npz").read_bytes())
    assert_same(run("model.onnx", "--inputs", "out.npz")["y"], A - B)
    assert piped == Path("out.npz").read_bytes()


SUMMARIES = [
    (
        np.array([[3, -1, 4, 1, -5, 9, 2, 6, 5, 0.5]], np.float32),
        "y: f32[1, 10]\n"
        "  range   min -5, mean 2.45, max 9\n"
        "  values  3 -1 4 1 -5 9 2 6 ...\n"
        "  top 5   [5] 9, [7] 6, [8] 5, [2] 4, [0] 3\n",
    ),
    (
        np.array([np.nan, 1, 2], np.float16),
        "y: f16[3]\n  range   min 1, mean 1.5, max 2\n  NaN     1 of 3\n  values  nan 1 2\n",
    ),
    (
        np.array([2**64 - 1, 2**64 - 2], np.uint64),
        f"y: u64[2]\n  range   min {2**64 - 2}, mean 1.84467e+19, max {2**64 - 1}\n"
        f"  values  {2**64 - 1} {2**64 - 2}\n",
    ),
    (np.array([True, False]), "y: bool[2]\n  true    1 of 2\n  values  true false\n"),
    (np.array(-7, np.int8), "y: i8[]\n  values  -7\n"),
    (np.zeros((0, 4), np.float32), "y: f32[0, 4]\n"),
]


@pytest.mark.parametrize(("x", "text"), SUMMARIES, ids=[t.split("\n")[0] for _, t in SUMMARIES])
def test_summary(x, text):
    save_identity(x)
    np.save("x.npy", x)
    assert weir("run", "model.onnx", "--inputs", "x.npy") == text


def test_summary_escapes_control_characters():
    save_difference(output="é\x1b[2J\n\x9b%n")
    np.savez("in.npz", a=A, b=B)
    text = weir("run", "model.onnx", "--inputs", "in.npz")
    assert text.startswith("é\\x1b[2J\\x0a\\xc2\\x9b%n: f32[2, 3]\n")


def test_the_example_in_ir_text_reads_digits():
    rows = ["### .#. ### #.#", "..# ##. #.# #.#", "#.# .#. #.# ###", "..# .#. #.# ..#"]
    rows.append("..# ### ### ..#")
    pictures = np.array([[list(cell.encode()) for cell in row.split()] for row in rows], np.uint8)
    np.save("pictures.npy", pictures.transpose(1, 0, 2))
    outputs = run(ROOT / "tools/examples/digits.txt", "--inputs", "pictures.npy")
    assert outputs["digit"].tolist() == outputs["probability"].argmax(1).tolist() == [7, 1, 0, 4]
    np.testing.assert_allclose(outputs["probability"].sum(1), 1, atol=1e-6)
