"""What in a suite is allowed, and probably not meant."""

import os
from collections import Counter
from collections.abc import Iterator

from pytest_jev.base.renames import renamed
from pytest_jev.base.text import shortened
from pytest_jev.base.tools import names_tool
from pytest_jev.base.validation import suggestion
from pytest_jev.base.words import counted
from pytest_jev.grading.outcomes import DRAFT_TAG
from pytest_jev.settings.tables import StateTable
from pytest_jev.settings.targets import lineup_of
from pytest_jev.suite.label_checks import label_warnings
from pytest_jev.suite.labels import lookups_of
from pytest_jev.suite.loading import Suite

_MOST_WARNINGS = 20
_SAMPLE_TAG = "init-sample"


def suite_warnings(suite: Suite) -> list[str]:
    """What in the case files is probably not meant. Each warning names the first step that earns it."""
    first: dict[str, str] = {}
    renames, offered = (
        suite.settings.renames,
        {name for case in suite.routed if case.checks for name in case.catalog.names},
    )
    for case in suite.routed:
        if case.checks:
            for warning in label_warnings(case):
                first.setdefault(warning, case.id)
        for name in lookups_of(case.step, case.run):
            pattern = renamed(name, renames, case.catalog.names)
            if not any(names_tool(pattern, tool) for tool in (*case.catalog.names, *offered)):
                first.setdefault(f"`lookups` names {shortened(name)!r}, which matches no tool", case.id)
    warnings = [f"{step}: {warning}" for warning, step in first.items()]
    return [
        *warnings[:_MOST_WARNINGS],
        *_split_warnings(suite),
        *_own_tools_warnings(suite),
        *_state_warnings(suite),
        *filter(None, [_sample_warning(suite)]),
    ]


def _own_tools_warnings(suite: Suite) -> Iterator[str]:
    sourced = {name for name, agent in suite.settings.agents.items() if agent.source}
    own = (case for case in suite.routed if case.agent in sourced and case.catalog_key != case.run.catalog)
    for agent, count in Counter(case.agent for case in own).items():
        yield (
            f"the `source` of the agent {agent} is not tested on {counted(count, 'step')} with other tools; "
            "remove their own `catalog` or `tools`, or import them again with --catalog"
        )


def _state_warnings(suite: Suite) -> Iterator[str]:
    """A state that was cut down may be meant to keep something from the provider."""
    state, usual = suite.settings.states[suite.settings.state], StateTable()
    if not state.call and state.first_message and state.clip >= usual.clip and state.recent >= usual.recent:
        return
    parts = (part for target in lineup_of(suite.settings).targets for part in target.parts.values())
    for part in parts:
        if part.sends_runs:
            yield (
                f"the state {part.state} does not limit what {part.router} is sent, which is the whole run; "
                "to send only the state, set history = false for that router"
            )


def _split_warnings(suite: Suite) -> Iterator[str]:
    renames = suite.settings.renames
    splits = {old: new for old, new in renames.items() if len(new) > 1}
    if not splits:
        return
    known = {
        *renames,
        *(name for catalog in {case.catalog for case in suite.routed} for name in catalog.names),
    }
    steps = Counter(
        old for case in suite.routed if not case.is_reviewed(renames) for old in case.label.splits
    )
    for old, new in splits.items():
        for name in (name for name in new if name not in known):
            remedy = suggestion(name, known, "check the spelling")
            yield f"`renames` splits {old} into {name}, which no catalog has; {remedy}"
    for old, count in steps.items():
        yield (
            f"{old} was split, and on {counted(count, 'step')} any of its parts counts as right, so a "
            "mix-up between them cannot show; settle those labels in the HTML report, or give them `expect`"
        )


def _sample_warning(suite: Suite) -> str | None:
    samples = dict.fromkeys(case.file for case in suite.routed if _SAMPLE_TAG in case.tags)
    if not samples or all(_SAMPLE_TAG in case.tags or DRAFT_TAG in case.tags for case in suite.routed):
        return None
    paths = ", ".join(os.path.relpath(suite.paths[file], suite.settings.root) for file in samples)
    return f"the sample cases of `jev-routing init` still count in your figures; delete {paths}"
