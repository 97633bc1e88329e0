#!/usr/bin/env python3
"""Writes small Keras models through tf2onnx, in the ONNX backend-test layout.

The weights are seeded. Each model has two input sizes, and expects TensorFlow's outputs.

Needs, in an environment of its own: tensorflow-cpu==2.15.1 tf2onnx==1.16.1 onnx==1.16.2
"""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
import tf2onnx

from cases import Array, DataSet, write_data_set

layers = tf.keras.layers
generator = np.random.default_rng(0)
Made = tuple[Any, list[Array]]  # a model, and its inputs


def noise(*shapes: tuple[int, ...]) -> list[Array]:
    return [generator.standard_normal(shape, np.float32) for shape in shapes]


def padded_tokens() -> list[Array]:
    """Rows of several lengths, which end in zeros."""
    batches = [generator.integers(1, 50, shape, np.int32) for shape in [(1, 12), (3, 7)]]
    return [ids * (np.arange(ids.shape[1]) < 5 + np.c_[: len(ids)]) for ids in batches]


def cnn() -> Made:
    image = layers.Input((None, None, 3))
    x = layers.Conv2D(16, 3, strides=2, padding="same")(image)
    x = layers.ReLU(6)(layers.BatchNormalization()(x))
    x = layers.SeparableConv2D(24, 3, padding="same", activation="swish")(x)
    x = layers.MaxPooling2D(3, 2, padding="same")(x)
    x = layers.Conv2D(16, 3, dilation_rate=2, padding="same", activation="elu")(x)
    up = layers.Conv2DTranspose(8, 3, strides=2, padding="same")(x)
    x = layers.Concatenate()([up, layers.UpSampling2D(interpolation="bilinear")(x)])
    x = layers.GlobalAveragePooling2D()(layers.AveragePooling2D(padding="same")(x))
    y = layers.Dense(10, activation="softmax")(x)
    return tf.keras.Model(image, y), noise((1, 64, 48, 3), (2, 37, 51, 3))


def recurrent() -> Made:
    """tf2onnx finds ONNX's LSTM and GRU in some of these, and writes a Loop for the rest."""
    series = layers.Input((None, 8))
    x = layers.Conv1D(12, 3, padding="causal")(series)
    x = layers.Bidirectional(layers.LSTM(16, return_sequences=True))(x)
    x = layers.GRU(16, return_sequences=True)(x)
    x = layers.SimpleRNN(12, return_sequences=True)(x)
    return tf.keras.Model(series, layers.LSTM(8)(x)), noise((1, 20, 8), (3, 7, 8))


def masked() -> Made:
    ids = layers.Input((None,), dtype="int32")
    x = layers.Embedding(50, 12, mask_zero=True)(ids)
    x = layers.Bidirectional(layers.GRU(10, return_sequences=True))(x)
    return tf.keras.Model(ids, layers.Dense(4)(layers.LSTM(8)(x))), padded_tokens()


def attention() -> Made:
    ids = layers.Input((None,), dtype="int32")
    x = layers.Embedding(50, 32, mask_zero=True)(ids)
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(4, 8)(x, x, use_causal_mask=True))
    x = layers.LayerNormalization()(x + layers.Dense(32)(layers.Dense(64, activation="gelu")(x)))
    return tf.keras.Model(ids, layers.Attention()([x, x])), padded_tokens()


def redraw(model: Any) -> None:
    """Keras starts biases at 0 and scales at 1, which would hide their misuse."""
    for weight in model.weights:
        if len(weight.shape) == 1:
            weight.assign_add(generator.uniform(-0.3, 0.3, weight.shape).astype(np.float32))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="OUT_DIR")
    root = parser.parse_args().folder
    tf.keras.utils.set_random_seed(0)
    for make in (cnn, recurrent, masked, attention):
        model, inputs = make()
        redraw(model)
        folder = root / f"keras_{make.__name__}"
        for number, x in enumerate(inputs):
            write_data_set(folder / f"test_data_set_{number}", DataSet([x], [model(x).numpy()]))
        tf2onnx.convert.from_keras(model, output_path=str(folder / "model.onnx"))
        print(f"wrote {folder}", flush=True)


if __name__ == "__main__":
    main()
