"""Weir, ONNX Runtime and OpenVINO behind one interface.

Each binds its inputs beforehand, so that a timed call converts and copies nothing.
"""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import onnx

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


def load_weir(build: Path) -> ctypes.CDLL:
    library = ctypes.CDLL(str(build.resolve() / "libweir.so"))
    returning: dict[Any, str] = {
        ctypes.c_void_p: "import compile pool_create tensor_wrap call tensor_data",
        ctypes.c_char_p: "version status_message",
        ctypes.c_size_t: "program_output_count tensor_byte_count",
        ctypes.POINTER(ctypes.c_int64): "tensor_dims",
        None: "graph_free status_free tensor_release",
    }
    for result, names in returning.items():
        for name in names.split():
            getattr(library, f"weir_{name}").restype = result
    return library


class Weir:
    def __init__(self, setup: Setup) -> None:
        self.library = weir = load_weir(setup.build)
        self.version: str = weir.weir_version().decode()
        graph = self.make(weir.weir_import, os.fsencode(setup.model))
        self.program = self.make(weir.weir_compile, graph, None)
        weir.weir_graph_free(graph)
        self.pool = self.make(weir.weir_pool_create, setup.threads)

    def check(self, status: int | None) -> None:
        if status:
            message = self.library.weir_status_message(ctypes.c_void_p(status))
            self.library.weir_status_free(ctypes.c_void_p(status))
            raise RuntimeError(message.decode(errors="replace"))

    def make(self, function: Callable[..., int | None], *arguments: object) -> ctypes.c_void_p:
        handle = ctypes.c_void_p()
        self.check(function(*arguments, ctypes.byref(handle)))
        return handle

    def wrap(self, array: Array) -> ctypes.c_void_p:
        dtype = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        dims = (ctypes.c_int64 * array.ndim)(*array.shape)
        data = ctypes.c_void_p(array.ctypes.data)
        return self.make(self.library.weir_tensor_wrap, dtype, array.ndim, dims, data)

    def copy(self, tensor: ctypes.c_void_p) -> Array:
        weir = self.library
        dtype = onnx.helper.tensor_dtype_to_np_dtype(weir.weir_tensor_dtype(tensor))
        array = np.empty(weir.weir_tensor_dims(tensor)[: weir.weir_tensor_rank(tensor)], dtype)
        ctypes.memmove(array.ctypes.data, weir.weir_tensor_data(tensor), array.nbytes)
        return array

    def bind(self, inputs: list[Array]) -> Bound:
        count = self.library.weir_program_output_count(self.program)
        results = (ctypes.c_void_p * count)()
        step = ctypes.sizeof(ctypes.c_void_p)
        slots = [ctypes.c_void_p.from_buffer(results, i * step) for i in range(count)]
        release = self.library.weir_tensor_release
        run = partial(
            self.library.weir_call,
            self.pool,
            self.program,
            (ctypes.c_void_p * len(inputs))(*map(self.wrap, inputs)),
            ctypes.c_size_t(len(inputs)),
            results,
            ctypes.c_size_t(count),
        )

        def call() -> None:
            if status := run():
                self.check(status)
            for slot in slots:
                release(slot)

        def outputs() -> list[Array]:
            self.check(run())
            arrays = [self.copy(slot) for slot in slots]
            for slot in slots:
                release(slot)
            return arrays

        return Bound(call, outputs)


class OnnxRuntime:
    def __init__(self, setup: Setup) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = setup.threads
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
        options.log_severity_level = 3
        self.version: str = onnxruntime.__version__
        self.session = onnxruntime.InferenceSession(
            setup.model, options, providers=["CPUExecutionProvider"]
        )

    def bind(self, inputs: list[Array]) -> Bound:
        binding = self.session.io_binding()
        for port, array in zip(self.session.get_inputs(), inputs, strict=True):
            binding.bind_cpu_input(port.name, array)
        names = [port.name for port in self.session.get_outputs()]
        distinct = dict.fromkeys(names)
        for name in distinct:
            binding.bind_output(name)
        call = partial(self.session.run_with_iobinding, binding)

        def outputs() -> list[Array]:
            call()
            arrays = dict(zip(distinct, binding.copy_outputs_to_cpu(), strict=True))
            return [arrays[name] for name in names]

        return Bound(call, outputs)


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

    def bind(self, inputs: list[Array]) -> Bound:
        request = self.model.create_infer_request()
        for port, array in zip(self.model.inputs, inputs, strict=True):
            request.set_tensor(port, self.share(array))
        call = partial(request.infer, share_outputs=True)

        def outputs() -> list[Array]:
            call()
            return [tensor.data.copy() for tensor in request.output_tensors]

        return Bound(call, outputs)


WEIR = "weir"
ENGINES: dict[str, Callable[[Setup], Engine]] = {
    WEIR: Weir,
    "onnxruntime": OnnxRuntime,
    "openvino": OpenVino,
}
