"""Makes the graph for a seed, runs it, and cuts a failure down to a few nodes."""

import contextlib
import dataclasses
import functools
import platform
import warnings
from pathlib import Path

import numpy as np
import onnx
from onnx import helper
from onnx.reference import ReferenceEvaluator

import weir

from .builder import Graph, Value
from .operators import STEPS, has_elements
from .oracle import Rejected, distance, make_model, onnx_type
from .patterns import PATTERNS


@functools.cache
def host_targets():
    if platform.machine() != "x86_64":
        return ["native"]
    flags = Path("/proc/cpuinfo").read_text().split()
    return ["x86-64", *["x86-64-v3"] * ("avx2" in flags), "native"]


def names_read(node):
    inner = (n for a in node.attribute if a.HasField("g") for n in a.g.node)
    return {*node.input, *(name for n in inner for name in names_read(n))}


@dataclasses.dataclass
class Case:
    graph: Graph
    outputs: list[Value]
    target: str
    fixes_sizes: bool  # at those of the first run, by the compiler's option
    cuts: frozenset[str] = frozenset()  # values that are fed, rather than computed
    device: str = "cpu"

    def model(self):
        g, needed, nodes = self.graph, {x.name for x in self.outputs}, []
        for node in reversed(g.nodes):
            if needed.intersection(node.output) - self.cuts:
                nodes.insert(0, node)
                needed |= names_read(node)
        declared = {name: dims for name, dims in g.inputs.items() if name in needed}
        for name in sorted(self.cuts & needed):
            dims = g.values[name].dims
            declared[name] = [
                d[0] if len(set(d)) == 1 else "n" + "_".join(map(str, d)) for d in dims
            ]
        inputs = [
            helper.make_tensor_value_info(name, onnx_type(g.values[name].dtype), dims)
            for name, dims in declared.items()
        ]
        outputs = [
            helper.make_tensor_value_info(x.name, onnx_type(x.dtype), None) for x in self.outputs
        ]
        constants = [tensor for tensor in g.constants if tensor.name in needed]
        return make_model(helper.make_graph(nodes, "random", inputs, outputs, constants), g.opset)

    def feeds(self, model, run):
        return {x.name: self.graph.values[x.name].runs[run].array for x in model.graph.input}


def make_case(seed):
    g = Graph(seed)
    results = []
    for _ in range(g.pick(1, 2, 3, 3, 4, 6)):
        for _ in range(20):
            node_count, visible = len(g.nodes), list(g.visible)
            with contextlib.suppress(Rejected):
                y = g.pick(*(PATTERNS if g.chance(0.4) else STEPS))(g)
                if g.has_empty_axes or has_elements(y) or g.chance(0.1):
                    results.append(y)
                    break
            g.nodes, g.visible = g.nodes[:node_count], visible
    read = set().union(*map(names_read, g.nodes))
    outputs = [y for y in results if y.name not in read]
    outputs += [x for x in g.visible if x.name[0] == "v" and g.chance(0.06)]
    outputs = list(dict.fromkeys(outputs or results or [g.value()]))
    return Case(g, outputs, host_targets()[seed % len(host_targets())], g.chance(0.1))


def difference(got, expected, bound):
    """None if they agree."""
    if (got.dtype, got.shape) != (expected.dtype, expected.shape):
        return f"is {got.dtype}{list(got.shape)}, not {expected.dtype}{list(expected.shape)}"
    with np.errstate(all="ignore"):
        wrong = ~(distance(got, expected) <= bound)
    if not wrong.any():
        return None
    at = tuple(np.argwhere(wrong)[0].tolist())
    return (
        f"has {wrong.sum()} of {wrong.size} wrong: {got[at]!r} at {at} is not within "
        f"{bound[at]:.2g} of {expected[at]!r}"
    )


def reference_agrees(model, feeds, index, got, bound):
    """ONNX's own evaluator settles a disagreement, when it can run the model."""
    with contextlib.suppress(Exception), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        expected = np.asarray(ReferenceEvaluator(model).run(None, feeds)[index])
        return not difference(
            got, expected, bound if bound.shape == got.shape else np.zeros(got.shape)
        )
    return False


@dataclasses.dataclass
class Verdict:
    failure: str | None = None
    overruled: str | None = None  # where onnx.reference sides with Weir


def judge(case, tamper=lambda model: model):
    """`tamper` changes what Weir alone is given."""
    model, verdict, sizes = case.model(), Verdict(), {}
    for x in model.graph.input if case.fixes_sizes else []:
        dims = zip(x.type.tensor_type.shape.dim, case.graph.values[x.name].dims, strict=True)
        sizes |= {dim.dim_param: size[0] for dim, size in dims if dim.dim_param}
    try:
        given = tamper(case.model())
        place = {"target": case.target} if case.device == "cpu" else {"device": case.device}
        program = weir.compile(given, dims=sizes, threads=1, cache=False, **place)
        for run in range(1 if sizes else case.graph.run_count):
            feeds = case.feeds(model, run)
            for index, got in enumerate(program.run(**feeds)):
                output = case.outputs[index]
                expected, bound = output.runs[run]
                if problem := difference(np.asarray(got), expected, bound):
                    problem = f"in run {run}, {output.name} {problem}"
                    if not reference_agrees(model, feeds, index, got, bound):
                        return Verdict(problem)
                    verdict.overruled = problem
    except weir.Error as error:
        return Verdict(str(error))
    return verdict


def reduced(case, is_interesting):
    """The earliest value that goes wrong on its own, from as few nodes as will do."""
    g = case.graph
    computed = [g.values[name] for node in case.model().graph.node for name in node.output]
    for outputs in [[x] for x in computed]:
        if is_interesting(judge(smaller := dataclasses.replace(case, outputs=outputs))):
            case = smaller
            break
    for node in reversed(case.model().graph.node):
        if len(node.output) == 1 and g.values[node.output[0]] not in case.outputs:
            smaller = dataclasses.replace(case, cuts=case.cuts | {node.output[0]})
            case = smaller if is_interesting(judge(smaller)) else case
    return case


def describe(case):
    model, verdict = case.model(), judge(case)
    for tensor in model.graph.initializer:
        array = onnx.numpy_helper.to_array(tensor)
        tensor.doc_string = str(array.tolist()) if array.size <= 12 else "..."
    lines = [f"{verdict.failure or verdict.overruled}", f"opset {case.graph.opset}, {case.target}"]
    lines += [helper.printable_value_info(x) for x in model.graph.input]
    lines += [f"%{t.name}{list(t.dims)} = {t.doc_string}" for t in model.graph.initializer]
    lines += [helper.printable_node(node) for node in model.graph.node]
    return "\n  ".join([*lines, "outputs " + ", ".join(x.name for x in case.outputs)])
