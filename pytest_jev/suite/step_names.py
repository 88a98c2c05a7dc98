"""Finds the step, and the router, that a user or a test's id names."""

import re
from pathlib import Path

from pytest_jev.base.errors import InputError
from pytest_jev.base.text import shortened
from pytest_jev.base.validation import suggestion
from pytest_jev.suite.loading import Suite
from pytest_jev.suite.steps import Case

_NODE_ID = re.compile(r"(.+?)::test_route\[(.*)\]")


def case_named(name: str, suite: Suite) -> Case:
    """By a step's id or its test's id. Raises InputError, with the nearest id, if there is none."""
    node = _NODE_ID.fullmatch(name)
    if node and name not in suite.cases:
        router = router_named(name, suite)
        name = _step_of_test(
            node[1], node[2].removeprefix(f"{spelled_by_pytest(router)}-") if router else node[2], suite
        )
    if name in suite.cases:
        return suite.cases[name]
    if not suite.cases:
        raise InputError(f"{suite.settings.cases_dir} has no steps; start with `jev-routing init`")
    raise InputError(f"there is no step {shortened(name)!r}; {_hint(name, suite)}")


def router_named(name: str, suite: Suite) -> str | None:
    """The listed router that a test's id opens with."""
    node, routers = _NODE_ID.fullmatch(name), suite.settings.router
    if not node or len(routers) == 1:
        return None
    return max(
        (each for each in routers if node[2].startswith(f"{spelled_by_pytest(each)}-")), key=len, default=None
    )


def spelled_by_pytest(name: str) -> str:
    """It spells out what is not ASCII in a test's id."""
    return name.encode("unicode_escape").decode()


def _step_of_test(test_path: str, parameter: str, suite: Suite) -> str:
    places = {Path(test_path).resolve(), (suite.settings.root / test_path).resolve()}
    file = next((file for file, path in suite.paths.items() if path.resolve() in places), test_path)
    spelled = {spelled_by_pytest(c.step.id): c.step.id for c in suite.files.get(file, ())}
    return f"{file}::{spelled.get(parameter, parameter)}"


def _hint(name: str, suite: Suite) -> str:
    for case in suite.cases.values():
        if name in (case.step.id, case.file):
            return f"did you mean {case.id!r}?"
    # Among its own file's steps where that exists, since comparing with every id is slow.
    nearby = [case.id for case in suite.files.get(name.partition("::")[0], ())]
    return suggestion(name, nearby or suite.cases, f"an id looks like {next(iter(suite.cases))!r}")
