#!/usr/bin/env python3
"""Times a compile with an empty cache against ONNX Runtime's session creation.

Each is the best of a few fresh processes. The exit status is 1 unless every compile takes under a
second, or at most 10 times as long as the session.
"""

from __future__ import annotations

import sys

from cases import find_models
from fresh_session import make_parser, measure_cold
from machine import core_count, cpu_name

ENGINES = "weir", "onnxruntime"


def main() -> int:
    parser = make_parser(__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="processes of each (%(default)s)")
    options = parser.parse_args()
    cases = [case for folder in options.folders for case in find_models(folder)]
    if not cases or options.rounds < 1:
        parser.error("it takes at least one round and one model")

    print(f"{cpu_name()}, {core_count()} cores\n")
    print("| Model | Weir, s | Weir's CPU time, s | ONNX Runtime, s | Ratio | Holds |")
    print("|---|--:|--:|--:|--:|---|")
    all_hold = True
    for case in cases:
        rounds = [
            [measure_cold(engine, case, [], options.build) for engine in ENGINES]
            for _ in range(options.rounds)
        ]
        ours, theirs = (
            min(costs, key=lambda cost: cost.seconds) for costs in zip(*rounds, strict=True)
        )
        holds = ours.seconds < 1 or ours.seconds <= 10 * theirs.seconds
        all_hold &= holds
        print(
            f"| {case.name} | {ours.seconds:.3f} | {ours.cpu_seconds:.3f} | {theirs.seconds:.3f} "
            f"| {ours.seconds / theirs.seconds:.1f} | {'yes' if holds else 'NO'} |",
            flush=True,
        )
    return int(not all_hold)


if __name__ == "__main__":
    sys.exit(main())
