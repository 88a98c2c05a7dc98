"""The Berkeley Function Calling Leaderboard: one-step cases, each with its own tools."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

from pytest_jev.base.errors import bad_file
from pytest_jev.base.run import Call, Run, Step
from pytest_jev.importers.messages.items import read_messages
from pytest_jev.importers.messages.parts import joined
from pytest_jev.importers.reading import Logged, Reading
from pytest_jev.importers.records import Record, json_records
from pytest_jev.importers.rows import MOST_WRITTEN_ROWS
from pytest_jev.importers.values import read_name, read_objects


def is_bfcl(data: dict[str, Any]) -> bool:
    return (
        "id" in data and isinstance(data.get("question"), list) and bool(data.keys() & {"function", "path"})
    )


def is_bfcl_answers(data: dict[str, Any]) -> bool:
    return data.keys() == {"id", "ground_truth"}


def read_bfcl(records: Iterable[Record], reading: Reading) -> Iterator[Logged]:
    for path, cases in groupby(records, lambda record: record.path):
        answers = _answers(path, reading)
        steps: dict[str, Step] = {}
        for record in cases:
            step = _case(record, answers, reading)
            if steps.setdefault(step.id, step) is not step:
                raise record.problem(f"has the id {step.id!r} twice; give each case its own")
        run = Run(
            steps=tuple(steps.values()), independent=True, sample=len(steps) > MOST_WRITTEN_ROWS or None
        )
        yield Logged(run=run, path=path, folder="bfcl", name=path.stem, is_written=True)


def _answer_path(path: Path) -> Path:
    return path.parent / "possible_answer" / path.name


def _answers(path: Path, reading: Reading) -> dict[str, Any]:
    if not _answer_path(path).is_file():
        return {}
    records = json_records(_answer_path(path), reading.report)
    return {read_name(record.data.get("id")): record.data.get("ground_truth") for record in records}


def _case(record: Record, answers: dict[str, Any], reading: Reading) -> Step:
    data, redactor = record.data, reading.redactor
    case_id, turns = read_name(data.get("id")), data.get("question")
    if not case_id or not isinstance(turns, list):
        raise record.problem("is not a BFCL case; it needs `id`, `question` and `function`")
    if "function" not in data or (len(turns) > 1 and isinstance(turns[0], list)):
        raise record.problem(
            "is a multi-turn BFCL case, which records no steps; import the single-turn files"
        )
    truth = answers.get(case_id, data.get("ground_truth"))
    if truth is None and "relevance" not in case_id:
        message = f"has no answer for {case_id}; BFCL's answers belong in {_answer_path(record.path)}"
        raise bad_file(record.path, record.line, message)
    messages = read_messages(read_objects(turns[0] if turns and isinstance(turns[0], list) else turns))
    listed = data["function"]
    tools = reading.catalog([listed] if isinstance(listed, dict) else listed, record)
    calls = tuple(
        Call(tool, redactor.value(_first_accepted(accepted), redactor.clip))
        for call in read_objects(truth)
        for tool, accepted in call.items()
    )
    if truth and not calls:
        raise record.problem(f"the answer for {case_id} is not a list of {{tool: arguments}}; fix it")
    # A relevance case takes any call as right, and an irrelevance case none.
    any_tool = tools.names if tools and truth is None and "irrelevance" not in case_id else ()
    return Step(
        id=case_id,
        user=reading.prompt(joined(message.text for message in messages)),
        calls=calls,
        expect=tuple({call.tool: None for call in calls}) or any_tool,
        tools=tools,
        skip=None if tools else "it is offered no tools",
    )


def _first_accepted(arguments: Any) -> Any:
    """Each argument lists the values that are right; an empty text among them means it may be left out."""
    if not isinstance(arguments, dict):
        return arguments
    return {
        name: _first_accepted(values[0]) if isinstance(values, list) else values
        for name, values in arguments.items()
        if values != [] and not (isinstance(values, list) and values[0] == "")
    }
