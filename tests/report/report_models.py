"""Small models with the features that a report has to draw."""

import onnx.parser
from onnx import helper

from command import noise, port, save_model

NESTED = """<ir_version: 10, opset_import: ["": 18]>
nested (float[batch, 8] x, float[8, 8] w) => (float[batch, 8] y) {
  trips = Constant<value = int64 {5}>()
  [start] s = Relu(x)
  [refine] r = Loop(trips, , s) <body = body (int64 i, bool go, float[batch, 8] state)
      => (bool more, float[batch, 8] next) {
    [mix] mixed = MatMul(state, w)
    [total] total = ReduceSum<keepdims = 0>(mixed)
    zero = Constant<value = float {0}>()
    [is_positive] positive = Greater(total, zero)
    [choose] next = If(positive) <
      then_branch = yes () => (float[batch, 8] a) {
        [polish] a = Loop(trips, , mixed) <body = inner (int64 j, bool on, float[batch, 8] h)
            => (bool still, float[batch, 8] h2) {
          [innermost] t = Tanh(h)
          [skip] h2 = Add(t, s)
          still = Identity(on)
        }>
      },
      else_branch = no () => (float[batch, 8] b) {
        [flip] n = Neg(mixed)
        [squash] b = Sigmoid(n)
      }>
    more = Identity(go)
  }>
  [finish] y = Softmax(r)
}"""


class Builder:
    def __init__(self):
        self.nodes, self.weights = [], {}

    def op(self, kind, name, *inputs, **attributes):
        self.nodes.append(helper.make_node(kind, inputs, [f"{name}:0"], name, **attributes))
        return f"{name}:0"

    def weight(self, *shape):
        name = f"w{len(self.weights)}"
        self.weights[name] = 0.05 * noise(*shape, seed=len(self.weights))
        return name

    def save(self, path, input_shape, output, output_shape):
        ports = [port("x", input_shape)], [port(output, output_shape)]
        save_model(self.nodes, *ports, self.weights, path)


def save_residual(path):
    """A stem and four residual blocks, named as TorchScript names them."""
    b = Builder()

    def conv(scope, x, channels):
        return b.op("Conv", f"{scope}/Conv", x, b.weight(16, channels, 3, 3), pads=[1] * 4)

    x = b.op("Sigmoid", "/stem/Sigmoid", conv("/stem", "x", 3))
    for i in range(4):
        scope = f"/layers/layers.{i}"
        y = b.op("Relu", f"{scope}/Relu", conv(f"{scope}/conv1", x, 16))
        y = b.op("Add", f"{scope}/Add", conv(f"{scope}/conv2", y, 16), x)
        x = b.op("Relu", f"{scope}/Relu_1", y)
    x = b.op("GlobalAveragePool", "/pool", x)
    b.save(path, ["batch", 3, 32, 32], x, ["batch", 16, 1, 1])


def save_transformer(path):
    """Three layers whose names say nothing of their structure."""
    b = Builder()

    def op(kind, *inputs, **attributes):
        return b.op(kind, f"node_{kind}_{len(b.nodes)}", *inputs, **attributes)

    shape, x = op("Shape", "x"), "x"
    for _ in range(3):
        y = op("LayerNormalization", x, b.weight(32))
        query, key, value = (op("MatMul", y, b.weight(32, 32)) for _ in range(3))
        scores = op("Softmax", op("MatMul", query, op("Transpose", key, perm=[0, 2, 1])))
        x = op("Add", op("Reshape", op("MatMul", scores, value), shape), x)
    b.save(path, ["batch", "seq", 32], x, ["batch", "seq", 32])


def save_nested(path):
    """A loop in a branch in a loop."""
    onnx.save(onnx.parser.parse_model(NESTED), path)


def save_named(path, names):
    """Gives each name, which is bytes, to a node, a tensor and a piece of metadata."""
    stand_ins = [f"{i}".rjust(len(name), "@") for i, name in enumerate(names)]
    nodes, x = [], "x"
    for name in stand_ins:
        nodes.append(helper.make_node("MatMul", [x, "w"], [name], name))
        x = name
    shape = [stand_ins[0], 4]
    graph = helper.make_graph(nodes, x, [port("x", shape), port("w", [4, 4])], [port(x, shape)])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    helper.set_model_props(model, {name: name for name in stand_ins})
    data = model.SerializeToString()
    for stand_in, name in sorted(zip(stand_ins, names, strict=True), key=lambda p: -len(p[0])):
        data = data.replace(stand_in.encode(), name)  # protobuf would refuse what is not UTF-8
    path.write_bytes(data)


def save_blocked(path):
    b = Builder()
    x = b.op("Frobnicate", "odd_one", b.op("Relu", "first", "x"))
    b.save(path, [4], b.op("Tanh", "last", x), [4])
