"""The HTML reports of failed runs, used as a reviewer would use it."""

import json
import shutil
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

import pytest
from playwright.sync_api import expect
from report_browser import text_of
from scripted import Project, sure
from shop import accept_today, record
from shop_reports import MARKUP, edit_refund, todays_results, write_two_routers

from pytest_jev import evaluate
from pytest_jev.cli.main import main
from pytest_jev.reports.saving import save_report, stamped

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
    project.cases(cases, sample=True)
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
def shop(tmp_path_factory):
    """The folder of a run of two routers, after an edit that harms `touchy`."""
    folder = tmp_path_factory.mktemp("shop")
    with chdir(folder):
        write_two_routers()
        for router in ("steady", "touchy"):
            record(router)
            accept_today(router)
        edit_refund()
        results = todays_results()
        for name in ("r.html", "r.md"):
            save_report(results, folder / name)
    return folder


@pytest.fixture
def page(visit, project):
    return visit(project.path / "r.html")


def test_it_leads_with_the_cause_and_its_remedy_and_only_mentions_accepting(page, project):
    verdict = page.locator("#verdict")
    for text in ("Failed", "write lost 10 steps, all of them to read", ACCEPT):
        expect(verdict.get_by_text(text).first).to_be_in_viewport()
    expect(verdict.locator(".next")).to_contain_text("Fix or undo the edit")
    assert "`" not in verdict.inner_text()
    markdown = (project.path / "r.md").read_text()
    assert ACCEPT in project.terminal and ACCEPT in markdown.partition("###")[0]
    assert "Routing report: desk" in page.inner_text("header") and " UTC" in page.inner_text("header")
    order = page.eval_on_selector_all("section", "sections => sections.map(section => section.id)")
    assert order[:5] == ["verdict", "what-was-edited", "changed-steps", "misses", "study"]
    page.locator("footer").scroll_into_view_if_needed()
    expect(page.locator("#status")).to_be_in_viewport()


def test_the_edit_that_mattered_comes_first_everywhere_and_a_broken_step_opens(page, project):
    diffs = page.locator(".diff")
    assert diffs.count() == 8
    assert (diffs.first.locator("del").inner_text(), diffs.first.locator("ins").inner_text()) == (
        "write",
        "order a pizza",
    )
    assert "**write**" in (project.path / "r.md").read_text().partition("### What was edited\n\n")[2][:10]
    assert project.terminal.partition("changed: ")[2].startswith("tool write reworded")
    step = page.locator('.flip[data-step="suite::c0"]')
    step.locator("summary").click()
    shown = " ".join(step.inner_text().split())
    assert "Request <b>Save it</b>" in shown
    assert "before: write write expected 90%" in shown and "now: read read pick 70%" in shown
    page.reload()
    expect(step).to_have_attribute("open", "")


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


def test_a_link_to_a_late_miss_builds_only_its_page_and_the_bar_does_not_hide_it(visit, project):
    page = visit(project.path / "r.html", width=390)
    page.goto(f"{page.url}#misses?open=suite::c69")
    summary = page.locator('.miss[open][data-step="suite::c69"] > summary')
    expect(summary).to_be_focused()
    expect(summary).to_be_in_viewport()
    assert summary.bounding_box()["y"] >= page.locator("nav").bounding_box()["height"]
    assert page.locator(".miss").count() == 22
    page.click("#earlier")
    assert page.locator(".miss").count() == 47


def test_a_link_that_no_longer_applies_says_so(page):
    start, notice = page.url, page.locator("#lost-link")
    for address, words in {
        "misses?open=suite::c99": "suite::c99 is no miss in this run",
        "misses?label=gone": "No miss has the label gone",
        "changed-steps?open=suite::c99": "suite::c99 is not listed here",
        "drafted-steps": "no section drafted-steps",
    }.items():
        page.goto(f"{start}#{address}")
        expect(notice).to_contain_text(words)
        expect(notice).to_be_in_viewport()
    page.click('nav a[href="#accuracy"]')
    expect(notice).to_be_hidden()


def test_a_broken_step_low_in_its_list_opens_in_sight(page):
    step = page.locator(".flip").last
    step.locator("summary").click()
    expect(step.locator(".opened")).to_be_in_viewport(ratio=0.99)


def test_a_heat_map_cell_filters_to_its_count_and_is_as_deep_as_its_count(page):
    page.fill("#search", "zeppelin")
    depths = {}
    for cell in page.locator(".heat td:has(a)").all():
        cell.locator("a").click()
        expect(page.locator("#count")).to_have_text(f"{cell.inner_text()} of 72 misses")
        expect(page.locator("#miss-list")).to_be_focused()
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


def test_a_partial_run_calls_nothing_safe(visit, project):
    page = visit(project.path / "partial.html")
    for text in (page.text_content("main"), (project.path / "partial.md").read_text()):
        assert "Partial results" in text and "safe" not in text.lower() and "can be offered" not in text


def test_choosing_a_tool_and_then_pressing_wrong_keeps_the_correction(page):
    row = page.locator(".doubt").first
    row.locator("select").select_option("spare1")
    row.get_by_text("Wrong, it should be").click()
    with page.expect_download() as download:
        page.click("#download")
    assert Path(download.value.path()).read_text("utf-8-sig").split() == [
        "step,expect,skip",
        "suite::c110,spare1,",
    ]
    row.get_by_text("Undo").click()
    expect(page.locator("#marked")).to_contain_text("0 of 62")


def test_marks_outlast_the_tab_and_the_count_stays_beside_the_row(page):
    other = page.context.new_page()
    other.goto(page.url)
    other.locator(".doubt").first.focus()
    other.keyboard.type("r" * 12)
    for part in ("#marked", "#download", ".doubt:focus button.right"):
        expect(other.locator(part)).to_be_in_viewport(ratio=0.99)
    other.close()
    expect(page.locator("#marked")).to_contain_text("12 of 62")
    page.reload()
    page.click("#resume")
    expect(page.locator(".doubt").nth(12)).to_be_focused()
    assert page.locator('.right[aria-pressed="true"]').count() == 12


def test_without_storage_the_page_warns_and_asks_before_it_is_left(page):
    page.evaluate("() => { Storage.prototype.setItem = () => { throw new Error('full'); }; }")
    page.locator(".doubt .right").first.click()
    expect(page.locator("#unstored")).to_be_in_viewport()
    leaves = "dispatchEvent(new Event('beforeunload', {cancelable: true}))"
    assert not page.evaluate(leaves)
    with page.expect_download():
        page.click("#download")
    assert page.evaluate(leaves)


def test_back_from_a_steps_state_returns_to_its_row(page):
    page.click('nav a[href="#labels"]')
    page.click("#more-doubts")
    link = page.locator(".doubt a").nth(8)
    link.click()
    expect(page.locator(".miss[open]")).to_be_in_viewport()
    page.go_back()
    expect(link).to_be_focused()
    expect(link).to_be_in_viewport()


def test_labels_go_from_the_page_to_the_changed_figure(page, project, tmp_path):
    rows = page.locator(".doubt")
    assert [row.get_attribute("data-step") for row in rows.all()[:2]] == ["suite::c110", f"suite::{ODD_ID}"]
    assert "flatters it" in page.inner_text("#labels")
    rows.first.focus()
    for key in ("w", "Enter", "w", "Enter", "r", "x"):
        page.keyboard.press(key)
    rows.nth(4).locator("select").select_option("no_tool")
    expect(rows.nth(3).get_by_text("CI then fails until you accept")).to_be_visible()
    expect(rows.nth(2).get_by_text("CI then fails")).to_be_hidden()
    page.reload()
    expect(page.locator("#marked")).to_contain_text("5 of 62 steps marked")
    with page.expect_download() as download:
        page.click("#download")
    copy = Path(shutil.copytree(project.path, tmp_path / "copy"))
    download.value.save_as(copy / "labels.csv")
    with chdir(copy):
        assert evaluate().metrics["overall"].hits == 40
        assert main(["relabel", "labels.csv"]) == 0
        after = evaluate()
        save_report(stamped(after, copy), copy / "next.html")
    assert (after.metrics["overall"].hits, after.metrics["overall"].n, after.metrics["abstain"].n) == (
        42,
        111,
        1,
    )
    assert json.loads((copy / "cases/suite.yaml").read_text())["cases"][111]["expect"] == ["write"]
    page.goto((copy / "next.html").as_uri())
    # Of the five, two are now hits and one is skipped. The other two still miss, and were reviewed.
    expect(page.locator("#marked")).to_have_text("0 of 57 steps marked")
    expect(page.locator("#labels")).to_contain_text("reviewed: 2 labels")


def downloaded_rows(page):
    with page.expect_download() as download:
        page.click("#download")
    return Path(download.value.path()).read_text("utf-8-sig").split()[1:]


def test_a_later_report_downloads_earlier_marks_and_names_those_that_it_cannot(page, project, tmp_path):
    page.click("#more-doubts")
    for number, verdict in enumerate(["right", "skip", "wrong", "wrong", "right"], 11):
        page.locator(f'.doubt[data-step="suite::c{number}"] .{verdict}').click()
    marked = downloaded_rows(page)
    later = Project(Folder(Path(shutil.copytree(project.path, tmp_path / "later"))))
    later.settings(before='[project]\nname = "desk"')
    later.catalog(*TOOLS)
    # Every step is now a hit, so none is in doubt. One is edited and one is deleted.
    cases = [{"id": f"c{n}", "user": f"r{n}", "expect": ["read"]} for n in (11, 12, 13, 14)]
    cases[3]["user"] = "Something else"
    later.cases(cases, sample=True)
    later.answers({case["user"]: "read" for case in cases})
    with chdir(later.path):
        save_report(stamped(evaluate(), later.path), later.path / "r.html")
    page.goto((later.path / "r.html").as_uri())
    page.click('nav a[href="#labels"]')
    expect(page.locator("#marked")).to_have_text("3 marked in an earlier report; 2 left out of the download")
    assert (
        downloaded_rows(page) == marked[:3] == ["suite::c11,read,", "suite::c12,,yes", "suite::c13,search,"]
    )
    assert page.locator("#stranded-marks li").all_inner_texts() == [
        "suite::c14 was edited after you marked it.",
        "suite::c15 is not in this run.",
    ]
    page.locator("#earlier-marks .undo").first.click()
    page.get_by_text("Forget these marks").click()
    page.reload()
    expect(page.locator("#marked")).to_have_text("2 marked in an earlier report")


def test_several_routers_open_on_their_table_and_then_their_disagreements(visit, shop):
    page = visit(shop / "r.html")
    rows = page.locator("#verdict tbody tr")
    assert [text_of(row).split()[:2] for row in rows.all()] == [["steady", "Passed"], ["touchy", "Failed:"]]
    expect(rows.last).to_be_in_viewport()
    shown = page.eval_on_selector_all("section:visible", "sections => sections.map(section => section.id)")
    assert shown[shown.index("disagreements") + 1] == "touchy/changed-steps"
    # Neither router gives probabilities.
    assert not page.locator("[id$='/menus'], [id$='/confidence']").count()
    assert "top2" not in page.text_content("main")
    split = page.locator("#disagreements tbody tr")
    assert split.count() == 14 and "right: refund wrong: refund, wrong arguments" in text_of(split.first)
    split.first.locator("a").click()
    expect(page.locator('[id="touchy/list"] [open][data-step="shop::lamp"] > summary')).to_be_focused()
    page.locator("nav").get_by_role("link", name="steady").click()
    expect(page.locator('[id="steady/details"] section').first).to_be_in_viewport()
    expect(page.locator('[id="touchy/details"]')).to_be_hidden()


def test_where_accepting_would_leave_a_gate_red_it_is_not_offered(visit, shop):
    verdict = visit(shop / "r.html").locator("#verdict")
    expect(verdict.locator("li").first).to_contain_text("touchy: Right tool")
    for text in (verdict.page.inner_text("main"), (shop / "r.md").read_text()):
        assert "--routing-accept" not in text and "a threshold would still fail" in text
        assert "at this rate" not in text and "Since the baseline, 12 of its steps broke" in text


def test_a_step_shows_its_turns_arguments_forbidden_calls_and_repeats(visit, shop):
    page = visit(shop / "r.html", width=390)

    def opened(selector):
        step = page.locator(f".router:visible {selector}")
        step.locator("summary").click()
        expect(step.locator(".calls")).to_be_visible()
        return text_of(step)

    lamp = opened('.miss[data-step="shop::lamp"]')
    assert 'turn 1 find_order(item="lamp") lookup was told: {"order": 77} turn 2 refund' in lamp
    assert "order 77 78 differs" in lamp and f'reason anything "{MARKUP}"' in lamp
    angry = opened('.miss[data-step="shop::angry"]')
    assert "never refund or delete_*" in angry and "2 of 3 answers hit" in angry
    assert "refund(order=1) forbidden" in angry
    assert page.locator("img").count() == 0 and page.evaluate("document.documentElement.scrollWidth") == 390
    leads = page.locator('.router:visible .miss[data-step^="run::"] .request').all_inner_texts()
    assert leads == ["after list_orders -> order 1 is late", 'after get_invoice {"order": 1} -> invoice 9']
    assert "2 of 3 picked send_invoice" in text_of(page.locator(".router:visible table", has_text="wavering"))


def test_the_table_of_confusions_the_heat_map_and_the_filter_count_alike(visit, shop):
    page = visit(shop / "r.html")
    misses = page.locator('[id="touchy/misses"]')
    misses.get_by_text("Confusions, commonest first").click()
    rows = [row.split("\t") for row in misses.locator(".folded tbody tr").all_inner_texts()]
    for expected in (
        ["cancel_plan", "list_orders"],
        ["delete_account", "list_orders"],
        ["never refund", "refund"],
    ):
        assert [*expected, "1"] in rows
    assert misses.locator(".heat a").count() == len(rows) == 7
    for label, pick, count in rows:
        cell = misses.locator(f'.heat a[title$="label {label} and the pick {pick}"]')
        cell.click()
        assert cell.inner_text() == count
        expect(misses.locator("output")).to_have_text(f"{count} of 17 misses")
