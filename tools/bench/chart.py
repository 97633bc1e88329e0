"""Draws a comparison's ratios as an SVG bar chart, which suits a light page or a dark one."""

from __future__ import annotations

import math
from collections.abc import Sequence
from html import escape

from report import Summary, threads_text

LEFT, WIDTH, TOP, BAR, GAP = 130, 480, 46, 11, 9
COLOURS = ("#2f7ed8", "#e08a1e", "#3a9d5d", "#a05cc5")


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'


def box(x: float, y: float, width: float, series: int) -> str:
    colour = COLOURS[series % len(COLOURS)]
    return f'<rect x="{x:.1f}" y="{y:.0f}" width="{width:.1f}" height="{BAR - 1}" fill="{colour}"/>'


def ratio_chart(summaries: Sequence[Summary]) -> str:
    """One bar for each model in each summary. The scale is logarithmic, and bars start from 1."""
    models = list(dict.fromkeys(model for summary in summaries for model in summary.models))
    ratios = [1.0, 2.0, *(ratio for s in summaries for ratio in s.models.values())]
    low, high = math.floor(math.log2(min(ratios))), math.ceil(math.log2(max(ratios)))
    pitch = BAR * len(summaries) + GAP
    bottom = TOP + pitch * len(models)

    def place(ratio: float) -> float:
        return LEFT + WIDTH * (math.log2(ratio) - low) / (high - low)

    parts = [text(LEFT, 14, f"Latency of {summaries[0].peer}, divided by Weir's")]
    for power in range(low, high + 1):
        x = place(2**power)
        parts.append(f'<path d="M{x:.0f} {TOP - 4}V{bottom}" stroke="#888" opacity="0.4"/>')
        parts.append(text(x, bottom + 14, f"{2**power:g}", "middle"))
    for series, summary in enumerate(summaries):
        parts.append(box(LEFT + 100 * series, 23, BAR, series))
        parts.append(text(LEFT + 100 * series + 16, 32, threads_text(summary.threads)))
        for model, ratio in summary.models.items():
            y = TOP + pitch * models.index(model) + BAR * series
            start, end = sorted((place(1), place(ratio)))
            parts += [box(start, y, end - start, series), text(end + 4, y + 9, f"{ratio:.2f}")]
    for row, model in enumerate(models):
        parts.append(text(LEFT - 8, TOP + pitch * (row + 0.5), model, "end"))
    size = f'width="{LEFT + WIDTH + 50}" height="{bottom + 22}"'
    style = 'font-family="sans-serif" font-size="11" fill="#808080"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size} {style}>', *parts, "</svg>"])
