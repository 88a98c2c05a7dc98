"""Checks parsed data against its shape, and holds the types that settings are made of."""

import difflib
import math
import os
from collections.abc import Callable, Iterable
from functools import cache
from typing import Annotated, Any, TypeVar
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
)

from pytest_jev.base.errors import FileProblems, NewerFormat, Problem, bad_file
from pytest_jev.base.text import shortened
from pytest_jev.base.user_code import REFERENCE

T = TypeVar("T")
LineFinder = Callable[..., int | None]

CLOSED = ConfigDict(extra="forbid", allow_inf_nan=False, defer_build=True)
Name = Annotated[str, Field(min_length=1)]
Share = Annotated[float, Field(ge=0, le=1)]
NonNegative = Annotated[float, Field(ge=0)]

# More than are shown. Later faults are counted, without the cost of finding a line and a remedy.
_MOST_FAULTS_EXPLAINED = 200
_MOST_FAULTS = 100_000
_NOT_KEYS = ("dict_type", "model_type", "dataclass_type")
_EXPECTED = {
    "string_type": "should be text; put it in quotes if it holds a colon or brackets",
    "list_type": "should be a list, such as [a, b]",
    "tuple_type": "should be a list, such as [a, b]",
    "string_too_short": "is empty; fill it in",
    "too_short": "is empty; fill it in",
    "bool_type": "should be true or false, without quotes",
    "bool_parsing": "should be true or false",
    "float_type": "should be a number, without quotes",
    "float_parsing": "should be a number, such as 0.5, without a unit",
    "int_type": "should be a whole number, without quotes",
    "missing": "is missing; add it",
}
_adapter_of: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def adapter_of(shape: type[T]) -> TypeAdapter[T]:
    """Built once: that takes longer than checking most files does."""
    return _adapter_of(shape)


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
        if error.error_count() > _MOST_FAULTS:
            message = f"has {error.error_count():,} faults; check that it is the right kind of file"
            raise bad_file(path, None, message) from None
        faults = error.errors(include_url=False, include_input=False)
    schema = adapter.json_schema()
    problems = []
    for number, fault in enumerate(faults):
        is_explained = number < _MOST_FAULTS_EXPLAINED
        location = (*under, *fault["loc"])
        where = "".join(f"[{p + 1}]" if isinstance(p, int) else f".{shortened(p)}" for p in location)
        if fault["type"] == "extra_forbidden" and is_explained:
            keys = _keys_at(schema, fault["loc"][:-1])
            remedy = f"remove it, or use one of: {', '.join(keys)}" if keys else "remove it"
            message = f"is not a known key; {suggestion(str(location[-1]), keys, remedy)}"
        elif fault["type"] in _NOT_KEYS:
            keys = _keys_at(schema, fault["loc"])[:4] if is_explained else []
            message = "should hold keys with values" + (f", such as {', '.join(keys)}" if keys else "")
        elif fault["type"] == "list_type" and is_explained and (keys := _keys_at(schema, (*fault["loc"], 0))):
            is_toml = os.fspath(path).endswith(".toml")
            start = "a header in double brackets, [[...]]" if is_toml else f"a dash: `- {keys[0]}: ...`"
            message = f"should be a list; start each entry with {start}"
        else:
            message = _EXPECTED.get(fault["type"]) or fault["msg"].removeprefix("Value error, ")
        message = f"{where.lstrip('.') or 'the file'} {message.removeprefix('Input ')}"
        problems.append(Problem(path, line_of(*location) if is_explained else None, message))
    raise FileProblems(sorted(problems, key=lambda problem: problem.line or math.inf))


def _keys_at(schema: dict[str, Any], location: tuple[str | int, ...]) -> list[str]:
    """The keys that may stand at this place, so that one from another level is never suggested."""
    here = schema
    for part in location:
        inner = here.get("properties", {}).get(part) or here.get("items") or here.get("additionalProperties")
        here = inner if isinstance(inner, dict) else {}
        here = here.get("anyOf", [here])[0]
        if "$ref" in here:
            here = schema["$defs"][here["$ref"].rpartition("/")[2]]
    return list(here.get("properties", ()))


def suggestion(typed: str, known: Iterable[str], otherwise: str, cutoff: float = 0.6) -> str:
    close = difflib.get_close_matches(shortened(typed).lower(), [n for n in known if n != typed], 1, cutoff)
    if close:
        return f"did you mean {close[0]!r}?"
    return otherwise


def require_version(data: Any, newest: int, path: str | os.PathLike[str], key: str = "version") -> None:
    """Refuse a later format as such, before its keys are taken for mistakes."""
    version = str(data.get(key)) if isinstance(data, dict) else ""
    if version.isascii() and version.isdigit() and len(version) < 10 and int(version) > newest:
        message = f"is in format version {version}, newer than this release reads; upgrade pytest-jev-routing"
        raise NewerFormat([Problem(path, 1, message)])


def is_url(text: object) -> bool:
    try:
        url = urlsplit(text) if isinstance(text, str) and text.isprintable() else None
        return bool(url and url.scheme in ("http", "https") and url.hostname and url.port != 0)
    except ValueError:
        return False


def _url(url: str) -> str:
    if not is_url(url) or " " in url:
        raise ValueError("should be an http:// or https:// address")
    parts = urlsplit(url)
    if parts.username or parts.password or "key=" in parts.query.lower():
        raise ValueError("holds a credential, which would be stored in cassettes; use key_env")
    return url


def _variable(name: str) -> str:
    if name and not name.isidentifier():
        raise ValueError("should be the name of an environment variable, not the key itself")
    return name


def _reference(reference: str) -> str:
    if not REFERENCE.fullmatch(reference):
        raise ValueError("should have the form package.module:name")
    return reference


def _path(path: str) -> str:
    if min(path) < " ":
        raise ValueError("holds a control character; in double quotes, write / in place of a backslash")
    return path


class ServerCommand(str):
    """A catalog's source that is the command of an MCP server. A plain text is never run."""


def _as_list(sources: object) -> object:
    if isinstance(sources, str | dict):
        return [sources]
    return sources


def _source(source: object, check_path: ValidatorFunctionWrapHandler) -> object:
    if not isinstance(source, dict):
        return check_path(source)
    command, url = source.get("command"), source.get("url")
    if len(source) == 1 and isinstance(command, str) and command.strip():
        return ServerCommand(command)
    if len(source) == 1 and isinstance(url, str) and url.lower().startswith(("http://", "https://")):
        return url
    raise ValueError(
        'should be {command = "node dist/index.js"}, with the whole command, or {url = "http://..."}; '
        'for a server that needs `env` or `headers`, name a ".mcp.json"'
    )


def _each_once(sources: list[str]) -> list[str]:
    if len(set(sources)) < len(sources):
        raise ValueError("names a source twice; remove one")
    return sources


PathName = Annotated[Name, AfterValidator(_path)]
_Source = Annotated[PathName, WrapValidator(_source)]
Sources = Annotated[list[_Source], BeforeValidator(_as_list), AfterValidator(_each_once)]
Url = Annotated[str, AfterValidator(_url)]
Variable = Annotated[str, AfterValidator(_variable)]
Reference = Annotated[str, AfterValidator(_reference)]
Positive = Annotated[float, Field(gt=0)]
Seconds = Annotated[float, Field(gt=0, le=86_400)]
AtLeastOne = Annotated[int, Field(ge=1, le=1_000_000)]


class SettingsTable(BaseModel):
    model_config = CLOSED | {"strict": True, "frozen": True}
