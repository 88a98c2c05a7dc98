import gzip
import http.client
import json
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import pytest
from typesafe_sdk import Choice, Noul, RetryPolicy, Score, TypeSafeClient, TypeSafeError

from pytest_jev.base.decision import Decision, State
from pytest_jev.base.errors import ServiceError
from pytest_jev.base.tools import Catalog, Tool
from pytest_jev.cli.main import main
from pytest_jev.production.served_router import Served
from pytest_jev.production.server import MAX_BODY_BYTES, OPENROUTER_ROUTE, TYPESAFE_ROUTE, DecisionsServer
from pytest_jev.providers.decisions import DecisionsRouter
from pytest_jev.providers.free.trivial import repeat_last
from pytest_jev.providers.transport.messages import Endpoint
from pytest_jev.runner.api import load_router

OPTIONS = {"send_mail": "Send an email to someone", "book_room": "Book a meeting room"}
CATALOG = Catalog((Tool("send_mail", "Send an email"), Tool("book_room", "Book it", examples=("a desk",))))
ROUTES = [TYPESAFE_ROUTE, OPENROUTER_ROUTE]


def request(options=OPTIONS, **changes):
    questions = {"q": {"type": "choice", "criteria": options}}
    return {"model": "jev-latest", "state": "Book a meeting room", "questions": questions} | changes


@contextmanager
def serving(router, name="mine", key=None, log=print, **more):
    server = DecisionsServer(Served(name, router, **more), "127.0.0.1", 0, key, log)
    thread = threading.Thread(target=server.serve, daemon=True)
    thread.start()
    try:
        yield server.url
    finally:
        server.stop()
        thread.join()


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    with serving(load_router("local", tmp_path_factory.mktemp("empty")), "local") as url:
        yield url


@pytest.fixture(scope="module")
def web():
    with httpx.Client(trust_env=False) as client:
        yield client


def sdk(url, **more):
    return TypeSafeClient(api_key="unused", base_url=url, retry=RetryPolicy(max_retries=0), **more)


def answer_of(decision, options=OPTIONS, **more):
    served = Served("mine", lambda *_: decision, **more)
    return served.answer(json.dumps(request(options)).encode())["answers"]["q"]


def test_the_official_sdk_gets_a_choice_from_a_model_that_is_not_jev(local):
    # Long enough for the SDK to compress it, where it can.
    question = Choice(instructions="Which tool?" * 100, criteria=OPTIONS)
    with sdk(local) as client:
        reply = client.system_one("Book a meeting room for Friday", {"tool": question}, model="jev-latest")
    assert reply.choices["tool"].choice == "book_room"
    assert set(reply.choices["tool"].probabilities) == set(OPTIONS)
    assert reply.model.startswith("served/local:") and "jev" not in reply.model.lower()
    assert reply.request_id.startswith("req_")


@pytest.mark.parametrize("question", [Noul(instructions="Urgent?"), Score(criteria=["low", "high"])])
def test_the_official_sdk_is_told_which_types_are_served(local, question):
    with sdk(local) as client, pytest.raises(TypeSafeError, match=r'(?s)422.*q\.type should be "choice"'):
        client.system_one("text", {"q": question})


def test_jevcompat_finds_no_fault_with_choice_questions_or_errors(local):
    # `jevcompat test` gives up when its opening noul question is refused, so its cases are run directly.
    from jevcompat.checks import CASES, Ctx
    from jevcompat.client import Client

    checker = Ctx(Client(local, key=None, model="jev-latest", timeout=10), False, info={"types_ok": set()})
    wanted = {"choice-basic", "choice-null-description", "choice-options", "structured-text", "unicode"}
    for case in CASES:
        if case.name in wanted | {"invalid", "out-of-range"}:
            case.fn(checker, case.name)
    assert checker.findings == [] and checker.inconclusive == []
    assert {"choice.argmax", "choice.distribution", "confidence.formula", "request.unicode"} <= set(
        checker.exercised
    )


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("text", ["I need a desk", "Send an email to Finance", "Thanks"])
def test_our_own_client_gets_the_answer_that_the_router_gives_in_process(local, tmp_path, route, text):
    state = State({"latest_message": text})
    direct = load_router("local", tmp_path)(state, CATALOG)
    remote = DecisionsRouter(Endpoint(local + route), "any")(state, CATALOG)
    assert (remote.choice, remote.probabilities, remote.fallback) == (
        direct.choice,
        direct.probabilities,
        None,
    )


def test_the_previous_tool_and_unsent_tool_fields_are_restored():
    seen = []
    tools = {"send_mail": Tool("send_mail", "old words", server="mail", priority=0.9)}
    with serving(lambda *both: seen.append(both[1]) or repeat_last(*both), tools=tools) as url:
        client = DecisionsRouter(Endpoint(url + TYPESAFE_ROUTE), "any")
        assert client(State({"recent_calls": [{"tool": "book_room"}]}), CATALOG).choice == "book_room"
    assert seen[0].tools == (
        Tool("send_mail", "Send an email", server="mail", priority=0.9),
        CATALOG.tools[1],
    )


@pytest.mark.parametrize(("fallback", "seen"), [("too_long", "too_long"), ("invalid_answer", "refusal")])
@pytest.mark.parametrize("route", ROUTES)
def test_a_fallback_reaches_our_client_as_a_fallback(route, fallback, seen):
    with serving(lambda *_: Decision(None, fallback=fallback)) as url:
        assert DecisionsRouter(Endpoint(url + route), "any")(State("x"), CATALOG).fallback == seen


def test_a_paid_routers_cost_is_passed_on():
    with serving(lambda *_: Decision("send_mail", cost_usd=0.002)) as url:
        assert DecisionsRouter(Endpoint(url + TYPESAFE_ROUTE), "any")(State("x"), CATALOG).cost_usd == 0.002


def test_a_bare_pick_gets_all_of_the_probability():
    answer = answer_of(Decision("book_room"))
    assert (answer["probabilities"], answer["confidence"]) == ({"send_mail": 0, "book_room": 1}, 1)


def test_no_tool_is_the_reserved_option_or_else_the_likeliest_tool():
    decision = Decision(None, {"no_tool": 0.6, "send_mail": 0.1, "book_room": 0.3})
    assert answer_of(decision, OPTIONS | {"none": None}, no_tool_name="none")["choice"] == "none"
    forced = answer_of(decision)
    assert forced["choice"] == "book_room"
    assert forced["probabilities"] == pytest.approx({"send_mail": 0.25, "book_room": 0.75})
    assert answer_of(Decision(None))["confidence"] == 0


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (b"{", "not valid UTF-8 JSON"),
        (b"\xff\xfe", "not valid UTF-8 JSON"),
        (b'{"state": NaN}', "NaN is not a JSON number"),
        (b"[]", "should be a JSON object"),
        (b"[" * 100 + b"]" * 100, "nested deeper"),
        (b"[" * 100_000, "nested deeper"),
        (request(model=None), "model should be a string"),
        (request(state=3), "state should be"),
        (request(questions={"q": "choice"}), "q.type should be"),
        (request(questions=dict.fromkeys(map(str, range(65)))), "1 to 64 questions"),
        (request(["a", "b"]), "criteria should be an object"),
        (request({"a": 1}), "criteria.a should be"),
    ],
    ids=range(12),
)
def test_a_bad_request_is_named_in_each_routes_own_shape(local, web, body, words):
    content = body if isinstance(body, bytes) else json.dumps(body)
    typesafe, openrouter = (web.post(local + route, content=content) for route in ROUTES)
    assert typesafe.status_code == 422 and words in typesafe.json()["detail"][0]["msg"]
    assert openrouter.status_code == 400 and words in openrouter.json()["error"]["message"]


def test_bodies_past_the_limit_are_refused_sent_plain_or_compressed(local, web):
    body = json.dumps(request(state="x" * MAX_BODY_BYTES)).encode()
    url, zipped = local + TYPESAFE_ROUTE, {"content-encoding": "gzip"}
    assert web.post(url, content=body).status_code == 413
    assert web.post(url, content=gzip.compress(body), headers=zipped).status_code == 413
    assert web.post(url, content=gzip.compress(json.dumps(request()).encode()), headers=zipped).is_success
    assert web.post(url, content=b"plain", headers=zipped).status_code == 400


def test_a_declared_size_past_the_limit_is_refused_before_the_body_comes(local):
    connection = http.client.HTTPConnection(local.removeprefix("http://"), timeout=5)
    connection.request("POST", TYPESAFE_ROUTE, headers={"content-length": str(10**12)})
    assert connection.getresponse().status == 413
    connection.close()


def test_a_body_that_stalls_is_given_up(local, monkeypatch):
    monkeypatch.setattr("pytest_jev.production.server._IDLE_S", 0.05)
    connection = http.client.HTTPConnection(local.removeprefix("http://"), timeout=5)
    connection.request("POST", TYPESAFE_ROUTE, body=b"{", headers={"content-length": "100"})
    assert connection.getresponse().status == 408
    connection.close()


def test_other_routes_methods_framings_and_web_pages_are_refused(local, web):
    url = local + TYPESAFE_ROUTE
    assert web.post(local + "/v1/chat/completions", json=request()).status_code == 404
    assert web.get(url).status_code == 405
    assert web.post(url, content=iter([b"{}"])).status_code == 411
    assert web.post(url, content=b"{}", headers={"content-encoding": "br"}).status_code == 415
    assert web.post(url, json=request(), headers={"origin": "null"}).status_code == 403
    assert web.post(url + "/?x=1", json=request()).is_success


def test_a_key_is_required_once_set(web):
    with serving(repeat_last, key="open-sesame") as url:
        statuses = [
            web.post(url + TYPESAFE_ROUTE, json=request(), headers=headers).status_code
            for headers in ({}, {"authorization": "Bearer wrong"}, {"authorization": "Bearer open-sesame"})
        ]
    assert statuses == [401, 401, 200]


@pytest.mark.parametrize(("kind", "status"), [(ValueError, 500), (ServiceError, 502)])
def test_a_routers_error_goes_to_the_operator_without_keys_and_not_to_the_client(web, kind, status):
    key, logged = "sk-or-v1-" + "a1" * 24, []

    def broken(state, catalog):
        raise kind(f"private detail {key}")

    with serving(broken, log=logged.append) as url:
        reply = web.post(url + TYPESAFE_ROUTE, json=request())
    assert reply.status_code == status and "private" not in reply.text
    assert "private detail" in logged[0] and key not in logged[0]


def test_requests_are_answered_side_by_side(web):
    together = threading.Barrier(6, timeout=5)

    def router(state, catalog):
        together.wait()
        return Decision("send_mail")

    with serving(router) as url, ThreadPoolExecutor(6) as pool:
        replies = pool.map(lambda _: web.post(url + TYPESAFE_ROUTE, json=request()), range(6))
        assert [reply.status_code for reply in replies] == [200] * 6


def test_the_command_serves_on_loopback_until_interrupted(tmp_path, web):
    # A job started in the background inherits an ignored SIGINT.
    code = (
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler);"
        "from pytest_jev.cli.main import main; raise SystemExit(main(['serve', '--port', '0']))"
    )
    with subprocess.Popen(
        [sys.executable, "-c", code], cwd=tmp_path, stdout=subprocess.PIPE, text=True
    ) as run:
        try:
            assert "'local'" in run.stdout.readline()
            url = run.stdout.readline().split()[-1]
            assert url.startswith("http://127.0.0.1:")
            assert web.post(url, json=request()).json()["answers"]["q"]["choice"] == "book_room"
            run.send_signal(signal.SIGINT)
            assert run.wait(10) == 0
        finally:
            run.kill()


def test_the_command_refuses_an_open_host_an_unset_key_and_a_taken_port(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert main(["serve", "--port", str(taken.getsockname()[1])]) == 2
    assert "choose another --host or --port" in capsys.readouterr().err
    monkeypatch.setattr("pytest_jev.cli.serve.DecisionsServer", lambda *_: pytest.fail("it listened"))
    assert main(["serve", "--host", "0.0.0.0"]) == 2
    assert "add --key-env" in capsys.readouterr().err
    assert main(["serve", "--key-env", "sk-typed-by-mistake"]) == 2
    assert "sk-typed" not in capsys.readouterr().err
