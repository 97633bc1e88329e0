"""Keeps every test, and every process that one starts, out of the user's cache and offline."""

import os

import pytest

pytest.register_assert_rewrite("command", "inspection", "toolchain")

os.environ["WEIR_CACHE"] = "off"
os.environ.pop("WEIR_CACHE_MIB", None)
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
