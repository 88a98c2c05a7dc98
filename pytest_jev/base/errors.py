"""Errors whose message is meant for the user, and is shown without a traceback."""

from collections.abc import Iterable
from dataclasses import dataclass
from os import PathLike

_MOST_PROBLEMS_SHOWN = 50


class RoutingError(Exception):
    """The base of every error that this package raises on purpose.

    Its message names the cause and, where there is one, the file, the line and the remedy.
    """


@dataclass(frozen=True, slots=True)
class Problem:
    """One thing wrong in a file. The message says what, and how to fix it."""

    path: str | PathLike[str]
    line: int | None
    message: str

    def __str__(self) -> str:
        if self.line:
            return f"{self.path}:{self.line}: {self.message}"
        return f"{self.path}: {self.message}"


class InputError(RoutingError):
    """A file or argument that cannot be used as it is."""


class FileProblems(InputError):
    """Every problem found in some files."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = tuple(dict.fromkeys(problems))
        lines = [str(problem) for problem in self.problems[:_MOST_PROBLEMS_SHOWN]]
        if len(self.problems) > len(lines):
            lines.append(f"... and {len(self.problems) - len(lines)} more")
        super().__init__("\n".join(lines))


class NewerFormat(FileProblems):
    """A file from a later release, which must not be overwritten."""


class SettingsError(InputError):
    """Settings or options that cannot be used."""


class NotMeasured(RoutingError):
    """No result could be had, through no fault of the router's judgement."""


class ServiceError(NotMeasured):
    """The account, the model or the network failed, so further requests would fail too."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class BudgetSpent(NotMeasured):
    """The next request could take spending past a cap."""


def bad_file(path: str | PathLike[str], line: int | None, message: str) -> FileProblems:
    return FileProblems([Problem(path, line, message)])


def missing_extra(extra: str, needed_for: str) -> SettingsError:
    return SettingsError(
        f"{needed_for} needs the '{extra}' extra. In a clone of pytest-jev-routing, run: "
        f'pip install ".[{extra}]" (or, as a requirement, "pytest-jev-routing[{extra}]")'
    )
