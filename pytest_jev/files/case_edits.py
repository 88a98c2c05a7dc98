"""Changes keys of steps in case files: in place, and in every file or in none."""

import codecs
import shutil
import uuid
from collections.abc import Collection, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from pytest_jev.errors import FileProblems, bad_file
from pytest_jev.files.cases import parse_cases
from pytest_jev.files.limits import MAX_YAML_BYTES
from pytest_jev.files.strict_yaml import is_null, parse_yaml
from pytest_jev.files.text import cannot_write, read_text
from pytest_jev.files.yaml_edits import YamlText

Entry = dict[str, Any]
# New values by key, for each step by its position in the file.
StepEdits = Mapping[int, Mapping[str, Any]]


def edit_case_files(edits: Mapping[Path, StepEdits]) -> None:
    """Raises FileProblems, and changes no file, unless every edit can be made."""
    texts = {path: _edited(read_text(path, MAX_YAML_BYTES), steps, path) for path, steps in edits.items()}
    for path, text in texts.items():
        parse_cases(text, path)
    _replace_all(texts)


def _edited(text: str, edits: StepEdits, path: Path) -> str:
    """The result is read back, so that no form of YAML can make an edit change something else."""
    data = parse_yaml(text, path).data
    key = "cases" if isinstance(data.get("cases"), list) else "steps"
    wanted = [_present({**step, **edits.get(index, {})}) for index, step in enumerate(data[key])]
    rest = data | {key: None}
    names = dict.fromkeys(name for values in edits.values() for name in values)
    done: set[tuple[int, str]] = set()
    pending = edits
    while pending:
        attempts = {(index, name) for index, values in pending.items() for name in values}
        source = YamlText(text)
        entry = source.root.entry(key)
        if entry is None or entry[1].is_alias or attempts & done:
            raise _cannot_edit(path)
        done |= attempts
        text = source.with_values((entry[1].children[index], values) for index, values in pending.items())
        try:
            data = parse_yaml(text, path).data
        except FileProblems:
            raise _cannot_edit(path) from None
        # An edit also reaches the steps that merge an edited one, so they get their old value written out.
        pending = _differences(data[key], wanted, names)
    if data | {key: None} != rest or list(map(_present, data[key])) != wanted:
        raise _cannot_edit(path)
    return text


def _differences(steps: list[Entry], wanted: list[Entry], names: Collection[str]) -> StepEdits:
    found = {}
    for index, (step, goal) in enumerate(zip(map(_present, steps), wanted, strict=False)):
        values = {name: goal.get(name) for name in names if step.get(name) != goal.get(name)}
        if values:
            found[index] = values
    return found


def _present(step: Entry) -> Entry:
    return {name: value for name, value in step.items() if not is_null(value)}


def _cannot_edit(path: Path) -> FileProblems:
    return bad_file(
        path, None, "is written in a way that cannot be edited safely; make this file's changes by hand"
    )


def _replace_all(texts: Mapping[Path, str]) -> None:
    """Every draft is written before any file is replaced, and a failure puts the old ones back."""
    with ExitStack() as cleanup, ExitStack() as undo:
        moves = []
        try:
            for path, text in texts.items():
                # A link keeps pointing at its file.
                target = path.resolve()
                old = target.read_bytes()
                mark = codecs.BOM_UTF8 if old.startswith(codecs.BOM_UTF8) else b""
                draft, backup = (_beside(target, data, cleanup) for data in (mark + text.encode(), old))
                moves.append((target, draft, backup))
            for path, draft, backup in moves:
                undo.callback(_put_back, draft, backup, path)
                draft.replace(path)
        except OSError as error:
            raise cannot_write(path, error) from None
        undo.pop_all()


def _beside(path: Path, data: bytes, cleanup: ExitStack) -> Path:
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    cleanup.callback(draft.unlink, missing_ok=True)
    draft.write_bytes(data)
    shutil.copymode(path, draft)
    return draft


def _put_back(draft: Path, backup: Path, path: Path) -> None:
    if not draft.exists():
        backup.replace(path)
