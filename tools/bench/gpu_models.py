#!/usr/bin/env python3
"""Writes the zoo, and times each model's first data set on a GPU, against ONNX Runtime and PyTorch.

A time is the median of whole calls in f32, without TF32, from arrays on the host to arrays on the
host. Each engine's outputs are checked first.
"""

from __future__ import annotations

import argparse
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch

from cases import TOLERANCE, Array, check_outputs, find_data_sets, read_data_set
from engines import import_weir  # first, since it keeps ONNX Runtime offline
from make_zoo import ZOO, write

Call = Callable[[], Sequence[Array]]


def with_weir(path: Path, inputs: list[Array], build: Path) -> Call:
    program = import_weir(build).compile(path, device="cuda", cache=False)
    return lambda: list(program.run(*inputs))


def with_onnxruntime(path: Path, inputs: list[Array], device: str) -> Call | None:
    import onnxruntime

    name = f"{device.upper()}ExecutionProvider"
    if name not in onnxruntime.get_available_providers():
        return None
    settings = {"use_tf32": "0"} if device == "cuda" else {}
    session = onnxruntime.InferenceSession(path, providers=[(name, settings)])
    if name not in session.get_providers():  # It falls back to the CPU if a library is missing.
        return None
    feed = dict(zip((port.name for port in session.get_inputs()), inputs, strict=True))
    return lambda: session.run(None, feed)


def with_torch(model: Any, inputs: list[Array], device: str) -> Call | None:
    if device == "cuda" and not torch.cuda.is_available():
        return None
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    model = model.to(device)

    def call() -> list[Array]:
        with torch.inference_mode():
            result = model(*(torch.from_numpy(x).to(device) for x in inputs))
        return [y.cpu().numpy() for y in (result if isinstance(result, tuple) else [result])]

    return call


def median_seconds(calls: dict[str, Call], count: int) -> dict[str, float]:
    """The engines take turns."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(count):
        for name, call in calls.items():
            start = time.perf_counter()
            call()
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(own) for name, own in times.items()}


def measure(name: str, folder: Path, options: argparse.Namespace) -> bool:
    """Whether Weir's outputs were right."""
    torch.manual_seed(0)
    case, path = ZOO[name](), folder / "model.onnx"
    write(case, folder)
    data = read_data_set(find_data_sets(folder)[0])
    engines = {
        "Weir": with_weir(path, data.inputs, options.build),
        "ONNX Runtime": with_onnxruntime(path, data.inputs, options.peers),
        "PyTorch": with_torch(case.model, data.inputs, options.peers),
    }
    calls, notes = {}, []
    for engine, call in engines.items():
        try:
            if call is None:
                raise ValueError("it has no CUDA here")
            check_outputs(call(), data.outputs, TOLERANCE)
            calls[engine] = call
        except ValueError as error:
            notes.append(f"{engine} is left out: {error}")
    times = median_seconds(calls, options.calls)
    for engine, seconds in times.items():
        is_peer = engine != "Weir" and "Weir" in times
        ratio = f" ({seconds / times['Weir']:.2f} of Weir's)" if is_peer else ""
        notes.append(f"{engine} {seconds * 1e3:.3f} ms{ratio}")
    print(f"{name:13}", "; ".join(notes), flush=True)
    return "Weir" in calls


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("build", type=Path, help="Weir's build folder")
    add("names", nargs="*", help="of the zoo's models; all by default")
    add("--calls", type=int, default=101, help="timed for each engine (%(default)s)")
    add("--peers", choices=["cuda", "cpu"], default="cuda", help="cpu only tries this script out")
    options = parser.parse_args()
    is_right = True
    for name in options.names or ZOO:
        with tempfile.TemporaryDirectory() as folder:
            is_right &= measure(name, Path(folder), options)
    return int(not is_right)


if __name__ == "__main__":
    sys.exit(main())
