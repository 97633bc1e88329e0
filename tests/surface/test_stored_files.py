"""Files that an earlier build wrote, and that are never written again."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from command import WEIR, call

STORED = Path(__file__).with_name("stored")

DOCUMENTS = {
    "bench.json": "bench layer.txt --json --profile --runs 1 --dim n=1",
    "debug.json": "debug layer.txt --format json --input x={x}",
    "diff1.json": "diff layer.txt --format json --versus --dim n=3",
    "inspect1.json": "inspect layer.txt --format json",
}

READ_CHECKPOINT = """
import json, sys, weir
found = weir.load_checkpoint(sys.argv[1])
print(json.dumps([found.metadata, {k: [str(x.dtype), x.tolist()] for k, x in found.items()}]))
"""


@pytest.mark.parametrize(
    ("name", "metadata"), [("checkpoint.safetensors", {"epoch": "3"}), ("checkpoint.params", {})]
)
def test_a_checkpoint_still_opens(name, metadata):
    printed = subprocess.check_output(
        [sys.executable, "-c", READ_CHECKPOINT, STORED / name],
        env={**os.environ, "PYTHONPATH": WEIR.with_name("python")},
        timeout=120,
    )
    arrays = {
        "w": ["float32", [[0.5, -1, 2], [3, 4, 1024]]],
        "half": ["float16", [1.5]],
        "steps": ["int64", 2**40],
        "empty": ["uint8", []],
    }
    assert json.loads(printed) == [metadata, arrays]


def members(value, path=""):
    """Each place in a document, with the kind of what is there."""
    if isinstance(value, dict):
        for name, member in value.items():
            yield from members(member, f"{path}.{name}")
    elif isinstance(value, list):
        for item in value:
            yield from members(item, f"{path}[]")
    if value is not None:
        yield path, "number" if type(value) in (int, float) else type(value).__name__


@pytest.mark.parametrize("name", DOCUMENTS)
def test_a_reader_of_an_earlier_document_finds_all_that_it_knows(name, tmp_path):
    np.save(tmp_path / "x.npy", np.float32([[-1, -1]]))
    arguments = [word.format(x=tmp_path / "x.npy") for word in DOCUMENTS[name].split()]
    new, old = (
        json.loads(t) for t in (call(*arguments, cwd=STORED).stdout, (STORED / name).read_text())
    )
    assert new.get("version") == old.get("version")
    assert not {*members(old)} - {*members(new)}
