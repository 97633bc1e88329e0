#!/usr/bin/env python3
"""Rewrites docs/api.md from the public headers, and docs/weir.1 from $WEIR or else build/weir."""

import os
from pathlib import Path

from api_page import ROOT, api_page
from man_page import man_page

if __name__ == "__main__":
    (ROOT / "docs/api.md").write_text(api_page())
    (ROOT / "docs/weir.1").write_text(man_page(Path(os.environ.get("WEIR", ROOT / "build/weir"))))
