"""Writes MXNet's symbols and parameters, without MXNet."""

import json
import struct
from pathlib import Path

FILE = "m-symbol.json"


def save_params(arrays, path="m-0000.params", version=2):
    parts = [struct.pack("<QQQ", 0x112, 0, len(arrays))]
    for x in arrays.values():
        head = [b"", struct.pack("<I", 0xF993FAC8), struct.pack("<Ii", 0xF993FAC9, 0)][version]
        shape = struct.pack(f"<I{x.ndim}{'q' if version else 'I'}", x.ndim, *x.shape)
        parts += [head, shape, struct.pack("<iii", 1, 0, 0), x.tobytes()]
    parts.append(struct.pack("<Q", len(arrays)))
    parts += [struct.pack("<Q", len(name)) + name.encode() for name in arrays]
    Path(path).write_bytes(b"".join(parts))


def node(op, name, *inputs, **attributes):
    return {"op": op, "name": name, "attrs": attributes, "inputs": [[i, 0, 0] for i in inputs]}


def variables(*names):
    return [node("null", name) for name in names]


def save_symbol(*nodes, **extra):
    symbol = {"nodes": nodes, "heads": [[len(nodes) - 1, 0, 0]], **extra}
    Path(FILE).write_text(json.dumps(symbol, indent=2))
