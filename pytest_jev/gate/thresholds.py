"""Judges thresholds, also on the steps and groups that they had in the baseline."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from pytest_jev.base.text import counted, listed
from pytest_jev.gate.differences import Differences
from pytest_jev.gate.misses import lateness
from pytest_jev.gate.regrading import under_label_of
from pytest_jev.gate.statistics import steps_for_bound
from pytest_jev.grading.metrics import RATES, Gate, Labelled, View, figure
from pytest_jev.grading.outcomes import (
    DRAFT_TAG,
    Breach,
    Figure,
    GateResult,
    Outcome,
    Regression,
    Results,
    Verdict,
)

_NEED_ARGUMENTS = ("args", "valid_args")
_NOT_BY_HITS = ("repeat_last", "restriction")
_HOPELESS = "at this rate more data cannot pass it, only a better router can"

# Words a value and its limit.
_Beside = Callable[[float, float], tuple[str, str]]


def judge(gate: Gate, suite: Sequence[Labelled], results: Results) -> GateResult:
    """`suite` is every step that could have run, and `results` has those that did."""
    wanted = {step.id for step in suite if gate.covers(step)}
    steps = [step for step in results.steps if step.id in wanted]
    unsettled = incomplete(len(wanted), steps)
    measured = None
    if not wanted and not gate.tag and any(map(replace(gate, tag=DRAFT_TAG).covers, suite)):
        verdict, reason = _fail(
            f"its steps are all drafts, which count in no gate; read them and remove the tag {DRAFT_TAG} "
            "at the top of their files, or delete them and run `jev-routing synth --keep`"
        )
    elif not wanted and gate.split:
        verdict, reason = _fail("it has no steps; run `jev-routing split`, or check its filters")
    elif not wanted:
        verdict, reason = _fail("it has no steps; check its filters and the cases")
    elif unsettled:
        verdict, reason = unsettled
    else:
        view = View(results.catalogs, results.menu)
        measured = figure(gate.metric, steps, view)
        if gate.metric in RATES:
            verdict, reason = _on_rate(gate, measured, steps, view, results)
        else:
            verdict, reason = _on_amount(gate, measured, steps, view)
    return GateResult(
        name=gate.name,
        verdict=verdict,
        reason=reason,
        metric=gate.metric,
        interval=gate.interval if gate.metric in RATES else None,
        min=gate.min,
        max=gate.max,
        figure=measured,
        lacks_steps=any(step.error for step in steps),
    )


def incomplete(wanted: int, steps: Sequence[Outcome]) -> tuple[Verdict, str] | None:
    """The verdict on a gate that lacks some of its steps."""
    unmeasured = sum(step.error is not None for step in steps)
    if unmeasured:
        return _fail(f"{unmeasured} of its {wanted} steps were not measured")
    if len(steps) < wanted:
        return "skip", f"only {len(steps)} of its {wanted} steps ran, and a partial run never passes a gate"
    return None


def _fail(reason: str) -> tuple[Verdict, str]:
    return "fail", reason


def _on_amount(gate: Gate, measured: Figure, steps: Sequence[Outcome], view: View) -> tuple[Verdict, str]:
    unknown = sum(step.fallback is None for step in steps if not figure(gate.metric, [step], view).n)
    if unknown:
        return _fail(f"{gate.metric} is unknown for {unknown} of its {len(steps)} steps")
    if measured.value is None:
        return _fail(f"{gate.metric} is unknown")
    return _compare(gate, (gate.metric, measured.value), (gate.metric, measured.value), _beside)


def _on_rate(
    gate: Gate, measured: Figure, steps: Sequence[Outcome], view: View, results: Results
) -> tuple[Verdict, str]:
    if measured.value is None:
        remedy = "; if it is meant for another router, give the gate `router`" * (
            gate.metric in _NEED_ARGUMENTS
        )
        return _fail(f"it has no steps that {gate.metric} counts{remedy}")
    low, high = measured.low, measured.high
    if gate.interval == "clustered":
        low, high = measured.clustered_low, measured.clustered_high
    if low is None or high is None:
        return _fail("all its steps come from one conversation, which gives no interval; add conversations")
    counts = f"({measured.hits:,}/{measured.n:,})"
    if gate.interval == "none":
        verdict, reason = _compare(gate, ("rate", measured.value), ("rate", measured.value), percents_apart)
        reason = f"{reason} {counts}"
    else:
        verdict, reason = _compare(gate, ("lower bound", low), ("upper bound", high), percents_apart)
        reason = f"rate {measured.value:.1%} {counts}, {reason}"
    if verdict == "fail":
        advice = [] if gate.interval == "none" else [_advice(gate, measured, low, high)]
        late = lateness(steps, results)
        loss = _loss_to_blame(gate, (low, high), steps, view, results.regression)
        if late and gate.metric != "repeat_last":
            advice = [each for each in advice if each is not _HOPELESS] + [late.text]
        elif loss:
            advice = [loss]
        elif advice and measured.hits == (measured.n if low < (gate.min or 0) else 0):
            advice.append('for a written set that is no sample, give the gate interval = "none"')
        return _fail("; ".join([reason, *advice]))
    if gate.metric.startswith("coverage"):
        restricted = figure("restriction", steps, view)
        if 2 * (restricted.hits or 0) < restricted.n:
            return _fail(
                f"{reason}, but the {view.policy} menu restricts only {restricted.hits} of {restricted.n} "
                "steps; the full catalog always covers, so at least half must be restricted"
            )
    return verdict, reason


def _loss_to_blame(
    gate: Gate,
    bounds: tuple[float, float],
    steps: Sequence[Outcome],
    view: View,
    regression: Regression | None,
) -> str | None:
    """More data is no remedy where the gate's own steps broke, beyond noise or by enough to fail it."""
    if regression is None or gate.metric in _NOT_BY_HITS:
        return None
    # A step may break in a way that this metric does not count, as `top1` ignores arguments.
    flipped = {flip.id for flip in (*regression.broken, *regression.fixed)}
    counts = {step.id: figure(gate.metric, [step], view).value for step in steps if step.id in flipped}
    wanted = 1 if bounds[0] < (gate.min or 0) else 0
    broken = sum(counts.get(flip.id) == 1 - wanted for flip in regression.broken)
    fixed = sum(counts.get(flip.id) == wanted for flip in regression.fixed)
    if broken <= fixed:
        return None
    loss = (broken - fixed) / figure(gate.metric, steps, view).n
    passed_before = _compare(gate, ("", bounds[0] + loss), ("", bounds[1] - loss), _beside)[0] == "pass"
    if not (regression.failures or passed_before):
        return None
    fixes = f"{fixed:,} {'was' if fixed == 1 else 'were'} fixed"
    return f"since the baseline, {broken:,} of its steps broke and {fixes}"


def _compare(
    gate: Gate, low: tuple[str, float], high: tuple[str, float], beside: _Beside
) -> tuple[Verdict, str]:
    checks = []
    if gate.min is not None:
        held = low[1] >= gate.min
        value, limit = beside(low[1], gate.min)
        checks.append((held, f"{low[0]} {value} {'>=' if held else '<'} {limit}"))
    if gate.max is not None:
        held = high[1] <= gate.max
        value, limit = beside(high[1], gate.max)
        checks.append((held, f"{high[0]} {value} {'<=' if held else '>'} {limit}"))
    failed = [words for held, words in checks if not held]
    if failed:
        return _fail(" and ".join(failed))
    return "pass", " and ".join(words for _, words in checks)


def _beside(value: float, limit: float, fewest_digits: int = 3) -> tuple[str, str]:
    """Both, with enough digits that rounding never puts the value on its limit, or past it."""
    if value == limit:
        return f"{value:g}", f"{limit:g}"
    texts = [f"{value:.{digits}{'f' if value >= 0.01 else 'g'}}" for digits in range(fewest_digits, 12)]
    telling = (text for text in texts if (float(text) - limit) * (value - limit) > 0)
    return next(telling, texts[0]), f"{limit:g}"


def percents_apart(value: float, limit: float) -> tuple[str, str]:
    """Write a rate and its limit in percent, with enough digits to tell them apart."""
    value_text, limit_text = _beside(round(value * 100, 12), round(limit * 100, 12), fewest_digits=1)
    return f"{value_text}%", f"{limit_text}%"


def _advice(gate: Gate, measured: Figure, low: float, high: float) -> str:
    """Whether more data could pass the gate. An upper limit is a lower one on the opposite rate."""
    observed = measured.value or 0.0
    bound, target = low, gate.min or 0.0
    if low >= target:
        observed, bound, target = 1 - observed, 1 - high, 1 - (gate.max or 0.0)
    if target >= 1:
        return "no amount of data brings a bound all the way to 0 or 1: loosen the limit"
    needed = steps_for_bound(observed, target) if observed > target else None
    if needed is None:
        return _HOPELESS
    if gate.interval == "clustered":
        # Clustering makes the suite worth the number of independent steps that would give its bound.
        worth = steps_for_bound(observed, bound) if 0 < bound < observed else None
        needed = round(needed * measured.n / min(worth or 1, measured.n))
    return f"at this rate about {max(needed, measured.n + 1):,} steps would pass it"


def escaped_thresholds(gates: Sequence[Gate], differences: Differences) -> Iterator[Breach]:
    if not gates:
        return
    after = differences.after
    pairs = [(differences.saved_under_new_names(new), new) for _, new in differences.pairs]
    for gate in gates:
        left = [(old, new) for old, new in pairs if gate.covers(old) and not gate.covers(new)]
        groups = {}
        if gate.interval == "clustered":
            groups = {new.id: old.group for old, new in pairs if old.group != new.group}
        if not (left or groups) or judge(gate, after.steps, after).verdict != "pass":
            continue
        returned = {new.id: _under_old_label(old, new, after.deadline_ms) for old, new in left}
        steps = [replace(returned.get(s.id, s), group=groups.get(s.id, s.group)) for s in after.steps]
        scope = [*after.steps, *(old for old, _ in left)]
        if judge(gate, scope, replace(after, steps=tuple(steps))).verdict == "fail":
            cause = "groups changed"
            if left:
                cause = f"{counted(len(left), 'step')} left it ({listed(list(returned), 3)})"
            yield Breach("scope", None, f"the gate {gate.name} passes only because {cause}")


def _under_old_label(old: Outcome, new: Outcome, deadline_ms: float | None) -> Outcome:
    if set(old.expected) == set(new.expected) and old.checks == new.checks:
        return new
    return replace(under_label_of(old, new, deadline_ms), expected=old.expected, checks=old.checks)
