"""All that a user may name, a line each: functions, macros, Python's names, flags and variables."""

import ast
import os
import re
import sys
from pathlib import Path

import c_interface
from c_interface import output_of

FOLDERS = "codegen", "frontend", "ir", "passes", "runtime", "tools/model", "tools/weir"


def _flags(weir):
    for command in re.findall(r"^  ([a-z]+) ", output_of(weir, "--help"), re.MULTILINE):
        options = output_of(weir, command, "--help").partition("\nOptions:\n")[2]
        for letter, name, value in re.findall(
            r"^  (?:(-\w), )?(--\S+) (\S?)", options, re.MULTILINE
        ):
            for flag in filter(None, (letter, name)):
                yield f"command weir {command} {flag}{' VALUE' if value else ''}"


def _variables(root):
    for path in (path for folder in FOLDERS for path in (root / folder).rglob("*.c")):
        for name in re.findall(r'\("(WEIR_[A-Z_]+)"\)', path.read_text()):
            yield f"environment {name}"


def _python(build):
    script = Path(__file__).with_name("python_names.py")
    found = output_of(sys.executable, script, env={**os.environ, "PYTHONPATH": build / "python"})
    return [f"python {line}" for line in found.splitlines()]


def find(root, build):
    runtime, whole = (c_interface.exported(build / f"lib{name}.so") for name in ("weir_rt", "weir"))
    functions = [f"{'libweir_rt' if name in runtime else 'libweir'} {name}" for name in whole]
    lines = *functions, *c_interface.macros(root), *_flags(build / "weir"), *_variables(root)
    return sorted({*lines, *_python(build)})


def _parameters(signature):
    """(place or None, keyword or None, default or None) for each. A `*` has a default."""
    a = ast.parse(f"def f{signature}: pass").body[0].args
    placed = a.posonlyargs + a.args
    defaults = [None] * (len(placed) - len(a.defaults)) + a.defaults + a.kw_defaults
    for i, (p, default) in enumerate(zip(placed + a.kwonlyargs, defaults, strict=True)):
        keyword = None if p in a.posonlyargs else p.arg
        yield i if p in placed else None, keyword, default and ast.unparse(default)
    yield from ((None, stars, "()") for stars, p in [("*", a.vararg), ("**", a.kwarg)] if p)


def takes_every_call(new, old):
    """Whether a function with the signature `new` does for any call what one with `old` did."""
    rest = [*_parameters(new)]
    for before in _parameters(old):
        for after in rest:
            if all(was is None or was == now for was, now in zip(before, after, strict=True)):
                rest.remove(after)
                break
        else:
            return False
    return all(default is not None for _, _, default in rest)


def broken(old, new):
    """The lines of `old` that a program can no longer rely on."""
    signatures = dict(line.partition("(")[::2] for line in new if line.startswith("python "))

    def holds(line):
        name, _, before = line.partition("(")
        after = signatures.get(name)
        if after is None or not before:
            return after is not None
        return after and takes_every_call(f"({after}", f"({before}")

    return sorted(line for line in {*old} - {*new} if not holds(line))
