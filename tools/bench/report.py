"""Sums up a comparison as ratios and geometric means, in Markdown or JSON."""

from __future__ import annotations

import json
import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field

from engines import WEIR
from machine import Peak

FASTEST = "the fastest peer"  # on each data set, of those that ran it


@dataclass(frozen=True)
class Timing:
    median_ms: float
    min_ms: float
    runs: int

    @staticmethod
    def of(seconds: Sequence[float]) -> Timing:
        return Timing(1e3 * statistics.median(seconds), 1e3 * min(seconds), len(seconds))


@dataclass
class Row:
    """One data set at one thread count. Each engine has a timing or a failure."""

    model: str
    data_set: str
    shape: str  # of the first input
    threads: int
    timings: dict[str, Timing] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    flops: int = 0  # of the operators as written

    def ratio(self, peer: str) -> float | None:
        """The peer's median over Weir's: above 1, Weir is faster."""
        names = [name for name in self.timings if name != WEIR and peer in (name, FASTEST)]
        if not names or WEIR not in self.timings:
            return None
        return min(self.timings[name].median_ms for name in names) / self.timings[WEIR].median_ms


@dataclass(frozen=True)
class Summary:
    peer: str
    threads: int
    models: dict[str, float]  # the geometric mean over each model's data sets
    geometric_mean: float | None  # over `models`, so that each counts once
    left_out: list[str]  # models with a failure on either side


def summarise(rows: Iterable[Row], peer: str, threads: int) -> Summary:
    ratios: dict[str, list[float | None]] = defaultdict(list)
    for row in rows:
        if row.threads == threads:
            ratios[row.model].append(row.ratio(peer))
    models = {
        model: statistics.geometric_mean(filter(None, values))
        for model, values in ratios.items()
        if None not in values
    }
    mean = statistics.geometric_mean(models.values()) if models else None
    return Summary(peer, threads, models, mean, [model for model in ratios if model not in models])


def table(header: list[str], lines: Iterable[list[str]], text_columns: int) -> str:
    """Markdown that also lines up as plain text."""
    cells = [header, *lines]
    widths = [max(4, *map(len, column)) for column in zip(*cells, strict=True)]
    rule = ["-" * w if i < text_columns else "-" * (w - 1) + ":" for i, w in enumerate(widths)]

    def render(line: list[str]) -> str:
        padded = (
            cell.ljust(width) if i < text_columns else cell.rjust(width)
            for i, (cell, width) in enumerate(zip(line, widths, strict=True))
        )
        return f"| {' | '.join(padded)} |"

    return "\n".join(map(render, [header, rule, *cells[1:]]))


def ratio_text(ratio: float | None) -> str:
    return "-" if ratio is None else f"{ratio:.2f}"


def threads_text(count: int) -> str:
    return f"{count} thread{'s' * (count > 1)}"


def timing_text(timing: Timing | None) -> str:
    return f"{float(f'{timing.median_ms:.3g}'):g}" if timing else "failed"


@dataclass
class Report:
    cpu: str
    peak: Peak
    versions: dict[str, str]  # by engine
    rows: list[Row] = field(default_factory=list)

    def peers(self) -> list[str]:
        names = [name for name in self.versions if name != WEIR and WEIR in self.versions]
        return [*names, FASTEST] if len(names) > 1 else names

    def summaries(self) -> list[Summary]:
        counts = sorted({row.threads for row in self.rows})
        return [summarise(self.rows, peer, n) for peer in self.peers() for n in counts]

    def share_of_peak(self, row: Row) -> str:
        if WEIR not in row.timings or not row.flops:
            return "-"
        return (
            f"{row.flops / (1e6 * row.timings[WEIR].median_ms * self.peak.best * row.threads):.0%}"
        )

    def latency_table(self, without: Sequence[str] = ()) -> str:
        """Each number of threads ends with its mean, and with that of all but some models."""
        best = self.peers()[-1:]
        lines = []
        for threads in sorted({row.threads for row in self.rows}):
            lines += [
                [row.model, row.shape, str(threads)]
                + [timing_text(row.timings.get(engine)) for engine in self.versions]
                + [self.share_of_peak(row), *(ratio_text(row.ratio(peer)) for peer in best)]
                for row in self.rows
                if row.threads == threads
            ]
            means = {"**Geometric mean**": self.rows}
            if without:
                means[f"Without {' and '.join(without)}"] = [
                    r for r in self.rows if r.model not in without
                ]
            lines += [
                [
                    label,
                    "",
                    str(threads),
                    *[""] * (len(self.versions) + 1),
                    ratio_text(summarise(rows, peer, threads).geometric_mean),
                ]
                for label, rows in means.items()
                for peer in best
            ]
        header = ["model", "first input", "threads", *self.versions, "weir / peak"]
        return table(header + [f"{peer} / weir" for peer in best], lines, 2)

    def heading(self) -> str:
        versions = ", ".join(f"{name} {version}" for name, version in self.versions.items())
        return (
            f"{self.cpu}; measured FMA peak {self.peak.best:.1f} GFLOP/s a core "
            f"({self.peak.instruction_set}).\n{versions}.\n"
            "Times are medians in milliseconds. Above a ratio of 1, Weir is faster."
        )

    def ratio_table(self) -> str:
        summaries = self.summaries()
        lines = [
            [model, *(ratio_text(s.models.get(model)) for s in summaries)]
            for model in dict.fromkeys(row.model for row in self.rows)
        ]
        lines.append(["geometric mean", *(ratio_text(s.geometric_mean) for s in summaries)])
        lowest = (min(s.models.values(), default=None) for s in summaries)
        lines.append(["lowest", *map(ratio_text, lowest)])
        header = [f"{s.peer}, {threads_text(s.threads)}" for s in summaries]
        return table(["model", *header], lines, 1)

    def markdown(self, without: Sequence[str] = ()) -> str:
        parts = [self.heading(), self.latency_table(without)]
        if self.peers():
            parts += ["Ratios, as geometric means over each model's data sets.", self.ratio_table()]
        failures = dict.fromkeys(
            f"- {engine} on {row.model}/{row.data_set}: {message[:300]}"
            for row in self.rows
            for engine, message in row.failures.items()
        )
        if failures:
            parts += ["Failures; these models are left out of the means.", "\n".join(failures)]
        return "\n\n".join(parts)

    def json(self) -> str:
        summaries = [asdict(summary) for summary in self.summaries()]
        return json.dumps({**asdict(self), "summaries": summaries}, indent=2)
