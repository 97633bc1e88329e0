"""The arithmetic of an ONNX node besides its multiply-adds, from the operator's definition.

Each operation on one element counts once, and a reduction counts each element that it takes.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import onnx
from onnx import helper

Shape = tuple[int, ...]


class Use(NamedTuple):
    """A node in a run. An input that is left out has no shape."""

    inputs: list[Shape | None]
    scalars: list[float | None]  # the inputs that are one stored number
    output: Shape
    attributes: dict[str, Any]

    @property
    def taken(self) -> int:
        return math.prod(self.inputs[0] or ())

    @property
    def given(self) -> int:
        return math.prod(self.output)

    def has(self, index: int) -> bool:
        return index < len(self.inputs) and self.inputs[index] is not None

    def rows(self, axis: int) -> int:
        return math.prod(self.output[:axis])


def _gemm(u: Use) -> int:
    is_scaled = u.attributes.get("alpha", 1) != 1
    return u.given * (u.has(2) + bool(is_scaled))


def _layer_norm(u: Use) -> int:
    """Each element: a sum, x - mean, its square, their sum, and then two factors and the bias.
    Each row: two divisions by its length, + epsilon, the root and its reciprocal."""
    return u.given * (6 + u.has(2)) + 5 * u.rows(u.attributes.get("axis", -1))


def _softmax(u: Use) -> int:
    """The maximum, x - that, exp, the sum, and the product with its reciprocal."""
    return 5 * u.given + u.given // u.output[int(u.attributes.get("axis", -1))]


def _window(u: Use) -> int:
    return u.given * math.prod(map(int, u.attributes["kernel_shape"]))


_ONCE = """Abs Add And Cos Div Equal Erf Exp Floor Greater GreaterOrEqual Less LessOrEqual Log
    Mul Neg Not Or Reciprocal Relu Sigmoid Sin Sqrt Sub Tanh Where Xor"""
_NEVER = """Concat Expand Flatten Gather Identity MatMul Einsum Pad Reshape Slice Split Squeeze Tile
    Transpose Unsqueeze"""

FORMULAS: dict[str, Callable[[Use], int]] = {
    **dict.fromkeys(_ONCE.split(), lambda u: u.given),
    **dict.fromkeys(_NEVER.split(), lambda _: 0),
    **dict.fromkeys(["Max", "Min", "Sum"], lambda u: u.given * (len(u.inputs) - 1)),
    **dict.fromkeys(["Conv", "ConvTranspose"], lambda u: u.given * u.has(2)),
    **dict.fromkeys(["ReduceMax", "ReduceMin", "ReduceSum", "GlobalMaxPool"], lambda u: u.taken),
    **dict.fromkeys(["ReduceMean", "GlobalAveragePool"], lambda u: u.taken + u.given),
    "AveragePool": lambda u: _window(u) + u.given,
    "BatchNormalization": lambda u: 2 * u.given,  # Its statistics are one scale and one shift.
    "Clip": lambda u: u.given * (u.has(1) + u.has(2)),
    "Gemm": _gemm,
    "HardSigmoid": lambda u: 4 * u.given,  # max(0, min(1, a * x + b))
    "HardSwish": lambda u: 5 * u.given,
    "IsNaN": lambda u: 2 * u.given,  # not x == x
    "LayerNormalization": _layer_norm,
    "LeakyRelu": lambda u: 3 * u.given,  # a * x if x < 0 else x
    "MaxPool": _window,
    "Pow": lambda u: u.given * (2 if u.scalars[1] == 3 else 1),  # x * x * x
    "Softmax": _softmax,
}


def other_arithmetic(
    node: onnx.NodeProto, shapes: Mapping[str, Shape], scalars: Mapping[str, float]
) -> int:
    attributes = {a.name: helper.get_attribute_value(a) for a in node.attribute}
    inputs = [shapes.get(name) for name in node.input]
    use = Use(
        inputs, [scalars.get(name) for name in node.input], shapes[node.output[0]], attributes
    )
    return FORMULAS[node.op_type](use)
