"""What a regression verdict cannot see, and what would settle it."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import product

from pytest_jev.base.renames import with_new_patterns
from pytest_jev.base.words import counted, listed, p_in_words
from pytest_jev.gate.differences import Differences, tool_names
from pytest_jev.gate.pairs import Pairs, wrong_pick
from pytest_jev.gate.regression_rules import (
    FEWEST_HITS,
    fewest_groups,
    flips_in_words,
    risky_calls,
    takings_in_words,
)
from pytest_jev.grading.answer import tools_called
from pytest_jev.grading.outcomes import DRAFT_TAG, SERVER_INSTRUCTIONS, Regression, ToolEdit, offered_tools

_SUGGESTIVE = 0.05
_MOST_NAMED = 5


def blind_spots(
    regression: Regression, pairs: Pairs, differences: Differences, risky: Sequence[str], routers: int
) -> Iterator[str]:
    yield from _on_the_suite(pairs, differences, fewest_groups(routers))
    if not regression.failures:
        yield from _on_a_close_pass(regression, pairs, differences)
    for own in differences.by_router():
        yield from _on_unsent_edits(own)
    yield from _on_thin_tools(regression, pairs, differences)
    yield from _on_new_tools(differences)
    yield from _on_risky_tools(regression, differences, risky)


def _on_the_suite(pairs: Pairs, differences: Differences, fewest: int) -> Iterator[str]:
    excused = sum(differences.is_excused(old, new) for old, new in pairs.changed_picks)
    if excused:
        yield (
            f"on {counted(excused, 'step')} the pick changed, and counts as a hit only because labels or "
            "rules changed too; check those changes, or judge the edit without them"
        )
    stored = {step.id for step in differences.before.steps if step.gives_arguments}
    unstored = [new for _, new in pairs.all if new.checks and new.gives_arguments and new.id not in stored]
    if any(new.checks and new.checks.checks_arguments for new in unstored):
        yield "the baseline stored no calls, so arguments cannot be compared until the next accept"
    groups = len(pairs.group_sizes)
    if 0 < groups < fewest:
        yield (
            f"the paired steps are in {counted(groups, 'group')}, too few for the suite rule ever to fail; "
            f"add runs until there are {fewest} groups or more"
        )
    if pairs.quoted_fixes:
        yield (
            f"{counted(pairs.quoted_fixes, 'fix', 'fixes')} did not count, since the catalog quotes "
            "the step's request as an example"
        )
    drafts = sum(1 for old, new in differences.pairs if DRAFT_TAG in new.tags and old.hit and not new.hit)
    if drafts:
        yield (
            f"{counted(drafts, 'drafted step')} broke, and drafts count in no rule; "
            f"review them and remove the tag {DRAFT_TAG}"
        )


def _on_a_close_pass(regression: Regression, pairs: Pairs, differences: Differences) -> Iterator[str]:
    edited = {edit.name for edit in differences.edits if _is_sent(edit, differences)}
    losers = [tool for tool in regression.tools if tool.lost and tool.name in edited]
    if losers:
        records = [f"{t.name} lost {t.lost:,} of its {counted(t.hits_before, 'hit')}" for t in losers]
        yield (
            f"after its edit, {listed(records, _MOST_NAMED)}, which this suite cannot tell from noise; "
            "to settle it, add steps for the tool from other runs, and accept them before the edit"
        )
    yield from _on_takings(pairs, differences)
    held = [flip.id for flip in regression.broken if flip.held]
    if held:
        yield (
            f"{counted(len(held), 'break')} held when asked again, too few to fail a rule: "
            f"{listed(held, _MOST_NAMED)}; give a step that may never miss `must: true`"
        )
    if regression.p_value < _SUGGESTIVE:
        yield (
            f"{flips_in_words(len(pairs.broken), len(pairs.fixed))}, which suggests a loss (McNemar's "
            f"{p_in_words(regression.p_value)}) but fails no rule; more runs would settle it, "
            "and `max_loss` fails what cannot be ruled out"
        )


def _on_takings(pairs: Pairs, differences: Differences) -> Iterator[str]:
    standing = [new for _, new in pairs.broken if pairs.confirmation.held.get(new.id, True)]
    takings = {name: [s for s in standing if wrong_pick(s) == name] for name in differences.edited_tools}
    takers = sorted(filter(takings.get, takings), key=lambda name: -len(takings[name]))
    if takers:
        records = [takings_in_words(name, takings[name]) for name in takers[:_MOST_NAMED]]
        yield (
            f"after its edit, {'; '.join(records)}, which this suite cannot tell from noise; "
            "to settle it, add more such steps, and accept them before the edit"
        )


def _on_new_tools(differences: Differences) -> Iterator[str]:
    after = differences.after
    if not differences.added_tools or not after.complete:
        return
    wanted = {
        name
        for step in after.steps
        if DRAFT_TAG not in step.tags
        for name in (*step.expected, *step.expected_chain)
    }
    for step in after.steps:
        if step.checks and step.hit and DRAFT_TAG not in step.tags:
            wanted.update(step.checks.lookups.keys() & tools_called(step))
    own = offered_tools(after.steps, after.catalogs)
    untested = [name for name in differences.added_tools if name in own and name not in wanted]
    if untested:
        yield (
            f"no step expects the new {listed(untested, _MOST_NAMED)}, so nothing shows that it is picked "
            "when it should be; add steps for it, or draft some with `jev-routing synth`"
        )


def _on_unsent_edits(differences: Differences) -> Iterator[str]:
    after = differences.after
    unsent: dict[str, dict[str, None]] = {}
    for edit in differences.edits:
        for field in edit.fields:
            if after.reads is not None and field not in after.reads:
                unsent.setdefault(field, {})[edit.name] = None
    for field, names in unsent.items():
        yield (
            f"the {field} of {listed(list(names), _MOST_NAMED)} changed, and that was not tested: "
            f"the router {after.router} is never sent a tool's {field}"
        )
    reads = (*(differences.before.reads or ()), *(after.reads or ()))
    if differences.of_server_instructions and SERVER_INSTRUCTIONS not in reads:
        yield (
            "server instructions changed, and that was not tested: "
            f"the router {after.router} is not sent them"
        )
    if after.stand_in and differences.of_catalogs:
        yield (
            f"the catalog changed, and a keyword stand-in answered (the router {after.router}), which says "
            "little of your agent's own model; set `router` to that model to test the edit"
        )


def _on_thin_tools(regression: Regression, pairs: Pairs, differences: Differences) -> Iterator[str]:
    edited = dict.fromkeys(edit.name for edit in differences.edits if _is_sent(edit, differences))
    if not edited:
        return
    # No step can be added for a neighbour's tool.
    own = offered_tools(differences.after.steps, differences.after.catalogs)
    edited, hits = {name: None for name in edited if name in own}, dict.fromkeys(own, 0)
    hits.update((name, tool.hits_before) for name, tool in pairs.tools.items() if name in hits)
    judged = {breach.tool for breach in regression.breaches}
    short = [name for name, count in hits.items() if count < FEWEST_HITS and name not in judged]
    thin = [f"{name} ({counted(hits[name], 'hit')})" for name in edited if name in short]
    others = [name for name in short if name not in edited]
    if thin:
        alike = f"; also short of hits: {listed(others, 2 * _MOST_NAMED)}" if others else ""
        yield (
            f"this suite cannot judge the edit to {listed(thin, 2 * _MOST_NAMED)}: a tool needs "
            f"{FEWEST_HITS} hits in the baseline for less than a wipe-out to show, so add steps for it{alike}"
        )


def _is_sent(edit: ToolEdit, differences: Differences) -> bool:
    after = differences.after
    reads = {*(after.reads or ()), *(field for agent in after.agents.values() for field in agent.reads)}
    return after.reads is None or any(field in reads for field in edit.fields)


def _on_risky_tools(regression: Regression, differences: Differences, risky: Sequence[str]) -> Iterator[str]:
    if not risky:
        return
    names = tool_names(differences.after)
    followed = {pattern: with_new_patterns([pattern], differences.renames) for pattern in risky}
    idle = [each for each in risky if not any(fnmatchcase(*pair) for pair in product(names, followed[each]))]
    if idle:
        yield f"no tool matches {listed(idle, _MOST_NAMED)} under `risky`; check the spelling"
    new, patterns = set(regression.new), with_new_patterns(risky, differences.renames)
    unpaired = [step.id for step in differences.after.steps if step.id in new and risky_calls(step, patterns)]
    if unpaired:
        yield (
            f"a risky tool is wrongly picked on {counted(len(unpaired), 'new step')}, "
            f"which the baseline cannot judge: {listed(unpaired, 3)}"
        )
