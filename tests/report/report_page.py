"""Makes a report, and does to it what a reader does."""

import json
import re
from pathlib import Path

from playwright.sync_api import expect

from command import weir


def make_report(model, folder, *flags):
    path = Path(folder) / "report.html"
    assert weir("inspect", model, "--format", "html", "-o", path, *flags) == ""
    return path


def embedded(path, name):
    """One of the JSON documents in a report."""
    return json.loads(re.search(f'id="{name}-data">(.*?)</script>', path.read_text(), re.S)[1])


def search(page, text):
    page.keyboard.press("/")
    page.keyboard.type(text)
    page.keyboard.press("Enter")


def show(page, view):
    page.get_by_role("tab", name=view).click()
    return page.get_by_role("tabpanel", name=view)


def items(page, **options):
    return page.get_by_role("treeitem", **options)


def labels(page, **options):
    return items(page, **options).evaluate_all("items => items.map(item => item.ariaLabel)")


def heading(page):
    return page.locator("#details h2")


def expect_selected(page, name):
    """The details are of this name, and the graph shows it."""
    expect(heading(page)).to_have_text(name)
    expect(items(page, selected=True)).to_have_attribute("aria-label", re.compile(re.escape(name)))
    expect(items(page, selected=True)).to_be_in_viewport()


def column(page, title):
    """The texts of a column of the kernel table, in the rows that are there."""
    titles = [text.strip() for text in page.get_by_role("columnheader").all_text_contents()]
    place = titles.index(title) + 1
    return page.locator(f"[role=gridcell]:nth-child({place})").all_text_contents()


def overlaps(page):
    """Pairs of closed items whose boxes touch."""
    return page.evaluate("""() => {
        const closed = [...document.querySelectorAll('.item:not([aria-expanded=true]) .face')];
        const boxes = closed.map(face => [face.parentNode.ariaLabel, face.getBoundingClientRect()]);
        return boxes.flatMap(([first, a], i) => boxes.slice(0, i)
            .filter(([, b]) => a.left < b.right && b.left < a.right)
            .filter(([, b]) => a.top < b.bottom && b.top < a.bottom)
            .map(([second]) => [first, second]));
    }""")
