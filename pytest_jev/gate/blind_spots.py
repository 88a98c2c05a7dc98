"""What a regression verdict cannot see, and what would settle it."""

from collections.abc import Iterable, Iterator

from pytest_jev.base.decision import split_host_version
from pytest_jev.base.findings import Finding, finding
from pytest_jev.base.text import counted, listed
from pytest_jev.gate.differences import Differences
from pytest_jev.gate.pairs import Pairs, Subject, wrong_pick
from pytest_jev.gate.regression_rules import FEWEST_HITS, fewest_groups, takings_in_words
from pytest_jev.grading.answer import tools_called
from pytest_jev.grading.outcomes import (
    DRAFT_TAG,
    SERVER_INSTRUCTIONS,
    Breach,
    Regression,
    ToolEdit,
    offered_tools,
)

_MOST_NAMED = 5


def blind_spots(
    regression: Regression, pairs: Pairs, differences: Differences, routers: int
) -> Iterator[Finding]:
    excused = sum(differences.is_excused(old, new) for old, new in pairs.changed_picks)
    if excused:
        yield finding("hits-by-new-labels", steps=counted(excused, "step"))
    drafts = sum(1 for old, new in differences.pairs if DRAFT_TAG in new.tags and old.hit and not new.hit)
    if drafts:
        yield finding("drafts-broke", steps=counted(drafts, "drafted step"), tag=DRAFT_TAG)
    if pairs.sampled.all and not regression.failures and (regression.changed_answers or regression.changes):
        gaps = list(_gaps_in_sample(pairs.sampled, differences, routers))
        if gaps:
            yield finding("too-little-data", gaps=listed(gaps, _MOST_NAMED))
        held = [flip.id for flip in regression.broken if flip.held]
        if held:
            yield finding(
                "few-real-breaks", breaks=counted(len(held), "break"), steps=listed(held, _MOST_NAMED)
            )
    for own in differences.by_router():
        if own.after.stand_in and own.of_catalogs:
            yield finding("stand-in-answered", router=own.after.router)
    untested = _untested_new_tools(differences)
    if untested:
        yield finding("new-tool-untested", tools=listed(untested, _MOST_NAMED))
    before, now = (_find_host_versions(each.models) for each in (differences.before, differences.after))
    if before and now - before:
        yield finding("host-version-changed", now=listed(sorted(now - before)), before=listed(sorted(before)))


def _find_host_versions(models: Iterable[str]) -> set[str]:
    return {version for _, version in map(split_host_version, models) if version}


def unsent_server_edits(differences: Differences) -> Iterator[Breach]:
    """Jev never reads a server's instructions in production either, but a host shows them to a chat model."""
    for own in differences.by_router() if differences.server_edits else ():
        reads = {*(own.before.reads or ()), *(own.after.reads or ())}
        is_chat = "parameters" in reads and "priority" not in reads
        if is_chat and own.server_edits and SERVER_INSTRUCTIONS not in reads:
            words = (
                f"not measured: server instructions changed, and {own.after.router} is not sent them; "
                "remove `server_instructions = false`, or accept"
            )
            yield Breach("untested", None, words)


def _gaps_in_sample(sampled: Pairs, differences: Differences, routers: int) -> Iterator[str]:
    groups, fewest = len(sampled.group_sizes), fewest_groups(routers)
    if groups < fewest:
        yield f"it has {counted(groups, 'conversation')}, and a loss overall takes {fewest} to show"
    own = offered_tools(differences.after.steps, differences.after.catalogs)
    for name in dict.fromkeys(edit.name for edit in differences.edits if _is_sent(edit, differences)):
        tool = sampled.tools.get(Subject(name))
        if tool and tool.lost:
            yield f"the edited {name} lost {tool.lost:,} of its {counted(tool.hits_before, 'hit')}"
        elif name in own and (hits := tool.hits_before if tool else 0) < FEWEST_HITS:
            yield f"the edited {name} had only {counted(hits, 'hit')} in the baseline"
    standing = [new for _, new in sampled.broken if sampled.confirmation.held.get(new.id, True)]
    for name in differences.edited_tools:
        taken = [step for step in standing if wrong_pick(step) == name]
        if taken:
            yield f"the edited {takings_in_words(name, taken)}"


def _untested_new_tools(differences: Differences) -> list[str]:
    after = differences.after
    if not differences.added_tools or not after.complete:
        return []
    steps = [step for step in after.steps if DRAFT_TAG not in step.tags]
    wanted = {name for step in steps for name in (*step.expected, *step.expected_chain)}
    for step in steps:
        if step.checks and step.hit:
            wanted.update(step.checks.lookups.keys() & tools_called(step))
    own = offered_tools(after.steps, after.catalogs)
    return [name for name in differences.added_tools if name in own and name not in wanted]


def _is_sent(edit: ToolEdit, differences: Differences) -> bool:
    after = differences.after
    reads = {*(after.reads or ()), *(field for agent in after.agents.values() for field in agent.reads)}
    return after.reads is None or any(field in reads for field in edit.fields)
