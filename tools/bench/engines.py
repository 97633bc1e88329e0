"""Weir, ONNX Runtime and OpenVINO behind one interface.

Each is called through its own Python package, on arrays that it can read in place.
"""

from __future__ import annotations

import importlib
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from cases import Array
from machine import DEFAULT_BUILD

# Both peers report their use over the network unless they are told not to; OpenVINO does it on
# importing its model converter, which is not needed here.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]


@dataclass(frozen=True)
class Setup:
    model: Path
    threads: int
    build: Path = DEFAULT_BUILD  # Weir's


@dataclass(frozen=True)
class Bound:
    call: Callable[[], object]
    outputs: Callable[[], list[Array]]  # runs once more, and keeps the result


class Engine(Protocol):
    version: str

    def bind(self, inputs: list[Array]) -> Bound:
        """The caller keeps `inputs` alive."""


class Runner(Engine, Protocol):
    def run(self, inputs: list[Array]) -> list[Array]:
        """The results may be the next call's inputs, and are gone after that."""


def import_weir(build: Path) -> Any:
    """The package in that build folder, ahead of any that is installed."""
    sys.path.insert(0, str(build.resolve() / "python"))
    return importlib.import_module("weir")


class Weir:
    def __init__(self, setup: Setup) -> None:
        weir = import_weir(setup.build)
        self.version: str = weir.__version__
        self.program = weir.compile(setup.model, threads=setup.threads, cache=False)

    def bind(self, inputs: list[Array]) -> Bound:
        call = partial(self.program.run, *inputs)
        return Bound(call, lambda: list(call()))

    def run(self, inputs: list[Array]) -> list[Array]:
        return list(self.program.run(*inputs))


class OnnxRuntime:
    settings: tuple[tuple[str, str], ...] = ()

    def __init__(self, setup: Setup) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = setup.threads
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
        options.log_severity_level = 3
        for key, value in self.settings:
            options.add_session_config_entry(key, value)
        self.version: str = onnxruntime.__version__
        self.session = onnxruntime.InferenceSession(
            setup.model, options, providers=["CPUExecutionProvider"]
        )
        self.names = [port.name for port in self.session.get_inputs()]

    def bind(self, inputs: list[Array]) -> Bound:
        call = partial(self.session.run, None, dict(zip(self.names, inputs, strict=True)))
        return Bound(call, call)

    def run(self, inputs: list[Array]) -> list[Array]:
        return self.bind(inputs).outputs()


class ExactOnnxRuntime(OnnxRuntime):
    """By default, on a CPU without VNNI, its sums of 8-bit products saturate."""

    settings = (("session.x64quantprecision", "1"),)


class OpenVino:
    def __init__(self, setup: Setup) -> None:
        import openvino

        settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_PRECISION_HINT": "f32",
            "INFERENCE_NUM_THREADS": setup.threads,
        }
        self.version: str = openvino.get_version().partition("-")[0]
        self.share = partial(openvino.Tensor, shared_memory=True)
        self.model = openvino.Core().compile_model(setup.model, "CPU", settings)
        self.requests: list[Any] = []

    def bind(self, inputs: list[Array]) -> Bound:
        request = self.model.create_infer_request()
        for port, array in zip(self.model.inputs, inputs, strict=True):
            request.set_tensor(port, self.share(array))
        call = partial(request.infer, share_outputs=True)

        def outputs() -> list[Array]:
            call()
            return [tensor.data.copy() for tensor in request.output_tensors]

        return Bound(call, outputs)

    def run(self, inputs: list[Array]) -> list[Array]:
        """Two requests take turns, so that one reads the other's results with no copy."""
        self.requests = self.requests[::-1] or [self.model.create_infer_request() for _ in range(2)]
        return list(self.requests[0].infer(inputs, share_inputs=True, share_outputs=True).values())


WEIR = "weir"
ENGINES: dict[str, Callable[[Setup], Runner]] = {
    WEIR: Weir,
    "onnxruntime": OnnxRuntime,
    "openvino": OpenVino,
}
