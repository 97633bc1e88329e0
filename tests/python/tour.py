"""Uses most of the package in the current folder, and prints what should never vary, as JSON.

usage: tour.py PREPARATION, which is Python that runs first
"""

import json
import re
import sys
from pathlib import Path

import numpy as np

import weir

TEXT = b"""weir 1
input x: f32[n, 2], w: f32[2]
scaled = add(mul(x, broadcast(reshape(w, [1, 2]), [n, 2])), 0.25)
origin "root" output y = sqrt(sub(scaled, 1.5e-3))
"""
NODES = [
    {"op": "null", "name": "x", "inputs": [], "attrs": {"__shape__": "(0, 2)"}},
    {"op": "_mul_scalar", "name": "y", "inputs": [[0, 0, 0]], "attrs": {"scalar": "1.5"}},
]
X, W = np.float32([[0.5, 1234.5]]), np.float32([1.5, 0.125])
FOLDER = Path.cwd()


def refusal(action, *arguments, **options):
    try:
        action(*arguments, **options)
    except weir.Error as error:
        return str(error)
    raise AssertionError("it was not refused")


def compile_and_run():
    (FOLDER / "my model.txt").write_bytes(TEXT)
    weir.compile(FOLDER / "my model.txt").save(FOLDER / "my model.weir")
    program = weir.load(FOLDER / "my model.weir")
    with weir.trace(FOLDER / "trace.json"):
        yield program.run(X, W)[0].tolist()
    events = json.loads((FOLDER / "trace.json").read_bytes())["traceEvents"]
    yield [event["name"] for event in events if event.get("cat") == "kernel"]
    yield float(program.run(np.ones((1 << 18, 2), np.float32), W)[0][-1, 0])

    (FOLDER / "net-symbol.json").write_text(json.dumps({"nodes": NODES, "heads": [[1, 0, 0]]}))
    yield weir.compile(FOLDER / "net-symbol.json").run(X)[0].tolist()


def look_inside():
    seen = weir.inspect(TEXT, assume={"n": 123456})
    for stage in "summary", "imported", "fusion":
        yield seen.render(stage), seen.render(stage, format="json")
    yield seen.render("imported", format="dot"), seen.code(0, "kernel"), seen.code(0, "llvm")
    yield weir.inspect(TEXT, target="sm_80").code(0, "cuda")
    yield re.search('id="model-data">(.*?)</script>', seen.report().html, re.S)[1]
    yield str(weir.diff(TEXT, TEXT.replace(b"0.25", b"0.75")))
    found = weir.debug(TEXT, {"x": -X, "w": W})
    found.cut(FOLDER / "a case")
    yield str(found), (FOLDER / "a case" / "model.txt").read_text()


def train():
    trainer = weir.Trainer(TEXT, weights={"w": W}, loss="mean_squared_error")
    yield refusal(trainer.step, X, X, learning_rate=-0.5)
    yield float(trainer.step(X, X, learning_rate=0.001))
    trainer.save(FOLDER / "state").result()
    trainer.restore(FOLDER / "state")
    yield np.asarray(trainer.weights["w"]).tolist()


if __name__ == "__main__":
    exec(sys.argv[1])
    print(json.dumps([*compile_and_run(), *look_inside(), *train()]))
