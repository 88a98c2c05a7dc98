"""The wording of findings, which other tests ask for only by code."""

import ast
import re
from functools import cache
from pathlib import Path
from string import Formatter

import pytest
from findings import found

import pytest_jev
from pytest_jev.base import findings
from pytest_jev.base.findings import WORDING, Finding, finding


def places_in(code):
    return {name for _, name, _, _ in Formatter().parse(WORDING[code][1]) if name is not None}


@cache
def source_nodes():
    """Every node of the source, but for the table's own module."""
    paths = set(Path(pytest_jev.__file__).parent.rglob("*.py")) - {Path(findings.__file__)}
    texts = {path: path.read_text(encoding="utf-8") for path in sorted(paths)}
    trees = {path: ast.parse(text) for path, text in texts.items() if "finding" in text}
    return [(path.name, node) for path, tree in trees.items() for node in ast.walk(tree)]


def calls_with_a_literal_code():
    for file, node in source_nodes():
        is_call = isinstance(node, ast.Call) and getattr(node.func, "id", None) == "finding"
        if is_call and isinstance(node.args[0], ast.Constant):
            yield f"{file}:{node.lineno}", node.args[0].value, {each.arg for each in node.keywords}


@pytest.mark.parametrize("code", WORDING)
def test_a_finding_is_one_line_from_which_its_values_can_be_read(code):
    # A user's braces are text, and no place to fill.
    values = {name: f"<{{{name}}}>" for name in places_in(code)}
    line = str(finding(code, **values))
    assert re.fullmatch(r"[a-z]+(-[a-z]+)*", code) and all(map(str.isidentifier, values))
    assert re.fullmatch(r"(note|warning): \S+( \S+)*", line) and not line.endswith(".")
    assert all(value in line for value in values.values()) and found(line, code)


def test_no_two_findings_have_the_same_code_or_words():
    tree = ast.parse(Path(findings.__file__).read_text(encoding="utf-8"))
    table = next(node for node in ast.walk(tree) if isinstance(node, ast.Dict))
    assert len(table.keys) == len(WORDING)
    with_words = [words for _, words in WORDING.values() if not re.fullmatch(r"\{\w+\}", words)]
    assert len(set(with_words)) == len(with_words)


def test_the_source_makes_only_known_findings_and_fills_each_place():
    calls = list(calls_with_a_literal_code())
    assert len(calls) > 20
    assert [(place, code) for place, code, _ in calls if code not in WORDING] == []
    # None stands for values that are given with **.
    assert [(at, code) for at, code, names in calls if None not in names and names != places_in(code)] == []


def test_the_source_uses_every_code():
    literals = {node.value for _, node in source_nodes() if isinstance(node, ast.Constant)}
    assert sorted(WORDING.keys() - literals) == []


def test_every_finding_has_words_of_its_own():
    """Otherwise `found` would see it in any output."""
    assert [code for code in WORDING if found("PASS  no regression since the baseline", code)] == []


def test_a_finding_names_the_routers_that_it_is_about():
    said = Finding("no-description", {"names": "refund"}, about="jev")
    assert str(said) == "warning: jev: these have no description, so a router sees only the name: refund"
    assert found(str(said), "no-description") == {"code": "no-description", "names": "refund"}
