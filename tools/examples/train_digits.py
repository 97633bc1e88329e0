#!/usr/bin/env python3
"""Trains a small CNN on scikit-learn's digits, from four threads, saving as it goes.

Stop it in any way and start it again: it goes on from its last checkpoint, and ends with the same
weights, bit for bit. Needs: weir onnx scikit-learn tqdm
"""

from __future__ import annotations

import argparse
import hashlib
import math
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
from onnx.helper import make_graph, make_model, make_node, make_opsetid, make_tensor_value_info
from onnx.numpy_helper import from_array
from sklearn.datasets import load_digits
from tqdm import tqdm

import weir

THREADS, BATCH, SAVE_EVERY, HELD_OUT = 4, 64, 25, 450


def make_network() -> onnx.ModelProto:
    """Any exporter's model would do as well."""
    random = np.random.default_rng(0)
    weights = {"fc.weight": random.normal(0, 0.02, (10, 512)), "fc.bias": np.zeros(10)}
    nodes, x = [], "image"
    for layer, before, after in ("a", 1, 16), ("b", 16, 32):
        weights[f"{layer}.weight"] = random.normal(0, (before * 9) ** -0.5, (after, before, 3, 3))
        norm = {"scale": 1, "bias": 0, "mean": 0, "variance": 1}
        weights |= {f"{layer}.{name}": np.full(after, value) for name, value in norm.items()}
        operands = [f"{layer}.{name}" for name in ("conv", *norm)]
        nodes += [
            make_node("Conv", [x, f"{layer}.weight"], operands[:1], pads=[1] * 4),
            make_node("BatchNormalization", operands, [f"{layer}.normal"]),
            make_node("Relu", [f"{layer}.normal"], [x := layer]),
        ]
    weights["ratio"] = np.array(0.25)
    nodes += [
        make_node("MaxPool", [x], ["pooled"], kernel_shape=[2, 2], strides=[2, 2]),
        make_node("Flatten", ["pooled"], ["flat"]),
        make_node("Dropout", ["flat", "ratio"], ["kept"]),
        make_node("Gemm", ["kept", "fc.weight", "fc.bias"], ["logits"], transB=1),
    ]
    graph = make_graph(
        nodes,
        "digits",
        [make_tensor_value_info("image", onnx.TensorProto.FLOAT, ["batch", 1, 8, 8])],
        [make_tensor_value_info("logits", onnx.TensorProto.FLOAT, ["batch", 10])],
        [from_array(value.astype(np.float32), name) for name, value in weights.items()],
    )
    return make_model(graph, opset_imports=[make_opsetid("", 17)], ir_version=8)


def train(
    trainer: weir.Trainer, images: np.ndarray, labels: np.ndarray, steps: int, checkpoint: Path
) -> None:
    def start_gradients(step: int, replica: int) -> dict[str, weir.Variable]:
        """The batch and the rate depend on the step alone, so a checkpoint need hold no more."""
        epoch, place = divmod(step, len(images) // BATCH)
        order = np.random.default_rng(epoch).permutation(len(images))
        rows = order[place * BATCH : (place + 1) * BATCH][replica::THREADS]
        return trainer.gradients(images[rows], labels[rows], replica=replica)

    first = trainer.steps
    bar = tqdm(range(first, steps), initial=first, total=steps, unit="step")
    with ThreadPoolExecutor(THREADS) as threads:
        for step in bar:
            parts = threads.map(start_gradients, [step] * THREADS, range(THREADS))
            rate = 0.005 * (1 + math.cos(math.pi * step / steps))
            loss = trainer.apply(parts, learning_rate=rate)
            if (step + 1) % SAVE_EVERY == 0:
                trainer.save(checkpoint)  # which training does not wait for
            bar.set_postfix(loss=f"{float(loss):.3f}", refresh=False)
    trainer.save(checkpoint).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the checkpoint and the trained model")
    parser.add_argument("--steps", type=int, default=300)
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    checkpoint = arguments.folder / "digits.safetensors"

    digits = load_digits()
    order = np.random.default_rng(0).permutation(len(digits.images))
    images = (digits.images[order, None] / 16).astype(np.float32)
    labels = digits.target[order].astype(np.int64)

    trainer = weir.Trainer(make_network(), optimizer=weir.AdamW(), clip_norm=5)
    if checkpoint.exists():
        trainer.restore(checkpoint)
        print(f"resuming after step {trainer.steps}")
    train(trainer, images[HELD_OUT:], labels[HELD_OUT:], arguments.steps, checkpoint)
    trainer.export(arguments.folder / "digits.onnx")

    (logits,) = trainer.predict(images[:HELD_OUT])
    accuracy = np.mean(logits.argmax(1) == labels[:HELD_OUT])
    print(f"accuracy on {HELD_OUT} held-out images: {accuracy:.2%}")
    weights = b"".join(x.tobytes() for x in weir.fetch(trainer.weights).values())
    print(f"weights: {hashlib.sha256(weights).hexdigest()}")


if __name__ == "__main__":
    main()
