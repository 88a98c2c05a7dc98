"""What is sent may differ from what a cassette holds."""

from contextlib import closing

from pytest_jev.cassettes.replay import ReplayTransport
from pytest_jev.providers.transport.http import HttpTransport
from pytest_jev.providers.transport.messages import Endpoint, Request

BODY = '{"a": 1.50, "steps": []}'


def adding(step):
    return lambda body: body["steps"].append(step)


def test_without_rewrites_the_very_bytes_are_sent():
    assert Request(Endpoint("http://127.0.0.1"), BODY).delivered_body() == BODY


def test_the_endpoints_rewrites_come_first_and_then_the_requests_own(service):
    request = Request(Endpoint(service.url, rewrites=(adding(1),)), BODY).rewritten_by(adding(2))
    with closing(HttpTransport()) as network:
        network(request.rewritten_by(adding(3)))
        network(request)
    assert [body["steps"] for body in service.requests] == [[1, 2, 3], [1, 2]]


def test_a_rewrite_leaves_a_recording_fresh_and_is_not_run_to_replay_it(service):
    with closing(HttpTransport()) as network:
        recording = ReplayTransport(("step", 0), (), network)
        reply = recording(Request(Endpoint(service.url), BODY))
    rewritten = []
    request = Request(Endpoint(service.url, rewrites=(rewritten.append,)), BODY)
    assert ReplayTransport(("step", 0), recording.new)(request) == reply
    assert not rewritten
