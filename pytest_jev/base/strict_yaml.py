"""YAML that keeps what was typed, knows its lines, and refuses duplicates and bombs."""

import json
import math
import os
import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import yaml

from pytest_jev.base.errors import bad_file
from pytest_jev.base.text import (
    MAX_DEPTH,
    MAX_YAML_BYTES,
    MAX_YAML_VALUES,
    parse_json,
    refuse_conflict,
    shortened,
    too_deep,
)

_LITERAL = re.compile(
    r"null|true|false|Null|True|False|NULL|TRUE|FALSE|~|-?(?:0|[1-9][0-9]{0,99})(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?"
)
_LITERAL_STARTS = frozenset("ntfNTF~-0123456789")
_MERGE_KEY = "<<"
_COLON = re.compile(r"\s*:")
# As in `user: Close issue #4`, where YAML would drop the number as a comment.
_HASH_WORD = re.compile(r" #\w")
_PROSE_KEYS = ("user", "text", "context", "result", "state", "description")
_STANDARD_TAGS = "tag:yaml.org,2002:"

# For each key or index, its line and the lines within its value.
_Lines = dict[str | int, tuple[int, "_Lines"]] | None


class Unquoted(str):
    """Text typed without quotes that JSON would read as a number, a boolean or null."""

    __slots__ = ()


def is_null(value: object) -> bool:
    return value is None or (type(value) is Unquoted and value.lower() in ("null", "~"))


def as_json(value: Any) -> Any:
    """Read unquoted literals as JSON does, for the places where any value may stand."""
    kind = type(value)
    if kind is Unquoted:
        literal = None if value == "~" else json.loads(value.lower())
        if isinstance(literal, float) and math.isinf(literal):
            return str(value)
        return literal
    if kind is dict:
        return {key: item if type(item) is str else as_json(item) for key, item in value.items()}
    if kind is list:
        return [as_json(item) for item in value]
    return value


def as_typed(value: Any) -> Any:
    """The reverse: a JSON value as it is read from YAML."""
    if isinstance(value, dict):
        return {key: as_typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [as_typed(item) for item in value]
    if isinstance(value, str):
        return value
    return Unquoted(json.dumps(value))


@dataclass(frozen=True)
class Document:
    """Dicts, lists, text and None, with a way back to their lines."""

    data: Any
    text: str

    def line(self, *location: str | int) -> int | None:
        """The line of the value at this path of keys and indexes, or of the nearest one above it."""
        line, inner = self._outline
        for part in location:
            if not inner or part not in inner:
                break
            line, inner = inner[part]
        return line

    @cached_property
    def _outline(self) -> tuple[int | None, _Lines]:
        """Only problems need lines, so a clean file never pays for them."""
        if len(self.text) > MAX_YAML_BYTES or self.text.count(",") > MAX_YAML_VALUES:
            return None, None
        next_event: Any = yaml.CBaseLoader(self.text).get_event
        try:
            if type([next_event(), next_event()][1]) is yaml.StreamEndEvent:
                return 1, None
            first = next_event()
            return first.start_mark.line + 1, _lines_within(first, next_event)
        except (yaml.YAMLError, RecursionError):
            # Some JSON is not YAML.
            return None, None


def _lines_within(start: Any, next_event: Any) -> _Lines:
    if not isinstance(start, yaml.CollectionStartEvent):
        return None
    lines: dict[str | int, tuple[int, _Lines]] = {}
    while not isinstance(event := next_event(), yaml.CollectionEndEvent):
        key, value = (
            (event.value, next_event()) if type(start) is yaml.MappingStartEvent else (len(lines), event)
        )
        lines[key] = (event.start_mark.line + 1, _lines_within(value, next_event))
    return lines


def parse_json_document(text: str, path: str | os.PathLike[str]) -> Document:
    """JSON that people edit, held to the same rules as YAML."""

    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        mapping = dict(pairs)
        if len(mapping) < len(pairs):
            [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
            raise bad_file(path, None, f"has the key {shortened(key)!r} twice in one object; remove one")
        return mapping

    if text.count(",") > MAX_YAML_VALUES:
        raise bad_file(path, None, f"is over the limit of {MAX_YAML_VALUES:,} values; split it")
    return Document(parse_json(text, path, objects=without_repeats), text)


def parse_yaml(text: str, path: str | os.PathLike[str]) -> Document:
    try:
        return Document(_Builder(text, path).document(), text)
    except yaml.MarkedYAMLError as error:
        from pytest_jev.base.slips import yaml_remedy

        refuse_conflict(text, path)
        is_unclosed = "quoted scalar" in str(error.context) and "end of stream" in str(error.problem)
        mark = error.context_mark if is_unclosed else error.problem_mark or error.context_mark
        line = mark.line + 1 if mark else None
        if is_unclosed:
            raise bad_file(path, line, "opens a quote that never ends; close it") from error
        if "nesting depth" in str(error.problem):
            raise bad_file(path, line, too_deep()) from error
        raise bad_file(
            path, line, f"is not valid YAML ({error.problem}); {yaml_remedy(text, line)}"
        ) from error
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        raise bad_file(path, line, "holds a control character; remove it or write it as an escape") from error


class _Builder:
    """Builds values straight from the C parser's events, at a fraction of a loader's cost."""

    def __init__(self, text: str, path: str | os.PathLike[str]) -> None:
        self._next: Any = yaml.CBaseLoader(text).get_event
        self._text = text
        self._path = path
        self._anchors: dict[str, Any] = {}
        self._has_hash_word = bool(_HASH_WORD.search(text))
        self._values = 0
        self._characters = len(text)

    def document(self) -> Any:
        self._next()
        if type(self._next()) is yaml.StreamEndEvent:
            return None
        data = self._value(self._next(), 0)
        self._next()
        while type(self._next()) is not yaml.StreamEndEvent:
            event = self._next()
            if self._value(event, 0) is not None:
                raise self._problem(event, "holds a second YAML document; give it a file of its own")
            self._next()
        return data

    def _value(self, event: Any, depth: int) -> Any:
        kind = type(event)
        value: Any
        if kind is yaml.ScalarEvent:
            value = event.value
            if event.implicit[0] and not event.style:
                if not value:
                    value = None
                elif value[0] in _LITERAL_STARTS and _LITERAL.fullmatch(value):
                    value = Unquoted(value)
            elif event.tag and not event.tag.startswith(_STANDARD_TAGS):
                raise self._problem(event, "has text that starts with !, which YAML drops; put it in quotes")
        elif depth >= MAX_DEPTH:
            raise self._problem(event, too_deep())
        elif kind is yaml.MappingStartEvent:
            value = self._mapping(depth + 1, event.flow_style)
        elif kind is yaml.SequenceStartEvent:
            value = []
            while type(item := self._next()) is not yaml.SequenceEndEvent:
                value.append(self._value(item, depth + 1))
                self._count(item)
        else:
            return self._alias(event, depth)
        if event.anchor is not None:
            self._anchors[event.anchor] = value
        return value

    def _mapping(self, depth: int, in_braces: bool) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        while type(event := self._next()) is not yaml.MappingEndEvent:
            if type(event) is not yaml.ScalarEvent:
                raise self._problem(event, "has a key that is not text; put text with braces in quotes")
            key = event.value
            if key in mapping:
                raise self._problem(event, f"has the key {shortened(key)!r} twice; remove one")
            start = self._next()
            value = self._value(start, depth)
            if self._has_hash_word and key in _PROSE_KEYS and self._is_cut_by_hash(start):
                remedy = "put the text in quotes, or a space after the # if it starts a comment"
                raise self._problem(event, f"a # cuts off the end of `{key}`; {remedy}")
            if value is None and in_braces and not self._has_colon(event):
                cut = f"a comma cuts {shortened(key)!r} off the text before it"
                raise self._problem(event, f"{cut}; put the text in quotes, or add a colon if it is a key")
            self._values += 1
            if self._values > MAX_YAML_VALUES:
                raise self._too_large(event)
            if key != _MERGE_KEY or event.style:
                mapping[key] = value
                continue
            sources = value if isinstance(value, list) else [value]
            for source in sources:
                if not isinstance(source, dict):
                    raise self._problem(event, "merges something that is not a mapping; point << at one")
                merged.update({name: item for name, item in source.items() if name not in merged})
        if merged:
            return merged | mapping
        return mapping

    def _is_cut_by_hash(self, value: Any) -> bool:
        is_plain = type(value) is yaml.ScalarEvent and not value.style
        return is_plain and bool(_HASH_WORD.match(self._text, value.end_mark.index))

    def _has_colon(self, key: Any) -> bool:
        return bool(_COLON.match(self._text, key.end_mark.index))

    def _alias(self, event: Any, depth: int) -> Any:
        if event.anchor not in self._anchors:
            raise self._problem(
                event, f"uses *{shortened(event.anchor)} before its anchor; put it in quotes if it is text"
            )
        pending = [(self._anchors[event.anchor], depth)]
        while pending:
            value, level = pending.pop()
            self._count(event, len(value) if isinstance(value, str) else 0)
            if isinstance(value, dict | list):
                if level >= MAX_DEPTH:
                    raise self._problem(event, too_deep())
                children = [*value, *value.values()] if isinstance(value, dict) else value
                pending += [(child, level + 1) for child in children]
        return self._anchors[event.anchor]

    def _count(self, event: Any, characters: int = 0) -> None:
        self._values += 1
        self._characters += characters
        if self._values > MAX_YAML_VALUES or self._characters > MAX_YAML_BYTES:
            raise self._too_large(event)

    def _too_large(self, event: Any) -> Exception:
        limit = f"{MAX_YAML_VALUES:,} values or {MAX_YAML_BYTES:,} characters"
        return self._problem(event, f"expands past the limit of {limit}; split it or use fewer aliases")

    def _problem(self, event: Any, message: str) -> Exception:
        return bad_file(self._path, event.start_mark.line + 1, message)


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _represent_text(dumper: Any, text: str) -> Any:
    # A log may hold half of a surrogate pair, which UTF-8 cannot.
    text = str(text).encode("utf-8", "replace").decode()
    style = "|" if "\n" in text else None
    if _LITERAL.fullmatch(text) or text == _MERGE_KEY or re.search("[\r\x85\u2028\u2029\ufeff]", text):
        style = '"'
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style=style)


_Dumper.add_multi_representer(str, _represent_text)
_Dumper.add_representer(str, _represent_text)


def dump_yaml(data: Any) -> str:
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=110)
