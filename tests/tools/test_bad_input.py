"""Bad models, inputs and destinations: each gives its cause and place, and harms no file."""

import os
import resource
from pathlib import Path

import numpy as np
import onnx
import pytest

from command import (
    LFS_POINTER,
    node,
    noise,
    port,
    refused,
    run,
    save_dense,
    save_difference,
    save_lookup,
    save_model,
    weir,
)

A = noise(2, 3)
SIGNATURE = '"a": f32[batch, 3]', '"b": f32[batch, 3]'


@pytest.fixture(autouse=True)
def earlier_results(in_empty_folder):
    Path("old.weir").write_text("an earlier compile")
    Path("old.npz").write_text("earlier outputs")


def model_is_refused(model, *phrases):
    for command in ("run {} -o old.npz", "compile {} -o old.weir", "compile {} -o new.weir"):
        refused(command.format(model), model, *phrases)


@pytest.mark.parametrize(
    ("damage", "phrase"),
    [
        (lambda model: model[: len(model) // 2], "truncated"),
        (lambda model: b"", "empty"),
        (lambda model: LFS_POINTER, "Git LFS"),
        (lambda model: b"<!DOCTYPE html><html>Not found</html>", "ONNX"),
        (lambda model: b"\x89PNG\r\n\x1a\n" + bytes(64), "ONNX"),
    ],
)
def test_a_truncated_or_foreign_model(damage, phrase):
    save_dense()
    Path("model.onnx").write_bytes(damage(Path("model.onnx").read_bytes()))
    model_is_refused("model.onnx", phrase)


def test_a_missing_model():
    model_is_refused("absent.onnx", "No such file")
    os.mkdir("folder")
    refused("bench folder", "folder/model.onnx", "No such file")


def test_a_damaged_executable():
    save_dense()
    weir("compile", "model.onnx", "-o", "model.weir")
    whole = Path("model.weir").read_bytes()
    Path("model.weir").write_bytes(whole[:-100])
    model_is_refused("model.weir", "truncated")
    Path("model.weir").write_bytes(whole[:-1] + bytes([whole[-1] ^ 1]))
    model_is_refused("model.weir", "checksum")


def test_external_data_must_be_inside_the_folder():
    dense = save_dense("m/model.onnx", save_as_external_data=True, location="weights.bin")
    x = noise(2, 16)
    np.save("x.npy", x)
    np.testing.assert_allclose(run("m", "--inputs", "x.npy")["y"], dense(x), atol=1e-5)

    os.replace("m/weights.bin", "weights.bin")
    model_is_refused("m/model.onnx", "weights.bin", "No such file", '"w"')

    model = onnx.load("m/model.onnx", load_external_data=False)
    for location in ("../weights.bin", os.path.abspath("weights.bin")):
        model.graph.initializer[0].external_data[0].value = location
        Path("m/model.onnx").write_bytes(model.SerializeToString())
        model_is_refused("m/model.onnx", location, "folder")


def test_every_unsupported_operator_is_listed():
    nodes = [node("Frobnicate", ["x"], "a"), node("Relu", ["a"], "b"), node("Warp", ["b"], "y")]
    save_model(nodes, [port("x", [1])], [port("y", [1])])
    model_is_refused("model.onnx", "Frobnicate", "Warp")


@pytest.mark.parametrize(
    ("arrays", "phrases"),
    [
        ({"a": A}, ['missing input: "b"', *SIGNATURE]),
        ({}, ['missing input: "a", "b"', *SIGNATURE]),
        ({"a": A, "B": A}, ['no input "B"; did you mean "b"?', "in in.npz", *SIGNATURE]),
        ({"a": A, "b": A, "c": A}, ['no input "c"', *SIGNATURE]),
        ({"a": A, "b": A.astype(float)}, ['"b" is f64[2, 3]', "takes f32[batch, 3]", "in.npz"]),
        ({"a": A.T, "b": A}, ['"a" is f32[3, 2]', "takes f32[batch, 3]", "in.npz"]),
        ({"a": A[0], "b": A}, ['"a" is f32[3]', "takes f32[batch, 3]"]),
        ({"a": A, "b": noise(5, 3)}, ['"b"', "batch", "5", "2"]),
    ],
)
def test_wrong_inputs(arrays, phrases):
    save_difference()
    np.savez("in.npz", **arrays)
    refused("run model.onnx --inputs in.npz -o old.npz", *phrases)
    refused("bench model.onnx --inputs in.npz", *phrases)


@pytest.mark.parametrize(
    ("flags", "phrases"),
    [
        ("--inputs in.npz --input a=a.npy", ['"a" is given twice', "a.npy", *SIGNATURE]),
        ("--inputs a.npy", ["a.npy names no input", *SIGNATURE]),
        ("--input c=a.npy", ['no input "c"', *SIGNATURE]),
        ("--input a=absent.npy", ["absent.npy", "No such file", 'input "a"']),
        ("--input a=others.npz", ['2 arrays, and none is named "a"']),
        ("--inputs in.npz --dim bacth=2", ["bacth", "batch"]),
        ("--inputs in.npz --dim batch=4", ["f32[2, 3]", "f32[4, 3]"]),
        ("--inputs in.npz --target z80", ["z80", "x86-64-v3"]),
    ],
)
def test_wrong_flags_for_the_model(flags, phrases):
    save_difference()
    np.savez("in.npz", a=A, b=A)
    np.savez("others.npz", c=A, d=A)
    np.save("a.npy", A)
    refused(f"run model.onnx {flags}", *phrases)


def test_flags_are_not_ignored_on_a_compiled_model():
    save_difference()
    np.savez("in.npz", a=A, b=A)
    weir("compile", "model.onnx", "-o", "open.weir")
    weir("compile", "model.onnx", "-o", "fixed.weir", "--dim", "batch=3")
    assert not run("open.weir", "--inputs", "in.npz", "--dim", "batch=2")["y"].any()
    refused("run open.weir --inputs in.npz --dim batch=3", "--dim set batch = 3")
    refused("run open.weir --inputs in.npz --dim seq=3", '"seq"', "f32[batch, 3]")
    refused("run fixed.weir --inputs in.npz", "takes f32[3, 3]")
    refused("bench fixed.weir --dim batch=2", '"batch"', "f32[3, 3]")
    refused("bench open.weir --target x86-64", "already compiled", "--target")
    refused("compile open.weir -o old.weir --dim batch=2", "already compiled", "--dim")


@pytest.mark.parametrize("index", [10, -11, 2**40])
def test_an_index_out_of_range(index):
    save_lookup(10)
    np.save("ids.npy", np.array([[0, index, 9]]))
    refused("run model.onnx --inputs ids.npy -o old.npz", str(index), "10", "embedding")


def test_a_bad_destination_is_found_before_the_model_is_read():
    os.mkdir("folder.npz")
    refused("compile absent.onnx -o absent/new.weir", "cannot write absent/new.weir", "No such")
    refused("run absent.onnx -o folder.npz", "cannot write folder.npz", "Is a directory")


def test_the_model_is_never_overwritten():
    save_dense()
    os.symlink("model.onnx", "link.weir")
    os.link("model.onnx", "link.npz")
    refused("compile model.onnx -o link.weir", "the model itself")
    refused("run model.onnx -o link.npz", "the model itself")


@pytest.mark.parametrize(
    "command", ["compile model.onnx -o old.weir", "run model.onnx --inputs x.npy -o old.npz"]
)
def test_a_write_that_fails_halfway(command):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (512, 512))

    save_dense()
    np.save("x.npy", noise(64, 16))
    refused(command, command.split()[-1], "too large", preexec_fn=limit_file_size)
