"""Follows docs/ahead-of-time.md: saves each file that it shows, and runs each `sh` block."""

import os
import re
import shutil
from pathlib import Path

from command import ROOT
from toolchain import shell


def test_the_guide_works(prefix, lib):
    environment = {
        **os.environ,
        "PATH": f"{prefix}/bin:{os.environ['PATH']}",
        "PKG_CONFIG_PATH": f"{lib}/pkgconfig",
        "LD_LIBRARY_PATH": str(lib),
        "CMAKE_PREFIX_PATH": str(prefix),
    }
    shutil.copy(ROOT / "tools/examples/digits.txt", ".")
    guide = (ROOT / "docs/ahead-of-time.md").read_text()
    answers = 0
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```$", guide, re.MULTILINE | re.DOTALL):
        if language == "sh":
            printed = shell("sh", "-ec", block, env=environment).splitlines()
            for promised in re.findall(r"# prints (.*)", block):
                assert printed[-1] == promised
                answers += 1
            continue
        title, *lines = block.splitlines()
        file = Path(title.split()[1])
        if file.exists():  # then the block is an excerpt of what Weir wrote
            assert set(lines) <= set(file.read_text().splitlines())
        else:
            file.write_text(block)
    assert answers == 3
