"""Weir compiles ONNX models and NumPy functions to native code, and runs them from any thread.

program = weir.compile("model.onnx")
(y,) = program.run(x=x)
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from weir import _native, backend
from weir._errors import (
    BadFileError,
    Error,
    InternalError,
    InvalidArgumentError,
    NotFoundError,
    OutOfMemoryError,
    OutOfRangeError,
    SystemCallError,
    TraceError,
    UnsupportedError,
)
from weir._program import Outputs, Port, Program, compile, load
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

if TYPE_CHECKING:
    from weir._future import Future
    from weir._jit import jit
else:

    def __getattr__(name: str) -> Any:
        """Defers the slow imports, which a program that only runs a model does not need."""
        if name not in ("Future", "jit"):
            raise AttributeError(f"module 'weir' has no attribute {name!r}")
        return getattr(importlib.import_module(f"weir._{name.lower()}"), name)


__version__ = _native.version
__all__ = [
    "BadFileError",
    "Error",
    "ExecutionMode",
    "Future",
    "GraphOptimizationLevel",
    "InferenceSession",
    "InternalError",
    "InvalidArgumentError",
    "ModelMetadata",
    "NodeArg",
    "NotFoundError",
    "OutOfMemoryError",
    "OutOfRangeError",
    "Outputs",
    "Port",
    "Program",
    "RunOptions",
    "SessionOptions",
    "SystemCallError",
    "TraceError",
    "UnsupportedError",
    "backend",
    "compile",
    "disable_telemetry_events",
    "get_available_providers",
    "get_device",
    "jit",
    "load",
    "set_default_logger_severity",
]

# So that tracebacks show the names that users write.
for _error in Error, *Error.__subclasses__(), NotFoundError:
    _error.__module__ = __name__
