#!/usr/bin/env python3
"""Fine-tunes an MXNet classifier without MXNet, and compiles the result for shipping."""

from __future__ import annotations

import argparse

import numpy as np

import weir


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("symbol", help="NAME-symbol.json, with its .params file beside it")
    parser.add_argument("examples", help='an .npz file with "data" and "labels"')
    parser.add_argument("prefix", help="of the .params and .weir files to write")
    parser.add_argument("--trainable", default="*", help="a pattern for the weights to train")
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--learning-rate", type=float, default=0.01)
    arguments = parser.parse_args()
    examples = np.load(arguments.examples)
    data, labels = examples["data"], examples["labels"]

    def report(when: str, program: weir.Program) -> None:
        print(f"{when}: {np.mean(program.run(data)[0].argmax(1) == labels):.0%} right")

    # A symbol states no shapes, so the examples give them.
    shapes = {"data": ("batch", *data.shape[1:])}
    report("before", weir.compile(arguments.symbol, shapes=shapes))

    trainer = weir.Trainer(
        arguments.symbol, shapes=shapes, trainable=[arguments.trainable], optimizer=weir.AdamW()
    )
    targets = labels.astype(trainer.batch[-1].dtype)  # MXNet's loss layers take floats
    random = np.random.default_rng(0)
    for _ in range(arguments.steps):
        rows = random.integers(len(data), size=32)
        trainer.step(data[rows], targets[rows], learning_rate=arguments.learning_rate)
    trainer.export(f"{arguments.prefix}.params")

    tuned = weir.compile(arguments.symbol, shapes=shapes, params=f"{arguments.prefix}.params")
    report("after", tuned)
    tuned.save(f"{arguments.prefix}.weir")


if __name__ == "__main__":
    main()
