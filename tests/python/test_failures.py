"""The failures that drove people off other engines, by their rows in docs/concurrency.md.

The fifth is in test_checkpoints.py. WEIR_TEST_FULL gives them the sizes at which they were met.
WEIR_TEST_RESNET may name a trained ResNet-18, and WEIR_TEST_TORCH a Python that has PyTorch.
"""

import http.client
import importlib.util
import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import scenarios
import weir
from scenarios import IS_FULL, PATIENCE, ROUNDS

METHODS = ["fork", "spawn", "forkserver"]


def play(scenario, *arguments, python=sys.executable, env=None):
    command = [python, "-W", "ignore", scenarios.__file__, scenario.__name__, *map(str, arguments)]
    limit = (2 + ROUNDS) * PATIENCE
    result = subprocess.run(command, capture_output=True, text=True, timeout=limit, env=env)
    assert (result.returncode, result.stderr) == (0, "")


def make_resnet(width):
    """ResNet-18, whose first layer has `width` filters."""
    nodes, weights, random = [], [], np.random.default_rng(0)

    def apply(op, *inputs, **attributes):
        nodes.append(onnx.helper.make_node(op, inputs, [f"v{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def conv(x, taps, stride, channels, filters):
        w = random.normal(0, (taps * taps * channels) ** -0.5, (filters, channels, taps, taps))
        weights.append(onnx.numpy_helper.from_array(w.astype(np.float32), f"w{len(weights)}"))
        return apply("Conv", x, weights[-1].name, strides=[stride] * 2, pads=[taps // 2] * 4)

    x = apply("Relu", conv("image", 7, 2, 3, width))
    x = apply("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for stride in 1, 1, 2, 1, 2, 1, 2, 1:
        channels, width = width, width * stride
        y = conv(apply("Relu", conv(x, 3, stride, channels, width)), 3, 1, width, width)
        x = apply("Relu", apply("Add", y, conv(x, 1, 2, channels, width) if stride > 1 else x))
    scores = apply("Flatten", conv(apply("GlobalAveragePool", x), 1, 1, width, 10))
    ports = ([onnx.helper.make_tensor_value_info(name, 1, None)] for name in ("image", scores))
    graph = onnx.helper.make_graph(nodes, "resnet", *ports, weights)
    return onnx.helper.make_model(
        graph, ir_version=10, opset_imports=[onnx.helper.make_opsetid("", 18)]
    )


@pytest.fixture(scope="session")
def resnet(tmp_path_factory):
    """A model whose input has no declared shape, and what ONNX Runtime makes of three images."""
    trained, folder = os.environ.get("WEIR_TEST_RESNET"), tmp_path_factory.mktemp("resnet")
    model = onnx.load(trained) if trained else make_resnet(64 if IS_FULL else 2)
    model.graph.input[0].type.tensor_type.ClearField("shape")
    del model.graph.value_info[:]
    onnx.save(model, folder / "model.onnx")
    session, examples = onnxruntime.InferenceSession(folder / "model.onnx"), {}
    side, random = 368 if IS_FULL else 40, np.random.default_rng(1)
    for i in range(3):
        image = random.standard_normal((1, 3, side // (i + 1), side - 7 * i), np.float32)
        (scores,) = session.run(None, {model.graph.input[0].name: image})
        examples |= {f"image{i}": image, f"scores{i}": scores}
    np.savez(folder / "examples.npz", **examples)
    return folder / "model.onnx", folder / "examples.npz"


def test_row_1_threads_call_a_resnet_before_its_first_run_and_share_one_compile(resnet):
    play(scenarios.call_before_the_first_run, *resnet)


def test_row_2_numpy_operators_of_those_threads_run_in_parallel():
    play(scenarios.call_numpy_operators)


def test_row_3_ten_forked_workers_multiply_matrices_each_with_its_own_thread_count():
    play(scenarios.multiply_in_ten_children)


@pytest.mark.parametrize("method", METHODS)
def test_row_4_a_pool_that_is_opened_after_use_gets_tensors_and_programs(method):
    play(scenarios.open_a_pool, method)


@pytest.mark.parametrize("method", METHODS)
def test_a_pool_beside_opencv(method):
    play(scenarios.open_a_pool, method, "cv2")


@pytest.mark.parametrize("method", METHODS)
def test_a_pool_beside_pytorch_and_opencv(method, tmp_path):
    python = os.environ.get("WEIR_TEST_TORCH")
    if not python:
        pytest.skip("PyTorch is too large for CI; set WEIR_TEST_TORCH to a Python that has it")
    opencv = Path(importlib.util.find_spec("cv2").origin).parent
    for folder in Path(weir.__file__).parent, opencv, *opencv.parent.glob("opencv*.libs"):
        (tmp_path / folder.name).symlink_to(folder)
    environment = {**os.environ, "PYTHONPATH": str(tmp_path)}
    play(scenarios.open_a_pool, method, "torch", "cv2", python=python, env=environment)


def test_the_workers_of_gunicorn_use_the_model_that_the_master_warmed_up():
    def ask(seed):
        connection = http.client.HTTPConnection(*address, timeout=PATIENCE)
        connection.request("POST", "/", str(seed))
        with connection.getresponse() as answer:
            x = scenarios.matrix(200, seed)
            scenarios.check_product(x, x, np.frombuffer(answer.read(), x.dtype).reshape(x.shape))
            assert int(answer.headers["Master"]) == server.pid != int(answer.headers["Worker"])
        connection.close()
        return answer.headers["Worker"]

    with socket.create_server(("127.0.0.1", 0)) as listener:
        address, descriptor = listener.getsockname(), listener.fileno()
        options = "--preload --workers 3 --max-requests 5 --log-level warning --no-control-socket"
        command = [sys.executable, "-m", "gunicorn", *options.split(), f"--bind=fd://{descriptor}"]
        command += ["--pythonpath", Path(__file__).parent, "scenarios:preloaded_application()"]
        server = subprocess.Popen(command, pass_fds=[descriptor], stderr=subprocess.PIPE, text=True)
    try:
        with ThreadPoolExecutor(4) as clients:
            workers = set(clients.map(ask, range(30)))
    finally:
        server.terminate()
        log = server.communicate(timeout=PATIENCE)[1]
    assert len(workers) >= 30 // 5  # Those that retire are forked anew.
    assert (server.returncode, log) == (0, "")


def test_forks_under_load_neither_hang_nor_go_wrong():
    play(scenarios.fork_under_load, 1000 if IS_FULL else 10)


def test_the_interpreter_exits_while_threads_compile():
    play(scenarios.exit_while_compiling)
