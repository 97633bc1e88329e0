"""The entries of an inspection: those of its JSON document, with objects in place of ids."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

Json = dict[str, Any]


class Entry:
    """Its attributes are the members that docs/inspect-json.md lists."""

    _SHOWN: tuple[str, ...] = ()

    def __init__(self, members: Json) -> None:
        vars(self).update(members)

    def __repr__(self) -> str:
        shown = " ".join(repr(getattr(self, name)) for name in self._SHOWN)
        return f"<{type(self).__name__} {shown}>"


class Value(Entry):
    _SHOWN = "name", "type"
    id: int
    name: str
    role: str
    type: str | None
    producer: Node | None
    readers: tuple[Node, ...]
    parameters: int
    is_output: bool


class Node(Entry):
    _SHOWN = "op", "name"
    id: int
    name: str
    op: str
    domain: str
    parent: Node | None
    region: str | None
    inputs: tuple[Value | None, ...]
    outputs: tuple[Value | None, ...]
    yields: tuple[Value, ...]
    attributes: dict[str, str]
    parameters: int
    multiply_adds: int
    flops: int
    fate: str
    stage: str | None
    steps: tuple[Step, ...]
    source: Node | None


class Graph(NamedTuple):
    nodes: tuple[Node, ...]
    values: tuple[Value, ...]


class Refusal(Entry):
    _SHOWN = "reason", "message"
    reason: str
    message: str
    node: Node | None


class Step(Entry):
    _SHOWN = "id", "kind", "name"
    id: int
    kind: str
    name: str
    node: Node | None
    nodes: tuple[Node, ...]
    kernel: Kernel | None
    group: str | None
    ops: str | None
    type: str | None
    parent: Step | None
    region: str | None
    plan: int
    predecessors: tuple[Step, ...]
    successors: tuple[Step, ...]
    reads: tuple[Buffer, ...]
    writes: tuple[Buffer, ...]
    calls: int
    flops: int
    bytes: int
    tiles: int
    is_estimate: bool
    is_critical: bool
    refusals: tuple[Refusal, ...]


class Kernel(Entry):
    _SHOWN = "id", "schedule"
    id: int
    schedule: str
    steps: tuple[Step, ...]


class Buffer(Entry):
    _SHOWN = "id", "kind", "type"
    id: int
    kind: str
    name: str | None
    type: str | None
    bytes: int
    plan: int | None
    offset: int | None
    writers: tuple[Step, ...]
    readers: tuple[Step, ...]


class Blocker(Entry):
    _SHOWN = "node", "message"
    node: Node | None
    message: str


class Operator(Entry):
    _SHOWN = "op", "count"
    op: str
    domain: str
    count: int
    parameters: int
    multiply_adds: int
    flops: int


E = TypeVar("E", bound=Entry)


def entries(kind: type[E], rows: Sequence[Json]) -> tuple[E, ...]:
    return tuple(map(kind, rows))


def by_name(texts: Sequence[Json]) -> dict[str, str]:
    return {text["name"]: text["value"] for text in texts}


def link(sources: Sequence[Entry], targets: Mapping[str, Sequence[Entry]]) -> None:
    """Replaces the ids in each named attribute with the entries of that list."""
    for entry in sources:
        members = vars(entry)
        for name, listed in targets.items():
            ids = members[name]
            if isinstance(ids, list):
                members[name] = tuple(None if i is None else listed[i] for i in ids)
            elif ids is not None:
                members[name] = listed[ids]


def read_graph(rows: Json, steps: Sequence[Step], sources: Sequence[Node]) -> Graph:
    nodes = entries(Node, [{**n, "attributes": by_name(n["attributes"])} for n in rows["nodes"]])
    values = entries(Value, rows["values"])
    link(nodes, {"inputs": values, "outputs": values, "yields": values})
    link(nodes, {"parent": nodes, "steps": steps, "source": sources})
    link(values, {"producer": nodes, "readers": nodes})
    return Graph(nodes, values)
