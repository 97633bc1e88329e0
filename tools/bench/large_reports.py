#!/usr/bin/env python3
"""Measures how long the HTML report of a large graph takes to make, to open and to search."""

from __future__ import annotations

import argparse
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

from large_graphs import SHAPES, make_model
from machine import cpu_name


def seconds_of(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def measure(weir: Path, browser: Browser, model: Path, name: str) -> str:
    """A row of the table. The browser's times run until it has drawn the result."""
    report = model.with_suffix(".html")
    making = seconds_of(lambda: subprocess.run([weir, "inspect", model, "-o", report], check=True))
    page = browser.new_page(viewport={"width": 1440, "height": 900})
    drawn = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"
    opening = seconds_of(lambda: (page.goto(report.as_uri()), page.evaluate(drawn)))

    def search() -> None:
        page.fill("#search", name)
        page.keyboard.press("Enter")
        page.evaluate(drawn)

    searching = seconds_of(search)
    page.close()
    mib = report.stat().st_size / 2**20
    return f"| `{model.stem}` | {making:.2f} | {opening:.2f} | {searching:.2f} | {mib:.1f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=list(SHAPES), metavar="SHAPE")
    parser.add_argument("--nodes", type=int, default=10_000)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--chromium", default="/usr/bin/chromium-headless-shell")
    args = parser.parse_args()

    print(f"{args.nodes:,} nodes on {cpu_name()}\n")
    print("| Graph | Make (s) | Open (s) | Search (s) | MiB |\n|---|--:|--:|--:|--:|")
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as folder:
        browser = playwright.chromium.launch(executable_path=args.chromium)
        for shape in args.shapes:
            model = Path(folder) / f"{shape}.onnx"
            model.write_bytes(make_model(shape, args.nodes, True).SerializeToString())
            print(measure(args.build / "weir", browser, model, f"v{args.nodes // 2}"), flush=True)


if __name__ == "__main__":
    main()
