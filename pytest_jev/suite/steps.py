"""A loaded suite's steps, each with its catalog, label and group."""

from dataclasses import dataclass

from pytest_jev.base.renames import Renames, renamed
from pytest_jev.base.run import Run, Step
from pytest_jev.base.tools import NO_TOOL, Catalog, digest_of
from pytest_jev.grading.answer import Checks, Graded, Label
from pytest_jev.grading.logged_calls import failed_call, wrong_identifier
from pytest_jev.grading.outcomes import Half
from pytest_jev.suite.labels import is_written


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
