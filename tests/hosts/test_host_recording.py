"""A host as a suite's router, on a fake program: recording, replay, staleness, retries and the budget."""

import json

import pytest
from fake_hosts import call, only
from findings import found
from recording_project import Project

TOOLS = {"find_order": "Find an order.", "refund": "Pay an order back.", "delete": "Delete an account."}
REFUND = {"id": "refund", "user": "Refund A1.", "expect": [{"tool": "refund", "args": {"order": "A1"}}]}
THANKS = {"id": "thanks", "user": "Thanks.", "expect": []}
PLAYS = {"Refund A1.": [call("refund", order="A1") | {"if_described": "Pay an order"}]}


class HostProject(Project):
    def __init__(self, pytester, host, capsys):
        self.root, self.host = pytester.path, host
        self.cassette = self.root / f"cassettes/{host.name}-m/default/run.json"
        self._pytester, self._capsys = pytester, capsys
        self.configure()
        self.catalog(TOOLS)
        self.cases([REFUND, THANKS])
        host.play(PLAYS)

    def configure(self, top="", **keys):
        keys = {"command": self.host.command, "usd_per_million_input": 10, "usd_per_million_output": 0} | keys
        table = "".join(f"{name} = {json.dumps(value)}\n" for name, value in keys.items())
        router = f'"{self.host.name}:m"'
        self.write("jev-routing.toml", f"router = {router}\n{top}\n[routers.{router}]\n{table}")

    def accept(self):
        assert self.record("--routing-accept").ret == 0
        self.host.take_requests()


@pytest.fixture
def project(pytester, host, capsys, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    return HostProject(pytester, host, capsys)


def test_a_recording_replays_without_the_host(project, host):
    project.write("skills/report/SKILL.md", "---\nname: report\ndescription: Write it.\n---\nThe body.")
    catalogs = 'catalogs.shop = ["cases/catalogs/tools.json", "skills"]'
    project.configure(catalogs)
    cases = [
        REFUND,
        THANKS | {"repeat": 2},
        {"id": "skill", "user": "Report.", "expect": ["report"]},
        REFUND | {"id": "lookup", "user": "Refund Kim.", "lookups": {"find_order": "A1"}},
        {"id": "forbid", "user": "Tidy up.", "forbid": ["delete"]},
        {"id": "only", "user": "Just find it.", "expect": ["find_order"], "only": True},
    ]
    project.write("cases/run.yaml", {"version": 1, "catalog": "shop", "context": "Be kind.", "cases": cases})
    plays = {
        "Report.": [{"skill": "report"}],
        "Refund Kim.": [{"shell": "ls"}, call("find_order"), call("refund", order="$RESULT")],
        "Tidy up.": [call("find_order"), call("delete")],
        "Just find it.": [call("find_order"), call("refund")],
    }
    host.play(PLAYS | plays)
    project.record(concurrency=4)
    assert len(host.runs) == len(project.ledger()) == 7
    assert {run["context"] for run in host.runs} == {"Be kind."}
    assert "The body." not in host.runs[0]["skills"]["report"]

    project.configure(catalogs, command="/no/such/host")
    steps = project.results()["steps"]
    assert [step["hit"] for step in steps] == [True, True, True, True, False, False]
    assert steps[3]["cost_usd"] == pytest.approx(0.03)


@only("claude-code")
def test_staleness_names_what_changed(project, host):
    project.accept()
    tools = [{"name": name, "description": text} for name, text in TOOLS.items()]
    edits = {
        "Find an invoice": {"tools": [tools[0] | {"description": "Find an invoice."}, *tools[1:]]},
        "server instructions": {"tools": tools, "instructions": "Be brief."},
        "the server of find_order": {"tools": [tools[0] | {"server": "crm"}, *tools[1:]]},
    }
    for cause, catalog in edits.items():
        project.write("cases/catalogs/tools.json", catalog)
        result = project.run()
        assert result.ret != 0
        assert cause.split()[-1] in result.text and "the request changed" not in result.text, result.text
    project.catalog(TOOLS)
    for part, edit in {"request": {"user": "Refund B2."}, "lookups": {"lookups": ["find_order"]}}.items():
        project.cases([REFUND | edit, THANKS])
        assert f"changed: {part}" in project.run().text
    assert host.runs == []


@only("claude-code")
def test_a_new_label_is_graded_on_the_old_recording(project):
    project.accept()
    project.cases([REFUND | {"expect": [{"tool": "refund", "args": {"order": "B2"}}]}, THANKS])
    assert project.steps("hit") == [False, True]


@pytest.mark.parametrize(
    "failure", [{"error": "You've hit your usage limit."}, {"print": '{"type": "new", "tool": "refund"}'}]
)
def test_a_failure_is_not_stored_and_the_recording_resumes(project, host, failure):
    host.play(PLAYS | {"Thanks.": [failure]})
    assert project.record().ret != 0
    assert [entry["step"] for entry in project.stored()] == ["refund"]
    host.take_requests()
    host.play(PLAYS)
    assert project.record("--routing-accept").ret == 0
    assert host.take_requests() == ["Thanks."]


@only("claude-code")
def test_a_missing_program_stops_the_recording(project):
    project.configure(command="bin/claude")
    result = project.record()
    assert result.ret != 0 and "cannot find the program bin/claude" in result.text
    assert project.stored() == project.ledger() == []


@only("claude-code")
def test_the_budget_counts_the_cost_that_the_host_states(project, host):
    settings = f'router = "m"\n[routers.m]\nmodel = "claude-code:sonnet"\ncommand = "{host.command}"'
    project.write("jev-routing.toml", settings)
    host.play(PLAYS, cost=0.6)
    result = project.record(concurrency=4)
    assert result.ret != 0 and "budget" in result.text
    assert not found(result.text, "price-assumed")
    assert [entry["cost_usd"] for entry in project.ledger()] == [0.6]
    assert len(host.runs) == 1

    project.write("jev-routing.toml", f"{settings}\nusd_per_million_input = 0")
    assert project.record("--routing-budget=0.01", "--routing-accept").ret == 0
    assert [entry["cost_usd"] for entry in project.ledger()] == [0.6, 0]


@only("claude-code")
@pytest.mark.parametrize("version", ["1.2.3", "2.0.0"])
def test_a_break_is_retried_against_the_old_catalog(project, host, version):
    project.cases([REFUND])
    project.accept()
    project.catalog(TOOLS | {"refund": "Does things."})
    host.play(PLAYS, version=version)
    assert project.record().ret == 1
    offered = [run["tools"]["tools"][1]["description"] for run in host.runs]
    assert offered.count(TOOLS["refund"]) == 8
    assert project.steps("verdict")[0]["kind"] == "broken"


@only("claude-code")
def test_a_break_that_a_new_release_of_the_host_causes_is_not_taken_for_noise(project, host):
    project.cases([REFUND])
    project.accept()
    project.catalog(TOOLS | {"delete": "Remove an account."})
    host.play({}, version="2.0.0")
    assert project.record().ret == 1
    assert project.steps("verdict")[0]["kind"] == "broken"


def test_a_new_release_of_the_host_stales_nothing_and_is_named(project, host):
    project.accept()
    assert not found(project.run().text, "host-version-changed")
    host.play(PLAYS, version="2.0.0")
    project.cases([REFUND, THANKS, THANKS | {"id": "bye", "user": "Bye."}])
    result = project.record()
    assert result.ret == 0, result.text
    assert host.take_requests() == ["Bye."]
    said = found(result.text, "host-version-changed")
    assert (said["now"], said["before"]) == (f"{host.name} 2.0.0", f"{host.name} 1.2.3")
    assert project.run("--routing-accept").ret == 0


@only("claude-code")
def test_an_edit_to_an_agents_instructions_is_tested(project, host):
    project.write("cases/run.yaml", {"version": 1, "catalog": "tools", "agent": "a", "cases": [THANKS]})
    for text in ("Be kind.", "Be brief."):
        project.write("prompt.md", text)
        project.configure('agents.a.instructions = "prompt.md"')
        result = project.record(*["--routing-accept"] * (text == "Be kind."))
        assert result.ret == 0 and "not tested" not in result.text, result.text
    assert [run["context"] for run in host.runs] == ["Be kind.", "Be brief."]


@only("claude-code")
def test_a_step_with_earlier_turns_is_refused(project, host):
    steps = [{"user": "Refund A1.", "calls": [{"tool": "refund", "result": "ok"}]}, {"text": "Done."}]
    project.write("cases/run.yaml", {"version": 1, "catalog": "tools", "steps": steps})
    result = project.record("--routing-accept")
    assert result.ret != 0 and "only be asked the first request" in result.text
    assert host.take_requests() == ["Refund A1."]


@only("claude-code")
def test_a_test_in_python_asks_a_host(project, host):
    project.accept()
    project.write(
        "test_refunds.py",
        "def test_values(routing):\n"
        "    answer = routing.ask('Refund Kim.', lookups={'find_order': 'B2'})\n"
        "    assert (answer.calls[1].args, answer.text) == ({'order': 'B2'}, 'Done.')\n"
        "def test_functions(routing):\n"
        "    routing.ask('Refund Kim.', lookups={'find_order': lambda args: 'B2'})\n",
    )
    host.play(PLAYS | {"Refund Kim.": [call("find_order"), call("refund", order="$RESULT")]})
    result = project.record("-rA")
    assert "PASSED test_refunds.py::test_values" in result.text, result.text
    assert "FAILED test_refunds.py::test_functions" in result.text
    assert "give `lookups` values, not functions" in result.text
