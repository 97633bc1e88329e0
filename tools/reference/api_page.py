"""Makes the reference of the C API from the public headers."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
INTRODUCTION = """# C reference

`tools/reference/write.py` makes this page from the public headers, which C++ can include too.
[The C API](c-api.md) is a tour of them. `libweir` has everything, and `libweir_rt` what runs a
compiled model. Each declaration is followed by its contract.
"""
FUNCTION = re.compile(r"(?:WEIR_API|static inline)\s[^(;{]*?\b(weir_\w+)\(")


class Entry(NamedTuple):
    """A comment and the declarations right under it. Either may be empty."""

    comment: str
    code: str

    @property
    def title(self) -> str:
        found = re.fullmatch(r"/\* -+ (.*?) -+ \*/", self.comment)
        return found[1] if found else ""

    @property
    def contract(self) -> str:
        return "" if self.title else self.comment

    @property
    def functions(self) -> list[str]:
        return FUNCTION.findall(self.code)


def headers() -> list[Path]:
    """The runtime's come first, and runtime.h first of all, since the others rest on its rules."""
    paths = [*ROOT.glob("*/include/weir/*.h"), *ROOT.glob("tools/*/include/weir/*.h")]
    return sorted(paths, key=lambda p: (p.stem != "runtime", library_of(p) == "libweir", p.name))


def library_of(header: Path) -> str:
    return "libweir_rt" if header.is_relative_to(ROOT / "runtime") else "libweir"


def entries(header: Path) -> Iterator[Entry]:
    """A blank line or a new comment ends an entry, unless it is inside braces or a comment."""
    text = header.read_text()
    text = re.sub(r"^#ifdef __cplusplus\n.*?^#endif\n", "", text, flags=re.MULTILINE | re.DOTALL)
    text = re.sub(r"^(#(ifndef|include|undef|endif)\b.*|#define \w+_H)$", "", text, flags=re.M)
    text = re.sub(r"\)\n\{\n.*?^\}", ");", text, flags=re.MULTILINE | re.DOTALL)  # inline bodies
    entry = (
        r"^(?=\S)(/\*.*?\*/\n)?((?:(?:typedef |struct )[^\n;]*\{\n.*?^\}|(?!/\*)[^\n])[^\n]*\n)*"
    )
    for match in re.finditer(entry, text, re.MULTILINE | re.DOTALL):
        comment = match[1] or ""
        yield Entry(comment.strip(), match[0].removeprefix(comment).strip())


def prose(comment: str) -> str:
    """Markdown, in which C names are code and each labelled part is a paragraph."""
    lines = [re.sub(r"^ \* *", "", line) for line in comment[2:-2].strip().splitlines()]
    text = re.sub(r"\n+(Ownership|Threads|Errors):", r"\n\n**\1:**", "\n".join(lines))
    name = r"`[^`]*`|(\*?\b(?:(?:lib)?weir[_/]|WEIR_|out_)[\w/]*(?:\.h)?|<[\w/.]+>|\w+\[.*?\])"
    return re.sub(name, lambda match: f"`{match[1]}`" if match[1] else match[0], text)


def section(header: Path) -> Iterator[str]:
    yield f"## weir/{header.name}"
    yield f"[Source]({os.path.relpath(header, ROOT / 'docs')}), in `{library_of(header)}`."
    for entry in entries(header):
        if entry.title:
            yield f"### {entry.title}"
        if entry.code and (entry.contract or not entry.code.startswith("#define")):  # not plumbing
            yield f"```c\n{without_decoration(entry.code)}\n```"
        if entry.contract:
            yield prose(entry.contract)


def without_decoration(code: str) -> str:
    """Drops WEIR_API, and moves the lines that were aligned under it."""
    lines, shift = [], 0
    for line in code.splitlines():
        if not line.startswith(" "):
            shift = len("WEIR_API ") if line.startswith("WEIR_API ") else 0
        lines.append(line[shift:] if not line.startswith(" ") else line.removeprefix(" " * shift))
    return "\n".join(lines)


def api_page() -> str:
    rows = ["| Header | Library | For |", "|---|---|---|"]
    for header in headers():
        purpose = re.split(r"\.(?:\s|$)", prose(next(entries(header)).comment))[0]
        link = f"[`weir/{header.name}`](#weir{header.stem}h)"
        rows.append(f"| {link} | `{library_of(header)}` | {' '.join(purpose.split())} |")
    parts = [part for header in headers() for part in section(header)]
    return "\n\n".join([INTRODUCTION.strip(), "\n".join(rows), *parts]) + "\n"
