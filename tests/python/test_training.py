"""weir.Trainer's losses, optimisers and threads, against NumPy."""

import threading
import time

import numpy as np
import pytest

import weir
from small_network import (
    STATISTICS,
    Reference,
    assert_near,
    batch,
    bits,
    cross_entropy,
    first_weights,
    forward,
    model_of,
    network,
    node,
    noise,
    port,
    slopes,
)

ADAM = weir.AdamW((0.8, 0.9), 1e-3, 0.1)
MOMENTUM = weir.SGD(momentum=0.9, weight_decay=0.05)
LINEAR = b"weir 1 input x: f32[n, 3], w: f32[3, k] output y = matmul(x, w)"


def follow(trainer, reference, batches):
    for number, each in enumerate(batches):
        rate = 0.2 / (1 + number)
        assert_near(float(trainer.step(*each, learning_rate=rate)), reference.step([each], rate))
    assert_near(trainer.weights, reference.w)


@pytest.mark.parametrize(
    ("optimizer", "clip"),
    [(weir.SGD(), None), (MOMENTUM, None), (MOMENTUM._replace(nesterov=True), 0.5), (ADAM, 0.5)],
)
def test_twenty_steps_follow_the_reference(optimizer, clip):
    trainer = weir.Trainer(network(), optimizer=optimizer, clip_norm=clip)
    reference = Reference(optimizer, clip=clip or np.inf)
    follow(trainer, reference, [batch(seed, 5 + seed % 3) for seed in range(20)])
    assert trainer.steps == 20 and [*trainer.weights] == [*reference.w]
    x = noise(1, 3)
    assert_near(trainer.predict(x=x)["y"], forward(reference.w, x))


@pytest.mark.parametrize(
    "form", [{"exported_training": True}, {"tail": "Softmax"}, {"tail": "LogSoftmax"}]
)
def test_the_way_of_exporting_makes_no_difference(form):
    trainer, reference = weir.Trainer(network(**form)), Reference(weir.SGD())
    follow(trainer, reference, [batch(0), batch(1)])
    if "tail" not in form:
        assert_near(trainer.predict(batch(2)[0])[0], forward(reference.w, batch(2)[0]))


@pytest.mark.parametrize(
    ("options", "names", "follows_batch"),
    [
        ({"trainable": "fc2.*"}, ["fc2.weight", "fc2.bias"], False),
        ({"trainable": ["norm.*", "fc2.bias"]}, ["norm.scale", "norm.bias", "fc2.bias"], True),
        ({"training_mode": False}, None, False),
    ],
)
def test_frozen_weights_and_norms(options, names, follows_batch):
    trainer = weir.Trainer(network(dropout=0.5 * ("training_mode" in options)), **options)
    reference = Reference(weir.SGD(), names=names, follows_batch=follows_batch)
    assert {*trainer.weights} == {*reference.names, *(STATISTICS if follows_batch else ())}
    follow(trainer, reference, [batch(0), batch(1)])


def hinge(y, target):
    return np.maximum(1 - y * target, 0).sum(axis=1).mean()


@pytest.mark.parametrize(
    ("options", "loss"),
    [
        ({"loss": "mean_squared_error", "output": "y"}, lambda y, t: ((y - t) ** 2).mean()),
        (
            {"loss": lambda outputs, t: hinge(outputs["y"], t), "loss_targets": {"t": noise(1, 1)}},
            hinge,
        ),
    ],
)
def test_other_losses(options, loss):
    batches = [(batch(seed)[0], noise(6, 3, seed=9 + seed)) for seed in range(3)]
    follow(weir.Trainer(network(), **options), Reference(weir.SGD(), loss), batches)


def test_an_output_may_be_the_loss_and_an_input_a_weight():
    x, w = noise(4, 3), noise(3, 2, seed=1)
    trainer = weir.Trainer(LINEAR, loss="output", weights={"w": w})
    assert [str(port) for port in trainer.batch] == ["x: float32[n, 3]"]
    assert_near(trainer.step({"x": x}, learning_rate=2), (x @ w).mean())
    assert_near(trainer.weights["w"], w - x.mean(0)[:, None])


def test_classes_along_another_axis_and_ignored_labels():
    x, w = noise(2, 3, 7), noise(4, 3, 2, seed=1)
    ports = [port("x", ["n", 3, "length"])], [port("y", ["n", 4, None])]
    trainer = weir.Trainer(
        model_of([node("Conv", ["x", "w"], ["y"])], *ports, {"w": w}), class_axis=1
    )
    labels = np.array([[0, -100, 3, 1, -100, 2], [-100, -100, 2, 2, 0, 1]])

    def loss(weights):
        windows = np.lib.stride_tricks.sliding_window_view(x, 2, axis=2)
        return cross_entropy(np.einsum("nclk,fck->nlf", windows, weights["w"]), labels)

    expected = {"weir.loss": loss({"w": w}), "weir.count": 8} | slopes(loss, {"w": w}, ["w"])
    found, nothing = (trainer.gradients(x, y) for y in (labels, np.full((2, 6), -100)))
    assert_near(found, expected)
    assert_near(nothing, dict.fromkeys(expected, 0))
    assert_near(trainer.apply([nothing, nothing, found], learning_rate=1), expected["weir.loss"])
    assert_near(trainer.weights["w"], w - expected["w"])
    with pytest.raises(ValueError, match="axis 1 of the target has size 5, but must have size 6"):
        trainer.gradients(x, labels[:, :5])["w"].wait()


def test_half_weights_are_kept_in_f32():
    ports = [port("x", ["n", 2], np.float16)], [port("y", ["n", 2], np.float16)]
    model = model_of([node("Mul", ["x", "w"], ["y"])], *ports, {"w": np.float16([1, 2])})
    trainer = weir.Trainer(model, loss="output")
    for _ in range(64):  # Alone, each step is too small for f16.
        trainer.step(np.float16([[2, 2]]), learning_rate=2**-14)
    np.testing.assert_array_equal(trainer.weights["w"], np.float32([1, 2]) - 2**-8, strict=True)
    trainer.export("half.onnx")
    assert weir.compile("half.onnx").run([[1, 1]])[0].tolist() == [[1 - 2**-8, 2 - 2**-8]]


def test_weights_are_swapped_without_a_compile(tmp_path):
    trainer, x = weir.Trainer(network(), cache=tmp_path / "own"), noise(2, 3)
    trainer.predict(x)
    compiled = [*(tmp_path / "own").rglob("*")]
    others = {name: abs(noise(*w.shape)) for name, w in first_weights().items()}
    weir.save_checkpoint("others.safetensors", others).result()
    weir.load_checkpoint("others.safetensors", into=trainer.weights)
    trainer.weights["fc2.bias"].assign([1, 2, 3])
    assert_near(trainer.predict(x)[0], forward(others | {"fc2.bias": [1, 2, 3]}, x))
    assert compiled and [*(tmp_path / "own").rglob("*")] == compiled


# ---- Threads ------------------------------------------------------------------------------------


def train_on_threads(shards, delays, threads):
    trainer = weir.Trainer(network(dropout=delays and 0.25), optimizer=ADAM, threads=threads)
    parts = [None] * len(shards[0])
    barrier = threading.Barrier(len(parts), lambda: trainer.apply(parts, learning_rate=0.05), 60)

    def work(replica):
        for step in shards:
            time.sleep(delays[replica] if delays else 0)
            parts[replica] = trainer.gradients(*step[replica], replica=replica)
            barrier.wait()

    workers = [threading.Thread(target=work, args=(i,)) for i in range(len(parts))]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert trainer.steps == len(shards)
    return trainer


def test_threads_with_batches_of_their_own():
    shards = [[batch(10 * step + i, 3 + i) for i in range(5)] for step in range(6)]
    reference = Reference(ADAM)
    for step in shards:
        reference.step(step, 0.05)
    assert_near(train_on_threads(shards, None, 0).weights, reference.w)
    delays = [0.001 * i for i in range(5)]
    first, second = train_on_threads(shards, delays, 1), train_on_threads(shards, delays[::-1], 3)
    assert bits(first.state) == bits(second.state)


def test_gradients_are_combined_while_another_backward_pass_goes_on():
    may_finish = threading.Event()

    @weir.operator("test", "Held")
    def held(x):
        return x

    held.gradient(lambda x, y, dy: dy if x[0] < 3 or may_finish.wait(60) else dy * np.nan)
    nodes = [node("Mul", ["x", "w"], ["h"]), node("Held", ["h"], ["y"], domain="test")]
    model = model_of(nodes, [port("x", [2])], [port("y", [2])], {"w": np.float32([1, 1])})
    trainer = weir.Trainer(model, loss="output")
    parts = [trainer.gradients([i, i], replica=i) for i in range(4)]
    trainer.apply(parts, learning_rate=1)
    try:
        parts[0]["w"].wait(30)  # for the run that combines it, too
        with pytest.raises(TimeoutError):
            parts[3]["w"].wait(0)
    finally:
        may_finish.set()
    assert_near(trainer.weights["w"], 1 - 1.5 / 2)


def test_a_step_is_its_two_halves_even_through_arrays():
    whole, halves = (weir.Trainer(network(dropout=0.25), optimizer=ADAM) for _ in range(2))
    for seed in range(3):
        loss = whole.step(*batch(seed), learning_rate=0.1)
        arrays = weir.fetch(halves.gradients(*batch(seed)))
        assert_near(halves.apply(arrays, learning_rate=0.1), float(loss))
    assert_near(halves.state, weir.fetch(whole.state))


# ---- Mistakes -----------------------------------------------------------------------------------


@pytest.mark.parametrize("label", [3, -1])
def test_a_failed_step_changes_nothing(label):
    trainer, (x, labels) = weir.Trainer(network()), batch(0)
    before = bits(trainer.state)
    loss = trainer.step(x, [*labels[:5].tolist(), label], learning_rate=0.1)
    for read in lambda: float(loss), lambda: trainer.steps, lambda: trainer.export("m.onnx"):
        with pytest.raises(weir.OutOfRangeError):
            read()
    trainer.recover()
    assert bits(trainer.state) == before
    follow(trainer, Reference(weir.SGD()), [batch(1)])


def test_a_wrong_call_is_refused_at_once():
    trainer, (x, labels) = weir.Trainer(network()), batch(0)
    for arrays, named, words in [
        ((x,), {}, "'target' is missing"),
        ((x, labels, x), {}, "too many"),
        ((x, labels), {"x": x}, "'x' is given twice"),
        ((x,), {"label": labels}, "'label' is unknown"),
        ((x, labels[:4]), {}, r"int64\[4\], but must be target: int64\[n\], with n = 6"),
        ((x.astype(float), labels), {}, r"float64\[6, 3\], but must be x: float32\[n, 3\]"),
        ((x, labels), {"learning_rate": np.nan}, "the learning rate is nan"),
    ]:
        with pytest.raises(weir.InvalidArgumentError, match=words):
            trainer.step(*arrays, **{"learning_rate": 1} | named)
    with pytest.raises(weir.InvalidArgumentError, match="one or more lists of 9"):
        trainer.apply([], learning_rate=1)
    assert trainer.steps == 0
    with pytest.raises(ValueError, match="at least 2 values for each channel to train, but has 1"):
        float(trainer.step(x[:1], labels[:1], learning_rate=1))


def test_a_pattern_that_matches_nothing_is_shown_both_ends_of_the_weights():
    weights = {f"w{i}": noise(3, 3) for i in range(10)}
    nodes = [node("MatMul", [f"h{i}", f"w{i}"], [f"h{i + 1}"]) for i in range(10)]
    model = model_of(nodes, [port("h0", ["n", 3])], [port("h10", ["n", 3])], weights)
    listed = '"w0", "w1", "w2", "w3", ..., "w6", "w7", "w8", "w9"'
    with pytest.raises(weir.InvalidArgumentError) as refusal:
        weir.Trainer(model, trainable="head.*")
    assert f"; it has {listed}" in str(refusal.value)


@pytest.mark.parametrize(
    ("model", "options", "words"),
    [
        (None, {"trainable": "conv*"}, 'matches "conv\\*"; it has "fc1.weight", .*, "fc2.bias"'),
        (None, {"trainable": []}, "trainable is empty"),
        (None, {"loss": "hinge"}, "one of"),
        (None, {"output": "z"}, 'no output named "z"'),
        (None, {"class_axis": 2}, "axis 2"),
        (None, {"dims": {"m": 1}}, 'no size named "m"'),
        (None, {"clip_norm": 0}, "more than 0"),
        (None, {"optimizer": weir.SGD(nesterov=True)}, "needs a momentum"),
        (None, {"optimizer": weir.AdamW((0.9, 1))}, "beta2 is 1"),
        (None, {"loss": lambda outputs: outputs[0]}, r"f32\[n, 3\], but must be a float scalar"),
        (None, {"loss": lambda outputs: weir.stop_gradient(outputs[0].sum())}, "depends on none"),
        (None, {"weights": {"fc2.bias": noise(3)}}, "already has a value"),
        (LINEAR, {}, "no weights to train"),
        (LINEAR, {"trainable": "w"}, "constants have no names"),
        (LINEAR, {"weights": {"w": noise(2, 2)}}, "f32\\[2, 2\\]"),
        (LINEAR, {"weights": {"w": noise(3, 2), "v": noise(1)}}, 'no input named "v"'),
        (LINEAR, {"weights": {"w": [[1]]}}, "which is i64"),
    ],
)
def test_wrong_options(model, options, words):
    with pytest.raises(weir.InvalidArgumentError, match=words):
        weir.Trainer(model or network(), **options)


def test_a_loss_function_may_raise_or_keep_its_values():
    kept = []

    def loss(outputs):
        kept.append(outputs[0])
        raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        weir.Trainer(network(), loss=loss)
    with pytest.raises(weir.Error):
        kept[0] + 1


def test_custom_operators_need_a_gradient():
    @weir.operator("test", "TrainedCube")
    def cube(x):
        return x**3

    nodes = [
        node("Mul", ["x", "w"], ["h"]),
        node("TrainedCube", ["h"], ["y"], "mine", domain="test"),
    ]
    model = model_of(nodes, [port("x", [2])], [port("y", [2])], {"w": np.float32([1, 2])})
    with pytest.raises(weir.UnsupportedError, match=r'(?s)gradient.*node "mine" \(TrainedCube'):
        weir.Trainer(model, loss="output")
    cube.gradient(lambda x, y, dy: 3 * x**2 * dy)
    assert_near(weir.Trainer(model, loss="output").gradients([2, 1])["w"], [12, 6])
