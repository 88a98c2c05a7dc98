import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_jev.base.decision import Decision, State
from pytest_jev.base.run import Health
from pytest_jev.base.tools import Catalog, Tool
from pytest_jev.production.planner.chains import LONGEST_REQUEST, MOST_PARTS, tasks_in
from pytest_jev.production.planner.planner import Planner
from pytest_jev.providers.transport.seam import using_transport

TOOLS = Catalog(tuple(map(Tool, ["transcribe", "timestamps", "sync", "sync_spare"])))
REQUEST = "transcribe Friday's meeting, add timestamps and sync it to the table"


def by_name(state, catalog):
    choice = next((name for name in catalog.names if name.split("_")[0] in state.request), None)
    return Decision(choice, cost_usd=1, latency_ms=len(state.request))


@pytest.mark.parametrize(
    ("request_", "parts"),
    [
        (REQUEST, ["transcribe Friday's meeting", "add timestamps", "sync it to the table"]),
        ("First find it. Then mail Dr. Lee; finally file it", ["find it", "mail Dr. Lee", "file it"]),
        ("1. find it\r\n\r\n2. mail it", ["find it", "mail it"]),
        ("mail it after you translate it", ["translate it", "mail it"]),
        ("Mail it, but first translate it", ["translate it", "Mail it"]),
        ("Before you mail it, translate it, then file it", ["translate it", "mail it", "file it"]),
        ("Once you've found it, mail it to Ann and Bo", ["found it", "mail it to Ann and Bo"]),
        ("转写周五的会议，然后加时间戳，并同步到表格", ["转写周五的会议", "加时间戳", "同步到表格"]),
        ("Here's a scan. Read it, then mail it. Thanks", ["Here's a scan. Read it", "mail it. Thanks"]),
        ("I need a chart. I'd also like a deck", ["I need a chart", "I'd also like a deck"]),
        ("My laptop is broken, can you tell IT? Don't wait", []),
        ("Invite Ann, Bo Li and the design team", []),
        ("Book a room after lunch for sales and marketing", []),
        ('Post "build it, then ship it" to the channel', []),
        (", ".join(["do it"] * (MOST_PARTS + 1)), []),
        ("do it, do " + "a" * LONGEST_REQUEST, []),
        ("", []),
    ],
)
def test_a_request_is_cut_into_its_tasks(request_, parts):
    assert tasks_in(request_) == parts


@given(
    st.lists(st.sampled_from([*",;. \n\"'(", " and ", " then ", " after you ", "before you ", "go", "，"]))
)
def test_any_text_gives_no_parts_or_several_that_are_not_empty(pieces):
    parts = tasks_in("".join(pieces))
    assert len(parts) != 1
    assert all(parts)


@pytest.mark.parametrize("content", [REQUEST, {"agent": "office", "latest_message": REQUEST}])
def test_a_request_for_several_tools_gives_a_chain(content):
    decision = Planner(by_name)(State(content), TOOLS)
    assert (decision.choice, decision.chain) == ("transcribe", ("transcribe", "timestamps", "sync"))
    assert 'part 2: "add timestamps" -> timestamps' in decision.notes


def test_every_part_is_paid_for_and_the_slowest_sets_the_time():
    with using_transport(print):
        decision = Planner(by_name)(State(REQUEST), TOOLS)
    assert (decision.cost_usd, decision.latency_ms) == (4, len(REQUEST))


def test_a_link_that_is_down_is_replaced():
    decision = Planner(by_name)(State(REQUEST, health={"sync": Health(up=False)}), TOOLS)
    assert decision.chain == ("transcribe", "timestamps", "sync_spare")


def test_one_tool_twice_and_small_talk_make_no_chain():
    decision = Planner(by_name)(State("Good morning. sync this, then sync that"), TOOLS)
    assert (decision.choice, decision.chain) == ("sync", ())


def test_no_chain_once_a_run_has_called_a_tool_or_when_switched_off():
    assert Planner(by_name)(State(REQUEST, previous_tool="transcribe"), TOOLS).cost_usd == 1
    assert Planner(by_name, chains=False)(State(REQUEST), TOOLS).cost_usd == 1


def test_a_part_without_an_answer_leaves_no_chain_with_a_gap():
    def inner(state, catalog):
        return (
            Decision(None, fallback="refusal")
            if state.request == "add timestamps"
            else by_name(state, catalog)
        )

    assert Planner(inner)(State(REQUEST), TOOLS).chain == ()


def test_the_inner_routers_own_chain_wins():
    decision = Planner(lambda *_: Decision("sync", chain=("sync", "transcribe")))(State(REQUEST), TOOLS)
    assert (decision.choice, decision.chain) == ("sync", ("sync", "transcribe"))
