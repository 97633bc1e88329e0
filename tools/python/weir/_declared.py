"""Reads the shapes that an ONNX model declares, in the model's own words.

A program's signature has the sizes that the compiler worked out, but ONNX Runtime reports these.
"""

from __future__ import annotations

import mmap
import os
from collections.abc import Iterator

Shape = list[int | str | None]
_Bytes = bytes | mmap.mmap

# Field numbers of onnx.proto.
_GRAPH, _INPUT, _OUTPUT, _NAME = 7, 11, 12, 1
_PATH_TO_DIMS = (2, 1, 2, 1)  # type, tensor_type, shape, dim
_DIM_VALUE, _DIM_PARAM = 1, 2


def _varint(data: _Bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while data[at] >= 0x80:
        value |= (data[at] & 0x7F) << shift
        shift, at = shift + 7, at + 1
    return value | data[at] << shift, at + 1


def _fields(data: _Bytes, span: slice, *numbers: int) -> Iterator[slice]:
    """Where each value of those fields lies. The importer has already checked the encoding."""
    at = span.start
    while at < span.stop:
        tag, start = _varint(data, at)
        if tag & 7 == 0:
            at = _varint(data, start)[1]
        elif tag & 7 == 2:
            size, start = _varint(data, start)
            at = start + size
        else:
            at = start + (8 if tag & 7 == 1 else 4)
        if tag >> 3 in numbers:
            yield slice(start, at)


def _text(data: _Bytes, span: slice, number: int) -> str:
    found = (data[value].decode(errors="surrogateescape") for value in _fields(data, span, number))
    return next(found, "")


def _dim(data: _Bytes, span: slice) -> int | str | None:
    for value in _fields(data, span, _DIM_VALUE):
        size = _varint(data, value.start)[0]
        return size if size < 2**63 else None
    return _text(data, span, _DIM_PARAM) or None


def _shapes(data: _Bytes) -> dict[str, Shape]:
    shapes: dict[str, Shape] = {}
    if data[0] != 1 << 3:  # A model starts with its IR version; this may be IR text.
        return shapes
    for graph in _fields(data, slice(0, len(data)), _GRAPH):
        for port in _fields(data, graph, _INPUT, _OUTPUT):
            spans = [port]
            for number in _PATH_TO_DIMS:
                spans = [inner for span in spans for inner in _fields(data, span, number)]
            shapes.setdefault(_text(data, port, _NAME), [_dim(data, span) for span in spans])
    return shapes


def declared_shapes(source: str | bytes) -> dict[str, Shape]:
    """By the name of each input and output, for a model that has been imported without error."""
    if isinstance(source, bytes):
        return _shapes(source)
    if not os.path.isfile(source):  # a pipe, which cannot be read again
        return {}
    with open(source, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
        return _shapes(data)
