"""Decides whether routing got worse beyond noise, against earlier results."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from pytest_jev.base.decision import State
from pytest_jev.base.findings import Finding
from pytest_jev.base.renames import with_new_patterns
from pytest_jev.base.text import counted, listed
from pytest_jev.gate.blind_spots import blind_spots, unsent_server_edits
from pytest_jev.gate.differences import Differences
from pytest_jev.gate.pairing import Pairing, Regraded, changed_terms, on_baselines_terms, pairing_of
from pytest_jev.gate.pairs import Pair, Pairs, forbidden_tools_called, is_worse_answer, tools_of
from pytest_jev.gate.regression_rules import (
    CASE_FATES,
    is_better,
    loss_in_words,
    losses_since_anchor,
    losses_since_baseline,
    newly_risky,
    risky_calls,
    steps_to_reanchor,
    verdict_in_words,
)
from pytest_jev.gate.statistics import mcnemar_p
from pytest_jev.gate.thresholds import escaped_thresholds
from pytest_jev.grading.answer import pick_of
from pytest_jev.grading.metrics import Gate
from pytest_jev.grading.outcomes import (
    DRAFT_TAG,
    FAILING_KINDS,
    REGRESSION_GATE,
    Breach,
    Flip,
    GateResult,
    Outcome,
    Regression,
    Results,
    Verdict,
    is_whole,
    only_forbids,
)


@dataclass(frozen=True)
class _Rules:
    """The rules that read the answers."""

    edited: Sequence[str]
    routers: int
    risky: Sequence[str]
    max_loss: float | None
    record_command: str

    def breaches(self, pairing: Pairing) -> list[Breach]:
        pairs = pairing.since_baseline
        return [*self._losses(pairing), *self._risky_calls(pairs), *self._unbounded_loss(pairs)]

    def _losses(self, pairing: Pairing) -> Iterator[Breach]:
        pairs = pairing.since_baseline
        if pairs.confirmation.due:
            words = (
                f"not measured: {counted(len(pairs.sampled.flips), 'step')} "
                "flipped, and the answers that would "
                f"confirm them are not all recorded; run: {self.record_command}"
            )
            yield Breach("unconfirmed", None, words)
            return
        losses = losses_since_baseline(pairs, self.edited, self.routers)
        yield from losses
        if not pairing.regraded.anchor:
            return
        named = {loss.tool for loss in losses if loss.rule == "loss"}
        for loss in losses_since_anchor(Pairs(pairing.since_anchor), self.routers):
            if loss.tool not in named:
                words = f"drift, counting the losses accepted since the anchor: {loss.words}"
                yield Breach("drift", loss.tool, words)

    def _risky_calls(self, pairs: Pairs) -> Iterator[Breach]:
        calls = newly_risky(pairs, self.risky)
        for tool, count in Counter(tool for tool, _ in calls).items():
            ids = listed([new.id for called, (_, new) in calls if called == tool], 3)
            words = f"the risky tool {tool} is now wrongly picked on {counted(count, 'step')}: {ids}"
            yield Breach("risky", tool, words)

    def _unbounded_loss(self, pairs: Pairs) -> Iterator[Breach]:
        if self.max_loss is None or not (pairs.changed_picks or pairs.flips):
            return
        limit = f"max_loss is {self.max_loss:g}"
        if pairs.interval is None:
            words = f"{limit}, but one group gives no interval, so no loss is ruled out; add runs"
            yield Breach("max_loss", None, words)
        elif pairs.interval[0] > self.max_loss:
            words = f"a loss of {loss_in_words(pairs.interval[0])} is not ruled out, and {limit}"
            yield Breach("max_loss", None, words)


def regression_between(
    before: Results,
    after: Results,
    regraded: Regraded | None = None,
    *,
    risky: Sequence[str] = (),
    max_loss: float | None = None,
    routers: int = 1,
    gates: Sequence[Gate] = (),
    record_command: str = "",
    untested: Sequence[Breach] = (),
) -> Regression:
    """Pairs the steps by id and applies the gate's rules. Drift needs the anchor, in `regraded`.

    `routers` is how many share the levels, and `gates` are the thresholds that `after` is held to.
    """
    regraded = regraded or Regraded()
    pairing = pairing_of(before, after, regraded)
    pairs, differences = pairing.since_baseline, Differences(before, after, pairing.paired, regraded.renames)
    rules = _Rules(
        differences.edited_tools,
        routers,
        with_new_patterns(risky, regraded.renames),
        max_loss,
        record_command,
    )
    breaches = [*rules.breaches(pairing), *_gaps(pairing, differences)]
    due = pairs.confirmation.due
    terms = changed_terms(before, pairing)
    if terms and not breaches:
        earlier = on_baselines_terms(before, after, regraded)
        due = earlier.since_baseline.confirmation.due
        lead = f"with the baseline's {' and '.join(terms)}, as until the next accept"
        breaches = [replace(each, words=f"{lead}, {each.words}") for each in rules.breaches(earlier)]
    known = {step.id for step in before.steps if step.error is None}
    new_steps = [step for step in after.steps if step.id not in known]
    breaches[:0] = _failed_cases(after)
    breaches += [*_risky_calls_in(new_steps, rules.risky), *escaped_thresholds(gates, differences), *untested]
    breaches += unsent_server_edits(differences)
    largest_loss, largest_gain = pairs.interval or (None, None)
    regression = Regression(
        paired=len(pairs.all),
        p_value=mcnemar_p(len(pairs.broken), len(pairs.fixed)),
        metrics_before=before.metrics,
        breaches=tuple(breaches),
        failures=tuple(each.words for each in breaches),
        broken=tuple(_flip(pair, pairs) for pair in pairs.broken),
        fixed=tuple(_flip(pair, pairs) for pair in pairs.fixed),
        new=tuple(step.id for step in new_steps),
        lost=pairing.lost,
        added_tools=differences.added_tools,
        differences=differences.changes,
        changes=tuple(map(str, differences.changes)),
        largest_loss=largest_loss,
        largest_gain=largest_gain,
        is_better=is_better(pairs, routers),
        changed_answers=sum(_answer(old) != _answer(new) for old, new in pairs.all),
        tools=tuple(tool for tool in pairs.tools.values() if tool.lost or tool.gained),
        edits=differences.edits,
        instruction_edits=differences.instruction_edits,
        server_edits=differences.server_edits,
        risky=tuple(
            replace(_flip(pair, pairs), after=tool) for tool, pair in newly_risky(pairs, rules.risky)
        ),
        relabelled=len(differences.relabelled),
        relabelled_breaks=differences.relabelled_breaks,
        unconfirmed=due,
    )
    return with_findings(regression, blind_spots(regression, pairs, differences, routers))


def with_findings(regression: Regression, more: Iterable[Finding]) -> Regression:
    findings = (*regression.findings, *more)
    return replace(regression, findings=findings, warnings=tuple(each.text for each in findings))


def _failed_cases(after: Results) -> Iterator[Breach]:
    """Each fails its own test too. A risky call has a rule of its own."""
    for kind, fate in CASE_FATES.items():
        ids = [step.id for step in after.steps if step.verdict and step.verdict.kind == kind]
        if ids and kind in FAILING_KINDS and kind != "risky":
            yield Breach("cases", None, f"{counted(len(ids), 'case')} {fate}: {listed(ids, 3)}")


def _risky_calls_in(new_steps: Sequence[Outcome], risky: Sequence[str]) -> Iterator[Breach]:
    """A wrong call of a risky tool needs no earlier answer to fail."""
    steps: dict[str, list[str]] = {}
    for step in new_steps if risky else ():
        for tool in risky_calls(step, risky) if DRAFT_TAG not in step.tags else ():
            steps.setdefault(tool, []).append(step.id)
    for tool, ids in steps.items():
        words = (
            f"the risky tool {tool} is wrongly picked on {counted(len(ids), 'new step')}: {listed(ids, 3)}"
        )
        yield Breach("risky", tool, words)


def reanchored(before: Results, after: Results, regraded: Regraded, routers: int = 1) -> set[str]:
    """The ids of the steps whose anchor moves to today's answer when `after` is accepted."""
    pairing = pairing_of(before, after, regraded)
    edited = Differences(before, after, pairing.paired, regraded.renames).edited_tools
    sampled = steps_to_reanchor(pairing.since_baseline, pairing.since_anchor, edited, routers)
    written = {
        new.id
        for old, new in pairing.paired
        if new.written and _moves_anchor(new, regraded.anchor.get(new.id, old))
    }
    return sampled | written | pairing.restated


def _moves_anchor(case: Outcome, anchor: Outcome) -> bool:
    """A flaky miss keeps its anchor, so that the case is still retried after the next edit."""
    if case.verdict and case.verdict.kind in ("broken", "risky", "edited"):
        return True
    return bool(case.hit) and not anchor.hit


def is_worse(regression: Regression, after: Results) -> bool:
    """Outside the gate. Partial results lack steps by their nature, which is no sign of a worse router."""
    rules = {breach.rule for breach in regression.breaches} - {"cases"}
    if any(
        step.verdict and step.verdict.fails and step.verdict.kind != "not retried" for step in after.steps
    ):
        return True
    return any(rule != "lost steps" or is_whole(after) for rule in rules)


def gate_of(regression: Regression, *, is_complete: bool = True) -> GateResult:
    verdict: Verdict = "pass" if is_complete else "skip"
    return GateResult(
        name=REGRESSION_GATE,
        verdict="fail" if regression.failures else verdict,
        reason=verdict_in_words(regression),
        warning=". ".join(regression.warnings) or None,
    )


def _gaps(pairing: Pairing, differences: Differences) -> Iterator[Breach]:
    """The ways in which the comparison has too little left to compare."""
    pairs = pairing.since_baseline.all
    if pairing.lost:
        first = next(iter(pairing.lost))
        which = f"are no longer measured, such as {first}"
        if len(pairing.lost) == 1:
            which = f"is no longer measured: {first}"
        words = f"{len(pairing.lost):,} of the baseline's steps {which}"
        yield Breach("lost steps", None, words)
    elif not pairs and is_whole(differences.before):
        words = (
            "no step is paired with the baseline, drafts apart, so no loss is ruled out; "
            f"review the drafts and remove the tag {DRAFT_TAG}"
        )
        yield Breach("lost steps", None, words)
    hits = [old for old, new in pairs if differences.saved[new.id].hit]
    vanished = sum(not old.hit for old in hits)
    if 2 * vanished > len(hits):
        words = (
            f"{vanished:,} of the baseline's {counted(len(hits), 'hit')} are misses under today's labels, "
            "rules and deadline_ms, so most steps can no longer break"
        )
        yield Breach("regraded", None, words)


def _answer(step: Outcome) -> object:
    return pick_of(step), step.probabilities, step.chain, step.hit, step.calls


def _request_in_state(old: Outcome, new: Outcome) -> str:
    """For files that were saved without requests. Only a miss kept its state there."""
    state = old.state if new.state is None else new.state
    if state is None:
        return ""
    return State(state).request


def _flip(pair: Pair, pairs: Pairs) -> Flip:
    old, new = pair
    missed = old if is_worse_answer(new, old) else new
    return Flip(
        id=new.id,
        expected=tools_of(new),
        before=pick_of(old),
        after=pick_of(new),
        decisive=pairs.is_decisive(old, new) or bool(new.verdict and new.verdict.kind == "broken"),
        held=pairs.confirmation.held.get(new.id),
        request=new.request or old.request or _request_in_state(old, new),
        only_forbids=only_forbids(new),
        forbidden=tuple(forbidden_tools_called(missed)),
        miss=missed.miss or missed.wrong_identifier or None,
        calls_before=old.calls,
        probabilities_before=old.probabilities,
        probabilities_after=new.probabilities,
    )
