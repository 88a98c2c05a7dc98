"""The HTML report of a failed run, used as a reviewer would use it."""

import json
import shutil
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright
from scripted import Project, sure

from pytest_jev import evaluate
from pytest_jev.cli.main import main

TOOLS = ["read", "write", "search", *(f"spare{n}" for n in range(7))]
LONG_REQUEST = "Please " * 60 + "find the zeppelin"
ODD_ID = '=1+1, "odd"'
ACCEPT = "pytest -m routing --routing-accept"


class Folder:
    def __init__(self, path):
        self.path = path


def run(root, *options):
    command = [sys.executable, "-m", "pytest", "-m", "routing", "-p", "no:langsmith_plugin", *options]
    return subprocess.run(command, cwd=root, capture_output=True, text=True).stdout


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """`write` is reworded among seven edits of punctuation, and loses ten steps. 62 others always miss."""
    project = Project(Folder(tmp_path_factory.mktemp("review")))
    project.settings(before='[project]\nname = "desk"')
    project.catalog(*TOOLS)
    labels = ["write"] * 10 + ["read"] * 100 + ["search"] * 2
    cases = [{"id": f"c{n}", "user": f"r{n}", "expect": [label]} for n, label in enumerate(labels)]
    cases[0]["user"], cases[60]["user"], cases[111]["id"] = "<b>Save it</b>", LONG_REQUEST, ODD_ID
    project.cases(cases)
    answers = {case["user"]: sure(case["expect"][0]) for case in cases}
    answers |= {case["user"]: sure("search", 0.6) for case in cases[10:70]}
    answers |= {"r110": sure("write", 0.99), "r111": sure("write", 0.98)}
    project.answers(answers)
    run(project.path, "--routing-accept")
    tools = [{"name": name, "description": f"To {name}{'.' * name.startswith('spare')}"} for name in TOOLS]
    tools[1]["description"] = "To order a pizza"
    project.write("cases/catalogs/tools.yaml", {"tools": tools[::-1]})
    project.answers(answers | {case["user"]: sure("read", 0.7) for case in cases[:10]})
    project.terminal = run(project.path, "--routing-report=r.html", "--routing-report=r.md")
    run(project.path, "-k", "c1", "--routing-report=partial.html", "--routing-report=partial.md")
    return project


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or pytest.skip("needs chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def page(browser, project):
    page, errors = browser.new_page(viewport={"width": 1280, "height": 800}), []
    page.on("pageerror", errors.append)
    page.goto((project.path / "r.html").as_uri())
    yield page
    page.close()
    assert errors == []


def test_it_leads_with_the_verdict_the_cause_and_the_terminals_command(page, project):
    verdict = page.locator("#verdict")
    for text in ("Failed", "write lost 10 steps, all of them to read", ACCEPT):
        expect(verdict.get_by_text(text).first).to_be_in_viewport()
    markdown = (project.path / "r.md").read_text()
    assert ACCEPT in project.terminal and ACCEPT in markdown.partition("###")[0]
    assert "Routing report: desk" in page.inner_text("header") and " UTC" in page.inner_text("header")
    order = page.eval_on_selector_all("section", "sections => sections.map(section => section.id)")
    assert order[:6] == ["verdict", "what-changed", "gates", "misses", "labels", "study"]
    page.locator("footer").scroll_into_view_if_needed()
    expect(page.locator("#status")).to_be_in_viewport()


def test_the_edit_that_mattered_comes_first_everywhere_and_a_broken_step_opens(page, project):
    diffs = page.locator(".diff")
    assert diffs.count() == 8
    assert (diffs.first.locator("del").inner_text(), diffs.first.locator("ins").inner_text()) == (
        "write",
        "order a pizza",
    )
    assert "**write**" in (project.path / "r.md").read_text().partition("### What changed\n\n")[2][:10]
    assert project.terminal.partition("changed: ")[2].startswith("tool write reworded")
    step = page.locator('.flip[data-step="suite::c0"]')
    step.locator("summary").click()
    shown = " ".join(step.inner_text().split())
    assert "Request <b>Save it</b>" in shown
    assert "before: write write label 90%" in shown and "now: read read pick 70%" in shown
    page.reload()
    expect(step).to_have_attribute("open", "")
    assert "decisive: the probability" in page.inner_text("#what-changed .terms")


def test_links_back_and_reload_restore_the_filters_the_list_and_an_open_miss(page):
    count = page.locator("#count")
    page.click('nav a[href="#misses"]')
    page.select_option("#label", "read")
    expect(count).to_have_text("60 of 72 misses")
    page.fill("#search", "zeppelin")
    expect(count).to_have_text("1 of 72 misses")
    page.locator(".miss summary").click()
    assert page.url.endswith("#misses?search=zeppelin&label=read&open=suite%3A%3Ac60")
    page.click('nav a[href="#accuracy"]')
    page.go_back()
    expect(page.locator(".miss[open]")).to_be_in_viewport()
    page.reload()
    expect(page.locator(".miss[open] .state")).to_contain_text("zeppelin")
    page.go_back()
    page.go_back()
    expect(page.locator("#search")).to_have_value("")
    expect(count).to_have_text("60 of 72 misses")
    page.go_back()
    expect(page.locator("#label")).to_have_value("")
    expect(count).to_have_text("72 of 72 misses")


def test_a_link_opens_a_miss_that_is_far_down_the_list(page):
    page.goto(f"{page.url}#misses?open=suite::c69")
    expect(page.locator('.miss[open][data-step="suite::c69"]')).to_be_in_viewport()


def test_a_heat_map_cell_filters_to_its_count_and_is_as_deep_as_its_count(page):
    page.fill("#search", "zeppelin")
    depths = {}
    for cell in page.locator(".heat td:has(a)").all():
        cell.locator("a").click()
        expect(page.locator("#count")).to_have_text(f"{cell.inner_text()} of 72 misses")
        depths[int(cell.inner_text())] = float(cell.get_attribute("style").removeprefix("--depth:")[:-1])
    assert sorted(depths) == sorted(depths, key=depths.get) == [2, 10, 60]


def test_the_focus_follows_show_more(page):
    page.focus("#more")
    page.keyboard.press("Enter")
    expect(page.locator(".miss summary").nth(25)).to_be_focused()


def test_on_a_phone_nothing_is_cut_off_without_a_cue(page):
    page.set_viewport_size({"width": 390, "height": 800})
    expect(page.locator("nav .more-right")).to_have_count(1)
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    wide = [
        box
        for box in page.locator("main .sideways").all()
        if box.evaluate("b => b.scrollWidth > b.clientWidth + 2")
    ]
    assert wide
    for box in wide:
        expect(box.locator("xpath=following-sibling::p[1]").get_by_text("Scroll sideways")).to_be_visible()


def test_a_partial_run_calls_nothing_safe(browser, project):
    page = browser.new_page()
    page.goto((project.path / "partial.html").as_uri())
    for text in (page.text_content("main"), (project.path / "partial.md").read_text()):
        assert "Partial results" in text and "safe" not in text.lower() and "can be offered" not in text


def test_labels_go_from_the_page_to_the_changed_figure(page, project, tmp_path):
    rows = page.locator(".doubt")
    assert [row.get_attribute("data-step") for row in rows.all()[:2]] == ["suite::c110", f"suite::{ODD_ID}"]
    assert "flatters it" in page.inner_text("#labels")
    rows.first.focus()
    for key in ("w", "Enter", "w", "Enter", "r", "s"):
        page.keyboard.press(key)
    rows.nth(4).locator("select").select_option("no_tool")
    page.reload()
    expect(page.locator("#marked")).to_contain_text("5 of 72 steps marked")
    with page.expect_download() as download:
        page.click("#download")
    copy = Path(shutil.copytree(project.path, tmp_path / "copy"))
    download.value.save_as(copy / "labels.csv")
    with chdir(copy):
        assert evaluate().metrics["overall"].hits == 40
        assert main(["relabel", "labels.csv"]) == 0
        after = evaluate()
    assert (after.metrics["overall"].hits, after.metrics["overall"].n, after.metrics["abstain"].n) == (
        42,
        111,
        1,
    )
    assert json.loads((copy / "cases/suite.yaml").read_text())["cases"][111]["expect"] == ["write"]
