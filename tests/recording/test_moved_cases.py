"""A case that moves to another file takes its answer along."""

import pytest
from recording_project import number_of
from support import choice_answer

from pytest_jev import evaluate

PICKS = ["read", "write", "search", "read"]


def cases(*numbers):
    """Without ids, so that a move renumbers those that stay."""
    return [{"user": f"request {n}", "expect": [PICKS[n % 4]]} for n in numbers]


@pytest.fixture(params=["full", "digest"])
def recorded(project, service, request):
    service.answer = lambda body: choice_answer(PICKS[number_of(body) % 4])
    project.configure(top=f'cassette_requests = "{request.param}"')
    project.cases(cases(0, 1, 2, 3))
    project.record()
    project.asked()
    return project


def hits(project):
    return [step.hit for step in evaluate(project.root).steps]


def test_a_renamed_file_replays_at_once_and_prune_moves_its_cassette(recorded):
    (recorded.root / "cases/run.yaml").rename(recorded.root / "cases/renamed.yaml")
    assert hits(recorded) == [True] * 4
    assert "moved the answers of 4 steps" in recorded.cli("prune")[1]
    assert not recorded.cassette.exists() and hits(recorded) == [True] * 4


def test_recording_only_the_old_file_loses_nothing_that_moved_out_of_it(recorded):
    recorded.cases(cases(2, 3, 4))
    recorded.cases(cases(1, 0), file="other")
    assert "moved the answers of 2 steps" in recorded.record("cases/run.yaml").text
    assert recorded.asked() == [4] and len(recorded.stored()) == 3
    assert hits(recorded) == [True] * 5


def test_a_copy_costs_nothing_and_the_original_keeps_its_answer(recorded):
    recorded.cases(cases(1), file="other")
    recorded.record()
    assert recorded.asked() == [] and len(recorded.stored()) == 4 and hits(recorded) == [True] * 5
