"""Spin checks every interleaving of each model, and must catch each bug that is planted in it."""

import re
import subprocess
from pathlib import Path

import pytest

MODELS = Path(__file__).parent / "models"

# These two judge for themselves, once nothing can move, which threads should have ended.
JUDGES_ITS_END = {"parking", "ordering"}


def search(folder, model, *defines):
    def run(*command):
        return subprocess.run(
            command, cwd=folder, capture_output=True, text=True, check=True
        ).stdout

    run("spin", *(f"-D{define}" for define in defines), "-a", MODELS / f"{model}.pml")
    run("cc", "-w", "-DSAFETY", "pan.c", "-o", "pan")
    report = run("./pan", "-w22", *(["-E"] if model in JUDGES_ITS_END else []))
    assert "max search depth too small" not in report
    return int(re.search(r"errors: (\d+)", report)[1]), report


def planted_bugs():
    for path in sorted(MODELS.glob("*.pml")):
        numbers = re.findall(r"^ \* BUG (\d+):", path.read_text(), re.MULTILINE)
        assert numbers
        yield from ((path.stem, number) for number in numbers)


@pytest.mark.parametrize("case", ["counters", "deque", "parking", "ordering", "ordering RELATED"])
def test_the_model_holds(tmp_path, case):
    errors, report = search(tmp_path, *case.split(), "BUG=0")
    assert errors == 0 and "Search not completed" not in report, report


@pytest.mark.parametrize(("model", "bug"), list(planted_bugs()))
def test_a_planted_bug_is_caught(tmp_path, model, bug):
    errors, report = search(tmp_path, model, f"BUG={bug}")
    assert errors and re.search("assertion violated|invalid end state", report), report
