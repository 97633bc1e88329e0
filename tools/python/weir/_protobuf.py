"""Finds fields in a protocol buffer, without copying or decoding the rest."""

from __future__ import annotations

import mmap
from collections.abc import Iterator

Message = bytes | mmap.mmap


def varint(data: Message, at: int) -> tuple[int, int]:
    value = shift = 0
    while data[at] >= 0x80:
        value |= (data[at] & 0x7F) << shift
        shift, at = shift + 7, at + 1
    return value | data[at] << shift, at + 1


def fields(data: Message, span: slice, *numbers: int) -> Iterator[slice]:
    """Where each value of those fields lies. The importer has already checked the encoding."""
    at = span.start
    while at < span.stop:
        tag, start = varint(data, at)
        if tag & 7 == 0:
            at = varint(data, start)[1]
        elif tag & 7 == 2:
            size, start = varint(data, start)
            at = start + size
        else:
            at = start + (8 if tag & 7 == 1 else 4)
        if tag >> 3 in numbers:
            yield slice(start, at)


def text(data: Message, span: slice, number: int) -> str:
    found = (data[value].decode(errors="surrogateescape") for value in fields(data, span, number))
    return next(found, "")
