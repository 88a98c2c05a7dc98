"""Finds and checks the settings."""

import math
import os
import re
import tomllib
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from pytest_jev.analysis.gates import Gate
from pytest_jev.errors import FileProblems, Problem, SettingsError, bad_file
from pytest_jev.files.limits import MAX_DEPTH, MAX_SETTINGS_BYTES
from pytest_jev.files.text import read_text, refuse_conflict, too_deep
from pytest_jev.files.validation import LineFinder, suggestion, validated
from pytest_jev.model.results import STRICT
from pytest_jev.scoring.equivalence import Rule
from pytest_jev.settings.routers import BUILT_IN, KINDS, RouterTable
from pytest_jev.settings.tables import GateTable, MainTable, StateTable

# Routers and states name folders of cassettes.
_FOLDER_NAME = re.compile(r"\w[\w.+-]{0,99}")
_TABLE = "tool.jev-routing"
_MISSPELT = re.compile(r"(pytest.)?jev.routing", re.IGNORECASE)
# tomllib needs time and memory that grow with the square of a dotted key's length.
_DEEP_KEY = re.compile(rf"""(?:^|[{{,])[ \t\[]*+(?:[\w"'-]++[ \t]*+\.[ \t]*+){{{MAX_DEPTH}}}""", re.MULTILINE)


@dataclass(frozen=True, kw_only=True)
class Settings:
    root: Path
    router: str
    state: str
    menu: str
    deadline_ms: float
    min_tools: int
    require_baseline: bool
    total_budget_usd: float | None
    cases_dir: Path
    cassettes_dir: Path
    catalogs: Mapping[str, str]
    routers: Mapping[str, RouterTable]
    states: Mapping[str, StateTable]
    renames: Mapping[str, str]
    rules: tuple[Rule, ...]
    gates: tuple[Gate, ...]

    @property
    def baseline_path(self) -> Path:
        return self.cassettes_dir / "baseline.json"

    @property
    def split_path(self) -> Path:
        return self.cases_dir / "split.json"

    @property
    def work_dir(self) -> Path:
        """Git-ignored: the ledger, the lock and journals."""
        return self.root / ".jev-routing"

    def tables_under(self, router: str) -> Iterator[RouterTable]:
        """The router's table, and those of all that it calls."""
        yield self.routers[router]
        for inner in self.routers[router].inner_routers():
            yield from self.tables_under(inner)

    def using(self, router: str | None = None, state: str | None = None) -> "Settings":
        chosen = replace(self, router=router or self.router, state=state or self.state)
        for _, message in _unknown_names(chosen):
            raise SettingsError(message)
        return chosen


def load_settings(start: str | os.PathLike[str] | None = None) -> Settings:
    """The settings of the nearest pyproject.toml at or above a folder; without one, the defaults."""
    folder = Path(start or ".").absolute()
    return settings_at(
        next((at for at in (folder, *folder.parents) if (at / "pyproject.toml").is_file()), folder)
    )


def settings_at(root: Path) -> Settings:
    path = root / "pyproject.toml"
    try:
        text = read_text(path, MAX_SETTINGS_BYTES) if path.is_file() else ""
        return _checked(root, path, _table_in(text, path), partial(_line_in, text))
    except FileProblems as error:
        raise SettingsError(str(error)) from None


def _table_in(text: str, path: Path) -> Any:
    if deep := _DEEP_KEY.search(text):
        raise bad_file(path, text.count("\n", 0, deep.end()) + 1, too_deep())
    try:
        top = tomllib.loads(text)
    except ValueError as error:
        refuse_conflict(text, path)
        at = re.search(r"at line (\d+), column \d+\)$", str(error))
        raise bad_file(path, int(at[1]) if at else None, f"is not valid TOML: {error}") from None
    except RecursionError:
        raise bad_file(path, None, too_deep()) from None
    tools = top.get("tool", {})
    if not isinstance(tools, dict):
        raise bad_file(path, None, f"sets `tool` to a value; it should hold tables, such as [{_TABLE}]")
    for parent, names in [("", top), *((f"{key}.", top[key]) for key in top if isinstance(top[key], dict))]:
        for name in filter(_MISSPELT.fullmatch, names):
            if parent.lower() in ("", "tool.", "tools.") and parent + name != _TABLE:
                line = text.count("\n", 0, max(text.find(parent + name), 0)) + 1
                raise bad_file(path, line, f"has [{parent}{name}], which is not read; name it [{_TABLE}]")
    return tools.get("jev-routing", {})


def _checked(root: Path, path: Path, raw: Any, line_of: LineFinder) -> Settings:
    problems: list[Problem] = []
    given = raw.get("routers") if isinstance(raw, dict) else None
    routers = _router_tables(given if isinstance(given, dict) else {}, path, line_of, problems)
    try:
        table = validated(TypeAdapter(MainTable), raw, path, line_of)
    except FileProblems as error:
        problems += error.problems
    if problems:
        raise FileProblems(sorted(problems, key=lambda problem: problem.line or math.inf))
    plain = ("router", "state", "menu", "deadline_ms", "min_tools", "require_baseline", "total_budget_usd")
    settings = Settings(
        root=root,
        cases_dir=Path(os.path.normpath(root / table.cases)),
        cassettes_dir=Path(os.path.normpath(root / table.cassettes)),
        catalogs=table.catalogs,
        routers=routers,
        states={"default": StateTable(), **table.states},
        renames=table.renames,
        rules=tuple(
            Rule(
                rule.name or f"rule-{number}",
                tuple(rule.chosen),
                tuple(rule.called),
                rule.shell,
                rule.argument,
            )
            for number, rule in enumerate(table.equivalence, 1)
        ),
        gates=tuple(_named_gates(table.gates)),
        **{name: getattr(table, name) for name in plain},
    )
    faults = [*_unknown_names(settings), *_other_faults(settings)]
    if faults:
        raise FileProblems(Problem(path, line_of(*location), message) for location, message in faults)
    return settings


def _router_tables(
    given: dict[str, Any], path: Path, line_of: LineFinder, problems: list[Problem]
) -> dict[str, RouterTable]:
    # The built-in tables are known to be sound, and checking them would slow every run.
    tables = {name: KINDS[keys["kind"]].model_construct(**keys) for name, keys in BUILT_IN.items()}
    for name, keys in given.items():
        if not isinstance(keys, dict):
            continue
        base = BUILT_IN.get(name, {})
        merged = base | keys if keys.get("kind", base.get("kind")) == base.get("kind") else keys
        if (kind := KINDS.get(str(merged.get("kind")))) is None:
            message = f"routers.{name} needs a `kind`, one of: {', '.join(KINDS)}"
            problems.append(Problem(path, line_of("routers", name, "kind"), message))
            continue
        try:
            tables[name] = validated(TypeAdapter(kind), merged, path, line_of, ("routers", name))
        except FileProblems as error:
            problems += error.problems
    return tables


def _named_gates(tables: list[GateTable]) -> Iterator[Gate]:
    seen: Counter[str] = Counter()
    for table in tables:
        scope = ",".join(
            f"{key}={value}" for key in ("agent", "tag", "split") if (value := getattr(table, key))
        )
        name = table.name or (f"{table.metric}[{scope}]" if scope else table.metric)
        seen[name] += 1
        yield Gate(
            name=name if seen[name] == 1 else f"{name}-{seen[name]}", **table.model_dump(exclude={"name"})
        )


def _unknown_names(settings: Settings) -> Iterator[tuple[tuple[str, ...], str]]:
    wanted: list[tuple[tuple[str, ...], str, str]] = [
        (("router",), "router", settings.router),
        (("state",), "state", settings.state),
    ]
    for name, table in settings.routers.items():
        wanted += [(("routers", name), "router", inner) for inner in table.inner_routers()]
    for location, what, name in wanted:
        known = settings.routers if what == "router" else settings.states
        if name not in known:
            remedy = f"choose from {', '.join(known)}, or add [{_TABLE}.{what}s.{name}]"
            yield location, f"there is no {what} {name!r}; {suggestion(name, known, remedy)}"


def _other_faults(settings: Settings) -> Iterator[tuple[tuple[str | int, ...], str]]:
    for key, names in (("routers", settings.routers), ("states", settings.states)):
        for name in names:
            if not _FOLDER_NAME.fullmatch(name):
                yield (key, name), f"{name!r} names a folder of cassettes; use letters, digits, - and _"
    for name, table in settings.routers.items():
        inner = set(table.inner_routers())
        for _ in settings.routers:
            inner |= {
                n for each in inner & settings.routers.keys() for n in settings.routers[each].inner_routers()
            }
        if name in inner:
            yield ("routers", name), f"the router {name!r} calls itself; point it at another"
    for index, rule in enumerate(settings.rules):
        if rule.name == STRICT:
            yield (
                ("equivalence", index, "name"),
                f"{STRICT!r} is what results call a hit by name; rename the rule",
            )
    if settings.root.is_relative_to(settings.cases_dir):
        yield ("cases",), "cases should be a folder of its own, since every YAML file in it is a case file"


def _line_in(text: str, *location: str | int) -> int | None:
    """The line that says the most of a key's path. tomllib keeps no positions."""
    wanted = ["tool", "jev-routing", *location]
    table: list[str | int] = []
    arrays: Counter[str] = Counter()
    best, best_line = 1, None
    for number, line in enumerate(text.split("\n"), 1):
        if header := re.match(r"\s*(\[\[?)([^\[\]]+)\]\]?\s*(#|$)", line):
            here = table = [part.strip(" \"'") for part in header[2].split(".")]
            if header[1] == "[[":
                table.append(arrays[header[2]])
                arrays[header[2]] += 1
        elif "=" in line:
            here = [*table, *(part.strip(" \t\"'") for part in line.partition("=")[0].split("."))]
        else:
            continue
        shared = min(len(here), len(wanted))
        if shared > best and here[:shared] == wanted[:shared]:
            best, best_line = shared, number
    return best_line
