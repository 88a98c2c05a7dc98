import json
import threading
import time

import pytest
from mcp_servers import serving
from support import Service

from pytest_jev.base.decision import Decision, State
from pytest_jev.base.errors import InputError
from pytest_jev.base.run import Health
from pytest_jev.base.tools import Catalog, Tool
from pytest_jev.production.planner import mcp_health
from pytest_jev.production.planner.mcp_health import McpHealth
from pytest_jev.production.planner.planner import Planner

TOOLS = {"hosted": "Transcribe."}
UNUSED = {"s": "http://127.0.0.1:1/mcp"}


def eventually(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_a_stopped_server_is_routed_around_and_used_again_when_it_returns():
    catalog = Catalog((Tool("hosted", kind="mcp", server="speech"), Tool("offline")))

    def inner(state, catalog):
        return Decision(choice="hosted", probabilities={"hosted": 0.7, "offline": 0.3})

    def pick():
        return planner(State("transcribe this"), catalog).choice

    with serving("speech", TOOLS) as server:
        health = McpHealth({"speech": server.url}, cache_s=0.05)
        planner = Planner(inner, health=health)
        eventually(health)
        assert health()["speech"].up and pick() == "hosted"
    eventually(lambda: pick() == "offline")
    assert health() == {"speech": Health(up=False)}
    with serving("speech", TOOLS, server.port):
        eventually(lambda: pick() == "hosted")
        assert health()["speech"].up


def test_a_config_file_gives_the_servers_that_have_a_url(tmp_path):
    with serving("speech", TOOLS) as server:
        servers = {"speech": {"type": "http", "url": server.url}, "local": {"command": "never-run"}}
        (tmp_path / ".mcp.json").write_text(json.dumps({"mcpServers": servers}))
        health = McpHealth(tmp_path / ".mcp.json", timeout_s=20, wait_s=20)()
    assert list(health) == ["speech"]
    assert health["speech"].success_rate == 1 and health["speech"].p95_ms > 0


def test_a_server_that_hangs_holds_up_no_caller_and_is_then_down():
    release = threading.Event()
    with Service(lambda body: release.wait(30) and None) as service:
        health = McpHealth({"slow": service.url}, timeout_s=0.5, retries=0, wait_s=0.01)
        assert health() == {}
        eventually(lambda: health() == {"slow": Health(up=False)})
        release.set()


def test_retries_and_the_cache(monkeypatch):
    answers = [None, None, 12.0, 99.0]
    monkeypatch.setattr(mcp_health, "probe_ms", lambda server, timeout_s: answers.pop(0))
    health = McpHealth(UNUSED, retries=2, cache_s=60, wait_s=20)
    callers = [threading.Thread(target=health) for _ in range(8)]
    for caller in callers:
        caller.start()
    assert health() == health() == {"s": Health(p95_ms=12.0, success_rate=1 / 3)}
    for caller in callers:
        caller.join()
    assert answers == [99.0]


def test_an_outage_that_is_over_does_not_count(monkeypatch):
    answers = [None, None, 5.0]
    monkeypatch.setattr(mcp_health, "probe_ms", lambda server, timeout_s: answers.pop(0))
    health = McpHealth(UNUSED, cache_s=0, wait_s=20)
    assert [health()["s"], health()["s"]] == [Health(up=False), Health(p95_ms=5.0, success_rate=1)]


@pytest.mark.parametrize(
    "options",
    [{"timeout_s": 0}, {"cache_s": float("nan")}, {"wait_s": -1}, {"retries": -1}, {"retries": 0.5}],
)
def test_bad_numbers_are_refused(options):
    with pytest.raises(InputError, match=next(iter(options))):
        McpHealth(UNUSED, **options)


@pytest.mark.parametrize("servers", [{}, {"s": "localhost:80"}, {"s": None}, "missing.json"])
def test_bad_servers_are_refused(servers):
    with pytest.raises(InputError):
        McpHealth(servers)
