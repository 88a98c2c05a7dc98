import threading

import pytest

from pytest_jev.base.decision import Decision, State
from pytest_jev.base.errors import RoutingError
from pytest_jev.base.tools import Catalog, Tool
from pytest_jev.production.shadow_wrapper import MOST_IN_FLIGHT, Shadow

CATALOG = Catalog((Tool("old"), Tool("new")))
STATE = State("a request")


def old(state, catalog):
    return Decision("old")


def new(state, catalog):
    return Decision("new")


def raising(state, catalog):
    raise RuntimeError("broken, with sk-or-v1-" + "a1" * 24)


def falling_back(state, catalog):
    return Decision(None, fallback="refusal")


@pytest.fixture
def hanging():
    def router(state, catalog):
        router.release.wait(10)
        return Decision("new")

    router.release = threading.Event()
    yield router
    router.release.set()


def test_the_primary_answers_and_disagreement_is_reported():
    shadow = Shadow(old, lambda state, _: state.content, share=1)
    for run, pick in enumerate(["old"] * 7 + ["new", "new", None]):
        assert shadow(State(pick), CATALOG, run=f"run-{run}").choice == "old"
    report = shadow.report(wait_s=5)
    assert (report.disagreement.hits, report.disagreement.n) == (3, 10)
    assert report.pairs == {("old", "new"): 2, ("old", "no_tool"): 1}
    assert "disagreed on 3/10 steps: 30.0% (" in str(report) and "clustered by run" in str(report)


def test_a_hanging_candidate_holds_nothing_up_and_takes_few_threads(hanging):
    shadow = Shadow(old, hanging, share=1)
    assert {shadow(STATE, CATALOG).choice for _ in range(MOST_IN_FLIGHT + 4)} == {"old"}
    report = shadow.report()
    assert (report.pending, report.skipped, report.disagreement.n) == (MOST_IN_FLIGHT, 4, 0)
    assert "no steps compared" in str(report)
    hanging.release.set()
    assert shadow.report(wait_s=5).disagreement.hits == MOST_IN_FLIGHT


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize("candidate", [raising, falling_back, lambda *_: "not_offered", lambda *_: 7])
def test_a_failing_candidate_is_counted_and_the_primary_answers(candidate, live):
    shadow = Shadow(old, candidate, share=1, live=live)
    assert shadow(STATE, CATALOG).choice == "old"
    report = shadow.report(wait_s=5)
    assert (report.failed, report.disagreement.n) == (1, 0)


def test_the_first_failure_is_logged_without_keys(caplog):
    shadow = Shadow(old, raising, share=1)
    for _ in range(3):
        shadow(STATE, CATALOG)
        shadow.report(wait_s=5)
    assert caplog.text.count("RuntimeError") == 1 and "a1a1" not in caplog.text


def test_the_primarys_own_error_reaches_the_agent():
    shadow = Shadow(raising, new, share=1)
    with pytest.raises(RuntimeError):
        shadow(STATE, CATALOG)
    assert shadow.report(wait_s=5).pending == 0


def test_going_live_switches_exactly_the_runs_that_were_shadowed():
    asked = set()
    shadow = Shadow(old, lambda state, _: asked.add(state.content) or "new", share=0.25)

    def answered_by_the_candidate():
        runs = set()
        for run in map(str, range(200)):
            if shadow(State(run), CATALOG, run).choice == "new":
                runs.add(run)
            if int(run) % 8 == 0:
                shadow.report(wait_s=5)
        shadow.report(wait_s=5)
        return runs

    assert answered_by_the_candidate() == set()
    shadowed = set(asked)
    assert 30 < len(shadowed) < 70
    shadow.live = True
    assert answered_by_the_candidate() == shadowed
    assert shadow.report().disagreement.hits == 2 * len(shadowed)
    shadow.share = 0.5
    assert answered_by_the_candidate() > shadowed
    shadow.share = 0
    assert answered_by_the_candidate() == set()


def test_a_live_candidate_past_its_deadline_gives_way(hanging):
    assert Shadow(old, hanging, share=1, live=True, deadline_ms=10)(STATE, CATALOG).choice == "old"


def test_the_candidate_cannot_change_the_agents_state():
    state = State({"calls": ["one"]})
    shadow = Shadow(old, lambda state, _: state.content["calls"].clear(), share=1)
    shadow(state, CATALOG)
    assert shadow.report(wait_s=5).disagreement.n == 1
    assert state.content == {"calls": ["one"]}


@pytest.mark.parametrize("share", [-0.1, 10, float("nan"), "0.1", None])
def test_a_share_outside_0_to_1_is_refused_and_the_old_one_kept(share):
    shadow = Shadow(old, new, share=0.2)
    with pytest.raises(RoutingError, match="from 0 to 1"):
        shadow.share = share
    assert shadow.share == 0.2
