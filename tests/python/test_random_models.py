"""Seeded small networks against ONNX Runtime with its optimiser off.

They are large enough for several cache blocks, Winograd and shared kernels to meet epilogues,
concats and transposes, which the evaluator is too slow to check.
"""

import random

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

import weir

CHANNELS = [1, 3, 8, 16, 24, 32, 33, 48, 64, 67, 96, 130]


class Network:
    def __init__(self, seed):
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.nodes, self.constants = [], []

    def pick(self, *choices):
        return self.random.choice(choices)

    def constant(self, array):
        name = f"c{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(array), name))
        return name

    def weights(self, *shape, fan_in=1):
        return self.constant(np.float32(self.numbers.standard_normal(shape) / fan_in**0.5))

    def op(self, kind, *inputs, **attributes):
        name = f"v{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [name], **attributes))
        return name

    def activate(self, x):
        kind = self.pick("Identity", "Relu", "Tanh", "HardSwish", "Swish")
        return self.op("Mul", x, self.op("Sigmoid", x)) if kind == "Swish" else self.op(kind, x)

    def conv(self, x, rank, channels, filters, groups=1, stride=1):
        taps = [self.pick(1, 3, 3, 3, 5)] * rank
        fan_in = channels // groups * taps[0] ** rank
        weights = self.weights(filters, channels // groups, *taps, fan_in=fan_in)
        geometry = {"group": groups, "strides": [stride] * rank, "pads": [taps[0] // 2] * 2 * rank}
        return self.op("Conv", x, weights, self.weights(filters), **geometry)

    def image_layer(self, x, rank, channels):
        """Returns the layer's result and its channels."""
        filters = self.pick(*CHANNELS)
        match self.pick("conv", "conv", "depthwise", "branches", "residual", "up", "softmax"):
            case "conv":
                y = self.conv(x, rank, channels, filters, stride=self.pick(1, 1, 2))
                return self.activate(y), filters
            case "depthwise":
                y = self.conv(x, rank, channels, channels, channels, self.pick(1, 2))
                return self.activate(y), channels
            case "branches":
                window = {"kernel_shape": [3] * rank, "pads": [1] * 2 * rank}
                pooled = self.op(self.pick("MaxPool", "AveragePool"), x, **window)
                y = self.activate(self.conv(x, rank, channels, filters))
                return self.op("Concat", y, pooled, axis=1), channels + filters
            case "residual":
                y = self.op("Add", x, self.conv(x, rank, channels, channels))
                return self.activate(y), channels
            case "up":
                weights = self.weights(channels, 9, *[self.pick(3, 4, 5)] * rank, fan_in=channels)
                geometry = {"strides": [2] * rank, "pads": [1] * 2 * rank}
                return self.activate(self.op("ConvTranspose", x, weights, **geometry)), 9
            case _:
                return self.op("Softmax", x, axis=self.pick(1, -1)), channels

    def dense(self, x, width, new_width):
        product = self.op("MatMul", x, self.weights(width, new_width, fan_in=width))
        return self.op("Add", product, self.weights(new_width))

    def transformer_layer(self, x, heads, depth):
        width, split = heads * depth, self.constant([0, 0, heads, depth])
        q, k, v = (
            self.op("Transpose", self.op("Reshape", self.dense(x, width, width), split), perm=perm)
            for perm in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
        )
        scores = self.op("MatMul", self.op("Mul", q, self.constant(np.float32(depth**-0.5))), k)
        mixed = self.op("MatMul", self.op("Softmax", scores), v)
        mixed = self.op("Transpose", mixed, perm=[0, 2, 1, 3])
        x = self.op("Add", x, self.op("Reshape", mixed, self.constant([0, 0, width])))
        hidden = self.pick(7, 100, 2500, 4100)
        y = self.dense(self.activate(self.dense(x, width, hidden)), hidden, width)
        return self.op("LayerNormalization", self.op("Add", x, y), self.weights(width))


def build(seed):
    """Returns a model and an input for it."""
    net, x = Network(seed), "x"
    if seed % 3:
        rank, channels = net.pick(1, 2, 2), net.pick(*CHANNELS)
        shape = [net.pick(1, 2), channels, *(net.pick(9, 14, 17, 28) for _ in range(rank))]
        names = ["batch", channels, *"hw"[:rank]]
        for _ in range(3):
            x, channels = net.image_layer(x, rank, channels)
    else:
        heads, depth = net.pick(1, 2, 3), net.pick(8, 20, 32, 64)
        shape = [net.pick(1, 2), net.pick(1, 7, 50, 197, 600), heads * depth]
        names = ["batch", "seq", heads * depth]
        x = net.transformer_layer(x, heads, depth)
    ports = (
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, names if seed % 2 else shape)],
        [helper.make_tensor_value_info(x, TensorProto.FLOAT, None)],
    )
    graph = helper.make_graph(net.nodes, "network", *ports, net.constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    return model.SerializeToString(), np.float32(net.numbers.standard_normal(shape))


@pytest.mark.parametrize("seed", range(48))
def test_matches_onnxruntime_with_the_same_bits_on_any_thread_count(seed):
    model, x = build(seed)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    (expected,) = onnxruntime.InferenceSession(model, options).run(None, {"x": x})

    (serial,), (parallel,) = (weir.compile(model, threads=n).run(x) for n in (1, 5))
    np.testing.assert_allclose(serial, expected, rtol=0, atol=3e-5 * np.abs(expected).max())
    assert serial.tobytes() == parallel.tobytes()
