"""A small network as an ONNX model, and its training in NumPy, by finite differences in f64."""

import numpy as np
from onnx import helper, numpy_helper

node = helper.make_node
EPSILON, KEPT = 1e-3, 0.75  # of its batch norm
STATISTICS = "norm.mean", "norm.variance"


def noise(*shape, seed=0, dtype=np.float32):
    return np.random.default_rng(seed).normal(size=shape).astype(dtype)


def port(name, shape, dtype=np.float32):
    return helper.make_tensor_value_info(
        name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape
    )


def graph_of(nodes, inputs, outputs, weights):
    tensors = [numpy_helper.from_array(np.asarray(x), name) for name, x in weights.items()]
    return helper.make_graph(nodes, "test", inputs, outputs, tensors)


def model_of(nodes, inputs, outputs, weights, opset=17, **fields):
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("test", 1)]
    graph = graph_of(nodes, inputs, outputs, weights)
    return helper.make_model(graph, opset_imports=opsets, ir_version=8, **fields)


def first_weights():
    """Multiples of 1/8 that depend on no generator, since a stored checkpoint comes from them."""
    shapes = {"fc1.weight": (3, 4), "norm.scale": (4,), "norm.bias": (4,), "norm.mean": (4,)}
    shapes |= {"norm.variance": (4,), "fc2.weight": (4, 3), "fc2.bias": (3,)}
    weights = {
        name: ((np.arange(np.prod(shape)) * 5 + 3 * i) % 13 - 6.5).reshape(shape) / 4
        for i, (name, shape) in enumerate(shapes.items())
    }
    weights["norm.variance"] = abs(weights["norm.variance"])
    return {name: x.astype(np.float32) for name, x in weights.items()}


def network(*, exported_training=False, tail="Identity", dropout=None, weights=None):
    weights = weights or first_weights()
    dtype = weights["fc1.weight"].dtype
    operands = ["h", "norm.scale", "norm.bias", *STATISTICS]
    results = ["n", "next_mean", "next_variance"] if exported_training else ["n"]
    attributes = {"epsilon": EPSILON, "momentum": KEPT, "training_mode": int(exported_training)}
    nodes = [
        node("MatMul", ["x", "fc1.weight"], ["h"]),
        node("BatchNormalization", operands, results, **attributes),
        node("Tanh", ["n"], ["t"]),
        node("Dropout", ["t", "ratio"], ["d"]) if dropout else node("Identity", ["t"], ["d"]),
        node("Gemm", ["d", "fc2.weight", "fc2.bias"], ["scores"]),
        node(tail, ["scores"], ["y"]),
    ]
    weights = weights | ({"ratio": np.float32(dropout)} if dropout else {})
    return model_of(nodes, [port("x", ["n", 3], dtype)], [port("y", ["n", 3], dtype)], weights)


def batch(seed, count=6):
    return noise(count, 3, seed=seed), np.random.default_rng(seed).integers(3, size=count)


def forward(w, x, follows_batch=False):
    h = x @ w["fc1.weight"]
    mean, variance = (h.mean(0), h.var(0)) if follows_batch else (w[name] for name in STATISTICS)
    normal = (h - mean) / np.sqrt(variance + EPSILON) * w["norm.scale"] + w["norm.bias"]
    return np.tanh(normal) @ w["fc2.weight"] + w["fc2.bias"]


def cross_entropy(y, labels):
    logs = y - np.log(np.exp(y).sum(-1, keepdims=True))
    counts = labels != -100
    return -np.take_along_axis(logs[counts], labels[counts, None], -1).mean()


def slopes(function, w, names):
    found = {name: np.zeros(w[name].shape) for name in names}
    for name, slope in found.items():
        for place in np.ndindex(slope.shape):
            nudge = np.zeros(slope.shape)
            nudge[place] = 1e-6
            up, down = (function(w | {name: w[name] + sign * nudge}) for sign in (1, -1))
            slope[place] = (up - down) / 2e-6
    return found


class Reference:
    """Follows the pseudocode in the manuals of torch.optim.SGD and AdamW."""

    def __init__(self, optimizer, loss=cross_entropy, names=None, follows_batch=True, clip=np.inf):
        self.w = {name: x.astype(np.float64) for name, x in first_weights().items()}
        self.names = names or [name for name in self.w if name not in STATISTICS]
        self.optimizer, self.loss, self.follows_batch, self.clip = (
            optimizer,
            loss,
            follows_batch,
            clip,
        )
        self.first, self.second, self.steps = {}, {}, 0

    def findings(self, x, target):
        def loss(w):
            return self.loss(forward(w, x, self.follows_batch), target)

        found = {"weir.loss": loss(self.w)} | slopes(loss, self.w, self.names)
        h = x @ self.w["fc1.weight"]
        for name, value in zip(STATISTICS, (h.mean(0), h.var(0, ddof=1)), strict=True):
            if self.follows_batch:
                found[name] = KEPT * self.w[name] + (1 - KEPT) * value
        return found

    def step(self, batches, rate):
        parts, sizes = [self.findings(*each) for each in batches], [len(x) for x, _ in batches]
        mean = {name: np.average([p[name] for p in parts], 0, sizes) for name in parts[0]}
        norm = np.sqrt(sum((mean[name] ** 2).sum() for name in self.names))
        self.steps += 1
        for name in self.names:
            self.w[name] = self.moved(name, mean[name] * min(1, self.clip / (norm + 1e-6)), rate)
        self.w |= {name: mean[name] for name in STATISTICS if name in mean}
        return mean["weir.loss"]

    def moved(self, name, g, rate):
        o, w = self.optimizer, self.w[name]
        if hasattr(o, "betas"):
            m = self.first[name] = o.betas[0] * self.first.get(name, 0) + (1 - o.betas[0]) * g
            v = self.second[name] = o.betas[1] * self.second.get(name, 0) + (1 - o.betas[1]) * g**2
            m, v = m / (1 - o.betas[0] ** self.steps), v / (1 - o.betas[1] ** self.steps)
            return w - rate * o.weight_decay * w - rate * m / (np.sqrt(v) + o.epsilon)
        g = g + o.weight_decay * w
        b = self.first[name] = o.momentum * self.first.get(name, 0) + g
        return w - rate * (g + o.momentum * b if o.nesterov else b)


def assert_near(found, expected):
    if not hasattr(found, "keys"):
        found, expected = {"": found}, {"": expected}
    for name, x in found.items():
        np.testing.assert_allclose(np.asarray(x), expected[name], 1e-4, 1e-5, err_msg=name)


def bits(variables):
    return {name: np.asarray(x).tobytes() for name, x in variables.items()}
