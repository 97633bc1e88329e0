"""Every tensor format goes through an identity model and comes back as NumPy wrote it."""

import io
import json
import struct
import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
import safetensors.numpy
from onnx import numpy_helper
from onnx.helper import make_tensor

from command import (
    LFS_POINTER,
    assert_same,
    call,
    node,
    noise,
    port,
    refused,
    run,
    save_identity,
    save_model,
    weir,
)

TYPES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]
SHAPES = [(), (0,), (2, 0, 3), (5,), (2, 3, 4), (2, 1, 3, 1, 2)]


def sample(dtype, shape):
    """Random bits, so that every byte of an element matters."""
    bits = np.random.default_rng(0).integers(0, 256, (*shape, np.dtype(dtype).itemsize), np.uint8)
    array = (bits & 1 if dtype == "?" else bits).view(dtype).reshape(shape)
    return np.where(np.isnan(array), array.dtype.type(1), array)


def npy(array, version=None):
    stream = io.BytesIO()
    np.lib.format.write_array(stream, array, version)
    return stream.getvalue()


def zipped(entries, compression=zipfile.ZIP_STORED):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", compression) as archive:
        for name, data in entries.items():
            with archive.open(name, "w", force_zip64=True) as entry:
                entry.write(data)
    return stream.getvalue()


def big_endian(array):
    return array.astype(array.dtype.newbyteorder(">"))


FORMATS = {
    "npy 1": npy,
    "npy 2": lambda x: npy(x, (2, 0)),
    "npy 3": lambda x: npy(x, (3, 0)),
    "big-endian": lambda x: npy(big_endian(x)),
    "fortran": lambda x: npy(x.copy("F")),
    "big-endian fortran": lambda x: npy(big_endian(x).copy("F")),
    "npz": lambda x: zipped({"x.npy": npy(x)}),
    "deflated npz": lambda x: zipped({"x.npy": npy(x.copy("F"))}, zipfile.ZIP_DEFLATED),
    "safetensors": lambda x: safetensors.numpy.save({"x": x}, {"format": "np"}),
    "pb": lambda x: numpy_helper.from_array(x).SerializeToString(),
}


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    """An identity model with an input for every type and shape, and arrays for it."""
    arrays = {f"{t}{s}": sample(t, s) for t in TYPES for s in SHAPES}
    folder = tmp_path_factory.mktemp("many")
    save_model(
        [node("Identity", [name], f"out {name}") for name in arrays],
        [port(name, x.shape, x.dtype) for name, x in arrays.items()],
        [port(f"out {name}", x.shape, x.dtype) for name, x in arrays.items()],
        path=folder / "model.onnx",
    )
    weir("compile", folder, "-o", folder / "model.weir")
    return folder / "model.weir", arrays


def assert_round_trip(many, *arguments):
    model, arrays = many
    outputs = run(model, *arguments)
    assert list(outputs) == [f"out {name}" for name in arrays]
    for name, array in arrays.items():
        assert_same(outputs[f"out {name}"], array)


@pytest.mark.parametrize("kind", FORMATS)
def test_one_file_for_each_input(many, kind):
    arguments = []
    for index, (name, array) in enumerate(many[1].items()):
        Path(str(index)).write_bytes(FORMATS[kind](array))
        arguments.append(f"--input={name}={index}")
    assert_round_trip(many, *arguments)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_all_inputs_in_one_npz(many, save):
    save("in.npz", **dict(reversed(many[1].items())))
    assert_round_trip(many, "--inputs", "in.npz")


def test_all_inputs_in_one_safetensors(many):
    safetensors.numpy.save_file(many[1], "in.safetensors")
    assert_round_trip(many, "--inputs", "in.safetensors")


def test_an_entry_larger_than_the_first_buffer():
    x = np.arange(5_000_000, dtype=np.int32)
    save_identity(x)
    np.savez("in.npz", x=x)
    assert_same(run("model.onnx", "--inputs", "in.npz")["y"], x)


@pytest.mark.parametrize("kind", ["npy 1", "safetensors", "pb"])
def test_bf16_comes_back_as_f32(kind):
    x = noise(2, 3).astype(ml_dtypes.bfloat16)
    save_identity(x)
    Path("x").write_bytes(FORMATS[kind](x))
    assert_same(run("model.onnx", "--inputs", "x")["y"], x.astype(np.float32))


@pytest.mark.parametrize("kind", ["npy 1", "fortran", "safetensors"])
def test_any_nonzero_byte_is_true(kind):
    raw = np.array([[0, 1, 2], [255, 0, 128]], np.uint8)
    save_identity(raw.view(bool))
    Path("x").write_bytes(FORMATS[kind](raw.view(bool)))
    assert_same(run("model.onnx", "--inputs", "x")["y"].view(np.uint8), np.sign(raw))


def npy_with(header, data=b""):
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header.encode() + data


def npy_of_shape(shape):
    return npy_with(f"{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}", X.tobytes())


def safetensors_with(data=b"\0" * 24, **changes):
    entry = {"dtype": "F32", "shape": [2, 3], "data_offsets": [0, 24], **changes}
    header = json.dumps({"x": entry}).encode()
    return struct.pack("<Q", len(header)) + header + data


X = noise(2, 3)


def test_headers_of_other_writers():
    save_identity(X)
    header = '{"shape":(2L,3L,),"fortran_order":False,"descr":"=f4"}'
    Path("x.npy").write_bytes(npy_with(header, X.tobytes()))
    assert_same(run("model.onnx", "--inputs", "x.npy")["y"], X)


def flipped(data, part):
    return data.replace(part, bytes([part[0] ^ 1]) + part[1:])


BAD_FILES = [
    ("x.npy", b"", "empty"),
    ("x.npy", LFS_POINTER, "Git LFS pointer"),
    ("x.npy", b"1.0,2.0,3.0\n", "not a .npy file"),
    ("x.png", b"\x89PNG\r\n\x1a\n" + bytes(32), "not a tensor file"),
    ("x.npy", npy(X)[:-1], "truncated: f32[2, 3] takes 24 bytes, but there are 23"),
    ("x.npy", npy(X) + b"\0", "too long"),
    ("x.npy", npy(X)[:40], "header is truncated"),
    ("x.npy", npy(X).replace(b"NUMPY\1", b"NUMPY\4"), "version 4"),
    ("x.npy", npy(np.array([{}, 1], object)), "pickled"),
    ("x.npy", npy(X.astype(np.complex64)), '"<c8"'),
    ("x.npy", npy(np.array(["text"])), '"<U4"'),
    ("x.npy", npy(np.zeros(2, [("a", "f4")])), "records"),
    ("x.npy", npy_with("{'descr': '<f4'}"), "lacks"),
    ("x.npy", npy_of_shape("(-2, 3)"), 'malformed at "-2'),
    ("x.npy", npy_of_shape("(2 3)"), "malformed"),
    ("x.npy", npy_of_shape((2**64, 3)), "malformed"),
    ("x.npy", npy_of_shape((2**62 + 6,)), "too large"),
    ("x.npy", npy_of_shape((2**40,)), "truncated"),
    ("x.npy", npy_of_shape((1,) * 17), "more than 16 axes"),
    ("x.npz", FORMATS["npz"](X)[:-30], "truncated or damaged"),
    ("x.npz", flipped(FORMATS["npz"](X), X.tobytes()), "CRC"),
    ("x.pt", zipped({"archive/data.pkl": b"\x80\2}."}), '"archive/data.pkl"'),
    ("x.safetensors", safetensors_with()[:-1], "truncated"),
    ("x.safetensors", safetensors_with()[:20], "header is truncated"),
    ("x.safetensors", safetensors_with().replace(b":", b";"), "not valid JSON at byte"),
    ("x.safetensors", safetensors_with(dtype="C64"), '"C64"'),
    ("x.safetensors", safetensors_with(shape=None), "no shape"),
    ("x.safetensors", safetensors_with(shape=[1.5, 4]), "not a size"),
    ("x.safetensors", safetensors_with(shape=[2**32 + 2, 3]), "f32[4294967298, 3]"),
    ("x.safetensors", safetensors_with(data_offsets=[2**32, 2**32 + 24]), "4294967320"),
    ("x.safetensors", safetensors_with(data_offsets=[2**64, 2**64 + 24]), "data_offsets"),
    ("x.safetensors", safetensors_with(data_offsets=[24, 0]), "data_offsets"),
    ("x.pb", FORMATS["pb"](X)[:-1], "truncated"),
]


@pytest.fixture(scope="module")
def identity(tmp_path_factory):
    folder = tmp_path_factory.mktemp("identity")
    save_identity(X, folder / "model.onnx")
    weir("compile", folder, "-o", folder / "model.weir")
    return folder / "model.weir"


@pytest.mark.parametrize(("name", "data", "phrase"), BAD_FILES, ids=[c[2] for c in BAD_FILES])
def test_bad_file(identity, name, data, phrase):
    Path(name).write_bytes(data)
    refused(["run", identity, "--input", f"x={name}", "-o", "out.npz"], phrase, f"in {name}")


@pytest.mark.parametrize("kind", ["npy 2", "deflated npz", "safetensors", "pb"])
def test_damage_anywhere_never_crashes(identity, kind):
    data, random = FORMATS[kind](X), np.random.default_rng(1)
    for place in random.integers(len(data), size=10):
        Path("x").write_bytes(data[:place])
        refused(["run", identity, "--inputs", "x"], "in x")
        Path("x").write_bytes(data[:place] + random.bytes(1) + data[place + 1 :])
        assert call("run", identity, "--inputs", "x").returncode in (0, 1)


def test_a_named_pb_is_matched_by_its_name(identity):
    onnx.save_tensor(numpy_helper.from_array(X, "z"), "z.pb")
    refused(["run", identity, "--inputs", "z.pb"], 'no input "z"')
    assert_same(run(identity, "--input", "x=z.pb")["y"], X)


def test_onnx_tensors_may_keep_each_type_in_its_own_field():
    arrays = {f"x{i}": sample(dtype, (5,)) for i, dtype in enumerate(TYPES)}
    ports = [port(name, array.shape, array.dtype) for name, array in arrays.items()]
    nodes = [
        node("Constant", [], p.name, value=make_tensor("", p.type.tensor_type.elem_type, [5], x))
        for p, x in zip(ports, arrays.values(), strict=True)
    ]
    assert not any(each.attribute[0].t.raw_data for each in nodes)
    save_model(nodes, [], ports)
    outputs = run("model.onnx")
    for name, array in arrays.items():
        assert_same(outputs[name], array)
