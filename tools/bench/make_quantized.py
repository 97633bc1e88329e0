#!/usr/bin/env python3
"""Quantises models of the zoo with ONNX Runtime's quantiser, for compare.py to time.

Scales are calibrated on a model's own data sets, and the expected outputs are ONNX Runtime's. A
value that lies between two levels may round either way, and later layers spread the difference, so
give compare.py a tolerance of a few levels. The form "w4" needs the package onnx-ir.
"""

from __future__ import annotations

import argparse
import logging
import tempfile
from pathlib import Path

import onnxruntime
from onnxruntime.quantization import QuantFormat, QuantType, quantize_dynamic, quantize_static
from onnxruntime.quantization.shape_inference import quant_pre_process

from cases import Array, DataSet, find_data_sets, read_data_set, write_data_set
from engines import ExactOnnxRuntime, Setup

U8, S8 = QuantType.QUInt8, QuantType.QInt8
# The format (None for scales that each run finds), and the types of activations and weights.
FORMS = {
    "dynamic": (None, U8, S8),
    "dynamic_u8": (None, U8, U8),
    "qdq": (QuantFormat.QDQ, U8, S8),
    "qdq_s8": (QuantFormat.QDQ, S8, S8),
    "qlinear": (QuantFormat.QOperator, U8, S8),
    "w4": (None, None, QuantType.QUInt4),
}
DEFAULT = (
    "minilm.dynamic,minilm.dynamic_u8,minilm.qdq,"
    "resnet50.qdq,resnet50.qdq_s8,resnet50.qlinear,mobilenet_v2.qdq"
)


class Calibration:
    def __init__(self, feed: dict[str, Array]) -> None:
        self.left = [feed]

    def get_next(self) -> dict[str, Array] | None:
        return self.left.pop() if self.left else None


def quantize(source: Path, target: Path, form: str, feed: dict[str, Array]) -> None:
    layout, activations, weights = FORMS[form]
    with tempfile.TemporaryDirectory() as folder:
        prepared = Path(folder, "model.onnx")
        quant_pre_process(source, prepared, skip_symbolic_shape=True)
        options = {"per_channel": True, "weight_type": weights}
        if activations is None:
            from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

            quantizer = MatMulNBitsQuantizer(str(prepared), block_size=32, is_symmetric=True)
            quantizer.process()
            quantizer.model.save_model_to_file(str(target))
        elif layout is None:
            quantize_dynamic(prepared, target, **options)
        else:
            quantize_static(
                prepared, target, Calibration(feed), layout, activation_type=activations, **options
            )


def make(source: Path, target: Path, form: str) -> None:
    target.mkdir(parents=True, exist_ok=True)
    names = [port.name for port in onnxruntime.InferenceSession(source / "model.onnx").get_inputs()]
    feeds = {
        folder.name: dict(zip(names, read_data_set(folder).inputs, strict=True))
        for folder in find_data_sets(source)
    }
    quantize(source / "model.onnx", target / "model.onnx", form, next(iter(feeds.values())))
    reference = ExactOnnxRuntime(Setup(target / "model.onnx", threads=1))
    for name, feed in feeds.items():
        inputs = list(feed.values())
        write_data_set(target / name, DataSet(inputs, reference.run(inputs)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("zoo", type=Path, help="what make_zoo.py wrote")
    parser.add_argument("out", type=Path)
    parser.add_argument(
        "--models", default=DEFAULT, metavar="NAME.FORM,...", help=f"forms: {', '.join(FORMS)}"
    )
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    for model in options.models.split(","):
        name, _, form = model.rpartition(".")
        if form not in FORMS or not (options.zoo / name).is_dir():
            parser.error(f"{model!r} is not a model of the zoo and a form")
        make(options.zoo / name, options.out / model, form)
        print(model, flush=True)


if __name__ == "__main__":
    main()
