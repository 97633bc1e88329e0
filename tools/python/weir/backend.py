"""Weir as an `onnx.backend`. Importing this module does not import `onnx`; using it does."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from weir._errors import InvalidArgumentError, UnsupportedError
from weir._model import compile
from weir._native import gpu_count
from weir._program import Model, Outputs

if TYPE_CHECKING:
    from onnx import ModelProto, NodeProto

__all__ = ["BackendRep", "is_compatible", "prepare", "run_model", "run_node", "supports_device"]


def supports_device(device: str) -> bool:
    """ONNX's names are "CPU", "CUDA" and "CUDA:N"."""
    kind, _, ordinal = device.partition(":")
    if kind == "CUDA" and (ordinal or "0").isdecimal():
        return int(ordinal or "0") < gpu_count()
    return kind == "CPU"


def is_compatible(model: ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
    """Whether the model itself is supported shows only when it is compiled."""
    return supports_device(device)


class BackendRep:
    """A prepared model."""

    def __init__(self, model: Model, device: str = "CPU") -> None:
        self._program = compile(model, device="cpu" if device.startswith("CPU") else device.lower())

    def run(self, inputs: Any, **kwargs: Any) -> Outputs:
        """Takes a dict, a list of inputs in order, or one array."""
        return self._program.run(*(inputs if isinstance(inputs, list | tuple) else [inputs]))


def _by_name(names: Sequence[str], arrays: Sequence[Any]) -> dict[str, Any]:
    if len(names) != len(arrays):
        raise InvalidArgumentError(f"got {len(arrays)} inputs for {tuple(names)}")
    return dict(zip(names, arrays, strict=True))


def prepare(model: Model, device: str = "CPU", **kwargs: Any) -> BackendRep:
    if not supports_device(device):
        raise UnsupportedError(f"the device {device} is not supported")
    return BackendRep(model, device)


def run_model(model: Model, inputs: Any, device: str = "CPU", **kwargs: Any) -> Outputs:
    return prepare(model, device).run(inputs)


def run_node(
    node: NodeProto, inputs: Any, device: str = "CPU", outputs_info: Any = None, **kwargs: Any
) -> Outputs:
    """`opset_version` may be given. The default is the newest that `onnx` knows."""
    from onnx import defs, helper

    if not isinstance(inputs, Mapping):
        inputs = _by_name([name for name in node.input if name], inputs)
    arrays = {name: np.asarray(value) for name, value in inputs.items()}
    ports = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
        for name, a in arrays.items()
    ]
    results = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
    opset = helper.make_opsetid(node.domain, kwargs.get("opset_version", defs.onnx_opset_version()))
    graph = helper.make_graph([node], node.op_type, ports, results)
    return run_model(helper.make_model(graph, opset_imports=[opset]), arrays, device)
