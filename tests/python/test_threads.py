"""Futures, many threads, Ctrl-C, fork and exit. Endless runs get an interpreter of their own."""

import asyncio
import concurrent.futures
import queue

import numpy as np
import pytest

import weir
from programs import COUNT, FOR_EVER, LOOKUP, compiled, run_script

X = np.arange(3)


def test_futures_serve_concurrent_futures_and_asyncio():
    program = compiled(COUNT)
    futures = {program.submit(X, steps): steps for steps in range(100)}
    for future in concurrent.futures.as_completed(futures, timeout=60):
        assert isinstance(future, weir.Future) and not future.cancel()
        assert np.array_equal(future.result()["y"], X + futures[future])

    async def main():
        with pytest.raises(weir.OutOfRangeError):
            await compiled(LOOKUP).submit([1.0], [7])
        return await asyncio.gather(program.submit(X, 5), program.submit(x=X, steps=6))

    assert [outputs[0][0] for outputs in asyncio.run(main())] == [5, 6]


def test_a_callback_may_run_and_wait():
    program, results = compiled(COUNT, 1), queue.Queue()

    def go_on(future):
        results.put(program.run(program.submit(future.result()[0], 10).result()[0], 100)[0][0])

    for _ in range(20):
        program.submit(X, 20_000).add_done_callback(go_on)
    assert [results.get(timeout=60) for _ in range(20)] == [20_110] * 20


def test_many_threads_compile_run_and_submit():
    def work(number):
        program = weir.compile(COUNT, threads=number % 3, cache=False)
        for steps in range(50):
            x = np.arange(number + steps)
            (y,) = program.submit(x, steps).result() if steps % 2 else program.run(x, steps)
            assert np.array_equal(y, x + steps)
        return number

    with concurrent.futures.ThreadPoolExecutor(16) as threads:
        assert list(threads.map(work, range(16))) == list(range(16))


def test_equal_thread_counts_share_a_pool():
    run_script("""
        import os, time
        before = len(os.listdir("/proc/self/task"))
        options = weir.SessionOptions()
        options.intra_op_num_threads = 3
        sessions = [weir.InferenceSession(COUNT, options) for _ in range(10)]
        for session in sessions:
            session.run(None, {"x": [1], "steps": 1})
        for _ in range(1000):  # a compile's thread is still listed for a moment after its join
            if len(os.listdir("/proc/self/task")) <= before + 3:
                break
            time.sleep(0.01)
        assert before < len(os.listdir("/proc/self/task")) <= before + 3
    """)


# The signal comes from a thread that can run only once the wait has released the GIL.
INTERRUPT = """
        import gc, os, signal, sys, threading, time, weakref
        signal.signal(signal.SIGINT, signal.default_int_handler)
        sys.setswitchinterval(1000)
        program = weir.compile(COUNT, threads=2)
        program.submit([1], 1).result()

        def interrupt(wait, steps):
            x, is_waiting = np.arange(3), threading.Event()
            for _ in range(5):
                program.run(x, 1)
            def send():
                is_waiting.wait()
                os.kill(os.getpid(), signal.SIGINT)
            sender = threading.Thread(target=send)
            sender.start()
            try:
                is_waiting.set()
                wait(x, steps)
                sender.join()
            except KeyboardInterrupt:
                return weakref.ref(x)
"""


@pytest.mark.parametrize("wait", ["program.run", "lambda *args: program.submit(*args).result()"])
def test_ctrl_c_cancels_the_run_which_then_lets_go_of_its_inputs(wait):
    run_script(f"""{INTERRUPT}
        for _ in range(3):  # more than the pool has threads
            reference, deadline = interrupt({wait}, FOR_EVER), time.monotonic() + 100
            while reference() is not None:
                assert time.monotonic() < deadline
                gc.collect()
                time.sleep(0.001)
        assert program.run([1], 2)[0] == 3
    """)


def test_ctrl_c_interrupts_a_short_run_that_waits_behind_long_ones():
    run_script(f"""{INTERRUPT}
        other = weir.compile(COUNT, threads=2)
        def queue_up(x, steps):
            other.submit([1], FOR_EVER), other.submit([1], FOR_EVER)
            program.run(x, steps)
        assert interrupt(queue_up, 1)() is not None
    """)


def test_ctrl_c_interrupts_back_pressure_which_does_not_hold_the_gil():
    run_script(f"""{INTERRUPT}
        stuck = weir.Variable(np.arange(3))
        blocker = program.submit(stuck, FOR_EVER, out=stuck)
        def flood(x, steps):
            for _ in range(100_000):
                program.enqueue(stuck, 1, out=stuck)
            raise AssertionError("the submitter was never held back")
        assert interrupt(flood, 1)
        blocker.cancel()
        stuck.recover()
        assert stuck.numpy().tolist() == [0, 1, 2]
    """)


def test_cancel_stops_a_run_and_wakes_whoever_waits():
    program = compiled(COUNT, 1)
    running, queued = program.submit(X, FOR_EVER), program.submit(X, FOR_EVER)
    heard = queue.Queue()
    queued.add_done_callback(heard.put)
    with concurrent.futures.ThreadPoolExecutor(2) as threads:
        waiting = threads.submit(queued.result)
        watching = threads.submit(concurrent.futures.wait, [queued])
        try:
            assert queued.cancel() and queued.cancelled() and queued.cancel()
            assert isinstance(waiting.exception(60), concurrent.futures.CancelledError)
            assert watching.result(60).done == {queued} and heard.get(timeout=60) is queued
        finally:
            assert running.cancel()
    with pytest.raises(weir.CancelledError):
        running.result()
    assert program.submit(X, 1).result(60)[0][0] == 1


def test_an_asyncio_timeout_cancels_the_run():
    program = compiled(COUNT, 1)

    async def main():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(program.submit(X, FOR_EVER), 0.01)
        return await asyncio.wait_for(program.submit(X, 1), 60)

    assert asyncio.run(main())[0][0] == 1


def test_a_callback_may_wait_for_other_callbacks():
    program, results = compiled(COUNT, 1), queue.Queue()

    def descend(depth, report):
        def go_on(_):
            inner = queue.Queue()
            if depth:
                concurrent.futures.wait([program.submit(X, 1)], timeout=60)
                descend(depth - 1, inner)
            report.put(inner.get(timeout=60) + 1 if depth else 0)

        gate = program.submit(X, FOR_EVER)
        future = program.submit(X, 1)
        future.add_done_callback(go_on)
        gate.cancel()

    descend(3, results)
    assert results.get(timeout=60) == 3


def test_no_thread_is_still_starting_when_the_interpreter_finalises():
    run_script("""
        import _thread, atexit, time
        start, asked, begun = _thread.start_new_thread, [], []

        def start_late(body, arguments):
            asked.append(body)
            return start(lambda: (time.sleep(0.2), begun.append(body), body()), arguments)

        _thread.start_new_thread = start_late
        weir.compile(COUNT).submit([1], 10**5).add_done_callback(id)
        atexit._run_exitfuncs()
        time.sleep(0.05)
        assert len(begun) == len(asked) > 0
    """)


def test_the_gil_is_released_and_exit_does_not_wait():
    result = run_script("""
        import threading, time
        program = weir.compile(COUNT, threads=3)
        threading.Thread(target=program.run, args=([1], FOR_EVER), daemon=True).start()
        future = program.submit([1], FOR_EVER)
        try:
            future.result(timeout=0.2)
        except TimeoutError:
            print(future.running())
        for steps in range(3000):  # some of which end as the interpreter does
            program.submit(np.arange(100), steps).add_done_callback(lambda future: None)
    """)
    assert (result.stdout, result.stderr) == ("True\n", "")


def test_a_forked_child_has_futures_of_its_own():
    run_script("""
        import concurrent.futures, os
        program = weir.compile(COUNT, threads=2)
        endless = program.submit([1], FOR_EVER)
        if os.fork() == 0:
            (done,) = concurrent.futures.wait([program.submit([1], 2)], timeout=60).done
            os._exit(done.result()[0][0] != 3 or "forked" not in str(endless.exception()))
        assert os.wait()[1] == 0
    """)


def test_inherited_futures_fail_without_their_lock_or_their_callbacks():
    result = run_script("""
        import concurrent.futures, os, threading
        endless = weir.compile(COUNT, threads=1).submit([1], FOR_EVER)
        endless.add_done_callback(lambda _: print("called back", flush=True))
        is_held, may_go = threading.Event(), threading.Event()
        def hold():
            with endless._condition:
                is_held.set(), may_go.wait()
        threading.Thread(target=hold).start()
        is_held.wait()
        if os.fork() == 0:
            done = concurrent.futures.wait([endless], timeout=60).done
            os._exit(done != {endless} or "forked" not in str(endless.exception()))
        assert os.wait()[1] == 0
        may_go.set()
        assert endless.cancel()
    """)
    assert result.stdout == "called back\n"


def test_a_child_has_a_thread_count_of_its_own():
    run_script("""
        import os
        cpus = sorted(os.sched_getaffinity(0))
        default, fixed = weir.compile(COUNT), weir.compile(COUNT, threads=5)
        every = default.threads
        same = weir.compile(COUNT, threads=every)
        assert default.run([1], 1)[0] == 2
        if os.fork() == 0:
            os.sched_setaffinity(0, cpus[:1])
            counts = [default.threads, fixed.threads, same.threads]
            weir.set_threads(3)
            later = weir.compile(COUNT), weir.compile(COUNT, threads=2)
            counts += [p.threads for p in (default, fixed, *later)]
            weir.set_threads(0)
            counts += [default.threads, fixed.threads, fixed.run([1], 8)[0][0]]
            os._exit(counts != [1, 5, every, 3, 3, 3, 2, 1, 5, 9])
        assert os.wait()[1] == 0 and default.threads == every
    """)
    with pytest.raises(weir.InvalidArgumentError, match="not -1"):
        weir.set_threads(-1)
