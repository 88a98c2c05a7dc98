"""What any report of a run must be read with, whatever its gates say."""

from collections.abc import Iterator

from pytest_jev.analysis.misses import lateness
from pytest_jev.model.results import Results, mixed_versions
from pytest_jev.reports.phrases import counted

# A few late answers are ordinary, and the `fallback` rate has them.
_LATE_SHARE = 0.05


def cautions(results: Results) -> Iterator[str]:
    steps = [step for step in results.steps if step.error is None]
    late = lateness(steps, results.deadline_ms)
    if late and sum(step.fallback == "deadline" for step in steps) >= _LATE_SHARE * len(steps):
        yield late
    if mixed_versions(results):
        yield "the answers come from mixed model versions; --routing-record=all renews them"
    quoted = [step for step in steps if step.quoted]
    if quoted:
        held_out = sum(step.split == "validation" for step in quoted)
        leak = f", and drop the examples that quote {counted(held_out, 'step')} there" if held_out else ""
        yield (
            f"the catalog quotes the request of {counted(len(quoted), 'step')} as an example, which flatters "
            f'the router; gate on the validation half, with split = "validation"{leak}'
        )
