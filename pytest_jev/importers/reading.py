"""What the readers of all formats share during one import, and what they hand back."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pytest_jev.base.errors import FileProblems, Problem
from pytest_jev.base.findings import Finding
from pytest_jev.base.redaction import Redactor
from pytest_jev.base.run import Run
from pytest_jev.base.tools import Catalog
from pytest_jev.catalogs.tool_definitions import catalog_from, namespaced
from pytest_jev.importers.records import Record
from pytest_jev.importers.values import get_first, read_name, read_object, read_objects

_TOOL_KEYS = ("name", "description", "type", "examples", "kind", "server", "priority")
_SCHEMA_KEYS = ("parameters", "inputSchema", "input_schema", "parametersJsonSchema", "parameters_json_schema")
_GEMINI_TOOLS = {"googleSearch": "google_search", "codeExecution": "code_execution"}
_REMEMBERED_CATALOGS = 16
_LONGEST_PROMPT = 20_000
# Keeps a case file within what the loader reads.
MOST_STEPS = 5000
_MOST_REFUSALS_OF_A_FILE = 5


@dataclass(frozen=True, kw_only=True)
class Logged:
    """A run as its log tells it. Each step's `tools` are those that the log says it was offered."""

    run: Run
    path: Path
    # The folder under cases/ and the name that its file would like.
    folder: str
    name: str
    # The log's own name for the run, which `name` was made from.
    title: str = ""
    # A name that an earlier import may have given its file.
    former_name: str = ""
    # The other files that its steps come from.
    other_paths: tuple[Path, ...] = ()
    # Whether it is a test set's, and so in its author's words.
    is_written: bool = False
    # For each step, a digest of all that came before it: by these a run is known again when it has grown.
    marks: tuple[str, ...] = ()
    # The namespace of a call, by the index of its step and its own.
    namespaces: dict[tuple[int, int], str] = field(default_factory=dict)


@dataclass
class Choices:
    """How test sets were read, where they leave room. The import reports it."""

    any_of_several: int = 0
    all_of_several: int = 0
    with_arguments: int = 0
    null_as_no_tool: int = 0
    null_as_other_skill: int = 0
    taken_as_triggers: int = 0
    without_label: int = 0
    unused_columns: dict[str, None] = field(default_factory=dict)
    # By type.
    unread_assertions: Counter[str] = field(default_factory=Counter)
    saved_results: list[Path] = field(default_factory=list)


@dataclass
class Reading:
    root: Path
    redactor: Redactor
    # Our name of a table's column, to the name that the user's table has.
    columns: dict[str, str] = field(default_factory=dict)
    # Whether "all" or "any" of a row's several tools are needed. None leaves it to the row.
    several: str | None = None
    checks_arguments: bool = True
    # The catalog that wins over the logs' own.
    shipped: Catalog | None = None
    choices: Choices = field(default_factory=Choices)
    findings: dict[Finding, None] = field(default_factory=dict)
    # The files that hold a call or a label that could not be read. Nothing of them is imported.
    refusals: dict[Path, list[Problem]] = field(default_factory=dict)
    # The files that the user did not name. The import goes on without one that is refused.
    found_in_folders: set[Path] = field(default_factory=set)
    # Why a part of a file that holds neither gave no steps.
    gaps: dict[tuple[Path, str], Problem] = field(default_factory=dict)
    _catalogs: list[tuple[Any, Catalog | None]] = field(default_factory=list)

    def prompt(self, text: str, redactor: Redactor | None = None) -> str:
        """Clean a request or a system prompt. These matter more than results, so a low --clip spares them."""
        return (redactor or self.redactor).text(text, max(_LONGEST_PROMPT, self.redactor.clip))

    def report(self, found: Finding) -> None:
        self.findings[found] = None

    def refuse(self, record: Record, cause: str) -> None:
        problems = self.refusals.setdefault(record.path, [])
        if len(problems) < _MOST_REFUSALS_OF_A_FILE:
            problems.append(record.located(cause))

    @contextmanager
    def refusing(self, path: Path) -> Iterator[None]:
        """Take a fault as the refusal of this file, so that the other files are still read."""
        try:
            yield
        except FileProblems as error:
            self.refusals.setdefault(path, []).extend(error.problems)

    def gap(self, record: Record, cause: str) -> None:
        if (record.path, cause) not in self.gaps:
            self.gaps[record.path, cause] = record.located(cause)

    def catalog(self, tools: Any, record: Record) -> Catalog | None:
        """The tools that a log lists, in any provider's shape. Most logs repeat the same list."""
        if not tools:
            return None
        for known, catalog in self._catalogs:
            if known == tools:
                return catalog
        entries = _by_name(list(_tool_entries(tools)))
        where = f"{record.path}:{record.line}" if record.line else str(record.path)
        catalog = (
            catalog_from(self.redactor.definitions(list(entries.values())), "", where) if entries else None
        )
        catalog = catalog and replace(catalog, source="")
        self._catalogs = [(tools, catalog), *self._catalogs[:_REMEMBERED_CATALOGS]]
        return catalog


def _by_name(entries: list[tuple[str, dict[str, Any]]]) -> dict[str, dict[str, Any]]:
    """As in a catalog file, a name gets its namespace only where another tool has it too."""
    namespaces: dict[str, set[str]] = {}
    for namespace, entry in entries:
        namespaces.setdefault(entry["name"], set()).add(namespace)
    for namespace, entry in entries:
        if namespace and len(namespaces[entry["name"]]) > 1:
            entry["name"] = namespaced(namespace, entry["name"])
    return {entry["name"]: entry for _, entry in entries}


def _tool_entries(tools: Any, namespace: str = "") -> Iterator[tuple[str, dict[str, Any]]]:
    listed = tools if isinstance(tools, list) else read_objects(tools)
    for item in listed:
        tool = read_object(item) or {"name": item}
        members = get_first(tool, "function_declarations", "functionDeclarations", "tools")
        if members:
            yield from _tool_entries(members, read_name(tool.get("name")))
            continue
        tool = read_object(get_first(tool, "function", "custom", "toolSpec")) or tool
        entry = {key: tool[key] for key in _TOOL_KEYS if key in tool}
        entry["name"] = _read_tool_name(tool)
        schema = read_object(get_first(tool, *_SCHEMA_KEYS))
        if schema.keys() == {"json"}:
            # Bedrock's wrapper.
            schema = read_object(schema["json"])
        if entry["name"]:
            yield namespace, entry | {"parameters": schema or None}


def _read_tool_name(tool: dict[str, Any]) -> str:
    """A provider's own tool has a type for its name or, with Gemini, a key."""
    for key, name in _GEMINI_TOOLS.items():
        if tool.get(key, tool.get(name)) is not None:
            return name
    kind = tool.get("type")
    return read_name(tool.get("name") or ("" if kind == "function" else kind))


def slug(text: str, longest: int = 48) -> str:
    return re.sub(r"[^a-z0-9_]+", "-", text.lower())[:longest].strip("-")


def part_name(name: str, part: int) -> str:
    if part:
        return f"{name[:48]}-part-{part + 1}"
    return name


def name_folder(record: Record, root: Path) -> str:
    """Name a folder of cases after the log's file or, where it holds one record, after its folder."""
    if not record.alone:
        return record.path.stem
    folder = record.path.resolve().parent
    # The project's own folder has another name in each clone.
    if folder == root.resolve():
        return "runs"
    return folder.name
