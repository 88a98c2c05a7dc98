import json

import pytest

from pytest_jev.base.decision import State
from pytest_jev.base.errors import SettingsError
from pytest_jev.base.tools import Catalog, Tool
from pytest_jev.runner.api import evaluate, load_router
from pytest_jev.runner.evaluator import Evaluator
from pytest_jev.runner.record import record_suite
from pytest_jev.settings.load import load_settings
from pytest_jev.suite.loading import load_suite

TOOLS = Catalog((Tool("forecast", "Gives the weather."), Tool("mail", "Sends a message.")))


def configure(save, keys):
    save("pyproject.toml", f'[tool.jev-routing]\nrouter = "local"\n[tool.jev-routing.routers.local]\n{keys}')


@pytest.mark.parametrize(("keys", "choice"), [("", "forecast"), ("min_score = 2", None)])
def test_below_min_score_the_answer_is_no_tool(save, keys, choice):
    configure(save, keys)
    assert load_router()(State("Nice weather today"), TOOLS).choice == choice


def test_a_negative_min_score_is_refused(save):
    configure(save, "min_score = -1")
    with pytest.raises(SettingsError, match="min_score"):
        load_router()


def test_only_another_min_score_makes_recordings_stale(save):
    case = {"user": "Nice weather today", "expect": [], "tools": [{"name": "weather"}, {"name": "mail"}]}
    save("cases/chat.yaml", json.dumps({"version": 1, "cases": [case]}))
    configure(save, "")
    suite = load_suite(load_settings())
    record_suite(Evaluator(suite), suite.routed, mode="stale", budget_usd=1, concurrency=1, say=len)
    configure(save, "min_score = 0.45")
    assert evaluate().steps[0].choice == "weather"
    configure(save, "min_score = 2")
    assert "stale: the model changed: local-bm25-1 -> local-bm25-1+min_score=2" in evaluate().steps[0].error
