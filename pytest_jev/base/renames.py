"""From a tool's old name to its new ones, for everything that names tools."""

import glob
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import TypeVar

from pytest_jev.base.tools import names_tool

Renames = Mapping[str, str | Sequence[str]]
_Value = TypeVar("_Value")


def new_names(patterns: Iterable[str], renames: Renames, offered: Container[str] = ()) -> list[str]:
    """The later names of each renamed tool that a pattern matches. One that is `offered` keeps its own."""
    patterns = list(patterns)
    matched = [old for old in renames if any(names_tool(pattern, old) for pattern in patterns)]
    later: dict[str, None] = {}
    for name in matched:
        if name in renames and name not in offered:
            new = renames[name]
            for each in [new] if isinstance(new, str) else new:
                if each not in later:
                    later[each] = None
                    matched.append(each)
    return list(later)


def successors(name: str, renames: Renames, offered: Container[str]) -> tuple[str, ...]:
    """Today's names for a tool: several if it was split. One that is still offered keeps its own."""
    if name not in renames or name in offered:
        return (name,)
    later = new_names([glob.escape(name)], renames, offered) or [name]
    # Where none is offered, the one that a message should name.
    return tuple(each for each in later if each in offered) or (later[-1],)


def renamed(name: str, renames: Renames, offered: Container[str]) -> str:
    """Where one name has to do, the first of a split stands for all."""
    return successors(name, renames, offered)[0]


def with_new_patterns(patterns: Sequence[str], renames: Renames) -> list[str]:
    """Patterns that also match the new names of what these matched."""
    return [*patterns, *map(glob.escape, new_names(patterns, renames))]


def with_new_keys(
    by_tool: Mapping[str, _Value], renames: Renames, offered: Container[str] = ()
) -> dict[str, _Value]:
    """Each value also under its tool's new names, unless those have their own."""
    inherited = {new: value for old, value in by_tool.items() for new in new_names([old], renames, offered)}
    return inherited | dict(by_tool)
