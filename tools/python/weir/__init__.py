"""Weir compiles ONNX models and NumPy functions to native code, and runs them from any thread.

program = weir.compile("model.onnx")
(y,) = program.run(x=x)
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from weir import _native, backend
from weir._arrays import DeviceArray, to_device
from weir._checkpoints import Checkpoint, load_checkpoint, save_checkpoint
from weir._errors import (
    BadFileError,
    Error,
    InternalError,
    InvalidArgumentError,
    NotFoundError,
    OperatorError,
    OutOfMemoryError,
    OutOfRangeError,
    SystemCallError,
    TimedOutError,
    TraceError,
    UnsupportedError,
)
from weir._imports import deferred as _deferred
from weir._model import compile
from weir._native import gpu_count
from weir._operators import ArrayType, AtMost, call_operator, load_operators, operator
from weir._program import Outputs, Port, Program, load, set_threads
from weir._session import (
    ExecutionMode,
    GraphOptimizationLevel,
    InferenceSession,
    ModelMetadata,
    NodeArg,
    RunOptions,
    SessionOptions,
    disable_telemetry_events,
    get_available_providers,
    get_device,
    set_default_logger_severity,
)
from weir._training import SGD, AdamW, Trainer
from weir._variables import Variable, fetch

if TYPE_CHECKING:
    from weir import ray as ray
    from weir._debug import Diagnosis, debug
    from weir._future import CancelledError, Future
    from weir._inspect import Inspection, diff, inspect
    from weir._jit import jit
    from weir._jit.gradients import grad, stop_gradient, value_and_grad
    from weir._report import Report
    from weir._shared import SharedArray, share, shared_zeros
    from weir._trace import ProfileRow, Span, Trace, profile, trace
else:
    _HOMES = {
        "CancelledError": "weir._future",
        "debug": "weir._debug",
        "Diagnosis": "weir._debug",
        "Future": "weir._future",
        "grad": "weir._jit.gradients",
        "Inspection": "weir._inspect",
        "diff": "weir._inspect",
        "inspect": "weir._inspect",
        "jit": "weir._jit",
        "profile": "weir._trace",
        "ProfileRow": "weir._trace",
        "Report": "weir._report",
        "SharedArray": "weir._shared",
        "share": "weir._shared",
        "shared_zeros": "weir._shared",
        "stop_gradient": "weir._jit.gradients",
        "Span": "weir._trace",
        "trace": "weir._trace",
        "Trace": "weir._trace",
        "value_and_grad": "weir._jit.gradients",
    }

    def __getattr__(name: str) -> Any:
        """Defers the slow imports, which a program that only runs a model does not need."""
        if name == "ray":
            return _deferred("weir.ray")
        if name not in _HOMES:
            raise AttributeError(f"module 'weir' has no attribute {name!r}")
        return getattr(_deferred(_HOMES[name]), name)


__version__ = _native.version
__all__ = [
    "SGD",
    "AdamW",
    "ArrayType",
    "AtMost",
    "BadFileError",
    "CancelledError",
    "Checkpoint",
    "DeviceArray",
    "Diagnosis",
    "Error",
    "ExecutionMode",
    "Future",
    "GraphOptimizationLevel",
    "InferenceSession",
    "Inspection",
    "InternalError",
    "InvalidArgumentError",
    "ModelMetadata",
    "NodeArg",
    "NotFoundError",
    "OperatorError",
    "OutOfMemoryError",
    "OutOfRangeError",
    "Outputs",
    "Port",
    "ProfileRow",
    "Program",
    "Report",
    "RunOptions",
    "SessionOptions",
    "SharedArray",
    "Span",
    "SystemCallError",
    "TimedOutError",
    "Trace",
    "TraceError",
    "Trainer",
    "UnsupportedError",
    "Variable",
    "backend",
    "call_operator",
    "compile",
    "debug",
    "diff",
    "disable_telemetry_events",
    "fetch",
    "get_available_providers",
    "get_device",
    "gpu_count",
    "grad",
    "inspect",
    "jit",
    "load",
    "load_checkpoint",
    "load_operators",
    "operator",
    "profile",
    "save_checkpoint",
    "set_default_logger_severity",
    "set_threads",
    "share",
    "shared_zeros",
    "stop_gradient",
    "to_device",
    "trace",
    "value_and_grad",
]

# So that tracebacks show the names that users write.
for _error in Error, *Error.__subclasses__(), NotFoundError:
    _error.__module__ = __name__
