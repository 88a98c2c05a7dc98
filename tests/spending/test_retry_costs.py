"""The retries of written cases share the recording's cap, and their cost is always told."""

import json

import pytest
from recording_project import TOOLS, number_of
from scripted_chat import calling, completion

USD = 0.01


def answer(body):
    """The edit breaks the first three cases."""
    is_broken = "edited" in json.dumps(body) and number_of(body) < 3
    reply = completion(calling(("search" if is_broken else "read", {})))
    return reply | {"usage": reply["usage"] | {"cost": USD}}


@pytest.fixture(autouse=True)
def _edited(project, service):
    project.configure(kind="chat", usd_per_million_output=0)
    service.answer = answer
    assert project.record("--routing-accept").ret == 0
    project.catalog(TOOLS | {"search": "Search, as edited."})
    project.asked()


def test_retries_stop_at_the_cap_and_go_on_without_asking_twice(project):
    stopped = project.record("--routing-budget=0.12", concurrency=8)
    assert (stopped.ret, len(project.asked())) == (2, 12)
    assert "asked for 8 retries" in stopped.text and "in all, $0.12 spent" in stopped.text
    assert project.run().ret == 1
    assert "3 cases broke" in project.record(concurrency=8).text
    assert len(project.asked()) == 3 * 16 - 8


def test_the_cost_of_a_single_retry_is_told(project):
    project.record("--routing-budget=0.04")
    project.asked()
    said = project.record("--routing-budget=0.015").text
    assert len(project.asked()) == 1 and "asked for 1 retry" in said and "in all, $0.01 spent" in said
