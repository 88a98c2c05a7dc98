"""When choosing one tool serves a call to another."""

import hashlib
import inspect
from collections.abc import Callable, Collection, Container, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from pytest_jev.base.renames import Renames, new_names
from pytest_jev.base.run import Call
from pytest_jev.base.user_code import import_function
from pytest_jev.grading.outcomes import STRICT

Predicate = Callable[[str, Call], object]


@dataclass(frozen=True)
class Rule:
    """Directional: choosing one of `chosen` serves a call to one of `called`."""

    name: str
    chosen: tuple[str, ...]
    called: tuple[str, ...]
    shell: str | None = None
    argument: str = "command"

    def __call__(self, chosen: str, call: Call) -> bool:
        if chosen not in self.chosen or call.tool not in self.called:
            return False
        if self.shell is None:
            return True
        from pytest_jev.grading.shell_commands import classify_command

        command = call.args.get(self.argument) if isinstance(call.args, dict) else call.args
        return command is not None and classify_command(command) == self.shell


@dataclass(frozen=True)
class FunctionRule:
    """A function of the user's that the settings name. It is imported only where steps are scored."""

    name: str
    reference: str
    root: Path

    @cached_property
    def function(self) -> Predicate:
        return import_function(self.reference, self.root)

    def __call__(self, chosen: str, call: Call) -> object:
        return self.function(chosen, call)


@dataclass(frozen=True)
class _UnderOldNames:
    """A function of the user's, which may still know a renamed tool by an old name."""

    name: str
    function: Predicate
    old_names: Mapping[str, Sequence[str]]

    def __call__(self, chosen: str, call: Call) -> bool:
        return any(
            self.function(name, replace(call, tool=called))
            for name in (chosen, *self.old_names.get(chosen, ()))
            for called in (call.tool, *self.old_names.get(call.tool, ()))
        )


def following_renames(
    rules: Sequence[Predicate], renames: Renames, offered: Container[str]
) -> Sequence[Predicate]:
    if not renames or not rules:
        return rules
    old_names: dict[str, list[str]] = {}
    for old in renames:
        for new in new_names([old], renames, offered):
            old_names.setdefault(new, []).append(old)

    def extended(names: tuple[str, ...]) -> tuple[str, ...]:
        return (*names, *(new for new, olds in old_names.items() if not set(olds).isdisjoint(names)))

    return [
        replace(rule, chosen=extended(rule.chosen), called=extended(rule.called))
        if isinstance(rule, Rule)
        else _UnderOldNames(name_of(rule), rule, old_names)
        for rule in rules
    ]


def serving(options: Collection[str], label: Sequence[Call], rules: Sequence[Predicate]) -> dict[str, str]:
    """Each option that serves some call of the label, with the first rule that says so."""
    found = {call.tool: STRICT for call in label}
    for rule in rules:
        candidates = rule.chosen if isinstance(rule, Rule) else options
        for option in candidates:
            if option not in found and option in options and any(rule(option, call) for call in label):
                found[option] = name_of(rule)
    return found


def name_of(rule: Predicate) -> str:
    return str(getattr(rule, "name", None) or getattr(rule, "__name__", type(rule).__name__))


def definitions_of(rules: Sequence[Predicate]) -> dict[str, str]:
    """Enough to tell, from saved results, whether two runs were graded alike."""
    definitions: dict[str, str] = {}
    for rule in rules:
        if isinstance(rule, Rule):
            only = f" whose {rule.argument} is of the class {rule.shell}" if rule.shell else ""
            text = f"{', '.join(rule.chosen)} for {', '.join(rule.called)}{only}"
        else:
            function = rule.function if isinstance(rule, FunctionRule) else rule
            code: Any = getattr(function, "__code__", None) or type(function)
            text = f"python {_source_digest(code)}"
        name = name_of(rule)
        definitions[name] = f"{definitions[name]}; {text}" if name in definitions else text
    return definitions


@lru_cache(maxsize=256)
def _source_digest(code: Any) -> str:
    try:
        return hashlib.sha256(inspect.getsource(code).encode()).hexdigest()[:8]
    except (OSError, TypeError):
        return "without source"
