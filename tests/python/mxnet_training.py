"""Runs under MXNet. `write FOLDER` saves symbols, each with a batch and MXNet's gradients for it,
and `read FOLDER` saves what MXNet predicts with each one's parameters of epoch 1."""

import sys
from pathlib import Path

import mxnet as mx
import numpy as np

S = mx.sym
data, label = S.var("data"), S.var("label")
random = np.random.default_rng(0)


def dense(x, width=4, name="fc"):
    return S.FullyConnected(x, num_hidden=width, name=name)


def image(**options):
    x = S.Convolution(data, num_filter=4, kernel=(2, 2), name="conv")
    return S.BatchNorm(x, momentum=0.75, name="norm", **options)


def classes(*shape, low=0):
    return random.integers(low, 4, shape)


def values(*shape):
    return random.random(shape)


def two_heads():
    x = dense(data)
    scaled = S.contrib.gradientmultiplier(x, scalar=-0.5) + S.BlockGrad(x) * x
    return S.Group([S.SoftmaxOutput(dense(scaled, name="top"), label), S.make_loss(S.square(x))])


ROWS, IMAGES = (6, 3), (6, 2, 3, 4)
IGNORING = {"use_ignore": True, "ignore_label": -1}
LINES = S.FullyConnected(data, num_hidden=4, flatten=False, name="fc")
CASES = {
    "norm": (S.SoftmaxOutput(dense(S.relu(image(fix_gamma=False))), label), IMAGES, classes(6)),
    "global_statistics": (
        S.SoftmaxOutput(
            dense(image(use_global_stats=True)), label, normalization="batch", grad_scale=2
        ),
        IMAGES,
        classes(6),
    ),
    "pixels": (
        S.SoftmaxOutput(image(), label, multi_output=True, **IGNORING),
        IMAGES,
        classes(6, 2, 3, low=-1),
    ),
    "smoothed": (
        S.SoftmaxOutput(
            LINES, label, preserve_shape=True, smooth_alpha=0.2, normalization="valid", **IGNORING
        ),
        (6, 2, 3),
        classes(6, 2, low=-1),
    ),
    "reshaped_label": (
        S.SoftmaxOutput(S.reshape(LINES, (-1, 4)), S.reshape(label, (-1,))),
        (6, 2, 3),
        classes(6, 2),
    ),
    "linear": (S.LinearRegressionOutput(dense(data), label, grad_scale=3), ROWS, values(6, 4)),
    "logistic": (S.LogisticRegressionOutput(dense(data, 1), label), ROWS, values(6)),
    "absolute": (S.MAERegressionOutput(dense(data), label), ROWS, values(6, 4)),
    "svm": (
        S.SVMOutput(dense(data), label, margin=0.5, regularization_coefficient=2),
        ROWS,
        classes(6),
    ),
    "linear_svm": (S.SVMOutput(dense(data), label, use_linear=True), ROWS, classes(6)),
    "own_loss": (
        S.MakeLoss(S.relu(dense(data) - label), normalization="valid", valid_thresh=0.1),
        ROWS,
        values(6, 4),
    ),
    "two_heads": (two_heads(), ROWS, classes(6)),
}


def write(prefix, symbol, shape, labels):
    batch = {"data": np.float32(random.normal(size=shape)), "label": np.float32(labels)}
    executor = symbol.simple_bind(mx.cpu(), **{name: x.shape for name, x in batch.items()})
    weights = {name: x for name, x in executor.arg_dict.items() if name not in batch}
    for name, x in {**weights, **executor.aux_dict}.items():
        x[:] = random.random(x.shape) + (0.5 if "var" in name else -0.5)
    mx.model.save_checkpoint(prefix, 0, symbol, weights, executor.aux_dict)
    executor.forward(is_train=True, **batch)
    executor.backward()
    found = {name: executor.grad_dict[name] / shape[0] for name in weights} | executor.aux_dict
    np.savez(f"{prefix}.npz", **batch, **{name: x.asnumpy() for name, x in found.items()})


def read(prefix):
    symbol, weights, statistics = mx.model.load_checkpoint(prefix, 1)
    batch = {name: mx.nd.array(np.load(f"{prefix}.npz")[name]) for name in ("data", "label")}
    executor = symbol.bind(mx.cpu(), weights | batch, aux_states=statistics)
    np.save(f"{prefix}.npy", executor.forward()[0].asnumpy())


for case, parts in CASES.items():
    path = str(Path(sys.argv[2], case))
    if sys.argv[1] == "write":
        write(path, *parts)
    elif Path(f"{path}-0001.params").exists():
        read(path)
