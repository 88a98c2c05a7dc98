"""Changes keys of steps in case files: in place, and in every file or in none."""

import codecs
import json
import re
import shutil
import uuid
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from pytest_jev.base.errors import FileProblems, bad_file
from pytest_jev.base.strict_yaml import Unquoted, is_null, parse_yaml
from pytest_jev.base.text import MAX_YAML_BYTES, cannot_write, read_text
from pytest_jev.suite.case_files import parse_cases

_StepEntry = dict[str, Any]
# New values by key, for each step by its position in the file.
StepEdits = Mapping[int, Mapping[str, Any]]
_SAFE_WITHOUT_QUOTES = re.compile(r"[^\W\d][\w./-]*(?: [\w./-]+)*")
_COMMENT = re.compile(r"(?:\r?\n[ \t]*|[ \t]+)#[^\r\n]*")
_LINE_END = re.compile(r"\r\n|\r|\n|\Z")
_EMPTY_LINES_AT_END = re.compile(r"(?:\r?\n)+\Z")
_BLOCK_HEADER = re.compile(r"(?:[&!]\S*\s+)*[|>]([-+\d]*)")
_BLOCK_STYLES = ("|", ">")
_NEVER_WRAP = 2**30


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
        except FileProblems as error:
            raise _cannot_edit(path) from error
        # An edit also reaches the steps that merge an edited one, so they get their old value written out.
        pending = _differences(data[key], wanted, names)
    if data | {key: None} != rest or list(map(_present, data[key])) != wanted:
        raise _cannot_edit(path)
    return text


def _differences(steps: list[_StepEntry], wanted: list[_StepEntry], names: Collection[str]) -> StepEdits:
    found = {}
    for index, (step, goal) in enumerate(zip(map(_present, steps), wanted, strict=False)):
        values = {name: goal.get(name) for name in names if step.get(name) != goal.get(name)}
        if values:
            found[index] = values
    return found


def _present(step: _StepEntry) -> _StepEntry:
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
            raise cannot_write(path, error) from error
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


@dataclass
class Node:
    """A value and where it stands. A mapping's children are its keys and values in turn."""

    event: Any
    start: int
    end: int
    children: list["Node"] = field(default_factory=list)

    def entry(self, key: str) -> tuple["Node", "Node"] | None:
        if not isinstance(self.event, yaml.MappingStartEvent):
            return None
        pairs = zip(self.children[::2], self.children[1::2], strict=True)
        return next((pair for pair in pairs if pair[0].event.value == key), None)

    def walk(self) -> Iterator["Node"]:
        yield self
        for child in self.children:
            yield from child.walk()

    @property
    def is_alias(self) -> bool:
        return isinstance(self.event, yaml.AliasEvent)

    @property
    def is_block_text(self) -> bool:
        return getattr(self.event, "style", None) in _BLOCK_STYLES


@dataclass(frozen=True)
class Splice:
    start: int
    end: int
    text: str


class YamlText:
    """The text must be one that `parse_yaml` accepts."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._newline = "\r\n" if "\r\n" in text else "\n"
        next_event: Any = yaml.CBaseLoader(text).get_event
        # The starts of the stream and of the document.
        next_event(), next_event()
        self.root = self._node(next_event(), next_event)

    def with_values(self, changes: Iterable[tuple[Node, Mapping[str, Any]]]) -> str:
        """The text with these keys set in these mappings. A value is text, a list of texts or None."""
        splices: list[Splice] = []
        replaced: list[Node] = []
        for mapping, values in changes:
            is_json = bool(mapping.children) and mapping.children[0].event.style == '"'
            added = []
            for key, value in values.items():
                entry = mapping.entry(key)
                if entry is None:
                    added.append(f"{_written(key, is_json)}: {_written(value, is_json)}")
                else:
                    splices.append(self._replacement(*entry, _written(value, is_json)))
                    replaced.append(entry[1])
            if added:
                splices += self._additions(mapping, added)
        return self._spliced([*splices, *self._orphaned_aliases(replaced)])

    def _node(self, event: Any, next_event: Any) -> Node:
        node = Node(event, event.start_mark.index, event.end_mark.index)
        if not isinstance(event, yaml.CollectionStartEvent):
            return node
        inner = next_event()
        while not isinstance(inner, yaml.CollectionEndEvent):
            node.children.append(self._node(inner, next_event))
            inner = next_event()
        # Without a bracket, the end's mark lies past any comments that follow.
        closing: Any = inner
        has_bracket = closing.end_mark.index > closing.start_mark.index
        node.end = closing.end_mark.index if has_bracket else node.children[-1].end
        return node

    def _additions(self, mapping: Node, entries: list[str]) -> list[Splice]:
        inline = ", ".join(entries)
        if mapping.is_alias:
            return [_insertion(mapping.start, "{<<: "), _insertion(mapping.end, f", {inline}}}")]
        if not mapping.children:
            return [_insertion(mapping.end - 1, inline)]
        first, last = mapping.children[0], mapping.children[-1]
        if mapping.event.flow_style and mapping.end == last.end:
            # In a list, one pair needs no braces.
            return [_insertion(mapping.start, "{"), _insertion(mapping.end, f", {inline}}}")]
        if mapping.event.flow_style:
            gap = " " if last.start == last.end else ""
            return [_insertion(last.end, f"{gap}, {inline}")]
        indent = self._newline + " " * first.event.start_mark.column
        end = self._end_of_last_line(mapping)
        if end is None:
            return [_insertion(first.start, "".join(entry + indent for entry in entries))]
        return [_insertion(end, "".join(indent + entry for entry in entries))]

    def _end_of_last_line(self, mapping: Node) -> int | None:
        """None where a line break after it would become part of its text."""
        *_, last = mapping.walk()
        if not last.is_block_text:
            line_end = _LINE_END.search(self._text, mapping.end)
            if not line_end:
                return None
            return line_end.start()
        written = self._text[last.start : last.end]
        if not written.endswith("\n"):
            return None
        header = _BLOCK_HEADER.match(written)
        if header and "+" in header[1]:
            return last.end - len(self._newline)
        return last.start + len(_EMPTY_LINES_AT_END.sub("", written))

    def _replacement(self, key: Node, value: Node, written: str) -> Splice:
        """Comments within the old value follow the new one."""
        start = self._text.index(":", key.end) + 1
        end = start + len(self._text[start : value.end].rstrip())
        comments = "".join(self._comments(start, end, value))
        if not comments and "\n" not in self._text[start : value.start] and value.start < end:
            return Splice(value.start, end, written)
        if comments and self._text[end : end + 1].strip("\r\n"):
            comments += self._newline + " " * key.event.start_mark.column
        return Splice(start, end, f" {written}{comments}")

    def _comments(self, start: int, end: int, value: Node) -> Iterator[str]:
        for node in value.walk():
            if not isinstance(node.event, yaml.ScalarEvent):
                continue
            gap_end = node.start
            if node.is_block_text:
                gap_end = self._text.index("\n", node.start)
            yield from _COMMENT.findall(self._text, start, gap_end)
            start = node.end
        yield from _COMMENT.findall(self._text, start, end)

    def _orphaned_aliases(self, replaced: list[Node]) -> Iterator[Splice]:
        """An alias of a value that is replaced gets the old value written out."""
        gone = {id(node) for value in replaced for node in value.walk()}
        anchors: dict[str, Node] = {}
        targets: dict[int, Node] = {}

        def value_of(node: Node) -> Any:
            if node.is_alias:
                return value_of(targets[id(node)])
            if isinstance(node.event, yaml.ScalarEvent):
                return node.event.value or None
            return [value_of(child) for child in node.children]

        for node in self.root.walk():
            if node.is_alias:
                target = targets[id(node)] = anchors[node.event.anchor]
                if id(target) in gone and id(node) not in gone:
                    yield Splice(node.start, node.end, _written(value_of(target), False))
            elif node.event.anchor:
                anchors[node.event.anchor] = node

    def _spliced(self, splices: list[Splice]) -> str:
        parts, position = [], 0
        for splice in sorted(splices, key=lambda splice: splice.start):
            parts += [self._text[position : splice.start], splice.text]
            position = splice.end
        return "".join(parts) + self._text[position:]


def _insertion(position: int, text: str) -> Splice:
    return Splice(position, position, text)


def _written(value: Any, is_json: bool) -> str:
    """On one line, and safe both within and without brackets."""
    if value is None:
        return "null"
    if isinstance(value, list):
        return f"[{', '.join(_written(item, is_json) for item in value)}]"
    if isinstance(value, dict):
        pairs = (f"{_written(key, is_json)}: {_written(item, is_json)}" for key, item in value.items())
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, Unquoted):
        return value
    if not is_json and _SAFE_WITHOUT_QUOTES.fullmatch(value) and yaml.safe_load(value) == value:
        return str(value)
    if value.isprintable():
        return json.dumps(value, ensure_ascii=False)
    return yaml.safe_dump(value, default_style='"', allow_unicode=True, width=_NEVER_WRAP).strip()
