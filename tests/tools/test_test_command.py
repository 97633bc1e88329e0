"""`weir test`: what passes, what fails, and what it says."""

import os
from pathlib import Path

import numpy as np
import pytest

from command import call, node, noise, port, save_data_set, save_difference, save_model, weir
from command import save_identity as identity

A, B = noise(2, 3, seed=1), noise(2, 3, seed=2)


def failure(*arguments):
    result = call("test", *arguments)
    assert result.returncode == 1, result.stdout + result.stderr
    return result.stdout


def f32(*values):
    return np.array(values, np.float32)


@pytest.mark.parametrize(
    ("got", "expected", "flags", "passes"),
    [
        (f32(1.0009), f32(1), "", True),
        (f32(1.0011), f32(1), "", False),
        (f32(100, 0.009), f32(100, 0), "", True),
        (f32(100, 0.011), f32(100, 0), "", False),
        (f32(9e-8), f32(0), "", True),
        (f32(2e-7), f32(0), "", False),
        (f32(100, 0.009), f32(100, 0), "--rtol 1e-3 --atol 1e-7", False),
        (f32(100, 0.009), f32(100, 0), "--scale-tol 1e-4", True),
        (f32(100.05), f32(100), "--scale-tol 1e-4", False),
        (f32(1.0009), f32(1), "--atol 1e-4", False),
        (f32(2.5), f32(2), "--atol 0.25 --rtol 0.125", True),
        (f32(1e-9), f32(0), "--rtol 0", False),
        (f32(np.nan, np.inf, -0.0), f32(-np.nan, np.inf, 0), "--rtol 0", True),
        (f32(np.nan), f32(1), "--atol 1e300", False),
        (f32(1), f32(np.nan), "--atol 1e300", False),
        (f32(3e38), f32(np.inf), "--rtol 1", False),
        (f32(-np.inf), f32(np.inf), "", False),
        (f32(np.inf, 2), f32(np.inf, 1), "", False),
        (np.array([2**60 + 1]), np.array([2**60]), "--atol 5", False),
        (np.array([True]), np.array([False]), "--atol 5", False),
        (f32(1), np.array([1.0]), "", False),
        (f32(1), f32([1]), "", False),
        (f32(), f32(), "", True),
    ],
)
def test_tolerance(got, expected, flags, passes):
    identity(got)
    save_data_set("test_data_set_0", [got], [expected])
    result = call("test", ".", *flags.split())
    assert result.stdout.endswith(f"{int(passes)} passed, {int(not passes)} failed\n")
    assert result.returncode == (not passes)


def test_the_worst_element_is_located():
    expected = np.arange(6, dtype=np.float32).reshape(2, 3)
    identity(expected)
    save_data_set("test_data_set_0", [expected], [expected])
    save_data_set("test_data_set_1", [expected + f32([0, 0.5, 0], [0, 0, 2])], [expected])
    assert failure(".") == (
        "FAIL .\n"
        '  test_data_set_1, output "y": 2 of 6 elements wrong; '
        "the worst is at [1, 2]: got 7, expected 5 within 0.005\n"
        "0 passed, 1 failed\n"
    )


def test_it_goes_on_after_each_kind_of_failure():
    for name in ("good", "wrong", "no_sets", "no_outputs", "extra_input", "broken", "z_good"):
        save_difference(path=f"all/{name}/model.onnx")
    for name in ("good", "broken", "no_model", "z_good"):
        save_data_set(f"all/{name}/test_data_set_0", [A, B], [A - B])
    save_data_set("all/wrong/test_data_set_0", [A, B], [B - A])
    save_data_set("all/no_outputs/test_data_set_0", [A, B], [])
    save_data_set("all/extra_input/test_data_set_0", [A, B, A], [A - B])
    Path("all/broken/model.onnx").write_text("not a model")
    os.makedirs("all/notes")
    os.makedirs("empty")

    text = failure("absent", "empty", "all")
    passed = [line.split()[1] for line in text.splitlines() if line.startswith("ok")]
    assert passed == ["all/good", "all/z_good"]
    assert text.endswith("\n2 passed, 8 failed\n")
    for phrase in ("no test_data_set_N", "no output_0.pb", "input_2.pb is one too many"):
        assert phrase in text


def test_files_go_in_numeric_order():
    names = [f"x{i}" for i in range(12)]
    ports = [port(name, [1]) for name in names]
    save_model([node("Concat", names, "y", axis=0)], ports, [port("y", [12]), *ports])
    values = [f32(i) for i in range(12)]
    save_data_set("test_data_set_0", values, [np.concatenate(values), *values])
    assert weir("test", ".").endswith("1 passed, 0 failed\n")


def test_names_win_over_positions_only_when_they_match():
    save_difference()
    save_data_set("test_data_set_0", {"b": B, "a": A}, {"y": A - B})
    save_data_set("test_data_set_1", {"q": A, "p": B}, {"z": A - B})
    save_data_set("test_data_set_2", [A[:1], B[:1]], [(A - B)[:1]])
    assert "3 data sets" in weir("test", ".")
    weir("compile", ".", "-o", "model.weir")
    assert "3 data sets" in weir("test", "model.weir")
