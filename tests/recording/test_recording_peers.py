"""Against what others made: stock vcrpy, jevcompat's server, and real Jev answers."""

import json
import socket
import subprocess
import sys
import time
from pathlib import Path

import httpx
import pytest
import vcr
from recording_project import KEY, number_of
from support import Service, choice_answer


def test_stock_vcrpy_replays_our_cassettes(project, service):
    project.cases([{"user": f"request {n}: größer 会议", "expect": ["read"]} for n in range(3)])
    service.answer = lambda body: (413, "") if number_of(body) == 2 else choice_answer("read") | body["state"]
    project.record()
    project.asked()
    options = {"serializer": "json", "record_mode": "none", "match_on": ["method", "uri", "raw_body"]}
    with vcr.use_cassette(str(project.cassette), **options) as cassette, httpx.Client() as client:
        requests = [each["request"] for each in reversed(project.stored())]
        replies = [client.post(each["uri"], content=each["body"].encode()) for each in requests]
        assert cassette.all_played
    assert [reply.status_code for reply in replies] == [413, 200, 200] and project.asked() == []
    assert replies[1].json()["latest_message"] == "request 1: größer 会议"


@pytest.fixture
def jevcompat_url():
    pytest.importorskip("jevcompat")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [
        Path(sys.executable).with_name("jevcompat"),
        "mock",
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
    ]
    with subprocess.Popen([*command, "--key", KEY], stderr=subprocess.DEVNULL) as server:
        try:
            for _ in range(1500):
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0 or server.poll() is not None:
                        break
                time.sleep(0.02)
            yield f"http://127.0.0.1:{port}/v1/systemone"
        finally:
            server.kill()


def test_jevcompats_mock_takes_our_requests_and_its_errors_are_understood(
    project, jevcompat_url, monkeypatch
):
    tools = [{"name": "read", "description": "Reads.", "examples": ["open it"]}, {"name": "write"}]
    project.write("cases/catalogs/tools.json", {"tools": tools})
    project.configure(url=jevcompat_url, model="jev-0")
    assert "Check the router's model" in project.record().text
    project.configure(url=jevcompat_url, model="mock")
    assert project.record(concurrency=4).ret == 0
    answers = [
        json.loads(each["response"]["body"]["string"])["answers"]["route"] for each in project.stored()
    ]
    assert len(answers) == 4 and project.steps("choice") == [answer["choice"] for answer in answers]
    assert all(entry["cost_usd"] > 0 for entry in project.ledger())
    monkeypatch.setenv("MOCK_KEY", "another-key")
    assert "Check the key in MOCK_KEY" in project.record(mode="all").text


def test_real_jev_answers_give_their_published_rates(project, shared_data):
    lines = (shared_data / "jev-answers/run1-extract.jsonl").read_text(encoding="utf-8").splitlines()
    rows = {row["request"]: row for row in map(json.loads, lines)}
    names = {name for row in rows.values() for name in row["decision"]["tool_probabilities"]}
    project.catalog(dict.fromkeys(sorted(names - {"none_of_the_above"}), ""))
    cases = [{"user": request, "expect": row["expected_tools"]} for request, row in rows.items()]
    project.cases(cases)

    def answer(body):
        decision = rows[body["state"]["latest_message"]]["decision"]
        choice = decision["selected_tool"] or "none_of_the_above"
        return choice_answer(choice, decision["tool_probabilities"], model="jev-1.13.0", cost=None)

    def counts(*names):
        metrics = project.results()["metrics"]
        return [(metrics[name]["hits"], metrics[name]["n"]) for name in names]

    with Service(answer) as jev:
        project.configure(url=jev.url, no_tool_name="none_of_the_above")
        project.record(concurrency=8)
    assert counts("top1", "abstain") == [(76, 81), (19, 19)]
    project.cases([case for case in cases if rows[case["user"]]["expected_outcome"] == "route"])
    assert counts("top2") == [(68, 68)] and len(jev.requests) == 100
