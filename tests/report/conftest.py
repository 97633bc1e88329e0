"""Gives each test real Chromium, and fails it if a page logs an error or asks for anything."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

PATIENCE_MS = 60_000


@pytest.fixture(scope="session")
def browser():
    program = os.environ.get("CHROMIUM") or shutil.which("chromium-headless-shell")
    assert program, "run `tools/setup test`, or set CHROMIUM"
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def visit(browser):
    """Opens a file, and returns its page."""
    contexts, complaints = [], []

    def open_page(path, fragment="", **options):
        viewport = {"width": 1440, "height": 900}
        contexts.append(browser.new_context(viewport=viewport, offline=True, **options))
        page, address = contexts[-1].new_page(), path.resolve().as_uri()
        page.set_default_timeout(PATIENCE_MS)
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(error.stack))
        page.on("dialog", lambda dialog: (complaints.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda r: r.url.split("#")[0] == address or complaints.append(r.url))
        page.goto(address + fragment)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert complaints == []
