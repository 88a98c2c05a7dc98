"""All that we use of pytest beyond its public API. pyproject.toml bounds the versions that this is for."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from types import ModuleType
from typing import Any, Literal

import pytest

# pytest has no public parser for `-m`, and one of our own could disagree with it.
from _pytest.mark.expression import Expression

LAST_FAILED_KEY = "cache/lastfailed"
_NAME = re.compile(r"[\w:+\-.\[\]\\/]+")
# Every combination of the other markers is tried. Any beyond these count as absent.
_MOST_OTHER_MARKERS = 10

Meaning = Literal["asks", "excludes", "indifferent"]


class GeneratedModule(pytest.Module):
    """A module that is built, and not imported from its path."""

    def build(self) -> ModuleType:
        raise NotImplementedError

    def _getobj(self) -> ModuleType:
        return self.build()


def fixture_function(item: pytest.Function, name: str) -> object:
    """The override of this fixture that the item would get."""
    return item._fixtureinfo.name2fixturedefs[name][-1].func


@contextmanager
def without_assertion_rewriting(config: pytest.Config) -> Iterator[None]:
    """pytest compiles a plugin's whole package anew, which costs seconds in each fresh CI job."""
    hook: Any = config.pluginmanager.rewrite_hook
    if hook not in sys.meta_path:
        yield
        return
    place = sys.meta_path.index(hook)
    del sys.meta_path[place]
    try:
        yield
    finally:
        sys.meta_path.insert(place, hook)


def meaning_of(text: str) -> Meaning:
    """It asks if the marker can get a test selected, and excludes if no test with the marker can be."""
    try:
        expression = Expression.compile(text)
    except Exception:
        # pytest reports it. The error's class differs between its versions.
        return "indifferent"
    others = sorted(set(_NAME.findall(text)) - {"routing", "and", "or", "not"})[:_MOST_OTHER_MARKERS]
    meaning: Meaning = "excludes"
    for flags in product((False, True), repeat=len(others)):
        markers = {name for name, is_set in zip(others, flags, strict=True) if is_set}
        if _selects(expression, markers | {"routing"}):
            if not _selects(expression, markers):
                return "asks"
            meaning = "indifferent"
    return meaning


def _selects(expression: Expression, markers: set[str]) -> bool:
    def is_marked(name: str, /, **_: object) -> bool:
        return name in markers

    return expression.evaluate(is_marked)


def fixture_functions(item: pytest.Item, name: str) -> Iterator[object]:
    """The definitions of this fixture that the item runs: the last, and each that an override asks for."""
    assert isinstance(item, pytest.Function)
    for definition in reversed(item._fixtureinfo.name2fixturedefs.get(name, ())):
        yield definition.func
        if name not in definition.argnames:
            return
