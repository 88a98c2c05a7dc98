"""What an import says once it is done: a summary of its counts, and its notes and warnings."""

import os
from collections import Counter
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from pytest_jev.base.findings import Finding, finding
from pytest_jev.base.text import counted, listed, shortened
from pytest_jev.importers.importing import Import
from pytest_jev.importers.reading import Choices, Reading
from pytest_jev.importers.sampling import RARE_TAG, Sample

_MOST_LISTED = 5
_MANY_STEPS = 10_000


def summarize(job: Import, logs: dict[str, list[Path]], cases_dir: Path) -> Iterator[str]:
    tally, redactor, files = job.tally, job.reading.redactor, job.destination
    read = {name: len(set(paths) - job.reading.refusals.keys()) for name, paths in logs.items()}
    yield f"Read {', '.join(f'{_files(number)} as {name}' for name, number in read.items() if number)}."
    yield (
        f"Found {counted(tally.runs, 'run')}, {counted(tally.steps, 'step')} "
        f"({tally.without_tool:,} without a tool, {tally.several_tools:,} with several) "
        f"and {counted(tally.calls.total(), 'call')} "
        f"of {counted(len(tally.calls), 'tool')}."
    )
    if tally.only_forbidding:
        yield f"Any tool but the forbidden ones is right on {counted(tally.only_forbidding, 'step')}."
    if tally.history:
        yield f"Kept {counted(tally.history, 'earlier step')} as history only."
    if job.sample:
        yield from _summarize_sample(job.sample)
    for reason, steps in tally.skipped.most_common(_MOST_LISTED):
        yield f"Marked {counted(steps, 'step')} `skip`: {reason}."
    if tally.personal:
        values = counted(tally.personal.total(), "personal value")
        yield f"Replaced {values} with stand-ins{_by_kind(tally.personal)}."
    if redactor.redacted.total():
        yield f"Redacted {counted(redactor.redacted.total(), 'secret')}{_by_kind(redactor.redacted)}."
    if redactor.clipped["texts"]:
        characters = counted(redactor.clipped["characters"], "character")
        yield f"Clipped {counted(redactor.clipped['texts'], 'long text')} by {characters}."
    places = listed([os.path.relpath(cases_dir / folder) for folder in files.folders], _MOST_LISTED)
    unchanged = files.case_files - files.new - files.updated
    yield f"Case files in {places}: {files.new:,} new, {files.updated:,} updated, {unchanged:,} unchanged."
    if job.catalog:
        yield f"Catalog: {job.catalog.name} ({counted(len(job.catalog), 'tool')})."


def _files(number: int) -> str:
    return counted(number, "file")


def _by_kind(counts: Counter[Any]) -> str:
    kinds = ", ".join(f"{kind}: {number:,}" for kind, number in counts.most_common())
    return f" ({kinds})" if kinds else ""


def _with_counts(counts: Counter[str], most: int) -> str:
    return listed([f"{name} ({number:,})" for name, number in counts.most_common()], most)


def _summarize_sample(sample: Sample) -> Iterator[str]:
    drawn, added = sample.drawn, sample.added
    yield (
        f"Sampled {drawn.steps:,} of {counted(sample.whole.steps, 'step')} that can be measured, "
        f"in {drawn.groups:,} of {counted(sample.whole.groups, 'group')}."
    )
    if added.groups:
        yield (
            f"Added {counted(added.steps, 'step')} in {counted(added.groups, 'group')} for rare tools, "
            f"tagged {RARE_TAG}. They make the suite unlike the traffic."
        )
    elif sample.min_per_tool:
        yield "Added no group for rare tools."
    if sample.short:
        tools = listed(sample.short, _MOST_LISTED)
        yield f"The whole log has fewer than {sample.min_per_tool} steps for: {tools}."


def list_findings(job: Import) -> Iterator[Finding]:
    tally = job.tally
    yield from _list_choices(job.reading.choices)
    if tally.personal:
        yield finding("personal-data-replaced")
    if tally.failed_runs:
        yield finding("failed-runs", runs=counted(tally.failed_runs, "imported run"))
    if tally.narrowed:
        yield finding("labels-narrowed", steps=counted(tally.narrowed, "step"))
    if job.left_in_place:
        yield finding("left-in-place", files=counted(job.left_in_place, "case file"))
    if not job.sample and tally.steps > _MANY_STEPS:
        yield finding("many-steps")
    for problem in chain.from_iterable(job.reading.refusals.values()):
        yield finding("file-refused", problem=problem)
    if tally.outside:
        yield finding("outside-catalog", tools=_with_counts(tally.outside, _MOST_LISTED))
    if tally.lacking:
        yield finding("cases-skipped", cases=listed(list(map(shortened, dict.fromkeys(tally.lacking)))))
    for name, missing in job.undescribed.items():
        yield finding("descriptions-missing", catalog=name, tools=f"{missing:,}")
    for path, steps in tally.unread.items():
        yield finding("calls-missing", path=path, steps=counted(steps, "step"))
    for path, runs in tally.actions_as_text.items():
        yield finding("actions-as-text", path=path, runs=counted(runs, "run"))
    for path, runs in tally.unprompted.items():
        yield finding("no-user-message", path=path, runs=counted(runs, "run"))
    yield from job.reading.findings
    yield from list_left_out(job.reading)


def list_left_out(reading: Reading) -> Iterator[Finding]:
    return (finding("left-out", problem=problem) for problem in reading.gaps.values())


def _list_choices(choices: Choices) -> Iterator[Finding]:
    for code, steps in (
        ("any-of-several", choices.any_of_several),
        ("all-of-several", choices.all_of_several),
        ("arguments-checked", choices.with_arguments),
    ):
        if steps:
            yield finding(code, steps=counted(steps, "step"))
    for code, rows in (
        ("null-as-no-tool", choices.null_as_no_tool),
        ("null-as-other-skill", choices.null_as_other_skill),
        ("evals-as-triggers", choices.taken_as_triggers),
        ("rows-without-label", choices.without_label),
    ):
        if rows:
            yield finding(code, rows=counted(rows, "row"))
    if choices.unused_columns:
        yield finding("unused-columns", columns=listed(list(map(shortened, choices.unused_columns))))
    if choices.unread_assertions:
        yield finding("unread-assertions", kinds=_with_counts(choices.unread_assertions, 20))
    if choices.saved_results:
        yield finding("saved-results", paths=listed(list(map(str, choices.saved_results)), _MOST_LISTED))
