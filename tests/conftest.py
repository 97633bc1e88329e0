"""Keeps every test, and every process that one starts, out of the user's cache."""

import os

os.environ["WEIR_CACHE"] = "off"
os.environ.pop("WEIR_CACHE_MIB", None)
