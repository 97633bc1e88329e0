#!/usr/bin/env python3
"""Runs one script under ONNX Runtime and under Weir, and compares their results and times.

Needs: weir onnxruntime
"""

from __future__ import annotations

import argparse
import sys
import timeit
from types import ModuleType

import numpy as np
import onnxruntime

import weir


def predict(engine: ModuleType, model: str, inputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """An ordinary script for ONNX Runtime. Only the module differs."""
    options = engine.SessionOptions()
    options.intra_op_num_threads = 1
    session = engine.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    outputs = session.run(names, inputs)
    seconds = min(timeit.repeat(lambda: session.run(names, inputs), number=1, repeat=20))
    print(f"{engine.__name__}: {seconds * 1000:.3g} ms on one thread")
    return dict(zip(names, outputs, strict=True))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="an ONNX file whose outputs are tensors of numbers")
    parser.add_argument("inputs", help="an .npz file, keyed by the inputs' names")
    parser.add_argument("--scale-tol", type=float, default=1e-4, help="as for `weir test`")
    arguments = parser.parse_args()

    inputs = dict(np.load(arguments.inputs))
    expected = predict(onnxruntime, arguments.model, inputs)
    all_agree = True
    for name, got in predict(weir, arguments.model, inputs).items():
        right = expected[name].astype(np.float64)
        bound = arguments.scale_tol * np.abs(right[np.isfinite(right)]).max(initial=0)
        agrees = got.shape == right.shape and np.allclose(got, right, 0, bound, equal_nan=True)
        print(f"{name!r} {'agrees' if agrees else 'differs: `weir debug` finds the node'}")
        all_agree &= agrees
    return not all_agree


if __name__ == "__main__":
    sys.exit(main())
