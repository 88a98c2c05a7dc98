"""The `routing` fixture, against a scripted loopback model."""

import json

import pytest
from recording_project import PYTEST
from scripted_chat import calling, completion, saying
from support import Service

from pytest_jev.cli.main import main
from pytest_jev.gate.results_file import load_results
from pytest_jev.gate.run_status import status_of

TESTS = """
from pytest_jev import Step

BOOKINGS = {"ABC123": {"fare": "basic"}}

def test_asks_before_it_cancels(routing):
    answer = routing.ask("Cancel ABC123", lookups={"get_reservation": lambda args: BOOKINGS[args["id"]]})
    assert answer.tools == ["get_reservation"] and answer.calls[0].args == {"id": "ABC123"}
    assert "confirm" in answer.text

def test_cancels_once_confirmed(routing):
    history = [Step(user="Cancel ABC123", text="Please confirm.")]
    assert routing.ask("Yes", history=history).tools == ["cancel_reservation"]
"""


def airline(body):
    last = body["messages"][-1]
    if last["role"] == "tool":
        is_rash = "at once" in json.dumps(body["tools"]) and "basic" in last["content"]
        words = "Please confirm." if "basic" in last["content"] else "Done."
        return completion(calling(("cancel_reservation", {})) if is_rash else saying(words))
    tool = "cancel_reservation" if last["content"] == "Yes" else "get_reservation"
    return completion(calling((tool, {"id": "ABC123"})))


class Airline:
    def __init__(self, pytester, service):
        self.pytester, self.service = pytester, service
        self.configure("a")
        self.describe("Cancel a reservation.")
        pytester.makepyfile(test_airline=TESTS)

    def configure(self, *routers):
        keys = f'kind = "chat", url = "{self.service.url}", usd_per_million_input = 1'
        tables = "".join(f'routers.{name} = {{{keys}, model = "{name}"}}\n' for name in routers)
        self.pytester.makepyprojecttoml(
            f'[tool.jev-routing]\nrouter = {json.dumps(routers)}\ncatalogs.air = "tools.json"\n{tables}'
        )

    def describe(self, words):
        tools = [{"name": "get_reservation"}, {"name": "cancel_reservation", "description": words}]
        (self.pytester.path / "tools.json").write_text(json.dumps({"tools": tools}))

    def run(self, *options):
        return self.pytester.runpytest_inprocess(*PYTEST, *options)

    def record(self, *options):
        return self.run("--routing-record=stale", *options)


@pytest.fixture
def air(pytester, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    with Service(airline) as service:
        yield Airline(pytester, service)


def test_it_is_recorded_replays_offline_and_goes_stale_and_then_red(air):
    air.run().assert_outcomes(failed=2)
    air.record().assert_outcomes(passed=2)
    assert air.service.requests[1]["messages"][-1]["content"] == '{"fare": "basic"}'
    air.service.requests.clear()
    assert air.run().ret == air.record().ret == 0 and air.service.requests == []
    air.describe("Cancel a reservation at once.")
    stale = air.run()
    stale.assert_outcomes(failed=2)
    stale.stdout.fnmatch_lines(["*stale: tool cancel_reservation reworded*--routing-record=stale"])
    air.record().assert_outcomes(passed=1, failed=1)


def test_it_is_marked_and_runs_once_for_each_router_also_in_workers(air):
    air.configure("a", "b")
    air.record().assert_outcomes(passed=4)
    assert {body["model"] for body in air.service.requests} == {"a", "b"}
    air.run("-m", "not routing").assert_outcomes(deselected=2)
    air.run("-m", "", "test_airline.py").assert_outcomes(passed=4)
    air.pytester.runpytest_subprocess(*PYTEST, "-p", "xdist.plugin", "-n", "1").assert_outcomes(passed=4)


def test_a_fixture_of_the_projects_own_by_that_name_is_left_alone(air):
    own = (
        "import pytest\n@pytest.fixture\ndef routing(): return 1\ndef test_own(routing): assert routing == 1"
    )
    air.pytester.makepyfile(test_airline=own)
    air.run("-m", "not routing").assert_outcomes(passed=1)


def test_an_unusable_reply_passes_no_test_that_rules_a_call_out(air):
    air.pytester.makepyfile(test_airline="def test_it(routing): assert not routing.ask('Hi').tools")
    air.service.answer = lambda body: completion(saying(""), completion_tokens=300)
    air.record().stdout.fnmatch_lines(["*no usable answer (invalid_answer)*", "1 failed*"])


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("'Hi', catalog='ayr'", "did you mean 'air'"),
        ("'Hi', lookups={'get_reservations': 'x'}", "did you mean 'get_reservation'"),
        ("'Hi', history=['Hello']", "a history of steps"),
        ("'Hi', lookups={'get_reservation': lambda args: {}[args['id']]}", "KeyError: 'ABC123'"),
    ],
)
def test_a_slip_fails_the_test_with_its_cause(air, call, words):
    air.pytester.makepyfile(test_airline=f"def test_it(routing): routing.ask({call})")
    result = air.record()
    assert result.ret == 1 and words in result.stdout.str()


def test_beside_case_files_its_answers_are_kept_and_its_failure_is_the_runs(air):
    air.pytester.mkdir("cases")
    cases = "catalog: air\ncases: [{user: Find ABC123, expect: get_reservation}]"
    (air.pytester.path / "cases/find.yaml").write_text(cases)
    assert air.record("--routing-accept").ret == 0
    assert main(["prune"]) == main(["status"]) == air.run().ret == 0
    air.describe("Cancel a reservation at once.")
    result = air.record("--routing-report=run.json")
    result.assert_outcomes(passed=3, failed=1)
    assert status_of(load_results("run.json")).verdict == "fail"
    assert not any(line.startswith("PASS") for line in result.outlines)
