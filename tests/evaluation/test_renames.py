"""Whatever names a tool follows `renames`. Here `refund` has become `pay_back`, and `cat` `show`."""

import json

import pytest
from scripted import gate

from pytest_jev import State, evaluate, load_catalog, load_router
from pytest_jev.gate.pairing import Regraded
from pytest_jev.gate.regression import regression_between

RENAMES = {"refund": "repay", "repay": "pay_back", "cat": "show"}
CODE = """
from pytest_jev import Health

def route(state, catalog): return state.request
def serves(chosen, call): return (chosen, call.tool) == ("cat", "refund")
def health(): return {"refund": Health(up=False)}
"""
PLANNER = (
    'routers.planned = {kind = "planner", inner = "echo", max_repeats = 2, health = "renaming:health"}\n'
)


@pytest.fixture
def measure(save):
    save("renaming.py", CODE)
    save("cases/catalogs/tools.yaml", "tools: [{name: pay_back}, {name: show}, {name: other}]")

    def measure(cases, text="", router="echo", key="cases"):
        save("cases/suite.yaml", json.dumps({"catalog": "tools", key: cases}))
        renames = ", ".join(f'{old} = "{new}"' for old, new in RENAMES.items())
        save(
            "pyproject.toml",
            f'[tool.jev-routing]\nrouter = "{router}"\nrenames = {{{renames}}}\n'
            f'routers.echo = {{kind = "python", call = "renaming:route"}}\n{text}',
        )
        return evaluate()

    return measure


@pytest.mark.parametrize("rule", ['chosen = ["cat"], called = ["refund"]', 'call = "renaming:serves"'])
def test_equivalence_rules(measure, rule):
    cases = [{"user": pick, "expect": ["refund"]} for pick in ("show", "other")]
    results = measure(cases, f'equivalence = [{{name = "mine", {rule}}}]')
    assert [step.rule for step in results.steps] == ["mine", None]


@pytest.mark.parametrize("pattern", ["refund", "ref*", "repay"])
def test_risky_and_a_gates_tool(measure, save, pattern):
    cases = [{"user": "show", "expect": ["cat"]}, {"user": "pay_back", "expect": ["refund"]}]
    before = measure(cases, gate(tool=pattern, min=0.1))
    assert (before.gates[0].verdict, before.gates[0].figure.n) == ("pass", 1)
    after = evaluate(router=lambda state, catalog: "pay_back")
    regression = regression_between(before, after, Regraded(renames=RENAMES), risky=[pattern])
    assert [flip.after for flip in regression.risky] == ["pay_back"]
    assert not any("spelling" in warning for warning in regression.warnings)


def test_wildcards_under_forbid_and_lookups(measure):
    cases = [
        {"user": "pay_back", "forbid": ["ref*"]},
        {"user": "other", "expect": ["other"], "lookups": ["c*"]},
    ]
    forbidding, looking = measure(cases).steps
    assert forbidding.forbidden and list(looking.checks.lookups) == ["show"]


def test_a_rules_router(measure, save):
    save(
        "rules.yaml", "version: 1\nrules: [{tool: cat, keywords: see}, {tool: refund, after: cat, weight: 2}]"
    )
    steps = [{"user": "see", "calls": [{"tool": "cat"}]}, {"calls": [{"tool": "refund"}]}]
    results = measure(steps, 'routers.mine = {kind = "rules", path = "rules.yaml"}', "mine", "steps")
    assert [step.choice for step in results.steps] == ["show", "pay_back"]


def test_a_planners_health_and_floods(measure):
    calls = [{"tool": "cat"}]
    steps = [{"user": "other", "calls": calls, "health": {"refund": {"up": False}}}, *[{"calls": calls}] * 2]
    results = measure(steps, PLANNER, "planned", "steps")
    assert [step.unavailable for step in results.steps] == [("pay_back",), (), ("show",)]
    live = load_router()(State("other"), load_catalog("cases/catalogs/tools.yaml"))
    assert live.unavailable == ("pay_back",)
