"""Includes run one way between folders."""

import re

import pytest

from c_interface import headers
from command import ROOT

# What each folder may include besides itself, with whatever those may. A file belongs to the first
# that it lies in. PUBLIC is every <weir/...> header, and nothing behind them.
PUBLIC = "<weir>"
LAYERS = {
    "runtime/base": [],
    "runtime": ["runtime/base"],
    "ir": ["runtime"],
    "frontend": ["ir"],
    "passes": ["ir"],
    "codegen": ["passes"],
    "tools/model": ["codegen", "frontend"],
    "tools/train": ["tools/model"],
    "tools/inspect": ["tools/model"],
    "tools/weir": ["tools/model", PUBLIC],
    "tools/bench": ["tools/inspect", PUBLIC],
    "tools/python": [PUBLIC],
    "tools/examples": [PUBLIC],
    "tests": ["tools/weir", "tools/bench", "tools/train"],
}

# Neighbours that know nothing of each other.
APART = [
    ("frontend/onnx/", "frontend/mxnet/"),
    ("codegen/cpu/", "codegen/cuda/"),
]

PUBLIC_PATHS = {f"weir/{path.name}": str(path.relative_to(ROOT)) for path in headers(ROOT)}


def layer_of(path):
    return next(layer for layer in LAYERS if path.startswith(f"{layer}/"))


def below(layer):
    return {layer}.union(*map(below, LAYERS.get(layer, [])))


def may_include(source, name):
    if ".." in name:
        return False
    header = PUBLIC_PATHS.get(name, name)
    if not (ROOT / header).is_file():  # the system's, a generated one, or one beside the source
        return True
    allowed = below(layer_of(source))
    if name in PUBLIC_PATHS and (PUBLIC in allowed or name == "weir/runtime.h"):
        return True
    if "/include/weir/" in source:  # It is installed without the private ones.
        return name in PUBLIC_PATHS and layer_of(header) in allowed
    crosses = (
        source.startswith(a) and header.startswith(b)
        for pair in APART
        for a, b in (pair, pair[::-1])
    )
    return layer_of(header) in allowed and not any(crosses)


def test_no_include_runs_the_wrong_way():
    tops = {layer.partition("/")[0] for layer in LAYERS}
    sources = [
        p for top in tops for p in (ROOT / top).rglob("*") if p.suffix in (".c", ".h", ".cpp")
    ]
    includes = [
        (str(path.relative_to(ROOT)), name)
        for path in sources
        for name in re.findall(r'^\s*#\s*include\s*[<"](.+?)[>"]', path.read_text(), re.MULTILINE)
    ]
    assert len(includes) > len(sources) > 0
    assert not [pair for pair in includes if not may_include(*pair)]


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("runtime/run.c", "ir/graph.h"),
        ("runtime/run.c", "weir/graph.h"),
        ("runtime/base/map.c", "runtime/host.h"),
        ("ir/graph.c", "../passes/fuse.h"),
        ("ir/include/weir/graph.h", "ir/graph.h"),
        ("codegen/compile.c", "frontend/job.h"),
        ("frontend/mxnet/node.c", "frontend/onnx/node.h"),
        ("tools/train/run.c", "weir/inspect.h"),
        ("tools/python/native/run.c", "runtime/run.h"),
        ("tools/weir/run.c", "tests/runtime/test.h"),
    ],
)
def test_one_that_did_would_be_found(source, name):
    assert not may_include(source, name)
