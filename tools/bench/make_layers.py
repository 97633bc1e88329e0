#!/usr/bin/env python3
"""Writes single layers of kinds that the zoo lacks, for compare.py to time.

A whole model hides a layer that is ten times too slow, until some other model is made of it. The
expected outputs are ONNX Runtime's.
"""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np
import onnx
import onnx.parser

from cases import DataSet, write_data_set
from engines import ExactOnnxRuntime, Setup

Shapes = dict[str, tuple[int, ...]]
IMAGE = (1, 64, 56, 56)


def product(op: str, x: tuple[int, ...], weights: tuple[int, ...]) -> tuple[str, Shapes]:
    return f"y = {op}(x, W)", {"x": x, "W": weights}


def between_convolutions(body: str, **weights: tuple[int, ...]) -> tuple[str, Shapes]:
    """`body` makes b from a, and so meets the layout of a real network."""
    shapes: Shapes = {"x": (1, 16, 56, 56), "U": (64, 16, 1, 1), "V": (16, 64, 1, 1)}
    return f"a = Conv(x, U) {body} y = Conv(b, V)", shapes | weights


def ints(name: str, *values: int) -> str:
    return f"{name} = Constant<value_ints = {list(values)}>() "


def scales(factor: float) -> str:
    return f"s = Constant<value_floats = [1.0, 1.0, {factor}, {factor}]>() "


# Nodes in ONNX's text form, and the shapes of their operands. Those in capitals are weights.
LAYERS: dict[str, tuple[str, Shapes]] = {
    "atan": ("y = Atan(x)", {"x": IMAGE}),
    "attention_512": (
        "t = Transpose<perm = [0, 2, 1]>(k) s = MatMul(q, t) p = Softmax(s) y = MatMul(p, v)",
        dict.fromkeys("qkv", (1, 1024, 512)),
    ),
    "channel_softmax": between_convolutions("b = Softmax<axis = 1>(a)"),
    "col2im": (
        ints("s", 32, 32) + ints("b", 3, 3) + "y = Col2Im(x, s, b)",
        {"x": (1, 288, 900)},
    ),
    "depthwise_75": product("Conv<pads = [37, 37], group = 256>", (1, 256, 400), (256, 1, 75)),
    "depthwise_doubling": product("Conv<pads = [1, 1, 1, 1], group = 64>", IMAGE, (128, 1, 3, 3)),
    "dilation_24": product(
        "Conv<pads = [24, 24, 24, 24], dilations = [24, 24]>", (1, 256, 33, 33), (64, 256, 3, 3)
    ),
    "downsample": (
        scales(0.375) + 'y = Resize<mode = "linear">(x, "", s)',
        {"x": (1, 3, 480, 640)},
    ),
    "group_norm": between_convolutions(
        ints("s", 0, 8, -1) + "r = Reshape(a, s) n = InstanceNormalization(r, G, B)"
        " t = Shape(a) b = Reshape(n, t)",
        G=(8,),
        B=(8,),
    ),
    "groups_halving": product("Conv<pads = [1, 1, 1, 1], group = 32>", IMAGE, (32, 2, 3, 3)),
    "inverse_stft": product("ConvTranspose<strides = [128]>", (1, 514, 200), (514, 1, 512)),
    "one_column": product("MatMul", (4096, 256), (256, 1)),
    "pool_5x5": between_convolutions("b = MaxPool<kernel_shape = [5, 5], pads = [2, 2, 2, 2]>(a)"),
    "search": ("t = Transpose(x) y = MatMul(q, t)", {"q": (1, 384), "x": (10000, 384)}),
    "segmentation_head": (
        scales(8.0) + 'a = Conv(x, W) y = Resize<mode = "linear">(a, "", s)',
        {"x": (1, 64, 48, 48), "W": (21, 64, 1, 1)},
    ),
    "top_2": (ints("k", 2) + "y, i = TopK(x, k)", {"x": (512, 64)}),
    "top_50": (ints("k", 50) + "y, i = TopK(x, k)", {"x": (8, 32000)}),
    "transposed_to_rgb": product(
        "ConvTranspose<strides = [2, 2], pads = [1, 1, 1, 1]>", IMAGE, (64, 3, 4, 4)
    ),
    "upsample": between_convolutions(scales(2.0) + 'b = Resize(a, "", s)'),
}


def write(nodes: str, shapes: Shapes, folder: Path) -> None:
    random = np.random.default_rng(0)
    values = {name: random.standard_normal(shape, np.float32) / 4 for name, shape in shapes.items()}
    inputs = {name: value for name, value in values.items() if name.islower()}
    ports = ", ".join(f"float{list(value.shape)} {name}" for name, value in inputs.items())
    model = onnx.parser.parse_model(
        f'<ir_version: 9, opset_import: ["": 19]> layer ({ports}) => (y) {{ {nodes} }}'
    )
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(value, name)
        for name, value in values.items()
        if name not in inputs
    )
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(onnx.shape_inference.infer_shapes(model), folder / "model.onnx")
    given = list(inputs.values())
    peer = ExactOnnxRuntime(Setup(folder / "model.onnx", threads=1))
    write_data_set(folder / "test_data_set_0", DataSet(given, peer.run(given)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to write them")
    folder = parser.parse_args().folder
    for name, (nodes, shapes) in LAYERS.items():
        write(nodes, shapes, folder / name)


if __name__ == "__main__":
    main()
