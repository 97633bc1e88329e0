"""Reads the shapes that an ONNX model declares, in the model's own words.

A program's signature has the sizes that the compiler worked out, but ONNX Runtime reports these.
"""

from __future__ import annotations

import mmap
import os

from weir._protobuf import Message, fields, text, varint

Shape = list[int | str | None]

# Field numbers of onnx.proto.
_GRAPH, _INPUT, _OUTPUT, _NAME = 7, 11, 12, 1
_PATH_TO_DIMS = (2, 1, 2, 1)  # type, tensor_type, shape, dim
_DIM_VALUE, _DIM_PARAM = 1, 2


def _dim(data: Message, span: slice) -> int | str | None:
    for value in fields(data, span, _DIM_VALUE):
        size = varint(data, value.start)[0]
        return size if size < 2**63 else None
    return text(data, span, _DIM_PARAM) or None


def _shapes(data: Message) -> dict[str, Shape]:
    shapes: dict[str, Shape] = {}
    if data[0] != 1 << 3:  # A model starts with its IR version; this may be IR text.
        return shapes
    for graph in fields(data, slice(0, len(data)), _GRAPH):
        for port in fields(data, graph, _INPUT, _OUTPUT):
            spans = [port]
            for number in _PATH_TO_DIMS:
                spans = [inner for span in spans for inner in fields(data, span, number)]
            shapes.setdefault(text(data, port, _NAME), [_dim(data, span) for span in spans])
    return shapes


def declared_shapes(source: str | bytes) -> dict[str, Shape]:
    """By the name of each input and output, for a model that has been imported without error."""
    if isinstance(source, bytes):
        return _shapes(source)
    if not os.path.isfile(source):  # a pipe, which cannot be read again
        return {}
    with open(source, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
        return _shapes(data)
