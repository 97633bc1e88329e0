"""Runs each test of the Python package in an empty folder, with a cache of the session's own."""

import pytest

pytest.register_assert_rewrite("tracing")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WEIR_CACHE", str(tmp_path_factory.getbasetemp() / "cache"))
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
