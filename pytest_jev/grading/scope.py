"""A threshold of the settings, and which steps it covers."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Protocol

from pytest_jev.base.tools import NO_TOOL
from pytest_jev.grading.answer import Checks
from pytest_jev.grading.outcomes import DRAFT_TAG, Half


class Labelled(Protocol):
    """A step as it stands on disk, whether or not it ran."""

    @property
    def id(self) -> str: ...
    @property
    def agent(self) -> str | None: ...
    @property
    def tags(self) -> tuple[str, ...]: ...
    @property
    def split(self) -> Half | None: ...
    @property
    def expected(self) -> tuple[str, ...]: ...
    @property
    def checks(self) -> Checks | None: ...


@dataclass(frozen=True, kw_only=True)
class Gate:
    name: str
    metric: str
    min: float | None = None
    max: float | None = None
    interval: str = "clustered"
    agent: str | None = None
    tag: str | None = None
    split: Half | None = None
    tool: str | None = None
    # Today's names of the renamed tools that `tool` matches.
    renamed_tools: tuple[str, ...] = ()
    router: str | None = None

    def covers(self, step: Labelled) -> bool:
        return (
            (self.agent is None or fnmatchcase(step.agent or "", self.agent))
            and (self.tag is None or self.tag in step.tags)
            and (self.split is None or self.split == step.split)
            and (DRAFT_TAG not in step.tags or self.tag == DRAFT_TAG)
            and (
                self.tool is None
                or any(_is_about(step, tool, self.metric) for tool in (self.tool, *self.renamed_tools))
            )
        )


def _is_about(step: Labelled, pattern: str, metric: str) -> bool:
    """A step without a tool is matched only by name, so that `n*` is about tools."""
    checks, names = step.checks or Checks(), step.expected or (NO_TOOL,)
    if metric == "forbidden" or checks.only_forbids:
        names = checks.forbidden_tools
    return any(pattern == name or (name != NO_TOOL and fnmatchcase(name, pattern)) for name in names)
