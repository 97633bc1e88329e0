"""Compiling, loading and calling programs: arguments, conversions, results and errors."""

import array
import collections
import gc
import os
import pickle
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import weir
from programs import LOOKUP, SUBTRACT, compiled, echo

A = np.arange(6, dtype=np.float32).reshape(2, 3)
B = np.full((2, 3), 0.5, np.float32)
TYPES = {
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    "bool": "bool",
}


class OnlyDLPack:
    """As a tensor of PyTorch is: it has no buffer."""

    def __init__(self, source):
        self.__dlpack__, self.__dlpack_device__ = source.__dlpack__, source.__dlpack_device__


def test_inputs_go_by_position_keyword_or_mapping():
    run = compiled(SUBTRACT).run
    mapping = collections.UserDict(b=B, a=A)
    for outputs in run(A, B), run(A, b=B), run(b=B, a=A), run({"b": B, "a": A}), run(mapping):
        difference, total = outputs
        assert np.array_equal(difference, A - B) and total.shape == () and total == 15
    assert outputs["total"] is outputs[-1] and outputs.names == ("difference", "total")
    assert pickle.loads(pickle.dumps(outputs))["total"] == 15
    with pytest.raises(KeyError, match="its outputs are"):
        outputs["sum"]


@pytest.mark.parametrize(
    ("args", "kwargs", "words"),
    [
        ((A,), {}, "input 'b' is missing"),
        ((A, B, B), {}, r"too many inputs \(3\)"),
        ((A, B), {"a": A}, "'a' is given twice"),
        ((A,), {"c": B}, r"no input 'c'; its inputs are \('a', 'b'\)"),
        (({"a": A, 1: B},), {}, "no input 1"),
        ((A, B.astype(float)), {}, r'"b" is f64\[2, 3\], but must be f32\[n, 3\]'),
        ((A, B.T), {}, r'"b" is f32\[3, 2\]'),
        ((A, B[0]), {}, r'"b" is f32\[3\]'),
        ((A, B[:1]), {}, "already set n = 2"),
        ((A, B.astype(complex)), {}, '"b" is of type complex128, but must be an array of float32'),
        ((A, None), {}, '"b" is NoneType'),
        ((A, [[1, 2, 3], [4]]), {}, '"b" cannot be read'),
        ((A, B.reshape((1,) * 20 + (2, 3))), {}, "0 to 16 axes"),
    ],
)
def test_wrong_arguments_are_named(args, kwargs, words):
    for method in compiled(SUBTRACT).run, compiled(SUBTRACT).submit:
        with pytest.raises(weir.InvalidArgumentError, match=words):
            method(*args, **kwargs)


@pytest.mark.parametrize(("name", "dtype"), TYPES.items())
def test_every_type_passes_in_every_layout(name, dtype):
    x = (np.arange(12) % 5).astype(dtype)
    unaligned = np.frombuffer(b"\0" + x.tobytes(), dtype, offset=1)
    swapped = x.astype(x.dtype.newbyteorder())
    for value in x, x[::-2], x[:0], unaligned, swapped, np.broadcast_to(x[1], 4):
        for given in value, value.tolist():
            (y,) = echo(name).run(given)
            assert type(y) is np.ndarray and y.dtype == dtype and np.array_equal(y, value)
    assert np.array_equal(echo(name).run(OnlyDLPack(x[1::3]))[0], x[1::3])
    assert echo(name, "").run(x[1])[0] == 1


def test_other_buffers_pass():
    assert echo("i64").run(array.array("q", [1, -2]))[0].tolist() == [1, -2]
    assert echo("u8").run(b"ab")[0].tolist() == [97, 98]
    assert np.array_equal(echo("f32", "m, n").run(np.asfortranarray(A))[0], A)


@pytest.mark.parametrize(
    ("dtype", "numbers", "fits"),
    [
        ("f32", [0.1, 2, float("inf")], True),
        ("i32", [-(2**31), True], True),
        ("u64", [1, 2**64 - 1], True),
        ("f32", [1e39], False),
        ("i64", [1.5], False),
        ("i64", [float("nan")], False),
        ("i64", [2**63], False),
        ("u64", [-1], False),
        ("u8", [256], False),
        ("bool", [2], False),
    ],
)
def test_python_numbers_convert_only_without_loss(dtype, numbers, fits):
    if fits:
        assert np.array_equal(echo(dtype).run(numbers)[0], np.array(numbers, TYPES[dtype]))
    else:
        with pytest.raises(ValueError, match=f"but must be {dtype}"):
            echo(dtype).run(numbers)


def test_bfloat16_goes_out_and_in_by_dlpack():
    narrow = compiled(b"weir 1 input x: f32[n] output y = cast(x, bf16)")
    widen = compiled(b"weir 1 input x: bf16[n] output y = cast(x, f32)")
    (y,) = narrow.run([1.5, -2, 257])
    assert y.view(np.uint16).tolist() == [0x3FC0, 0xC000, 0x4380]
    for given in y, OnlyDLPack(y):
        assert widen.run(given)[0].tolist() == [1.5, -2, 256]
    assert widen.run(OnlyDLPack(y[::-2]))[0].tolist() == [256, 1.5]
    with pytest.raises(ValueError, match=r"is u16\[3\], but must be bf16"):
        widen.run(y.view(np.uint16))


def test_only_strided_inputs_are_copied():
    total = compiled(b"weir 1 input x: i8[n] output y = reduce(x, max, [0])")
    x = np.ones(4_000_000, np.int8)
    read_only = np.frombuffer(x.tobytes(), np.int8)
    for given, copied in (x, 0), (read_only, 0), (OnlyDLPack(x), 0), (x[::2], x.size // 2):
        tracemalloc.start()
        assert total.run(given)[0] == 1
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert copied <= peak < copied + 500_000


def test_results_own_their_memory():
    text = b"weir 1 input x: f32[n, 3] c = f32[2](1, 2) output a = x, b = x, c"
    program = weir.compile(text)
    kept = [program.run(A + i) for i in range(10)]
    for y in program.run(A):
        assert not y.flags.owndata and np.shares_memory(np.from_dlpack(y), y)
        assert not np.shares_memory(y, A)
        y += 100
    assert program.run(A)["c"].tolist() == [1, 2]
    del program
    gc.collect()
    for i, (a, b, _) in enumerate(kept):
        assert np.array_equal(a, A + i) and not np.shares_memory(a, b)


def test_calls_leak_nothing():
    program, lookup = compiled(SUBTRACT), compiled(LOOKUP)
    strided, table, far = np.asfortranarray(B), A.ravel(), np.array([9])

    def exercise():
        program.run(A, b=strided)
        program.run({"a": A.tolist(), "b": OnlyDLPack(B)})
        program.submit(A, OnlyDLPack(table.reshape(2, 3))).result()
        lookup.submit(table, far).exception()
        for call in (
            lambda: program.run(A, c=B),
            lambda: program.run(b=B),
            lambda: program.submit(A, OnlyDLPack(far)),
            lambda: lookup.run(table, far),
            lambda: weir.compile(b"weir 1 ?"),
        ):
            with pytest.raises(weir.Error):
                call()
        weir.compile(SUBTRACT)

    def census():
        settled = os.pipe()
        # Runs are settled in order, so this comes after all the others.
        program._start(lambda run: os.write(settled[1], b"."), A, B)
        os.read(settled[0], 1)
        for end in settled:
            os.close(end)
        gc.collect()
        sys._clear_type_cache()  # which keeps names alive
        return sys.getallocatedblocks(), [sys.getrefcount(x) for x in (strided, table, far, lookup)]

    for _ in range(50):
        exercise()
    blocks, references = census()
    for _ in range(500):
        exercise()
    assert census()[0] < blocks + 250
    assert census()[1] == references


def test_a_model_may_be_a_path_or_bytes_and_a_program_can_be_saved():
    Path("model.txt").write_bytes(SUBTRACT)
    for model in "model.txt", Path("model.txt"), bytearray(SUBTRACT):
        weir.compile(model, target="native").save(Path("saved.weir"))
        program = weir.load("saved.weir", threads=3)
        assert program.threads == 3 and np.array_equal(program.run(A, B)[0], A - B)
    assert program.inputs[1] == weir.Port("b", np.dtype("float32"), ("n", 3))
    assert repr(weir.compile(SUBTRACT, dims={"n": 5})) == (
        "<weir.Program (a: float32[5, 3], b: float32[5, 3])"
        " -> (difference: float32[5, 3], total: float32[])>"
    )


def test_the_cache_can_be_moved_or_left_out(monkeypatch):
    monkeypatch.setenv("WEIR_CACHE", os.path.abspath("default"))
    weir.compile(SUBTRACT, cache=False)
    weir.compile(SUBTRACT, cache=Path("mine"))
    assert os.listdir() == ["mine"] and os.listdir("mine")
    weir.compile(SUBTRACT)
    assert os.listdir("default")


HUGE = b"weir 1 input n: i64 output y = iota(bind(n, 0, 35000000000000))"


@pytest.mark.parametrize(
    ("call", "built_in", "words"),
    [
        (lambda: weir.compile("absent.onnx"), FileNotFoundError, "absent.onnx"),
        (lambda: weir.load("absent.weir"), FileNotFoundError, "absent.weir"),
        (lambda: compiled(SUBTRACT).save("absent/out.weir"), FileNotFoundError, "absent"),
        (lambda: compiled(SUBTRACT).save("."), OSError, r"\."),
        (lambda: weir.compile(b"\xff\xff"), ValueError, "not an ONNX model"),
        (lambda: weir.compile(b""), ValueError, "empty|not an ONNX model"),
        (lambda: weir.load(__file__), ValueError, "not a"),
        (lambda: weir.compile(SUBTRACT, dims={"m": 1}), ValueError, '"m"'),
        (lambda: weir.compile(SUBTRACT, target="z80"), ValueError, "z80"),
        (lambda: weir.compile(SUBTRACT, threads=-1), ValueError, "-1"),
        (lambda: weir.compile(SUBTRACT, threads=5000), NotImplementedError, "5000"),
        (lambda: compiled(LOOKUP).run([1.0], [1]), IndexError, "out of range"),
        (lambda: compiled(HUGE).run(35 * 10**12), MemoryError, "memory|allocate"),
    ],
)
def test_errors_are_built_in_ones_with_the_c_message(call, built_in, words):
    with pytest.raises(built_in, match=words) as caught:
        call()
    copy = pickle.loads(pickle.dumps(caught.value))
    assert isinstance(copy, weir.Error) and str(copy) == str(caught.value)
