"""ONNX models of any number of nodes, in the shapes that tempt a compiler into quadratic work."""

from __future__ import annotations

import random
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from onnx import (
    FunctionProto,
    GraphProto,
    ModelProto,
    NodeProto,
    TensorProto,
    ValueInfoProto,
    helper,
    numpy_helper,
)

WIDTH = 8


class Graph:
    """A model in the making. Unless a shape says otherwise, values are f32[rows, WIDTH]."""

    def __init__(self, goal: int, symbolic: bool) -> None:
        self.goal, self.made = goal, 0
        self.rows: str | int = "rows" if symbolic else 4
        self.nodes: list[NodeProto] = []
        self.inputs: list[ValueInfoProto] = []
        self.constants: list[TensorProto] = []
        self.functions: list[FunctionProto] = []
        self.random, self.numbers = random.Random(0), np.random.default_rng(0)

    def has_room(self, reserve: int = 0) -> bool:
        return self.made + reserve < self.goal

    def input(self, *dims: str | int, dtype: int = TensorProto.FLOAT) -> str:
        name = f"x{len(self.inputs)}"
        self.inputs.append(helper.make_tensor_value_info(name, dtype, dims or [self.rows, WIDTH]))
        return name

    def constant(self, value: Any) -> str:
        name = f"c{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def weights(self, *shape: int) -> str:
        return self.constant(self.numbers.uniform(-0.3, 0.3, shape).astype(np.float32))

    def op(self, kind: str, *inputs: str, **attributes: Any) -> str:
        self.made += 1
        name = f"v{self.made}"
        self.nodes.append(helper.make_node(kind, inputs, [name], **attributes))
        return name

    def subgraph(self, build: Callable[[], Sequence[str]], *inputs: ValueInfoProto) -> GraphProto:
        outer, self.nodes = self.nodes, []
        outputs = [untyped(name) for name in build()]
        inner, self.nodes = self.nodes, outer
        return helper.make_graph(inner, "subgraph", inputs, outputs)


def untyped(name: str) -> ValueInfoProto:
    return helper.make_empty_tensor_value_info(name)


Shape = Callable[[Graph], list[str]]
SHAPES: dict[str, Shape] = {}


def shape(build: Shape) -> Shape:
    SHAPES[build.__name__] = build
    return build


def make_model(name: str, nodes: int, symbolic: bool) -> ModelProto:
    g = Graph(nodes, symbolic)
    outputs = [untyped(output) for output in SHAPES[name](g)]
    graph = helper.make_graph(g.nodes, name, g.inputs, outputs, g.constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


# ---- Deep ----------------------------------------------------------------------------------------


@shape
def elementwise_chain(g: Graph) -> list[str]:
    x = first = g.input()
    while g.has_room():
        x = g.op("Mul", g.op("Abs", g.op("Sub", g.op("Tanh", x), first)), g.weights(WIDTH))
    return [x]


@shape
def dense_chain(g: Graph) -> list[str]:
    x = g.input()
    while g.has_room():
        x = g.op("Relu", g.op("Add", g.op("MatMul", x, g.weights(WIDTH, WIDTH)), g.weights(WIDTH)))
    return [x]


@shape
def reversed_order(g: Graph) -> list[str]:
    outputs = dense_chain(g)
    g.nodes.reverse()
    return outputs


@shape
def residual_ladder(g: Graph) -> list[str]:
    x, scale = g.input(), g.weights(WIDTH)
    while g.has_room():
        y = g.op("MatMul", g.op("LayerNormalization", x, scale), g.weights(WIDTH, WIDTH))
        x = g.op("Add", x, g.op("Softmax", y))
    return [x]


@shape
def convolution_chain(g: Graph) -> list[str]:
    x = g.input(1, 4, g.rows, 6)
    while g.has_room():
        y = g.op("Sigmoid", g.op("Conv", x, g.weights(4, 4, 3, 3), pads=[1] * 4))
        x = g.op("Mean", x, g.op("MaxPool", y, kernel_shape=[3, 3], pads=[1] * 4))
    return [x]


@shape
def long_skips(g: Graph) -> list[str]:
    """As in a U-Net, everything made on the way down is needed on the way up."""
    x, w = g.input(), g.weights(WIDTH, WIDTH)
    skips: list[str] = []
    while g.has_room(len(skips)):
        x = g.op("Tanh", g.op("MatMul", x, w))
        skips.append(x)
    for skip in reversed(skips):
        x = g.op("Sub", skip, x)
    return [x]


@shape
def movement_chain(g: Graph) -> list[str]:
    x = g.input()
    split, merged, back = g.constant([0, 2, 4]), g.constant([0, WIDTH]), g.constant([-1])
    end, axis = g.constant([-(2**62)]), g.constant([1])
    while g.has_room():
        x = g.op("Reshape", g.op("Transpose", g.op("Reshape", x, split), perm=[0, 2, 1]), merged)
        x = g.op("Slice", x, back, end, axis, back)
    return [x]


@shape
def shape_arithmetic(g: Graph) -> list[str]:
    x, first, width, one = g.input(), g.constant([0]), g.constant([WIDTH]), g.constant([1])
    while g.has_room():
        rows = g.op("Gather", g.op("Shape", x), first)
        rows = g.op("Div", g.op("Mul", g.op("Sub", g.op("Add", rows, one), one), width), width)
        x = g.op("Tanh", g.op("Reshape", x, g.op("Concat", rows, width, axis=0)))
    return [x]


@shape
def growing_concat(g: Graph) -> list[str]:
    """As an unrolled decoder grows its cache."""
    x = cache = g.input()
    while g.has_room():
        x = g.op("Tanh", x)
        cache = g.op("Concat", cache, x, axis=0)
    return [cache]


@shape
def constant_chain(g: Graph) -> list[str]:
    """Each step of a long computation on constants is used, and is too large to fold at once."""
    x, c = g.input(g.rows, 300), g.weights(300)
    while g.has_room():
        c = g.op("Cos", c)
        x = g.op("Sub", c, x)
    return [x]


# ---- Wide ----------------------------------------------------------------------------------------


def branches(g: Graph) -> list[str]:
    x, results = g.input(), []
    while g.has_room():
        results.append(g.op("Relu", g.op("Mul", x, g.weights(WIDTH))))
    return results


@shape
def wide_sum(g: Graph) -> list[str]:
    return [g.op("Sum", *branches(g))]


@shape
def wide_concat(g: Graph) -> list[str]:
    return [g.op("Concat", *branches(g), axis=1)]


@shape
def many_outputs(g: Graph) -> list[str]:
    return branches(g)


@shape
def many_inputs(g: Graph) -> list[str]:
    x = g.input()
    while g.has_room():
        x = g.op("Sub", g.input(), x)
    return [x]


@shape
def many_sizes(g: Graph) -> list[str]:
    """Each input has a size of its own."""
    x = g.input(1, WIDTH)
    while g.has_room():
        rows = f"rows{g.made}" if isinstance(g.rows, str) else 1 + g.made
        x = g.op("Sub", g.op("ReduceMax", g.input(rows, WIDTH), axes=[0]), x)
    return [x]


@shape
def wide_split(g: Graph) -> list[str]:
    """As an unrolled recurrent network takes its sequence apart, and puts it together."""
    steps = [f"step{i}" for i in range(g.goal // 2)]
    x = g.op("Tanh", g.input(len(steps), g.rows, WIDTH))
    g.nodes.append(helper.make_node("Split", [x], steps))
    states, w = [steps[0]], g.weights(WIDTH, WIDTH)
    for step in steps[1:]:
        states.append(g.op("Add", g.op("MatMul", states[-1], w), step))
    return [g.op("Concat", *states, axis=0)]


@shape
def shared_weights(g: Graph) -> list[str]:
    x, w, results = g.input(), g.weights(WIDTH, WIDTH), []
    while g.has_room():
        results.append(g.op("MatMul", g.op("Add", x, g.weights(1)), w))
    return [g.op("Max", *results)]


@shape
def random_graph(g: Graph) -> list[str]:
    """Hardly any two of its kernels are alike, so most of the time is LLVM's."""
    values = [g.input()]
    unused: set[str] = set()
    while g.has_room():
        a, b = g.random.choice(values[-4:]), g.random.choice(values)
        kind = g.random.choice(["Add", "Sub", "Max", "Min", "Relu", "Neg", "MatMul", "Softmax"])
        operands = [a, b] if kind in ("Add", "Sub", "Max", "Min") else [a]
        if kind == "MatMul":
            operands.append(g.weights(WIDTH, WIDTH))
        values.append(g.op(kind, *operands))
        unused.difference_update(operands)
        unused.add(values[-1])
    return [g.op("Max", *(value for value in values if value in unused))]


# ---- Control, and sizes that depend on data ------------------------------------------------------


@shape
def many_ifs(g: Graph) -> list[str]:
    x, zero = g.input(), g.constant(np.float32(0))

    def branch(kind: str, value: str) -> GraphProto:
        return g.subgraph(lambda: [g.op(kind, value)])

    while g.has_room():
        positive = g.op("Greater", g.op("ReduceSum", x, keepdims=0), zero)
        x = g.op("If", positive, then_branch=branch("Neg", x), else_branch=branch("Tanh", x))
    return [x]


@shape
def many_loops(g: Graph) -> list[str]:
    x, trips = g.input(), g.constant(2)

    def body(name: str) -> GraphProto:
        return g.subgraph(
            lambda: [g.op("Identity", f"go_{name}"), g.op("Tanh", f"state_{name}")],
            helper.make_tensor_value_info(f"i_{name}", TensorProto.INT64, []),
            helper.make_tensor_value_info(f"go_{name}", TensorProto.BOOL, []),
            helper.make_tensor_value_info(f"state_{name}", TensorProto.FLOAT, [g.rows, WIDTH]),
        )

    while g.has_room():
        x = g.op("Loop", trips, "", x, body=body(x))
    return [x]


@shape
def sizes_from_data(g: Graph) -> list[str]:
    x, zero = g.input(), g.constant(np.float32(0))
    while g.has_room():
        places = g.op("Cast", g.op("NonZero", g.op("Greater", x, zero)), to=TensorProto.FLOAT)
        x = g.op("Sin", g.op("Add", x, g.op("ReduceSum", places)))
    return [x]


@shape
def shrinking_rows(g: Graph) -> list[str]:
    """Each size that depends on data is bounded by the one before."""
    x, low = g.input(), g.constant(np.float32(-0.9))
    while g.has_room():
        keep = g.op("Greater", g.op("ReduceMax", x, axes=[1], keepdims=0), low)
        x = g.op("Tanh", g.op("Compress", x, keep, axis=0))
    return [x]
