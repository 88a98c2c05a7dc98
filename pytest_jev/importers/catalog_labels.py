"""Ties a run's steps to catalogs: each call has the catalog's name, and no label names a tool not offered."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from unicodedata import normalize

from pytest_jev.base.run import Expectation, Run, Step, label_of
from pytest_jev.base.tools import NO_TOOL, Catalog, names_tool
from pytest_jev.importers.call_names import find_in_catalog

OUTSIDE = "calls only tools outside the catalog"
CONTRADICTION = "the test set both expects and forbids a tool here"
LACKING = "its label names tools that the catalog lacks"
NO_TOOLS = "the log names no tools; import it with --catalog"


def tied_to(run: Run, catalog: Catalog, known_as: Callable[[str], str]) -> Run:
    """Put every step on the one catalog. `known_as` gives today's name of a logged tool."""
    steps = tuple(
        _within(_spelt_as(replace(step, tools=None), catalog, known_as), catalog, known_as)
        for step in run.steps
    )
    return replace(run, steps=steps, catalog=catalog.name)


def on_own_catalogs(run: Run, name_catalog: Callable[[Catalog], str]) -> Run:
    """Put every step on the catalog that its log gives. Independent cases keep theirs inline."""
    catalog = next(step.tools for step in run.steps if step.tools)
    if run.independent:
        return replace(run, steps=tuple(_within(s, s.tools, str) if s.tools else s for s in run.steps))
    first, steps = name_catalog(catalog), []
    for step in run.steps:
        catalog = step.tools or catalog
        name = name_catalog(catalog)
        steps.append(
            _within(replace(step, tools=None, catalog=None if name == first else name), catalog, str)
        )
    return replace(run, steps=tuple(steps), catalog=first)


def without_catalog(run: Run) -> Run:
    return replace(run, steps=tuple(replace(step, skip=step.skip or NO_TOOLS) for step in run.steps))


def labelled_tools(step: Step) -> list[str]:
    return list({call.tool: None for call in label_of(step)})


def is_pattern(name: str) -> bool:
    return any(sign in name for sign in "*?[")


def contradicts_itself(step: Step) -> bool:
    return any(_bans(entry, wanted) for entry in step.forbid for wanted in _expected(step))


def _expected(step: Step) -> list[Expectation]:
    return [*step.expectations, *step.expect_all] or list(map(Expectation, labelled_tools(step)))


def _bans(entry: Expectation, wanted: Expectation) -> bool:
    is_whole = not entry.checks_arguments or (entry.args, entry.args_schema) == (
        wanted.args,
        wanted.args_schema,
    )
    return is_whole and wanted.tool != NO_TOOL and names_tool(entry.tool, wanted.tool)


def _spelt_as(step: Step, catalog: Catalog, known_as: Callable[[str], str]) -> Step:
    """A typed label takes the catalog's letter case, and loses a host's prefix that the catalog lacks."""
    entries = (*step.expectations, *step.expect_all, *step.forbid)
    if all(name in catalog for name in [*(step.expect or ()), *(entry.tool for entry in entries)]):
        return step

    def spelt(typed: str) -> str:
        if typed == NO_TOOL or known_as(typed) in catalog:
            return typed
        alike = [name for name in catalog.names if name.casefold() == normalize("NFKC", typed).casefold()]
        if len(alike) == 1:
            return alike[0]
        found = None if is_pattern(typed) else find_in_catalog(typed, catalog, known_as)
        return found[1] if found else typed

    expectations, expect_all, forbid = (
        tuple(replace(entry, tool=spelt(entry.tool)) for entry in listed)
        for listed in (step.expectations, step.expect_all, step.forbid)
    )
    expect = step.expect and tuple(dict.fromkeys(map(spelt, step.expect)))
    return replace(step, expect=expect, expectations=expectations, expect_all=expect_all, forbid=forbid)


def _within(step: Step, catalog: Catalog, known_as: Callable[[str], str]) -> Step:
    if step.forbid:
        step = _forbidding_within(step, catalog, known_as)
    tools = labelled_tools(step)
    inside = tuple(tool for tool in tools if known_as(tool) in catalog)
    if len(inside) == len(tools) or step.skip:
        return step
    if step.expect or step.expect_all:
        # With only its other tools, a written label would test less than its author meant.
        return replace(step, skip=f"{LACKING}: {', '.join(tool for tool in tools if tool not in inside)}")
    if not inside:
        return replace(step, skip=f"{OUTSIDE}: {', '.join(tools)}")
    return replace(step, expect=inside)


def _forbidding_within(step: Step, catalog: Catalog, known_as: Callable[[str], str]) -> Step:
    """A case may not forbid a tool that it expects."""
    expected = [replace(wanted, tool=known_as(wanted.tool)) for wanted in _expected(step)]
    forbid = []
    for entry in step.forbid:
        names = _offered_as(entry.tool, catalog, known_as)
        each_tool = [replace(entry, tool=name) for name in names]
        harmless = [each for each in each_tool if not any(_bans(each, wanted) for wanted in expected)]
        if harmless == each_tool:
            forbid += [entry]
        elif is_pattern(entry.tool):
            forbid += harmless
        else:
            step = replace(step, skip=step.skip or CONTRADICTION)
    return replace(step, forbid=tuple(forbid))


def _offered_as(name: str, catalog: Catalog, known_as: Callable[[str], str]) -> list[str]:
    """The catalog's tools that a name or a pattern stands for."""
    if known_as(name) in catalog:
        return [known_as(name)]
    return [tool for tool in catalog.names if names_tool(name, tool)]


def find_idle_forbids(
    run: Run, catalog: Catalog, known_as: Callable[[str], str]
) -> Iterator[tuple[str, str]]:
    """Each step's id with a tool that it forbids and the catalog lacks."""
    for step in (step for step in run.steps if step.forbid):
        for entry in _spelt_as(step, catalog, known_as).forbid:
            if not _offered_as(entry.tool, catalog, known_as):
                yield step.id, entry.tool
