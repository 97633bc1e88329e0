"""Runs each test of the Python package in an empty folder, with a cache of the session's own."""

import importlib.util
import os
import sys
from pathlib import Path

import pytest

# Unless the package is installed, it is the one built beside the command.
if not importlib.util.find_spec("weir"):
    command = Path(os.environ.get("WEIR", Path(__file__).parents[2] / "build/weir"))
    os.environ["PYTHONPATH"] = str(command.resolve().with_name("python"))
    sys.path.insert(0, os.environ["PYTHONPATH"])

# Only a test that asks for a GPU finds one, since a process that has cannot fork a user of it.
if "WEIR_TEST_GPU" not in os.environ:
    os.environ.setdefault("WEIR_CUDA_DRIVER", "absent")

pytest.register_assert_rewrite("tracing", "small_network")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WEIR_CACHE", str(tmp_path_factory.getbasetemp() / "cache"))
