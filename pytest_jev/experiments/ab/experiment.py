"""An experiment's plan, and the folder that holds it and the runs made so far."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, TypeAdapter

from pytest_jev.base.errors import InputError, bad_file
from pytest_jev.base.text import parse_json, read_text, write_text
from pytest_jev.base.validation import require_version, validated
from pytest_jev.base.workdir import append_line, read_lines
from pytest_jev.experiments.ab.run_counts import Arm, Slot, Tally
from pytest_jev.experiments.ab.task import Task
from pytest_jev.experiments.ab.verdict import RULE
from pytest_jev.providers.apis.services import JEV_USD_PER_MILLION
from pytest_jev.providers.chat import PROMPT, ChatRouter
from pytest_jev.settings.load import Settings
from pytest_jev.settings.targets import Target

_VERSION = 1
_TALLY = TypeAdapter(Tally)
# The plan's format takes these for defaults, and leaves them out.
_NEVER_SAVED = (
    ("decisions", "usd_per_million_input", JEV_USD_PER_MILLION),
    ("python", "usd_per_million_input", JEV_USD_PER_MILLION),
    ("chat", "prompt", PROMPT),
)


@dataclass(frozen=True, kw_only=True)
class Plan:
    target: Target
    chats: Mapping[str, ChatRouter]
    tasks: Sequence[Task]
    rounds: int
    max_steps: int
    agent: str | None

    @property
    def settings(self) -> Settings:
        return self.target.settings

    def slots(self) -> Iterator[Slot]:
        """List the runs to make. A task's two arms follow each other, and take turns to go first."""
        arms: tuple[Arm, Arm] = ("on", "off")
        for round_ in range(1, self.rounds + 1):
            for index, task in enumerate(self.tasks):
                for chat in self.chats:
                    in_turn = arms if (round_ + index) % 2 else arms[::-1]
                    for arm in in_turn:
                        yield chat, task.name, round_, arm

    def to_json(self) -> dict[str, Any]:
        settings = self.settings
        return {
            "version": _VERSION,
            "rule": asdict(RULE),
            "rounds": self.rounds,
            "max_steps": self.max_steps,
            "agent": self.agent,
            "tasks": {task.name: task.digest() for task in self.tasks},
            "chats": {name: _terms(settings.routers[name]) for name in self.chats},
            "router": {name: _terms(settings.routers[name]) for name in self.routers()},
            "state": _terms(self.target.state_table),
            "menu": settings.menu,
            "deadline_ms": self.target.deadline_ms,
            "min_tools": settings.min_tools,
        }

    def routers(self) -> list[str]:
        """The router under test, and those that it calls."""
        names = [self.target.router]
        for name in names:
            names += [inner for inner in self.settings.routers[name].inner_routers() if inner not in names]
        return names


class Experiment:
    """Reads what the folder holds, and refuses to carry it on under another plan."""

    def __init__(self, folder: Path, plan: Plan) -> None:
        self.plan = plan
        self.runs_path = folder / "runs.jsonl"
        self._voided_path = folder / "voided.jsonl"
        self._plan_path = folder / "experiment.json"
        if folder.exists() and not folder.is_dir():
            raise InputError(f"{folder} is a file; give --out a folder")
        self.runs = _tallies(self.runs_path)
        self.voided = _tallies(self._voided_path)
        # Off only in an experiment that was begun without it, whose runs could not be compared otherwise.
        self.prompt_caching = True
        if self._plan_path.exists():
            self._require_same_plan()
        elif self.runs_path.exists() or self._voided_path.exists():
            raise InputError(f"{folder} holds runs but no experiment.json; restore it, or use another --out")
        unseen = set(plan.slots())
        for run in self.runs:
            if run.slot not in unseen:
                name = f"{run.chat}, {run.task}, round {run.round}, {run.arm}"
                raise bad_file(
                    self.runs_path, None, f"holds a run twice or outside the plan ({name}); remove it"
                )
            unseen.remove(run.slot)

    def remaining(self) -> list[Slot]:
        finished = {run.slot for run in self.runs}
        return [slot for slot in self.plan.slots() if slot not in finished]

    def save_plan(self) -> None:
        saved = self.plan.to_json() | {"prompt_caching": self.prompt_caching}
        write_text(self._plan_path, json.dumps(saved, indent=2) + "\n")

    def finish(self, run: Tally) -> None:
        append_line(self.runs_path, json.dumps(run.model_dump()))
        self.runs.append(run)

    def void(self, run: Tally) -> None:
        append_line(self._voided_path, json.dumps(run.model_dump()))
        self.voided.append(run)

    def _require_same_plan(self) -> None:
        path, wanted = self._plan_path, self.plan.to_json()
        saved = parse_json(read_text(path), path)
        require_version(saved, _VERSION, path)
        if not isinstance(saved, dict) or "rule" not in saved or not isinstance(saved.get("chats"), dict):
            raise bad_file(path, None, "is not an experiment's plan; restore it, or use another --out")
        if self.runs:
            self.prompt_caching = saved.get("prompt_caching") is True
        # What no finished run rests on may still be fixed, such as a wrong model id.
        for name in saved["chats"].keys() & wanted["chats"].keys() - {run.chat for run in self.runs}:
            saved["chats"][name] = wanted["chats"][name]
        fixed_keys = list(wanted) if self.runs else ["rule"]
        for key in fixed_keys:
            if saved.get(key) != wanted[key]:
                raise bad_file(
                    path,
                    None,
                    f"fixed `{key}` before the first run, and a resume cannot change it: "
                    f"{_difference(saved.get(key), wanted[key])}. Go back to that, or use another --out",
                )


def _difference(saved: Any, wanted: Any) -> str:
    if isinstance(saved, dict) and isinstance(wanted, dict):
        key = next(
            key
            for key in [*saved, *wanted]
            if (key in saved, saved.get(key)) != (key in wanted, wanted.get(key))
        )
        return f"{key}: {_difference(saved.get(key), wanted.get(key))}"
    return f"the file has {json.dumps(saved)}, this run has {json.dumps(wanted)}"


def _terms(table: BaseModel) -> dict[str, Any]:
    """Return the settings that a resume must match. A service's address and key may change."""
    left_out = {"key_env", "key_header", "headers", "timeout_s"}
    terms = table.model_dump(mode="json", exclude_defaults=True, exclude=left_out)
    for kind, key, value in _NEVER_SAVED:
        if terms.get("kind") == kind and terms.get(key) == value:
            del terms[key]
    return terms


def _tallies(path: Path) -> list[Tally]:
    return [_tally(entry, path, line) for line, entry in read_lines(path)]


def _tally(entry: dict[str, Any], path: Path, line: int) -> Tally:
    require_version(entry, _VERSION, path)
    return validated(_TALLY, entry, path, lambda *_: line)
