import json
import os
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_jev.base.decision import State
from pytest_jev.cli.main import main
from pytest_jev.providers.free.lexical import choose, words
from pytest_jev.runner.api import load_router
from pytest_jev.settings.load import load_settings
from pytest_jev.suite.loading import load_suite

OPTIONS = {
    "send_email": "Send a message to someone's mailbox.",
    "listCalendarEvents": "Show what is planned for a day.",
    "transcribe": {"description": "Turn a recording into text.", "examples": ["把录音转成文字"]},
    "translate": "文章を翻訳する. 문서를 번역합니다",
    "no_tool": "Just chat: greetings and thanks.",
}


def pick(state, options=OPTIONS):
    return choose(state, options, "no_tool")[0]


@pytest.mark.parametrize(
    ("text", "same"),
    [
        ("read_file", "read file"),
        ("mcp__github__get-issue.v2", "mcp github get issue v2"),
        ("listCalendarEvents", "list calendar events"),
        ("getHTTPResponse", "get http response"),
        ("listURLs", "list url"),
        ("base64Encode", "base64 encode"),
        ("ＲＥＡＤ　ｆｉｌｅ", "read file"),
        ("réunion İzmir", "reunion izmir"),
        ("Could you please read the file?", "read file"),
        ("meetings settings addresses statuses", "meeting setting address status"),
        ("running planned cancelled added", "run plan cancel add"),
        ("queries queried copying played", "query query copy play"),
        ("translation calculator updating", "translate calculate update"),
    ],
)
def test_spellings_of_the_same_words_agree(text, same):
    assert words(text) == words(same)
    assert len(words(text)) == len(same.split())


def test_unrelated_words_stay_apart():
    assert len(set(words("file fill plan play"))) == 4


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("会议录音", ["会议", "议录", "录音"]),
        ("把PDF转成", ["把", "pdf", "转成"]),
        ("ﾒｰﾙ", ["メー", "ール"]),
        ("번역해", ["번역", "역해"]),
        ("ไฟล์", ["ไฟ", "ฟล", "ล์"]),
        ("किताब खोजें।", ["किताब", "खोजें"]),
    ],
)
def test_other_scripts(text, expected):
    assert words(text) == expected


@pytest.mark.parametrize(
    ("state", "expected"),
    [
        ("email the landlord", "send_email"),
        ("what's on my calendar?", "listCalendarEvents"),
        ("I have two recordings", "transcribe"),
        ("昨天的录音在这里", "transcribe"),
        ("これを翻訳して", "translate"),
        ("이거 번역해 줘", "translate"),
        ({"own": ["shape", {"of": "email"}]}, "send_email"),
    ],
)
def test_names_descriptions_and_examples_all_match(state, expected):
    assert pick(state) == expected


@pytest.mark.parametrize("state", ["Good morning!", "", "is it to the", "好的，谢谢", None, {}, 7])
def test_it_abstains_when_nothing_matches(state):
    assert pick(state) == "no_tool"


def test_words_that_every_option_of_a_small_catalog_holds_still_count():
    options = {"a": "Current weather", "b": "Past weather", "no_tool": ""}
    assert pick("weather in Oslo", options) != "no_tool"


def test_a_word_that_every_option_of_a_large_catalog_holds_does_not():
    options = {f"tool{number}": "Acts on the workspace" for number in range(20)} | {"no_tool": ""}
    assert pick("nice workspace", options) == "no_tool"


def test_the_latest_message_outweighs_the_rest_of_the_state():
    state = {
        "context": "calendar calendar",
        "first_message": "show my calendar",
        "latest_message": "now email it",
        "recent_calls": [{"tool": "listCalendarEvents"}],
    }
    assert pick(state) == "send_email"
    assert pick({"context": "email", "latest_message": "hello"}) == "no_tool"


def test_a_tie_goes_to_the_earlier_option():
    assert pick("email", {"b2": "email", "a1": "email", "no_tool": ""}) == "b2"


@given(st.text(), st.dictionaries(st.text(min_size=1), st.text(), max_size=6), st.booleans())
def test_any_text_gives_a_distribution_led_by_the_choice(state, options, may_abstain):
    options = options | ({"no_tool": ""} if may_abstain else {"only": state})
    choice, probabilities = choose(state, options, "no_tool")
    assert list(probabilities) == list(options)
    assert sum(probabilities.values()) == pytest.approx(1, abs=0.001)
    assert probabilities[choice] == max(probabilities.values())


def test_another_process_gives_the_same_answer():
    arguments = ("send the text of the recording planned for the day", OPTIONS, "no_tool")
    code = f"import json, pytest_jev.providers.free.lexical as x; print(json.dumps(x.choose(*{arguments!a})))"
    output = subprocess.check_output([sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": "7"})
    assert output.decode().strip() == json.dumps(choose(*arguments))


@pytest.mark.parametrize(("category", "size", "least"), [("multiple", 200, 185), ("irrelevance", 240, 120)])
def test_bfcl(shared_data, tmp_path, monkeypatch, category, size, least):
    monkeypatch.chdir(tmp_path)
    files = [str(shared_data / f"logs/bfcl/BFCL_v4_{name}.json") for name in ("multiple", "irrelevance")]
    assert main(["import", *files]) == 0
    router = load_router("local")
    cases = [case for case in load_suite(load_settings()).routed if category in case.file]
    picks = [router(State({"latest_message": case.step.user}), case.catalog).choice for case in cases]
    hits = sum(pick in (case.expected or [None]) for pick, case in zip(picks, cases, strict=True))
    print(f"BFCL {category}: {hits}/{len(cases)}")
    assert len(cases) == size
    assert hits >= least
