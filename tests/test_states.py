import json
from dataclasses import asdict, replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from run_strategies import steps

from pytest_jev import Call, Health, RoutingError, Run, Step, evaluate, load_state
from pytest_jev.base.tools import Catalog, Tool
from pytest_jev.providers.apis.chat_bodies import CHAT_APIS
from pytest_jev.providers.chat import ChatRouter
from pytest_jev.providers.transport.messages import Endpoint, Reply
from pytest_jev.providers.transport.seam import using_transport
from pytest_jev.suite.state_builder import StateBuilder, states_of

RUN = Run(
    agent="dev",
    context="Be brief.",
    steps=(
        Step(user="Fix it", text="Looking", calls=(Call("sh", {"command": "cat é"}, "contents", True),)),
        Step(
            user="Now test", text="Testing", calls=(Call("sh", {"command": "make"}), Call("edit", ok=False))
        ),
        Step(text="Done", expect=("report",)),
    ),
)
DEFAULT = {
    "agent": "dev",
    "context": "Be brief.",
    "first_message": "Fix it",
    "latest_message": "Now test",
    "recent_calls": [
        {"tool": "sh", "args": '{"command":"cat é"}', "result": "contents", "ok": True},
        {"tool": "sh", "args": '{"command":"make"}'},
        {"tool": "edit", "ok": False},
    ],
}
PROGRESS = {
    "steps": 2,
    "calls_by_tool": {"sh": 2, "edit": 1},
    "shell_commands": {"read": 1, "execute": 1},
    "last_call_failed": True,
}
CLIPPED = [
    {"tool": "sh", "args": '{"c', "result": "con", "ok": True},
    {"tool": "sh", "args": '{"c'},
    {"tool": "edit", "ok": False},
]


def all_it_is_given(past, user):
    return [repr(past), user]


builders = st.just(StateBuilder(custom=all_it_is_given)) | st.builds(
    StateBuilder,
    first_message=st.booleans(),
    recent=st.integers(0, 7),
    clip=st.sampled_from([0, 3, 500]),
    text=st.booleans(),
    trail=st.booleans(),
    progress=st.booleans(),
    instructions=st.sampled_from([False, True, "Prefer reading."]),
)
histories = st.lists(steps, max_size=3)


@given(builders, histories, steps, steps, histories, st.booleans())
def test_nothing_of_a_steps_answer_or_of_later_steps_reaches_its_state(
    builder, past, step, other, later, apart
):
    known = {key: getattr(step, key) for key in ("user", "state", "health", "max_latency_ms")}
    blank = replace(RUN, steps=(*past, Step(**known)), independent=apart)
    full = replace(blank, steps=(*past, replace(other, **known), *later, *RUN.steps))
    # All are built before one is looked at, so a state that later steps write into is caught too.
    assert list(states_of(full, builder))[len(past)] == list(states_of(blank, builder))[-1]


def requests_for(state):
    """What a chat router with `history = true` sends, in each API."""
    sent = []
    with using_transport(lambda request: sent.append(request.body) or Reply(200, "{}")):
        for api in CHAT_APIS.values():
            ChatRouter(Endpoint("http://127.0.0.1:9"), "m", api=api, history=True)(
                state, Catalog([Tool("a")])
            )
    return sent


@given(histories, steps, steps, histories, st.booleans())
def test_nothing_of_a_steps_answer_of_later_steps_or_of_labels_reaches_a_history(
    past, step, other, later, apart
):
    known = {key: getattr(step, key) for key in ("user", "state")}
    bare = [Step(user=each.user, text=each.text, calls=each.calls) for each in past]
    blank = replace(RUN, steps=(*bare, Step(**known)), independent=apart)
    full = replace(blank, steps=(*past, replace(other, **known), *later, *RUN.steps))
    states = list(states_of(full, StateBuilder())), list(states_of(blank, StateBuilder()))
    assert requests_for(states[0][len(past)]) == requests_for(states[1][-1])


@given(builders, histories)
def test_no_earlier_label_reaches_a_state(builder, past):
    bare = [Step(user=step.user, text=step.text, calls=step.calls) for step in past]
    assert builder(Run(steps=tuple(past)), "Go on") == builder(Run(steps=tuple(bare)), "Go on")


@given(builders, histories, steps)
def test_production_builds_the_state_that_the_tests_measured(builder, past, step):
    *_, measured = states_of(replace(RUN, steps=(*past, Step(user=step.user, calls=step.calls))), builder)
    assert builder(replace(RUN, steps=tuple(past)), step.user) == measured


def test_the_default_state_keeps_its_bytes():
    *_, state = states_of(RUN, StateBuilder())
    assert json.dumps(state.content) == json.dumps(DEFAULT)
    assert state.previous_tool == "edit"


def test_the_default_state_is_cut_where_the_manual_says():
    calls = tuple(Call(f"t{n}", "a" * 600, "r" * 600) for n in range(8))
    content = StateBuilder()(Run(context="c" * 2000, steps=(Step(calls=calls),)), "u" * 5000).content
    assert content == {
        "context": "c" * 1500,
        "latest_message": "u" * 5000,
        "recent_calls": [{"tool": f"t{n}", "args": "a" * 500, "result": "r" * 500} for n in range(2, 8)],
    }


@pytest.mark.parametrize(
    ("switches", "change"),
    [
        ("first_message = false", {"first_message": None}),
        ("recent = 1", {"recent_calls": [{"tool": "edit", "ok": False}]}),
        ("recent = 0", {"recent_calls": None}),
        ("clip = 3\ntext = true", {"recent_calls": CLIPPED, "assistant_text": ["Loo", "Tes"]}),
        ("clip = 0\ntext = true", {"recent_calls": [{"tool": "sh", "ok": True}, {"tool": "sh"}, CLIPPED[2]]}),
        ("text = true", {"assistant_text": ["Looking", "Testing"]}),
        ("trail = true\nrecent = 0", {"trail": ["sh", "sh", "edit"], "recent_calls": None}),
        ("progress = true", {"progress": PROGRESS}),
        ('instructions = "Read first."', {"instructions": "Read first."}),
    ],
)
def test_each_switch_changes_its_own_part(save, switches, change):
    save("pyproject.toml", f"[tool.jev-routing.states.mine]\n{switches}")
    content = load_state("mine")(replace(RUN, steps=RUN.steps[:2]), None).content
    assert content == {key: value for key, value in (DEFAULT | change).items() if value is not None}


def test_instructions_true_sends_the_whole_context(save):
    save("pyproject.toml", "[tool.jev-routing.states.default]\ninstructions = true")
    assert load_state()(Run(context="c" * 2000), None).content == {"context": "c" * 2000}


def test_independent_cases_share_no_history():
    _, second, _ = states_of(replace(RUN, independent=True), StateBuilder())
    assert second.content == {"agent": "dev", "context": "Be brief.", "latest_message": "Now test"}
    assert second.previous_tool is None


def test_a_given_state_is_sent_as_it_stands():
    step = Step(user="Ignored", state={"goal": 1}, health={"sh": Health(up=False)}, max_latency_ms=50)
    *_, state = states_of(replace(RUN, steps=(*RUN.steps, step)), StateBuilder(trail=True))
    assert (state.content, state.previous_tool) == ({"goal": 1}, "edit")
    assert (state.health, state.max_latency_ms) == (step.health, 50)


def test_a_custom_builder_can_change_neither_the_run_nor_an_earlier_state():
    seen, before = [], asdict(RUN)

    def careless(past, user):
        for step in past.steps:
            step.calls[0].args.clear()
        seen.append(user)
        return seen

    states = list(states_of(RUN, StateBuilder(custom=careless)))
    assert [state.content for state in states] == [seen[:1], seen[:2], ["Fix it", "Now test", None]]
    assert asdict(RUN) == before


BUILDERS = """
def last_word(past, user): return {"word": user.split()[-1], "steps": len(past.steps)}
def nothing(past, user): pass
def broken(past, user): return 1 / 0
async def waiting(past, user): return "a"
def route(state, catalog): return state.content["word"]
"""


def evaluated_with(save, builder):
    save("own_states.py", BUILDERS)
    save("cases/catalogs/c.yaml", "tools: [read, write]")
    save("cases/a.yaml", "catalog: c\nsteps: [{user: do read, expect: read}, {user: do read, expect: write}]")
    save(
        "pyproject.toml",
        f'[tool.jev-routing]\nstates.mine.call = "own_states:{builder}"\n'
        'routers.mine = {kind = "python", call = "own_states:route"}',
    )
    return evaluate(router="mine", state="mine").steps


def test_a_router_is_sent_what_a_custom_builder_returns(save):
    hit, miss = evaluated_with(save, "last_word")
    assert (hit.hit, miss.hit, miss.state) == (True, False, {"word": "read", "steps": 1})


@pytest.mark.parametrize(
    ("builder", "cause"),
    [("nothing", "returned None"), ("broken", "ZeroDivisionError"), ("waiting", "async")],
)
def test_a_failing_builder_leaves_its_steps_unmeasured(save, builder, cause):
    assert [(step.hit, cause in step.error) for step in evaluated_with(save, builder)] == [(None, True)] * 2


def test_a_builder_that_cannot_be_imported_is_named(save):
    with pytest.raises(RoutingError, match="cannot load own_states:absent"):
        evaluated_with(save, "absent")
