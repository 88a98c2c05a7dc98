"""The routers of the settings: those that are built in, the tables, and named models."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pytest_jev.base.errors import FileProblems, Problem, bad_file
from pytest_jev.base.text import MAX_ROUTERS
from pytest_jev.base.validation import LineFinder, adapter_of, validated
from pytest_jev.providers.kinds import BUILT_IN, KINDS, table_class, with_built_in_keys
from pytest_jev.providers.named_models import describe_named_model, fault_in_name, is_named_model
from pytest_jev.providers.router_table import RouterTable


class RouterTables(dict[str, RouterTable]):
    """A built-in router or a named model needs no table, and gets its own when it is first looked up."""

    def __contains__(self, name: object) -> bool:
        if super().__contains__(name) or name in BUILT_IN:
            return True
        return is_named_model(name) and not fault_in_name(str(name))

    def __missing__(self, name: str) -> RouterTable:
        if name not in self:
            raise KeyError(name)
        kind: type[RouterTable]
        if name in BUILT_IN:
            kind, keys = table_class(BUILT_IN[name]["kind"]), BUILT_IN[name]
        else:
            kind, keys = describe_named_model(name)
        # These keys are known to be sound, and checking them would slow every run.
        return self.setdefault(name, kind.model_construct(**keys))

    @property
    def names(self) -> list[str]:
        """The built-in routers, and all that the settings describe or use."""
        return list(dict.fromkeys([*BUILT_IN, *self]))

    @property
    def tables(self) -> list[RouterTable]:
        return [self[name] for name in self.names]


def router_tables(
    given: dict[str, Any], path: Path, line_of: LineFinder, problems: list[Problem]
) -> RouterTables:
    if len(given) > MAX_ROUTERS:
        raise bad_file(path, line_of("routers"), f"is over the limit of {MAX_ROUTERS} routers; remove some")
    tables = RouterTables()
    for name, keys in given.items():
        if not isinstance(keys, dict):
            continue
        try:
            kind, merged = _kind_and_keys(name, keys, path, line_of)
            tables[name] = validated(adapter_of(kind), merged, path, line_of, ("routers", name))
        except FileProblems as error:
            problems += error.problems
    return tables


def _kind_and_keys(
    name: str, keys: dict[str, Any], path: Path, line_of: LineFinder
) -> tuple[type[RouterTable], dict[str, Any]]:
    merged = with_built_in_keys(name, keys)
    model = name if is_named_model(name) else merged.get("model")
    if is_named_model(model) and ("kind" not in merged or model == name):
        fault = fault_in_name(str(model))
        if fault:
            raise bad_file(path, line_of("routers", name, "model"), fault)
        named, defaults = describe_named_model(str(model))
        if "url" in defaults and "url" not in keys and keys.get("api", defaults["api"]) != defaults["api"]:
            message = f"routers.{name} changes its provider's `api`, so it needs a `url` for that API"
            raise bad_file(path, line_of("routers", name, "api"), message)
        if model == name:
            return named, defaults | keys
        return named, defaults | keys | {"model": defaults["model"]}
    kind = str(merged.get("kind"))
    if kind not in KINDS:
        message = f'routers.{name} needs a `kind`, one of: {", ".join(KINDS)}; or else model = "PROVIDER:ID"'
        raise bad_file(path, line_of("routers", name, "kind"), message)
    return table_class(kind), merged


def folder_name(router: str) -> str:
    return re.sub(r"[^\w.+-]", "-", router)


def folder_clashes(names: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each name whose folder an earlier one has, with the fault. Windows and macOS ignore letter case."""
    holders: dict[str, str] = {}
    for name in names:
        holder = holders.setdefault(folder_name(name).casefold(), name)
        if holder != name:
            yield (
                name,
                (
                    f"the routers {holder!r} and {name!r} would share the folder {folder_name(name)}; "
                    "describe one in a table of another name"
                ),
            )
