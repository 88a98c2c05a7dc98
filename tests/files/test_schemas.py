import json
from pathlib import Path

import pytest
import schema_source
from hypothesis import given, settings
from jsonschema import Draft202012Validator
from run_strategies import runs

from pytest_jev import RoutingError, load_cases
from pytest_jev.base.strict_yaml import as_json, parse_yaml
from pytest_jev.cli.main import main
from pytest_jev.suite.case_files import dump_cases

EXAMPLE = Path(__file__).parents[2] / "examples/keyword/cases"
POINTER = "# yaml-language-server: $schema="
CASES = Draft202012Validator(json.loads((schema_source.FOLDER / "cases.json").read_text()))


def as_an_editor_reads(text):
    return as_json(parse_yaml(text, "a.yaml").data)


def check_against_their_schemas(folder):
    paths = list(folder.rglob("*.yaml"))
    for path in paths:
        text = path.read_text("utf-8")
        assert text.startswith(POINTER), path
        schema = json.loads((path.parent / text.splitlines()[0].removeprefix(POINTER)).read_text())
        assert schema["title"] == ("Catalog" if path.parent.name == "catalogs" else "Case file")
        Draft202012Validator(schema).validate(as_an_editor_reads(text))
    return len(paths)


@pytest.mark.parametrize("folder", [schema_source.FOLDER, EXAMPLE / ".schemas"], ids=["shipped", "example"])
def test_the_schemas_are_in_step_with_the_readers(folder):
    for name, schema in schema_source.schemas().items():
        Draft202012Validator.check_schema(schema)
        assert json.loads((folder / f"{name}.json").read_text()) == schema, "run tests/schema_source.py"


def test_the_example_points_to_schemas_that_it_meets():
    assert check_against_their_schemas(EXAMPLE) > 12


def test_what_init_and_import_write_points_to_schemas_that_it_meets(save):
    call = {"id": "1", "type": "function", "function": {"name": "read", "arguments": '{"n": 1}'}}
    messages = [{"role": "user", "content": "Go"}, {"role": "assistant", "tool_calls": [call]}]
    save("log.jsonl", json.dumps({"messages": messages, "tools": [{"function": {"name": "read"}}]}) + "\n")
    assert main(["init"]) == main(["import", "log.jsonl"]) == 0
    assert check_against_their_schemas(Path("cases")) == 4


@settings(max_examples=25)
@given(runs())
def test_whatever_is_written_meets_the_schema(run):
    CASES.validate(as_an_editor_reads(dump_cases(run)))


@pytest.mark.parametrize(
    ("step", "is_sound"),
    [
        ("{id: 7, user: 12, expect: read, tags: a}", True),
        ("{expected: [read]}", False),
        ("{calls: [{args: {}}]}", False),
        ("{must: maybe}", False),
        ("{chain: []}", False),
        ("{health: {read: {load: 2}}}", False),
    ],
)
def test_the_schema_and_the_reader_agree(save, step, is_sound):
    text = f"catalog: c\nsteps: [{step}]"
    try:
        is_read = bool(load_cases(save("a.yaml", text)))
    except RoutingError:
        is_read = False
    assert CASES.is_valid(as_an_editor_reads(text)) == is_read == is_sound
