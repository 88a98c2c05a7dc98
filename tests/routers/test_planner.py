import threading
from contextvars import ContextVar

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_jev.base.decision import Decision, State
from pytest_jev.base.errors import InputError, NotMeasured, ServiceError
from pytest_jev.base.run import Health
from pytest_jev.base.tools import Catalog, Tool
from pytest_jev.grading.menus import POLICIES, menu
from pytest_jev.production.planner import feasibility
from pytest_jev.production.planner.planner import Planner
from pytest_jev.providers.transport import background
from pytest_jev.providers.transport.seam import using_transport

TOOLS = Catalog((Tool("fast", server="one"), Tool("spare", server="two"), Tool("other", server="two")))
DOWN = Health(up=False)


def says(**probabilities):
    """Picks the likeliest of what it is offered, and keeps what it was offered."""

    def router(state, catalog):
        router.offered.append(catalog.names)
        known = {name: p for name, p in probabilities.items() if name in catalog or name == "no_tool"}
        return Decision(max(known, key=known.get), known, model="stub", cost_usd=0.01, latency_ms=100)

    router.offered = []
    return router


def raises(error):
    def router(*_):
        raise error

    return router


@pytest.fixture
def hanging():
    released = threading.Event()
    yield lambda *_: released.wait()
    released.set()


@pytest.fixture
def replaying():
    with using_transport(raises(AssertionError("nothing should be sent"))):
        yield


def told(decision):
    return "\n".join(decision.notes)


def test_it_keeps_the_pick_when_all_is_well():
    decision = Planner(says(fast=0.7, spare=0.3))(State("go"), TOOLS)
    assert (decision.choice, decision.model, decision.cost_usd) == ("fast", "stub", 0.01)
    assert decision.probabilities == {"fast": 0.7, "spare": 0.3}
    assert (decision.unavailable, decision.shortlist, decision.chain) == ((), None, ())


def test_a_pick_that_is_not_the_likeliest_stays_the_pick():
    planner = Planner(lambda *_: Decision("spare", {"fast": 0.5, "spare": 0.49}))
    assert planner(State("go"), TOOLS).choice == "spare"


@pytest.mark.parametrize(
    ("health", "reason"),
    [
        ({"fast": DOWN}, "(down)"),
        ({"one": DOWN, "fast": Health(p95_ms=1)}, "(down)"),
        ({"fast": Health(success_rate=0)}, "none of its calls succeed"),
        ({"one": Health(load=0.95), "fast": Health(success_rate=1)}, "overloaded: load 0.95 is over 0.9"),
        ({"fast": Health(p95_ms=900)}, "too slow: p95 900 ms is over the request's 500 ms"),
    ],
)
def test_a_tool_that_cannot_be_used_is_dropped_with_the_reason(health, reason):
    inner = says(fast=0.7, spare=0.3)
    decision = Planner(inner)(State("go", health=health, max_latency_ms=500), TOOLS)
    assert (decision.choice, decision.unavailable, len(inner.offered)) == ("spare", ("fast",), 1)
    assert "feasibility: dropped fast" in told(decision)
    assert reason in told(decision)


def test_the_score_is_intent_by_health_by_priority():
    tools = Catalog((Tool("a", priority=0), Tool("b", priority=1)))
    health = {"a": Health(success_rate=0.9, p95_ms=200, load=0.4)}
    decision = Planner(says(a=0.6, b=0.4))(State("go", health=health, max_latency_ms=1000), tools)
    assert decision.choice == "b"
    assert "ranking: a 0.272 = intent 0.60 x health 0.65 x priority weight 0.70" in decision.notes
    assert decision.probabilities["b"] == pytest.approx(0.4 / (0.4 + 0.6 * 0.9 * 0.9 * 0.8 * 0.7), abs=1e-4)


def test_nothing_under_the_threshold_is_picked():
    assert Planner(says(fast=0.4, spare=0.3, other=0.3), threshold=0.5)(State("go"), TOOLS).choice is None
    sickly = State("go", health={"fast": Health(success_rate=0.01)})
    assert Planner(says(fast=0.97, spare=0.03))(sickly, TOOLS).choice == "fast"


def test_no_tool_stays_no_tool():
    assert Planner(says(no_tool=0.5, fast=0.5))(State("thanks"), TOOLS).choice is None


def test_a_sure_router_is_asked_again_without_the_dropped_tools(replaying):
    def inner(state, catalog):
        return Decision(catalog.names[0], {catalog.names[0]: 1}, cost_usd=0.01, latency_ms=100)

    decision = Planner(inner)(State("go", health={"one": DOWN}), TOOLS)
    assert (decision.choice, decision.cost_usd, decision.latency_ms) == ("spare", 0.02, 200)


def test_with_no_stand_in_the_answer_is_no_tool():
    decision = Planner(says(fast=0.8, no_tool=0.12, spare=0.08))(State("go", health={"one": DOWN}), TOOLS)
    assert (decision.choice, decision.fallback) == (None, None)


def test_a_run_that_repeats_one_tool_is_a_flood():
    def after(*tools):
        return State({"recent_calls": [{"tool": tool} for tool in tools]}, previous_tool=tools[-1])

    planner = Planner(says(fast=0.7, spare=0.3), max_repeats=3)
    assert planner(after("fast", "spare", "fast", "fast"), TOOLS).choice == "fast"
    assert "flood: called 3 times in a row" in told(planner(after("fast", "fast", "fast"), TOOLS))


def test_picks_per_minute_are_limited_until_the_minute_is_over(monkeypatch):
    planner = Planner(says(fast=0.7, spare=0.3), max_per_minute=2)
    assert [planner(State("go"), TOOLS).choice for _ in range(3)] == ["fast", "fast", "spare"]
    monkeypatch.setattr(feasibility, "_MINUTE_S", 0)
    assert planner(State("go"), TOOLS).choice == "fast"


def test_replay_depends_on_neither_live_health_nor_earlier_steps(replaying):
    asked = []
    planner = Planner(says(fast=0.7, spare=0.3), health=lambda: asked.append(1), max_per_minute=1)
    first, second = (planner(State("go"), TOOLS) for _ in range(2))
    assert (first, first.choice, asked) == (second, "fast", [])


def test_live_health_is_followed_unless_the_state_has_its_own():
    health = {"one": DOWN}
    planner = Planner(says(fast=0.7, spare=0.3), health=lambda: health)
    assert planner(State("go"), TOOLS).choice == "spare"
    assert planner(State("go", health={}), TOOLS).choice == "fast"
    health.clear()
    assert planner(State("go"), TOOLS).choice == "fast"


def test_the_last_health_stands_when_the_check_fails(hanging):
    checks = iter([lambda: {"one": DOWN}, raises(OSError()), lambda: {"one": {"up": True}}, hanging])
    planner = Planner(says(fast=0.7, spare=0.3), health=lambda: next(checks)(), timeout_ms=400)
    decisions = [planner(State("go"), TOOLS) for _ in range(4)]
    assert [decision.choice for decision in decisions] == ["spare"] * 4
    for decision, cause in zip(decisions[1:], ["OSError", "names to Health", "no answer"], strict=True):
        assert cause in told(decision)


def test_a_hanging_router_gives_way_to_the_fallback(hanging):
    planner = Planner(hanging, fallback=says(fast=0.7, spare=0.3), timeout_ms=300)
    decision = planner(State("go", health={"one": DOWN}), TOOLS)
    assert (decision.choice, decision.fallback, decision.cost_usd) == ("spare", None, None)
    assert "the inner router gave no answer within 300 ms" in told(decision)


def test_without_a_fallback_a_time_out_is_a_fallback_that_still_names_what_is_down(hanging):
    decision = Planner(hanging, timeout_ms=5)(State("go", health={"one": DOWN}), TOOLS)
    assert (decision.choice, decision.fallback, decision.unavailable) == (None, "deadline", ("fast",))


def test_calls_that_hang_do_not_pile_up(hanging, monkeypatch):
    monkeypatch.setattr(background, "MOST_LEFT_BEHIND", 3)
    planner, before = Planner(hanging, timeout_ms=5), set(threading.enumerate())
    assert {planner(State("go"), TOOLS).fallback for _ in range(10)} == {"deadline"}
    assert len(set(threading.enumerate()) - before) <= 3


@pytest.mark.parametrize(
    ("inner", "cause"),
    [
        (raises(ValueError("secret-key")), "raised ValueError"),
        (raises(ServiceError("the service is down")), "the service is down"),
        (lambda *_: "made_up", "failed (unknown_choice)"),
        (lambda *_: Decision(None, fallback="refusal"), "failed (refusal)"),
    ],
)
def test_a_failure_goes_to_the_fallback_and_is_told(inner, cause):
    decision = Planner(inner, fallback=says(spare=1))(State("go"), TOOLS)
    assert (decision.choice, decision.model) == ("spare", "stub")
    assert cause in told(decision)
    assert "secret-key" not in told(decision)


def test_in_replay_a_step_that_was_not_measured_is_no_fallback(replaying):
    with pytest.raises(NotMeasured):
        Planner(raises(NotMeasured("stale")), fallback=says(spare=1))(State("go"), TOOLS)
    with pytest.raises(KeyError):
        Planner(raises(KeyError()))(State("go"), TOOLS)
    assert Planner(raises(KeyError()), fallback=says(spare=1))(State("go"), TOOLS).choice == "spare"


def test_in_replay_the_time_out_is_judged_on_recorded_latency(replaying):
    def taking(milliseconds):
        inner = lambda *_: Decision("fast", latency_ms=milliseconds, cost_usd=0.5)  # noqa: E731
        decision = Planner(inner, fallback=says(spare=1), timeout_ms=1000)(State("go"), TOOLS)
        return decision.choice, decision.latency_ms, decision.cost_usd

    assert taking(1000) == ("fast", 1000, 0.5)
    assert taking(9000) == ("spare", 1100, 0.51)


def test_routers_see_the_callers_context_and_may_be_async():
    wanted = ContextVar("wanted")
    wanted.set("other")

    async def inner(state, catalog):
        return wanted.get()

    assert Planner(inner)(State("go"), TOOLS).choice == "other"


def test_a_shortlist_serves_a_catalog_past_255_tools():
    tools = Catalog(tuple(Tool(f"t{n}") for n in range(400)))
    inner = says(t7=0.9, t300=0.1)
    planner = Planner(inner, shortlist=says(t399=0.5, t300=0.3, t7=0.2), shortlist_size=3)
    decision = planner(State("go"), tools)
    assert inner.offered == [decision.shortlist] == [("t7", "t300", "t399")]
    assert (decision.choice, decision.cost_usd) == ("t7", 0.02)


def test_a_small_catalog_needs_no_shortlist_and_a_failed_one_cuts_nothing():
    inner, broken = says(fast=1), raises(ValueError())
    assert "shortlist" not in told(Planner(inner, shortlist=broken)(State("go"), TOOLS))
    assert Planner(inner, shortlist=broken, shortlist_size=1)(State("go"), TOOLS).shortlist is None
    assert inner.offered == [TOOLS.names] * 2


@pytest.mark.parametrize(
    "option",
    [
        {"threshold": float("nan")},
        {"max_load": 90},
        {"timeout_ms": 0},
        {"timeout_ms": -1},
        {"shortlist_size": 0},
        {"max_repeats": 1.5},
        {"fallback": "local"},
    ],
)
def test_bad_arguments_are_refused(option):
    with pytest.raises(InputError, match=next(iter(option))):
        Planner(says(fast=1), **option)


NAMES = st.sampled_from([*TOOLS.names, "made_up"])
SHARES = st.floats(0, 1)
HEALTH = st.builds(Health, st.booleans(), st.none() | st.floats(0, 5000), *[st.none() | SHARES] * 2)
# These pay no heed to what they are offered, as a faulty router would not.
ANSWERS = st.lists(
    st.builds(
        Decision,
        st.none() | NAMES,
        st.none() | st.dictionaries(NAMES | st.just("no_tool"), SHARES),
        chain=st.lists(NAMES, max_size=3).map(tuple),
        fallback=st.sampled_from([None, None, None, "refusal"]),
        latency_ms=st.none() | st.floats(0, 2000),
    ),
    min_size=1,
    max_size=4,
)


def cycling(answers):
    return lambda state, catalog: answers[(len(state.request) + len(catalog)) % len(answers)]


@settings(max_examples=200)
@given(
    inner=ANSWERS.map(cycling),
    fallback=st.none() | ANSWERS.map(cycling),
    shortlist=st.none() | ANSWERS.map(cycling),
    health=st.dictionaries(NAMES | st.sampled_from(["one", "two"]), HEALTH),
    request=st.sampled_from(["go", "do this, do that and then do more"]),
    previous=st.none() | NAMES,
    source=st.sampled_from(["callable", "state", "replay"]),
    threshold=SHARES,
)
def test_it_never_offers_a_tool_that_is_down(
    inner, fallback, shortlist, health, request, previous, source, threshold
):
    down = {
        tool.name for tool in TOOLS if not all(health.get(n, Health()).up for n in (tool.name, tool.server))
    }
    planner = Planner(
        inner,
        health=lambda: health,
        fallback=fallback,
        shortlist=shortlist,
        shortlist_size=2,
        threshold=threshold,
        timeout_ms=1500 if source == "replay" else 60_000,
    )
    state = State(request, previous_tool=previous, health=None if source == "callable" else health)
    with using_transport(raises(AssertionError()) if source == "replay" else None):
        decision = planner(state, TOOLS)
    assert down.isdisjoint({decision.choice, *decision.chain, *(decision.probabilities or ())})
    assert down <= set(decision.unavailable)
    for policy in POLICIES:
        offered = menu(decision, state, TOOLS, policy).names
        assert down.isdisjoint(offered)
        assert bool(offered) == (len(decision.unavailable) < len(TOOLS))


def test_a_health_check_that_hangs_is_started_once(hanging):
    checks = []
    planner = Planner(says(fast=1), health=lambda: checks.append(1) or hanging(), timeout_ms=200)
    for _ in range(3):
        assert "every tool counts as up" in told(planner(State("go"), TOOLS))
    assert checks == [1]
