"""ONNX's backend tests through `weir test`: all of them if the command is sanitized.

Otherwise a share is enough, since the Python package runs them all.
"""

import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import onnx

from backend_exceptions import excuse_for
from command import ENVIRONMENT, WEIR, is_sanitized

DATA = Path(onnx.__file__).parent / "backend" / "test" / "data"


def verdicts_of(folders):
    """The message for each folder by its name, which is empty if it passed."""
    command = [WEIR, "test", "--threads", "1", "--rtol", "1e-3", "--atol", "1e-7", *folders]
    result = subprocess.run(
        command, env=ENVIRONMENT, capture_output=True, encoding="utf-8", timeout=3000
    )
    found = re.findall(r"^(?:ok  |FAIL) (\S+).*\n((?:  .*\n)*)", result.stdout, re.MULTILINE)
    assert result.returncode in (0, 1), result.stdout[-300:] + result.stderr
    assert len(found) == len(folders)
    return {Path(path).name: why for path, why in found}


def test_each_passes_unless_it_is_excused():
    folders = sorted(path.parent for path in DATA.glob("*/*/model.onnx"))
    if not is_sanitized():
        has_own_reader = re.compile(r"seq|opt|test_cast_").search
        folders = [f for i, f in enumerate(folders) if i % 16 == 0 or has_own_reader(f.name)]
    count = len(os.sched_getaffinity(0))
    with ThreadPoolExecutor(count) as threads:
        parts = threads.map(verdicts_of, [folders[first::count] for first in range(count)])
    failed = {name: why for part in parts for name, why in part.items() if why}
    assert {name: why for name, why in failed.items() if not excuse_for(name)} == {}
