"""A graph that knows what each of its values is, in each of the few runs that it will be given."""

import math
import random
from dataclasses import dataclass

import numpy as np
from onnx import helper, numpy_helper

from .oracle import MOST_ELEMENTS, Known, Oracle, Rejected, is_float, onnx_type

OPSETS = [7, 9, 10, 11, 12, 13, 13, 14, 16, 17, 17, 18, 18, 19, 20, 21, 22, 23]
FLOATS = [np.float32] * 10 + [np.float64, np.float16]
INTEGERS = [np.int64, np.int32] * 3 + [np.int8, np.uint8, np.int16, np.uint16, np.uint32, np.uint64]
SIZES = [1, 1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 9, 12, 15, 16, 17, 24, 32, 33]
NOTABLE = [0, 1, 1, -1, 2, 0.5, 3, 4, -2, 0.25, 0.125, 6, 1.5, 0.1]


@dataclass(eq=False)
class Value:
    """A size is a tuple, with a number for each run."""

    name: str
    runs: list[Known]

    @property
    def dtype(self):
        return self.runs[0].array.dtype

    @property
    def rank(self):
        return self.runs[0].array.ndim

    @property
    def dims(self):
        return list(zip(*(run.array.shape for run in self.runs), strict=True))


def fixed(size):
    """The number that a size is in every run."""
    if len(set(size)) > 1:
        raise Rejected
    return size[0]


def is_fixed(*sizes):
    return all(len(set(size)) == 1 for size in sizes)


class Graph:
    def __init__(self, seed):
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.opset = self.pick(*OPSETS)
        self.is_symbolic, self.has_empty_axes = self.chance(0.6), self.chance(0.1)
        self.run_count = 3 if self.is_symbolic else 2
        self.values, self.nodes, self.constants = {}, [], []
        self.inputs = {}  # name -> declared dims
        self.visible = []  # what a step may start from
        self.symbols = [self.new_symbol() for _ in range(3)]

    # ---- Choices

    def pick(self, *choices):
        if not choices:
            raise Rejected
        return self.random.choice(choices)

    def chance(self, probability):
        return self.random.random() < probability

    def usually(self, right, *near_misses):
        return right if self.chance(0.75) else self.pick(*near_misses)

    def axis(self, x, spare=0):
        """In either spelling. `spare` is for an axis that the operator adds."""
        axis = self.pick(*range(x.rank + spare))
        return axis - x.rank - spare if self.opset >= 11 and self.chance(0.4) else axis

    def axes(self, x):
        chosen = self.random.sample(range(x.rank), self.pick(*range(1, x.rank + 1)))
        return [a - x.rank if self.opset >= 11 and self.chance(0.3) else a for a in chosen]

    def permutation(self, rank):
        return self.random.sample(range(rank), rank)

    def new_symbol(self):
        last = 0 if self.has_empty_axes and self.chance(0.6) else self.pick(1, *SIZES[:12])
        return (self.pick(*SIZES[2:]), self.pick(*SIZES), last)[: self.run_count]

    def size(self, number=None):
        if number is not None:
            return number if isinstance(number, tuple) else (number,) * self.run_count
        if self.is_symbolic and self.chance(0.45):
            return self.pick(*self.symbols)
        return self.size(0 if self.has_empty_axes and self.chance(0.12) else self.pick(*SIZES))

    def new_dims(self, rank):
        for _ in range(20):
            dims = [self.size() for _ in range(rank)]
            if math.prod(max(size) or 1 for size in dims) <= 3000:
                return dims
        return [self.size(self.pick(1, 2, 3)) for _ in range(rank)]

    # ---- Leaves

    def add(self, prefix, runs):
        value = Value(f"{prefix}{len(self.values)}", runs)
        self.values[value.name] = value
        return value

    def noise(self, shape, dtype, scale=1.0):
        dtype = np.dtype(dtype)
        if math.prod(shape) > 2 * MOST_ELEMENTS:
            raise Rejected
        if dtype.kind == "b":
            return np.asarray(self.numbers.random(shape) < 0.5)
        if dtype.kind != "f":
            return np.asarray(self.numbers.integers(-9 * (dtype.kind == "i"), 10, shape), dtype)
        array = self.numbers.standard_normal(shape)
        if self.chance(0.3):  # with ties, halves and zeros
            array = np.round(array * 4) / 4
        return np.asarray(array * scale, dtype)

    def constant(self, array, dtype=None):
        array = np.asarray(array, dtype)
        value = self.add("c", [Known.exactly(array)] * self.run_count)
        self.constants.append(numpy_helper.from_array(array, value.name))
        return value

    def ints(self, numbers):
        return self.constant(numbers, np.int64)

    def scalar(self, x, number):
        return self.constant(number, x.dtype)

    def feed(self, arrays):
        """An input. Equal sizes mostly have one name, but not always."""
        value = self.add("x", [Known.exactly(np.asarray(array)) for array in arrays])
        self.inputs[value.name] = [
            size[0] if is_fixed(size) else self.usually("n", "n", "m") + "_".join(map(str, size))
            for size in value.dims
        ]
        return value

    def shapes(self, dims):
        return [tuple(self.size(size)[run] for size in dims) for run in range(self.run_count)]

    def tensor(self, dims, make, constant=0.5):
        """A constant or an input, whose elements are `make(shape)`."""
        shapes = self.shapes(dims)
        if len(set(shapes)) == 1 and self.chance(constant):
            return self.constant(make(shapes[0]))
        return self.feed(map(make, shapes))

    def input(self, dims, dtype=np.float32):
        value = self.tensor(dims, lambda shape: self.noise(shape, dtype), constant=0.04)
        self.visible.append(value)
        return value

    def weights(self, dims, dtype, fan_in=1):
        scale = max(fan_in, 1) ** -0.5
        return self.tensor(dims, lambda shape: self.noise(shape, dtype, scale), constant=0.8)

    def positive(self, dims, dtype):
        return self.tensor(dims, lambda s: np.asarray(1 + np.abs(self.noise(s, dtype)), dtype), 0.8)

    def indices(self, dims, limit):
        """Valid along an axis of size `limit`."""
        dtype, shapes = self.pick(np.int64, np.int64, np.int32), self.shapes(dims)
        if min(limit) == 0:
            raise Rejected

        def make(shape, size):
            return np.asarray(self.numbers.integers(-size * (self.opset >= 11), size, shape), dtype)

        if len(set(shapes)) == 1 and self.chance(0.5):
            return self.constant(make(shapes[0], min(limit)))
        return self.feed(map(make, shapes, limit))

    # ---- Operands

    def value(self, kinds="f", ranks=range(6)):
        """A recent value of such a type and rank, or else a new input."""
        fits = [x for x in self.visible if x.dtype.kind in kinds and x.rank in ranks]
        if fits and self.chance(0.93):
            return fits[-1] if self.chance(0.65) else self.pick(*fits)
        dtypes = [t for t in (*FLOATS * 3, *INTEGERS, bool, bool) if np.dtype(t).kind in kinds]
        rank = self.pick(*(rank for rank in (0, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 5) if rank in ranks))
        return self.input(self.new_dims(rank), self.pick(*dtypes))

    def operand(self, dims, dtype):
        dims = [self.size(size) for size in dims]
        fits = [x for x in self.visible if x.dtype == dtype and x.dims == dims]
        if fits and self.chance(0.5):
            return self.pick(*fits)
        if self.chance(0.25):
            number = self.pick(*NOTABLE)
            number = abs(number) if np.dtype(dtype).kind == "u" else number
            return self.tensor(dims, lambda shape: np.full(shape, number).astype(dtype), 1)
        return self.tensor(dims, lambda shape: self.noise(shape, dtype))

    def narrower(self, dims):
        """Dims that broadcast to these, some of them only in some runs."""
        kept = dims[self.pick(0, *range(len(dims) + 1)) :]
        sometimes = 0.15 if self.is_symbolic else 0
        return [
            tuple(self.pick(1, n) for n in size)
            if self.chance(sometimes)
            else self.pick(size, size, self.size(1))
            for size in kept
        ]

    def partner(self, x, dtype=None):
        """Something that broadcasts with `x`."""
        dims = self.narrower(x.dims)
        if self.chance(0.15):
            dims = [self.size() if size == self.size(1) else size for size in x.dims]
            dims = [self.size(self.pick(1, 2)), *dims] if self.chance(0.3) else dims
        return self.operand(dims, x.dtype if dtype is None else dtype)

    # ---- Nodes

    def op(self, kind, *inputs, outputs=1, captures=(), **attributes):
        """Attributes that are None are left out."""
        attributes = {name: value for name, value in attributes.items() if value is not None}
        if any(isinstance(value, list) and not value for value in attributes.values()):
            raise Rejected
        names = [f"v{len(self.values) + i}" for i in range(outputs)]
        node = helper.make_node(kind, [x.name if x else "" for x in inputs], names, **attributes)
        operands = [x for x in (*inputs, *captures) if x]

        # The oracle moves each operand on its own, even if two are one value.
        apart = type(node).FromString(node.SerializeToString())
        apart.input[:] = [x and f"in{i}" for i, x in enumerate(node.input)]
        ports = [*filter(None, apart.input), *(x.name for x in captures)]
        dtypes = {name: x.dtype for name, x in zip(ports, operands, strict=True)}
        oracle = Oracle(apart, dtypes, self.opset, self.numbers)
        runs = [oracle.compute([x.runs[run] for x in operands]) for run in range(self.run_count)]
        results = self.record(node, zip(*runs, strict=True))
        return results[0] if outputs == 1 else results

    def record(self, node, results):
        results = [list(runs) for runs in results]
        if any(
            len({run.array.ndim for run in runs}) > 1 or runs[0].array.ndim > 7 for runs in results
        ):
            raise Rejected
        self.nodes.append(node)
        values = [self.add("v", runs) for runs in results]
        self.visible += values
        return values

    # ---- Operators whose attributes became inputs

    def with_axes(self, kind, since, x, axes, **attributes):
        if self.opset < since or axes is None:
            return self.op(kind, x, axes=axes, **attributes)
        return self.op(kind, x, self.ints(axes), **attributes)

    def reduce(self, kind, x, axes, keepdims=1):
        axes = axes and [a % x.rank if self.opset < 11 else a for a in axes]
        return self.with_axes(kind, 13 if kind == "ReduceSum" else 18, x, axes, keepdims=keepdims)

    def unsqueeze(self, x, *axes):
        return self.with_axes("Unsqueeze", 13, x, list(axes))

    def reshape(self, x, *sizes):
        return self.op("Reshape", x, self.ints(sizes))

    def transpose(self, x, perm):
        return self.op("Transpose", x, perm=list(perm))

    def cast(self, x, dtype):
        """Floats that an integer cannot hold convert as each implementation likes."""
        if is_float(x.dtype) and np.dtype(dtype).kind in "iu":
            limits = np.iinfo(dtype)
            if any(
                ((r.array < limits.min) | (r.array >= min(limits.max, 9999))).any() for r in x.runs
            ):
                raise Rejected
        return self.op("Cast", x, to=onnx_type(dtype))

    def slice(self, x, starts, ends, axes, steps=None):
        if self.opset < 10:
            return self.op("Slice", x, starts=starts, ends=ends, axes=[a % x.rank for a in axes])
        return self.op("Slice", x, *(self.ints(n) for n in (starts, ends, axes, steps) if n))

    def pad(self, x, pads, fill=0, mode="constant"):
        if self.opset < 11:
            return self.op("Pad", x, pads=pads, mode=mode, value=float(fill))
        return self.op("Pad", x, self.ints(pads), self.scalar(x, fill) if fill else None, mode=mode)

    def clip(self, x, low, high):
        if self.opset < 11:
            low, high = (n if n is None else float(n) for n in (low, high))
            return self.op("Clip", x, min=low, max=high)
        return self.op("Clip", x, *(n if n is None else self.scalar(x, n) for n in (low, high)))

    def size_of(self, x, axis):
        """As i64[1]."""
        return self.op("Gather", self.op("Shape", x), self.ints([axis % x.rank]))

    def apply(self, kind, x, number):
        return self.op(kind, x, self.scalar(x, number))
