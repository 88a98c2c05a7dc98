from pathlib import Path

import pytest

from pytest_jev.base.decision import State
from pytest_jev.base.errors import InputError
from pytest_jev.base.tools import Catalog, Tool
from pytest_jev.providers.free.keyword_rules import load_rules
from pytest_jev.runner.api import load_router

SAMPLE = Path(__file__).parents[1] / "formats" / "rules-1.yaml"
TOOLS = Catalog((Tool("transcribe_audio"), Tool("add_timestamps")))


@pytest.mark.parametrize(
    ("text", "previous", "choice"),
    [
        ("TRANSCRIBE it", None, "transcribe_audio"),
        ("a transcript, now", None, "transcribe_audio"),
        ("speech\n to  text", None, "transcribe_audio"),
        ("请转写会议", None, "transcribe_audio"),
        ("see call.MP3", None, "transcribe_audio"),
        ("retranscribe", None, None),
        ("transcribe it", "transcribe_audio", "add_timestamps"),
        ("thanks for the transcript", None, None),
        ("thanks, transcribe call.wav", None, "transcribe_audio"),
        ("", None, None),
    ],
)
def test_the_stored_sample_routes(text, previous, choice):
    assert load_rules(SAMPLE)(State(text, previous_tool=previous), TOOLS).choice == choice


def test_scores_are_shares_and_the_notes_name_what_matched():
    decision = load_rules(SAMPLE)(State("404 on the transcript"), TOOLS)
    assert decision.probabilities == {"transcribe_audio": 0.4, "no_tool": 0.6}
    assert decision.notes == ("rules: transcribe_audio matched transcri*", "rules: no_tool matched 404")


def test_a_tool_that_is_not_offered_is_never_picked():
    assert load_rules(SAMPLE)(State("transcribe"), Catalog((Tool("other"),))).choice is None


def test_it_loads_by_name_from_a_file_as_windows_saves_it(tmp_path):
    (tmp_path / "pyproject.toml").write_text('[tool.jev-routing.routers.r]\nkind = "rules"\npath = "r.yaml"')
    text = "\ufeffversion: 1\r\nrules:\r\n\r\n- {tool: add_timestamps, keywords: c++}\r\n"
    (tmp_path / "r.yaml").write_bytes(text.encode())
    assert load_router("r", tmp_path)(State("in C++, please"), TOOLS).choice == "add_timestamps"


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("{tool: a, patterns: ['(']}", "is not a regular expression"),
        ("{tool: a}", "can never match"),
        ("{tool: a, keyword: [b]}", "did you mean 'keywords'"),
        ("{tool: a, keywords: 'b, c'}", "should be a list"),
        ("{tool: a, keywords: ['*']}", "is empty"),
        ("{tool: a, keywords: [b], weight: nan}", "weight"),
        ("{tool: a, keywords: [b], weight: -1}", "weight"),
    ],
)
def test_a_bad_rule_is_refused_with_its_line(tmp_path, rule, message):
    (tmp_path / "r.yaml").write_text(f"version: 1\nrules:\n  - {rule}\n")
    with pytest.raises(InputError, match=f"r.yaml:3: .*{message}"):
        load_rules(tmp_path / "r.yaml")


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "r.yaml").write_text("version: 2\nlater: []\n")
    with pytest.raises(InputError, match="newer than this release"):
        load_rules(tmp_path / "r.yaml")
