"""Inspecting a model, and comparing two."""

from __future__ import annotations

import itertools
import json
import threading
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from weir import _native
from weir._entries import (
    Blocker,
    Buffer,
    Graph,
    Kernel,
    Node,
    Operator,
    Refusal,
    Step,
    by_name,
    entries,
    link,
    read_graph,
)
from weir._errors import InvalidArgumentError, UnsupportedError
from weir._model import Recipe, encoded, warm_up
from weir._program import Model, Path, Program
from weir._report import Report, compile_inspected, open_sizes


class Inspection:
    """A model, and what the compiler makes of it. `str` gives the summary.

    Its attributes are the members of the JSON document, and entries refer to each other directly.
    """

    path: str | None
    format: str
    target: str | None
    size_error: str | None
    parameters: int
    parameter_bytes: int
    multiply_adds: int
    flops: int
    flops_formula: str | None
    weight_bytes: int
    arena_bytes: int
    scratch_bytes: int
    parallelism: float
    is_estimate: bool

    def __init__(
        self, recipe: Recipe, assume: Mapping[str, int], graph: _native.Graph | None = None
    ) -> None:
        self._recipe, self._graph = recipe, graph
        self._native = self._open(assume)
        self._lock = threading.Lock()
        names = map(self._native.stage, itertools.count())
        self.stages = tuple(iter(names.__next__, None))

        document = json.loads(self.render(format="json"))
        vars(self).update({name: document[name] for name in Inspection.__annotations__})
        self.metadata = by_name(document["metadata"])
        self.inputs, self.outputs = by_name(document["inputs"]), by_name(document["outputs"])
        self.sizes: dict[str, int] = {size["name"]: size["size"] for size in document["sizes"]}
        self.operators = entries(Operator, document["operators"])
        self.blockers = entries(Blocker, document["blockers"])
        self.kernels = entries(Kernel, document["kernels"])
        self.buffers = entries(Buffer, document["buffers"])
        rows = [{**row, "refusals": entries(Refusal, row["refusals"])} for row in document["steps"]]
        self.steps = entries(Step, rows)
        self.source = read_graph(document["source"], self.steps, ())
        self._link()

    def _open(self, assume: Mapping[str, int]) -> _native.Inspection:
        sizes = tuple((encoded(name), size) for name, size in assume.items())
        return _native.Inspection(self._recipe.arguments(), sizes, self._graph)

    def _link(self) -> None:
        nodes, steps, buffers = self.source.nodes, self.steps, self.buffers
        link(steps, {"node": nodes, "nodes": nodes, "kernel": self.kernels, "parent": steps})
        link(steps, {"predecessors": steps, "successors": steps})
        link(steps, {"reads": buffers, "writes": buffers})
        link([*self.blockers, *(r for step in steps for r in step.refusals)], {"node": nodes})
        link(buffers, {"writers": steps, "readers": steps})
        link(self.kernels, {"steps": steps})
        for kernel in self.kernels:
            del vars(kernel)["code"]

    def node(self, name: str) -> Node:
        """The first source node of that name."""
        for node in self.source.nodes:
            if node.name == name:
                return node
        raise InvalidArgumentError(f"the model has no node named {name!r}")

    def graph(self, stage: str) -> Graph:
        """The graph at "source" or "imported", or after a pass."""
        if stage == "source":
            return self.source
        rows = json.loads(self.render(stage, format="json"))["graph"]
        if rows is None:
            raise InvalidArgumentError(f'the stage "{stage}" is not a graph')
        return read_graph(rows, self.steps, self.source.nodes)

    def code(self, kernel: Kernel | int, stage: str) -> str:
        """A kernel as "kernel" IR, "llvm" IR, "assembly", "cuda" or "ptx"."""
        with self._lock:
            return self._native.code(kernel if isinstance(kernel, int) else kernel.id, stage)

    def render(
        self,
        stage: str = "summary",
        *,
        node: str | None = None,
        radius: int | None = None,
        format: str = "text",
    ) -> str:
        """What `weir inspect` prints with these options, as "text", "json" or "dot"."""
        if radius is not None and radius < 0:
            raise InvalidArgumentError(f"radius must be 0 or more, not {radius}")
        name = None if node is None else encoded(node)
        with self._lock:
            return self._native.render(stage, name, -1 if radius is None else radius, format)

    def report(self, profile: Mapping[str, Any] | None = None, *, threads: int = 0) -> Report:
        """The HTML report.

        profile: inputs by name. The model is then compiled and timed on them, with `threads` as for
            `compile`, and everything in the report is counted at their sizes.
        """
        if profile is None:
            with self._lock:
                return Report(self._native.report(None, None))
        compiled = compile_inspected(
            self._recipe._replace(threads=threads), self._graph, self.format
        )
        program, inputs = warm_up(compiled, profile)
        return Report(self._open(open_sizes(program, inputs)).report(program, inputs))

    def _repr_html_(self) -> str | None:
        try:
            return self.report()._repr_html_()
        except UnsupportedError:  # A build without dagre leaves the notebook the summary.
            return None

    def __str__(self) -> str:
        return self.render().rstrip("\n")

    __repr__ = __str__


def inspect(
    model: Model | Program,
    *,
    assume: Mapping[str, int] | None = None,
    dims: Mapping[str, int] | None = None,
    device: str | None = None,
    target: str | None = None,
    precision: str = "f32",
    pins: Mapping[str, Any] | None = None,
    shapes: Mapping[str, Sequence[int | str | None]] | None = None,
    expose: Iterable[str] = (),
    params: Path | None = None,
) -> Inspection:
    """Reads and plans anything that `compile` takes, a `.weir` file or a program. It generates no
    code, and a model that cannot be compiled has `blockers` rather than an error.

    assume: the open sizes at which to count. The rest are 1 on a first axis, and otherwise 64.
    The other arguments are those of `compile`.
    """
    source = model._state()[0].tobytes() if isinstance(model, Program) else model
    recipe = Recipe.of(source, dims, device, target, precision, pins, shapes, params, expose)
    return Inspection(recipe, assume or {})


class Difference(NamedTuple):
    """A side is None if it lacks the thing."""

    section: str
    name: str
    a: str | int | None
    b: str | int | None


class Differences(tuple[Difference, ...]):
    """Empty if two models are the same. `str` gives what `weir diff` prints."""

    _text = ""

    def __str__(self) -> str:
        return self._text.rstrip("\n")


def diff(a: Inspection | Model | Program, b: Inspection | Model | Program) -> Differences:
    """Compares two models. To compare two compiles of one, inspect it with each one's options."""
    first, second = ((x if isinstance(x, Inspection) else inspect(x))._native for x in (a, b))
    rows = json.loads(first.diff(second, "json"))["differences"]
    differences = Differences(Difference(**row) for row in rows)
    differences._text = first.diff(second, "text")
    return differences
