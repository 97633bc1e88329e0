#!/usr/bin/env python3
"""Writes two pretrained models from the Hugging Face hub in the ONNX backend-test layout.

Each has two input sizes, and ONNX Runtime's outputs as the expected ones.

Needs: torch timm tokenizers huggingface_hub onnx onnxruntime
"""

from __future__ import annotations

import argparse
import shutil
from pathlib import Path

import numpy as np
import timm
import torch
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from cases import Array, DataSet, write_data_set
from engines import OnnxRuntime, Setup

SENTENCES = [
    "A weir is a low dam that raises the level of a river and lets the water run over its crest.",
    "The compiler fuses each product with the operations that follow it.",
    "Salmon swim upstream to spawn.",
    "Is it going to rain in Lisbon tomorrow afternoon?",
]


def write_minilm(path: Path) -> list[list[Array]]:
    repository = "Xenova/all-MiniLM-L6-v2"
    shutil.copyfile(hf_hub_download(repository, "onnx/model.onnx"), path)
    tokenizer = Tokenizer.from_file(hf_hub_download(repository, "tokenizer.json"))
    tokenizer.enable_padding()

    def encode(texts: list[str]) -> list[Array]:
        rows = tokenizer.encode_batch(texts)
        fields = ("ids", "attention_mask", "type_ids")
        return [np.array([getattr(row, name) for row in rows], np.int64) for name in fields]

    return [encode([" ".join(SENTENCES)]), encode(SENTENCES)]


def write_resnet(path: Path) -> list[list[Array]]:
    def images(batch: int, height: int, width: int) -> torch.Tensor:
        """Smooth patches with a little grain, spread as normalised photographs are."""
        patches = torch.randn(batch, 3, 7, 7)
        smooth = torch.nn.functional.interpolate(patches, (height, width), mode="bicubic")
        return smooth + 0.2 * torch.randn_like(smooth)

    model = timm.create_model("hf-hub:timm/resnet18.a1_in1k", pretrained=True).eval()
    torch.manual_seed(0)
    batches = [images(1, 224, 224), images(2, 161, 288)]
    torch.onnx.export(
        model,
        (batches[0],),
        str(path),
        input_names=["image"],
        output_names=["logits"],
        dynamic_axes={"image": {0: "batch", 2: "height", 3: "width"}, "logits": {0: "batch"}},
        opset_version=17,
        dynamo=False,
    )
    return [[batch.numpy()] for batch in batches]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="OUT_DIR")
    root = parser.parse_args().folder
    for name, write in (("all-MiniLM-L6-v2", write_minilm), ("resnet18.a1_in1k", write_resnet)):
        folder = root / name
        folder.mkdir(parents=True, exist_ok=True)
        input_sets = write(folder / "model.onnx")
        reference = OnnxRuntime(Setup(folder / "model.onnx", threads=1))
        for number, inputs in enumerate(input_sets):
            outputs = reference.bind(inputs).outputs()
            write_data_set(folder / f"test_data_set_{number}", DataSet(inputs, outputs))
        print(f"wrote {folder}")


if __name__ == "__main__":
    main()
