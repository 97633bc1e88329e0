"""tools/bench/serving.py measures each kind of load, and only right answers."""

import shutil
import subprocess
import sys

import pytest

from cases import DataSet, write_data_set
from command import ROOT, WEIR


@pytest.mark.parametrize("is_right", [True, False])
def test_the_benchmark_checks_what_it_measures(net, tmp_path, is_right):
    shutil.copy(net.onnx, tmp_path)
    expected = net.scores if is_right else net.scores + 1
    write_data_set(tmp_path / "test_data_set_0", DataSet([net.image], [expected]))
    options = "--rounds", "1", "--seconds", "0.05", "--callers", "5", "--build", WEIR.parent
    command = sys.executable, ROOT / "tools/bench/serving.py", tmp_path, *options
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert result.returncode == (0 if is_right else 1), result.stderr
    assert ("output 0 is wrong" in result.stderr) != is_right
    for load in ("5 callers", "10 forked workers", "every 50 ms", "idle"):
        assert (load in result.stdout) == is_right
