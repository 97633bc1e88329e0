"""Follows a page of the manual from top to bottom, in the current folder: `manual.py PAGE`.

| A block of | Is |
|---|---|
| `sh` | Run, and must succeed without a warning. `# prints TEXT` promises a line of its output |
| `console` | Run a `$` line at a time, and must print what it shows. `...` stands for anything |
| `python` | Run, in one namespace for the page, after any `prelude.py` |
| Any other, with a file's name as its first comment | Saved, and a later command must use it |
| `c`, with no name | Added to the last file, or if there is none run inside `frame.c` |
| `weir`, with no name | Compiled |

A comment on the line before a block changes that:

| `<!-- ... -->` | The block |
|---|---|
| `figures vary` | May print other numbers, and so other spacing |
| `part of FILE` | Has only lines that this file has by then |
| `run by TEST` | Is left to a test that reads the page |
| `not run: WHY` | Is passed over |
"""

import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
FENCE = re.compile(
    r"^(?:<!-- ([^\n]*) -->\n+)?( *)(```+|~~~+)(\w*)[^\n]*\n(.*?)^ *\3$", re.MULTILINE | re.DOTALL
)


class Block(NamedTuple):
    line: int
    mark: str
    language: str
    text: str

    @property
    def is_left_out(self):
        return bool(re.match(r"not run: \w+ \S|run by \S", self.mark))

    @property
    def file(self):
        name = re.match(r"(?:/\*|#) (\w+\.\w+)(?: \*/)?\n", self.text)
        return name and name[1]


def blocks_of(page):
    text = page.read_text()
    return [
        Block(text.count("\n", 0, found.start(3)) + 1, found[1] or "", found[4], found[5])
        for found in FENCE.finditer(text)
    ]


def bash(commands, errors=subprocess.PIPE):
    command = ["bash", "-eo", "pipefail", "-c", commands]
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=errors, text=True, timeout=300)


def run_script(script):
    done = bash(script)
    warnings = re.sub(r"(?m)^note: .*\n", "", done.stderr)
    assert (done.returncode, warnings) == (0, ""), done.stdout + done.stderr
    for promise in re.findall(r"# prints (.*)", script):
        assert promise in done.stdout.splitlines(), done.stdout


def without_figures(text):
    return re.sub(r" +", " ", re.sub(r" *-?\b\d[\d.]*(e[-+]\d+)?", " 0", text))


def run_session(session, figures_vary):
    before, *turns = re.split(r"^\$ (.*)\n", session, flags=re.MULTILINE)
    assert turns and not before, "a session starts with a command"
    for command, shown in zip(turns[::2], turns[1::2], strict=True):
        done = bash(command, subprocess.STDOUT)
        printed = done.stdout
        if figures_vary:
            shown, printed = without_figures(shown), without_figures(printed)
        pattern = ".*".join(map(re.escape, re.split(r"(?m)^\.\.\.\n|\.\.\.", shown)))
        assert re.fullmatch(pattern, printed, re.DOTALL), f"{command} printed:\n{done.stdout}"
        assert done.returncode == 0 or (done.returncode == 1 and shown), command


class Reader:
    def __init__(self, page):
        self.page, self.names = page, {"__name__": "__main__"}
        self.last_c_file, self.unused = None, set()

    def follow(self, block):
        if block.is_left_out:
            self.check_other_test(block.mark)
        elif block.mark.startswith("part of "):
            lines = Path(block.mark.split()[-1]).read_text().splitlines()
            assert set(block.text.splitlines()) <= set(lines), "the file lacks a line"
        elif block.language == "python":
            exec(compile("\n" * block.line + block.text, self.page, "exec"), self.names)
        elif block.language in ("sh", "console"):
            self.run_commands(block)
        elif block.file:
            Path(block.file).write_text(block.text)
            self.unused.add(block.file)
            self.last_c_file = block.file if block.language == "c" else self.last_c_file
        elif block.language == "c":
            self.continue_c(block.text)
        elif block.language == "weir":
            Path("block.txt").write_text(block.text)
            run_script("weir compile block.txt -o block.weir")
        else:
            raise AssertionError("nothing runs this block, and no `not run:` says why")

    def check_other_test(self, mark):
        if mark.startswith("run by "):
            test = (ROOT / mark.split()[-1]).read_text()
            assert f"docs/{self.page.name}" in test, "that test does not read this page"

    def run_commands(self, block):
        if block.language == "sh":
            run_script(block.text)
        else:
            run_session(block.text, block.mark == "figures vary")
        words = re.split(r"[\s=/]", block.text.replace("cmake", "CMakeLists.txt"))
        self.unused -= set(words)

    def continue_c(self, text):
        if self.last_c_file:
            with open(self.last_c_file, "a") as file:
                file.write(text)
            self.unused.add(self.last_c_file)
            return
        Path("snippet.inc").write_text(text)
        run_script("cc -Wall frame.c $(pkg-config --cflags --libs weir) -o frame && ./frame")


def follow(page):
    reader = Reader(page)
    if (prelude := Path("prelude.py")).exists():
        exec(prelude.read_text(), reader.names)
    for block in blocks_of(page):
        try:
            reader.follow(block)
        except BaseException as error:
            error.add_note(f"in the block at {page}:{block.line}")
            raise
    assert not reader.unused, f"no command uses {reader.unused}"


if __name__ == "__main__":
    follow(Path(sys.argv[1]))
