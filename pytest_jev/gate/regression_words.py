"""The regression gate's verdict, as one line."""

import math
from collections import Counter
from collections.abc import Iterator

from pytest_jev.base.text import counted
from pytest_jev.gate.regression_rules import flips_in_words
from pytest_jev.grading.outcomes import Regression, VerdictKind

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
        if regression.difference > 0 and not regression.unconfirmed:
            return f"{gain}, but {failures}"
        return failures
    steps = counted(regression.paired, "paired step")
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
        return "any loss overall is ruled out"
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
