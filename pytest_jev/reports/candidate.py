"""A candidate catalog against today's, for a terminal."""

import json
from collections import Counter
from collections.abc import Iterator

from pytest_jev.base.changes import server_instruction_changes
from pytest_jev.base.findings import finding
from pytest_jev.base.json_values import tokens_in
from pytest_jev.base.tools import Catalog
from pytest_jev.experiments.candidates import Comparison
from pytest_jev.gate.regression_rules import interval_in_words, remarks_on, verdict_in_words
from pytest_jev.grading.outcomes import Regression, Results
from pytest_jev.reports.plain_names import rate_title
from pytest_jev.wording.case_lines import failed_case_lines
from pytest_jev.wording.cautions import cautions, error_lines
from pytest_jev.wording.phrases import at_most, counted, dollars, share
from pytest_jev.wording.regression_lines import neighbour_lines, tool_lines

_MOST_LINES = 6


def verdict_line(regression: Regression, *, is_worse: bool) -> str:
    change = signed_change(regression)
    if is_worse:
        lead = "Better overall, but with a regression" if regression.is_better else "Worse"
        return f"{lead}: {'; '.join([change, *regression.failures, *remarks_on(regression)])}"
    if regression.is_better:
        return f"Better: {'; '.join([change, *remarks_on(regression)])}"
    return f"Can't tell: {change}; {verdict_in_words(regression)}"


def signed_change(regression: Regression) -> str:
    change = f"overall {regression.difference * 100:+.1f} points on {counted(regression.paired, 'step')}"
    return f"{change} ({interval_in_words(regression) or 'one group gives no interval'})"


def comparison_lines(comparison: Comparison) -> Iterator[str]:
    before, after, regression = comparison.before, comparison.after, comparison.regression
    yield from failed_case_lines(after, _MOST_LINES)
    lines = tool_lines(regression)
    if not regression.broken:
        lines.append("no tool lost a step")
    lines += [*_moves(comparison), *neighbour_lines(after)]
    # A candidate that was pulled or typed without them is measured without them.
    today, candidate = comparison.today, comparison.candidate
    lines += map(str, server_instruction_changes(today.instructions, candidate.instructions))
    lines += [_from_to(before, after, name) for name in ("top1", "abstain") if before.metrics[name].n]
    lines.append(_size_line(comparison))
    yield from (f"  {line}" for line in lines)
    yield from error_lines({step.id: step.error for step in after.steps if step.error}, _MOST_LINES)
    yield from (f"FAIL  {gate.name}: {gate.reason}" for gate in comparison.failed_thresholds)
    findings = [*regression.findings, *cautions(after)]
    if not before.metrics["abstain"].n:
        findings.append(finding("no-step-without-tool"))
    yield from map(str, findings)


def _moves(comparison: Comparison) -> list[str]:
    flips = (*comparison.regression.broken, *comparison.regression.fixed)
    moved = [flip for flip in flips if flip.before != flip.after]
    moves = Counter((flip.before or "a fallback", flip.after or "a fallback") for flip in moved)
    lines = [f"picks went from {old} to {new}: {steps:,}" for (old, new), steps in moves.most_common()]
    return at_most(_MOST_LINES // 2, lines, "such moves")


def _from_to(before: Results, after: Results, metric: str) -> str:
    return f"{rate_title(metric).lower()}: {share(before.metrics[metric])} -> {share(after.metrics[metric])}"


def _size_line(comparison: Comparison) -> str:
    has_parameters = "parameters" in (comparison.after.reads or ())
    old, new = (_tokens(catalog, has_parameters) for catalog in (comparison.today, comparison.candidate))
    costs = [results.metrics["cost_per_step"].value for results in (comparison.before, comparison.after)]
    cost = "unknown" if None in costs else " -> ".join(map(dollars, costs))
    return f"catalog: about {old:,} -> {new:,} tokens ({new / old - 1:+.0%}); cost a step: {cost}"


def _tokens(catalog: Catalog, has_parameters: bool) -> int:
    """Estimate the tokens of the catalog, as the router is sent it."""
    texts = [text for tool in catalog for text in (tool.name, tool.description, *tool.examples)]
    if has_parameters:
        texts += [json.dumps(tool.parameters, default=str) for tool in catalog if tool.parameters]
    return max(1, int(tokens_in(" ".join(texts))))


def edit_lines(today: Catalog, proposed: Catalog) -> Iterator[str]:
    """List the edits in full, so that a person can review them or carry them into code."""
    for new in proposed:
        old = today[new.name]
        if new != old:
            yield f"{new.name}:"
        if new.description != old.description:
            yield f"  - description: {' '.join(old.description.split())}"
            yield f"  + description: {new.description}"
        yield from (f"  + example: {example}" for example in new.examples if example not in old.examples)
