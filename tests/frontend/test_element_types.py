"""ONNX's node tests again, with their inputs changed to each other type that the schema allows.

The expected values are onnx.reference's. CI takes one type for each operator, in turn.
WEIR_ALL_TYPES=. takes every type, for several tests of each operator that the pattern finds."""

import collections
import os
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from model_folders import failures, save_folder
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

DATA = Path(onnx.__file__).parent / "backend" / "test" / "data" / "node"
THOROUGHLY = os.environ.get("WEIR_ALL_TYPES")
TYPES = ["float16", "bfloat16", "double", "float", "bool", "float8e5m2", "uint4"] + [
    f"{sign}int{bits}" for bits in (8, 16, 32, 64) for sign in ("", "u")
]
TOLERANCES = {"float16": "2e-3", "bfloat16": "1.6e-2"}

# Their results are random, or their types are tied to attributes, subgraphs or each other.
SKIPPED = re.compile(
    "Bernoulli|Dropout|Random|Cast|If|Loop|Scan|Sequence|Optional|String|Image|QLinear|[qQ]uantize"
)
# The reference has these right only for floats.
INEXACT = re.compile("GridSample|Reduce(L2|LogSum|Mean)")


def cases():
    """Models of one node, with their inputs."""
    seen = collections.Counter()
    for folder in sorted(DATA.iterdir()):
        if re.search("expanded|empty_set", folder.name):
            continue
        model = onnx.load(folder / "model.onnx")
        node, ports = model.graph.node[0], [*model.graph.input, *model.graph.output]
        plain = all(port.type.tensor_type.elem_type not in (0, 8) for port in ports)
        if not plain or len(model.graph.node) > 1 or node.domain or SKIPPED.match(node.op_type):
            continue
        seen[node.op_type] += 1
        wanted = seen[node.op_type] in ((1, 2, 5) if THOROUGHLY else (1,))
        if wanted and model.graph.input and re.search(THOROUGHLY or "", node.op_type):
            paths = sorted(folder.glob("test_data_set_0/input_*.pb"))
            yield folder.name, model, [numpy_helper.to_array(onnx.load_tensor(p)) for p in paths]


def parameters_of(names, formals):
    """The type parameter of each name. The last formal may be variadic."""
    return {
        name: formals[min(i, len(formals) - 1)].type_str for i, name in enumerate(names) if name
    }


def converted(x, dtype):
    """Integers are small and not 0, so that no result depends on overflow or division by 0."""
    if dtype.kind == "b":
        return np.asarray(x > np.median(x) if x.size else x, bool)
    if "int" in dtype.name and x.dtype.kind == "f" and (x.size != 1 or x % 1):
        x = np.clip(np.nan_to_num(x * 2), -3, 3).astype(np.int8)
        x = np.where(x == 0, 1, x)
    return np.asarray(np.abs(x) if "uint" in dtype.name else x).astype(dtype)


def retyped(model, arrays):
    """With the inputs' types as given, and no type or shape for the outputs."""
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    for port, x in zip(copy.graph.input, arrays, strict=True):
        port.type.tensor_type.elem_type = helper.np_dtype_to_tensor_dtype(x.dtype)
    for port in copy.graph.output:
        port.ClearField("type")
    return copy


def reference(model, inputs):
    """Short floats are computed in 32 bits, as Weir promises."""
    wide = [x.astype(np.float32) if re.search("float(8|16)", x.dtype.name) else x for x in inputs]
    if INEXACT.match(model.graph.node[0].op_type):
        wide[0] = wide[0].astype(np.float64)
    feeds = {port.name: x for port, x in zip(model.graph.input, wide, strict=True)}
    return [np.asarray(y) for y in ReferenceEvaluator(retyped(model, wide)).run(None, feeds)]


def variants(model, arrays, turn):
    """Each has the name of the new type, the inputs, and the types of the outputs."""
    graph = model.graph
    schema = onnx.defs.get_schema(graph.node[0].op_type, model.opset_import[0].version)
    parameters = parameters_of(graph.node[0].input, schema.inputs)
    parameters |= parameters_of(graph.node[0].output, schema.outputs)
    changes = [
        (constraint.type_param_str, name)
        for constraint in schema.type_constraints
        for name in TYPES
        if f"tensor({name})" in constraint.allowed_type_strs
        and any(
            parameters[port.name] == constraint.type_param_str
            and port.type.tensor_type.elem_type != getattr(TensorProto, name.upper())
            for port in graph.input
        )
    ]
    for changed, name in changes if THOROUGHLY or not changes else [changes[turn % len(changes)]]:
        code = getattr(TensorProto, name.upper())
        inputs = [
            converted(x, helper.tensor_dtype_to_np_dtype(code))
            if parameters[port.name] == changed
            else x
            for port, x in zip(graph.input, arrays, strict=True)
        ]
        codes = [
            code if parameters[port.name] == changed else port.type.tensor_type.elem_type
            for port in graph.output
        ]
        yield f"{changed}-{name}", inputs, [helper.tensor_dtype_to_np_dtype(c) for c in codes]


def save_variant(folder, model, inputs, outputs):
    """Short lists of integers become constants, as exporters have them."""
    model, fed = retyped(model, inputs), inputs[:1]
    for port, x in list(zip(model.graph.input, inputs, strict=True))[1:]:
        if x.dtype.kind == "i" and x.ndim <= 1 and x.size <= 8:
            model.graph.initializer.append(numpy_helper.from_array(x, port.name))
            model.graph.input.remove(port)
        else:
            fed.append(x)
    save_folder(folder, model, [(fed, outputs)])


@pytest.mark.filterwarnings("ignore")
def test_operators_take_every_type(tmp_path):
    by_tolerance = collections.defaultdict(list)
    for turn, (case, model, arrays) in enumerate(cases()):
        for change, inputs, dtypes in variants(model, arrays, turn):
            try:
                results = list(zip(reference(model, inputs), dtypes, strict=True))
            except (TypeError, ValueError, RuntimeError, IndexError):
                continue  # The reference lacks this type, or the new values make no sense.
            if all(dtype.kind not in "iu" or np.isfinite(y).all() for y, dtype in results):
                folder = tmp_path / f"{case}-{change}"
                save_variant(folder, model, inputs, [y.astype(dtype) for y, dtype in results])
                by_tolerance[TOLERANCES.get(dtypes[0].name, "1e-5")].append(folder)
    assert THOROUGHLY or sum(map(len, by_tolerance.values())) >= 130
    failed = {}
    for tolerance, folders in by_tolerance.items():
        failed |= failures(folders, "--rtol", tolerance, "--scale-tol", tolerance)
    assert not failed, "\n".join(f"{name}: {why.splitlines()[0]}" for name, why in failed.items())
