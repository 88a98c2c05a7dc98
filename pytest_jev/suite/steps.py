"""A loaded suite's steps, each with its catalog, its group and the label that its keys make."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from pytest_jev.base.renames import Renames, new_names, renamed, successors, with_new_keys
from pytest_jev.base.run import Call, Expectation, Run, Step, label_of
from pytest_jev.base.tools import NO_TOOL, Catalog, digest_of, names_tool
from pytest_jev.grading.answer import Checks, Graded, Label
from pytest_jev.grading.logged_calls import failed_call, wrong_identifier
from pytest_jev.grading.outcomes import Half


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Case:
    """One step in its place in the suite."""

    id: str
    # The case file under cases/, without its suffix.
    file: str
    run: Run
    index: int
    step: Step
    catalog: Catalog
    label: Label
    group: str
    tags: tuple[str, ...]
    split: Half | None
    skip: str | None
    fingerprint: str

    @property
    def agent(self) -> str | None:
        return self.run.agent

    @property
    def agent_name(self) -> str:
        """What messages call its agent. One without a name goes by its catalog's."""
        return self.run.agent or self.run.catalog or ""

    @property
    def expected(self) -> tuple[str, ...]:
        """Empty for "no tool" alone, and for a step that only forbids."""
        names, checks = [call.tool for call in self.label.calls], self.label.checks
        if checks:
            names += [tool for entry in checks.expect_all for tool in entry.tools]
            names += [NO_TOOL] * checks.allows_no_tool
        return tuple(dict.fromkeys(names))

    @property
    def checks(self) -> Checks | None:
        return self.label.checks

    @property
    def only_forbids(self) -> bool:
        return self.label.checks is not None and self.label.checks.only_forbids

    def is_reviewed(self, renames: Renames) -> bool:
        """Whether its label is still the one that was reviewed."""
        if self.step.reviewed is None:
            return False
        names = {renamed(name, renames, self.catalog.names) for name in self.step.reviewed}
        return (names or {NO_TOOL}) == (set(self.expected) or {NO_TOOL})

    def wrong_identifier(self, graded: Graded) -> str | None:
        """A written case says which arguments matter, and a call that failed is nothing to repeat."""
        if not graded.calls or not graded.hit or is_written(self.run) or failed_call(self.step):
            return None
        return wrong_identifier(graded, self.label.calls, self.run, self.index)

    @property
    def attempts(self) -> int:
        if self.label.checks is None:
            return 1
        return self.label.checks.repeat

    @property
    def catalog_key(self) -> str:
        if self.step.tools is None:
            return self.catalog.name
        return f"inline-{digest_of(self.catalog)}"


_NO_CHECKS = Checks()


def label_for(step: Step, run: Run, catalog: Catalog, renames: Renames) -> Label:
    calls, chain, splits = label_of(step), step.chain, {}
    if renames:
        names = [*(call.tool for call in calls), *chain, *(entry.tool for entry in step.expect_all)]
        today = {name: successors(name, renames, catalog) for name in names}
        splits = {old: new for old, new in today.items() if len(new) > 1}
        calls = tuple(replace(call, tool=name) for call in calls for name in today[call.tool])
        chain = tuple(today[name][0] for name in chain)
    expectations = step.expectations
    if (
        step.must
        and (run.independent or is_written(run))
        and step.expect is None
        and not (step.chain or step.expect_all)
    ):
        expectations = _expectations_in_calls(step.calls)
    allows_no_tool = bool(calls) and NO_TOOL in (step.expect or ())
    asks_again = step.lookups or run.lookups or step.repeat or run.repeat or step.expect_all
    if not (asks_again or expectations or step.forbid or run.forbid or step.only or allows_no_tool):
        return Label(calls, chain, splits=splits)

    def under_todays_names(entries: Sequence[Expectation]) -> tuple[Expectation, ...]:
        return tuple(
            replace(entry, tool=name)
            for entry in entries
            for name in successors(entry.tool, renames, catalog)
        )

    def met_by_either(entry: Expectation) -> Expectation:
        first, *others = successors(entry.tool, renames, catalog)
        return replace(entry, tool=first, others=tuple(others))

    expect_all, forbid = (
        tuple(map(met_by_either, step.expect_all)),
        under_todays_names(run.forbid + step.forbid),
    )
    # A wildcard goes on matching a tool that was renamed out of its reach.
    forbid += tuple(
        replace(entry, tool=name)
        for entry in forbid
        for name in new_names([entry.tool], renames, catalog)
        if name in catalog and not names_tool(entry.tool, name)
    )
    expected = {*chain, *(each.tool for each in calls), *(entry.tool for entry in expect_all)}
    expected.update(*splits.values())
    results = with_new_keys(lookups_of(step, run), renames, catalog)
    checks = Checks(
        expect=under_todays_names(expectations),
        allows_no_tool=allows_no_tool,
        expect_all=expect_all,
        in_order=step.in_order,
        only=step.only,
        forbid=forbid,
        forbidden_tools=tuple(
            name for name in catalog.names if any(names_tool(e.tool, name) for e in forbid)
        ),
        judges_pick=_judges_pick(step, run),
        lookups=_results_by_tool(results, [name for name in catalog.names if name not in expected]),
        results=_results_by_tool(results, [name for name in catalog.names if name in expected]),
        repeat=step.repeat or run.repeat or 1,
        need=step.need or run.need,
    )
    return Label(calls, chain, None if checks == _NO_CHECKS else checks, splits)


def is_written(run: Run) -> bool:
    """Whether a file holds written cases, and not a sample of traffic."""
    if run.sample is None:
        return run.independent
    return not run.sample


def _expectations_in_calls(calls: Sequence[Call]) -> tuple[Expectation, ...]:
    """Whoever writes arguments under `calls` on a `must` case means them."""
    entries = tuple(
        Expectation(c.tool, c.args if isinstance(c.args, dict) and c.args else None) for c in calls
    )
    return entries if any(entry.checks_arguments for entry in entries) else ()


def lookups_of(step: Step, run: Run) -> Mapping[str, str]:
    if step.lookups is None:
        return run.lookups or {}
    return step.lookups


def _judges_pick(step: Step, run: Run) -> bool:
    if step.expect is not None or step.chain:
        return True
    if step.expect_all:
        return False
    # In a run, a step without calls means "no tool", whatever the file forbids.
    return bool(step.calls) or not (step.forbid or (run.forbid and run.independent))


def _results_by_tool(results: Mapping[str, str], tools: Sequence[str]) -> dict[str, str]:
    """A tool's own name wins over a wildcard, and an earlier wildcard over a later."""
    by_tool = {}
    for tool in tools if results else ():
        pattern = (
            tool if tool in results else next((each for each in results if names_tool(each, tool)), None)
        )
        if pattern is not None:
            by_tool[tool] = results[pattern]
    return by_tool
