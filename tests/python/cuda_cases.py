"""The package on a GPU or its stand-in. test_cuda.py runs these in a process of their own."""

import concurrent.futures
import os
import pickle
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, helper

import small_network as small
import weir

TEXT = b"weir 1 input x: f32[n], k: i64 output y = add(x, broadcast(cast(k, f32), [n]))"
X = np.float32([1, 2, 3])
CUDA, CPU = "CUDAExecutionProvider", "CPUExecutionProvider"
LAST = f"cuda:{weir.gpu_count() - 1}"


@pytest.fixture(scope="module")
def program():
    return weir.compile(TEXT, device="cuda", cache=False)


class Foreign:
    """Another library's tensor, which notes the stream that it was asked for."""

    def __init__(self, array):
        self.array, self.streams = weir.to_device(array, "cuda"), []
        self.__dlpack_device__ = self.array.__dlpack_device__

    def __dlpack__(self, stream=None):
        self.streams.append(stream)
        return self.array.__dlpack__(stream=stream)


def assert_on(device, array, expected):
    assert type(array) is (np.ndarray if device == "cpu" else weir.DeviceArray)
    assert device == "cpu" or array.device == device
    np.testing.assert_array_equal(np.asarray(array), expected, strict=True)


def onnx_model(node, inputs, outputs):
    ports = [[helper.make_tensor_value_info(*port) for port in side] for side in (inputs, outputs)]
    graph = helper.make_graph([node], "test", *ports)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)])


def test_results_are_where_the_inputs_are(program):
    assert program.device == "cuda:0"
    assert_on("cpu", program.run(X, 1)[0], X + 1)
    (y,) = program.run(weir.to_device(X, LAST), weir.to_device(np.int64(2), "cuda"))
    assert_on("cuda:0", y, X + 2)
    assert (y.shape, y.ndim, y.dtype) == ((3,), 1, np.float32)
    assert repr(y) == "<weir.DeviceArray float32[3] on cuda:0>"
    assert_on("cuda:0", program.submit(y, 3).result()[0], X + 5)
    assert_on("cpu", weir.to_device(y, "cpu"), X + 2)
    with pytest.raises(weir.InvalidArgumentError, match="is on cuda:0, but the program runs on"):
        weir.compile(TEXT).run(y, 0)
    with pytest.raises(TypeError):
        weir.DeviceArray()


def test_the_example_in_the_docs():
    Path("model.onnx").write_text("weir 1 input x: f32[n] output y = neg(x)")
    page = (Path(__file__).parents[2] / "docs/cuda-runtime.md").read_text()
    names = {"weir": weir, "x": X}
    exec(page.split("```python")[1].split("```")[0], names)
    assert_on("cuda:0", names["y"], -X)


def test_threads_share_a_program(program):
    def work(k):
        return program.run(weir.to_device(X, "cuda") if k % 2 else X, k)[0]

    with concurrent.futures.ThreadPoolExecutor(16) as threads:
        for k, y in enumerate(threads.map(work, range(64))):
            assert_on("cuda:0" if k % 2 else "cpu", y, X + k)


def test_files_and_pickles_keep_the_device():
    built = weir.compile(TEXT, device=LAST, target="native")
    built.save("m.weir")
    assert weir.load("m.weir").device == "cuda:0"
    for device in "cpu", LAST:
        copy = pickle.loads(pickle.dumps(weir.load("m.weir", device=device)))
        assert copy.device == device
        assert_on("cpu", copy.run(X, 1)[0], X + 1)
    assert_on(LAST, pickle.loads(pickle.dumps(weir.to_device(X, LAST))), X)
    variable = pickle.loads(pickle.dumps(weir.Variable(X, device=LAST)))
    assert_on(LAST, weir.fetch([variable])[0], X)


def test_dlpack_names_a_stream(program):
    foreign = Foreign(X)
    assert_on("cuda:0", program.run(foreign, 1)[0], X + 1)
    assert_on("cuda:0", weir.jit(lambda x: -x, device="cuda")(foreign), -X)
    assert foreign.streams == [1, 1]

    y = foreign.array
    assert y.__dlpack_device__() == (2, 0)
    for stream in None, -1, 1, 2:  # A capsule that no one takes frees itself.
        assert "dltensor" in repr(y.__dlpack__(stream=stream, copy=stream == 2))
    assert_on("cpu", np.from_dlpack(y, device="cpu"), X)
    with pytest.raises(BufferError, match="is on cuda:0"):
        y.__dlpack__(dl_device=(1, 0), copy=False)


@pytest.mark.skipif("WEIR_TEST_GPU" not in os.environ, reason="needs a real GPU")
def test_beside_pytorch(program):
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("needs PyTorch for CUDA")
    with torch.cuda.stream(torch.cuda.Stream()):
        x = torch.zeros(1 << 24, device="cuda")
        for _ in range(100):
            x += 1
        assert bool((torch.from_dlpack(program.run(x, 1)[0]) == 101).all())


def test_variables_stay_on_their_device():
    step = weir.jit(lambda w, g: (w - g, w.sum()), device="cuda")
    w, total = weir.Variable(X, device="cuda"), weir.Variable(np.float32(0))
    for i in range(6):
        step.enqueue(w, Foreign(X) if i % 2 else X, out=(w, total))
    assert_on("cuda:0", weir.fetch([w])[0], -5 * X)
    assert_on("cpu", weir.fetch([total])[0], np.float32(-24))
    assert w.__dlpack_device__() == (2, 0) and "on cuda:0" in repr(w)
    assert_on("cuda:0", weir.to_device(w, "cuda"), -5 * X)

    weir.save_checkpoint("c", {"w": w, "plain": weir.to_device(X, "cuda")}).result()
    w.assign(X)
    assert_on("cuda:0", weir.fetch([w])[0], X)
    assert_on("cpu", weir.load_checkpoint("c", {"w": w}, strict=False)["plain"], X)
    assert_on("cuda:0", weir.fetch([w])[0], -5 * X)
    assert_on("cpu", w.numpy(), -5 * X)
    assert_on("cpu", np.asarray(weir.share(w)), -5 * X)


def test_a_value_that_is_compiled_in_may_be_on_the_gpu():
    node = helper.make_node("ReduceSum", ["x", "axes"], ["y"], keepdims=0)
    inputs = ("x", TensorProto.FLOAT, [2, 3]), ("axes", TensorProto.INT64, [1])
    model = onnx_model(node, inputs, [("y", TensorProto.FLOAT, None)])
    summing, x = weir.compile(model, device="cuda"), np.stack([X, X])
    assert summing.device == "cuda:0"
    for axis in 0, 1:
        (y,) = summing.run(Foreign(x), weir.to_device(np.int64([axis]), "cuda"))
        assert_on("cuda:0", y, x.sum(axis))


def test_an_operator_in_python_sees_numpy_arrays():
    @weir.operator("test", "Flip")
    def flip(x):
        assert type(x) is np.ndarray
        return x[::-1]

    text = b'weir 1 input x: f32[n] output y = neg(call("test", "Flip", [x], [f32[n]]))'
    assert_on("cuda:0", weir.compile(text, device="cuda").run(Foreign(X))[0], -X[::-1])


def test_sessions_and_the_backend():
    port = TensorProto.FLOAT, ["n"]
    model = onnx_model(helper.make_node("Neg", ["x"], ["y"]), [("x", *port)], [("y", *port)])
    assert weir.get_available_providers() == [CUDA, CPU] and weir.get_device() == "GPU"
    session = weir.InferenceSession(model, providers=[(CUDA, {"device_id": LAST[5:]}), CPU])
    assert session.get_provider_options() == {CUDA: {"device_id": LAST[5:]}, CPU: {}}
    assert_on("cpu", session.run(None, {"x": X})[0], -X)
    session.set_providers([CPU, CUDA])
    assert session.get_providers() == [CPU]
    with pytest.warns(UserWarning, match="there is no cuda:63"):
        session.set_providers([CUDA], [{"device_id": 63}])
    assert session.get_providers() == [CPU]

    assert weir.backend.supports_device("CUDA") and not weir.backend.supports_device("CUDA:63")
    assert_on(LAST, weir.backend.run_model(model, [Foreign(X)], LAST.upper())[0], -X)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_forked_child_gets_an_error(program):
    y = weir.to_device(X, "cuda")
    if not (child := os.fork()):
        try:
            del y
            program.run(X, 1)
        except weir.UnsupportedError as error:
            os._exit("forked child" not in str(error))
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


ADAM = weir.AdamW((0.8, 0.9), 1e-3, 0.1)


def test_training():
    trainer = weir.Trainer(small.network(), optimizer=ADAM, clip_norm=0.5, device="cuda")
    reference = small.Reference(ADAM, clip=0.5)
    for seed in range(3):
        x, labels = small.batch(seed)
        loss = trainer.step(weir.to_device(x, "cuda"), labels, learning_rate=0.1)
        small.assert_near(float(loss), reference.step([(x, labels)], 0.1))
        trainer.save("state.safetensors").result()
        trainer.restore("state.safetensors")
    assert {value.device for value in weir.fetch(trainer.state).values()} == {"cuda:0"}
    trainer.export("trained.onnx")
    for (y,) in trainer.predict(x), weir.compile("trained.onnx").run(x):
        small.assert_near(y, small.forward(reference.w, x))
    with pytest.raises(ValueError, match="the CPU cannot read weights on cuda:0"):
        trainer.gradients(x, labels, device="cpu")


@pytest.mark.parametrize("home", ["cpu", "cuda"])
def test_replicas_on_devices_of_their_own(home):
    trainer = weir.Trainer(small.network(), device=home)
    reference, devices = small.Reference(weir.SGD()), [home, "cuda:0", LAST]
    for step in range(2):
        batches = [small.batch(3 * step + i) for i in range(3)]
        parts = [trainer.gradients(*b, device=d) for b, d in zip(batches, devices, strict=True)]
        small.assert_near(trainer.apply(parts, learning_rate=0.1), reference.step(batches, 0.1))
    small.assert_near(trainer.weights, reference.w)
