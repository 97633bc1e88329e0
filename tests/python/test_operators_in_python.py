"""NumPy functions as custom operators, in ONNX models and under weir.jit."""

import gc
import subprocess
import sys
import threading
import traceback
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx.parser
import pytest
from numpy.testing import assert_array_equal

import weir
from weir import ArrayType, AtMost

X = np.arange(-2, 4, dtype=np.float32)


def compile_text(text, **options):
    header = '<ir_version: 10, opset_import: ["": 18, "test": 1]>'
    return weir.compile(onnx.parser.parse_model(header + text).SerializeToString(), **options)


def one_node(name, **options):
    return compile_text(f"g (float[n] x) => (float[n] y) {{ y = test.{name}(x) }}", **options)


def run_script(text):
    prelude = "import os, threading, time, numpy as np, weir\n"
    result = subprocess.run(
        [sys.executable, "-c", prelude + text], capture_output=True, text=True, timeout=60
    )
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def test_a_node_gives_its_attributes_and_may_leave_inputs_and_outputs_out():
    seen = {}

    @weir.operator("test", "Everything", shape=lambda a, absent, b, **_: [a, b])
    def everything(a, absent, b, **attributes):
        seen.update(attributes, absent=absent)
        return a + b, a - b

    program = compile_text("""g (float[n] x) => (float[n] y) {
        twice = Add(x, x)
        y = test.Everything<i = 3, f = 0.5, s = "é", is = [1, 2], fs = [0.25], ss = ["a", ""],
                            t = int32[2, 1] {7, 8}>(x, "", twice)
    }""")
    assert program.outputs[0].shape == ("n",)
    assert_array_equal(program.run(X)[0], 3 * X)
    plain = {name: np.asarray(value).tolist() for name, value in seen.items()}
    assert plain == {
        **{"i": 3, "f": 0.5, "s": "é", "is": [1, 2], "fs": [0.25], "ss": ["a", ""]},
        **{"t": [[7], [8]], "absent": None},
    }
    assert (type(seen["i"]), type(seen["f"]), seen["t"].dtype) == (int, float, np.int32)


def test_one_trace_serves_sizes_that_follow_from_sizes_or_from_data():
    def outer_shape(a, b, repeats):
        return ArrayType((a.shape[0] * repeats, b.shape[0]), a.dtype)

    @weir.operator("test", "Outer", shape=outer_shape)
    def outer(a, b, repeats):
        return np.outer(np.tile(a, repeats), b)

    def nonzero_shape(x):
        return ArrayType((x.ndim, AtMost(np.prod(x.shape))), np.int64), ArrayType((), np.int64)

    @weir.operator("test", "Nonzero", shape=nonzero_shape)
    def nonzero(x):
        return np.array(np.nonzero(x)), np.count_nonzero(x)

    def function(a, b):
        places, count = nonzero(outer(a + 1, b, repeats=2))
        return places + count

    compiled = weir.jit(function)
    for a, b in (X, X), (X[:1], X[:3]), (X[:0], X), (X[1:2], X):
        assert_array_equal(compiled(a, b), function(a, b), strict=True)
    assert len(compiled._traces) == 1


def test_operators_of_many_threads_are_inside_at_once():
    barrier = threading.Barrier(6)

    @weir.operator("test", "Meet")
    def meet(x):
        barrier.wait(30)
        return -x

    program = one_node("Meet", threads=2)
    inputs = [X[: i + 1] for i in range(barrier.parties)]
    with ThreadPoolExecutor(barrier.parties) as threads:
        called = list(threads.map(program.run, inputs))
    submitted = [future.result() for future in list(map(program.submit, inputs))]
    for x, (first,), (second,) in zip(inputs, called, submitted, strict=True):
        assert_array_equal(first, -x)
        assert_array_equal(second, -x)


def test_a_submitter_that_is_held_back_lets_operators_have_the_interpreter():
    weir.operator("test", "Same")(lambda x: x)
    program = one_node("Same", threads=2)
    futures = [program.submit(X + i) for i in range(2500)]
    del program
    assert [future.result(60)[0][2] for future in futures] == list(range(2500))


def test_an_operator_may_run_another_program():
    inner = weir.jit(lambda x: x * 2)
    outer = weir.operator("test", "Nested")(lambda x: inner(x) + 1)
    assert_array_equal(weir.jit(lambda x: outer(x))(X), 2 * X + 1)


def test_inputs_are_read_only_views_that_may_be_kept():
    kept = []

    @weir.operator("test", "Keep")
    def keep(*inputs):
        kept.append([x[::-1] for x in inputs])
        return inputs[0]

    text = """g (float[n] x) => (float[n] y, float[n] shown) <float[2] weight = {5, 6}> {
        hidden = Neg(x)
        shown = Abs(x)
        same = test.Keep(x, hidden, shown, weight)
        later = test.Keep(same)
        y = Sin(later)
    }"""
    program = compile_text(text)
    sizes = [5, 5, 1 << 19, 1 << 19, 5]  # the large ones are mapped, so a dangling one would crash
    for number, size in enumerate(sizes):
        x = np.full(size, -1 - number, np.float32)
        shown = program.run(x)[1]
        assert np.shares_memory(kept[-2][0], x) and np.shares_memory(kept[-2][2], shown)
    last = weakref.ref(x)
    del program, x, shown
    gc.collect()
    for number, (x, hidden, shown, weight) in enumerate(kept[::2]):
        assert x.size == sizes[number] and (x == -1 - number).all()
        assert (hidden == 1 + number).all() and (shown == 1 + number).all()
        assert weight.tolist() == [6, 5]
        with pytest.raises(ValueError, match="WRITEABLE"):
            hidden.flags.writeable = True
    del x
    kept.clear()
    assert last() is None


def test_memory_that_is_not_kept_is_used_again():
    addresses = set()
    peek = weir.operator("test", "Peek")(lambda x: addresses.add(x.ctypes.data) or x)
    function = weir.jit(lambda x: peek(x + 1))
    for _ in range(5):
        function(X)
    assert len(addresses) == 1


def test_an_exception_reaches_the_waiter_and_leaves_the_program_whole():
    @weir.operator("test", "Picky")
    def picky(x):
        if x[0] < 0:
            raise KeyError("no negatives")
        return x

    program = one_node("Picky")
    for wait in program.run, lambda x: program.submit(x).result():
        with pytest.raises(weir.OperatorError) as caught:
            wait(X)
        lines = str(caught.value).splitlines()
        assert lines[0] == "KeyError: 'no negatives'"
        assert 'in operator "Picky" of domain "test"' in lines[2] and 'node "y"' in lines[3]
        cause = caught.value.__cause__
        assert isinstance(cause, KeyError)
        assert traceback.extract_tb(cause.__traceback__)[-1].name == "picky"
        assert_array_equal(wait(X[3:])[0], X[3:])


@pytest.mark.parametrize(
    ("function", "shape", "words"),
    [
        (lambda x: x[1:], lambda x: x, "has the size 5, but the shape rule gave it another"),
        (lambda x: np.tile(x, 999), lambda x: x, "has the size 5994"),
        (lambda x: x, lambda x: x._replace(shape=(AtMost(2),)), "size 6, but its bound is 2"),
        (lambda x: x[None], lambda x: x, r"has the shape \(1, 6\)"),
        (lambda x: (x, x), lambda x: x, "got 2 outputs"),
        (lambda x: None, lambda x: x, r"has the shape \(\)"),
        (lambda x: x * 1j, lambda x: x, "Cannot cast"),
        (lambda x: x.fill(0), lambda x: x, "read-only"),
        (lambda x: x, lambda x: x.shape, "must give a weir.ArrayType"),
        (lambda x: x, lambda x: x._replace(shape=(-1,)), "the size -1"),
        (lambda x: x, lambda x: x._replace(shape=(1.5,)), "must be integers"),
        (lambda x: x, lambda x: 1 / 0, "(?s)ZeroDivisionError.*in the shape rule"),
    ],
)
def test_a_broken_promise_is_an_error(function, shape, words):
    weir.operator("test", "Broken", shape=shape)(function)
    with pytest.raises(weir.OperatorError, match=words):
        one_node("Broken").run(X)


def test_the_cache_follows_a_changed_rule_and_an_old_program_refuses_it():
    weir.operator("test", "Changing")(lambda x: x)
    old = one_node("Changing")
    weir.operator("test", "Changing")(lambda x: -x)
    assert_array_equal(old.run(X)[0], -X)
    weir.operator("test", "Changing", shape=lambda x: x._replace(shape=(2,)))(lambda x: x[:2])
    text = "g (float[n] x) => (float[?] y) { y = test.Changing(x) }"
    assert_array_equal(compile_text(text).run(X)[0], X[:2])
    with pytest.raises(weir.OperatorError, match=r"f32\[2\], but the program was compiled for"):
        old.run(X)


def test_what_is_missing_is_named():
    with pytest.raises(weir.UnsupportedError, match=r"Nowhere \(test\)"):
        one_node("Nowhere")
    with pytest.raises(weir.UnsupportedError, match='no operator "Nowhere" of domain "test"'):
        weir.jit(lambda x: weir.call_operator("test", "Nowhere", x))(X)
    with pytest.raises(FileNotFoundError, match=r"absent\.so"):
        weir.load_operators("absent.so")


@pytest.mark.parametrize(
    "body", ["pass", "time.sleep(0.002)", "time.sleep(999)", "sum(range(9999))"]
)
def test_the_interpreter_exits_with_operators_in_flight(body):
    assert "done" in run_script(f"""
started = threading.Event()
@weir.operator("test", "Busy")
def busy(x):
    started.set()
    {body}
    return x
x = np.ones(3, np.float32)
program = weir.jit(lambda x: busy(busy(x)), threads=2).compile(x)
def call_for_ever():
    while True:
        try:
            program.run(x)
        except weir.OperatorError:
            pass
threading.Thread(target=call_for_ever, daemon=True).start()
futures = [program.submit(x) for _ in range(20)]
started.wait()
print("done")
""")


def test_a_child_forked_beside_a_blocked_operator_runs_its_own():
    assert "0" in run_script("""
import warnings
warnings.simplefilter("ignore")
started, go = threading.Event(), threading.Event()
@weir.operator("test", "Gate")
def gate(x):
    if x[0] == 0:
        started.set()
        go.wait()
    return x + 1
program = weir.jit(lambda x: gate(x)).compile(np.zeros(1))
future = program.submit(np.zeros(1))
started.wait()
child = os.fork()
if not child:
    raise SystemExit(int(program.submit(np.ones(1)).result()[0][0] != 2))
status = os.waitpid(child, 0)[1]
go.set()
assert future.result()[0] == 1 and not status
print(status)
""")
