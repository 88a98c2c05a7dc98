"""Each way in which a service fails: retried, stored as the step's fallback, or the end of the recording."""

import gzip
import itertools
import json
import socket
import threading
import time
import tracemalloc
from email.utils import formatdate

import pytest
from recording_project import KEY, error, in_turn, number_of, right
from support import choice_answer

from pytest_jev.base.errors import ServiceError
from pytest_jev.providers.transport import http
from pytest_jev.providers.transport.http import HttpTransport
from pytest_jev.providers.transport.messages import Endpoint, Request

FIREWALL = 403, "<!DOCTYPE html><p>Blocked. Your IP: 203.0.113.9</p>", {"content-type": "text/html"}
TOO_LONG = 400, {"detail": {"error_type": "max_tokens_exceeded"}}


def detail(status, kind, message):
    return status, {"detail": {"error_type": kind, "message": message}}


class Waits(list):
    def wait(self, seconds):
        self.append(seconds)
        return False


def ask(service, waits=None):
    line = HttpTransport(stopping=Waits([0]) if waits is None else waits)
    try:
        return line(Request(Endpoint(service.url, "MOCK_KEY"), "{}"))
    finally:
        line.close()


TRANSIENT = {
    "408": (408, ""),
    "429": error(429),
    "500": error(500),
    "502 page": (502, "<html>Bad gateway</html>", {"content-type": "text/html"}),
    "503": error(503),
    "524 text": (524, "error code: 524"),
    "529": detail(529, "system_overloaded", "Busy"),
    "402 in flight": error(402, metadata={"limit_source": "openrouter_in_flight_budget"}),
    "dropped": None,
    "cut short": (200, "{", {"content-length": 500, "connection": "close"}),
    "error in a 200": (200, error(502)[1]),
    "error in a choice": {"choices": [{"finish_reason": "error", "error": {"message": "provider down"}}]},
}


def test_passing_faults_are_retried_and_only_answers_are_stored(project, service):
    faults = dict(enumerate(TRANSIENT.values()))
    project.cases(len(faults))
    service.answer = lambda body: faults.pop(number_of(body), right(body))
    project.record(concurrency=4).assert_outcomes(passed=len(TRANSIENT))
    assert project.asked() == sorted([*range(len(TRANSIENT))] * 2)
    assert len(project.stored()) == len(project.ledger()) == len(TRANSIENT)


def test_waits_double_and_follow_retry_after(project, service, monkeypatch):
    monkeypatch.setattr(http, "FIRST_WAIT_S", 1)
    date = formatdate(time.time() + 60, usegmt=True)
    headers = [
        {},
        {"retry-after": "soon"},
        {"retry-after": 9},
        {"retry-after-ms": 20500},
        {"retry-after": date},
    ]
    service.answer, waits = in_turn(*[(*error(429), each) for each in headers]), Waits([0])
    assert ask(service, waits).status == 200
    assert 1 <= waits[1] <= 1.25 and 2 <= waits[2] <= 2.5
    assert waits[3:] == [9, 20.5, pytest.approx(55, abs=5)]


def test_an_overload_is_waited_out_for_two_minutes(project, service, monkeypatch):
    monkeypatch.setattr(http, "FIRST_WAIT_S", 0.25)
    waits = Waits([0])
    service.answer = lambda body: right(body) if sum(waits) >= 120 else error(529)
    assert ask(service, waits).status == 200
    assert sum(waits) < 160


class RateLimit:
    """Answers one request in each `gap_s`, and gives no hint of how long to wait."""

    def __init__(self, gap_s):
        self._gap_s, self._next, self._lock = gap_s, 0, threading.Lock()

    def __call__(self, body):
        with self._lock:
            if time.monotonic() < self._next:
                return error(429)
            self._next = time.monotonic() + self._gap_s
        return right(body)


def test_a_steady_rate_limit_slows_the_recording_and_it_finishes(project, service, monkeypatch):
    monkeypatch.setattr(http, "FIRST_WAIT_S", 0.01)
    service.answer = RateLimit(0.1)
    project.cases(24)
    project.record(concurrency=16)
    assert len(project.stored()) == 24


def test_a_wait_of_an_hour_is_not_sat_out(project, service):
    service.answer = lambda body: (*error(429), {"retry-after": 3600})
    with pytest.raises(ServiceError, match="rate limit outlasted"):
        ask(service)
    assert len(service.requests) == 1


@pytest.mark.parametrize(
    ("answer", "remedy", "attempts"),
    [
        (error(401), "Check the key in MOCK_KEY", 1),
        (detail(403, "authentication_error", "No key"), "Check the key in MOCK_KEY", 1),
        (detail(402, "billing_error", "Pay"), "Add credit", 1),
        (error(402), "Add credit", 1),
        (error(403, "Key limit exceeded"), "raise the limit", 1),
        (error(403, "Guardrail budget is spent"), "raise the limit", 1),
        ((403, "error code: 1010"), "User-Agent", 1),
        (error(400, "Model x/y does not exist"), "Check the router's model", 1),
        (detail(400, "api_usage_error", "Unknown model: x"), "Check the router's model", 1),
        ((400, {"detail": "Too many choices."}), "Offer fewer tools", 1),
        ((422, {"detail": [{"msg": "Field required", "input": "x"}]}), r"Field required.*request's form", 1),
        ((404, {"detail": "Not Found"}), "Check the router's url", 1),
        (error(404, metadata={"failed_routing_step": "x"}), "url and model", 1),
        ((415, ""), "Check the router's url", 1),
        ((407, ""), "HTTPS_PROXY", 1),
        ((308, "", {"location": "/elsewhere"}), "Check the router's url", 1),
        ((200, "<html>Sign in to the Wi-Fi</html>"), "not a JSON object", 1),
        ((200, "[" * 100_000), "not a JSON object", 1),
        ((200, '{"a":' * 100 + "1" + "}" * 100), "not a JSON object", 1),
        (error(429), "rate limit outlasted", 11),
        (error(503), "try again later", 11),
        (None, "cannot reach", 6),
    ],
    ids=lambda value: str(value)[:30],
)
def test_each_final_error_has_its_remedy(project, service, answer, remedy, attempts):
    service.answer = lambda body: answer
    with pytest.raises(ServiceError, match=remedy):
        ask(service)
    assert len(service.requests) == attempts


def test_real_responses_are_sorted_rightly(project, service, shared_data):
    remedies = {
        "401": "Check the key",
        "unknown-model": "Check the router's model",
        "too-many-choices": "Offer fewer tools",
        "validation": "request's form",
        "429": "rate limit outlasted",
    }
    entries = json.loads((shared_data / "responses/INDEX.json").read_text())
    assert len(entries) >= 12
    for entry in entries:
        answer = entry["status"], (shared_data / "responses" / entry["file"]).read_bytes()
        service.answer = lambda body, answer=answer: answer
        if remedy := next((text for part, text in remedies.items() if part in entry["file"]), None):
            with pytest.raises(ServiceError, match=remedy):
                ask(service)
        else:
            assert ask(service).data == json.loads(answer[1])


def test_a_steps_own_failure_is_stored_under_its_name(project, service):
    failures = [
        (FIREWALL, "blocked"),
        (error(403, "Input was flagged", metadata={"flagged_input": "quoted input"}), "blocked"),
        (TOO_LONG, "too_long"),
        (error(400, f"HTTP 400: {json.dumps(TOO_LONG[1])}"), "too_long"),
        ((413, ""), "too_long"),
        ({"answers": {"route": {"type": "refusal"}}}, "refusal"),
        ({"answers": {}}, "invalid_answer"),
        (choice_answer("read", {"read": float("nan")}), "invalid_answer"),
        (choice_answer("launch"), "unknown_choice"),
        (choice_answer("read"), None),
    ]
    project.cases(len(failures))
    service.answer = lambda body: failures[number_of(body)][0]
    result = project.record()
    result.assert_outcomes(passed=1, xfailed=9)
    assert "without a pick: 3 too_long" in result.text
    assert project.steps("fallback") == [name for _, name in failures]
    assert "203.0.113.9" not in project.written() and "quoted input" not in project.written()
    assert "nothing to record" in project.record().text


def test_a_firewall_that_blocks_everything_stops_the_recording(project, service):
    project.cases(20)
    service.answer = lambda body: FIREWALL
    result = project.record()
    assert result.ret == 2 and "a firewall blocked 11 of 11" in result.text
    assert project.stored() == []


def test_one_new_blocked_step_is_told_from_a_blocked_client(project, service):
    project.record()
    project.cases(5)
    service.answer = lambda body: FIREWALL
    assert "a firewall blocked" in project.record().text
    service.answer = in_turn(FIREWALL, error(401))
    assert "Check the key" in project.record().text
    service.answer = in_turn(FIREWALL)
    project.record().assert_outcomes(passed=4, xfailed=1)


def test_a_fallback_never_replaces_a_good_answer(project, service):
    project.record()
    service.answer = in_turn(FIREWALL, TOO_LONG, {"answers": {}}, choice_answer("write"))
    result = project.record(mode="all")
    assert "kept the earlier answer of 3 steps" in result.text and "run::c1: too_long" in result.text
    assert project.steps("choice") == ["read", "read", "read", "write"]


def test_a_refused_request_names_its_step(project, service):
    service.answer = lambda body: (422, {"detail": "bad state"}) if number_of(body) == 2 else right(body)
    result = project.record()
    assert result.ret == 2 and "error: run::c2: " in result.text
    assert len(project.stored()) == 3


@pytest.mark.parametrize(
    ("key", "message"), [(" ", "MOCK_KEY is not set"), (f"“{KEY}”", "Copy the key again")]
)
def test_nothing_is_sent_without_a_usable_key(project, monkeypatch, key, message):
    monkeypatch.setenv("MOCK_KEY", key)
    result = project.record()
    assert result.ret == 2 and message in result.text and KEY not in result.text
    assert project.asked() == []


def test_a_service_that_is_down_stops_the_recording(project):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        project.configure(url=f"http://127.0.0.1:{not_listening.getsockname()[1]}/")
        result = project.record(concurrency=4)
    assert result.ret == 2 and result.text.count("cannot reach") == 1
    assert project.stored() == []


def test_missing_certificates_stop_the_recording(project, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", "absent.pem")
    result = project.record()
    assert result.ret == 2 and "Check SSL_CERT_FILE" in result.text


def test_an_endless_response_is_cut_off(project, service):
    service.answer = lambda body: (200, itertools.repeat(b" " * 65536))
    result = project.record()
    assert result.ret == 2 and "past the limit of 8 MB" in result.text


def test_a_dripping_response_is_cut_off(project, service):
    project.configure(timeout_s=0.2)
    service.answer = lambda body: (200, (time.sleep(0.01) or b" " for _ in itertools.count()))
    assert "raise the router's timeout_s" in project.record().text


@pytest.mark.parametrize(("layers", "message"), [(1, "past the limit"), (2, "not a JSON object")])
def test_a_compression_bomb_is_not_unpacked(project, service, layers, message):
    bomb = gzip.compress(bytes(64 * 2**20))
    bomb = gzip.compress(bomb) if layers == 2 else bomb
    service.answer = lambda body: (200, bomb, {"content-encoding": ", ".join(["gzip"] * layers)})
    tracemalloc.start()
    try:
        with pytest.raises(ServiceError, match=message):
            ask(service)
        assert tracemalloc.get_traced_memory()[1] < 32 * 2**20
    finally:
        tracemalloc.stop()
