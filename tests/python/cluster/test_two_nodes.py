"""Inference and training on a cluster of two nodes, with workers killed midway."""

import os
import shutil
import subprocess
import tempfile
import threading
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest
import ray.data

import weir
from ray_helpers import (
    compiles,
    die_once,
    log_compiles,
    node_here,
    note,
    notes,
    wait_for_both_nodes,
)
from weir.ray._depot import Depot

pytestmark = pytest.mark.usefixtures("cluster")
ROOT = Path(__file__).parents[3]
RANDOM = np.random.default_rng(0)
W = RANDOM.standard_normal((8, 5), np.float32)


def save_model(graph, **weights):
    """With every weight in a file of its own, as external data."""
    model = onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["": 20, "test": 1, "example": 1]>' + graph
    )
    model.graph.initializer.extend(onnx.numpy_helper.from_array(w, k) for k, w in weights.items())
    Path("model").mkdir()
    external = {"size_threshold": 0, "all_tensors_to_one_file": False}
    onnx.save(model, "model/model.onnx", save_as_external_data=True, **external)
    return "model/model.onnx"


def rows_of(blocks, **columns):
    """Numbered, in that many blocks."""
    count = len(next(iter(columns.values())))
    rows = ray.data.range(count, override_num_blocks=blocks)
    return rows.map_batches(lambda batch: batch | {k: x[batch["id"]] for k, x in columns.items()})


def in_order(dataset, column):
    rows = sorted(dataset.take_all(), key=lambda row: row["id"])
    assert [row["id"] for row in rows] == list(range(len(rows)))
    return [row[column] for row in rows]


def leftovers():
    names = [f"weir-*-{node['NodeID'][:16]}" for node in ray.nodes()]
    return [path for name in names for path in Path(tempfile.gettempdir()).glob(name)]


# ---- Inference ----------------------------------------------------------------------------------


def test_every_row_comes_back_once_and_right_though_a_worker_is_killed(tmp_path):
    x = RANDOM.standard_normal((1000, 8), np.float32)
    fatal = x[730, 0]

    @weir.jit
    def negate(x):
        return -x

    @weir.operator("test", "Negate")
    def watched(x):
        log_compiles(tmp_path / "compiles")
        note(tmp_path / "threads", weir.compile(b"weir 1 input x: f32 output y = x").threads)
        if fatal in x:
            die_once(tmp_path / "killed")
        return negate(x)

    lock = threading.Lock()
    weir.operator("test", "Unused")(lambda x: lock and x)  # which cannot be pickled
    headers = f"-I{ROOT}/runtime/include"
    source = ROOT / "tools/examples/plugin.c"
    subprocess.run(["cc", "-shared", "-fPIC", headers, source, "-o", "plugin.so"], check=True)
    weir.load_operators("plugin.so")
    model = save_model(
        """m (float[n, 8] x) => (float[n, 5] y) {
            negated = test.Negate(x)
            scaled = example.Scale<factor = 2.0>(negated)
            y = MatMul(scaled, w)
        }""",
        w=W,
    )

    def meet(batch):
        wait_for_both_nodes(tmp_path / "nodes")
        return batch

    results = weir.ray.infer(rows_of(10, x=x).map_batches(meet), model, batch_size=32)
    results = results.map_batches(lambda batch: batch | {"node": [node_here()] * len(batch["id"])})
    shutil.rmtree("model")  # The workers need none of the driver's files.
    os.remove("plugin.so")

    results = results.materialize()
    assert results.columns() == ["id", "y", "node"]
    np.testing.assert_allclose(in_order(results, "y"), -2 * x @ W, rtol=1e-5, atol=1e-5)
    assert (tmp_path / "killed").exists() and len(set(in_order(results, "node"))) == 2
    assert len(compiles("compiles")) >= 2 and sum(compiles("compiles")) == 1
    assert {threads for (threads,) in notes("threads")} == {"1"}
    assert leftovers() == []


def test_an_operator_that_cannot_be_sent_is_named():
    lock = threading.Lock()
    weir.operator("test", "Locked")(lambda x: lock and x)
    model = b'weir 1 input x: f32[n] output y = call("test", "Locked", [x])'
    with pytest.raises(Exception, match=r"(?s)cannot be sent to Ray's workers.*lock.*Locked"):
        weir.ray.infer(rows_of(1, x=np.ones(4, np.float32)), model).materialize()


def test_a_model_that_compiles_for_each_rank_then_one_that_is_compiled_already():
    x = [RANDOM.standard_normal((1,) * (row // 2) + (8,), np.float32) for row in range(4)]
    path = save_model("m (float[n] x) => (float[n] y) { y = MatMul(x, w) }", w=W)
    rankless = onnx.load(path, load_external_data=False)
    for port in rankless.graph.input[0], rankless.graph.output[0]:
        port.type.tensor_type.ClearField("shape")
    onnx.save(rankless, path)
    weir.compile(b"weir 1 input y: f32[n, 5] output z = neg(y), y2 = y").save("second.weir")

    def fill(batch):
        return batch | {"x": np.stack([x[row] for row in batch["id"]])}

    rows = ray.data.range(4, override_num_blocks=2).map_batches(fill)
    first = weir.ray.infer(rows, path, batch_size=2, workers=1)
    flat = first.map_batches(lambda batch: batch | {"y": batch["y"].reshape(-1, 5)})
    second = weir.ray.infer(flat, "second.weir", outputs=["z"]).materialize()
    assert second.columns() == ["id", "z"]
    expected = -np.stack([row.ravel() for row in x]) @ W
    np.testing.assert_allclose(in_order(second, "z"), expected, rtol=1e-5, atol=1e-5)
    assert leftovers() == []


def test_each_kind_has_its_own_turn_and_a_dead_compiler_loses_its():
    depot = Depot(lease_seconds=1)
    with depot.turn("avx2") as first, depot.turn("avx512") as other:
        depot.put("avx2", "program")
    with depot.turn("avx2") as second, depot.turn("avx512") as after_a_failure:
        assert (first, other, second, after_a_failure) == (None, None, "program", None)

    @ray.remote(max_retries=0)
    def die_compiling():
        with depot.turn("neon"):
            os._exit(1)

    with pytest.raises(ray.exceptions.WorkerCrashedError):
        ray.get(die_compiling.remote())
    with depot.turn("neon") as found:
        assert found is None


# ---- Training -----------------------------------------------------------------------------------

STEPS = 12


def make_trainer():
    """It has all that a checkpoint must bring back: statistics, dropout, and AdamW's moments."""

    @weir.operator("test", "Cube")
    def cube(x):
        return x**3

    cube.gradient(lambda x, y, dy: 3 * x**2 * dy)

    def loss(outputs, wanted):
        return ((outputs["y"] - wanted) ** 2).mean()

    targets = {"wanted": np.zeros((1, 5), np.float32)}
    options = {"optimizer": weir.AdamW(), "clip_norm": 1.0, "seed": 3}
    return weir.Trainer("model/model.onnx", loss=loss, loss_targets=targets, **options)


def test_training_matches_one_process_though_a_worker_is_killed(tmp_path):
    save_model(
        """m (float[n, 8] x) => (float[n, 5] y) <float ratio = {0.25}> {
            product = MatMul(x, w)
            normal = BatchNormalization(product, scale, bias, mean, variance)
            kept = Dropout(normal, ratio)
            bounded = Tanh(kept)
            y = test.Cube(bounded)
        }""",
        w=W,
        **{name: np.ones(5, np.float32) for name in ("scale", "variance")},
        **{name: np.zeros(5, np.float32) for name in ("bias", "mean")},
    )

    def batch(step, replica):
        x = np.random.default_rng([step, replica]).standard_normal((6 + 5 * replica, 8), np.float32)
        return x, np.tanh(x[:, :5])

    def rate(step):
        return 0.05 / (1 + step)

    def watched(step, replica):
        log_compiles(tmp_path / "compiles")
        note(tmp_path / "batches", step, replica, node_here())
        if (step, replica) == (8, 1):
            die_once(tmp_path / "killed")
        return batch(step, replica)

    alone, expected = make_trainer(), []
    for step in range(STEPS):
        gradients = [alone.gradients(*batch(step, r), replica=r) for r in range(2)]
        expected.append(float(alone.apply(gradients, learning_rate=rate(step))))

    trainer, reported = make_trainer(), []
    losses = weir.ray.train(
        trainer,
        watched,
        steps=STEPS,
        learning_rate=rate,
        workers=2,
        checkpoint="state.safetensors",
        checkpoint_every=5,
        on_step=lambda *pair: reported.append(pair),
    )
    np.testing.assert_allclose(losses, expected, rtol=1e-5)
    assert reported == [*enumerate(losses)]
    saved = weir.load_checkpoint("state.safetensors")
    for name, wanted in weir.fetch(dict(alone.state)).items():
        np.testing.assert_allclose(trainer.state[name].numpy(), wanted, 1e-5, 1e-7, err_msg=name)
        assert np.array_equal(saved[name], trainer.state[name].numpy())

    asked = notes("batches")
    assert [int(step) for step, r, _ in asked if r == "1"] == [*range(9), *range(5, STEPS)]
    assert len({node for *_, node in asked}) == 2
    assert sorted(compiles("compiles")) == [0, 0, 0, 2]
    assert leftovers() == []


def test_a_workers_exception_ends_training_at_the_last_checkpoint():
    def batch(step, replica):
        if (step, replica) == (4, 1):
            raise ZeroDivisionError("no such batch")
        return {"x": np.ones((2, 3), np.float32)}

    model = b"weir 1 input x: f32[n, 3], w: f32[3] output y = mul(x, broadcast(w, [n, 3]))"
    trainer = weir.Trainer(model, loss="output", weights={"w": np.zeros(3, np.float32)})
    with pytest.raises(ZeroDivisionError, match="no such batch"):
        weir.ray.train(trainer, batch, steps=9, learning_rate=3, workers=2, checkpoint_every=2)
    assert trainer.steps == 2
    np.testing.assert_allclose(trainer.weights["w"].numpy(), -2, rtol=1e-6)
