"""A shop's suite in the working folder, for the tests of what a step can assert."""

import json
from pathlib import Path

from pytest_jev.gate.baseline import load_baseline
from pytest_jev.runner.accepting import accept
from pytest_jev.runner.evaluator import Evaluator
from pytest_jev.runner.judging import results_of
from pytest_jev.runner.record import record_suite
from pytest_jev.settings.load import load_settings
from pytest_jev.settings.targets import target_of
from pytest_jev.suite.loading import load_suite

REFUND = {
    "type": "object",
    "properties": {"order": {"type": "integer"}, "reason": {"type": "string"}},
    "required": ["order"],
}
NAMES = ["find_order", "list_orders", "get_invoice", "send_invoice", "cancel_plan", "delete_account"]
TOOLS = [{"name": "refund", "description": "Refund.", "parameters": REFUND}, *({"name": n} for n in NAMES)]


def write_shop(cases, settings="", tools=TOOLS):
    """`cases` is YAML: all of a case file but for its catalog, which is line 1."""
    Path("cases/catalogs").mkdir(parents=True, exist_ok=True)
    Path("cases/catalogs/shop.json").write_text(json.dumps({"tools": tools}))
    Path("cases/shop.yaml").write_text(f"catalog: shop\n{cases}")
    Path("pyproject.toml").write_text(f"[tool.jev-routing]\n{settings}")


def evaluator_of(router=None):
    settings = load_settings()
    return Evaluator(load_suite(settings), target_of(settings, router))


def record(router=None, mode="stale", budget_usd=1):
    evaluator, said = evaluator_of(router), []
    cases = evaluator.suite.routed
    record_suite(evaluator, cases, mode=mode, budget_usd=budget_usd, concurrency=1, say=said.append)
    return "\n".join(said)


def accept_today(router=None):
    evaluator = evaluator_of(router)
    baseline = load_baseline(evaluator.target)
    measured = {case.id: evaluator.measure(case, (), baseline) for case in evaluator.suite.routed}
    accept(evaluator, measured, results_of(evaluator, measured, {}, baseline, accepting=True), baseline)
