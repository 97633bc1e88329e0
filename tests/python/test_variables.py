"""Variables: runs that are ordered without waiting, their errors, and `weir.jit` over them."""

import concurrent.futures
import copy
import gc
import pickle
import threading
import weakref

import ml_dtypes
import numpy as np
import pytest

import weir
from programs import COUNT, FOR_EVER, LOOKUP, SUBTRACT, compiled, echo, run_script

X = np.arange(3)
A = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.fixture
def stuck():
    """A variable that holds X, and the future of an endless run that is to write it."""
    variable = weir.Variable(X)
    blocker = compiled(COUNT, 2).submit(variable, FOR_EVER, out=variable)
    yield variable, blocker
    blocker.cancel()


@pytest.mark.parametrize(
    "value",
    [
        A,
        A.T,
        A.astype(">f8"),
        A.astype(ml_dtypes.bfloat16),
        A.astype(ml_dtypes.float8_e5m2),
        A > 2,
        np.int8(3),
        np.zeros((0, 2)),
        [1, 2],
        2.5,
    ],
)
@pytest.mark.parametrize("shared", [False, True])
def test_a_variable_gives_back_its_value(value, shared):
    variable, expected = weir.Variable(value, shared=shared), np.asarray(value)
    assert (variable.dtype.name, variable.ndim) == (expected.dtype.name, expected.ndim)
    assert variable.shape == expected.shape
    for found in (
        variable.numpy(),
        np.asarray(variable),
        pickle.loads(pickle.dumps(variable)).numpy(),
    ):
        assert found.dtype.name == expected.dtype.name and np.array_equal(found, expected)


def test_nothing_that_goes_in_or_comes_out_can_change_a_value():
    source = X.copy()
    first, second = weir.Variable(source), weir.Variable()
    second.assign(source)
    (third,) = compiled(COUNT).enqueue(source, 0)
    source[:] = -1
    np.array(first)[:] = -1
    assert not np.shares_memory(np.from_dlpack(first), first.numpy())
    for view in first.numpy(), np.asarray(first), compiled(COUNT).run(X, 0, out=second)[0]:
        with pytest.raises(ValueError, match="WRITEABLE"):
            view.flags.writeable = True
    snapshot = first.numpy()
    compiled(COUNT).run(first, 5, out=first)
    assert np.array_equal(weir.fetch([first, second, third]), [X + 5, X, X])
    assert np.array_equal(snapshot, X)


def test_runs_take_variables_and_arrays_and_update_in_place():
    program, a, total = compiled(SUBTRACT), weir.Variable(A), weir.Variable()
    results = program.enqueue(a, b=A / 2, out={"total": total})
    assert results["total"] is total and isinstance(results["difference"], weir.Variable)
    program.enqueue({"a": results[0], "b": a}, out=[a, None])
    assert np.array_equal(program.run(a, A)["difference"], -A / 2 - A)
    assert program.submit(A, a, out=(None, a)).result()["total"] == a.numpy() == total.numpy() == 15


def test_an_input_named_out_is_still_an_input():
    program, target = compiled(b"weir 1 input out: i64[n] output y = add(out, 1)"), weir.Variable()
    assert np.array_equal(program.run(out=X)[0], X + 1)
    program.enqueue(X, out=target)
    assert np.array_equal(target, X + 1)


def test_a_run_with_variables_lets_go_of_its_arrays():
    x = np.arange(3)
    reference = weakref.ref(x)
    compiled(COUNT).run(x, weir.Variable(np.int64(1)))
    del x
    for _ in range(100_000):  # A worker may be the last to hold it.
        if compiled(COUNT).run(X, 1) and reference() is None:
            break
    assert reference() is None


def test_numbers_take_the_variable_s_type():
    variable = weir.Variable(A)
    variable.assign([1, 2])
    assert (variable.dtype, variable.shape) == (np.float32, (2,))
    variable.assign(X.astype(np.int8))
    variable.recover()
    variable.assign(2)
    assert variable.numpy().dtype == np.int8


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda v: compiled(SUBTRACT).enqueue(A, A, out=v), "gives 2 outputs, but out names 1"),
        (lambda v: compiled(SUBTRACT).run(A, A, out=[v, A]), "takes only weir.Variable and None"),
        (lambda v: compiled(SUBTRACT).submit(A, A, out=A), "not ndarray"),
        (lambda v: compiled(SUBTRACT).enqueue(A, A, out={"sum": v}), "no output 'sum'"),
        (lambda v: compiled(SUBTRACT).enqueue(A, A, out=[v, v]), "same variable|twice"),
        (lambda v: compiled(SUBTRACT).enqueue(v), "input 'b' is missing"),
        (lambda v: weir.fetch([v, A]), "item 1 .* must be a weir.Variable"),
        (lambda v: v.assign(["text"]), "must be an array"),
        (lambda v: weir.Variable(A.astype(np.complex64)), "no type complex64"),
        (lambda v: weir.Variable().numpy(), "no value"),
        (lambda v: weir.Variable(shared=True), "needs a first value"),
        (lambda v: weir.Variable(A, shared=True).assign(A[0]), r"float32\[3\].*float32\[2, 3\]"),
    ],
)
def test_a_wrong_call_changes_nothing(call, message):
    variable = weir.Variable(A)
    with pytest.raises(weir.InvalidArgumentError, match=message):
        call(variable)
    assert np.array_equal(variable, A)


def test_an_error_reaches_what_depends_on_it_until_it_is_cleared():
    found = weir.Variable(X)
    compiled(LOOKUP).enqueue([1.0], [7], out=found)
    (dependent,) = echo("f32").enqueue(found)
    for wait in found.numpy, found.wait, dependent.numpy, lambda: echo("f32").run(dependent):
        with pytest.raises(weir.OutOfRangeError):
            wait()
    assert "range" in repr(found)
    found.recover()
    dependent.assign(A)
    assert found.dtype == X.dtype and np.array_equal(found, X) and np.array_equal(dependent, A)


def test_nothing_waits_until_a_value_is_needed(stuck):
    variable, blocker = stuck
    (later,) = compiled(COUNT, 2).enqueue(variable, 1)
    assert (later.dtype, later.ndim, repr(later)) == (X.dtype, 1, "<weir.Variable, pending>")
    for wait in later.numpy, later.wait, lambda timeout: weir.fetch({"x": later}, timeout):
        with pytest.raises(weir.TimedOutError):
            wait(timeout=0.01)
    assert np.array_equal(compiled(COUNT, 2).run(weir.Variable(X), 1)[0], X + 1)

    assert blocker.cancel()
    with pytest.raises(weir.CancelledError):
        later.numpy()
    assert concurrent.futures.wait([blocker], 60).done and blocker.cancelled()
    variable.recover()
    assert repr(variable) == "<weir.Variable int64[3]>"


def test_a_timeout_also_covers_back_pressure(stuck):
    for _ in range(3000):
        with pytest.raises(weir.TimedOutError):
            stuck[0].numpy(timeout=0)


def test_updates_from_many_threads_are_each_applied_whole():
    program = compiled(b"weir 1 input a: i64[n], b: i64[n] output c = add(a, 1), d = sub(b, 1)")
    up, down = weir.Variable(X), weir.Variable(X, shared=True)

    def work(_):
        for step in range(300):
            program.enqueue(up, down, out=[up, down])
            if step % 10 == 0:
                assert np.array_equal(sum(weir.fetch([up, down])), 2 * X)

    with concurrent.futures.ThreadPoolExecutor(8) as threads:
        list(threads.map(work, range(8)))
    down.wait()
    assert np.array_equal(up, X + 2400) and np.array_equal(down.memory, X - 2400)


def test_an_operator_that_waits_for_a_variable_gets_an_error(stuck):
    @weir.operator("test.variables", "Peek", lambda x: x)
    def peek(x):
        return x + stuck[0].numpy()

    with pytest.raises(weir.OperatorError, match="custom operator may wait only"):
        weir.jit(lambda x: peek(x))(X)
    assert not stuck[1].done()


def test_a_child_gets_a_value_or_an_error():
    run_script("""
        import os
        program = weir.compile(COUNT, threads=2)
        settled, in_flight = weir.Variable([1]), weir.Variable([2])
        program.enqueue(in_flight, FOR_EVER, out=in_flight)
        if os.fork() == 0:
            try:
                in_flight.numpy()
            except weir.Error as error:
                in_flight.recover()
                sums = [program.enqueue(v, 10)[0].numpy()[0] for v in (settled, in_flight)]
                os._exit("forked" not in str(error) or sums != [11, 12])
            os._exit(2)
        assert os.wait()[1] == 0
    """)


# ---- weir.jit -----------------------------------------------------------------------------------


@weir.jit
def descend(state, rate):
    gradient = 2 * state["w"]
    return {"w": state["w"] - rate * gradient, "step": state["step"] + 1}, (gradient**2).sum()


def halve(x):
    return x / 2


def test_a_jit_function_updates_nested_variables():
    state = {"w": weir.Variable(A), "step": weir.Variable(0)}
    norms = [descend.enqueue(state, 0.25, out=(state, None))[1] for _ in range(3)]
    assert weir.fetch(norms) == [220, 55, 13.75]
    new, _ = descend(state, 0.25, out=({"step": state["step"]}, None))
    assert np.array_equal(new["w"], A / 16) and np.array_equal(state["w"], A / 8)
    assert state["step"].numpy() == 4
    for wrong in state, (state,), ({"bias": state["w"]}, None), state["w"]:
        with pytest.raises(weir.InvalidArgumentError, match="not nested as"):
            descend.enqueue(state, 0.25, out=wrong)


def test_tracing_does_not_wait_for_a_variable(stuck):
    assert weir.jit(halve).enqueue(stuck[0]).dtype == np.float64


def test_a_function_keeps_a_parameter_named_out():
    assert np.array_equal(weir.jit(lambda x, out: x + out)(weir.Variable(X), out=X), 2 * X)


@pytest.mark.parametrize("use", [lambda x, v: x + v, lambda x, v: v, lambda x, v: x * v.numpy()])
def test_a_variable_is_never_compiled_in(use):
    variable = weir.Variable(X)
    with pytest.raises(weir.TraceError, match="pass it as an argument"):
        weir.jit(lambda x: use(x, variable))(X)


def test_threads_share_one_trace():
    traces, start = [], threading.Barrier(8)
    function = weir.jit(lambda x: traces.append(1) or x * 7)

    def work(_):
        start.wait()
        return function(X)

    with concurrent.futures.ThreadPoolExecutor(8) as threads:
        assert np.array_equal(list(threads.map(work, range(8))), [X * 7] * 8)
    assert len(traces) == 1


# ---- pickle -------------------------------------------------------------------------------------


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_programs_functions_and_sessions_pickle(protocol):
    things = compiled(COUNT, 3), descend, weir.jit(halve), weir.InferenceSession(COUNT)
    program, named, wrapped, session = pickle.loads(pickle.dumps(things, protocol))
    gc.collect()
    assert program.threads == 3 and program.inputs == things[0].inputs
    assert np.array_equal(program.run(X, 2)["y"], X + 2)
    assert named is descend and np.array_equal(wrapped(A), A / 2)
    assert np.array_equal(session.run(None, {"x": X, "steps": 1})[0], X + 1)


def test_protocol_5_passes_values_and_programs_out_of_band():
    big, buffers = np.arange(100_000), []
    things = weir.Variable(big), weir.jit(lambda x: x + big).compile(big), weir.Variable()
    pickled = pickle.dumps(things, 5, buffer_callback=buffers.append)
    assert len(pickled) < 1000 and len(buffers) == 2
    variable, program, empty = pickle.loads(pickled, buffers=buffers)
    assert np.array_equal(program.run(variable)[0], 2 * big) and "no value" in repr(empty)


def test_a_copy_of_a_variable_is_independent():
    variable = weir.Variable(X, shared=True)
    duplicate = copy.deepcopy(variable)
    variable.assign(X + 1)
    assert duplicate.memory is None and np.array_equal(duplicate, X)
