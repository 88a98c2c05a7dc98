"""What goes stale, how it is explained, and what `prune` drops."""

import json

import pytest
from recording_project import TOOLS
from support import choice_answer

from pytest_jev.catalogs.catalog_files import load_catalog


def cases(*texts):
    return [{"id": f"c{n}", "user": text, "expect": ["read"]} for n, text in enumerate(texts)]


def test_each_cause_is_named_once_with_the_cost_and_the_command(project, service):
    project.record()
    assert project.cli("status") == (0, "router mock, state default, 4 steps: 4 fresh, 0 stale, 0 missing\n")
    lean = "[tool.jev-routing.states.default]\ninstructions = 'Be brief.'"
    changes = [
        (TOOLS | {"fetch": "Fetch a page."}, {}, "tool fetch added"),
        ({"read": TOOLS["read"], "write": TOOLS["write"]}, {}, "tool search removed"),
        ({name: TOOLS[name] for name in ("search", "read", "write")}, {}, "tools reordered: search moved"),
        (TOOLS | {"write": "Write a new file."}, {}, 'tool write reworded: +"new"'),
        (TOOLS | {"write": "Write a  file."}, {}, "tool write reworded: only white space"),
        (TOOLS, {"model": "mock-2"}, "the model changed: mock -> mock-2"),
        (TOOLS, {"question": "Which tool should the agent call now?"}, 'changed: "next?" -> "now?"'),
        (TOOLS, {"url": f"{service.url}/v2"}, f"-> {service.url}/v2"),
        (TOOLS, {"tables": lean}, "the state changed: instructions"),
    ]
    for tools, settings, cause in changes:
        project.catalog(tools)
        project.configure(**settings)
        status, text = project.cli("status")
        assert status == 1 and "0 fresh, 4 stale" in text and len(text.splitlines()) == 4
        assert f"{cause} (4 steps)" in text
        assert "(estimated cost under $0.0001): pytest -m routing --routing-record=stale" in text
    assert project.asked() == [0, 1, 2, 3]


def test_exactly_the_affected_steps_go_stale_and_are_asked_again(project):
    own_tools = [{"name": "read", "description": "Reads."}, {"name": "write"}]
    project.cases([{"user": "request 9", "expect": ["read"], "tools": own_tools}], file="other")
    project.record()
    project.asked()
    project.cases(cases("request 0", "request 1, please", "request 2", "request 3"))
    result = project.run()
    result.assert_outcomes(passed=4, failed=1)
    assert "the state changed: latest_message (run::c1)" in result.text
    project.record()
    assert project.asked() == [1]
    project.catalog(dict(reversed(TOOLS.items())))
    project.run().assert_outcomes(passed=1, failed=4)
    project.record("-k", "c2")
    assert project.asked() == [2]
    project.record().assert_outcomes(passed=5)
    assert project.asked() == [0, 1, 3] and len(project.stored()) == 4


def test_the_summary_does_not_repeat_a_cause_for_every_test(project):
    project.cases(40)
    project.record(concurrency=8)
    project.catalog(TOOLS | {"fetch": ""})
    result = project.run()
    result.assert_outcomes(failed=40)
    assert "tool fetch added (40 steps)" in result.text and result.text.count("tool fetch added") < 10


def test_new_ids_labels_and_scoring_settings_cost_nothing(project):
    project.record()
    project.asked()
    project.cases([{"user": f"request {n}", "expect": ["write"]} for n in (3, 2, 1, 0)])
    project.configure(top="deadline_ms = 9000", timeout_s=5, key_env="OTHER_KEY")
    project.record().assert_outcomes(xfailed=4)
    assert project.asked() == []


def test_steps_that_send_the_same_bytes_keep_their_own_answers(project, service):
    project.cases(cases("request 0", "request 0"))
    picks = ["write", "read"]
    service.answer = lambda body: choice_answer(picks.pop())
    project.record()
    assert project.steps("choice") == ["read", "write"]


def test_a_chat_routers_causes_are_named_too(project, service):
    service.answer = lambda body: {"choices": [{"message": {"content": "Done."}}]}
    project.configure(kind="chat", usd_per_million_input=None, prompt="Pick a tool.")
    assert "cost of 4 of the answers is unknown" in project.record().text
    project.configure(kind="chat", usd_per_million_input=None, prompt="Pick one tool.")
    project.catalog(TOOLS | {"write": "Write a new file."})
    text = project.cli("status")[1]
    assert 'reworded: +"new"' in text and '"a" -> "one"' in text and "estimated cost unknown" in text


def test_requests_that_would_be_refused_are_named_and_not_sent(project):
    def offered(count):
        return [{"name": "read"}, *({"name": f"tool{n}"} for n in range(count - 1))]

    steps = cases("request 0", "request 1", "request 2 " + "word " * 60_000)
    steps[0]["tools"], steps[1]["tools"] = offered(254), offered(255)
    project.cases(steps)
    # The limit on tokens is Jev's own.
    project.configure(model="jev-mock")
    assert "the service would refuse 2 requests" in project.cli("status")[1]
    result = project.record()
    result.assert_outcomes(passed=1, failed=2)
    lines = [
        "*not sending 2 steps*",
        "*run::c1: it has 256 options*",
        "*run::c2: it has about*",
        "*recording 1*",
    ]
    result.stdout.fnmatch_lines(lines)
    assert project.asked() == [0]


def test_a_label_that_left_the_catalog_points_to_renames(project, service):
    project.catalog({"open": "Open a file.", "write": ""})
    service.answer = lambda body: choice_answer("open")
    result = project.record()
    result.assert_outcomes(failed=4)
    assert '"read" = "NEW_NAME" under [tool.jev-routing.renames]' in result.text
    project.configure(tables='[tool.jev-routing.renames]\nread = "open"')
    project.run().assert_outcomes(passed=4)


def test_a_release_of_the_github_server(project, service, shared_data):
    old, new = (shared_data / f"logs/catalogs/github-mcp-v0.{n}.0.json" for n in (17, 20))
    assert "get_issue" in load_catalog(old) and "get_issue" not in load_catalog(new)
    project.cases([{"user": "request 0: show issue 7", "expect": ["get_issue"]}])
    project.write("cases/catalogs/tools.json", old.read_text(encoding="utf-8"))
    service.answer = lambda body: choice_answer("get_issue")
    project.record().assert_outcomes(passed=1)
    project.write("cases/catalogs/tools.json", new.read_text(encoding="utf-8"))
    status, text = project.cli("status")
    assert status == 1 and "17 tools removed" in text and "8 tools added" in text and "renames" in text
    assert "get_issue" in project.cli("catalog", "diff", str(old), str(new))[1]
    project.configure(tables='[tool.jev-routing.renames]\nget_issue = "issue_read"')
    service.answer = lambda body: choice_answer("issue_read")
    project.record().assert_outcomes(passed=1)


def test_only_prune_drops_the_recordings_of_deleted_steps(project):
    project.cases(2, file="gone")
    project.record()
    (project.root / "cases/gone.yaml").unlink()
    project.cases(cases("request 0", "request 7"))
    project.record()
    assert len(project.stored()) == 4
    others = [
        "cassettes/mock/default/theirs.json",
        "cassettes/vcr/test_x.json",
        "cassettes/mock/old/run.json",
    ]
    for name in others:
        project.write(name, {"version": 1, "interactions": []})
    status, text = project.cli("prune")
    assert status == 0 and "dropped 4 recordings" in text and text.count("left alone") == 2
    assert [each["step"] for each in project.stored()] == ["c0", "c1"]
    assert not project.cassette.with_name("gone.json").exists()
    assert all(json.loads((project.root / name).read_text()) for name in others)
    project.run().assert_outcomes(passed=2)


@pytest.mark.parametrize("cases_text", [None, "cases: [oops"])
def test_prune_drops_nothing_when_the_suite_cannot_be_read(project, cases_text):
    project.record()
    (project.root / "cases/run.yaml").unlink()
    if cases_text:
        project.write("cases/run.yaml", cases_text)
    assert project.cli("prune")[0] == 2
    assert len(project.stored()) == 4
