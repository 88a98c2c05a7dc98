import re
import shutil
from dataclasses import replace

import pytest
from markdown_it import MarkdownIt
from study_samples import results_of, step, unmeasured

from pytest_jev.base.run import Call, Expectation
from pytest_jev.gate.regression import gate_of, regression_between
from pytest_jev.grading.answer import Checks
from pytest_jev.grading.outcomes import (
    AgentRecord,
    Breach,
    CatalogRecord,
    GateResult,
    Instructions,
    ToolRecord,
)
from pytest_jev.reports.advice import answers
from pytest_jev.reports.headlines import state_verdict
from pytest_jev.reports.html import render_html
from pytest_jev.reports.markdown import render_markdown
from pytest_jev.reports.page_data import page_data
from pytest_jev.reports.study.figures import Study

both_formats = pytest.mark.parametrize("render", [render_markdown, render_html])
ODD_TOOL = "</script><script>alert(1)</script>|*x*"
ODD_REQUEST = "a \\| b | <img src=x onerror=alert(2)> [link](x) `code` @someone <!-- \x1b[31m"


def varied(right, wrong, previous=None):
    """Labels alternate, so that neither baseline does well unless `previous` is "same"."""
    labels = ["read", "write", "shell"] * (right + wrong)
    picks = [*labels[:right], *["search"] * wrong]
    return [
        step(label, pick, probabilities={pick: 1.0}, previous=label if previous == "same" else "search")
        for label, pick in zip(labels, picks, strict=False)
    ]


def verdicts(steps, **fields):
    return [answer.verdict for answer in answers(Study(results_of(steps, **fields)))]


def test_a_good_router_with_enough_data():
    assert verdicts(varied(99, 1)) == ["Yes", "The top2 menu", "For the tested tools"]
    assert verdicts([*varied(99, 1), step("search", "search")])[2] == "Yes"


def test_many_untested_tools_are_not_enough_data():
    steps = [step("read", "read", previous="search", probabilities={"read": 1}) for _ in range(40)]
    answer = answers(Study(results_of(steps)))[-1]
    assert answer.verdict == "No" and "No step tests 3 of the 4 tools" in answer.reason


def test_a_router_that_loses_to_repeating_the_last_tool():
    assert verdicts(varied(60, 40, "same"))[:2] == ["No, it loses to repeat-last", "The pick-or-last menu"]


def test_no_short_menu_is_safe():
    assert verdicts(varied(70, 30))[1] == "Only the full catalog"


def test_too_little_data_says_about_how_much_more():
    _, menu, data = answers(Study(results_of(varied(19, 1))))
    assert (menu.verdict, data.verdict) == ("None is shown to be safe", "Not yet")
    # Independent steps would need 139; Student's t on 20 groups asks for a little more.
    assert 139 <= int(re.search(r"safe takes about (\d+) steps", data.reason)[1]) <= 170


def test_the_target_comes_from_the_coverage_gate():
    gate = GateResult(name="coverage", metric="coverage", min=0.5, verdict="pass", reason="")
    assert verdicts(varied(70, 30), gates=(gate,))[1] == "The top2 menu"


def test_one_run_settles_nothing():
    found = verdicts([replace(each, group="one") for each in varied(100, 0)])
    assert found == ["Too close to call against repeat-last", "None is shown to be safe", "No"]


@both_formats
def test_partial_results_say_so_and_settle_nothing(render):
    gate = GateResult(name="top1", verdict="pass", reason="")
    results = results_of([*varied(99, 1), unmeasured("read")], gates=(gate,))
    assert state_verdict(results).text == "Not measured: 1 of 101 steps lacks an answer"
    assert answers(Study(results)) == []
    assert "1 of 101 steps were not measured" in render(results)
    assert "its recording is stale" in render(results)
    assert "only 3 steps of the suite ran" in render(results_of(varied(3, 0), complete=False))


@both_formats
@pytest.mark.parametrize("steps", [[], [unmeasured("read")]])
def test_without_answers_there_are_no_figures(render, steps):
    text = render(results_of(steps, models=()))
    assert re.search("Not (measured|judged): ", text) and "Right answers" not in text


@both_formats
@pytest.mark.parametrize(
    "only", [step("", "no_tool"), step("read", None, fallback="refusal"), step("read", "read")]
)
def test_a_single_step_is_enough_for_a_report_that_names_the_model(render, only):
    assert "model-1" in render(results_of([only]))


def test_drafts_are_reported_apart():
    text = render_markdown(results_of([step("read", "write"), *[step("read", "read", tags=("synth",))] * 3]))
    assert "| Right tool, where one is expected | 0.0% (0/1) |" in text
    assert "| all drafts | 3 | 100.0% (3/3) |" in text


def test_shortlists_chains_and_odd_picks_are_reported_where_present():
    plain = render_markdown(results_of([step("read", "read")]))
    assert not re.search("shortlist|chain|far below", plain)
    steps = [
        step("read", "read", shortlist=("read",), probabilities={"read": 0.1, "shell": 0.9}),
        step("read write", "shell", shortlist=("shell",), expected_chain=("read", "write"), chain_hit=False),
    ]
    text = render_markdown(results_of(steps))
    assert re.search(r"shortlist has a right tool \| 50.0% \(1/2\)", text)
    assert "| Every expected tool, in order | 0.0% (0/1)" in text
    assert "| run::1 | read (0.10) | shell (0.90) |" in text


def odd_results():
    tools = ("read", ODD_TOOL)
    odd = step(
        "read",
        ODD_TOOL,
        probabilities={ODD_TOOL: 0.9, "read": 0.1},
        state={
            "latest_message": ODD_REQUEST,
            "recent_calls": [{"tool": "read", "result": "the last result"}],
        },
        agent=ODD_TOOL,
        tags=(ODD_TOOL,),
        notes=(ODD_TOOL,),
    )
    before = results_of([step("read", "read")], tools, models=(ODD_TOOL,))
    after = results_of([odd, *[step("read", "no_tool", confidence=0.5)] * 120], tools, router=ODD_TOOL)
    return replace(after, regression=regression_between(before, after))


def test_users_text_stays_text_in_markdown():
    text = render_markdown(odd_results())
    page = MarkdownIt("commonmark").enable("table").render(text)
    tags = {"h2", "h3", "p", "ul", "li", "strong", "pre", "details", "summary", "code"}
    assert set(re.findall(r"<([!\w]+)", page)) <= tags | {
        "blockquote",
        "table",
        "thead",
        "tbody",
        "tr",
        "th",
        "td",
    }
    assert "<td>&lt;/script&gt;&lt;script&gt;alert(1)&lt;/script&gt;|*x*</td>" in page
    assert "<td>a \\| b | &lt;img src=x onerror=alert(2)&gt; [link](x) `code` @" in page
    assert "@someone" not in page
    assert "\x1b" not in text


def test_markdown_fits_a_comment_and_says_what_it_left_out():
    names = [f"{n}{'&' * 300}" for n in range(60)]
    steps = [step(name, names[0], agent=name, tags=(name,)) for name in names]
    text = render_markdown(results_of(steps, names))
    assert len(text.encode()) < 65_536
    assert re.search("Left out to fit a comment.*Breakdown", text)


def test_states_past_the_limit_are_left_out_of_the_page_least_confident_first(monkeypatch):
    monkeypatch.setattr("pytest_jev.reports.page_data._MOST_STATE_CHARACTERS", 10)
    steps = [
        step("read", "write", confidence=c, state={"latest_message": "hi", "x": f"state {c}"})
        for c in (0.2, 0.8)
    ]
    page = render_html(results_of(steps))
    assert "state 0.8" in page
    assert "state 0.2" not in page


def test_a_browser_filters_the_misses_and_opens_one(tmp_path):
    sync_api = pytest.importorskip("playwright.sync_api")
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not chromium:
        pytest.skip("no Chromium is installed")
    report = tmp_path / "report.html"
    report.write_text(render_html(odd_results()), encoding="utf-8")
    with sync_api.sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(offline=True)
        requests, trouble = [], []
        page.on("request", lambda request: requests.append(request.url))
        for event in ("pageerror", "console", "dialog"):
            page.on(event, lambda what: trouble.append(what))
        page.goto(report.as_uri())
        rows = page.locator(".miss")
        assert (rows.count(), page.inner_text("#count")) == (25, "121 of 121 misses")
        assert ODD_TOOL in rows.first.inner_text()
        page.click("#more")
        assert rows.count() == 50
        page.select_option("#cause", "no tool")
        assert page.inner_text("#count") == "120 of 121 misses"
        page.select_option("#cause", "")
        page.fill("#search", "ONERROR link")
        assert rows.count() == 1
        rows.locator("summary").click()
        opened = page.inner_text(".miss .opened")
        assert all(text in opened for text in (ODD_REQUEST, ODD_TOOL, "90%", "the last result"))
        assert (page.locator("script").count(), page.locator("img").count()) == (2, 0)
        light = page.evaluate("getComputedStyle(document.body).color")
        page.emulate_media(color_scheme="dark")
        assert page.evaluate("getComputedStyle(document.body).color") != light
        assert (requests, trouble) == ([report.as_uri()], [])


def after_a_loss(**fields):
    before = results_of([step("read", "read")] * 12, {"read": "Read it.", "write": "Write."})
    after = results_of([step("read", "write")] * 12, {"read": "Read it.", "write": "Do anything."}, **fields)
    return replace(after, regression=regression_between(before, after))


@both_formats
def test_an_accepting_run_says_what_it_lets_through_and_offers_no_accepting(render):
    text = render(after_a_loss(is_accepting=True))
    assert "Accepting lets this through: 12 steps broke" in text and "-accept" not in text


@both_formats
def test_flips_that_wait_for_confirmation_ask_for_a_recording_and_not_for_accepting(render):
    results = after_a_loss()
    due = replace(results.regression, unconfirmed=("run::1",), breaches=(Breach("unconfirmed", None, "due"),))
    text = render(replace(results, regression=due, gates=(gate_of(due),)))
    assert (
        "Not measured: " in text and "--record" in text and "-accept" not in text and "undo the" not in text
    )


@both_formats
def test_a_flip_says_whether_a_retry_confirmed_it(render):
    results = after_a_loss()
    first, second, *_ = results.regression.broken
    flips = (replace(first, held=True), replace(second, held=False, decisive=False))
    text = render(replace(results, regression=replace(results.regression, broken=flips)))
    assert re.search(r"(broke,|\|) confirmed on retry.*(broke,|\|) not confirmed on retry", text, re.DOTALL)


@both_formats
def test_backticks_in_a_message_become_code_and_what_they_enclose_stays_text(render):
    gate = GateResult(
        name="top1", metric="top1", verdict="fail", reason="run `a <b>`", warning="see `lookups`"
    )
    text = render(results_of([step("read", "read")], gates=(gate,)))
    assert text.count("run <code>a &lt;b&gt;</code>") == 2 and "see <code>lookups</code>" in text


def test_the_queue_offers_no_tool_that_relabel_would_refuse_and_skips_what_it_cannot_mend():
    forbid = (Expectation("shell"), Expectation("search", {"all": True}))
    checks = Checks(forbid=forbid, forbidden_tools=("shell", "search"))
    sets = Checks(judges_pick=False, expect_all=(Expectation("read"), Expectation("shell")))
    steps = [step("read", "write", checks=checks), step("read shell", "write", checks=sets)]
    data = page_data({"": Study(results_of(steps))})
    assert [doubt["id"] for doubt in data["doubts"]] == ["run::1"] and ["shell"] in data["steps"][0]


@both_formats
def test_an_edit_to_instructions_is_a_word_diff_without_the_long_stretches_that_stayed(render):
    def run(verb, pick):
        rules = " ".join(f"rule{n}" for n in range(400))
        prompt = Instructions(text=f"{rules} {verb} <b>refund</b>.", files=("run",))
        results = results_of([step("read", pick, agent="billing")] * 12)
        catalog = replace(results.catalogs["c"], instructions={"shop": f"Search first. {verb} guess."})
        return replace(
            results, catalogs={"c": catalog}, agents={"billing": AgentRecord(instructions=(prompt,))}
        )

    before, after = run("Never", "read"), run("Always", "write")
    regression = regression_between(before, after)
    text = render(replace(after, regression=regression, gates=(gate_of(regression),)))
    assert len(re.findall(r"<del>Never</del>\s+<ins>Always</ins>", text)) == 2
    assert "340 unchanged words" in text and "rule399" in text and "rule200" not in text
    assert re.search(r"billing(\*\*,|</b> <small>) ?instructions", text)
    assert "<b>refund" not in text


def test_the_threshold_advice_in_words():
    sure, unsure = step("read", "read", confidence=0.85), step("write", "read", confidence=0.55)
    text = render_markdown(results_of([sure] * 60 + [unsure] * 20))
    assert "From a confidence of 0.6, the pick alone can be offered: that restricts 75.0% of steps" in text
    assert "no step is without a tool" in text
    text = render_markdown(results_of([sure] * 60 + [replace(sure, expected=(), hit=False, rule=None)] * 9))
    assert "as sure of a tool on 100.0% (9/9) of the steps that needed none" in text
    text = render_markdown(results_of([unsure] * 20))
    assert "at none does the lower bound of its hit rate reach 90%.\n" in text


@both_formats
def test_a_nested_arguments_rewording_is_named_by_its_path(render):
    def run(words):
        tags = {"anyOf": [{"type": "array", "items": {"description": f"A {words} tag."}}, {"type": "null"}]}
        schema = {"properties": {"filter": {"properties": {"tags": tags}}, "kept": {"description": "Same."}}}
        tool = ToolRecord(name="read", parameters=words, schema=schema)
        return replace(
            results_of([step("read", "read")]), catalogs={"c": CatalogRecord(source="", tools=(tool,))}
        )

    text = render(replace(run("long"), regression=regression_between(run("short"), run("long"))))
    assert re.search(r"argument filter.tags\\?\[\\?\].*?<del>short</del>\s+<ins>long</ins>", text, re.DOTALL)
    assert "reworded" not in text and "argument kept" not in text


def test_a_forbidden_call_after_the_right_one_is_not_blamed_on_the_expected_tool():
    checks = Checks(forbid=(Expectation("write"), Expectation("shell")), forbidden_tools=("write", "shell"))
    right_pick = step("read", "read", checks=checks, forbidden=True, calls=(Call("read"), Call("shell")))
    data = page_data({"": Study(results_of([replace(right_pick, hit=False)]))})
    (miss,) = data["routers"][0]["misses"]
    assert (miss["labels"], miss["pick"]) == (("never shell",), "shell")
