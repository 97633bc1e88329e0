"""The `weir` script. It is outside the package so that it need not wait for NumPy to load."""

import os
import sys


def main() -> None:
    launcher = os.path.join(os.path.dirname(__file__), "weir", "lib", "weir")
    os.execv(launcher, ["weir", *sys.argv[1:]])
