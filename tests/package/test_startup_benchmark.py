"""tools/bench/startup.py times every way of starting, and only right answers."""

import shutil
import subprocess
import sys

import pytest

from cases import DataSet, write_data_set
from command import ROOT, WEIR


@pytest.mark.parametrize("is_right", [True, False])
def test_the_benchmark_checks_what_it_times(net, tmp_path, is_right):
    shutil.copy(net.onnx, tmp_path)
    expected = net.scores if is_right else net.scores + 1
    write_data_set(tmp_path / "test_data_set_0", DataSet([net.image], [expected]))
    script = ROOT / "tools/bench/startup.py"
    command = sys.executable, script, tmp_path, "--rounds", "1", "--build", WEIR.parent
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert result.returncode == (0 if is_right else 1), result.stderr
    assert ("output 0 is wrong" in result.stderr) != is_right
    for start in ("weir, .weir file", "weir, linked", "weir, cached", "session and run"):
        assert (start in result.stdout) == is_right
