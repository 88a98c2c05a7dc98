"""Fixtures that open a report in Chromium."""

import shutil

import pytest
from playwright.sync_api import sync_playwright


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or pytest.skip("needs chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture(scope="module")
def tab(browser):
    return browser.new_context().new_page()


@pytest.fixture
def visit(tab):
    """Opens a report in the one tab, as a reader who has marked nothing."""
    errors = []

    def note(error):
        errors.append(error)

    def open_report(path, width=1280):
        tab.set_viewport_size({"width": width, "height": 800})
        tab.goto(path.as_uri())
        return tab

    tab.on("pageerror", note)
    yield open_report
    tab.evaluate("localStorage.clear()")
    tab.goto("about:blank")
    tab.remove_listener("pageerror", note)
    assert errors == []


def text_of(locator):
    return " ".join(locator.inner_text().split())
