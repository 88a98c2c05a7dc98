"""An answer that came after the deadline is a fallback wherever recordings are counted or replaced."""

from dataclasses import replace

import pytest
from recording_project import number_of

from pytest_jev import evaluate
from pytest_jev.providers.transport.http import HttpTransport

DEADLINE_MS = 60_000


@pytest.fixture
def late(project, service, monkeypatch):
    """The numbers of the steps whose answers are timed as late, with no test waiting for them."""
    numbers, attempt = set(), HttpTransport.attempt

    def timed(network, request):
        made = attempt(network, request)
        if number_of(request.body) not in numbers:
            return made
        return replace(made, reply=replace(made.reply, latency_ms=DEADLINE_MS + 1))

    monkeypatch.setattr(HttpTransport, "attempt", timed)
    project.configure(top=f"deadline_ms = {DEADLINE_MS}")
    return numbers


def fallbacks(project):
    return [step.fallback for step in evaluate(project.root).steps]


def test_a_late_answer_does_not_replace_a_good_one(project, late):
    project.record()
    late.update({1, 3})
    assert "kept the earlier answer of 2 steps" in project.record(mode="all").text
    assert fallbacks(project) == [None] * 4


def test_status_counts_late_answers_and_they_can_be_asked_for_again(project, late):
    late.update({1, 3})
    assert "2 deadline" in project.record().text
    assert "2 stored fallbacks among the fresh answers: 2 deadline" in project.cli("status")[1]
    project.asked()
    late.remove(1)
    project.record(mode="fallbacks")
    assert project.asked() == [1, 3]
    assert fallbacks(project) == [None, None, None, "deadline"]
