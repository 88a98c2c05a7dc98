"""Pairs results with earlier ones, and decides whether routing got worse beyond noise."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from pytest_jev.model.catalog import NO_TOOL, Catalog, Tool
from pytest_jev.model.changes import catalog_changes
from pytest_jev.model.results import CatalogRecord, Flip, Outcome, Regression, Results
from pytest_jev.stats.paired import mcnemar_p

_SIGNIFICANT = 0.05
# Identical requests have been seen to move a probability by up to 0.16.
_DECISIVE_MOVE = 0.25
_DECISIVE_LEAD = 3

Pair = tuple[Outcome, Outcome]


def regression_between(
    before: Results, after: Results, regraded: Mapping[str, Outcome] | None = None
) -> Regression:
    """`regraded` holds earlier answers graded under today's rules; without it the saved grades stand."""
    today = {step.id: step for step in after.steps}
    earlier = {step.id: step for step in before.steps if step.error is None}
    pairs, lost, relabelled = [], {}, 0
    for step_id, old in earlier.items():
        new = today.get(step_id)
        if new is None:
            lost[step_id] = "skipped" if step_id in after.skipped else "removed or renamed"
        elif new.error is not None:
            lost[step_id] = "not measured"
        elif new.fingerprint != old.fingerprint:
            lost[step_id] = "its id now holds another step"
        else:
            pairs.append(((regraded or {}).get(step_id, old), new))
            relabelled += set(old.expected) != set(new.expected)
    broken = tuple(_flip(old, new) for old, new in pairs if old.hit and not new.hit)
    fixed = tuple(_flip(old, new) for old, new in pairs if new.hit and not old.hit)
    p_value = mcnemar_p(len(broken), len(fixed))
    failures = list(_tool_failures(pairs, broken, fixed))
    if len(broken) > len(fixed) and p_value < _SIGNIFICANT:
        failures.insert(
            0, f"{len(broken)} steps broke and {len(fixed)} were fixed, beyond noise (p = {p_value:.2g})"
        )
    if lost:
        failures.append(
            f"{len(lost)} of the baseline's steps are no longer measured, such as {next(iter(lost))}"
        )
    known = {tool.name for catalog in before.catalogs.values() for tool in catalog.tools}
    offered = dict.fromkeys(tool.name for catalog in after.catalogs.values() for tool in catalog.tools)
    return Regression(
        paired=len(pairs),
        p_value=p_value,
        failures=tuple(failures),
        broken=broken,
        fixed=fixed,
        new=tuple(step_id for step_id in today if step_id not in earlier),
        lost=lost,
        added_tools=tuple(name for name in offered if name not in known),
        changes=tuple(dict.fromkeys(_changes(before, after, pairs, relabelled))),
    )


def verdict_in_words(regression: Regression) -> str:
    return "; ".join(regression.failures) or (
        f"{len(regression.broken)} of {regression.paired} paired steps broke and "
        f"{len(regression.fixed)} were fixed: not worse beyond noise (p = {regression.p_value:.2g})"
    )


def _flip(old: Outcome, new: Outcome) -> Flip:
    was, now = _mass_on_right_tools(old), _mass_on_right_tools(new)
    moved = abs(now - was) if was is not None and now is not None else 0
    return Flip(
        id=new.id,
        expected=new.expected or (NO_TOOL,),
        before=None if old.fallback else old.choice,
        after=None if new.fallback else new.choice,
        decisive=round(moved, 9) >= _DECISIVE_MOVE,
    )


def _mass_on_right_tools(step: Outcome) -> float | None:
    if not step.probabilities or step.fallback:
        return None
    return sum(step.probabilities.get(name, 0) for name in step.serves)


def _tool_failures(pairs: Sequence[Pair], broken: Sequence[Flip], fixed: Sequence[Flip]) -> Iterator[str]:
    breaks = Counter(tool for flip in broken if flip.decisive for tool in flip.expected)
    fixes = Counter(tool for flip in fixed if flip.decisive for tool in flip.expected)
    losses = Counter(tool for flip in broken for tool in flip.expected)
    still_hit = {tool for _, new in pairs if new.hit for tool in new.expected or (NO_TOOL,)}
    without_probabilities = {
        tool
        for old, new in pairs
        if old.hit and not new.hit and None in (_mass_on_right_tools(old), _mass_on_right_tools(new))
        for tool in new.expected or (NO_TOOL,)
    }
    for tool, count in losses.most_common():
        if breaks[tool] - fixes[tool] >= _DECISIVE_LEAD:
            yield f"{tool} lost {breaks[tool]} steps decisively and gained {fixes[tool]}"
        elif tool in without_probabilities and tool not in still_hit and count >= _DECISIVE_LEAD:
            yield f"{tool} lost all of its {count} hits"


def _changes(before: Results, after: Results, pairs: Sequence[Pair], relabelled: int) -> Iterator[str]:
    for old_key, new_key in dict.fromkeys((old.catalog, new.catalog) for old, new in pairs):
        yield from catalog_changes(_catalog(before.catalogs[old_key]), _catalog(after.catalogs[new_key]))
    if before.models != after.models:
        was, now = (", ".join(results.models) or "unknown" for results in (before, after))
        yield f"the answering model changed: {was} -> {now}"
    for setting in ("router", "state", "deadline_ms"):
        if getattr(before, setting) != getattr(after, setting):
            yield f"{setting} changed: {getattr(before, setting)} -> {getattr(after, setting)}"
    if changed := [
        name for name in before.rules | after.rules if before.rules.get(name) != after.rules.get(name)
    ]:
        yield f"equivalence rules changed: {', '.join(changed)}"
    if relabelled:
        yield f"labels changed on {relabelled} steps"


def _catalog(record: CatalogRecord) -> Catalog:
    return Catalog(tuple(Tool(tool.name, tool.description, examples=tool.examples) for tool in record.tools))
