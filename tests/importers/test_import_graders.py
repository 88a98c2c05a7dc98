"""Cases with graders: `claude plugin eval`, Vally and pydantic-evals."""

import pytest

from pytest_jev.base.run import Expectation

CALL_OF = r"""'"skill"\s*:\s*"(?:[\w-]+:)?{}"'"""


@pytest.fixture
def skills(project):
    for name in ("trips", "trips-abroad", "costs"):
        project.write(f"skills/{name}/SKILL.md", f"---\nname: {name}\ndescription: Does {name}.\n---\n")


def write_case(project, name, *graders):
    project.write(f"evals/{name}/prompt.md", f"---\r\nruns: 3\r\n---\r\n\r\nPlease do {name}.\r\n")
    project.write(f"evals/{name}/fixtures/data.json", {"not": "a test"})
    for number, grader in enumerate(graders):
        project.write(f"evals/{name}/graders/{number}.md", f"---\n{grader}\n---\nWhy it matters.\n")


def skill(pattern, more=""):
    return f"type: tool_used\ntool: Skill\ninput_match: {pattern}\n{more}"


@pytest.mark.parametrize(
    ("graders", "label"),
    [
        ([skill(CALL_OF.format("trips")), "type: llm"], "trips"),
        ([skill("trips"), "type: tool_used\ntool: Bash\nmin: 0\nmax: 0"], "trips"),
        ([skill("""'"skill":"travel:trips"'""")], "trips"),
        ([skill("'costs|abroad'")], "costs|trips-abroad"),
        ([skill(CALL_OF.format("costs"), "min: 0\nmax: 0")], "!costs"),
        (["type: tool_used\ntool: Skill\nmin: 0\nmax: 0"], "!costs !trips !trips-abroad"),
        (
            [
                "type: tool_order\nbefore: {tool: Skill, input_match: trips}\n"
                "after: {tool: Skill, input_match: costs}"
            ],
            "trips+costs",
        ),
    ],
    ids=range(7),
)
def test_a_plugins_case_gives_its_label(project, skills, graders, label):
    write_case(project, "one", *graders)
    project.run("evals")
    assert (project.labels(), project.steps()[0].user, project.err) == ([label], "Please do one.", "")


def test_each_case_of_a_plugin_is_accounted_for(project, skills):
    write_case(project, "gone", skill(CALL_OF.format("old-skill")))
    write_case(project, "judged", "type: llm")
    case = {
        "execution": {"prompt": "Plan"},
        "graders": [{"type": "tool_used", "tool": "Skill", "input_match": "costs"}],
    }
    project.write("evals/whole/case.yaml", case)
    project.run("evals", "--catalog", "skills")
    assert project.labels() == ["costs"]
    assert project.found("outside-catalog")["tools"] == "old-skill (1)"
    assert "judged" in project.found("left-out")["problem"]


def test_skill_invocations_are_read(project, skills):
    grader = {"type": "skill-invocation", "config": {"required": ["trips"], "disallowed": ["costs"]}}
    project.imported("eval.yaml", {"stimuli": [{"name": "a", "prompt": "Plan", "graders": [grader]}]})
    assert project.labels() == ["trips !costs"]


@pytest.mark.parametrize(
    ("evaluator", "label", "in_order", "only"),
    [
        ({"ToolCorrectness": ["find", "find"]}, "find+find", False, True),
        ({"ToolCorrectness": {"expected_tools": ["find"], "allow_extra": True}}, "find", False, False),
        ({"ToolCorrectness": []}, "none", False, False),
        ({"TrajectoryMatch": ["find", "book"]}, "find+book", True, False),
        (
            {"TrajectoryMatch": {"expected_trajectory": ["find", "book"], "order": "exact"}},
            "find+book",
            True,
            True,
        ),
        ({"MaxToolCalls": 0}, "none", False, False),
    ],
    ids=range(6),
)
def test_an_evaluator_gives_its_label(project, labels_of, evaluator, label, in_order, only):
    cases = [
        {"name": "a", "inputs": "Go", "evaluators": [evaluator, "EqualsExpected"]},
        {"name": "b", "inputs": {"text": "Pay"}, "evaluators": [{"ToolCorrectness": ["pay"]}]},
    ]
    assert labels_of({"cases": cases, "evaluators": []}) == [label, "pay"]
    assert (project.steps()[0].in_order, project.steps()[0].only) == (in_order, only)
    assert project.found("unread-assertions")["kinds"] == "EqualsExpected (1)"


def test_a_datasets_own_evaluators_judge_each_case(project, labels_of):
    arguments = {"ArgumentCorrectness": {"tool_name": "find", "expected_arguments": {"city": "Oslo"}}}
    cases = [{"inputs": "Oslo", "evaluators": [arguments]}, {"inputs": "Rome", "evaluators": []}]
    assert labels_of({"cases": cases, "evaluators": [{"ToolCorrectness": ["find"]}]}) == ["find", "find"]
    assert project.steps()[0].expectations == (Expectation("find", {"city": "Oslo"}),)
