import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pytest

from pytest_jev.base.decision import Decision
from pytest_jev.base.run import Call, Run, Step
from pytest_jev.base.tools import Catalog, Tool
from pytest_jev.cli.main import main
from pytest_jev.grading.logged_calls import failed_call
from pytest_jev.production.recorder import LONGEST_TEXT, Recorder
from pytest_jev.runner.api import load_state
from pytest_jev.settings.load import load_settings
from pytest_jev.suite.loading import load_suite
from pytest_jev.suite.state_builder import StateBuilder, states_of

SAMPLE = Path(__file__).parent.parent / "formats" / "recorder-1.jsonl"
CATALOG = Catalog((Tool("find_order", "Find an order", examples=("where is it",)), Tool("退款", "Refund it")))


@pytest.fixture
def log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path / "logs" / "agent.jsonl"


def converse(recorder, run):
    recorder.context(run, "You help a shop's customers.")
    recorder.catalog(run, CATALOG)
    recorder.user(run, f"Refund my order, says {run}")
    recorder.decision(run, Decision("退款", {"退款": 0.7, "find_order": 0.3}, model="mock-1"))
    recorder.model_call(run, "Looking it up.")
    recorder.tool_call(run, "find_order", {"id": 7}, call_id="a")
    recorder.tool_call(run, "find_order", {"id": 8}, call_id="b")
    recorder.tool_result(run, "find_order", "eight", call_id="b")
    recorder.tool_result(run, "find_order", "seven", call_id="a")
    recorder.model_call(run)
    recorder.tool_call(run, "退款", {"id": 8})
    recorder.tool_result(run, "退款", "done")
    recorder.model_call(run, "Refunded.")
    recorder.failure(run, "退款", "The wrong order was refunded")


def imported(log):
    assert main(["import", str(log)]) == 0
    return list(load_suite(load_settings()).files.values())


def events(log):
    return [json.loads(line) for line in log.read_text().splitlines()]


def test_a_recorded_run_becomes_cases_with_the_state_that_the_agent_built(log):
    converse(Recorder(log, "shop"), "run-1")
    [cases] = imported(log)
    assert [case.expected for case in cases] == [("find_order",), ("退款",), ()]
    assert [bool(failed_call(case.step)) for case in cases] == [False, True, False]
    assert {case.catalog for case in cases} == {CATALOG}
    calls = (Call("find_order", {"id": 7}, "seven", True), Call("find_order", {"id": 8}, "eight", True))
    past = Run(
        agent="shop",
        context="You help a shop's customers.",
        steps=(Step(user="Refund my order, says run-1", calls=calls),),
    )
    assert list(states_of(cases[0].run, StateBuilder()))[1] == load_state()(past, None)


def test_the_stored_format_is_still_written_and_read(log):
    converse(Recorder(log, "shop"), "run-1")
    assert [event | {"timestamp": 0} for event in events(log)] == [
        e | {"timestamp": 0} for e in events(SAMPLE)
    ]
    shutil.copy(SAMPLE, log)
    assert len(imported(log)[0]) == 3


def test_runs_on_many_threads_stay_apart(log):
    recorder = Recorder(log)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: converse(recorder, f"run-{n}"), range(16)))
    runs = imported(log)
    assert len({cases[0].step.user for cases in runs}) == 16
    assert {tuple(case.expected for case in cases) for cases in runs} == {(("find_order",), ("退款",), ())}


def test_no_key_reaches_the_file(log, monkeypatch):
    shaped, shapeless = "sk-or-v1-" + "a1" * 24, "plain.looking.value"
    monkeypatch.setenv("TYPESAFE_API_KEY", shapeless)
    recorder = Recorder(log)
    recorder.user(shaped, f"my key is {shaped}")
    recorder.tool_call(shaped + "2", "login", {"password": "hunter2", "note": [shapeless]})
    recorder.tool_result("run", "login", ValueError(f"bad {shapeless}"), ok=False)
    assert not any(secret in log.read_text() for secret in ("a1a1", shapeless, "hunter2"))
    assert len({event["run"] for event in events(log)}) == 3
    assert log.stat().st_mode & 0o077 == 0


def test_any_arguments_keep_their_call(log):
    @dataclass
    class Login:
        password: str

    loop = []
    loop.append(loop)
    recorder = Recorder(log)
    for args in (loop, {(1, 2): 3}, b"\xff", "\ud800", float("nan"), Login("x"), "y" * 10**6):
        recorder.tool_call("run", "tool", args)
    written = events(log)
    assert (len(written), recorder.dropped) == (7, 0)
    assert written[5]["args"] == {"password": "[REDACTED]"} and len(written[6]["args"]) < LONGEST_TEXT + 50


def test_a_log_that_cannot_be_written_warns_once_and_recovers(log, caplog):
    log.parent.write_text("a file where the folder should be")
    recorder = Recorder(log)
    converse(recorder, "lost")
    assert recorder.dropped == 14 and caplog.text.count("was not recorded") == 1
    log.parent.unlink()
    recorder.user("kept", "hello")
    assert [event["run"] for event in events(log)] == ["kept"]


def test_wrong_arguments_do_not_break_the_agent(log):
    recorder = Recorder(log)
    recorder.catalog("run", 7)
    recorder.decision("run", "not a decision")
    assert recorder.dropped == 2


def test_an_openai_tool_array_is_a_catalog(log):
    Recorder(log).catalog("run", [{"type": "function", "function": {"name": "f", "description": "Does"}}])
    assert events(log)[0]["tools"] == [{"name": "f", "description": "Does"}]


def test_a_rotated_log_goes_on_in_a_new_file(log):
    recorder = Recorder(log)
    recorder.user("run", "one")
    log.rename(log.with_suffix(".1"))
    recorder.user("run", "two")
    assert [event["text"] for event in events(log)] == ["two"]
