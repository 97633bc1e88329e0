"""Builds and runs the program in docs/c-api.md against an installed Weir."""

import os
import re
from pathlib import Path

import numpy as np

from command import ROOT, node, port, save_model
from toolchain import shell


def test_the_c_guide_prints_what_it_says(lib):
    guide = (ROOT / "docs/c-api.md").read_text()

    def blocks(language):
        return "".join(re.findall(rf"^```{language}\n(.*?)^```$", guide, re.MULTILINE | re.DOTALL))

    Path("guide.c").write_text(blocks("c"))
    ports = [port("x", ["batch", 3])], [port("sums", ["batch"])]
    save_model([node("MatMul", ["x", "ones"], "sums")], *ports, {"ones": np.ones(3, np.float32)})
    environment = {**os.environ, "PKG_CONFIG_PATH": f"{lib}/pkgconfig", "LD_LIBRARY_PATH": str(lib)}
    assert blocks("text")
    assert shell("sh", "-ec", blocks("sh"), env=environment) == blocks("text")
