"""promptfoo's tests, from a configuration with the files that it names, or from a file of tests."""

import glob
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby, product
from math import prod
from pathlib import Path
from typing import Any

from pytest_jev.base.json_values import dig
from pytest_jev.base.run import Step
from pytest_jev.base.text import MAX_SETTINGS_BYTES, listed, read_text
from pytest_jev.importers.assertions import read_assertions
from pytest_jev.importers.cells import the_one
from pytest_jev.importers.columns import Columns
from pytest_jev.importers.messages.items import is_message, read_messages
from pytest_jev.importers.messages.parts import LoggedMessage, joined
from pytest_jev.importers.opening import file_records
from pytest_jev.importers.reading import Logged, Reading
from pytest_jev.importers.records import Record, json_values
from pytest_jev.importers.rows import Row, build_runs, is_labelled
from pytest_jev.importers.skill_folders import find_own_skill
from pytest_jev.importers.values import decoded, get_first, read_name, read_object, read_objects

_FILE = "file://"
_DATA_SUFFIXES = (".yaml", ".yml", ".json", ".jsonl")
_TEXT_SUFFIXES = (".txt", ".md", ".j2")
_VARIABLE = re.compile(r"\{\{\s*(?:vars\.)?([\w.-]+)\s*(?:\|\s*(dump|trim|safe)\s*)?\}\}")
_TEMPLATE = re.compile(r"\{[{%]")
_PROMPT_IN_A_FILE = re.compile(r"\w+://.*|exec:.*|\S+\.\w+(?::\w+)?")
_MOST_COMBINATIONS = 1000
_IN_A_CELL = re.compile(
    r"([a-z0-9-]+(?::(?:tool|step|goal)-[a-z-]+)?)(?:\(([0-9]*\.?[0-9]+)\))?(?::(.*))?", re.S
)


def is_promptfoo(data: dict[str, Any]) -> bool:
    is_test = isinstance(data.get("assert"), list) and ("vars" in data or "description" in data)
    return _is_configuration(data) or is_test or any(key.startswith("__expected") for key in data)


def _is_configuration(data: dict[str, Any]) -> bool:
    if any("assert" in test and "vars" in test for test in read_objects(data.get("tests"))):
        return True
    runs_a_model = "defaultTest" in data or ("prompts" in data and data.keys() & {"providers", "targets"})
    return bool(runs_a_model and data.keys() & {"tests", "scenarios"})


def read_promptfoo(records: Iterable[Record], reading: Reading) -> Iterator[Logged]:
    files = [list(in_file) for _, in_file in groupby(records, lambda record: record.path)]
    read: set[Path] = set()
    # Configurations go first, since the other files may be theirs.
    for in_file in sorted(files, key=lambda each: not _is_configuration(each[0].data)):
        first = in_file[0]
        if first.path.resolve() in read:
            continue
        read.add(first.path.resolve())
        with reading.refusing(first.path):
            yield from _read_suite(in_file, read, reading)


def _read_suite(records: list[Record], read: set[Path], reading: Reading) -> Iterator[Logged]:
    first = records[0]
    suite = _Suite(first if _is_configuration(first.data) else replace(first, data={}), read, reading)
    unread_before = reading.choices.unread_assertions.copy()
    rows = [row for test in suite.tests(records) for row in suite.rows(test)]
    if any(isinstance(row.turns[-1], Step) and is_labelled(row.turns[-1]) for row in rows):
        owner = find_own_skill(first.path, reading)
        yield from build_runs(
            rows, reading, first.path, first.path.stem, context=suite.instructions, owner=owner
        )
    elif rows:
        kinds = listed(list(reading.choices.unread_assertions - unread_before), 8) or "none"
        reading.gap(
            replace(first, line=None, place=()),
            f"holds promptfoo tests, but no assertion on tools or skills (its assertions: {kinds}). Code "
            "is never run; add one such as tool-call-f1, trajectory:tool-used or skill-used",
        )


class _Suite:
    def __init__(self, configuration: Record, read: set[Path], reading: Reading) -> None:
        self._configuration = configuration
        self._folder = configuration.path.parent
        self._read = read
        self._reading = reading
        self._default = read_object(self._loaded(configuration.data.get("defaultTest")))
        self._prompt = self._only_prompt()
        fixed = [m for m in self._prompt if m.role == "system" and not _TEMPLATE.search(m.text)]
        self.instructions = joined(message.text for message in fixed)
        self._prompt = [message for message in self._prompt if message not in fixed]

    def _loaded(self, value: Any) -> Any:
        """What a reference to a file of data or text stands for. Any other value stays as it is."""
        if isinstance(value, dict) and read_name(value.get("$ref")).startswith("#/"):
            return dig(self._configuration.data, *value["$ref"][2:].split("/")) or value
        if not (isinstance(value, str) and value.startswith(_FILE)):
            return value
        path = self._folder / value.removeprefix(_FILE)
        if path.suffix.lower() in _DATA_SUFFIXES and path.is_file():
            return next((data for _, data, _ in json_values(path, self._reading.report)), None)
        if path.suffix.lower() in _TEXT_SUFFIXES and path.is_file():
            return read_text(path, MAX_SETTINGS_BYTES).strip()
        return value

    def _load_variable(self, value: Any) -> Any:
        """A pattern of files stands for the list of their texts."""
        if isinstance(value, list):
            loaded = map(self._load_variable, value)
            return [each for item, new in zip(value, loaded, strict=True) for each in _spread(item, new)]
        if isinstance(value, str) and value.startswith(_FILE) and glob.has_magic(value):
            names = sorted(glob.glob(value.removeprefix(_FILE), root_dir=self._folder, recursive=True))
            return [self._loaded(_FILE + name) for name in names] or value
        return self._loaded(value)

    def _only_prompt(self) -> list[LoggedMessage]:
        """The prompt's messages. There are none for several prompts, or for one that code fills in."""
        prompts = _listed(self._configuration.data.get("prompts"))
        if len(prompts) != 1 or "request" in self._reading.columns:
            return []
        written = get_first(prompts[0], "raw", "id") if isinstance(prompts[0], dict) else prompts[0]
        if isinstance(written, str) and written.startswith(_FILE) and written.endswith(".json"):
            # With its variables in it, such a file need not be JSON yet.
            path = self._folder / written.removeprefix(_FILE)
            written = read_text(path, MAX_SETTINGS_BYTES) if path.is_file() else ""
        prompt = decoded(self._loaded(written))
        if isinstance(prompt, str) and not prompt.lstrip().startswith("["):
            prompt = [{"role": "user", "content": prompt}]
        messages = list(read_messages(filter(is_message, read_objects(prompt))))
        text = joined(message.text for message in messages)
        is_usable = text and not _TEMPLATE.search(_VARIABLE.sub("", text)) and "\n---\n" not in text
        if is_usable and not _PROMPT_IN_A_FILE.fullmatch(text) and messages[-1].role == "user":
            return messages
        return []

    def tests(self, records: list[Record]) -> Iterator[Record]:
        whole = self._configuration
        if not whole.data:
            yield from map(_read_test, records)
            return
        yield from self._tests_in(whole, "tests")
        for index, item in enumerate(_listed(whole.data.get("scenarios"))):
            for scenario in _listed(self._loaded(item)):
                record = whole.inner(read_object(scenario), "scenarios", index)
                if not record.data:
                    self._reading.gap(record, "has a scenario that cannot be read; write it in the file")
                tests = list(self._tests_in(record, "tests"))
                for shared, test in product(
                    read_objects(self._loaded(record.data.get("config"))) or [{}], tests
                ):
                    yield replace(test, data=self._merged(shared, test.data))

    def _tests_in(self, holder: Record, key: str) -> Iterator[Record]:
        for index, item in enumerate(_listed(holder.data.get(key))):
            where = holder.inner(read_object(item), key, index)
            if isinstance(item, dict) and "path" not in item:
                yield where
                continue
            source = read_name(item.get("path") if isinstance(item, dict) else item).removeprefix(_FILE)
            if Path(source).suffix.lower() not in (*_DATA_SUFFIXES, ".csv") or "://" in source:
                cause = f"takes tests from {source[:100]}, which is never run or fetched; save them as YAML"
                self._reading.gap(where, cause)
                continue
            paths = [
                self._folder / name
                for name in sorted(glob.glob(source, root_dir=self._folder, recursive=True))
            ]
            if not paths:
                raise where.problem(f"takes tests from {source[:100]}, which does not exist; check the path")
            for path in paths:
                self._read.add(path.resolve())
                yield from map(
                    _read_test, file_records(path, self._reading.report, any, "name its variables")
                )

    def _merged(self, shared: dict[str, Any], test: dict[str, Any]) -> dict[str, Any]:
        merged = shared | test
        for key in ("vars", "metadata", "options"):
            merged[key] = read_object(self._loaded(shared.get(key))) | read_object(
                self._loaded(test.get(key))
            )
        inherited = [] if merged["options"].get("disableDefaultAsserts") else _listed(shared.get("assert"))
        listed_here = [self._loaded(item) for item in inherited + _listed(test.get("assert"))]
        merged["assert"] = [item for each in listed_here for item in _listed(each)]
        return merged

    def rows(self, record: Record) -> Iterator[Row]:
        test = self._merged(self._default, record.data)
        variables = {name: self._load_variable(value) for name, value in test["vars"].items()}
        variables, options = self._reading.redactor.without_named_secrets(variables), test["options"]
        prompt = self._prompt
        # A prompt that takes none of a test's variables leaves them to the provider.
        if not prompt or (variables and not any(_VARIABLE.search(message.text) for message in prompt)):
            prompt = [LoggedMessage("user", self._prompt_from(variables, record))]
        prefix, suffix = (str(options.get(key) or "") for key in ("prefix", "suffix"))
        in_prompt = _variables_in(prefix + suffix + joined(message.text for message in prompt))
        unused = variables.keys() - in_prompt - _variables_in(json.dumps(test["assert"]))
        self._reading.choices.unused_columns.update({f"vars.{name}": None for name in sorted(unused)})
        # promptfoo makes a test of each value in a list.
        lists = {name: value for name, value in variables.items() if name in in_prompt and _is_texts(value)}
        if options.get("disableVarExpansion"):
            lists = {}
        if prod(map(len, lists.values())) > _MOST_COMBINATIONS:
            raise record.problem(f"has lists that give over {_MOST_COMBINATIONS:,} tests; shorten them")
        tags = [read_name(tag) for key in ("category", "tags") for tag in _listed(test["metadata"].get(key))]
        for values in product(*lists.values()):
            chosen = variables | dict(zip(lists, values, strict=True))
            *earlier, last = _messages(prompt, chosen)
            is_from_code = any(read_name(chosen.get(name)).startswith(_FILE) for name in in_prompt)
            assertions = [_rendered(read_object(each), chosen) for each in test["assert"]]
            label = read_assertions(assertions, test.get("threshold"), self._reading)
            if last.role != "user" or not last.text or is_from_code:
                cause = "has a test whose request is empty, or is in a file that is missing or not text"
                if is_labelled(label):
                    raise record.problem(f"{cause}; write the request in the test")
                self._reading.gap(record, cause)
                continue
            request = (_filled(prefix, chosen, "") + last.text + _filled(suffix, chosen, "")).strip()
            step = replace(label, user=request)
            yield Row(record, [*earlier, step], "", last.text, tuple(dict.fromkeys(filter(None, tags))))

    def _prompt_from(self, variables: dict[str, Any], record: Record) -> str:
        """Make a prompt of the variable that is the request, after any `context`."""
        named = self._reading.columns
        cells = Columns({"vars": variables}, named).peek("request") or Columns(variables, named).peek(
            "request"
        )
        cell = the_one(cells, record, "--request-column")
        names = [cell.name.removeprefix("vars.")] if cell else list(variables)
        if len(names) > 1 or (names and not cell and "request" in named):
            raise record.problem(
                f"has the variables {listed(names, 8)}; name the request's with --request-column"
            )
        if cell and isinstance(variables.get("context"), str):
            names.insert(0, "context")
        return joined(f"{{{{{name}}}}}" for name in names)


def _variables_in(template: str) -> set[str]:
    return {found[1].partition(".")[0] for found in _VARIABLE.finditer(template)}


def _messages(prompt: list[LoggedMessage], variables: dict[str, Any]) -> list[LoggedMessage]:
    """A prompt that comes out as a JSON list of messages is those messages."""
    said = [replace(each, text=_filled(each.text, variables, missing="").strip()) for each in prompt]
    return said[:-1] + (list(read_messages(filter(is_message, read_objects(said[-1].text)))) or said[-1:])


def _listed(value: Any) -> list[Any]:
    if isinstance(value, list):
        return value
    if value is None:
        return []
    return [value]


def _spread(written: Any, loaded: Any) -> list[Any]:
    return loaded if isinstance(written, str) and isinstance(loaded, list) else [loaded]


def _is_texts(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(item, str) for item in value)


def _read_test(record: Record) -> Record:
    """A spreadsheet's row has a column for each variable, and its assertions under `__expected`."""
    row = record.data
    if row.keys() & {"vars", "assert"}:
        return record
    test: dict[str, Any] = {
        "vars": {key: cell for key, cell in row.items() if not key.startswith("__")},
        "assert": [
            _in_cell(read_name(cell)) for key, cell in row.items() if key.startswith("__expected") and cell
        ],
        "metadata": {"category": row.get("__metadata:category")},
        "options": {key: row[f"__{key}"] for key in ("prefix", "suffix") if row.get(f"__{key}")},
    }
    if re.fullmatch(r"[0-9]*\.?[0-9]+", read_name(row.get("__threshold"))):
        test["threshold"] = float(row["__threshold"])
    return replace(record, data=test)


def _in_cell(cell: str) -> dict[str, Any]:
    found = _IN_A_CELL.fullmatch(cell)
    if not found or not (found[3] or "-" in cell):
        return {"type": "equals"}
    return {"type": found[1], "threshold": float(found[2] or 1), "value": (found[3] or "").strip()}


def _rendered(value: Any, variables: dict[str, Any]) -> Any:
    if isinstance(value, dict):
        return {key: _rendered(item, variables) for key, item in value.items()}
    if isinstance(value, list):
        return [_rendered(item, variables) for item in value]
    if not isinstance(value, str):
        return value
    whole = _VARIABLE.fullmatch(value.strip())
    found = dig(variables, *whole[1].split(".")) if whole else None
    if found is None:
        return _filled(value, variables, missing=None)
    return found


def _filled(template: str, variables: dict[str, Any], missing: str | None) -> str:
    """With `missing` None, a variable that has no value stays as it is written."""

    def render(found: re.Match[str]) -> str:
        value = dig(variables, *found[1].split("."))
        if value is None:
            return found[0] if missing is None else missing
        if isinstance(value, str) and found[2] != "dump":
            return value
        return json.dumps(value, ensure_ascii=False)

    return _VARIABLE.sub(render, template)
