"""Training MXNet's symbols, against MXNet itself, which `tools/setup mxnet` installs."""

import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import weir
from small_network import assert_near

SCRIPT = Path(__file__).with_name("mxnet_training.py")
MXNET = Path(__file__).parents[2] / ".cache/mxnet/bin/python"
NAMES = re.findall(r'^    "(\w+)": \(', SCRIPT.read_text(), re.MULTILINE)


def call_mxnet(*words):
    environment = {**os.environ, "OMP_NUM_THREADS": "1", "PYTHONPATH": ""}
    done = subprocess.run(
        [MXNET, "-B", SCRIPT, *words], capture_output=True, timeout=300, env=environment
    )
    assert done.returncode == 0, done.stderr.decode()[-3000:]


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    if not MXNET.exists():
        pytest.skip("MXNet is not installed")
    folder = tmp_path_factory.mktemp("mxnet")
    call_mxnet("write", folder)
    assert len([*folder.glob("*.npz")]) == len(NAMES)
    return folder


def open_case(folder, name):
    expected = dict(np.load(folder / f"{name}.npz"))
    batch = {key: expected.pop(key) for key in ("data", "label")}
    shapes = {"data": ["batch", *batch["data"].shape[1:]]}
    params = folder / f"{name}-0000.params"
    return (
        weir.Trainer(folder / f"{name}-symbol.json", shapes=shapes, params=params),
        batch,
        expected,
    )


@pytest.mark.parametrize("name", NAMES)
def test_gradients_are_mxnet_s(cases, name):
    trainer, batch, expected = open_case(cases, name)
    found = weir.fetch(trainer.gradients(batch))
    first = weir.load_checkpoint(cases / f"{name}-0000.params")
    if "norm_moving_var" in found:  # MXNet's CPU keeps the biased one, of 36 values.
        kept = 0.75 * first["aux:norm_moving_var"]
        expected["norm_moving_var"] = kept + (expected["norm_moving_var"] - kept) * 36 / 35
    unchanged = {key: first.get(f"aux:{key}", 0) for key in expected}
    assert_near(expected, unchanged | found)


def test_mxnet_reads_the_trained_parameters(cases):
    trainer, batch, _ = open_case(cases, "norm")
    before = trainer.predict(batch["data"])[0]
    trainer.step(batch, learning_rate=0.5)
    trainer.export(cases / "norm-0001.params")
    call_mxnet("read", cases)
    assert_near(trainer.predict(batch["data"])[0], np.load(cases / "norm.npy"))
    assert abs(np.load(cases / "norm.npy") - before).max() > 0.05


def trainer_of(op, attributes, weights, inputs=(), **options):
    """Of one operator, on the variables `data` times `w`, and then `inputs`."""
    nodes = [{"op": "null", "name": name, "inputs": []} for name in ("data", "w", *inputs)]
    nodes.append({"op": "elemwise_mul", "name": "h", "inputs": [[0, 0, 0], [1, 0, 0]]})
    operands = [[i, 0, 0] for i in (len(nodes) - 1, *range(2, len(nodes) - 1))]
    nodes.append({"op": op, "name": "y", "attrs": attributes, "inputs": operands})
    Path("m-symbol.json").write_text(
        json.dumps({"nodes": nodes, "heads": [[len(nodes) - 1, 0, 0]]})
    )
    weir.save_checkpoint("m-0000.params", weights).result()
    return weir.Trainer("m-symbol.json", loss="output", **options)


def test_parameters_are_not_exported_under_the_name_of_an_onnx_model():
    trainer = trainer_of("relu", {}, {"w": np.ones((2, 3), np.float32)})
    with pytest.raises(weir.InvalidArgumentError, match=r"exports a \.params file"):
        trainer.export("tuned.onnx")
    assert not Path("tuned.onnx").exists()


def test_a_custom_operator_s_backward():
    @weir.operator("mxnet", "power", shape=lambda x, **_: x)
    def power(x, by):
        return x ** float(by)

    power.gradient(lambda x, y, dy, by: float(by) * y / x * dy)
    trainer = trainer_of("Custom", {"op_type": "power", "by": "3"}, {"w": np.float32([[1, 2]])})
    assert_near(trainer.gradients([[2, 1]])["w"], [[12, 6]])


ONES = np.ones((64, 64), np.float32)


@pytest.mark.parametrize("axes", ["()", "(1,)"])
def test_dropout(axes):
    trainer = trainer_of("Dropout", {"p": "0.75", "axes": axes}, {"w": ONES})
    factors = trainer.gradients(ONES)["w"].numpy() * ONES.size
    assert [*np.unique(factors)] == [0, 4] and abs(factors.mean() - 1) < 0.7
    assert (factors == factors[:, :1]).all() == (axes == "(1,)")
    assert (trainer.predict(ONES)[0] == 1).all()


def test_random_slopes():
    attributes = {"act_type": "rrelu", "lower_bound": "0.25", "upper_bound": "0.5"}
    found = trainer_of("LeakyReLU", attributes, {"w": ONES}).gradients(-ONES)["w"].numpy()
    np.testing.assert_allclose(
        np.quantile(found * -ONES.size, [0, 0.5, 1]), [0.25, 0.375, 0.5], 0.03
    )


def test_dropout_between_recurrent_layers():
    """Each of the two layers passes its one input on."""
    attributes = {"mode": "rnn_relu", "num_layers": "2", "state_size": "1", "p": "0.5"}
    x = np.ones((2, 64, 1), np.float32)
    weights = {"w": x, "parameters": np.float32([1, 0, 1, 0, 0, 0, 0, 0]), "state": x * 0}
    trainer = trainer_of("RNN", attributes, weights, ["parameters", "state"], trainable="w")
    assert [*np.unique(trainer.gradients(x)["w"].numpy() * x.size)] == [0, 2]
    assert (trainer.predict(x)[0] == 1).all()
