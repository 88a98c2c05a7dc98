"""Whether a call's arguments are the expected ones and, if not, how they differ."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from pytest_jev.base.argument_schemas import ArgumentSchema, UnusableSchema, argument_schema
from pytest_jev.base.run import Call, Expectation
from pytest_jev.base.text import shortened
from pytest_jev.base.tools import Catalog


def fault_in(call: Call, entry: Expectation) -> str | None:
    """How the call's arguments fail the entry, in words that follow "was called". None if they meet it."""
    if not entry.checks_arguments:
        return None
    if not isinstance(call.args, dict):
        return f"with {shown(call.args)}, which is no JSON object"
    fault = None if entry.args is None else difference(entry.args, call.args)
    if fault or entry.args_schema is None:
        return fault
    try:
        fault = argument_schema(entry.args_schema).fault_in(call.args)
    except UnusableSchema as error:
        fault = str(error)
    return fault and f"with arguments that fail args_schema: {fault}"


def difference(wanted: Any, given: Any, path: str = "") -> str | None:
    """The first place where `given` does not hold `wanted`. Mappings match in part, lists item by item."""
    if isinstance(wanted, dict) and isinstance(given, dict):
        for key, value in wanted.items():
            place = f"{path}.{key}" if path else key
            if key not in given:
                return f"without {place}, which should be {shown(value)}"
            fault = difference(value, given[key], place)
            if fault:
                return fault
        return None
    if isinstance(wanted, list) and isinstance(given, list) and len(wanted) == len(given):
        faults = (
            difference(*pair, f"{path}[{at}]") for at, pair in enumerate(zip(wanted, given, strict=True))
        )
        return next(filter(None, faults), None)
    if _is_same(wanted, given) or _is_text_of(wanted, given) or _is_text_of(given, wanted):
        return None
    return f"with {path or 'arguments'}={shown(given)}, not {shown(wanted)}"


def shown(value: Any) -> str:
    return shortened(json.dumps(value, ensure_ascii=False, default=str))


def _is_same(one: Any, other: Any) -> bool:
    """To Python, True is 1."""
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)


def _is_text_of(text: Any, value: Any) -> bool:
    if not isinstance(text, str) or not isinstance(value, int | float):
        return False
    try:
        return _is_same(json.loads(text.lower()), value)
    except (ValueError, RecursionError):
        return False


class ToolSchemas:
    """Holds calls against their tools' own parameters."""

    def __init__(self) -> None:
        # By the identity of the parameters, which are kept with it. None for those that cannot be used.
        self._compiled: dict[int, tuple[object, ArgumentSchema | None]] = {}

    def check(self, calls: Iterable[Call], catalog: Catalog) -> tuple[str | None, tuple[str, ...]]:
        """The first fault, "" without any, or None if no call could be checked; and the unusable tools."""
        fault, unusable = None, {}
        for call in calls:
            parameters = catalog[call.tool].parameters if call.tool in catalog else None
            if call.args is None or parameters is None:
                continue
            try:
                found = self._fault_in(call, parameters)
            except UnusableSchema:
                unusable[call.tool] = True
            else:
                fault = fault or (f"{call.tool}: {found}" if found else "")
        return fault, tuple(unusable)

    def _fault_in(self, call: Call, parameters: Mapping[str, Any]) -> str | None:
        if id(parameters) not in self._compiled:
            self._compiled[id(parameters)] = parameters, None
            self._compiled[id(parameters)] = parameters, argument_schema(parameters, checks_formats=False)
        schema = self._compiled[id(parameters)][1]
        if schema is None:
            raise UnusableSchema
        if not isinstance(call.args, dict):
            return f"{shown(call.args)} is no JSON object"
        return schema.fault_in(call.args)
