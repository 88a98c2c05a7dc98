"""The rows of a test set, whatever its format, as independent cases and as runs of their own."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any

from pytest_jev.base.findings import finding
from pytest_jev.base.run import Expectation, Run, Step
from pytest_jev.base.text import REDACTED
from pytest_jev.base.tools import NO_TOOL
from pytest_jev.importers.messages.parts import LoggedCall, LoggedMessage
from pytest_jev.importers.reading import MOST_STEPS, Logged, Reading, part_name, slug
from pytest_jev.importers.records import Record
from pytest_jev.importers.run_builder import HISTORY, Conversation
from pytest_jev.importers.values import digest

UNLABELLED = "the test set has no check of tools here that a case can make"
# A longer table is taken for a sample of traffic, and a shorter one for cases that someone wrote.
MOST_WRITTEN_ROWS = 300

# A request with its label if it has one, or any other message of the conversation.
RowTurn = Step | LoggedMessage


@dataclass(frozen=True)
class Row:
    record: Record
    # The last is a Step. Their texts are not yet cleaned.
    turns: Sequence[RowTurn]
    # The row's own id, or else the request that one is made from.
    id: str = ""
    request: str = ""
    tags: tuple[str, ...] = ()
    group: str = ""


def is_labelled(step: Step) -> bool:
    return step.expect is not None or bool(step.expect_all or step.forbid)


def labelled_step(
    reading: Reading,
    expected: Sequence[Expectation] | None,
    forbidden: Iterable[Expectation] = (),
    *,
    alternatives: Sequence[Expectation] = (),
    needs_all: bool = False,
    in_order: bool = False,
) -> Step:
    """A step that holds only a label. With `expected` None, any tool that is not forbidden is right."""
    forbid, skip = [], None
    for entry in forbidden:
        # Without all its arguments, an entry would forbid more than it was meant to.
        if _checked(entry, reading) == entry:
            forbid.append(entry)
        else:
            reading.report(finding("forbidden-call-unchecked", tool=entry.tool))
            # The rest of the label would pass an answer that makes the forbidden call.
            skip = f"its forbidden call of {entry.tool} could not be imported; write it under `forbid`"
    step = Step(forbid=tuple(_distinct(forbid)), skip=skip)
    if expected is None:
        return step
    own = {entry.tool for entry in expected}
    others = [entry for entry in alternatives if entry.tool not in own]
    entries = [_checked(entry, reading) for entry in [*expected, *others]]
    choices = reading.choices
    choices.with_arguments += any(entry.checks_arguments for entry in entries)
    if needs_all and len(entries) > 1:
        choices.all_of_several += 1
        return replace(step, expect_all=tuple(entries), in_order=in_order)
    names = tuple(dict.fromkeys(entry.tool for entry in entries))
    choices.any_of_several += len(own - {NO_TOOL}) > 1
    if any(entry.checks_arguments for entry in entries):
        step = replace(step, expectations=tuple(_distinct(entries)))
    return replace(step, expect=() if names == (NO_TOOL,) else names)


def _distinct(entries: Iterable[Expectation]) -> Iterable[Expectation]:
    return {repr(entry): entry for entry in entries}.values()


def _checked(entry: Expectation, reading: Reading) -> Expectation:
    """No call could match an argument that is redacted, and a null is one that is not given."""
    if not (entry.checks_arguments and reading.checks_arguments):
        return Expectation(entry.tool)
    given: dict[str, Any] = entry.args or {}
    cleaned = reading.redactor.value(given)
    args = {
        key: value
        for key, value in given.items()
        if value is not None and cleaned.get(key) == value and REDACTED not in str(value)
    }
    is_clean = reading.redactor.definitions(entry.args_schema) == entry.args_schema
    return Expectation(entry.tool, args or None, entry.args_schema if is_clean else None)


def case_id_from(shown: str, request: str | None = None) -> str:
    """An id made from the request and not from the position, so that sorting a table moves no edit."""
    return f"{slug(shown, 32)}-{digest(shown if request is None else request)}".lstrip("-")


def build_runs(
    rows: Iterable[Row],
    reading: Reading,
    path: Path,
    name: str,
    *,
    folder: str = "",
    context: str = "",
    owner: str = "",
    is_table: bool = False,
) -> Iterator[Logged]:
    """Single requests share a file of this name. A conversation gets its own, in a folder of this name.

    Many skills call their sets evals.json, so the name of the skill that is the `owner` goes before it.
    """
    rest = iter(rows)
    first_rows = list(islice(rest, MOST_WRITTEN_ROWS + 1))
    is_sample = is_table and len(first_rows) > MOST_WRITTEN_ROWS
    shared = Run(independent=True, context=reading.prompt(context) or None, sample=is_sample or None)
    blank = Logged(run=shared, path=path, folder=folder, name=name, is_written=not is_sample)

    def build_file(cases: list[Step], part: int) -> Logged:
        logged = replace(blank, run=replace(shared, steps=tuple(cases)), name=part_name(name, part))
        if owner:
            return replace(logged, name=part_name(f"{owner}-{name}", part), former_name=logged.name)
        return logged

    clean = reading.redactor.text
    ids: Counter[str] = Counter()
    cases: list[Step] = []
    parts = 0
    for row in chain(first_rows, rest):
        last = row.turns[-1]
        assert isinstance(last, Step)
        redactor = reading.redactor.for_run()
        user = reading.prompt(last.user or "", redactor) if len(row.turns) == 1 else None
        shown = user if user is not None and row.request == last.user else reading.prompt(row.request)
        case_id = clean(row.id) or case_id_from(shown, row.request)
        ids[case_id] += 1
        if ids[case_id] > 1:
            case_id = f"{case_id}-{ids[case_id]}"
        tags, group = tuple(map(clean, row.tags)), clean(row.group) or None
        if user is None:
            run = _conversation(row, reading)
            run = replace(
                run, tags=tags, group=group, context=run.context or shared.context, sample=is_sample
            )
            yield replace(blank, run=run, folder=name, name=case_id, title=case_id if row.id else shown)
            continue
        skip = last.skip or (None if is_labelled(last) else UNLABELLED)
        cases.append(replace(last, id=case_id, user=user, tags=tags, group=group, skip=skip))
        if len(cases) == MOST_STEPS:
            yield build_file(cases, parts)
            cases, parts = [], parts + 1
    if cases:
        yield build_file(cases, parts)


def _conversation(row: Row, reading: Reading) -> Run:
    conversation = Conversation(row.record, reading)
    labels: dict[int, Step] = {}
    for turn, following in zip_longest(row.turns, row.turns[1:]):
        if isinstance(turn, LoggedMessage):
            conversation.add([turn], HISTORY)
            continue
        conversation.hear(turn.user or "")
        reply = following if isinstance(following, LoggedMessage) and following.role == "assistant" else None
        if is_labelled(turn):
            labels[conversation.step()] = turn
            if following and not (reply and reply.calls):
                # Later turns take it that this one went as expected.
                conversation.say("", _right_calls(turn))
        elif not reply:
            conversation.step(UNLABELLED)
    run = conversation.finish().run
    steps = list(run.steps)
    for index, turn in labels.items():
        steps[index] = replace(turn, id=steps[index].id, user=steps[index].user, calls=steps[index].calls)
    return replace(run, steps=tuple(steps))


def _right_calls(step: Step) -> list[LoggedCall]:
    first = step.expectations[:1] or [Expectation(name) for name in (step.expect or ())[:1]]
    return [LoggedCall("", each.tool, each.args) for each in step.expect_all or first if each.tool != NO_TOOL]
