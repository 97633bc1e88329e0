"""Writes each output of the MXNet test cases as small models: the JSON, a NUL and the `.params`.

usage: .cache/mxnet/bin/python mxnet_seeds.py FOLDER
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "frontend"))
from mxnet_cases import SIZES, S, cases, mx, noise, numpy_operators, seeded_weights


def saved(arrays):
    with tempfile.NamedTemporaryFile() as file:
        mx.nd.save(file.name, arrays)
        return Path(file.name).read_bytes()


def seed(symbol, arrays):
    """A node has a line, so that the fuzzer can move it whole."""
    text = json.dumps(json.loads(symbol.tojson(remove_amp_cast=False)), separators=(",", ":"))
    used = {n: mx.nd.array(x, dtype=x.dtype) for n, x in arrays.items() if f'"{n}"' in text}
    return text.replace('{"op"', '\n{"op"').encode() + b"\0" + saved(used)


def seeds(build, specifications):
    """Inputs are open in one seed, and stored in another, which fixes their sizes."""
    inputs = {}
    for name, given in specifications.items():
        shape, convert = (given, np.asarray) if isinstance(given, str) else given
        inputs[name] = convert(noise(name, [int(SIZES[0].get(s, s)) for s in shape.split(",")]))
    group = S.Group(list(build(**{n: S.var(n, dtype=x.dtype) for n, x in inputs.items()})))
    ranks = {name: str(x.shape) for name, x in inputs.items()}
    with mx.np_shape(build is numpy_operators):
        weights = seeded_weights(group, inputs)
        for symbol in group:
            yield seed(symbol, {**weights, **inputs})
            yield seed(symbol, weights)
        for variable in group.get_internals():
            if variable.name in ranks:
                variable._set_attr(__shape__=ranks[variable.name])
        yield from (seed(symbol, weights) for symbol in group)


def sparse_seeds():
    for kind in "csr", "row_sparse":
        text = (S.var("x") + S.var("w")).tojson().encode()
        yield text + b"\0" + saved({"w": mx.nd.eye(3, 4).tostype(kind)})


for number, data in enumerate([*sparse_seeds(), *(s for c in cases.values() for s in seeds(*c))]):
    Path(sys.argv[1], str(number)).write_bytes(data)
