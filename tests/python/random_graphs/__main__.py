"""Checks a range of seeds, and prints each failure as a small model."""

import argparse
import collections
import sys
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

from .check import describe, judge, make_case, reduced


def try_seed(seed, options):
    """Returns the outcome, and the operators that the graph has."""
    case = make_case(seed)
    case.device = options.device
    verdict = judge(case)
    outcome = "failed" if verdict.failure else "overruled" if verdict.overruled else "agreed"
    if verdict.failure or (verdict.overruled and options.overruled):
        small = reduced(case, lambda v: v.failure if verdict.failure else v.overruled)
        print(f"seed {seed} {outcome}: {describe(small)}", flush=True)
        if options.save:
            (options.save / f"{seed}.onnx").write_bytes(small.model().SerializeToString())
    return outcome, [node.op_type for node in case.model().graph.node]


def main():
    parser = argparse.ArgumentParser("random_graphs", description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("count", type=int, nargs="?", default=1)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--save", type=Path, metavar="FOLDER", help="keep the small models here")
    parser.add_argument(
        "--overruled", action="store_true", help="also show where onnx.reference sides with Weir"
    )
    options = parser.parse_args()
    outcomes, operators = collections.Counter(), collections.Counter()
    worker = ProcessPoolExecutor(1)  # so that a crash costs one seed
    for seed in range(options.first, options.first + options.count):
        try:
            outcome, used = worker.submit(try_seed, seed, options).result()
        except BrokenProcessPool:
            print(f"seed {seed} crashed", flush=True)
            outcome, used, worker = "crashed", [], ProcessPoolExecutor(1)
        outcomes[outcome] += 1
        operators.update(used)
        if outcomes.total() % 250 == 0:
            print(f"through seed {seed}: {dict(outcomes)}", file=sys.stderr, flush=True)
    worker.shutdown()
    print(", ".join(f"{count} {outcome}" for outcome, count in outcomes.items()), end="; ")
    print(f"{operators.total()} nodes of {len(operators)} operators")
    return int(bool(outcomes["failed"] or outcomes["crashed"]))


sys.exit(main())
