import json
import sys

import pytest

from pytest_jev.base.decision import State
from pytest_jev.base.errors import NotMeasured, SettingsError
from pytest_jev.base.run import Call, Run, Step
from pytest_jev.base.tools import Catalog, Tool
from pytest_jev.providers.free.learned import fit_learned
from pytest_jev.providers.router_table import Example
from pytest_jev.runner.api import evaluate, load_router, load_state

TOOLS = Catalog((Tool("find"), Tool("refund"), Tool("mail"), Tool("unseen")))


def said(text, previous=None):
    return State({"latest_message": text}, previous_tool=previous)


EXAMPLES = 10 * [
    Example(said("where is my parcel"), ("find",)),
    Example(said("money back"), ("refund",)),
    Example(said("money back", "refund"), ("mail",)),
    Example(said("thanks, goodbye"), ()),
]


def test_it_learns_from_the_text_and_the_previous_tool():
    router = fit_learned(EXAMPLES, 1)
    states = [
        said("my parcel?"),
        said("I want my money"),
        said("money back", "refund"),
        said("goodbye, thanks"),
    ]
    assert [router(state, TOOLS).choice for state in states] == ["find", "refund", "mail", None]


def test_a_low_weight_makes_no_tool_rarer():
    assert fit_learned(EXAMPLES, 0.001)(said("thanks, goodbye"), TOOLS).choice is not None


def test_it_learns_what_an_ids_shape_tells():
    examples = [Example(said(f"it is ann_lee_{n}"), ("find",)) for n in range(10, 15)]
    examples += [Example(said(f"it is QX{n}Z"), ("refund",)) for n in range(10, 15)]
    router = fit_learned(examples, 1)
    assert [router(said(text), TOOLS).choice for text in ("bo_wu_77", "7HH2KD")] == ["find", "refund"]


def test_it_picks_only_what_is_offered():
    router = fit_learned(EXAMPLES, 0.25)
    assert set(router(said("money"), Catalog((Tool("find"),))).probabilities) == {"find", "no_tool"}
    assert router(said("money"), Catalog((Tool("unseen"),))).choice is None


def test_one_label_is_enough_and_none_is_not_measured():
    assert fit_learned(EXAMPLES[:1], 1)(State(["any", "shape"]), TOOLS).choice == "find"
    with pytest.raises(NotMeasured, match="import more runs"):
        fit_learned([], 1)(said("go"), TOOLS)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn.linear_model", None)
    with pytest.raises(SettingsError, match="needs the 'learned' extra"):
        fit_learned(EXAMPLES, 1)


@pytest.fixture
def one_tool_a_group(tmp_path):
    """Only a router that has seen a group's own labels can name its tool."""
    names = ["ant", "bee", "cat", "dog", "eel", "fox"]
    tools = [{"name": name} for name in names]
    cases = [{"user": name, "expect": [name], "group": name, "tools": tools} for name in names * 3]
    (tmp_path / "cases").mkdir()
    (tmp_path / "cases/all.yaml").write_text(json.dumps({"version": 1, "cases": cases}))
    split = {"version": 1, "tune": names[:4], "validation": names[4:5]}
    (tmp_path / "cases/split.json").write_text(json.dumps(split))
    (tmp_path / "pyproject.toml").write_text(
        '[tool.jev-routing.routers]\nplanned = {kind = "planner", inner = "learned"}'
    )
    return tmp_path, Catalog(tuple(map(Tool, names)))


@pytest.mark.parametrize("router", ["learned", "planned", "most-frequent"])
def test_it_is_never_scored_on_a_group_that_it_learnt_from(one_tool_a_group, router):
    steps = evaluate(one_tool_a_group[0], router=router).steps
    assert [(step.hit, step.group in step.probabilities) for step in steps] == [(False, False)] * 18


def test_in_production_it_knows_all_of_tune_and_nothing_else(one_tool_a_group):
    root, catalog = one_tool_a_group
    router = load_router("learned", root)
    known = [name for name in catalog.names if router(said(name), catalog).choice == name]
    assert known == ["ant", "bee", "cat", "dog"]


FOUND = Step(user="help", calls=(Call("find"),))


def offer_and_yes(offer, tool):
    """The default state of the last step is the same whatever the agent offered."""
    return [{"user": "help", "text": offer}, {"user": "yes", "calls": [{"tool": tool}]}]


def fitted_on(save, runs, state=""):
    save("cases/catalogs/shop.yaml", json.dumps({"tools": [{"name": name} for name in TOOLS.names]}))
    for number, steps in enumerate(runs * 10):
        save(f"cases/{number}.yaml", json.dumps({"version": 1, "catalog": "shop", "steps": steps}))
    table = "[tool.jev-routing.routers.learned]\nno_tool_weight = 1"
    save("pyproject.toml", f"{table}\n[tool.jev-routing.states.default]\n{state}")
    return load_router("learned"), load_state()


def test_it_reads_the_agents_last_words(save):
    router, state = fitted_on(
        save, [offer_and_yes("Refund it?", "refund"), offer_and_yes("Mail it?", "mail")]
    )
    states = [state(Run(steps=(Step(user="help", text=text),)), "yes") for text in ("Refund it?", "Mail it?")]
    assert states[0].content == states[1].content
    assert [router(each, TOOLS).choice for each in states] == ["refund", "mail"]
    assert evaluate(router="learned").metrics["top1"].value == 1


def test_it_reads_whether_the_user_has_just_spoken(save):
    found = {"user": "help", "calls": [{"tool": "find"}]}
    runs = [[found, {"text": "ok"}], [found, {"user": "help", "calls": [{"tool": "mail"}]}]]
    router, state = fitted_on(save, runs)
    states = [state(Run(steps=(FOUND,)), user) for user in (None, "help")]
    assert states[0].content == states[1].content
    assert [router(each, TOOLS).choice for each in states] == [None, "mail"]


def test_it_reads_which_tools_are_not_yet_called(save):
    orders = [("refund", "find", "mail"), ("mail", "find", "refund")]
    runs = [[{"calls": [{"tool": tool}]} for tool in order] for order in orders]
    router, state = fitted_on(save, runs, "recent = 1")
    states = [state(Run(steps=tuple(Step(calls=(Call(t),)) for t in order[:2])), None) for order in orders]
    assert states[0].content == states[1].content
    assert [router(each, TOOLS).choice for each in states] == ["mail", "refund"]


def test_it_reads_nothing_of_the_step_itself(save):
    runs = [[{"user": "help", "text": f"I will {t}", "calls": [{"tool": t}]}] for t in ("refund", "mail")]
    fitted_on(save, runs)
    assert evaluate(router="learned").metrics["top1"].value <= 0.5


def test_it_answers_for_a_state_without_its_run(save):
    router, _ = fitted_on(save, [offer_and_yes("Refund it?", "refund")])
    decision = router(State({"first_message": "help", "latest_message": "yes"}), TOOLS)
    assert decision.choice == "refund"
