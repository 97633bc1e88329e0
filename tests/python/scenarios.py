"""What users of other engines did, each for an interpreter that has yet to use Weir.

usage: [WEIR_TEST_ROUNDS=COUNT] python scenarios.py FUNCTION [ARGUMENT...]
"""

import importlib
import multiprocessing
import os
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import weir

IS_FULL = bool(os.environ.get("WEIR_TEST_FULL"))
ROUNDS = int(os.environ.get("WEIR_TEST_ROUNDS", "1"))
PATIENCE = 1800 if IS_FULL else 100  # seconds
CALLERS = 8
PRODUCT = b"weir 1 input a: f32[n, n], b: f32[n, n] output c = matmul(a, b)"


def at_once(function, count=CALLERS):
    start = threading.Barrier(count)

    def call(number):
        start.wait()
        return function(number)

    with ThreadPoolExecutor(count) as threads:
        return list(threads.map(call, range(count)))


def matrix(size, seed):
    """Small whole numbers, so that products are exact."""
    return np.random.default_rng(seed).integers(-2, 3, (size, size), np.int8).astype(np.float32)


def check_product(a, b, c):
    """Freivalds' check, which keeps BLAS and its threads out of it."""
    v = np.random.default_rng(0).integers(1, 1000, len(a)).astype(np.float64)
    left = np.einsum("ij,j", a, np.einsum("ij,j", b, v))
    assert np.array_equal(np.einsum("ij,j", c, v), left)


# ---- Rows 1 and 2 -------------------------------------------------------------------------------


def call_before_the_first_run(model, examples):
    """The model declares no shape, so nothing can be compiled until a call gives the rank."""
    cache = os.environ["WEIR_CACHE"] = tempfile.mkdtemp(dir=".")
    with np.load(examples) as file:
        cases = [(file[f"image{i}"], file[f"scores{i}"]) for i in range(len(file) // 2)]
    program = weir.compile(model)
    assert not os.listdir(cache)

    def classify(number):
        for turn in range(len(cases)):
            image, wanted = cases[(number + turn) % len(cases)]
            (found,) = program.submit(image).result() if number % 2 else program.run(image)
            assert np.abs(found - wanted).max() <= 1e-4 * np.abs(wanted).max()

    at_once(classify)
    assert len(program._variants) == len(os.listdir(cache)) == 1


def call_numpy_operators():
    all_inside, seen = threading.Barrier(CALLERS), set()

    @weir.operator("test", "Sort")
    def sort(x):
        seen.add(threading.get_native_id())
        all_inside.wait(PATIENCE)
        return np.sort(x)

    function = weir.jit(lambda x: sort(x + 1) * 2)

    def call(number):
        for turn in range(3):
            x = matrix((368 if IS_FULL else 40) + number + turn, number)
            assert np.array_equal(function(x), np.sort(x + 1) * 2)

    at_once(call)
    assert len(seen) >= CALLERS


# ---- Row 3 --------------------------------------------------------------------------------------


def worker_ticks():
    """How long each thread of a pool has computed. One tick is longer than they spin."""
    stats = [path.read_text().split() for path in Path("/proc/self/task").glob("*/stat")]
    return [int(stat[13]) + int(stat[14]) for stat in stats if stat[1] == "(weir)"]


def multiply_on_all(product, a, number):
    """Goes on until each of the child's threads has had a share."""
    count, b = 1 + number % 3, matrix(len(a), number + 1)
    weir.set_threads(count)
    deadline = time.monotonic() + PATIENCE
    while sum(map(bool, worker_ticks())) < count:
        assert time.monotonic() < deadline
        (c,) = product.submit(a, b).result(PATIENCE)
    assert len(worker_ticks()) == product.threads == count
    check_product(a, b, c)


def multiply_in_ten_children():
    product, a = weir.compile(PRODUCT), matrix(5000 if IS_FULL else 400, 0)
    own_count = product.threads
    check_product(a, a, *product.run(a, a))
    forking = multiprocessing.get_context("fork")
    workers = [forking.Process(target=multiply_on_all, args=(product, a, i)) for i in range(10)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert [worker.exitcode for worker in workers] == [0] * 10
    assert product.threads == own_count


# ---- Row 4 --------------------------------------------------------------------------------------


def openmp_libraries():
    files = {Path(line).name for line in Path("/proc/self/maps").read_text().splitlines()}
    return {name for name in files if name.startswith(("libgomp", "libomp", "libiomp"))}


def use_torch(torch):
    x = torch.from_numpy(matrix(300, 0))
    check_product(x.numpy(), x.numpy(), (x @ x).numpy())


def use_opencv(cv2):
    assert (cv2.GaussianBlur(np.full((600, 600), 7, np.uint8), (9, 9), 0) == 7).all()


def use_others(names):
    for name in names:
        {"torch": use_torch, "cv2": use_opencv}[name](importlib.import_module(name))


def start_worker(others):
    if "torch" in others:  # Its own OpenMP hangs after a fork unless told this.
        importlib.import_module("torch").set_num_threads(1)
    use_others(others)


def work(program, a, variable, shared, number):
    shared[number] = program.run(a, variable)[0]
    own = weir.compile(b"weir 1 input x: f32[n, n] output y = add(x, %d)" % number)
    return own.enqueue(program.enqueue(a, variable)[0])[0], openmp_libraries()


def open_a_pool(method, *others):
    use_others(others)
    theirs = openmp_libraries()
    assert others or not theirs
    size, count = (2000, 8) if IS_FULL else (200, 3)
    program, a, b = weir.compile(PRODUCT, threads=3), matrix(size, 0), matrix(size, 1)
    (c,) = program.run(a, b)
    check_product(a, b, c)
    shared = weir.shared_zeros((count, size, size), np.float32)
    passed = importlib.import_module("torch").from_numpy(a) if "torch" in others else a
    tasks = [(program, passed, weir.Variable(b), shared, number) for number in range(count)]

    with multiprocessing.get_context(method).Pool(2, start_worker, [others]) as pool:
        results = pool.starmap_async(work, tasks).get(PATIENCE)

    for number, (variable, loaded) in enumerate(results):
        assert np.array_equal(variable, c + number) and np.array_equal(shared[number], c)
        assert loaded == theirs
    use_others(others)
    assert np.array_equal(program.run(a, b)[0], c) and openmp_libraries() == theirs


def preloaded_application():
    """For gunicorn. A request's body is a seed, and the answer has the square of its matrix."""
    master, session = os.getpid(), weir.InferenceSession(PRODUCT)
    x = matrix(200, 0)
    check_product(x, x, *session.run(None, {"a": x, "b": x}))

    def application(request, start_response):
        x = matrix(200, int(request["wsgi.input"].read()))
        (y,) = session.run(None, {"a": x, "b": x})
        start_response("200 OK", [("Master", str(master)), ("Worker", str(os.getpid()))])
        return [y.tobytes()]

    return application


# ---- Forks under load ---------------------------------------------------------------------------


def fork_under_load(count):
    negate = weir.operator("test", "Negate")(lambda x: -x)
    chain = weir.jit(lambda x: negate(negate(negate(x))) + 1)
    step = weir.compile(b"weir 1 input x: i64[n] output y = add(x, 1)", threads=2)
    x, is_over = np.arange(100), threading.Event()
    variable = weir.Variable(x)
    negations = chain.compile(x)

    def operate():
        for future in [negations.submit(x) for _ in range(50)]:
            assert np.array_equal(future.result()[0], 1 - x)

    def enqueue():
        step.enqueue(variable, out=variable)
        assert np.ptp(variable.numpy() - x) == 0

    def compile_one():
        shift = time.monotonic_ns()
        assert np.array_equal(weir.jit(lambda x: negate(x) + shift)(x), shift - x)

    def save():
        path = f"{os.getpid()}.safetensors"
        weir.save_checkpoint(path, {"v": variable}).result()
        assert np.ptp(weir.load_checkpoint(path)["v"] - x) == 0

    def be_a_child():
        try:
            assert np.ptp(variable.numpy() - x) == 0
        except weir.Error as error:
            assert "forked" in str(error)
            variable.assign(x)
        for activity in activities:
            activity()

    def keep_doing(activity):
        while not is_over.is_set():
            activity()

    os.environ["WEIR_CACHE"] = "off"
    activities = [operate, enqueue, compile_one, save]
    with ThreadPoolExecutor(len(activities)) as threads:
        busy = threads.map(keep_doing, activities)
        try:
            for _ in range(int(count)):
                child = multiprocessing.get_context("fork").Process(target=be_a_child)
                child.start()
                child.join(PATIENCE)
                child.kill()
                assert child.exitcode == 0
        finally:
            is_over.set()
        list(busy)


def exit_while_compiling():
    has_compiled = threading.Event()

    def compile_for_ever():
        while True:
            weir.compile(PRODUCT, cache=False)
            has_compiled.set()

    for _ in range(2):
        threading.Thread(target=compile_for_ever, daemon=True).start()
    has_compiled.wait()


if __name__ == "__main__":
    multiprocessing.set_forkserver_preload(["numpy"])
    for _ in range(ROUNDS):
        globals()[sys.argv[1]](*sys.argv[2:])
