"""Runs ONNX's backend tests through weir.backend, by the rules of ONNX's own runner.

The tests are shared among processes, so that a crash is one test's verdict.
"""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner

KINDS = "node", "simple", "pytorch-converted", "pytorch-operator"
CASES = {case.name: case for kind in KINDS for case in load_model_tests(kind=kind)}
PASSED, REFUSED = "passed", "refused"
MISMATCHED = "mismatched"  # Only the elements differ.
WRONG, CRASHED = "wrong", "crashed"


class Verdict(NamedTuple):
    outcome: str
    message: str = ""


def load_model(name):
    return onnx.load(Path(CASES[name].model_dir, "model.onnx"))


def tensor_type(kind):
    """Of a tensor, or of the elements of a sequence or optional."""
    while not kind.HasField("tensor_type"):
        kind = getattr(kind, kind.WhichOneof("value")).elem_type
    return kind.tensor_type


def make_sizes_symbolic(model):
    """Every axis of every input gets a name of its own, so no two are known to be equal."""
    for index, port in enumerate(model.graph.input):
        for axis, dim in enumerate(tensor_type(port.type).shape.dim):
            dim.dim_param = f"size{index}_{axis}"


def read_values(folder, side, ports):
    readers = {
        "tensor_type": (onnx.TensorProto, numpy_helper.to_array),
        "sequence_type": (onnx.SequenceProto, numpy_helper.to_list),
        "optional_type": (onnx.OptionalProto, numpy_helper.to_optional),
    }
    values = []
    for index in range(len(list(folder.glob(f"{side}_*.pb")))):
        message, convert = readers[ports[index].type.WhichOneof("value")]
        values.append(convert(message.FromString((folder / f"{side}_{index}.pb").read_bytes())))
    return values


def compare(expected, got, case):
    """ONNX's rule, which on its own would overlook a short sequence and the shapes inside one."""
    if isinstance(expected, list):
        assert isinstance(got, list) and len(got) == len(expected), "the lengths differ"
        for pair in zip(expected, got, strict=True):
            compare(*pair, case)
    elif expected is None:
        assert got is None, "an empty optional has a value"
    else:
        assert isinstance(got, np.ndarray), f"got {type(got).__name__} for a tensor"
        Runner.assert_similar_outputs([expected], [got], case.rtol, case.atol)


def judge(name, is_symbolic, device):
    import weir.backend

    case, model = CASES[name], load_model(name)
    if is_symbolic:
        make_sizes_symbolic(model)
    folders = sorted(Path(case.model_dir).glob("test_data_set*"))
    try:
        assert folders, "there is no data"
        prepared = weir.backend.prepare(model, device)
        for folder in folders:
            got = prepared.run(read_values(folder, "input", model.graph.input))
            compare(read_values(folder, "output", model.graph.output), list(got), case)
    except weir.UnsupportedError as error:
        return Verdict(REFUSED, str(error))
    except (AssertionError, weir.Error) as error:
        return Verdict(
            MISMATCHED if "Not equal to tolerance" in str(error) else WRONG, str(error).strip()
        )
    return Verdict(PASSED)


def judge_in_processes(names, is_symbolic, device):
    verdicts = []
    while len(verdicts) < len(names):
        child = subprocess.run(
            [sys.executable, __file__],
            input=json.dumps([names[len(verdicts) :], is_symbolic, device]),
            capture_output=True,
            text=True,
            timeout=1800,
            env=os.environ | {"WEIR_CACHE": "off", "OPENBLAS_NUM_THREADS": "1"},
        )
        verdicts += [Verdict(*json.loads(line)) for line in child.stdout.splitlines()]
        if child.returncode:
            verdicts.append(Verdict(CRASHED, f"status {child.returncode}: {child.stderr[-2000:]}"))
    return dict(zip(names, verdicts, strict=True))


def run_suite(is_symbolic, names=CASES, device="CPU"):
    """The verdict on each test, by its name."""
    count = len(os.sched_getaffinity(0))
    shares = [list(names)[first::count] for first in range(count)]
    with ThreadPoolExecutor(count) as threads:
        parts = list(
            threads.map(judge_in_processes, shares, [is_symbolic] * count, [device] * count)
        )
    return dict(sorted(pair for part in parts for pair in part.items()))


if __name__ == "__main__":
    given_names, symbolic, given_device = json.load(sys.stdin)
    for given in given_names:
        print(json.dumps(judge(given, symbolic, given_device)), flush=True)
