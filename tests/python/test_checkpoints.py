"""Checkpoints, against the `safetensors` package and MXNet 1.9.1."""

import concurrent.futures
import json
import os
import struct
import subprocess
import threading
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import safetensors
import safetensors.numpy

import weir
from programs import COUNT, FOR_EVER, LOOKUP, compiled, run_script
from scenarios import IS_FULL, ROUNDS

MXNET = Path(__file__).parents[2] / ".cache/mxnet/bin/python"
MXNET_TYPES = ["float32", "float64", "float16", "uint8", "int32", "int8", "int64", "bool"]
X = np.arange(3)


def samples(types, shapes):
    random = np.random.default_rng(0)
    return {
        f"{name} {shape}": np.asarray(random.integers(0, 100, shape)).astype(name)
        for name in types
        for shape in shapes
    }


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    for name, array in expected.items():
        assert (found[name].dtype, found[name].shape) == (array.dtype, array.shape), name
        assert found[name].tobytes() == array.tobytes(), name


def in_mxnet(code):
    if not MXNET.exists():
        pytest.skip("needs `tools/setup mxnet`")
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONPATH"}
    script = f"import mxnet as mx, numpy as np\n{code}"
    subprocess.run([MXNET, "-c", script], check=True, timeout=200, env=environment)


@pytest.fixture
def stuck():
    """A variable, and the future of an endless run that is to write it."""
    variable = weir.Variable(X)
    blocker = compiled(COUNT, 2).submit(variable, FOR_EVER, out=variable)
    yield variable, blocker
    blocker.cancel()


# ---- Formats ------------------------------------------------------------------------------------


def test_the_safetensors_package_reads_ours_and_we_read_its():
    arrays = samples(
        [*MXNET_TYPES, "int16", "uint16", "uint32", "uint64"], [(), (3,), (2, 0), (3, 5)]
    )
    arrays |= dict.fromkeys(("", 'a "b" \\ \n\x01\x7f\x85', "é\u2028😀", "../x", "x" * 10000), X)
    metadata = {"step": "7", '"\t': "ü\n", "": ""}
    weir.save_checkpoint("ours", arrays, metadata=metadata).result()
    assert_same(safetensors.numpy.load_file("ours"), arrays)
    with safetensors.safe_open("ours", "numpy") as file:
        assert file.metadata() == metadata

    safetensors.numpy.save_file(arrays, "theirs", metadata)
    for name in "ours", "theirs":
        checkpoint = weir.load_checkpoint(name)
        assert_same(checkpoint, arrays)
        assert checkpoint.metadata == metadata
    assert list(weir.load_checkpoint("ours")) == list(arrays)


def test_the_types_that_numpy_lacks():
    names = {"bfloat16": "BF16", "float8_e4m3fn": "F8_E4M3", "float8_e5m2": "F8_E5M2"}
    names |= {"float8_e4m3fnuz": "F8_E4M3FNUZ", "float8_e5m2fnuz": "F8_E5M2FNUZ"}
    names |= {"float8_e8m0fnu": "F8_E8M0"}
    arrays = {name: X.astype(getattr(ml_dtypes, name)) for name in names}
    weir.save_checkpoint("a", arrays).result()
    for name, found in safetensors.deserialize(Path("a").read_bytes()):
        assert (found["dtype"], found["data"]) == (names[name], arrays[name].tobytes())
    assert_same(weir.load_checkpoint("a"), arrays)


def test_mxnet_reads_ours_and_we_read_its():
    classic, numpy_mode = (
        samples(MXNET_TYPES, [(3,), (2, 0), (3, 5)]),
        samples(["int32"], [(), (2,)]),
    )
    weir.save_checkpoint("classic.params", classic).result()
    weir.save_checkpoint("numpy", numpy_mode, format="mxnet").result()
    in_mxnet("""
for name, is_numpy in ("classic.params", False), ("numpy", True):
    with mx.np_shape(is_numpy):
        arrays = mx.nd.load(name)
        np.savez(name + ".npz", **{key: x.asnumpy() for key, x in arrays.items()})
        mx.nd.save(name + ".theirs", arrays)
mx.nd.save("list", [mx.nd.ones(2), mx.nd.eye(2).tostype("csr")])
mx.nd.save("module", {"arg:w": mx.nd.ones(2), "aux:mean": mx.nd.zeros(1)})
""")
    for name, arrays in ("classic.params", classic), ("numpy", numpy_mode):
        with np.load(f"{name}.npz") as read:
            assert_same(dict(read), arrays)
        assert_same(weir.load_checkpoint(f"{name}.theirs"), arrays)
    assert_same(weir.load_checkpoint("list"), {"0": np.ones(2, "f"), "1": np.eye(2, dtype="f")})
    into = {"w": weir.Variable(), "mean": weir.Variable()}
    weir.load_checkpoint("module", into)
    assert_same(weir.fetch(into), {"w": np.ones(2, "f"), "mean": np.zeros(1, "f")})


def test_an_mxnet_name_may_be_any_bytes():
    weir.save_checkpoint("a.params", {"\udcff": X}).result()
    assert Path("a.params").read_bytes().endswith(b"\xff")
    assert list(weir.load_checkpoint("a.params")) == ["\udcff"]


def with_header(header, data=b"\1\2"):
    text = header.replace("@", '{"dtype": "U8", "shape": [1], "data_offsets": [0, 1]}').encode()
    Path("a").write_bytes(struct.pack("<Q", len(text)) + text + data)
    return "a"


def test_any_byte_but_0_is_true():
    header = '{"x": {"dtype": "BOOL", "shape": [3], "data_offsets": [0, 3]}}'
    assert weir.load_checkpoint(with_header(header, b"\0\2\xff"))["x"].tobytes() == b"\0\1\1"


def test_headers_of_other_writers():
    name = 'é😀/"\b'
    entry = {"more": [{"a": None}, -1e3], "data_offsets": [1, 2], "shape": [], "dtype": "U8"}
    header = json.dumps({"__metadata__": {"n": 1, "s": "t"}, name: entry}, indent="\t")
    checkpoint = weir.load_checkpoint(with_header(header.replace("\n", "\r\n") + "  "))
    assert (checkpoint, checkpoint.metadata) == ({name: 2}, {"s": "t"})
    assert weir.load_checkpoint(with_header('{"__metadata__": null}')) == {}


@pytest.mark.parametrize(
    ("header", "message"),
    [
        (
            '{"x": @, "x": {"dtype": "U8", "shape": [0], "data_offsets": [0, 0]}}',
            'two arrays are named "x"',
        ),
        ('{"x": @, "y": @}', "overlaps"),
        ('{"x": @,}', "not valid JSON at byte 68"),
        ('{"x": @} x', "not valid JSON"),
        ('{"\\u0000": @}', "not valid JSON"),
        ('{"\\ud800": @}', "not valid JSON"),
        ('{"x\\', "not valid JSON"),
        ('{"x": ' + "[" * 100_000, "not valid JSON"),
        ('{"\\u001b": 1}', r'no dtype or no shape\n  in array "\\x1b"'),
        ('{"x": {"dtype": "U8", "shape": [' + "1," * 16 + "1]}}", "more than 16 axes"),
    ],
    ids=range(10),
)
def test_a_bad_header_is_refused(header, message):
    with pytest.raises(weir.Error, match=message):
        weir.load_checkpoint(with_header(header))


@pytest.mark.parametrize(
    ("path", "arrays", "options", "message"),
    [
        ("a", {"\udcff": X}, {}, r'"\\xff" is not UTF-8'),
        ("a", {"\ud800": X}, {}, "valid Unicode"),
        ("a", {"x\0": X}, {}, "without NUL"),
        ("a", {"__metadata__": X}, {}, "reserves"),
        ("a", {"x": X}, {"metadata": {"step": 1}}, "metadata must be text"),
        ("a", {"x": X}, {"format": "npz"}, "not 'npz'"),
        ("a", {"x": X.astype(ml_dtypes.int4)}, {}, '"x" is i4'),
        ("a", {"x": weir.Variable()}, {}, "no value"),
        ("a.params", {"x": X}, {"metadata": {"a": "b"}}, "cannot hold metadata"),
        ("a.params", {"x": X.astype(np.int16)}, {}, '"x" is i16, which an MXNet file cannot'),
        ("absent/a", {"x": X}, {}, "No such file or directory\n  while saving absent/a"),
        (".", {"x": X}, {}, "Is a directory"),
    ],
)
def test_what_cannot_be_saved_is_refused(path, arrays, options, message):
    with pytest.raises(weir.Error, match=message):
        weir.save_checkpoint(path, arrays, **options).result()
    assert os.listdir() == []


# ---- Restoring ----------------------------------------------------------------------------------


def test_a_restore_changes_all_or_nothing():
    weir.save_checkpoint("a", {"x": X, "y": X + 1, "z": X + 2}).result()
    x, short, narrow = weir.Variable(-X), weir.Variable(X[:2]), weir.Variable(X.astype("i4"))
    with pytest.raises(ValueError, match='"w" is not in the file\n  "z" has no variable'):
        weir.load_checkpoint("a", {"x": x, "y": short, "w": narrow})
    with pytest.raises(ValueError, match=r'"y" is i64\[3\] .* i64\[2\]\n  "z" .* i32\[3\]'):
        weir.load_checkpoint("a", {"x": x, "y": short, "z": narrow})
    with pytest.raises(ValueError, match='"y" differs from another tensor'):
        weir.load_checkpoint("a", {"x": x, "y": x}, strict=False)
    assert np.array_equal(x, -X) and short.shape == (2,) and narrow.dtype == np.int32

    compiled(LOOKUP).enqueue([1.0], [7], out=x)  # An error is what a checkpoint is there to undo.
    shared = weir.Variable(-X, shared=True)
    checkpoint = weir.load_checkpoint("a", {"x": x, "z": shared}, strict=False)
    Path("a").write_bytes(b"")
    assert np.array_equal([x, shared.memory], [X, X + 2]) and x.dtype == X.dtype
    assert not checkpoint["x"].flags.writeable


# ---- In the background --------------------------------------------------------------------------


@pytest.mark.parametrize("repeats_left", range(ROUNDS)[::-1])
def test_row_5_every_checkpoint_shows_one_step(repeats_left):
    count, rounds = 820, 10 if IS_FULL else 2
    names = [f"w{i}" for i in range(count)]
    inputs, outputs = (
        ", ".join(map(t.format, names)) for t in ("{}: i32[n]", "new_{0} = add({0}, 1)")
    )
    step = compiled(f"weir 1 input {inputs} output {outputs}".encode())
    state = {name: weir.Variable(np.full(8, i, np.int32)) for i, name in enumerate(names)}
    variables, is_over = list(state.values()), threading.Event()

    def write():
        while not is_over.is_set():
            step.enqueue(*variables, out=variables)
            step.run(*variables, out=variables)

    def create(number):
        while not is_over.wait(0.02):
            assert weir.Variable(X + number).numpy()[0] == number

    files = [f"{i}.{kind}" for i in range(rounds) for kind in ("safetensors", "params")]
    with concurrent.futures.ThreadPoolExecutor(102) as threads:
        busy = [threads.submit(write) for _ in range(2)]
        busy += [threads.submit(create, number) for number in range(100)]
        try:
            saves = []
            for file in files:
                step.enqueue(*variables, out=variables)
                saves.append(weir.save_checkpoint(file, state))
            assert [save.result(100) for save in saves] == [None] * len(files)
        finally:
            is_over.set()
        assert [future.result() for future in busy] == [None] * 102

    def step_of(arrays):
        (only,) = np.unique([arrays[name] - i for i, name in enumerate(names)])
        return only

    steps = [step_of(weir.load_checkpoint(file)) for file in files]
    assert steps == sorted(set(steps))
    assert [step_of(safetensors.numpy.load_file(file)) for file in files[::2]] == steps[::2]
    if repeats_left:  # MXNet is slow to start.
        return
    in_mxnet(f"""
for file, step in {[(file, int(step)) for file, step in zip(files, steps, strict=True)][1::2]}:
    arrays = mx.nd.load(file)
    assert all((arrays[f"w{{i}}"].asnumpy() == step + i).all() for i in range({count}))
""")


def test_saves_wait_only_for_earlier_ones_to_their_own_file(stuck, monkeypatch):
    variable, blocker = stuck
    weir.save_checkpoint("a", {"x": X}).result()
    os.symlink("a", "link")
    first = weir.save_checkpoint("a", {"x": variable})
    cancelled = weir.save_checkpoint("a", {"x": X + 1})
    last = weir.save_checkpoint("./link", {"x": X + 2})
    weir.save_checkpoint("b", {"x": X}).result(60)
    assert cancelled.cancel()
    with pytest.raises(weir.CancelledError):
        cancelled.result(60)
    with pytest.raises(TimeoutError):
        last.result(0.05)
    assert weir.load_checkpoint("a")["x"][0] == 0

    here = Path.cwd()
    os.mkdir("elsewhere")
    monkeypatch.chdir("elsewhere")
    blocker.cancel()
    assert isinstance(first.exception(60), weir.CancelledError) and last.result(60) is None
    assert weir.load_checkpoint(here / "a")["x"][0] == 2 and os.listdir() == []


def test_a_fifth_save_waits_for_room(stuck):
    saves = [weir.save_checkpoint(str(i), {"x": stuck[0]}) for i in range(4)]
    with concurrent.futures.ThreadPoolExecutor(1) as threads:
        fifth = threads.submit(weir.save_checkpoint, "4", {"x": X})
        try:
            assert not concurrent.futures.wait([fifth], 0.1).done
            saves[2].cancel()
            fifth.result(60).result(60)
        finally:
            for save in saves:
                save.cancel()
    assert not concurrent.futures.wait(saves, 60).not_done and os.listdir() == ["4"]


def test_a_failure_leaves_the_old_file_and_is_reported_even_if_no_one_asks():
    weir.save_checkpoint("a", {"x": X}).result()
    result = run_script("""
        import resource, signal
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        print(weir.save_checkpoint("a", {"x": np.ones(1000)}).exception())
        weir.save_checkpoint("b", {"x": np.ones(1000)})
    """)
    assert result.stdout == "cannot write the file: File too large\n  while saving a\n"
    assert result.stderr.count("not saved") == 1 and "while saving b" in result.stderr
    assert os.listdir() == ["a"] and np.array_equal(weir.load_checkpoint("a")["x"], X)


def test_exit_waits_for_saves():
    run_script("""
        import atexit, multiprocessing
        def save(path):
            (slow,) = weir.compile(COUNT).enqueue([0], 100_000)
            weir.save_checkpoint(path, {"x": slow})
        child = multiprocessing.get_context("fork").Process(target=save, args=("child",))
        child.start()
        atexit.register(save, "atexit")
        save("main")
    """)
    assert [weir.load_checkpoint(x)["x"][0] for x in ("main", "child", "atexit")] == [100_000] * 3


def test_a_child_does_not_inherit_saves():
    result = run_script("""
        import os, sys
        stuck = weir.Variable([1])
        blocker = weir.compile(COUNT).submit(stuck, FOR_EVER, out=stuck)
        saves = [weir.save_checkpoint("a", {"x": stuck}) for _ in range(4)]
        if os.fork() == 0:
            assert saves[0].done() and "forked" in str(saves[0].exception())
            weir.save_checkpoint("a", {"x": [5]})
            sys.exit()
        assert os.wait()[1] == 0 and not saves[0].done()
        for future in *saves, blocker:
            future.cancel()
    """)
    assert weir.load_checkpoint("a")["x"][0] == 5 and "not saved" not in result.stderr
