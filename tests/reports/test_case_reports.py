"""The reports of written cases on chat models, as a reader who has not seen the manual meets them."""

import re
import subprocess
import sys
from contextlib import chdir
from html import unescape

import pytest
from chat_reports import MARKUP, Models, write_desk, write_tools
from markdown_it import MarkdownIt
from playwright.sync_api import expect
from report_browser import text_of
from scripted_apis import SCRIPTED
from support import Service

THRESHOLD = '[[tool.jev-routing.gates]]\nmetric = "top1"\nmin = 0.62'


def run(name, *options):
    reports = [f"--routing-report={name}.{suffix}" for suffix in ("html", "md")]
    plugins = ["--disable-plugin-autoload", "-p", "jev_routing"]
    command = [sys.executable, "-m", "pytest", "-m", "routing", *plugins, *reports, *options]
    return subprocess.run(command, capture_output=True).returncode


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    """The folder with the reports of a stale run and of a red one, after an edit to `refund`."""
    folder = tmp_path_factory.mktemp("desk")
    with chdir(folder), Service(SCRIPTED["completions"](Models())) as service:
        write_desk(service.url, ["steady", "touchy"], THRESHOLD)
        assert run("first", "--routing-record=stale") == 1
        assert run("accepted", "--routing-accept") == 0
        write_tools(is_edited=True)
        assert (run("stale"), run("red", "--routing-record=stale")) == (1, 1)
    return folder


@pytest.mark.parametrize("width", [1280, 390])
def test_it_opens_on_the_broken_cases_then_the_edit_then_what_does_not_fail(visit, desk, width):
    page = visit(desk / "red.html", width)
    order = page.eval_on_selector_all("section", "sections => sections.map(section => section.id)")
    assert order[:5] == ["verdict", "broken-cases", "what-was-edited", "flaky-cases", "known-misses"]
    expect(page.locator("#verdict h2")).to_have_text("Failed: 3 cases broke; a threshold was missed")
    refund, parcel, angry = map(text_of, page.locator("#broken-cases .case").all())
    assert refund.startswith("I want my money back for order 77")
    assert "broken with steady, touchy Before refund(order=77) Now refund(order=9001)" in refund
    assert MARKUP in parcel and "broken with touchy Before track_order Now refund(order=1)" in parcel
    assert "Before no tool Now refund(order=1)" in angry and "forbidden" in angry
    assert "desk::invoice" in page.inner_text("#flaky-cases")
    assert "desk::leave" in page.inner_text("#known-misses")
    assert page.locator("img").count() == 0 and page.evaluate("document.documentElement.scrollWidth") == width


def test_markdown_has_the_same_order_and_keeps_a_request_as_text(desk):
    page = MarkdownIt("commonmark").enable("table").render((desk / "red.md").read_text())
    titles = re.findall(r"<(?:h3|summary)>(.*?)</", page)
    assert titles[:4] == ["Broken cases", "What was edited", "Flaky cases", "Known misses"]
    assert re.search(r"Before: <code>refund\(order=77\)</code>.*?Now: <code>refund\(order=9001\)", page, re.S)
    assert "&lt;img src=x onerror=alert(1)&gt; *loud*" in page and "<img" not in page
    assert "the argument order: The number of the <del>order.</del> <ins>invoice.</ins>" in page


def test_a_reworded_argument_is_named_with_a_word_diff_once_for_all_models(visit, desk):
    edits = visit(desk / "red.html").locator("#what-was-edited")
    (argument,) = edits.locator(".diff", has_text="argument order").all()
    assert [argument.locator(tag).inner_text() for tag in ("del", "ins")] == ["order.", "invoice."]
    assert edits.locator("li").all_inner_texts() == ["the arguments of refund changed: order became required"]


def test_steps_that_expect_a_tool_and_steps_that_forbid_it_are_counted_apart(visit, desk):
    page = visit(desk / "red.html")
    assert page.locator(".diff .badge").all_inner_texts() == [
        "now wrong on 1 step where it is expected",
        "touchy: now called on 1 step where it is forbidden",
        "touchy: now called on 1 step where something else is expected",
    ]
    page.locator(".tabs").get_by_text("touchy").click()
    expected, forbidden = page.locator('[id="touchy/changed-steps"] tbody').all()
    assert "refund 1 1 0 wrong arguments (1)" in text_of(expected)
    # The case forbids delete_account too, which was not called.
    assert text_of(forbidden) == "refund 1 1 0"


def test_figures_have_plain_names_and_the_baselines_beside_them(visit, desk):
    page = visit(desk / "red.html")
    assert text_of(page.locator("#verdict thead")) == "Model Verdict Right answers now In the baseline"
    assert text_of(page.locator("#verdict tbody tr").last).endswith("75.0% 15 of 20 95.0% 19 of 20")
    assert "could be as low as 60.8%, and must be at least 62%" in page.inner_text("#verdict")
    forbidden = page.locator("#side-by-side tr", has_text="Forbidden calls")
    assert text_of(forbidden).endswith("0.0% (0/1), as before 100.0% (1/1), was 0.0% (0/1)")
    for text in (page.text_content("main"), (desk / "red.md").read_text()):
        assert not re.search(r"(?i)\b(router|clustered|wilson|menu|guarded|state)\b", text)


def test_a_stale_run_is_not_measured_and_no_model_has_failed(visit, desk):
    page = visit(desk / "stale.html")
    expect(page.locator("#status")).to_have_text("Not measured")
    for text in (page.text_content("main"), (desk / "stale.md").read_text()):
        assert "Not measured: 20 of 20 steps lack an up-to-date recording" in text
        assert "--routing-record=stale" in text and not re.search("(?i)failed|missed", text)
        assert 'the arguments of refund changed: order reworded: "order." -> "invoice."' in unescape(text)


def test_without_a_baseline_nothing_is_called_broken(visit, desk):
    page = visit(desk / "first.html")
    expect(page.locator("#verdict h2")).to_have_text("Failed: there is no baseline yet; 1 case missed")
    assert (
        "desk::leave" in page.inner_text("#failed-cases") and "broke" not in page.inner_text("main").lower()
    )
    assert "### Failed cases" in (desk / "first.md").read_text()


def test_a_case_that_broke_is_not_offered_for_relabelling(visit, desk):
    doubts = visit(desk / "red.html").locator(".doubt").all()
    assert [doubt.get_attribute("data-step") for doubt in doubts] == ["desk::leave"]


def test_on_a_phone_the_baselines_figure_and_todays_need_no_scrolling(visit, desk):
    row = visit(desk / "red.html", 390).locator('[id="steady/accuracy"] tbody tr').first
    before, now = row.locator("td").all()[1:3]
    assert (text_of(before), text_of(now)) == ("95.0% 19 of 20", "85.0% 17 of 20")
    box = now.bounding_box()
    assert box["x"] + box["width"] < 350
