"""Has MXNet write a model's files and the outputs that Weir must give. It runs in .cache/mxnet."""

import os
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import mxnet as mx
import numpy as np

os.environ["MXNET_SUBGRAPH_BACKEND"] = "NONE"  # Run the symbol as it is written.

Arrays = Mapping[str, Any]


def noise(name: str, shape: Sequence[int]) -> Any:
    """Normal numbers that depend on nothing but the name and the shape."""
    generator = np.random.default_rng([zlib.crc32(name.encode()), *shape])
    return generator.standard_normal(tuple(shape), np.float32)


def seeded_weight(name: str, shape: Sequence[int]) -> Any:
    """Values that keep a deep network's signal alive, and make no norm an identity."""
    values = noise(name, shape)
    if name.endswith(("_var", "gamma")):
        return (0.8 if name.endswith("gamma") else 1.2) * np.exp(0.2 * values)
    return values * (0.2 if len(shape) < 2 else np.float32(1.4 / np.sqrt(np.prod(shape[1:]))))


def seeded_weights(symbol: Any, inputs: Arrays) -> dict[str, Any]:
    """An array for every variable that is neither an input nor a label."""
    arguments, _, states = symbol.infer_shape(**{name: x.shape for name, x in inputs.items()})
    types, _, state_types = symbol.infer_type(**{name: x.dtype for name, x in inputs.items()})
    names = symbol.list_arguments() + symbol.list_auxiliary_states()
    return {
        name: seeded_weight(name, shape).astype(dtype)
        for name, shape, dtype in zip(names, arguments + states, types + state_types, strict=True)
        if name not in inputs and not name.endswith("label")
    }


def bind(symbol: Any, arrays: Arrays) -> Any:
    """An executor, given an array for each input and weight."""
    known = {name: arrays[name] for name in symbol.list_arguments() if name in arrays}
    types = {name: x.dtype for name, x in known.items()}
    shapes = {name: x.shape for name, x in known.items()}
    executor = symbol.simple_bind(mx.cpu(), "null", types, **shapes)
    for name, target in {**executor.arg_dict, **executor.aux_dict}.items():
        target[:] = arrays.get(name, 0)
    return executor


def save_model(folder: Path, symbol: Any, weights: Arrays) -> None:
    """Writes model-symbol.json, and model-0000.params if there are weights."""
    folder.mkdir(parents=True, exist_ok=True)
    symbol.save(str(folder / "model-symbol.json"), remove_amp_cast=False)
    states = set(symbol.list_auxiliary_states())
    stored = {
        f"{'aux' if name in states else 'arg'}:{name}": mx.nd.array(x, dtype=x.dtype)
        for name, x in weights.items()
    }
    if stored:
        mx.nd.save(str(folder / "model-0000.params"), stored)


def save_runs(folder: Path, symbol: Any, weights: Arrays, input_sets: Sequence[Arrays]) -> None:
    """Writes inputs-N.npz and expected-N.npz for each set of inputs."""
    names = symbol.list_outputs()
    for number, inputs in enumerate(input_sets):
        outputs = [y.asnumpy() for y in bind(symbol, {**weights, **inputs}).forward()]
        np.savez(folder / f"inputs-{number}.npz", **inputs)
        np.savez(folder / f"expected-{number}.npz", **dict(zip(names, outputs, strict=True)))
