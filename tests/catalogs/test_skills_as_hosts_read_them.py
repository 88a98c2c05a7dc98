"""What a host shows of a skill or of a server's instructions, and what it never shows."""

import json
from pathlib import Path

import pytest
from findings import found
from scripted_chat import calling, completion
from support import Service

from pytest_jev import Catalog, State, Tool, load_cases, load_router
from pytest_jev.catalogs.skills import read_skills, read_skills_catalog


def skill(description):
    return f"---\ndescription: {description}\n---\nSteps.\n"


# What Claude Code 2.1.358 listed for each.
@pytest.mark.parametrize(
    ("text", "shown", "lost"),
    [
        (skill("Fix issue #12 quickly"), "Fix issue", "#12 quickly"),
        (skill("Fix issue # 12").replace("\n", "\r\n"), "Fix issue", "# 12"),
        (skill("'Fix issue #12, or any issue'"), "Fix issue #12, or any issue", None),
        (skill("Use when: issue #12 is open"), "Use when: issue #12 is open", None),
        ("---\nname: a\n---\n\n# The title\n\nA paragraph.", "The title", None),
        ("---\nname: a\n---\n\nLine one\nline two.", "Line one", None),
        ("word " * 30, "word " * 19 + "wo...", None),
    ],
)
def test_a_description_ends_where_the_host_ends_it(save, text, shown, lost):
    catalog = read_skills_catalog(save("a/SKILL.md", text))
    assert list(catalog) == [Tool("a", shown, kind="skill")]
    assert [each.values["lost"] for each in catalog.findings] == ([lost] if lost else [])


@pytest.mark.parametrize("value", ["true", "Yes", "on", "1", '"true"', "false", "off", "0"])
def test_each_spelling_of_disable_model_invocation(save, value):
    path = save("a/SKILL.md", skill(f"Does it.\ndisable-model-invocation: {value}"))
    assert bool(read_skills(path)) == (value in ("false", "off", "0"))


def test_snapshots_trial_outputs_and_templates_are_no_skills(save):
    for folder in ("pdf", "google-workspace", "google-workspace/iteration-1"):
        save(f"skills/{folder}/SKILL.md", skill("Today's."))
    for folder in ("pdf-workspace/skill-snapshot", "pdf-workspace/iteration-1/outputs/pdf", "pdf/assets/new"):
        save(f"skills/{folder}/SKILL.md", "---\nname: pdf\ndescription: Earlier.\n---\n")
    assert [tool.name for tool in read_skills(Path("skills"))] == ["google-workspace", "iteration-1", "pdf"]


def test_a_snapshots_trigger_set_is_not_imported(save, command):
    for folder, query in (("pdf", "Today's"), ("pdf-workspace/skill-snapshot", "Earlier")):
        save(f"skills/{folder}/SKILL.md", "---\nname: pdf\ndescription: Forms.\n---\n")
        save(f"skills/{folder}/evals/triggers.json", json.dumps([{"query": query, "should_trigger": True}]))
    assert command("init", "--from", "skills")[0] == 0
    assert [step.user for step in load_cases("cases/triggers/pdf.yaml").steps] == ["Today's"]


def test_a_skill_that_codex_hides_is_marked_and_named(save):
    for name, allowed in (("deploy", "false"), ("notes", "true")):
        save(f"skills/{name}/SKILL.md", skill("Does it."))
        save(f"skills/{name}/agents/openai.yaml", f"policy:\n  allow_implicit_invocation: {allowed}\n")
    catalog = read_skills_catalog(Path("skills"))
    assert [tool.hidden_from_codex for tool in catalog] == [True, False]
    assert found(str(*catalog.findings), "hidden-from-codex")["skill"] == "deploy"


def test_a_named_model_is_sent_no_more_than_a_host_shows(save, monkeypatch):
    tools = [Tool("skill", "s" * 1_536 + "LOST", kind="skill"), Tool("tool", "t" * 2_000)]
    catalog = Catalog(tools, instructions={"shop": "i" * 4_096 + "LOST"})
    with Service(lambda body: completion(calling(("tool", {})))) as service:
        monkeypatch.setenv("OLLAMA_HOST", service.url)
        load_router("ollama:mock")(State("Hello"), catalog)
    sent = json.dumps(service.requests)
    assert all(text in sent for text in ("s" * 1_536, "t" * 2_000, "i" * 4_096)) and "LOST" not in sent
