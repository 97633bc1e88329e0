"""Shared arrays and variables, across every way that `multiprocessing` has to pass them."""

import os
import pickle
import subprocess
import sys
import textwrap
import time
from multiprocessing.reduction import ForkingPickler
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import weir
from programs import COUNT

PRELUDE = f"""
import concurrent.futures, gc, multiprocessing, os, signal, sys, time
import numpy as np, weir
COUNT = {COUNT!r}

def segments():
    links = []
    for name in os.listdir("/proc/self/fd"):
        try:
            links.append(os.readlink(f"/proc/self/fd/{{name}}"))
        except OSError:
            pass
    return sum(link.startswith("/memfd:weir") for link in links)

def settle(count):
    deadline = time.monotonic() + 60
    while segments() > count:
        assert time.monotonic() < deadline, segments()
        gc.collect(), time.sleep(0.001)

def add_one(array):
    array += 1
    return array

def make(value):
    return weir.share(np.full(3, value))

def relay(array, inbox, outbox):
    add_one(array)
    outbox.put(add_one(inbox.get()))
    outbox.put(make(7))

def update(program, variable):
    program.enqueue(variable, 10, out=variable)
    return variable
"""


def script(body, method):
    """Workers that are spawned need a file to import."""
    main = textwrap.indent(textwrap.dedent(body), "    ")
    Path("main.py").write_text(
        f"{PRELUDE}\nif __name__ == '__main__':\n"
        f"    context = multiprocessing.get_context({method!r})\n{main}"
    )
    return [sys.executable, "-X", "dev", "-W", "ignore::DeprecationWarning", "main.py"]


def run(body, method="fork"):
    result = subprocess.run(script(body, method), capture_output=True, text=True, timeout=200)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_writes_are_seen_on_both_sides(method):
    body = """
        given, queued = make(0), make(0)
        inbox, outbox = context.Queue(), context.Queue()
        child = context.Process(target=relay, args=(given[1:], inbox, outbox))
        child.start()
        inbox.put(queued)
        child.join()  # What it sent outlives it.
        assert np.shares_memory(outbox.get(), queued) and outbox.get().tolist() == [7, 7, 7]
        assert (given.tolist(), queued.tolist()) == ([0, 1, 1], [1, 1, 1])

        table = weir.shared_zeros((100, 3), np.int64)
        program, variable = weir.compile(COUNT), weir.Variable([1, 2], shared=True)
        with context.Pool(1) as pool:
            pool.map(add_one, table, chunksize=1)
            assert pool.apply(segments) <= 1 + 2 * (context.get_start_method() == "fork") + 1
            assert pool.apply(add_one, (make(4),)).tolist() == [5, 5, 5]
            program.enqueue(variable, 100_000, out=variable)
            assert pool.apply(update, (program, variable)) is variable
        assert (table == 1).all() and variable.numpy().tolist() == [100_011, 100_012]

        with concurrent.futures.ProcessPoolExecutor(1, context) as pool:
            made = pool.submit(make, 1).result()
            pool.submit(add_one, made).result()
        assert made.is_shared and made.tolist() == [2, 2, 2]
    """
    run(body, method)


def test_a_worker_may_exit_as_soon_as_it_has_returned():
    run("""
        with context.Pool(2, maxtasksperchild=1) as pool:
            assert [x[0] for x in pool.map(make, range(10), chunksize=1)] == [*range(10)]
    """)


def test_no_descriptor_is_kept_when_many_cross():
    run("""
        import resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
        with context.Pool(1) as pool:
            for value in range(200):
                assert pool.apply(add_one, (pool.apply(make, (value,)),))[0] == value + 1
            one = make(0)
            assert all(np.shares_memory(x, one) for x in pool.map(add_one, [one] * 200, 1))
            assert one[0] == 200
            del one
            pool.apply(time.sleep, (0,)), pool.apply(settle, (0,))
        settle(0)
    """)


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except OSError:
        return True


def test_a_kill_leaves_nothing_behind():
    """The array is never received, so that a keeper has it when the parent is killed."""
    body = """
        import ctypes
        ctypes.CDLL(None).prctl(36, 1)  # PR_SET_CHILD_SUBREAPER, so that the keeper is ours
        queue = context.SimpleQueue()
        child = context.Process(target=lambda: queue.put(make(1)))
        child.start(), child.join()
        print(open(f"/proc/self/task/{os.getpid()}/children").read(), flush=True)
        queue.put(make(2))
        os.kill(os.getpid(), signal.SIGKILL)
    """
    os.mkdir("tmp")
    environment = os.environ | {"TMPDIR": os.path.abspath("tmp")}
    result = subprocess.run(script(body, "fork"), capture_output=True, env=environment, timeout=200)
    (keeper,), deadline = result.stdout.split(), time.monotonic() + 60
    while not has_ended(int(keeper)):
        assert time.monotonic() < deadline
        time.sleep(0.001)
    assert os.listdir("tmp") == []


def test_a_killed_sender_is_an_error():
    run("""
        queue = context.SimpleQueue()
        child = context.Process(target=lambda: (queue.put(make(1)), os.kill(os.getpid(), 9)))
        child.start(), child.join()
        try:
            queue.get()
        except weir.SystemCallError as error:
            sys.exit("its sender has ended" not in str(error))
        sys.exit(2)
    """)


def cross(value):
    return pickle.loads(ForkingPickler.dumps(value))


@pytest.mark.parametrize("dtype", [np.int32, ml_dtypes.bfloat16])
def test_views_cross_as_views_and_the_rest_as_values(dtype):
    values = np.arange(24).reshape(2, 3, 4).astype(dtype)
    array = weir.share(values)
    for pick in lambda x: x, lambda x: x.T, lambda x: x[1, ::-1, 1::2], lambda x: x[1, 2, 3, ...]:
        view = cross(pick(array))
        assert np.shares_memory(view, array) and view.dtype == dtype
        assert np.array_equal(view, pick(values))
    assert not cross(np.broadcast_to(array, (2, 2, 3, 4), subok=True)).flags.writeable
    assert cross(array[:0]).shape == (0, 3, 4) and np.shares_memory(weir.share(array[1]), array)

    assert not array.copy().is_shared and isinstance(array.sum(), np.generic)
    for other in cross(array.copy()), pickle.loads(pickle.dumps(array)), np.positive(array):
        assert type(other) is np.ndarray and not np.shares_memory(other, array)
        assert np.array_equal(other, values)
    assert np.array_equal(cross(weir.Variable(values)), values)


def test_sizes_are_64_bit():
    """Only the pages that are touched take memory."""
    huge = weir.shared_zeros(2**32 + 5, np.uint8)
    huge[-1] = 9
    assert cross(huge[2**32 :]).tolist() == [0, 0, 0, 0, 9]
    buffers = []
    pickled = pickle.dumps(huge, 5, buffer_callback=buffers.append)
    assert pickle.loads(pickled, buffers=buffers)[2**32 + 4] == 9


@pytest.mark.parametrize(
    ("arguments", "message"),
    [((-1,), "negative"), (([1] * 17,), "not 17"), ((2**60,), "limit"), ((1, object), "no type")],
)
def test_an_impossible_array_is_refused(arguments, message):
    with pytest.raises(weir.Error, match=message):
        weir.shared_zeros(*arguments)
