"""Small programs in IR text, and a way to run a script in an interpreter of its own."""

import functools
import subprocess
import sys
import textwrap

import weir

SUBTRACT = b"""weir 1
input a: f32[n, 3], b: f32[n, 3]
output difference = sub(a, b), total = reduce(a, add, [0, 1])
"""

LOOKUP = b"""weir 1
input table: f32[n], places: i64[m]
output found = gather(table, places, 0)
"""

# Adds 1 to each element, `steps` times.
COUNT = b"""weir 1
input x: i64[n], steps: i64
size count = bind(steps, 0, 1000000000000000)
y = loop i < count carry state = x { yield add(state, 1) }
output y
"""
FOR_EVER = 10**15


@functools.cache
def compiled(text, threads=0):
    return weir.compile(text, threads=threads)


def echo(dtype, shape="n"):
    return compiled(f"weir 1 input x: {dtype}[{shape}] output y = x".encode())


def run_script(script):
    prelude = f"import numpy as np, weir\nCOUNT, FOR_EVER = {COUNT!r}, {FOR_EVER}\n"
    command = [sys.executable, "-X", "dev", "-c", prelude + textwrap.dedent(script)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr
    return result
