"""ONNX's backend tests, as they are and with symbolic sizes; and the page that counts them."""

import os
import re
from pathlib import Path

import pytest

from backend_exceptions import excuse_for
from backend_suite import CASES, MISMATCHED, PASSED, REFUSED, run_suite
from coverage_page import coverage_page

PAGE = Path(__file__).parents[2] / "docs" / "onnx-coverage.md"


@pytest.fixture(scope="module")
def verdicts():
    return {"fixed": run_suite(is_symbolic=False), "symbolic": run_suite(is_symbolic=True)}


def is_as_expected(name, verdict):
    excuse = excuse_for(name)
    if not excuse:
        return verdict.outcome == PASSED
    if excuse.refusal:
        return verdict.outcome == REFUSED and re.search(excuse.refusal, verdict.message)
    return verdict.outcome == MISMATCHED or (
        verdict.outcome == PASSED and "random" in excuse.reason
    )


@pytest.mark.parametrize("sizes", ["fixed", "symbolic"])
def test_each_passes_or_fails_for_its_stated_reason(verdicts, sizes):
    assert len(CASES) == 1818
    assert {n: v for n, v in verdicts[sizes].items() if not is_as_expected(n, v)} == {}
    assert sum(verdict.outcome == PASSED for verdict in verdicts[sizes].values()) >= 1750


def test_the_coverage_page_is_current(verdicts):
    text = coverage_page(verdicts["fixed"], verdicts["symbolic"])
    if os.environ.get("WEIR_WRITE_COVERAGE"):
        PAGE.write_text(text)
    assert PAGE.read_text() == text, "run tools/coverage"
