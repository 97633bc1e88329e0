"""Computes one node with ONNX Runtime, and bounds how far another right answer may be from it.

Every element carries a bound, which is 0 while only exact operators have touched it. A node whose
result rounding could change by much, as when it floors a sum that is nearly whole, is rejected. So
no comparison needs a tolerance that would hide a fault.
"""

import itertools
from typing import NamedTuple

import numpy as np
import onnxruntime
from onnx import helper

MOST_ELEMENTS = 60_000
SINGLE = float(np.finfo(np.float32).eps)

# Nothing is rounded, and no result falls when an operand rises.
MONOTONE = """Identity Reshape Transpose Flatten Squeeze Unsqueeze Expand Tile Concat Split Slice
Pad Gather GatherElements GatherND Compress DepthToSpace SpaceToDepth Trilu ReverseSequence Where
Dropout CenterCropPad Relu Clip Max Min ReduceMax ReduceMin MaxPool GlobalMaxPool Floor Ceil Round
Sign Shape Size Constant ConstantOfShape EyeLike OneHot IsNaN IsInf"""
# Elementwise: exact; correctly rounded; and within some units of max(1, operands, result).
EXACT = "Neg Abs Less LessOrEqual Greater GreaterOrEqual"
ROUNDED = "Add Sub Mul Div Sqrt Cast CastLike"
APPROXIMATE = """Exp Log Pow Reciprocal Tanh Sigmoid Erf Sin Cos Tan Asin Acos Atan Sinh Cosh Asinh
Acosh Atanh Softplus Softsign Elu Selu Celu Gelu Mish HardSigmoid HardSwish LeakyRelu PRelu
DequantizeLinear"""
# Sums of products of the operands, with no negative coefficient.
LINEAR = """MatMul Gemm Einsum Conv ConvTranspose Sum Mean ReduceSum ReduceMean ReduceL1 CumSum
ReduceSumSquare AveragePool GlobalAveragePool Col2Im"""
# They jump at points that the ends of an interval do not reveal.
JUMPY = """Equal Mod NonZero Hardmax TopK Unique Shrink ThresholdedRelu Range QuantizeLinear
DynamicQuantizeLinear"""


class Rejected(Exception):
    """The node is not valid at these sizes, or its result is not well enough defined to check."""


class Known(NamedTuple):
    array: np.ndarray
    bound: np.ndarray  # float64

    @staticmethod
    def exactly(array):
        return Known(array, np.zeros(array.shape))

    def moved(self, direction):
        """To an end of its interval, or that fraction of the way."""
        if not self.bound.any():
            return self.array
        return np.asarray(self.array + direction * self.bound).astype(self.array.dtype)


def is_float(dtype):
    return np.dtype(dtype).kind == "f"


def onnx_type(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def make_model(graph, opset):
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)


def distance(a, b):
    """Equal infinities are no distance apart."""
    if a.shape != b.shape:
        raise Rejected
    return np.where(a == b, 0.0, np.abs(a.astype(np.float64) - b.astype(np.float64)))


def magnitude(array):
    return np.where(np.isfinite(array), np.abs(array.astype(np.float64)), 0.0)


def largest(array):
    return float(magnitude(array).max(initial=0))


def rounding(y):
    """Two units in the last place."""
    info = np.finfo(y.dtype)
    return 2 * (float(info.eps) * magnitude(y) + float(info.smallest_subnormal))


def session_options():
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.enable_cpu_mem_arena = options.enable_mem_pattern = False
    options.log_severity_level = 4
    return options


class Oracle:
    """A session for each node, since within one ONNX Runtime drops casts even with no optimiser."""

    def __init__(self, node, dtypes, opset, numbers):
        self.node, self.names, self.numbers = node, list(dtypes), numbers
        self.attributes = {a.name: helper.get_attribute_value(a) for a in node.attribute}
        inputs = [helper.make_tensor_value_info(n, onnx_type(t), None) for n, t in dtypes.items()]
        outputs = [helper.make_empty_tensor_value_info(name) for name in node.output]
        model = make_model(helper.make_graph([node], "node", inputs, outputs), opset)
        try:
            self.session = onnxruntime.InferenceSession(
                model.SerializeToString(), session_options(), enable_fallback=False
            )
        except Exception as error:
            raise Rejected from error

    def run(self, arrays):
        try:
            return self.session.run(
                None, dict(zip(self.names, map(np.asarray, arrays), strict=True))
            )
        except Exception as error:
            raise Rejected from error

    def compute(self, operands):
        results = self.run([x.array for x in operands])
        if any(y.size > MOST_ELEMENTS for y in results):
            raise Rejected
        with np.errstate(all="ignore"):
            known = list(map(Known, results, map(np.asarray, self.bounds(operands, results))))
        for y in known:
            require_checkable(y, any(np.isinf(x.array).any() for x in operands))
        return known

    def spread(self, results, trials):
        bounds = [np.zeros(y.shape) for y in results]
        for arrays in trials:
            moved = map(distance, self.run(arrays), results)
            bounds = list(map(np.maximum, bounds, moved))
        return bounds

    def bounds(self, operands, results):
        kind, y = self.node.op_type, results[0]
        inexact = [x.bound.any() for x in operands]
        if not any(is_float(a.dtype) for a in (y, *(x.array for x in operands))):
            return self.spread(results, [])
        if kind in JUMPY.split() or (kind.startswith("Cast") and y.dtype == bool):
            if any(inexact):
                raise Rejected
            return self.spread(results, [])
        if kind in ("ArgMax", "ArgMin"):
            return self.spread(results, self.closest_contest(operands[0]) if inexact[0] else [])
        if self.is_monotone():
            ends = ([x.moved(way) for x in operands] for way in (-1, 1) if any(inexact))
            return self.spread(results, ends)
        if kind in f"{EXACT} {ROUNDED} {APPROXIMATE}".split():
            return [self.elementwise_bound(operands, y, inexact)]
        if kind in LINEAR.split():
            return [self.linear_bound(operands, y)]
        return self.sampled_bounds(operands, results)

    def is_monotone(self):
        kind = self.node.op_type
        if kind.startswith("Scatter"):
            return self.attributes.get("reduction") not in (b"add", b"mul")
        return kind in MONOTONE.split() or self.attributes.get("mode") == b"nearest"

    def closest_contest(self, x):
        """Moves each winner toward losing, and all the rest toward winning."""
        way, axis = (1 if self.node.op_type == "ArgMax" else -1), self.attributes.get("axis", 0)
        wins = x.array * way == (x.array * way).max(axis, keepdims=True)
        if (wins.sum(axis) > 1).any():
            raise Rejected
        return [[x.moved(np.where(wins, -way, way))]]

    def elementwise_bound(self, operands, y, inexact):
        kind = self.node.op_type
        ways = itertools.product(*((-1, 1) if moves else (0,) for moves in inexact))
        corners = (list(map(Known.moved, operands, way)) for way in ways if any(way))
        (bound,) = self.spread([y], corners)
        if not is_float(y.dtype):
            return bound
        if kind in APPROXIMATE.split():
            scale = 1 + magnitude(y) + magnitude(operands[0].array)
            return bound + rounding(y) + 16 * SINGLE * scale
        if kind in ROUNDED.split() and any(inexact):
            return bound + rounding(y)
        return bound

    def linear_bound(self, operands, y):
        sizes = [
            Known(np.abs(x.array), x.bound) if is_float(x.array.dtype) else x for x in operands
        ]
        (total,) = self.run([x.array for x in sizes])
        (bound,) = self.spread([total], [[x.moved(1) for x in sizes]])
        x = operands[0].array
        terms = max(x.shape, default=1) if x.size == y.size else x.size / max(y.size, 1)
        scale = magnitude(total)
        if self.node.op_type == "Conv" and x.shape[1] >= 32:
            scale = largest(total)  # Winograd's error is relative to a patch, not to each result
        unit = min(SINGLE, float(np.finfo(y.dtype).eps))
        return bound + rounding(total) + (8 + terms / 4) * unit * scale

    def sampled_bounds(self, operands, results):
        """For the rest: many times the most that any result moves when the operands are shaken."""

        def shaken(x, position):
            if not is_float(x.array.dtype) or (position and self.node.op_type == "Resize"):
                return x.array
            bound = x.bound + 2 * SINGLE * magnitude(x.array)
            if self.node.op_type == "Loop":  # in a body, ONNX Runtime skips roundings to f16
                bound = np.maximum(bound, x.bound + rounding(x.array))
            return Known(x.array, bound).moved(self.numbers.uniform(-2, 2, bound.shape))

        trials = ([shaken(x, i) for i, x in enumerate(operands)] for _ in range(6))
        return [
            8 * bound.max(initial=0) + 2 * rounding(y) + 16 * SINGLE * (1 + largest(y))
            if is_float(y.dtype)
            else bound
            for y, bound in zip(results, self.spread(results, trials), strict=True)
        ]


def require_checkable(y, may_be_infinite):
    if not is_float(y.array.dtype):
        if y.bound.any() or largest(y.array) > 2**24:
            raise Rejected
        return
    # ONNX says little of NaN, and nothing of a zero's sign, which decides that of 1 / 0.
    if np.isnan(y.array).any() or (np.isinf(y.array).any() and not may_be_infinite):
        raise Rejected
    is_half, size = y.array.dtype == np.float16, largest(y.array)
    if size > (1e4 if is_half else 1e10):
        raise Rejected
    if not (y.bound <= (3e-2 if is_half else 2e-3) * max(size, 1e-2)).all():
        raise Rejected
