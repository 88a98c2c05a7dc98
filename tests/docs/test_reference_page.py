"""The reference pages against the code that they describe."""

import re
from dataclasses import fields
from pathlib import Path

import pytest

import pytest_jev
from pytest_jev.grading.outcomes import Results
from pytest_jev.settings import tables
from pytest_jev.suite import case_files as cases

DOCS = Path(__file__).parents[2] / "docs"
CASE_SHAPES = (cases.CaseFileShape, cases.StepShape, cases.CallShape, cases.HealthShape)
NAMES = {
    ("files", "Case files"): [key for shape in CASE_SHAPES for key in shape.__annotations__],
    ("files", "The results file"): [field.name for field in fields(Results)],
    ("settings", "Settings"): tables.MainTable.model_fields,
    ("settings", "States"): tables.StateTable.model_fields,
    ("settings", "Equivalence rules"): tables.RuleTable.model_fields,
    ("settings", "Gates"): tables.GateTable.model_fields,
    ("python-api", "Python API"): pytest_jev.__all__,
}


def reference(page):
    return (DOCS / "reference" / f"{page}.md").read_text("utf-8")


def yaml_blocks(text):
    return re.findall(r"(?ms)^```yaml\n(.*?)^```", text)


@pytest.mark.parametrize(("page", "heading"), NAMES)
def test_every_key_and_name_is_described(page, heading):
    section = reference(page).split(f"# {heading}\n")[1].split("\n## ")[0]
    assert set(NAMES[page, heading]) <= set(re.findall(r"`(\w+)`", section))


def test_every_option_is_described(pytestconfig):
    options = {name.replace("_", "-") for name in vars(pytestconfig.option) if name.startswith("routing_")}
    assert options == set(re.findall(r"`--(routing-\w+)", reference("settings")))


def test_the_case_files_shown_are_read(save):
    shown = yaml_blocks(reference("files"))
    assert [len(pytest_jev.load_cases(save("a.yaml", text)).steps) for text in shown] == [2, 2]
