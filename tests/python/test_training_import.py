"""Which of an ONNX model's tensors are trained, and its layers in training mode."""

import numpy as np
import onnx
import pytest
from onnx import helper

import weir
from small_network import KEPT, assert_near, graph_of, model_of, node, noise, port

ONES = np.ones(4, np.float32)


def test_only_parameters_are_trained_unless_named():
    angles = np.arange(4)[:, None] * 100.0 ** -np.arange(4)
    parameters = {"w": noise(4, 4), "learned_places": noise(4, 4), "gain": ONES}
    parameters |= {"column": noise(4, 1), "one_bias": noise(1)}
    others = {"half": np.float32(0.5), "one": ONES[:1], "sines": np.sin(angles, dtype=np.float32)}
    others |= {"mask": np.triu(np.full((4, 4), -1e4, np.float32), 1), "frequencies": ONES}
    others |= {"pixel_mean": noise(4), "exponents": ONES, "order": np.arange(4)}
    others |= {"window": np.float32([0, 0, -100, -100])}
    steps = [("Sub", "pixel_mean"), ("MatMul", "w"), ("Mul", "half"), ("Add", "one")]
    steps += [("Add", "sines"), ("Add", "learned_places"), ("Add", "mask"), ("Mul", "gain")]
    steps += [("Pow", "exponents"), ("Gather", "order"), ("Add", "sin"), ("Add", "cos")]
    steps += [("Add", "window"), ("MatMul", "column"), ("Add", "one_bias")]
    nodes = [node("Mul", ["x0", "frequencies"], ["a"]), node("Sin", ["a"], ["sin"])]
    nodes += [node("Cos", ["a"], ["cos"])]
    nodes += [node(op, [f"x{i}", name], [f"x{i + 1}"]) for i, (op, name) in enumerate(steps)]
    ports = [port("x0", [4, 4])], [port(f"x{len(steps)}", [4, 1])]
    model = model_of(nodes, *ports, parameters | others)
    assert [*weir.Trainer(model).weights] == [*parameters]
    assert [*weir.Trainer(model, trainable=["sines", "half", "*a*"]).weights] == [
        *("learned_places", "gain", "one_bias", "half", "sines")
    ]
    with pytest.raises(ValueError, match='cannot train "order", which is i64'):
        weir.Trainer(model, trainable="order")


def scaled_by_own(name, value):
    nodes = [node("Mul", ["x", "outer"], [f"{name}_h"]), node("Mul", [f"{name}_h", "w"], [name])]
    return graph_of(nodes, [], [port(name, [4])], {"w": ONES * value})


def test_weights_inside_and_around_subgraphs():
    branch = node(
        "If", ["flag"], ["y"], then_branch=scaled_by_own("a", 2), else_branch=scaled_by_own("b", 3)
    )
    ports = [port("x", [4]), port("flag", [], bool)], [port("y", [4])]
    trainer = weir.Trainer(model_of([branch], *ports, {"outer": ONES * 5}), loss="output")
    outer, *inner = trainer.weights
    otherwise, then = sorted(inner, key=lambda name: -trainer.weights[name].numpy()[0])
    trainer.step(ONES * 4, True, learning_rate=0.25)
    assert_near(trainer.weights, {outer: 4.5, then: 0.75, otherwise: 3})
    trainer.export("m.onnx")
    program = weir.compile("m.onnx")
    assert [program.run(ONES, flag)[0][0] for flag in (True, False)] == [4.5 * 0.75, 4.5 * 3]


def norm(x, y, names="s b m v"):
    return node("BatchNormalization", [x, *names.split()], [y], momentum=KEPT, epsilon=0.0)


NORM_PORTS = [port("x", ["n", 4])], [port("y", ["n", 4])]
NORM_WEIGHTS = {"s": ONES * 2, "b": ONES * 3, "m": ONES * 0, "v": ONES}


def test_a_norm_in_a_function_that_is_called_twice_moves_twice():
    names = ["x", *NORM_WEIGHTS]
    function = helper.make_function(
        "test", "F", names, ["y"], [norm("x", "y")], [helper.make_opsetid("", 17)]
    )
    calls = [node("F", [x, *NORM_WEIGHTS], [y], domain="test") for x, y in ("xh", "hy")]
    trainer = weir.Trainer(
        model_of(calls, *NORM_PORTS, NORM_WEIGHTS, functions=[function]), loss="output"
    )
    x = noise(5, 4)
    trainer.step(x, learning_rate=0)
    mean = KEPT * (1 - KEPT) * x.mean(0) + (1 - KEPT) * 3
    variance = KEPT * (KEPT + (1 - KEPT) * x.var(0, ddof=1)) + (1 - KEPT) * 4 * 5 / 4
    assert_near(trainer.weights, NORM_WEIGHTS | {"m": mean, "v": variance})


def test_a_norm_without_stored_statistics_always_follows_its_batch():
    nodes = [
        node("Constant", [], ["m"], value_floats=[1.0] * 4),
        node("BatchNormalization", [*"xsbmm"], ["y", "", ""], training_mode=1, epsilon=0.0),
    ]
    trainer = weir.Trainer(model_of(nodes, *NORM_PORTS, {"s": ONES * 2, "b": ONES}))
    x = noise(5, 4)
    assert_near(trainer.predict(x)[0], (x - x.mean(0)) / x.std(0) * 2 + 1)


def test_tensors_that_pytorch_merged_learn_apart():
    nodes = [node("Identity", ["s"], ["v"]), node("Identity", ["b"], ["m"]), norm("x", "y")]
    model = model_of(nodes, *NORM_PORTS, {"s": ONES, "b": ONES * 0}, producer_name="pytorch")
    trainer, x = weir.Trainer(model, loss="output"), noise(5, 4)
    trainer.step(x, learning_rate=4)
    expected = {
        "s": 1,
        "b": -1,
        "m": (1 - KEPT) * x.mean(0),
        "v": KEPT + (1 - KEPT) * x.var(0, ddof=1),
    }
    trainer.export("m.onnx")
    onnx.checker.check_model("m.onnx")
    stored = {t.name: onnx.numpy_helper.to_array(t) for t in onnx.load("m.onnx").graph.initializer}
    assert stored.keys() == expected.keys()
    assert_near(stored, expected)


@pytest.mark.parametrize(
    ("nodes", "words"),
    [
        ([norm("x", "y", "s b m s")], '"s" is both a weight and a batch norm\'s statistic'),
        ([norm("x", "y", "s b v v")], '"v" stands for several statistics'),
        ([norm("x", "h"), norm("h", "y", "s b m v2")], '"m" stands for several statistics'),
    ],
)
def test_merged_statistics_are_refused(nodes, words):
    with pytest.raises(weir.UnsupportedError, match=words):
        weir.Trainer(model_of(nodes, *NORM_PORTS, NORM_WEIGHTS | {"v2": ONES}))


def loop_over(nodes, shape, weights):
    """Gives the sum of the body's `y` over `count` iterations."""
    scalars = [port("i", [], np.int64), port("go", [], bool)]
    nodes = [*nodes, node("Add", ["total", "y"], ["more"]), node("Identity", ["go"], ["on"])]
    body = graph_of(
        nodes, [*scalars, port("total", shape)], [port("on", [], bool), port("more", shape)], {}
    )
    outer = [
        node("Sub", ["x", "x"], ["zeros"]),
        node("Loop", ["count", "", "zeros"], ["sum"], body=body),
    ]
    inputs = [port("x", shape), port("count", [], np.int64)]
    return model_of(outer, inputs, [port("sum", shape)], weights)


def test_a_norm_in_a_loop_trains_only_outside_training_mode():
    model = loop_over([norm("x", "y")], [2, 4], NORM_WEIGHTS)
    with pytest.raises(weir.UnsupportedError, match="inside a branch or loop"):
        weir.Trainer(model, loss="output")
    trainer = weir.Trainer(model, loss="output", training_mode=False)
    assert_near(trainer.gradients(np.ones((2, 4), np.float32), 8)["b"], 2)


SIZE = 4096
MANY = np.ones(SIZE, np.float32)


@pytest.mark.parametrize("opset", [10, 17])
def test_dropout_follows_the_seed_the_step_and_the_replica(opset):
    dropout = (
        node("Dropout", ["h", "ratio"], ["y"])
        if opset > 11
        else node("Dropout", ["h"], ["y"], ratio=0.25)
    )
    nodes, weights = (
        [node("Mul", ["x", "w"], ["h"]), dropout],
        {"w": MANY, "ratio": np.float32(0.25)},
    )
    model = model_of(nodes, [port("x", [SIZE])], [port("y", [SIZE])], weights, opset)

    def mask(seed=0, steps=0, replica=0):
        trainer = weir.Trainer(model, loss="output", seed=seed)
        trainer.state["weir.steps"].assign(steps)
        found = weir.fetch(trainer.gradients(MANY, replica=replica))
        assert_near(found["w"].sum(), found["weir.loss"])  # Both passes drop the same elements.
        assert_near(np.unique(found["w"]) * SIZE, [0, 1 / 0.75])
        return found["w"] > 0

    first = mask()
    assert (mask() == first).all() and abs(first.mean() - 0.75) < 0.03
    for other in mask(seed=1), mask(steps=1), mask(replica=1):
        assert abs((other == first).mean() - (0.75**2 + 0.25**2)) < 0.03
    assert (weir.Trainer(model, loss="output").predict(MANY)[0] == 1).all()


def test_dropout_draws_anew_in_each_iteration():
    model = loop_over(
        [node("Mul", ["x", "w"], ["h"]), node("Dropout", ["h"], ["y"])], [SIZE], {"w": MANY}
    )
    trainer = weir.Trainer(model, loss="output")
    found = weir.fetch(trainer.gradients(MANY, 3))
    assert_near(found["w"].sum(), found["weir.loss"])
    times_kept = np.bincount((found["w"] * SIZE / 2).round().astype(int)) / SIZE
    np.testing.assert_allclose(times_kept, np.array([1, 3, 3, 1]) / 8, atol=0.03)
    np.testing.assert_array_equal(trainer.gradients(MANY, 3)["w"], found["w"])
