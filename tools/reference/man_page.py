"""Makes weir(1) from what the command prints for --help."""

from __future__ import annotations

import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

ENVIRONMENT = {
    "WEIR_CACHE": 'The folder of compiled models, or "off". The default is $XDG_CACHE_HOME/weir, '
    "or else ~/.cache/weir.",
    "WEIR_CACHE_MIB": "The most that the cache may hold.",
    "WEIR_PERF": "If 1, kernels are named for perf(1), in /tmp/perf-PID.map.",
    "WEIR_CUDA_DRIVER": "The CUDA driver's library, in place of libcuda.so.1.",
    "WEIR_NVRTC": "The NVRTC library with which to compile for a GPU.",
    "WEIR_CUDA_DUMP": "A folder in which to save the CUDA source, PTX and cubins of a compile.",
}
EXIT_STATUS = {
    "0": "Success.",
    "1": "Bad input, a failed test, a difference or a fault.",
    "2": "Bad usage.",
}


def escape(text: str) -> str:
    text = text.replace("\\", r"\e").replace("-", r"\-").replace("~", r"\(ti")
    return r"\&" + text if text.startswith((".", "'")) else text


def listing(items: dict[str, str]) -> Iterator[str]:
    for term, meaning in items.items():
        yield from (".TP", rf"\fB{escape(term)}\fR", escape(meaning))


def paragraph(text: str) -> Iterator[str]:
    """Indented lines keep their layout."""
    for line in text.splitlines():
        if line.startswith(" "):
            yield from (".nf", escape(line), ".fi")
        else:
            yield escape(line)


def options_of(help: str) -> dict[str, str]:
    rows = re.findall(r"^  ((?:-\w, )?--[\w-]+(?: [A-Z]\S*)?) +(.*)$", help, re.MULTILINE)
    return dict(rows)


def man_page(weir: Path) -> str:
    def printed(*arguments: str) -> str:
        return subprocess.check_output([weir, *arguments], text=True)

    top = printed("--help")
    common = options_of(top)
    models = top[top.index("MODEL is") :].partition("\n\n")[0]
    helps = [printed(name, "--help") for name in re.findall(r"^  (\w+) ", top, re.MULTILINE)]

    lines = [
        r".\" Made by tools/reference/write.py from weir --help.",
        f'.TH WEIR 1 "" "{printed("--version").strip()}" "User Commands"',
        ".nh",
        ".ad l",
        ".SH NAME",
        r"weir \- compile, run and inspect dataflow graphs",
        ".SH SYNOPSIS",
        r"\fBweir\fR \fICOMMAND\fR [\fIOPTIONS\fR]",
        ".SH DESCRIPTION",
        *paragraph(top.partition("\n")[0]),
        ".PP",
        *paragraph(models),
        ".SH COMMANDS",
    ]
    for help in helps:
        purpose, usage, details = help.split("\n\n")[:3]
        lines.append(f'.SS "{escape(usage.removeprefix("Usage: "))}"')
        lines += paragraph(f"{purpose}\n{details.removesuffix(models)}")
        lines += listing({k: v for k, v in options_of(help).items() if k not in common})
    lines += [".SH OPTIONS", r"Every command but \fBcache\fR takes these.", *listing(common)]
    lines += [".SH ENVIRONMENT", *listing(ENVIRONMENT), '.SH "EXIT STATUS"', *listing(EXIT_STATUS)]
    lines += ['.SH "SEE ALSO"', "The manual, in the folder docs of Weir's source."]
    return "\n".join(lines) + "\n"
