"""IREE and torch.compile as engines. Each compiles for one data set's sizes, which suits it best.

Needs: what make_zoo.py does, and iree-base-compiler iree-base-runtime
"""

from __future__ import annotations

import hashlib
import importlib.metadata
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from cases import Array
from engines import Bound, Engine, Setup
from machine import cpu_name

IREE_OLDEST_OPSET = 17
IREE_FLAGS = [
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=host",
    "--iree-opt-level=O3",
    "--iree-opt-data-tiling",
    "--iree-llvmcpu-stack-allocation-limit=131072",  # its layer norms need more than the default
]


def with_fixed_sizes(path: Path, inputs: list[Array]) -> onnx.ModelProto:
    model = onnx.load(path)
    if any(not opset.domain and opset.version < IREE_OLDEST_OPSET for opset in model.opset_import):
        model = onnx.version_converter.convert_version(model, IREE_OLDEST_OPSET)
    sizes = {
        dim.dim_param: size
        for port, array in zip(model.graph.input, inputs, strict=True)
        for dim, size in zip(port.type.tensor_type.shape.dim, array.shape, strict=True)
        if dim.dim_param
    }
    for value in (*model.graph.input, *model.graph.value_info, *model.graph.output):
        for dim in value.type.tensor_type.shape.dim:
            if dim.dim_param in sizes:
                dim.dim_value = sizes[dim.dim_param]
    return onnx.shape_inference.infer_shapes(model, data_prop=True)


class Iree:
    def __init__(self, setup: Setup) -> None:
        import iree.runtime

        iree.runtime.flags.parse_flags(f"--task_topology_group_count={setup.threads}")
        self.version = importlib.metadata.version("iree-base-compiler")
        self.config = iree.runtime.Config("local-task")
        self.path, self.cache = setup.model, setup.build / "iree"

    def compile(self, inputs: list[Array]) -> Any:
        import iree.compiler
        from iree.compiler.extras import onnx_importer
        from iree.compiler.ir import Context

        info = onnx_importer.ModelInfo(with_fixed_sizes(self.path, inputs))
        module = info.create_module(context=Context()).operation
        onnx_importer.NodeImporter.define_function(info.main_graph, module).import_all()
        with tempfile.NamedTemporaryFile() as file:
            module.write_bytecode(file)
            file.flush()
            return iree.compiler.compile_file(file.name, extra_args=IREE_FLAGS)

    def bind(self, inputs: list[Array]) -> Bound:
        import iree.runtime

        key = repr([self.path.stat().st_mtime_ns, self.version, IREE_FLAGS, cpu_name()])
        key += repr([str(self.path.resolve()), *(x.shape for x in inputs)])
        compiled = self.cache / f"{hashlib.sha256(key.encode()).hexdigest()}.vmfb"
        if not compiled.exists():  # It takes minutes, and serves any number of threads.
            self.cache.mkdir(exist_ok=True)
            compiled.with_suffix(".part").write_bytes(self.compile(inputs))
            compiled.with_suffix(".part").rename(compiled)
        module = iree.runtime.VmModule.copy_buffer(self.config.vm_instance, compiled.read_bytes())
        name = next(name for name in module.function_names if not name.endswith("$async"))
        arguments = [iree.runtime.asdevicearray(self.config.device, x) for x in inputs]
        call = partial(iree.runtime.load_vm_module(module, self.config)[name], *arguments)
        return Bound(call, lambda: as_arrays(call()))


class TorchCompile:
    """Runs the PyTorch model from which make_zoo.py wrote the folder of that name."""

    def __init__(self, setup: Setup) -> None:
        import torch

        from make_zoo import ZOO

        name = setup.model.resolve().parent.name
        if name not in ZOO:
            raise ValueError(f"{name} is not a model of the zoo")
        torch.manual_seed(0)
        self.model = ZOO[name]().model.eval()
        torch.set_num_threads(setup.threads)
        torch.set_grad_enabled(False)
        self.version: str = torch.__version__

    def bind(self, inputs: list[Array]) -> Bound:
        import torch
        import torch._inductor.config

        torch._inductor.config.freezing = True  # so that it may fold and pack the weights
        torch._inductor.config.compile_threads = 1  # no pool of processes to outlive its turn
        torch.compiler.reset()
        call = partial(torch.compile(self.model, dynamic=False), *map(torch.tensor, inputs))
        return Bound(call, lambda: as_arrays(call()))


def as_arrays(result: Any) -> list[Array]:
    return [np.asarray(x) for x in (result if isinstance(result, tuple) else [result])]


OTHER_COMPILERS: dict[str, Callable[[Setup], Engine]] = {
    "iree": Iree,
    "torch.compile": TorchCompile,
}
