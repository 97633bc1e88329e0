"""Checks the parameters and arithmetic of `weir inspect` against a count that shares no code with
it: textbook formulas, on the shapes that ONNX Runtime finds in a real run.

usage: check_counts.py WEIR FOLDER...

Each folder holds model.onnx and test_data_set_0. Nodes inside branches and loops are not counted.
Nor does it know that Weir leaves out constant products and repeats, or guesses at sizes from data.
The last figure is how much of the other arithmetic lies in nodes that have a formula.
"""

import json
import math
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from arithmetic_counts import FORMULAS, Shape, other_arithmetic

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
PRODUCTS = {"MatMul", "Gemm", "Conv", "ConvTranspose", "Einsum", *GATES}


class Counts(NamedTuple):
    parameters: int
    multiply_adds: int
    others: dict[str, int]  # the rest of each node's arithmetic, by its first output


def stored_tensors(graph: onnx.GraphProto) -> dict[str, TensorProto]:
    tensors = {tensor.name: tensor for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "Constant" and node.attribute[0].name == "value":
            tensors[node.output[0]] = node.attribute[0].t
    return tensors


def count_parameters(graph: onnx.GraphProto) -> int:
    read = {name for node in graph.node for name in node.input}
    return sum(
        math.prod(tensor.dims)
        for name, tensor in stored_tensors(graph).items()
        if name in read
        and tensor.dims
        and tensor.data_type not in (TensorProto.INT64, TensorProto.BOOL)
    )


def find_shapes(
    model: onnx.ModelProto, nodes: list[onnx.NodeProto], feeds: Mapping[str, Any]
) -> dict[str, Shape]:
    """Of every operand and result of the nodes. It adds outputs to the model."""
    names = sorted({name for node in nodes for name in (*node.input, node.output[0])} - {""})
    for name in names:
        model.graph.node.append(helper.make_node("Shape", [name], [f"{name}#shape"]))
        model.graph.output.append(helper.make_empty_tensor_value_info(f"{name}#shape"))
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    shapes = session.run([f"{name}#shape" for name in names], dict(feeds)) if names else []
    return {name: tuple(map(int, shape)) for name, shape in zip(names, shapes, strict=True)}


def multiply_adds(node: onnx.NodeProto, shapes: Mapping[str, Shape]) -> int:
    x, w = shapes[node.input[0]], shapes[node.input[1]]
    if node.op_type in GATES:  # Each weight is used once for each item of each sequence.
        return x[0] * x[1] * (math.prod(w) + math.prod(shapes[node.input[2]]))
    y = shapes[node.output[0]]
    if node.op_type == "Einsum":  # Of two operands: one product for each value of every letter.
        letters = node.attribute[0].s.decode().partition("->")[0].replace(",", "").replace(" ", "")
        return math.prod(dict(zip(letters, x + w, strict=True)).values())
    if node.op_type == "MatMul":
        return math.prod(y) * x[-1]
    if node.op_type == "Gemm":
        return math.prod(x) * y[1]
    return math.prod(y if node.op_type == "Conv" else x) * math.prod(w[1:])


def nodes_on_data(graph: onnx.GraphProto, feeds: Mapping[str, Any]) -> list[onnx.NodeProto]:
    """Those that read more of the inputs than their shapes, and that have a formula."""
    data, found = set(feeds), []
    for node in graph.node:
        if node.op_type not in ("Shape", "Size") and not data.isdisjoint(node.input):
            data.update(node.output)
            found.append(node)
    return [node for node in found if node.op_type in FORMULAS]


def count(model: onnx.ModelProto, feeds: Mapping[str, Any]) -> Counts:
    parameters = count_parameters(model.graph)
    products = [node for node in model.graph.node if node.op_type in PRODUCTS]
    others = nodes_on_data(model.graph, feeds)
    stored = stored_tensors(model.graph).items()
    scalars = {name: numpy_helper.to_array(t).item() for name, t in stored if not t.dims}
    shapes = find_shapes(model, products + others, feeds)
    return Counts(
        parameters,
        sum(multiply_adds(node, shapes) for node in products),
        {node.output[0]: other_arithmetic(node, shapes, scalars) for node in others},
    )


def ask_weir(weir: str | Path, path: Path, feeds: Mapping[str, Any]) -> Counts:
    sizes = {
        dim.dim_param: size
        for port in onnx.load(path, load_external_data=False).graph.input
        if port.name in feeds
        for dim, size in zip(port.type.tensor_type.shape.dim, feeds[port.name].shape, strict=True)
        if dim.dim_param
    }
    flags = [f"--assume={name}={size}" for name, size in sizes.items()]
    document = json.loads(subprocess.check_output([weir, "inspect", path, "--format=json", *flags]))
    source = document["source"]
    others = {
        source["values"][node["outputs"][0]]["name"]: node["flops"] - 2 * node["multiply_adds"]
        for node in source["nodes"]
        if node["outputs"][0] is not None
    }
    return Counts(document["parameters"], document["multiply_adds"], others)


def differences(got: Counts, expected: Counts) -> list[str]:
    pairs = {name: (got.others[name], wanted) for name, wanted in expected.others.items()}
    pairs["parameters"] = got.parameters, expected.parameters
    pairs["multiply-adds"] = got.multiply_adds, expected.multiply_adds
    return [f"{name} has {a}, not {b}" for name, (a, b) in pairs.items() if a != b]


def main(weir: str, *folders: str) -> int:
    failures = 0
    for folder in map(Path, folders):
        model = onnx.load(folder / "model.onnx")
        stored = stored_tensors(model.graph)
        names = [port.name for port in model.graph.input if port.name not in stored]
        feeds = {
            name: numpy_helper.to_array(onnx.load_tensor(folder / f"test_data_set_0/input_{i}.pb"))
            for i, name in enumerate(names)
        }
        expected, got = count(model, feeds), ask_weir(weir, folder / "model.onnx", feeds)
        wrong = differences(got, expected)
        failures += bool(wrong)
        others = sum(got.others.values())
        share = sum(got.others[name] for name in expected.others) / (others or 1)
        figures = f"{got.parameters:>14,}{got.multiply_adds:>18,}{others:>14,}{share:>8.1%}"
        print(f"{folder.name:<28}{figures}  {'DIFFER' if wrong else 'agree'}", *wrong, sep="\n  ")
    return failures > 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if sys.argv[2:] else __doc__)
