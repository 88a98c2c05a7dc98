"""The rules by which paired steps are worse, or better, beyond noise, and their verdict in words."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from pytest_jev.base.text import counted, listed, p_in_words
from pytest_jev.base.tools import NO_TOOL
from pytest_jev.gate.pairs import Pair, Pairs, subjects_of
from pytest_jev.gate.statistics import mcnemar_p, sign_flip_p, tool_p
from pytest_jev.grading.answer import tools_called
from pytest_jev.grading.outcomes import Breach, Outcome, Regression, ToolChange, VerdictKind, only_forbids

SUITE_LEVEL, _SUITE_DRIFT_LEVEL = 0.02, 0.01
_TOOL_DECISIVE_LEVEL, _TOOL_LEVEL, _TOOL_DRIFT_LEVEL = 0.015, 0.005, 0.005
_MCNEMAR_LEVEL = _THEFT_LEVEL = 0.01
_PLAIN_LOSS_PERCENT = 4
# A tool is tested from this many groups with a loss, so one with fewer steps never is.
_FEWEST_LOSSES = 3
FEWEST_HITS, _FEWEST_HITS_IF_EDITED = 5, 2
# Among more edited tools than this, noise alone would wipe a small one out.
_FEW_EDITS = 3


def losses_since_baseline(pairs: Pairs, edited: Sequence[str] = (), routers: int = 1) -> list[Breach]:
    """The suite's loss first, then at most one for each tool, then the thefts. `routers` share each level.

    Only the suite rule counts written cases.
    """
    suite_loss, pairs = _suite_loss(pairs, SUITE_LEVEL / routers), pairs.sampled
    losses = _one_each(
        *suite_loss,
        *_plain_loss(pairs, _MCNEMAR_LEVEL / routers),
        *_tool_losses(pairs, _TOOL_DECISIVE_LEVEL, routers, decisive_only=True),
        *_tool_losses(pairs, _TOOL_LEVEL, routers, decisive_only=False),
        *_wipe_outs(pairs, edited if len(edited) <= _FEW_EDITS else ()),
    )
    return [*losses, *_thefts(pairs, edited, _THEFT_LEVEL / routers)]


def losses_since_anchor(pairs: Pairs, routers: int = 1) -> list[Breach]:
    """Stricter levels, since every edit is one more look at the same anchor."""
    return _one_each(
        *_suite_loss(pairs, _SUITE_DRIFT_LEVEL / routers),
        *_tool_losses(pairs, _TOOL_DRIFT_LEVEL, routers, decisive_only=True),
        *_wipe_outs(pairs, ()),
    )


def is_better(pairs: Pairs, routers: int = 1) -> bool:
    """The suite rule, mirrored."""
    if len(pairs.fixed) <= len(pairs.broken):
        return False
    return sign_flip_p(-score for score in pairs.group_scores) <= SUITE_LEVEL / routers


def fewest_groups(routers: int = 1) -> int:
    """With fewer, even a loss in every one is likelier than the suite rule's level."""
    return math.ceil(-math.log2(SUITE_LEVEL / routers))


def steps_to_reanchor(
    since_baseline: Pairs, since_anchor: Sequence[Pair], edited: Sequence[str] = (), routers: int = 1
) -> set[str]:
    """The ids of the steps whose anchor moves to today's answer when this run is accepted."""
    moved: set[str] = set()
    losses = [loss for loss in losses_since_baseline(since_baseline, edited, routers) if loss.rule == "loss"]
    # Moving one tool's anchor changes the churn that the others are held against, so this repeats
    # until nothing fails: an accepted run must pass.
    while True:
        pairs = Pairs((new if new.id in moved else old, new) for old, new in since_anchor)
        tools = {loss.tool for loss in losses + losses_since_anchor(pairs, routers)}
        if None in tools or is_better(pairs, routers):
            return {new.id for _, new in since_anchor}
        wanted = {
            new.id for _, new in since_anchor if not tools.isdisjoint(each.tool for each in subjects_of(new))
        }
        if wanted <= moved:
            return moved
        moved |= wanted


def newly_risky(pairs: Pairs, risky: Sequence[str]) -> list[tuple[str, Pair]]:
    if not risky:
        return []
    return [(tool, (old, new)) for old, new in pairs.all for tool in newly_risky_calls(old, new, risky)]


def newly_risky_calls(old: Outcome, new: Outcome, risky: Sequence[str]) -> list[str]:
    """Each wrong call of a risky tool that the earlier answer did not make."""
    if old.hit and old.wrong_identifier is None:
        # Its arguments are unknown, and may have been just as wrong.
        new = replace(new, wrong_identifier=None)
    return [tool for tool in risky_calls(new, risky) if tool not in risky_calls(old, risky)]


def risky_calls(step: Outcome, risky: Sequence[str]) -> list[str]:
    """The tools that one of these patterns matches, and that the answer wrongly calls, even beside a hit."""
    lookups = step.checks.lookups if step.checks else ()
    right = {*step.expected, *step.expected_chain, *lookups, *(() if only_forbids(step) else step.serves)}
    # The right tool with the wrong arguments is a wrong call too.
    wrong = [
        tool
        for tool in tools_called(step)
        if tool not in right
        or (step.args_hit is False and tool in step.expected)
        or (step.wrong_identifier and tool == step.choice)
    ]
    return [tool for tool in wrong if any(fnmatchcase(tool, pattern) for pattern in risky)]


def _one_each(*losses: Breach) -> list[Breach]:
    first: dict[str | None, Breach] = {}
    for loss in losses:
        first.setdefault(loss.tool, loss)
    return list(first.values())


def flips_in_words(broken: int, fixed: int) -> str:
    return f"{counted(broken, 'step')} broke and {fixed:,} {'was' if fixed == 1 else 'were'} fixed"


def _suite_loss(pairs: Pairs, level: float) -> Iterator[Breach]:
    broken, fixed = len(pairs.broken), len(pairs.fixed)
    if broken > fixed:
        p = sign_flip_p(pairs.group_scores)
        if p <= level:
            yield Breach("loss", None, f"{flips_in_words(broken, fixed)}, beyond noise ({p_in_words(p)})")


def _plain_loss(pairs: Pairs, level: float) -> Iterator[Breach]:
    """For a loss that lies in too few groups for the suite rule."""
    broken, fixed, steps = len(pairs.broken), len(pairs.fixed), len(pairs.all)
    if 100 * (broken - fixed) >= _PLAIN_LOSS_PERCENT * steps:
        p = mcnemar_p(broken, fixed)
        if p <= level:
            points = 100 * (broken - fixed) / steps
            yield Breach(
                "loss",
                None,
                f"{flips_in_words(broken, fixed)}, a loss of {points:.1f} points ({p_in_words(p)})",
            )


def _tool_losses(pairs: Pairs, level: float, routers: int, *, decisive_only: bool) -> Iterator[Breach]:
    losses, gains = pairs.groups_by_tool(decisive_only=decisive_only)
    for subject, count in losses.most_common():
        if count < _FEWEST_LOSSES or (
            gains[subject] and mcnemar_p(count, gains[subject]) > _MCNEMAR_LEVEL / routers
        ):
            continue
        tool = pairs.tools[subject]
        p = tool_p(
            steps=len(pairs.all),
            tools=sum(
                each.steps >= _FEWEST_LOSSES
                for each in pairs.tools.values()
                if each.lost or not each.is_forbidden
            ),
            tool_steps=tool.steps,
            losses=count,
            gains=gains.total(),
        )
        if p <= level / routers:
            record = f"lost {tool.lost:,} of its {tool.hits_before:,} hits and gained {tool.gained:,}"
            if tool.is_forbidden:
                record = _offences_in_words(tool)
            yield Breach("loss", tool.name, f"{tool.name} {record}, beyond noise ({p_in_words(p)})")


def _wipe_outs(pairs: Pairs, edited: Sequence[str]) -> Iterator[Breach]:
    if not pairs.broken:
        return
    for (name, _), tool in pairs.tools.items():
        hits = tool.hits_before - tool.lost + tool.gained
        fewest = _FEWEST_HITS_IF_EDITED if name in edited else FEWEST_HITS
        if tool.hits_before >= fewest and 4 * hits <= tool.hits_before:
            record = (
                _offences_in_words(tool)
                if tool.is_forbidden
                else f"fell from {tool.hits_before:,} hits to {hits:,}"
            )
            yield Breach("loss", name, f"{name} {record}")


def _offences_in_words(tool: ToolChange) -> str:
    return f"is now called on {tool.lost:,} of the {counted(tool.steps, 'step')} where it is forbidden"


def _thefts(pairs: Pairs, edited: Sequence[str], level: float) -> Iterator[Breach]:
    suite_loss = sum(sign for _, sign, decisive in pairs.flips if decisive)
    for name in edited:
        flips = pairs.takings.get(name, [])
        scores: Counter[str] = Counter()
        for step, sign in flips:
            scores[step.group] += sign
        # Where the suite gains most of it back, the tool has only taken another wrong pick's place.
        if scores.total() <= 0 or 2 * suite_loss < scores.total():
            continue
        p = len(edited) * sign_flip_p(scores.values())
        if p <= level:
            taken = [step for step, sign in flips if sign > 0]
            record = f"{takings_in_words(name, taken)} and gave back {len(flips) - len(taken):,}"
            yield Breach("theft", name, f"{record}, beyond noise ({p_in_words(p)})")


def takings_in_words(name: str, taken: Sequence[Outcome]) -> str:
    losses: Counter[str] = Counter()
    for step in taken:
        losses.update(["those that only forbid"] if only_forbids(step) else step.expected or [NO_TOOL])
    losers = [tool for tool, _ in losses.most_common()]
    return f"{name} took {counted(len(taken), 'step')} from {listed(losers, 3)}"


# What befell the written cases with each verdict, after their number.
CASE_FATES: dict[VerdictKind, str] = {
    "broken": "broke",
    "risky": "newly called a risky tool",
    "new": "missed, with no accepted answer yet",
    "edited": "missed after an edit to the case",
    "not retried": "missed, without the retries that tell a break from noise",
}


def verdict_in_words(regression: Regression) -> str:
    return "; ".join([_finding(regression), *remarks_on(regression)])


def remarks_on(regression: Regression) -> Iterator[str]:
    """What the counts of flips must be read with."""
    if not regression.unconfirmed and any(f.held is not None for f in regression.broken + regression.fixed):
        yield _what_held(regression)
    if regression.relabelled:
        yield (
            f"labels changed on {counted(regression.relabelled, 'step')}, "
            f"of which {regression.relabelled_breaks:,} broke under the old label"
        )


def change_in_words(regression: Regression) -> str:
    """The size of the change, without its sign, and the interval."""
    return f"{abs(regression.difference) * 100:.1f} points ({interval_in_words(regression) or 'no interval'})"


def interval_in_words(regression: Regression) -> str | None:
    if regression.largest_loss is None or regression.largest_gain is None:
        return None
    return f"95%: {-regression.largest_loss * 100:+.1f} to {regression.largest_gain * 100:+.1f}"


def loss_in_words(loss: float) -> str:
    """Rounded up, so that it never claims too much."""
    return f"{math.ceil(loss * 1000) / 10:.1f} points"


def _finding(regression: Regression) -> str:
    """A gain comes first, even in a failure. A pass says what it rules out."""
    gain = f"overall it gained {change_in_words(regression)}"
    if regression.failures:
        failures = "; ".join(regression.failures)
        # With steps left out, the gain may be only that of the rest.
        if regression.difference > 0 and not (regression.unconfirmed or regression.lost):
            return f"{gain}, but {failures}"
        return failures
    steps = counted(regression.paired, "compared step")
    if regression.changed_answers == 0:
        return f"no answer has changed on {steps}"
    flips = f"of {steps}, {flips_in_words(len(regression.broken), len(regression.fixed))}"
    record = f"{flips}; {_ruled_out(regression.largest_loss)}"
    if regression.is_better:
        return f"{gain}: {record}"
    return record


def _ruled_out(largest_loss: float | None) -> str:
    if largest_loss is None:
        return "one group gives no interval, so no loss is ruled out"
    if largest_loss <= 0:
        return "overall, routing is no worse"
    return f"a loss of more than {loss_in_words(largest_loss)} is ruled out"


def _what_held(regression: Regression) -> str:
    parts = []
    for flips, noun, plural in ((regression.broken, "break", "breaks"), (regression.fixed, "fix", "fixes")):
        asked = [flip for flip in flips if flip.held is not None]
        if asked:
            parts.append(f"{sum(bool(flip.held) for flip in asked):,} of {counted(len(asked), noun, plural)}")
    words = f"{' and '.join(parts)} came back on retry"
    unasked = sum(flip.held is None for flip in regression.broken + regression.fixed)
    if unasked:
        words += f" ({counted(unasked, 'more flip')} counted without a retry)"
    held = [flip for flip in regression.broken if flip.held and flip.after]
    takers = Counter(flip.after for flip in held if flip.only_forbids == (flip.after in flip.expected))
    for taker, steps in takers.most_common(1):
        words += f", and {steps:,} of those went to {taker}"
    return words
