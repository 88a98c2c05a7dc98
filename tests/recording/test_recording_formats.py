"""Files that version 1 wrote. If one of these fails, mend the code: users would pay to record again."""

import shutil
from pathlib import Path

import pytest

from pytest_jev.runner.evaluator import Evaluator
from pytest_jev.settings.load import settings_at
from pytest_jev.settings.targets import target_of
from pytest_jev.suite.loading import load_suite

SAMPLE = Path(__file__).parents[1] / "formats/recording-1"
STATE_AND_QUESTION = (
    '"state":{"agent":"dev","context":"You maintain a library.","first_message":"Größe is wrong.",'
    '"latest_message":"Now fix it.","recent_calls":[{"tool":"read",'
    r'"args":"{\"path\":\"a.py\",\"line\":3}","result":"x = 1\n","ok":true}]},'
    '"questions":{"route":{"type":"choice","instructions":"Which tool should the agent call next?",'
    '"criteria":{"read":{"description":"Read a file.","examples":["open it"]},'
    r'"write":"Write a \"file\".","会议":null,'
    '"no_tool":"No tool is needed: the agent should answer or ask the user directly."}}}'
)


@pytest.mark.parametrize(
    ("router", "url", "model"),
    [
        ("jev", "https://openrouter.ai/api/alpha/decisions", "typesafe/jev-1.14"),
        ("typesafe", "https://api.typesafe.ai/v1/systemone", "jev-1.14.0"),
    ],
)
def test_the_default_request_keeps_its_bytes(router, url, model):
    suite = load_suite(settings_at(SAMPLE))
    unsent = Evaluator(suite, target_of(suite.settings, router)).play(suite.routed[1]).missed
    assert (unsent.method, unsent.endpoint.url) == ("POST", url)
    assert unsent.body == f'{{"model":"{model}",{STATE_AND_QUESTION}}}'


def test_a_stored_cassette_journal_and_ledger_are_still_read(project):
    """The sample is a killed `all`: two answers are in the cassette, and the third is in the journal."""
    shutil.copytree(SAMPLE, project.root, dirs_exist_ok=True)
    (project.root / "work").rename(project.root / ".jev-routing")
    # The upgrade step for a project that keeps whole requests.
    with (project.root / "pyproject.toml").open("a") as settings:
        settings.write('cassette_requests = "full"\n')
    assert "2 fresh, 0 stale, 1 missing" in project.cli("status")[1]
    result = project.record("--routing-accept", mode="all")
    result.assert_outcomes(passed=3)
    assert "had renewed 3 steps" in result.text
    assert project.steps("latency_ms") == [120.5, 121.5, 122.5]
    assert project.cli("costs")[1].split()[-3:] == ["total", "3", "$0.00003"]
    stored = (SAMPLE / "cassettes/mock/default/run.json").read_text()
    assert project.cassette.read_text().startswith(stored.removesuffix("\n]}\n"))
