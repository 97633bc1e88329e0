"""The README and docs: their examples work, their links lead somewhere, and none is stale."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import manual
from api_page import api_page, entries, headers
from command import ROOT, WEIR
from man_page import ENVIRONMENT, man_page
from manual_props import set_the_stage
from toolchain import shell

API_PAGE = ROOT / "docs/api.md"  # whose blocks are the headers' declarations
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = [page for page in PAGES if page != API_PAGE and manual.blocks_of(page)]
REWRITE = "run tools/reference/write.py"


def follow(page, environment):
    command = sys.executable, manual.__file__, page
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)


@pytest.mark.parametrize("page", EXAMPLES, ids=lambda page: page.stem)
def test_each_block_runs_or_says_why_not(page, environment):
    done = follow(page, environment | set_the_stage(page.stem))
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("```\nls\n```", "nothing runs this block"),
        ("- A list\n\n  ~~~text\n  ls\n  ~~~", "nothing runs this block"),
        ("<!-- not run: -->\n```text\nls\n```", "nothing runs this block"),
        ("<!-- run by tests/conftest.py -->\n```sh\ntrue\n```", "does not read"),
        ("```sh\nfalse\ntrue\n```", "page.md:1"),
        ("```sh\necho 41  # prints 4\n```", "41"),
        ("```console\n$ echo one 2\none 3\n```", "printed:\none 2"),
        ("<!-- figures vary -->\n```console\n$ echo one 2\ntwo 2\n```", "printed:\none 2"),
        ("\n```python\nx = 1\n```\n```python\nassert x == 2\n```", 'page.md", line 6'),
        ("```c\n/* a.c */\n```", "no command uses {'a.c'}"),
        ("<!-- part of prelude.py -->\n```c\nint x;\n```", "lacks"),
    ],
)
def test_a_faulty_page_fails(text, complaint):
    Path("page.md").write_text(text)
    Path("prelude.py").touch()
    done = follow("page.md", None)
    assert done.returncode == 1 and complaint in done.stderr


# ---- Links --------------------------------------------------------------------------------------


def prose_of(page):
    return manual.FENCE.sub("", page.read_text())


def anchors_of(page):
    """As GitHub makes them."""
    titles = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", title).lower().replace(" ", "-") for title in titles}


def links_of(page):
    targets = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`]*`", "", prose_of(page)))
    for target in targets:
        if "://" not in target:
            path, _, anchor = target.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


def test_every_link_leads_somewhere():
    broken = [
        f"{page.name}: {path.name}#{anchor}"
        for page in {*PAGES, *ROOT.glob("*.md")}
        for path, anchor in links_of(page)
        if not path.exists() or (anchor and anchor not in anchors_of(path))
    ]
    assert broken == []


def test_the_readme_leads_to_every_page_and_a_page_to_every_example():
    assert set(PAGES[1:]) - {path for path, _ in links_of(PAGES[0])} == set()
    linked = {path for page in PAGES for path, _ in links_of(page)}
    assert set(ROOT.glob("tools/examples/*.*")) - linked == set()


def test_every_path_and_c_name_exists():
    declared = set(re.findall(r"\w+", "".join(header.read_text() for header in headers())))
    declared |= {"weir_rt", "weir_device"}  # a package and a file
    tops = "codegen|docs|frontend|ir|passes|runtime|tests|tools"
    for page in *PAGES, ROOT / "CONTRIBUTING.md":
        spans = " ".join(re.findall(r"`[^`]*`", prose_of(page)))
        assert set(re.findall(r"\bweir_\w*[a-z]\b", spans)) - declared == set(), page
        paths = re.findall(rf"[` ]((?:{tops})/[\w./-]*)(?=[` ])", spans)
        assert [path for path in paths if not (ROOT / path).exists()] == [], page


# ---- What is generated --------------------------------------------------------------------------


def test_the_c_reference_is_current():
    assert API_PAGE.read_text() == api_page(), REWRITE


def test_every_exported_function_has_its_contract(lib):
    exported = shell("nm", "-D", "--defined-only", "--just-symbols", lib / "libweir.so").split()
    found = [entry for header in headers() for entry in entries(header)]
    assert [name for entry in found if not entry.contract for name in entry.functions] == []
    assert set(exported) - {name for entry in found for name in entry.functions} == set()


def test_the_man_page_is_current_and_installed(prefix):
    page = (prefix / "share/man/man1/weir.1").read_text()
    assert page == man_page(WEIR), REWRITE
    source = (ROOT / "tools/weir/usage.c").read_text()
    flags = set(re.findall(r'^    \{"(--[\w-]+)"', source, re.MULTILINE))
    assert flags == set(re.findall(r"\\fB(?:-\w, )?(--[\w-]+)", page.replace(r"\-", "-")))


def test_the_man_page_has_every_environment_variable():
    sources = [path for top in ("codegen", "runtime") for path in (ROOT / top).rglob("*.c")]
    text = "".join(path.read_text() for path in sources)
    assert set(re.findall(r'(?:getenv|variable)\("(WEIR_\w+)"', text)) == set(ENVIRONMENT)
