import json
import time

import pytest
from support import Service, choice_answer

from pytest_jev.base.decision import State
from pytest_jev.base.errors import SettingsError
from pytest_jev.base.tools import Catalog, Tool
from pytest_jev.runner.api import evaluate, load_router
from pytest_jev.runner.evaluator import Evaluator
from pytest_jev.runner.record import record_suite
from pytest_jev.settings.load import load_settings
from pytest_jev.suite.loading import load_suite

CASES = """\
version: 1
catalog: tools
cases:
  - {id: plain, user: mail it, expect: [mail]}
  - {id: outage, user: mail it, health: {mail: {up: false}}, expect: [mail_spare]}
  - {id: chain, user: "find it, then mail it", chain: [find, mail]}
"""


def first_named(body):
    options, request = body["questions"]["route"]["criteria"], body["state"]["latest_message"]
    return choice_answer(next((name for name in options if name.split("_")[0] in request), "no_tool"))


def project(root, planner, url=None, spare_tools=0):
    (root / "cases/catalogs").mkdir(parents=True, exist_ok=True)
    names = ["find", "mail", "mail_spare", *(f"idle{n}" for n in range(spare_tools))]
    (root / "cases/catalogs/tools.yaml").write_text("tools:\n" + "".join(f"- name: {n}\n" for n in names))
    (root / "cases/all.yaml").write_text(CASES)
    mock = f'mock = {{kind = "decisions", url = "{url}", model = "mock-1"}}\n' if url else ""
    (root / "pyproject.toml").write_text(
        '[tool.jev-routing]\nrouter = "planned"\ndeadline_ms = 60000\n[tool.jev-routing.routers]\n'
        f'{mock}[tool.jev-routing.routers.planned]\nkind = "planner"\n{planner}\n'
    )


def record(root):
    suite = load_suite(load_settings(root))
    record_suite(Evaluator(suite), suite.routed, mode="stale", budget_usd=1, concurrency=2, say=print)


def test_it_is_recorded_then_replayed_exactly_and_goes_stale(tmp_path):
    keys = 'inner = "mock"\nfallback = "repeat-last"\nhealth = "never_imported:health"\ntimeout_ms = 30000'
    with Service(first_named) as service:
        project(tmp_path, keys, service.url)
        record(tmp_path)
    results = evaluate(tmp_path)
    assert [step.hit for step in results.steps] == [True] * 3
    assert results.metrics["chain"].hits == 1
    assert results.steps == evaluate(tmp_path).steps
    assert sum(step.cost_usd for step in results.steps) == pytest.approx(len(service.requests) * 0.00001)

    project(tmp_path, keys.replace("30000", "0.001"), service.url)
    assert "gave no answer within 0.001 ms" in evaluate(tmp_path).steps[0].notes[0]

    project(tmp_path, keys, service.url, spare_tools=1)
    assert all("stale" in step.error for step in evaluate(tmp_path).steps)


def test_a_shortlist_brings_300_tools_within_the_services_limit(tmp_path):
    keys = 'inner = "mock"\nshortlist = "local"\nshortlist_size = 5\ntimeout_ms = 30000'
    with Service(first_named) as service:
        project(tmp_path, keys, service.url, spare_tools=300)
        record(tmp_path)
    assert {len(body["questions"]["route"]["criteria"]) for body in service.requests} == {6}
    assert all(step.hit and step.expected[0] in step.shortlist for step in evaluate(tmp_path).steps)


def test_in_production_health_comes_from_the_named_function(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "mail_is_down.py").write_text(
        "from pytest_jev.base.run import Health\ndef health(): return {'mail': Health(up=False)}"
    )
    project(tmp_path, 'inner = "local"\nhealth = "mail_is_down:health"\ntimeout_ms = 30000')
    decision = load_router(root=tmp_path)(State("mail it"), Catalog((Tool("mail"), Tool("mail_spare"))))
    assert (decision.choice, decision.unavailable) == ("mail_spare", ("mail",))


def test_in_production_mcp_servers_are_probed(tmp_path):
    planner_keys = 'inner = "local"\nmcp_health = ".mcp.json"\ntimeout_ms = 30000'
    project(tmp_path, planner_keys)
    tools = Catalog((Tool("mail", server="post"), Tool("mail_spare")))
    with Service(lambda _: (503, "down")) as server:
        (tmp_path / ".mcp.json").write_text(json.dumps({"mcpServers": {"post": {"url": server.url}}}))
        planner = load_router(root=tmp_path)
        decisions = (planner(State("mail it"), tools) for _ in range(3000) if not time.sleep(0.01))
        assert next(decision for decision in decisions if decision.unavailable).choice == "mail_spare"


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("", "inner is missing"),
        ('inner = "planned"', "calls itself"),
        ('inner = "local"\nfallback = "locl"', "did you mean 'local'"),
        ('inner = "local"\nthreshold = nan', "threshold"),
        ('inner = "local"\ntimeout_ms = -1', "timeout_ms"),
        ('inner = "local"\nshortlist_size = 5', "no `shortlist`"),
        ('inner = "local"\nhealth = "a:b"\nmcp_health = "c"', "keep one"),
    ],
)
def test_bad_settings_are_refused(tmp_path, keys, message):
    project(tmp_path, keys)
    with pytest.raises(SettingsError, match=message):
        load_settings(tmp_path)
