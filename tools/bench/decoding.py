#!/usr/bin/env python3
"""Times greedy decoding with a KV cache, in tokens a second, as compare.py times a call.

A model takes ids, a mask, positions and the cache, and its first data set is the prompt. The time
includes the prompt's, and an engine is timed only if it chooses ONNX Runtime's tokens.
"""

from __future__ import annotations

import argparse
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import numpy as np

from cases import Array, DataSet, find_data_sets, read_data_set, write_data_set
from compare import positive, thread_counts, time_data_set
from engines import ENGINES, WEIR, Bound, OnnxRuntime, Setup
from machine import DEFAULT_BUILD, cpu_name
from report import FASTEST, Row, ratio_text, table
from worker import Worker


def generate(run: Callable[[list[Array]], list[Array]], inputs: list[Array], count: int) -> Array:
    tokens = []
    for _ in range(count):
        logits, *cache = run(inputs)
        tokens.append(int(logits[0, -1].argmax()))
        seen = cache[0].shape[2]
        mask = np.ones((1, seen + 1), np.int64)
        inputs = [np.array([tokens[-1:]]), mask, np.array([[seen]]), *cache]
    return np.array(tokens)


class Decoder:
    def __init__(self, name: str, count: int, setup: Setup) -> None:
        self.engine, self.count = ENGINES[name](setup), count
        self.version = self.engine.version

    def bind(self, inputs: list[Array]) -> Bound:
        call = partial(generate, self.engine.run, inputs, self.count)
        return Bound(call, lambda: [call()])


def time_decoding(data_set: Path, threads: int, options: argparse.Namespace) -> Row:
    row = Row(options.model.name, "", "", threads)
    setup = Setup(options.model / "model.onnx", threads, options.build)
    with ExitStack() as stack:
        workers = {name: stack.enter_context(closing(Worker())) for name in ENGINES}
        for name, worker in workers.items():
            worker.load(partial(Decoder, name, options.tokens), setup)
        time_data_set(workers, data_set, row, options)
    if row.failures:
        raise SystemExit(f"error: {row.failures}")
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("model", type=Path, metavar="DIR", help="a model's folder")
    add("--tokens", type=positive, default=100, help="to generate (%(default)s)")
    add("--threads", type=thread_counts, metavar="N,N", default="1,all", help="%(default)s")
    add("--rounds", type=positive, default=5, help="turns for each engine (%(default)s)")
    add("--build", type=Path, default=DEFAULT_BUILD, help="Weir's build folder")
    parser.set_defaults(seconds=0, tolerance=0)
    options = parser.parse_args()
    if not find_data_sets(options.model):
        parser.error(f"{options.model} has no data set")

    prompt = read_data_set(find_data_sets(options.model)[0]).inputs
    expected = generate(
        OnnxRuntime(Setup(options.model / "model.onnx", 1)).run, prompt, options.tokens
    )
    with tempfile.TemporaryDirectory() as folder:
        write_data_set(Path(folder), DataSet(prompt, [expected]))
        rows = [time_decoding(Path(folder), threads, options) for threads in options.threads]
    lines = (
        [str(row.threads)]
        + [f"{1e3 * options.tokens / row.timings[name].median_ms:.1f}" for name in ENGINES]
        + [ratio_text(row.ratio(FASTEST))]
        for row in rows
    )
    print(f"{cpu_name()}. Tokens a second, over {options.tokens}.\n")
    print(table(["threads", *ENGINES, f"{WEIR} / {FASTEST}"], lines, 0))


if __name__ == "__main__":
    main()
