"""Faults that users of similar tools hit in replay and recording."""

import gzip
import itertools
import json
import os
import subprocess
import threading
import zlib

from recording_project import KEY, TOOLS, error, in_turn, number_of, right
from support import choice_answer

GATE = '[[tool.jev-routing.gates]]\nmetric = "top1"\nmin = 0.1'


def test_pitfall_an_edited_description_fails_as_stale_naming_the_tool(project):
    project.record()
    project.catalog(TOOLS | {"read": "Read a file from the web."})
    result = project.run()
    result.assert_outcomes(failed=4)
    assert 'tool read reworded: "disk." -> "the web." (4 steps)' in result.text


def test_pitfall_missing_answers_fail_the_gate(project):
    project.configure(tables=GATE)
    project.record().assert_outcomes(passed=5)
    project.cases(20)
    result = project.run()
    result.assert_outcomes(passed=4, failed=17)
    assert "FAILED routing::gate[top1]" in result.text and "never recorded (16 steps)" in result.text


def test_pitfall_a_key_that_dies_loses_no_answer_old_or_new(project, service):
    project.cases(300)
    service.answer = in_turn(*[choice_answer("read")] * 200, then=lambda body: error(401))
    result = project.record(concurrency=8)
    assert result.ret == 2 and "Check the key in MOCK_KEY" in result.text
    assert len(project.stored()) == 200 and len(project.asked()) <= 208
    before = project.cassette.read_bytes()
    assert project.record(mode="all").ret == 2
    assert project.cassette.read_bytes() == before
    service.answer = in_turn(*[choice_answer("write")] * 30, then=lambda body: error(401))
    project.record(mode="all")
    assert len(project.stored()) == 200
    assert sum('"choice":"write"' in each["response"]["body"]["string"] for each in project.stored()) == 30


def test_pitfall_sixteen_threads_put_each_answer_on_its_own_step(project, service):
    project.cases(100)
    together, arrivals = threading.Barrier(16, timeout=20), itertools.count()

    def answer(body):
        # The first request goes alone, to learn the price.
        if 0 < next(arrivals) <= 16:
            together.wait()
        return choice_answer("read", {"read": 1 - number_of(body) / 1000})

    service.answer = answer
    project.record(concurrency=16)
    assert project.asked() == list(range(100))
    assert project.steps("probabilities") == [{"read": 1 - n / 1000} for n in range(100)]
    assert len(service.connections) <= 32


def test_pitfall_an_error_inside_a_200_is_never_stored(project, service):
    for body in (error(401)[1], {"error": "upstream failed"}):
        service.answer = lambda _, body=body: body
        assert project.record().ret == 2
        assert project.stored() == project.ledger() == []


def test_pitfall_cookies_keys_and_user_ids_reach_no_file_and_no_output(project, service):
    extras = {"user_id": "user_4711", "echo": f"Bearer {KEY}"}
    headers = {"set-cookie": "__cf_bm=crumb", "cf-ray": "1-AMS", "x-generation-id": KEY}
    escaped = json.dumps(choice_answer("read") | extras).replace("test-key", "\\u0074est-key")
    service.answer = in_turn(
        (200, escaped, headers),
        (413, error(413)[1] | extras, headers),
        (401, error(401, f"{KEY} is no key")[1] | extras, headers),
    )
    everything = project.record("-vv", "--showlocals").text + project.written()
    assert len(project.stored()) == 2 and service.headers[0]["authorization"] == f"Bearer {KEY}"
    assert not [secret for secret in (KEY, "est-key", "user_4711", "crumb", "AMS") if secret in everything]


def test_pitfall_a_compressed_response_is_stored_decoded(project, service):
    plain = json.dumps(choice_answer("read")).encode()
    codecs = {"gzip": gzip.compress, "deflate": zlib.compress, "identity": bytes, "GZIP": gzip.compress}
    service.answer = in_turn(
        *[(200, pack(plain), {"content-encoding": name}) for name, pack in codecs.items()]
    )
    project.record().assert_outcomes(passed=4)
    assert "content-encoding" not in project.written()
    assert all(json.loads(each["response"]["body"]["string"]) == right(None) for each in project.stored())


def test_pitfall_rounded_probabilities_integers_and_no_cost_are_accepted(project, service):
    service.answer = in_turn(
        choice_answer("read", dict.fromkeys(TOOLS, 0.33)),
        choice_answer("read", {"read": 1, "write": 0}),
        choice_answer("read", cost=None),
        {"answers": {"route": {"type": "choice", "choice": "read"}}},
    )
    project.record().assert_outcomes(passed=4)


def test_pitfall_the_choice_is_scored_and_explain_shows_a_wide_gap(project, service):
    service.answer = in_turn(
        choice_answer("read", {"read": 0.14, "write": 0.15}),
        choice_answer("read", {"read": 0.1, "write": 0.9}),
    )
    project.record().assert_outcomes(passed=4)
    flagged = [
        "far below the likeliest" in project.cli("explain", step)[1] for step in ("run::c0", "run::c1")
    ]
    assert flagged == [False, True]


def test_pitfall_long_and_climbing_run_ids_get_cassettes_of_their_own(project):
    events = [
        {"event": "user", "text": "request 1"},
        {"event": "model_call"},
        {"event": "tool_call", "tool": "write"},
    ]
    runs = ["x" * 300, "x" * 299 + "y", "a/../b", "../../b"]
    lines = [
        {"timestamp": n, "run": run, **each} for run in runs for n, each in enumerate(events, 1700000000)
    ]
    project.write("log.jsonl", "\n".join(map(json.dumps, lines)))
    assert project.cli("import", "log.jsonl", "--catalog", "tools")[0] == 0
    project.record().assert_outcomes(passed=4, xfailed=4)
    assert len(list(project.cassette.parent.rglob("*.json"))) == 5


def test_pitfall_odd_tool_names_a_c_locale_and_crlf_change_nothing(project, service):
    names = ["mcp__github__get_issue", "math.sqrt", "no", "会议", "user_id"]
    project.catalog(dict.fromkeys(names, "Ça va 会议"))
    project.cases([{"user": f"request {n}: größer\n会", "expect": [name]} for n, name in enumerate(names)])
    service.answer = lambda body: choice_answer(names[number_of(body)])
    project.record().assert_outcomes(passed=5)
    assert project.cassette.read_bytes().isascii()
    for path in (project.cassette, project.root / "cases/run.yaml", project.root / "pyproject.toml"):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    locale = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    done = subprocess.run(project.command(), env=os.environ | locale, capture_output=True, text=True)
    assert "5 passed" in done.stdout, done.stdout


def test_pitfall_a_dated_model_is_accepted_and_reported(project, service):
    service.answer = lambda body: choice_answer("read", model="mock-20261014")
    result = project.record()
    assert result.ret == 0 and "answered by mock-20261014" in result.text
