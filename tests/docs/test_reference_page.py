"""docs/files-and-settings.md against the code that it describes."""

import re
from dataclasses import fields
from pathlib import Path

import pytest

import pytest_jev
from pytest_jev.files import cases
from pytest_jev.model.results import Results
from pytest_jev.settings import tables

PAGE = (Path(__file__).parents[2] / "docs" / "files-and-settings.md").read_text("utf-8")
NAMES = {
    "Case files": [
        key
        for shape in (cases.CaseFileShape, cases.StepShape, cases.CallShape, cases.HealthShape)
        for key in shape.__annotations__
    ],
    "Settings": tables.MainTable.model_fields,
    "States": tables.StateTable.model_fields,
    "Equivalence rules": tables.RuleTable.model_fields,
    "Gates": tables.GateTable.model_fields,
    "The results file": [field.name for field in fields(Results)],
    "Python API": pytest_jev.__all__,
}


@pytest.mark.parametrize("heading", NAMES)
def test_every_key_and_name_is_described(heading):
    section = PAGE.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    assert set(NAMES[heading]) <= set(re.findall(r"`(\w+)[`(]", section))


def test_every_option_is_described(pytestconfig):
    options = {name.replace("_", "-") for name in vars(pytestconfig.option) if name.startswith("routing_")}
    assert options == set(re.findall(r"`--(routing-\w+)", PAGE))


def test_the_case_files_shown_are_read(save):
    shown = re.findall(r"(?ms)^```yaml\n(.*?)^```", PAGE)
    assert [len(pytest_jev.load_cases(save("a.yaml", text)).steps) for text in shown] == [2, 2]
