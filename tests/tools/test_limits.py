"""Small files that describe enormous work. Each is refused by name, or left to the run.

They are so large that a compiler which tried them would never finish, so nothing is timed.
"""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from command import assert_same, node, port, refused, run, weir
from large_graphs import Graph, untyped

HUGE = 2**40
REFUSED, LEFT_TO_THE_RUN = {}, {}


def refused_with(*phrases):
    return lambda build: REFUSED.setdefault(build.__name__, (build, phrases))


def left_to_the_run(build):
    return LEFT_TO_THE_RUN.setdefault(build.__name__, build)


def save(build):
    g = Graph(0, symbolic=True)
    outputs = build(g)
    outputs = [untyped(name) for name in ([outputs] if isinstance(outputs, str) else outputs)]
    graph = helper.make_graph(g.nodes, "limits", g.inputs, outputs, g.constants)
    opsets = [helper.make_opsetid("", 20), helper.make_opsetid("local", 1)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, functions=g.functions), "model.onnx")


def counting(g, count, first=0):
    """f32[count], with no two elements alike."""
    numbers = g.op("Range", g.constant(first), g.constant(first + count), g.constant(1))
    return g.op("Cast", numbers, to=TensorProto.FLOAT)


def total(g, x):
    return g.op("ReduceSum", x, keepdims=0)


# ---- Refused -------------------------------------------------------------------------------------


@refused_with("17 axes", "16")
def rank_of_an_input(g):
    return g.op("Neg", g.input(*[1] * 17))


@refused_with("17 axes", "16", "Unsqueeze")
def rank_of_a_result(g):
    return g.op("Unsqueeze", g.input(*[1] * 16), g.constant([0]))


@refused_with("16", "Reshape")
def length_of_a_shape(g):
    ones = numpy_helper.from_array(np.int64([1]))
    return g.op("Reshape", g.input(1), g.op("ConstantOfShape", g.constant([HUGE]), value=ones))


@refused_with("too large", "ConstantOfShape")
def bytes_of_a_constant(g):
    return g.op("ConstantOfShape", g.constant([HUGE, HUGE]))


@refused_with("too large", "Expand")
def sizes_whose_product_wraps_to_zero(g):
    return g.op("Expand", g.input(1), g.constant([2**32, 2**32]))


@refused_with("Tile")
def repeats_that_overflow(g):
    return g.op("Tile", g.input(4), g.constant([2**62]))


@refused_with("Pad")
def pads_that_overflow(g):
    return g.op("Pad", g.input(4), g.constant([2**63 - 1, 2**63 - 1]))


@refused_with("Range")
def range_that_overflows(g):
    return g.op("Range", g.constant(-(2**63)), g.constant(2**63 - 1), g.constant(1))


@refused_with("Resize")
def scale_that_overflows(g):
    return g.op("Resize", g.input(1, 4), "", g.constant(np.float32([1, 1e30])))


@refused_with("MaxPool")
def window_that_overflows(g):
    return g.op("MaxPool", g.input(1, 1, "n"), kernel_shape=[2**62], dilations=[2**62])


@refused_with("too large", "Concat")
def doubling_concat(g):
    x = g.input(1)
    for _ in range(80):
        x = g.op("Concat", x, x, axis=0)
    return x


@refused_with("128 terms", "Concat")
def formula_with_too_many_terms(g):
    return g.op("Concat", *(g.input(f"n{i}") for i in range(200)), axis=0)


def add_function(g, level, calls):
    names = [f"t{i}" for i in range(len(calls) + 1)]
    nodes = [
        node(op, [names[i]], names[i + 1], domain="" if op == "Tanh" else "local")
        for i, op in enumerate(calls)
    ]
    opsets = [helper.make_opsetid("", 20), helper.make_opsetid("local", 1)]
    g.functions.append(
        helper.make_function("local", f"f{level}", ["t0"], names[-1:], nodes, opsets)
    )
    return f"f{level}"


@refused_with("4000000")
def functions_that_double(g):
    name = "Tanh"
    for level in range(70):
        name = add_function(g, level, [name, name])
    return g.op(name, g.input(), domain="local")


@refused_with("100")
def functions_nested_too_deep(g):
    name = "Tanh"
    for level in range(5000):
        name = add_function(g, level, [name])
    return g.op(name, g.input(), domain="local")


@refused_with("f0")
def function_that_calls_itself(g):
    return g.op(add_function(g, 0, ["f0"]), g.input(), domain="local")


@refused_with("64")
def branches_nested_too_deep(g):
    """By way of functions, since protobuf's own library will not write them so deep."""
    opsets, inner = [helper.make_opsetid("", 20), helper.make_opsetid("local", 1)], None
    for level in range(3):
        body = node(inner, ["c", "x"], "y0", domain="local") if inner else node("Neg", ["x"], "y0")
        for depth in range(25):
            then = helper.make_graph([body], "then", [], [untyped(f"y{depth}")])
            other = helper.make_graph([node("Abs", ["x"], "z")], "else", [], [untyped("z")])
            body = node("If", ["c"], f"y{depth + 1}", then_branch=then, else_branch=other)
        inner = f"f{level}"
        g.functions.append(
            helper.make_function("local", inner, ["c", "x"], ["y25"], [body], opsets)
        )
    return g.op(inner, g.input(1, dtype=TensorProto.BOOL), g.input(), domain="local")


@refused_with("axes", "ReduceSum")
def axes_that_take_too_long_to_find(g):
    axis = g.op("ReduceMin", g.op("Range", g.constant(0), g.constant(HUGE), g.constant(1)))
    return g.op("ReduceSum", g.input(), axis)


@refused_with("unrolled", "200000")
def loops_that_must_be_unrolled(g):
    """The innermost body takes its axes from the counters, so each must be a constant."""

    def loop(level, counters):
        i, go, state = (f"{name}{level}" for name in ("i", "go", "state"))

        def body():
            if level < 3:
                return [g.op("Identity", go), loop(level + 1, [*counters, i])]
            axis = g.op("Mod", g.op("Max", *counters, i), g.constant(2))
            return [g.op("Identity", go), g.op("CumSum", state, axis)]

        ports = port(i, [], np.int64), port(go, [], bool), port(state, [2, 2])
        initial = f"state{level - 1}" if level else g.input(2, 2)
        return g.op("Loop", g.constant(1000), "", initial, body=g.subgraph(body, *ports))

    return loop(0, [])


@refused_with("Split")
def split_into_too_many(g):
    return g.op("Split", g.input(), num_outputs=HUGE)


@pytest.mark.parametrize("name", REFUSED)
def test_is_refused(name):
    build, phrases = REFUSED[name]
    save(build)
    refused("compile model.onnx -o model.weir", *phrases)


# ---- Compiled, with the work left to kernels -----------------------------------------------------


@left_to_the_run
def huge_splat(g):
    return g.op("ConstantOfShape", g.constant([HUGE]))


@left_to_the_run
def huge_sparse_constant(g):
    parts = (numpy_helper.from_array(array) for array in (np.float32([1]), np.int64([5])))
    return g.op("Constant", sparse_value=helper.make_sparse_tensor(*parts, [HUGE]))


@left_to_the_run
def huge_range(g):
    return counting(g, HUGE)


@left_to_the_run
def huge_tile(g):
    return g.op("Tile", g.weights(3, 5), g.constant([2**20, 2**20]))


@left_to_the_run
def huge_pad(g):
    return g.op("Pad", g.weights(3), g.constant([HUGE, 0]))


@left_to_the_run
def huge_one_hot(g):
    return g.op("OneHot", g.constant([1, 2]), g.constant(HUGE), g.constant(np.float32([0, 1])))


@left_to_the_run
def huge_resize(g):
    scales = g.constant(np.float32([1, 1, 2**18, 2**18]))
    return g.op("Resize", g.weights(1, 1, 2, 2), "", scales, mode="linear")


@left_to_the_run
def huge_transform(g):
    return g.op("DFT", g.input(1, 2**19, 1))


@left_to_the_run
def huge_window_function(g):
    return g.op("HannWindow", g.constant(2**31 - 1))


@left_to_the_run
def huge_pool(g):
    return g.op("AveragePool", g.input(1, 1, "n"), kernel_shape=[2**30], pads=[2**29] * 2)


@left_to_the_run
def small_sum_of_a_huge_constant(g):
    return total(g, g.op("Sin", counting(g, HUGE)))


@left_to_the_run
def small_sum_of_a_huge_broadcast(g):
    return total(g, g.op("Expand", g.weights(3), g.constant([HUGE, 3])))


@left_to_the_run
def small_slice_of_a_huge_constant(g):
    return g.op("Slice", counting(g, HUGE), g.constant([5]), g.constant([9]))


@left_to_the_run
def filters_from_a_huge_constant(g):
    weights = g.op("Mul", g.weights(32, 32, 3, 3), total(g, counting(g, HUGE)))
    return g.op("Conv", g.input(1, 32, 16, 16), weights)


@left_to_the_run
def shape_from_a_huge_constant(g):
    size = g.op("ReduceMax", g.op("Range", g.constant(0), g.constant(HUGE), g.constant(1)))
    return g.op("Expand", g.input(1), size)


@left_to_the_run
def condition_from_a_huge_constant(g):
    x, condition = g.input(), g.op("Less", total(g, counting(g, HUGE)), g.constant(np.float32(0)))
    then, otherwise = (g.subgraph(lambda op=op: [g.op(op, x)]) for op in ("Neg", "Abs"))
    return g.op("If", condition, then_branch=then, else_branch=otherwise)


@left_to_the_run
def best_few_of_a_huge_constant(g):
    sums = g.op("Add", g.weights(4), total(g, counting(g, HUGE)))
    g.nodes.append(helper.make_node("TopK", [sums, g.constant([2])], ["best", "places"]))
    return "best"


@left_to_the_run
def doubling_constant(g):
    c = g.weights(300)
    for _ in range(30):
        c = g.op("Concat", c, g.op("Neg", c), axis=0)
    return c


@left_to_the_run
def long_products_of_constants(g):
    c = square = g.op("Reshape", counting(g, 2000**2), g.constant([2000, 2000]))
    for _ in range(50):
        c = g.op("MatMul", c, square)
    return c


@left_to_the_run
def formula_of_too_high_a_degree(g):
    x = g.input("n")
    for _ in range(12):
        x = g.op("Tile", x, g.op("Add", g.op("Shape", x), g.constant([1])))
    return x


@left_to_the_run
def formula_that_doubles(g):
    size = other = g.op("Shape", g.input("n"))
    for i in range(300):
        size, other = g.op("Max", g.op("Div", size, g.constant([2 + i % 3])), other), size
        size = g.op("Mod", g.op("Mul", size, other), g.constant([1000 + i]))
    return size


@left_to_the_run
def loop_of_too_many_trips_to_unroll(g):
    ports = [port("i", [], np.int64), port("go", [], bool), port("state", [2])]
    body = g.subgraph(lambda: [g.op("Identity", "go"), g.op("Cos", "state")], *ports)
    return g.op("Loop", g.constant(HUGE), "", g.weights(2), body=body)


@pytest.mark.parametrize("name", LEFT_TO_THE_RUN)
def test_compiles_to_a_small_file(name):
    save(LEFT_TO_THE_RUN[name])
    weir("compile", "model.onnx", "-o", "model.weir")
    assert Path("model.weir").stat().st_size < 40 << 20


def test_constants_that_are_each_allowed_are_bounded_together():
    count = 2**22  # 16 MiB each, and 1 GiB in all

    def build(g):
        x = g.input(count)
        return [g.op("Add", x, counting(g, count, i)) for i in range(64)]

    save(build)
    weir("compile", "model.onnx", "-o", "model.weir")
    assert Path("model.weir").stat().st_size < 128 << 20


def test_a_constant_that_is_left_to_the_run_is_right():
    count = 20_000_000

    def build(g):
        numbers = g.op("Range", g.constant(0), g.constant(count), g.constant(1))
        return g.op("Add", g.input(2, dtype=TensorProto.INT64), total(g, numbers))

    save(build)
    np.save("x.npy", np.int64([0, 1]))
    (result,) = run("model.onnx", "--inputs", "x.npy").values()
    assert_same(result, np.int64([0, 1]) + count * (count - 1) // 2)
