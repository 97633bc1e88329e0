#!/usr/bin/env python3
"""Times Weir, ONNX Runtime and OpenVINO on models in the ONNX backend-test layout.

Outputs are checked before timing, and the engines take turns in rounds. Prints Markdown. The exit
status is 1 if Weir failed on a model; a peer's failure is only reported.
"""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from cases import TOLERANCE, Array, find_data_sets, find_models, read_data_set
from chart import ratio_chart
from engines import ENGINES, WEIR, ExactOnnxRuntime, Setup, import_weir
from machine import DEFAULT_BUILD, core_count, cpu_name, measure_peak
from other_compilers import OTHER_COMPILERS
from report import Report, Row, Timing, timing_text
from worker import EngineError, Worker

KNOWN_ENGINES = {**ENGINES, "onnxruntime.exact": ExactOnnxRuntime, **OTHER_COMPILERS}
TABLE_START, TABLE_END = "<!-- compare.py -->", "<!-- end -->"


@contextmanager
def noting_failure(failures: dict[str, str], engine: str) -> Iterator[None]:
    try:
        yield
    except EngineError as error:
        failures[engine] = str(error)


def time_data_set(
    workers: dict[str, Worker], data_set: Path, row: Row, options: argparse.Namespace
) -> None:
    def healthy() -> list[str]:
        return [name for name in workers if name not in row.failures]

    for name in healthy():
        with noting_failure(row.failures, name):
            workers[name].prepare(data_set, options.tolerance)

    samples: dict[str, list[float]] = {name: [] for name in workers}
    for number in range(options.rounds):
        names = healthy()
        first = number % max(len(names), 1)  # so that no engine always goes first
        for name in names[first:] + names[:first]:
            with noting_failure(row.failures, name):
                samples[name] += workers[name].time(options.seconds)
    row.timings = {name: Timing.of(samples[name]) for name in healthy()}


def count_flops(model: Path, inputs: list[Array], build: Path) -> int:
    """0 if Weir cannot read the model."""
    weir = import_weir(build)
    try:
        ports = weir.inspect(model).inputs
        shapes = {name: x.shape for name, x in zip(ports, inputs, strict=False)}
        return int(weir.inspect(model, shapes=shapes).flops)
    except weir.Error:
        return 0


def write_into_page(page: Path, text: str) -> None:
    before, _, rest = page.read_text().partition(TABLE_START)
    page.write_text(f"{before}{TABLE_START}\n\n{text}\n\n{TABLE_END}{rest.partition(TABLE_END)[2]}")


def time_model(model: Path, threads: int, report: Report, options: argparse.Namespace) -> None:
    setup = Setup(model / "model.onnx", threads, options.build)
    with ExitStack() as stack:
        workers = {name: stack.enter_context(closing(Worker())) for name in options.engines}
        refusals: dict[str, str] = {}
        for name, worker in workers.items():
            with noting_failure(refusals, name):
                report.versions[name] = worker.load(KNOWN_ENGINES[name], setup)

        for data_set in find_data_sets(model):
            inputs = read_data_set(data_set).inputs
            shape = "x".join(map(str, inputs[0].shape)) if inputs else ""
            row = Row(model.resolve().name, data_set.name, shape, threads, failures=dict(refusals))
            row.flops = count_flops(setup.model, inputs, options.build) if WEIR in workers else 0
            time_data_set(workers, data_set, row, options)
            report.rows.append(row)
            times = ", ".join(f"{name} {timing_text(row.timings.get(name))}" for name in workers)
            print(f"{row.model} {shape}, threads {threads}: {times}", file=sys.stderr)


def names(text: str) -> list[str]:
    return list(dict.fromkeys(text.split(",")))


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError
    return int(text)


def thread_counts(text: str) -> list[int]:
    return sorted({core_count() if word == "all" else positive(word) for word in text.split(",")})


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("folders", nargs="+", type=Path, metavar="DIR", help="a model's folder, or their parent")
    add("--models", type=names, metavar="A,B", help="only the models with these names")
    add(
        "--engines",
        type=names,
        metavar="A,B",
        default=",".join(ENGINES),
        help=f"of {', '.join(KNOWN_ENGINES)} (the first three)",
    )
    add("--threads", type=thread_counts, metavar="N,N", default="1,all", help="%(default)s")
    add("--rounds", type=positive, default=7, help="turns for each engine (%(default)s)")
    add("--seconds", type=float, default=0.2, help="length of a turn (%(default)s)")
    add("--tolerance", type=float, default=TOLERANCE, help="of max|expected| (%(default)s)")
    add("--build", type=Path, default=DEFAULT_BUILD, help="Weir's build folder")
    add("--json", type=Path, metavar="FILE", help="also write the results here")
    add("--chart", type=Path, metavar="FILE", help="also draw the ratios here, as SVG")
    add("--page", type=Path, metavar="FILE", help=f"also put the table here, after {TABLE_START}")
    add("--also-without", type=names, default=[], metavar="A,B", help="models, for a second mean")
    options = parser.parse_args()
    if options.page and not (
        options.page.is_file() and TABLE_END in options.page.read_text().partition(TABLE_START)[2]
    ):
        parser.error(f"{options.page} must have {TABLE_START} and then {TABLE_END}")
    if options.chart and (WEIR not in options.engines or len(options.engines) < 2):
        parser.error("--chart needs Weir and a peer")

    found = [model for folder in options.folders for model in find_models(folder)]
    if not found:
        parser.error("found no model.onnx")
    for chosen, known in (
        (options.engines, list(KNOWN_ENGINES)),
        (options.models or [], [model.name for model in found]),
    ):
        for name in chosen:
            if name not in known:
                parser.error(f"{name!r} is not one of {', '.join(known)}")
    options.folders = [model for model in found if model.name in (options.models or [model.name])]
    return options


def main() -> int:
    options = parse_options()
    peak = measure_peak(options.build, 0.3)
    report = Report(cpu_name(), peak, dict.fromkeys(options.engines, "(did not load)"))
    for model in options.folders:
        if not find_data_sets(model):
            print(f"{model} has no data set, so it is left out", file=sys.stderr)
            continue
        for threads in options.threads:
            time_model(model, threads, report, options)

    print(report.markdown(options.also_without))
    if options.page:
        table = report.latency_table(options.also_without)
        write_into_page(options.page, f"{report.heading()}\n\n{table}")
    if options.json:
        options.json.write_text(report.json() + "\n")
    if options.chart and report.rows:
        best = [summary for summary in report.summaries() if summary.peer == report.peers()[-1]]
        options.chart.write_text(ratio_chart(best) + "\n")
    return int(not report.rows or any(WEIR in row.failures for row in report.rows))


if __name__ == "__main__":
    sys.exit(main())
