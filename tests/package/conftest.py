"""Installs Weir once, moves the prefix, and runs each test in an empty folder of its own."""

import os
import sys
from pathlib import Path

import pytest

from command import WEIR
from toolchain import ConvNet, shell


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WEIR_CACHE", str(tmp_path / "cache"))


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    shell("cmake", "--install", WEIR.parent, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


@pytest.fixture(scope="session")
def lib(prefix):
    return next(prefix.rglob("libweir_rt.so")).parent


@pytest.fixture
def environment(prefix, lib, in_empty_folder):
    """That of someone who has installed Weir, and its Python package."""
    return {
        **os.environ,
        "PATH": f"{prefix}/bin:{Path(sys.executable).parent}:{os.environ['PATH']}",
        "PKG_CONFIG_PATH": f"{lib}/pkgconfig",
        "LD_LIBRARY_PATH": str(lib),
        "CMAKE_PREFIX_PATH": str(prefix),
        "PYTHONPATH": str(WEIR.with_name("python")),
    }


@pytest.fixture(scope="session")
def net(tmp_path_factory):
    return ConvNet(tmp_path_factory.mktemp("net"))
