"""Ties a run's steps to catalogs, so that no label names a tool that was not offered."""

from collections.abc import Callable
from dataclasses import replace

from pytest_jev.model.catalog import Catalog
from pytest_jev.model.run import Run, Step, label_of

OUTSIDE = "calls only tools outside the catalog"
NO_TOOLS = "the log names no tools; import it with --catalog"


def tied_to(run: Run, catalog: Catalog, known_as: Callable[[str], str]) -> Run:
    """Every step on the one catalog. `known_as` gives today's name of a logged tool."""
    steps = tuple(
        _within(_spelt_as(replace(step, tools=None), catalog), catalog, known_as) for step in run.steps
    )
    return replace(run, steps=steps, catalog=catalog.name)


def on_own_catalogs(run: Run, name_of: Callable[[Catalog], str]) -> Run:
    """Every step on the catalog that its log gives. Independent cases keep theirs inline."""
    catalog = next(step.tools for step in run.steps if step.tools)
    if run.independent:
        return replace(run, steps=tuple(_within(s, s.tools, str) if s.tools else s for s in run.steps))
    first, steps = name_of(catalog), []
    for step in run.steps:
        catalog = step.tools or catalog
        name = name_of(catalog)
        steps.append(
            _within(replace(step, tools=None, catalog=None if name == first else name), catalog, str)
        )
    return replace(run, steps=tuple(steps), catalog=first)


def without_catalog(run: Run) -> Run:
    return replace(run, steps=tuple(replace(step, skip=step.skip or NO_TOOLS) for step in run.steps))


def labelled_tools(step: Step) -> list[str]:
    return list({call.tool: None for call in label_of(step)})


def _spelt_as(step: Step, catalog: Catalog) -> Step:
    """A typed label takes the catalog's letter case."""
    if not step.expect or step.calls:
        return step
    names = []
    for typed in step.expect:
        alike = [] if typed in catalog else [n for n in catalog.names if n.casefold() == typed.casefold()]
        names.append(alike[0] if len(alike) == 1 else typed)
    return replace(step, expect=tuple(dict.fromkeys(names)))


def _within(step: Step, catalog: Catalog, known_as: Callable[[str], str]) -> Step:
    tools = labelled_tools(step)
    inside = tuple(tool for tool in tools if known_as(tool) in catalog)
    if len(inside) == len(tools) or step.skip:
        return step
    if inside:
        return replace(step, expect=inside)
    return replace(step, skip=f"{OUTSIDE}: {', '.join(tools)}")
