"""Futures, many threads, Ctrl-C, fork and exit. Endless runs get an interpreter of their own."""

import asyncio
import concurrent.futures
import queue

import numpy as np
import pytest

import weir
from programs import COUNT, LOOKUP, compiled, run_script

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
        import gc, os, signal, sys, threading, weakref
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
def test_ctrl_c_interrupts_and_the_inputs_stay_alive(wait):
    run_script(f"""{INTERRUPT}
        reference = interrupt({wait}, FOR_EVER)
        gc.collect()
        assert reference() is not None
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


def test_an_abandoned_run_lets_go_of_its_inputs_when_it_ends():
    run_script(f"""{INTERRUPT}
        steps, freed = 10**6, threading.Event()
        while (x := interrupt(program.run, steps)()) is None:
            steps *= 2
        weakref.finalize(x, freed.set)
        del x
        assert freed.wait(100)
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
