"""Refusals, waits and queues of real providers, played by a loopback server."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from provider_samples import completion, refusal
from recording_project import in_turn

from pytest_jev.base.errors import NotMeasured, ServiceError
from pytest_jev.providers.apis.chat_bodies import CHAT_APIS
from pytest_jev.providers.transport.http import HttpTransport
from pytest_jev.providers.transport.messages import Endpoint, Request


class Waits(threading.Event):
    def __init__(self):
        super().__init__()
        self.seconds = []

    def wait(self, seconds):
        self.seconds.append(seconds)


def ask(url, waits=None):
    with closing(HttpTransport(stopping=waits or Waits())) as network:
        return network(Request(Endpoint(url, api=CHAT_APIS["completions"]), "{}"))


@pytest.mark.parametrize(
    ("path", "answer", "remedy"),
    [
        (
            "",
            refusal("'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."),
            "write max_completion_tokens in place of max_tokens",
        ),
        ("", refusal("temperature: Extra inputs are not permitted"), "refuses temperature .* router's body"),
        ("", refusal("Invalid 'tools': array too long."), "Offer fewer tools"),
        ("", refusal("Stop.", 429, details={"error_code": "enforced_spend_limit_reached"}), "spend limit"),
        ("/v1/", (404, "404 page not found"), r"whole route, such as http://[\d.:]+/v1/chat/completions\."),
        ("", (405, ""), r"such as http://[\d.:]+/v1/chat/completions\."),
        ("/v1/chat/completions", (404, "404 page not found"), "Check the router's url and model"),
    ],
)
def test_a_refusal_is_final_and_names_its_remedy(service, path, answer, remedy):
    service.answer = lambda body: answer
    with pytest.raises(ServiceError, match=remedy):
        ask(service.url + path)
    assert len(service.requests) == 1


def test_a_wait_that_stands_only_in_the_body_is_kept(service):
    details = [{"@type": "QuotaFailure"}, {"@type": "RetryInfo", "retryDelay": "41s"}]
    service.answer = in_turn((429, [{"error": {"code": 429, "details": details}}]), completion("Hello."))
    waits = Waits()
    assert ask(service.url, waits).status == 200
    assert waits.seconds == [41]


class Crowd:
    """Counts the requests in flight."""

    def __init__(self):
        self.now = self.most = 0
        self._lock = threading.Lock()

    def __call__(self, body):
        with self._lock:
            self.now += 1
            self.most = max(self.most, self.now)
        time.sleep(0.02)
        with self._lock:
            self.now -= 1
        return completion("Hello.")


def test_an_endpoints_limit_holds_however_many_threads_ask(service):
    service.answer = Crowd()
    request = Request(Endpoint(service.url, most_at_once=1), "{}")
    with closing(HttpTransport(stopping=Waits())) as network, ThreadPoolExecutor(6) as pool:
        assert len(list(pool.map(network, [request] * 6))) == 6
    assert (service.answer.most, network.findings()) == (1, [])


def test_a_request_that_waits_its_turn_is_not_sent_after_a_stop(service):
    stopping, arrived = threading.Event(), threading.Event()
    service.answer = lambda body: arrived.set() or (stopping.wait(30) and completion("Hello."))
    request = Request(Endpoint(service.url, most_at_once=1), "{}")
    with closing(HttpTransport(stopping=stopping)) as network, ThreadPoolExecutor(2) as pool:
        first = pool.submit(network, request)
        arrived.wait(30)
        second = pool.submit(network, request)
        time.sleep(0.05)
        stopping.set()
    assert first.result().status == 200 and isinstance(second.exception(), NotMeasured)
    assert len(service.requests) == 1


def test_after_a_time_out_in_a_queue_fewer_go_at_once_and_all_are_answered(service):
    crowd, done, lock, seen = Crowd(), threading.Event(), threading.Lock(), []

    def answer(body):
        with lock:
            seen.append(body)
            is_queued = len(seen) <= 4
        return done.wait(30) and None if is_queued else crowd(body)

    service.answer = answer
    request = Request(Endpoint(service.url, timeout_s=1.5), "{}")
    with closing(HttpTransport(stopping=Waits())) as network, ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(network, [request] * 8))
    done.set()
    assert [reply.status for reply in replies] == [200] * 8
    assert crowd.most == 1
    assert [(each.code, each.values["limit"]) for each in network.findings()] == [("fewer-at-once", "1")]
