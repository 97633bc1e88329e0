"""The simulator, on graphs whose time has a closed form, and the recorder, on a known graph."""

import math
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from cases import DataSet, write_data_set
from command import ROOT, WEIR, noise, weir
from machine import core_count
from many_cores import limits, replay, run, write_inputs

BUILD = WEIR.parent
TILE = 100_000  # ns, which dwarfs the turn of a spinning loop


def task(*tiles, setup=0, name="kernel"):
    """A launch with these times, to which each call adds `setup`."""
    work = sum(tiles)
    each = " ".join(str(tile + setup) for tile in tiles)
    return (
        f"task {len(tiles)} {work} {10**9} {setup} {name}\nranges {work + setup}\nranges {each}\n"
    )


def graph(tasks, edges=None, transfer=0, wake=0):
    edges = edges or [(i, i + 1) for i in range(len(tasks) - 1)]
    lines = "".join(f"edge {a} {b}\n" for a, b in edges)
    return f"costs {transfer} 0 0 25 0 {wake}\n{''.join(tasks)}{lines}"


def fork_and_join(branches):
    end = len(branches) + 1
    edges = [edge for i in range(1, end) for edge in ((0, i), (i, end))]
    return graph([task(0), *branches, task(0)], edges)


@pytest.mark.parametrize("workers", [1, 2, 7, 64])
@pytest.mark.parametrize(
    ("recording", "expected"),
    [
        (graph([task(TILE)] * 5), lambda n: 5),
        (graph([task(*[TILE] * 100)]), lambda n: math.ceil(100 / n)),
        (graph([task(3 * TILE), task(*[TILE] * 448)]), lambda n: 3 + 448 / n),
        (graph([task(40 * TILE, *[TILE // 100] * 3)]), lambda n: 40 + (n == 1) * 0.03),
        (graph([task(*[TILE // 10] * 448, setup=TILE)]), lambda n: 1 + 44.8 / n),
        (fork_and_join([task(TILE)] * 70), lambda n: math.ceil(70 / n)),
    ],
    ids=["chain", "even tiles", "Amdahl", "one slow tile", "setup", "branches"],
)
def test_time_has_its_closed_form(recording, expected, workers):
    got = replay(BUILD, recording, workers).back_to_back
    assert got == pytest.approx(TILE * expected(workers), abs=1000)


def test_a_sleeping_worker_comes_late():
    result = replay(BUILD, graph([task(TILE, TILE)], wake=30_000), 2)
    assert result.alone == 2 * TILE
    assert result.from_sleep == pytest.approx(TILE + 30_000, abs=500)
    assert result.back_to_back == pytest.approx(TILE, abs=500)


def test_reports_queue_for_a_cache_line_but_not_all_for_one():
    def transfers(workers):
        recording = graph([task(*[TILE] * workers)], transfer=1000)
        return (replay(BUILD, recording, workers).back_to_back - TILE) / 1000

    assert transfers(8) - transfers(2) == pytest.approx(6, abs=1.5)
    assert transfers(64) - transfers(8) < 16


def test_the_serial_step_is_the_limit():
    recording = graph([task(*[TILE] * 8), task(3 * TILE, name="slow one"), task(*[TILE] * 8)])
    assert limits(replay(BUILD, recording, 8), 8, 1) == [
        " 52% in 1 x 1 tiles, 300.0 us -> 300.0: slow one"
    ]


@pytest.mark.parametrize(
    ("recording", "phrase"),
    [
        ("", "lacks its tasks"),
        (graph([task(1), task(1)], [(1, 0)]), "expected a number"),
        (graph([task(1), task(1), task(1)], [(0, 2)]), "task 1 lacks"),
        (graph([task(1) + "ranges 1 1\n"]), "2 ranges do not fit"),
    ],
)
def test_a_bad_recording_is_refused(recording, phrase):
    with pytest.raises(SystemExit, match=phrase):
        replay(BUILD, recording, 2)


MODEL = """<ir_version: 8, opset_import: ["": 17]>
g (float[64, 64] x, float[64, 64] w, int64 trips) => (float[64, 64] y) {
    y = Loop(trips, , x) <body = b (int64 i, bool c, float[64, 64] v) => (bool d, float[64, 64] u) {
        d = Identity(c)
        left = MatMul(v, w)
        right = MatMul(w, v)
        u = MatMul(left, right)
    }>
}"""


def write_model(trips):
    onnx.save(onnx.parser.parse_model(MODEL), "model.onnx")
    inputs = [noise(64, 64), np.eye(64, dtype=np.float32), np.array(trips)]
    write_data_set(Path("test_data_set_0"), DataSet(inputs, []))


def test_a_loop_is_unrolled_with_the_dependencies_of_its_body():
    write_model(trips=3)
    weir("compile", "model.onnx", "-o", "model.weir")
    inputs = write_inputs(Path("test_data_set_0"), Path())
    lines = [
        line.split() for line in run(BUILD / "record_tasks", "model.weir", 1, *inputs).splitlines()
    ]
    kinds = [words[5] for words in lines if words[0] == "task"]
    later = [{i} for i in range(len(kinds))]
    edges = [(int(words[1]), int(words[2])) for words in lines if words[0] == "edge"]
    for before, after in sorted(edges, reverse=True):
        later[before] |= later[after]

    products = [i for i, kind in enumerate(kinds) if kind == "matmul"]
    assert [len(later[i].intersection(products)) for i in products] == [8, 8, 7, 5, 5, 4, 2, 2, 1]


@pytest.mark.skipif(core_count() < 2, reason="the costs are measured between two cores")
def test_the_script_prints_a_row_for_a_data_set():
    write_model(trips=2)
    script = [sys.executable, ROOT / "tools/bench/many_cores.py", ".", "--build", BUILD]
    output = subprocess.check_output([*script, "--rounds", "1", "--workers", "1"], text=True)
    row = next(line for line in output.splitlines() if "64x64 |" in line)
    assert float(row.split("|")[4]) == pytest.approx(1, abs=0.05)
