"""With the default settings, what could leave a run green and unchecked fails it. The model is a script."""

import json
from pathlib import Path

import pytest
from findings import found
from recording_project import TOOLS, Project, number_of
from scripted_chat import calling, completion, saying
from support import choice_answer

from pytest_jev import evaluate
from pytest_jev.settings.load import load_settings
from pytest_jev.settings.targets import target_of

EDITED = TOOLS | {"search": "Search, and whatever else."}


def reading(body):
    message = saying("Done.") if body["messages"][-1]["role"] == "tool" else calling(("read", {"path": "a"}))
    return completion(message) | {"model": body["model"]}


class Defaults(Project):
    def configure(self, top="", **router):
        keys = {"kind": "chat", "key_env": None, "usd_per_million_output": 1}
        super().configure(f'require_baseline = true\ncassette_requests = "digest"\n{top}', **keys | router)

    def tools(self, instructions=None, **read):
        entries = [{"name": name, "description": text} for name, text in TOOLS.items()]
        served = {"instructions": instructions} if instructions else {}
        self.write("cases/catalogs/tools.json", {"tools": [entries[0] | read, *entries[1:]], **served})

    def label(self, **keys):
        self.cases([{"id": f"c{n}", "user": f"request {n}", **keys} for n in range(4)])

    @property
    def baseline(self):
        path = self.root / "cassettes/baseline.json"
        return path.read_text() if path.exists() else None


@pytest.fixture
def chat(project, pytester, service, capsys):
    service.answer = reading
    return Defaults(pytester, service, capsys)


def test_a_chat_table_has_a_named_models_defaults(chat):
    chat.configure("routers.named = {model = 'openai:gpt-x'}")
    for name in ("mock", "named"):
        target = target_of(load_settings(), name)
        assert (target.deadline_ms, target.sends_runs, target.confirms_flips) == (None, True, True)
        assert target.tables[0].sends_server_instructions()


def test_a_deadline_that_the_user_sets_in_a_chat_table_holds(chat):
    chat.configure(deadline_ms=700)
    assert target_of(load_settings()).deadline_ms == 700


def test_an_edit_to_server_instructions_that_are_not_sent_fails_until_it_is_accepted(chat):
    chat.configure(server_instructions=False)
    chat.tools("Read first.")
    assert chat.record("--routing-accept").ret == 0
    chat.tools("Never read.")
    assert chat.run().ret == 1 and [each.rule for each in evaluate().regression.breaches] == ["untested"]
    assert chat.run("--routing-accept").ret == chat.run().ret == 0


def test_an_edit_that_jev_never_reads_passes_without_a_warning(project):
    project.record("--routing-accept")
    Defaults.tools(project, "Never read.", parameters={"properties": {"path": {"type": "string"}}})
    result = project.run()
    assert result.ret == 0 and "changed: " in result.text and "warning" not in result.text


def test_a_truncated_prompt_is_not_measured_and_cannot_be_accepted(chat):
    chat.tools(description="Reads a file. " * 2000)
    chat.service.answer = lambda body: completion(calling(("read", {})), prompt_tokens=2048)
    result = chat.record("--routing-accept")
    assert (result.ret, chat.baseline) == (1, None)
    assert "NOT MEASURED" in result.text and "OLLAMA_CONTEXT_LENGTH" in result.text

    chat.service.answer = lambda body: completion(calling(("read", {})), prompt_tokens=7000)
    assert chat.record("--routing-accept", mode="all").ret == 0


def test_mixed_model_versions_fail_until_all_is_recorded_again(chat):
    assert chat.record("--routing-accept").ret == 0
    chat.service.answer = lambda body: reading(body) | {"model": "mock-2"}
    chat.cases(5)
    result = chat.record()
    assert result.ret == 1 and "--routing-record=all" in result.text and "--routing-accept" not in result.text
    assert [gate.name for gate in evaluate().gates if gate.verdict == "fail"] == ["models"]
    assert chat.record(mode="all").ret == 0


def test_the_sample_cases_of_init_are_left_out_once_there_are_others(command):
    command("init")
    assert len(evaluate().steps) > 1
    Path("cases/own.yaml").write_text("cases: [{user: Hello, expect: [], tools: [read]}]")
    results = evaluate()
    assert [step.id for step in results.steps] == ["own::1"] and results.skipped


def test_try_exits_1_where_only_a_threshold_would_fail(project, service):
    def answer(body):
        return choice_answer("search" if "whatever" in json.dumps(body) and number_of(body) == 0 else "read")

    service.answer = answer
    project.cases(20, sample=True)
    project.write("new.json", [{"name": name, "description": text} for name, text in EDITED.items()])
    project.record()
    assert project.cli("try", "new.json")[0] == 0
    project.configure('gates = [{metric = "top1", min = 1, interval = "none"}]')
    status, said = project.cli("try", "new.json")
    assert status == 1 and "top1" in said


@pytest.mark.parametrize("arguments", [["explain", "run::c0"], ["try", "cases/catalogs/tools.json"]])
def test_a_command_says_once_that_it_does_not_see_a_fixtures_rules(project, arguments):
    project.record()
    project.record("--routing-router=local")
    settings = project.root / "pyproject.toml"
    settings.write_text(settings.read_text().replace('router = "mock"', 'router = ["mock", "local"]'))
    project.write("conftest.py", "def routing_equivalence(): ...")
    status, said = project.cli(*arguments)
    assert status == 0 and sum(bool(found(line, "fixture-rules")) for line in said.splitlines()) == 1


def test_labels_that_a_renamed_parameter_leaves_unmeetable_are_named_and_never_accepted(chat):
    chat.tools(parameters={"type": "object", "properties": {"path": {"type": "string"}}})
    chat.label(expect=[{"tool": "read", "args": {"path": "a"}}])
    assert chat.record("--routing-accept").ret == 0
    accepted = chat.baseline
    chat.asked()
    chat.tools(parameters={"type": "object", "properties": {"file": {"type": "string"}}})
    for result in (chat.run(), chat.record("--routing-accept")):
        assert result.ret == 2 and "accept it with" not in result.text
        assert all(f"in run::c{n}, `args` names 'path'" in result.text for n in range(4))
    assert (chat.baseline, chat.asked()) == (accepted, [])


@pytest.mark.parametrize("sample", [False, True], ids=["written", "sample"])
def test_a_forbidden_call_is_blamed_on_its_own_tool_and_is_no_lost_hit(chat, sample):
    """Six cases expect `write`, and still hit. Eight forbid it and `search`, and now call one of them."""

    def answer(body):
        number, is_edited = number_of(body), "whatever" in json.dumps(body)
        if body["messages"][-1]["role"] == "tool" or (number >= 6 and not is_edited):
            return completion(saying("Done."))
        return completion(calling(("write" if number < 8 else "search", {})))

    chat.service.answer = answer
    labels = [{"expect": "write"}] * 6 + [{"forbid": ["search", "write"]}] * 8
    chat.cases([{"user": f"request {n}", **label} for n, label in enumerate(labels)], sample=sample)
    assert chat.record("--routing-accept").ret == 0
    chat.catalog(EDITED | {"write": "Write anything."})
    result = chat.record("--routing-report=out.md", "--routing-report=out.html")
    tools = [(each.name, each.is_forbidden, each.lost) for each in evaluate().regression.tools]
    assert result.ret == 1 and tools == [("search", True, 6), ("write", True, 2)]
    accepting = chat.run("--routing-accept").text
    for text in (result.text, accepting, Path("out.md").read_text(), Path("out.html").read_text()):
        assert "write lost" not in text and "search lost" not in text
    for text in (result.text, accepting):
        assert "search is now called on 6 steps where it is forbidden" in text
        assert "write is now called on 2 steps where it is forbidden" in text


def test_a_replaced_models_cassettes_are_pruned_once_its_baseline_is_gone(chat, monkeypatch):
    def use(model):
        chat.write("pyproject.toml", f'[tool.jev-routing]\nrouter = "ollama:{model}"')

    def folders():
        assert chat.cli("prune")[0] == 0
        return sorted(path.name for path in Path("cassettes").iterdir() if path.is_dir())

    monkeypatch.setenv("OLLAMA_HOST", chat.service.url)
    use("large")
    assert chat.record("--routing-accept").ret == 0
    use("small")
    assert chat.record().ret == 0 and folders() == ["ollama-large", "ollama-small"]
    assert chat.run("--routing-accept").ret == 0 and folders() == ["ollama-small"]
    assert chat.run().ret == 0
