"""Edits of an ONNX model that let two engines be compared on it element by element."""

from __future__ import annotations

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from cases import Array

NOISE_SIZE = 100_003


def fix_noise(model: onnx.ModelProto) -> None:
    """Each RandomNormalLike reads a seeded table of its own, round and round."""
    graph = model.graph
    generator = np.random.default_rng(0)
    for node in [node for node in graph.node if node.op_type == "RandomNormalLike"]:
        like, noise = node.input[0], node.output[0]
        constants = {
            "table": generator.standard_normal(NOISE_SIZE, np.float32),
            "zero": np.array(0),
            "one": np.array(1),
            "period": np.array(NOISE_SIZE),
        }
        for name, value in constants.items():
            graph.initializer.append(numpy_helper.from_array(value, f"{noise}/{name}"))
        steps = [
            ("Range", ["zero", "size", "one"], "count"),
            ("Mod", ["count", "period"], "place"),
            ("Gather", ["table", "place"], "flat"),
        ]
        nodes = [
            helper.make_node("Size", [like], [f"{noise}/size"]),
            helper.make_node("Shape", [like], [f"{noise}/shape"]),
            *(
                helper.make_node(op, [f"{noise}/{name}" for name in inputs], [f"{noise}/{output}"])
                for op, inputs, output in steps
            ),
            helper.make_node("Reshape", [f"{noise}/flat", f"{noise}/shape"], [noise]),
        ]
        position = list(graph.node).index(node)
        del graph.node[position]
        for added in reversed(nodes):
            graph.node.insert(position, added)


def cut(
    model: onnx.ModelProto, names: list[str], input_sets: list[list[Array]]
) -> list[list[Array]]:
    """Makes each of the float tensors `names` an output, and feeds its readers from a new input.

    Returns `input_sets` with ONNX Runtime's values for those inputs. Every node is then still
    checked, but a step that amplifies rounding gets the same bits in both engines.
    """
    graph = model.graph
    graph.output.extend(
        helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, None) for n in names
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    ports = [port.name for port in graph.input]
    given = [session.run(names, dict(zip(ports, inputs, strict=True))) for inputs in input_sets]

    # Axes whose sizes agree in every data set are taken to be one symbol.
    symbols = {
        tuple(inputs[index].shape[axis] for inputs in input_sets): dim.dim_param
        for index, port in enumerate(graph.input)
        for axis, dim in enumerate(port.type.tensor_type.shape.dim)
    }
    for index, name in enumerate(names):
        shape = [
            sizes[0] if len(set(sizes)) == 1 else symbols.setdefault(sizes, f"size{len(symbols)}")
            for sizes in zip(*(values[index].shape for values in given), strict=True)
        ]
        fed = f"{name}/given"
        graph.input.append(helper.make_tensor_value_info(fed, onnx.TensorProto.FLOAT, shape))
        for node in graph.node:
            node.input[:] = [fed if source == name else source for source in node.input]
    return [inputs + values for inputs, values in zip(input_sets, given, strict=True)]
