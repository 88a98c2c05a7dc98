"""Checks parsed data against its shape, and words each fault as a problem with a line."""

import difflib
import os
from collections.abc import Callable, Iterable
from typing import Annotated, Any, TypeVar

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError

from pytest_jev.errors import FileProblems, NewerFormat, Problem

T = TypeVar("T")
LineFinder = Callable[..., int | None]

CLOSED = ConfigDict(extra="forbid", allow_inf_nan=False, defer_build=True)
Name = Annotated[str, Field(min_length=1)]
Share = Annotated[float, Field(ge=0, le=1)]
NonNegative = Annotated[float, Field(ge=0)]

_EXPECTED = {
    "string_type": "should be text; put it in quotes if it holds a colon or brackets",
    "list_type": "should be a list, such as [a, b]",
    "tuple_type": "should be a list, such as [a, b]",
    "dict_type": "should be a set of keys and values",
    "model_type": "should be a set of keys and values",
    "dataclass_type": "should be a set of keys and values",
    "string_too_short": "is empty; fill it in",
    "missing": "is missing; add it",
}


def validated(
    adapter: TypeAdapter[T],
    data: Any,
    path: str | os.PathLike[str],
    line_of: LineFinder,
    under: tuple[str | int, ...] = (),
) -> T:
    """`under` is where the data stands in its file."""
    try:
        return adapter.validate_python(data)
    except ValidationError as error:
        faults = error.errors(include_url=False)
    keys = _keys_of(adapter)
    problems = []
    for fault in faults:
        location = (*under, *fault["loc"])
        where = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in location)
        if fault["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
            message = f"is not a known key; {suggestion(str(location[-1]), keys, 'remove it')}"
        else:
            message = _EXPECTED.get(fault["type"]) or fault["msg"].removeprefix("Value error, ")
        message = f"{where.lstrip('.') or 'the file'} {message.removeprefix('Input ')}"
        problems.append(Problem(path, line_of(*location), message))
    raise FileProblems(problems)


def _keys_of(adapter: TypeAdapter[Any]) -> list[str]:
    schema = adapter.json_schema()
    return [key for part in [schema, *schema.get("$defs", {}).values()] for key in part.get("properties", ())]


def suggestion(typed: str, known: Iterable[str], otherwise: str, cutoff: float = 0.6) -> str:
    close = difflib.get_close_matches(typed.lower(), [name for name in known if name != typed], 1, cutoff)
    return f"did you mean {close[0]!r}?" if close else otherwise


def require_version(data: Any, newest: int, path: str | os.PathLike[str], key: str = "version") -> None:
    """Refuse a later format as such, before its keys are taken for mistakes."""
    version = str(data.get(key)) if isinstance(data, dict) else ""
    if version.isascii() and version.isdigit() and len(version) < 10 and int(version) > newest:
        message = f"is in format version {version}, newer than this release reads; upgrade pytest-jev-routing"
        raise NewerFormat([Problem(path, 1, message)])
