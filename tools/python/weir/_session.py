"""The part of ONNX Runtime's interface that ordinary scripts use."""

from __future__ import annotations

import enum
import json
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from weir._arrays import Array, dtype_of
from weir._declared import Shape, declared_shapes
from weir._errors import InvalidArgumentError, UnsupportedError
from weir._imports import deferred
from weir._model import Recipe, SpecializingProgram, build, declared_ports
from weir._native import gpu_count
from weir._program import Model, Outputs, load, path_or_contents
from weir._values import Group

if TYPE_CHECKING:
    import concurrent.futures

    from weir._future import Future

_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
_NO_VERSION = 2**63 - 1
_TYPE_NAMES = {
    "float32": "float",
    "float64": "double",
    "float4_e2m1fn": "float4e2m1",
    "float6_e2m3fn": "float6e2m3",
    "float6_e3m2fn": "float6e3m2",
    "float8_e8m0fnu": "float8e8m0",
}


def get_available_providers() -> list[str]:
    return [_CUDA, _CPU] if gpu_count() else [_CPU]


def get_device() -> str:
    return "GPU" if gpu_count() else "CPU"


def set_default_logger_severity(severity: int) -> None:
    """Has no effect, since Weir logs nothing."""


def disable_telemetry_events() -> None:
    """Has no effect, since Weir reports nothing."""


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class _Options:
    def __init__(self) -> None:
        self._entries: dict[str, str] = {}
        self.log_severity_level = -1
        self.log_verbosity_level = 0
        self.logid = ""

    def __setattr__(self, name: str, value: object) -> None:
        if "_is_complete" in vars(self) and name not in vars(self):
            raise AttributeError(f"{type(self).__name__} has no setting {name!r}")
        super().__setattr__(name, value)


class RunOptions(_Options):
    """Only `terminate` has an effect."""

    def __init__(self) -> None:
        super().__init__()
        self.only_execute_path_to_fetches = False
        self._futures: set[concurrent.futures.Future[Outputs]] = set()
        self.terminate = False
        self._is_complete = True

    def __setattr__(self, name: str, value: object) -> None:
        """Setting `terminate` cancels the runs that were given these options, and any later."""
        super().__setattr__(name, value)
        if name == "terminate" and value:
            for future in self._futures.copy():
                future.cancel()

    def _govern(self, future: Future[Outputs]) -> Future[Outputs]:
        self._futures.add(future)
        future.add_done_callback(self._futures.discard)
        if self.terminate:
            future.cancel()
        return future

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return self._entries[key]


class SessionOptions(_Options):
    """Only `intra_op_num_threads` and overrides of sizes have an effect."""

    def __init__(self) -> None:
        super().__init__()
        self.intra_op_num_threads = 0
        self.inter_op_num_threads = 0
        self.graph_optimization_level = GraphOptimizationLevel.ORT_ENABLE_ALL
        self.execution_mode = ExecutionMode.ORT_SEQUENTIAL
        self.enable_cpu_mem_arena = self.enable_mem_pattern = self.enable_mem_reuse = True
        self.use_deterministic_compute = False
        self.use_per_session_threads = True
        self.enable_profiling = False
        self.profile_file_prefix = "onnxruntime_profile_"
        self.optimized_model_filepath = ""
        self._dims: dict[str, int] = {}
        self._is_complete = True

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return self._entries[key]

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        self._dims[name] = size


class NodeArg:
    def __init__(self, name: str, type: str, shape: Shape) -> None:
        self.name, self.type, self._shape = name, type, shape

    @property
    def shape(self) -> Shape:
        return list(self._shape)  # Scripts fill in the open sizes in place.

    def __repr__(self) -> str:
        return f"NodeArg(name={self.name!r}, type={self.type!r}, shape={self._shape!r})"


class ModelMetadata(NamedTuple):
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


def _type_text(group: Group) -> str:
    dtype = dtype_of(group.elements.code or 1)
    name = dtype.names[0] if dtype.names else dtype.name
    name = _TYPE_NAMES.get(name, name.replace("_", ""))
    text = f"seq(tensor({name}))" if group.shapes else f"tensor({name})"
    return f"optional({text})" if group.present else text


def _shape(group: Group, declared: Mapping[str, Shape], symbols: set[object]) -> Shape:
    """A fixed size wins, then the model's word for it, then the name of an input's size."""
    sizes = () if group.shapes else group.elements.shape or ()
    words = declared.get(group.name, [])
    if len(words) != len(sizes):
        words = [None] * len(sizes)
    return [
        size
        if isinstance(size, int) or (word is None and (size in symbols or not declared))
        else word
        for size, word in zip(sizes, words, strict=True)
    ]


def _class_names(metadata: Mapping[str, str], prefix: str) -> dict[str, list[Any]]:
    """A classifier's outputs are tensors, and its metadata says what their numbers stand for."""
    found = {k.removeprefix(prefix): v for k, v in metadata.items() if k.startswith(prefix)}
    return {name: json.loads(text) for name, text in found.items()}


def _cuda_options(providers: Any, options: Any) -> Mapping[str, Any] | None:
    """None unless CUDA comes before the CPU, which stands in for the unknown, after a warning."""
    chosen: dict[str, Mapping[str, Any]] = {}
    for place, provider in enumerate(
        [providers] if isinstance(providers, str) else providers or ()
    ):
        given = options[place] if options and place < len(options) else {}
        name, given = (provider, given) if isinstance(provider, str) else provider
        if name == _CPU or (name == _CUDA and gpu_count()):
            chosen.setdefault(name, given or {})
        else:
            warnings.warn(f"{name} is not available, so Weir uses {_CPU}", stacklevel=4)
    return chosen[_CUDA] if next(iter(chosen), None) == _CUDA else None


class InferenceSession:
    """Stands in for `onnxruntime.InferenceSession`. It also loads a `.weir` file."""

    def __init__(
        self,
        path_or_bytes: Model,
        sess_options: SessionOptions | None = None,
        providers: Sequence[str | tuple[str, Mapping[str, Any]]] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **ignored: Any,
    ) -> None:
        self._options = options = sess_options or SessionOptions()
        if options.enable_profiling or options.optimized_model_filepath:
            warnings.warn("Weir writes no profile and no optimised ONNX model", stacklevel=2)
        source, threads = path_or_contents(path_or_bytes), max(options.intra_op_num_threads, 0)
        self._metadata: dict[str, str] = {}
        self._declared: dict[str, Shape] = {}
        self._place(Recipe(source, threads=threads), providers, provider_options)
        self._keys = _class_names(self._metadata, "keys.")
        self._labels = _class_names(self._metadata, "labels.")
        self._places = {port.name: i for i, port in enumerate(self._program.outputs)}

    def _place(self, recipe: Recipe, providers: Any, provider_options: Any) -> None:
        """As in ONNX Runtime, the CPU takes over from a GPU that cannot be used."""
        cuda = _cuda_options(providers, provider_options)
        self._recipe = recipe.from_anywhere()
        if cuda is not None:
            device = f"cuda:{cuda.get('device_id', 0)}"
            precision = "tf32" if str(cuda.get("use_tf32")) in ("1", "True") else "f32"
            try:
                self._compile(recipe._replace(device=device, precision=precision))
                return
            except UnsupportedError as error:
                warnings.warn(f"{_CUDA} failed, so Weir uses {_CPU}: {error}", stacklevel=3)
        self._compile(recipe._replace(device="cpu" if providers else None))

    def _compile(self, recipe: Recipe) -> None:
        if isinstance(recipe.source, str) and recipe.source.endswith(".weir"):
            self._program = load(recipe.source, threads=recipe.threads, device=recipe.device)
            return
        model = recipe.open()
        self._metadata = dict(model.metadata())
        self._declared = declared_shapes(recipe.source)
        words = {word for _, _, shape, _ in model.declared(False) for word in shape or ()}
        dims = {name: size for name, size in self._options._dims.items() if name in words}
        self._program = build(recipe._replace(dims=dims), None if dims else model)

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Array]:
        if run_options is None:
            return self._pick(self._program.run(input_feed), output_names)
        return self._pick(self._submit(input_feed, run_options).result(), output_names)

    def _submit(self, input_feed: Mapping[str, Any], options: RunOptions | None) -> Future[Outputs]:
        if options is None:
            return self._program.submit(input_feed)
        if options.terminate:
            raise deferred("weir._future").CancelledError("the run's options say to terminate")
        return options._govern(self._program.submit(input_feed))

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Array], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        def finish(future: concurrent.futures.Future[Outputs]) -> None:
            try:
                outputs, message = self._pick(future.result(), output_names), ""
            except Exception as error:
                outputs, message = [], str(error)
            callback(outputs, user_data, message)

        self._submit(input_feed, run_options).add_done_callback(finish)

    def _pick(self, outputs: Outputs, names: Sequence[str] | None) -> list[Array]:
        arrays = self._with_class_names(outputs) if self._keys or self._labels else [*outputs]
        if not names:
            return arrays
        picked = []
        try:
            for name in names:  # Before Python 3.12, a comprehension costs a call.
                picked.append(arrays[self._places[name]])
        except KeyError as error:
            message = f"the model has no output {error}; its outputs are {outputs.names}"
            raise InvalidArgumentError(message) from None
        return picked

    def _with_class_names(self, outputs: Outputs) -> list[Any]:
        values: list[Any] = [*outputs]
        for place, name in enumerate(outputs.names):
            if keys := self._keys.get(name):
                rows = values[place].reshape(-1, len(keys)).tolist()
                values[place] = [dict(zip(keys, row, strict=True)) for row in rows]
            elif labels := self._labels.get(name):
                values[place] = np.array(labels, object)[values[place]]
        return values

    def _node_args(self, groups: Sequence[Group]) -> list[NodeArg]:
        symbols: set[object] = {word for shape in self._declared.values() for word in shape}
        args = []
        for group in groups:
            text, shape = _type_text(group), _shape(group, self._declared, symbols)
            if keys := self._keys.get(group.name):
                key = "string" if isinstance(keys[0], str) else "int64"
                text, shape = f"seq(map({key},{text}))", []
            elif group.name in self._labels:
                text = "tensor(string)"
            args.append(NodeArg(group.name, text, shape))
        return args

    def get_inputs(self) -> list[NodeArg]:
        if isinstance(self._program, SpecializingProgram):
            return self._node_args(self._program._input_groups)
        return self._node_args([Group(port) for port in declared_ports(self._program.inputs)])

    def get_outputs(self) -> list[NodeArg]:
        if isinstance(self._program, SpecializingProgram):
            return self._node_args(self._program._output_groups)
        return self._node_args([Group(port) for port in declared_ports(self._program.outputs)])

    def get_overridable_initializers(self) -> list[NodeArg]:
        """Each set of them that a run overrides is compiled once; the rest stay constants."""
        return self._node_args([Group(port) for port in declared_ports(self._program.defaults)])

    def get_modelmeta(self) -> ModelMetadata:
        found = self._metadata
        texts = "producer", "graph_name", "domain", "description", "graph_description"
        producer, graph_name, domain, description, graph_text = (found.get(k, "") for k in texts)
        custom = {k.removeprefix("custom."): v for k, v in found.items() if k.startswith("custom.")}
        version = int(found.get("version", _NO_VERSION))
        return ModelMetadata(producer, graph_name, domain, description, graph_text, version, custom)

    def get_session_options(self) -> SessionOptions:
        return self._options

    def get_providers(self) -> list[str]:
        return [*self.get_provider_options()]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        _, _, ordinal = self._program.device.partition(":")
        return {_CUDA: {"device_id": ordinal}, _CPU: {}} if ordinal else {_CPU: {}}

    def set_providers(
        self, providers: Sequence[Any] | None = None, provider_options: Any = None
    ) -> None:
        """Compiles the model again, unless it stays on the CPU."""
        if self._program.device != "cpu" or _CUDA in str(providers):
            self._place(self._recipe, providers, provider_options)
        else:
            _cuda_options(providers, provider_options)

    def disable_fallback(self) -> None:
        """Has no effect, since a run never moves to another provider."""

    enable_fallback = disable_fallback
