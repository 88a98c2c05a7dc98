"""Decides which file under cases/ each run and catalog goes to, and never takes one that is not ours."""

import json
import os
from collections.abc import Container, Iterable
from itertools import chain, count
from pathlib import Path
from typing import NotRequired

from pydantic import TypeAdapter, with_config
from typing_extensions import TypedDict

from pytest_jev.base.editor_schemas import Kind, with_schema
from pytest_jev.base.errors import bad_file
from pytest_jev.base.run import Run
from pytest_jev.base.text import (
    MAX_YAML_BYTES,
    MEGABYTE,
    parse_json,
    read_text,
    refuse_conflict,
    remove_drafts,
    safe_name,
    write_text,
)
from pytest_jev.base.tools import Catalog, Tool, digest_of
from pytest_jev.base.validation import CLOSED, require_version, validated
from pytest_jev.catalogs.catalog_files import CATALOG_SUFFIXES, dump_catalog, load_catalog
from pytest_jev.importers.edits import KeyDigests, is_start_of, key_digests, with_edits
from pytest_jev.importers.reading import Logged, slug
from pytest_jev.importers.spool import Spool
from pytest_jev.importers.values import digest
from pytest_jev.suite.case_files import CASE_SUFFIXES, dump_cases, load_cases

_HEADER = "# Written by jev-routing import. Importing again keeps your changes to its values.\n"
_FEWER_PATTERNS = (
    "was imported with more patterns to redact, and this import could bring back what they hid; "
    "give them again, with --redact or in the setting `redact`, or delete the file"
)
_NOT_OURS = "is in the way, and no import is known to have written it; move it, or rename the log"
_VERSION = 1


@with_config(CLOSED)
class Entry(TypedDict):
    # Under the cases folder.
    file: str
    # Of the text that the log gave, before any edit was merged in.
    text: str
    # A test set's path, as a digest if it is outside the project; or how many steps a run had,
    # and its mark at the last of them.
    source: NotRequired[str]
    mark: NotRequired[tuple[int, str]]
    # How many --redact patterns were given. The patterns may be secrets themselves.
    patterns: NotRequired[int]
    # For the file ("") and each step id, a digest of every key that the log gave.
    keys: NotRequired[dict[str, dict[str, str]]]


_ENTRY = TypeAdapter(Entry)


class Manifest:
    """Which files an import wrote, and digests by which edits to them are told.

    A line for each file, so that imports on two branches merge. Lines stay text until needed.
    """

    def __init__(self, cases_dir: Path) -> None:
        self._path = path = cases_dir / ".imported.jsonl"
        self._lines: dict[str, str] = {}
        text = read_text(path) if path.exists() else ""
        refuse_conflict(text, path)
        for number, line in enumerate(text.splitlines(), 1):
            data = parse_json(line, path, number) if line.strip() else {"version": _VERSION}
            require_version(data, _VERSION, path)
            if data != {"version": _VERSION}:
                entry = validated(_ENTRY, data, path, lambda *_, at=number: at)
                self._lines[entry["file"]] = line

    def get(self, file: str) -> Entry | None:
        if file in self._lines:
            return _ENTRY.validate_json(self._lines[file])
        return None

    def set(self, entry: Entry) -> None:
        self._lines[entry["file"]] = json.dumps(entry, separators=(",", ":"))

    def save(self) -> None:
        lines = [json.dumps({"version": _VERSION}), *(self._lines[file] for file in sorted(self._lines)), ""]
        write_text(self._path, "\n".join(lines))


class Destination:
    """Files are staged, and written only once every log has been read without a fault."""

    def __init__(self, root: Path, cases_dir: Path, staged: Spool[tuple[Kind, str, Entry]]) -> None:
        self._root = root
        self._dir = cases_dir
        self._staged = staged
        self._manifest = Manifest(cases_dir)
        self._taken: set[str] = set()
        # By stem: the files of earlier imports, and the first number that none of them has.
        self._earlier: dict[str, list[Entry]] = {}
        self._next_number: dict[str, int] = {}
        self._sources: set[str] = set()
        self._shared: set[str] = set()
        self.folders: dict[str, None] = {}
        self.case_files = self.new = self.updated = 0

    def expect_files(self, paths: Iterable[Path]) -> None:
        """Note the files of this import, so that none takes the case file of another."""
        self._sources.update(source for path in paths for source in self._spell_source(path))

    def _spell_source(self, path: Path) -> list[str]:
        """What the manifest may call a test set. The first is what it is written as."""
        hidden = digest(Path(os.path.relpath(path, self._dir)).as_posix())
        relative = Path(os.path.relpath(path, self._root)).as_posix()
        return [hidden] if relative.startswith("../") else [f"./{relative}", hidden]

    def add_run(self, logged: Logged, run: Run, patterns: int) -> None:
        text = dump_cases(run)
        if len(text) * 4 > MAX_YAML_BYTES and len(text.encode()) > MAX_YAML_BYTES - MEGABYTE:
            limit = f"{MAX_YAML_BYTES // MEGABYTE} MB"
            raise bad_file(logged.path, None, f"gives a case file over the limit of {limit}; lower --clip")
        entry = Entry(file="", text=digest(text), keys=key_digests(run))
        if patterns:
            entry["patterns"] = patterns
        if logged.marks:
            entry["mark"] = (len(logged.marks), logged.marks[-1])
        else:
            entry["source"] = self._spell_source(logged.path)[0]
        name = entry["file"] = self._place(logged, entry["keys"])
        path = self._dir / name
        self.case_files += 1
        if not path.exists():
            self.new += 1
        elif (before := self._ours(name, text, run)) and before["text"] == entry["text"]:
            return
        elif before:
            if patterns < before.get("patterns", 0):
                raise bad_file(path, None, _FEWER_PATTERNS)
            self.updated += 1
            text = dump_cases(with_edits(run, load_cases(path), before.get("keys", {})))
        self._staged.add("cases", ("cases", text, entry))

    def _place(self, logged: Logged, keys: KeyDigests) -> str:
        """The run's own file, or else the first free one of name, name-2, name-3 and so on."""
        stem = self._stem(logged, logged.name)
        name = self._find_earlier(logged, keys)
        while name is None or name in self._taken:
            name = _numbered(stem, self._next_number[stem])
            self._next_number[stem] += 1
            name = None if self._manifest.get(name) else name
        self._taken.add(name)
        self.folders[name.partition("/")[0] + "/" if "/" in name else name] = None
        twin = (self._dir / name).with_suffix(CASE_SUFFIXES[1])
        if twin.exists():
            raise bad_file(twin, None, _NOT_OURS)
        return name

    def _stem(self, logged: Logged, name: str) -> str:
        folder = folder_name(logged.folder, self._dir) + "/" if logged.folder else ""
        return folder + safe_name(slug(name, 60) or name, self._dir / folder)

    def _find_earlier(self, logged: Logged, keys: KeyDigests) -> str | None:
        """The file that an earlier import wrote this run to. Its place among its namesakes never counts."""
        entries = self._list_earlier(self._stem(logged, logged.name))
        if logged.former_name:
            former = self._list_earlier(self._stem(logged, logged.former_name))
            entries = entries + [entry for entry in former if (self._dir / entry["file"]).exists()]
        if logged.marks:
            same = (entry for entry in entries if _has_grown_from(entry, logged.marks))
            return next((entry["file"] for entry in same), None)
        sources = {
            source for path in (logged.path, *logged.other_paths) for source in self._spell_source(path)
        }
        same = (entry for entry in entries if entry.get("source") in sources)
        moved = (entry for entry in entries if self._has_moved(entry, keys))
        return next((entry["file"] for entry in chain(same, moved)), None)

    def _list_earlier(self, stem: str) -> list[Entry]:
        if stem not in self._earlier:
            entries = (self._manifest.get(_numbered(stem, number)) for number in count(1))
            self._earlier[stem] = list(iter(entries.__next__, None))
            self._next_number[stem] = len(self._earlier[stem]) + 1
        self._earlier[stem] = [entry for entry in self._earlier[stem] if entry["file"] not in self._taken]
        return self._earlier[stem]

    def _has_moved(self, known: Entry, keys: KeyDigests) -> bool:
        """Whether a test set is gone from its old path, and these steps are mostly its rows."""
        source = known.get("source")
        if not source or source in self._sources or (source[:2] == "./" and (self._root / source).exists()):
            return False
        old = known.get("keys", {})
        same = sum(key in old and old[key].get("user") == keys[key].get("user") for key in keys if key)
        return same * 2 >= len(old)

    def has_run(self, logged: Logged) -> bool:
        """Whether an earlier import wrote this run, and its file is still there."""
        name = self._find_earlier(logged, {})
        return name is not None and (self._dir / name).exists()

    def _ours(self, name: str, text: str, run: Run) -> Entry | None:
        """What is known of a file that exists. None if nothing is, but the run has all that it holds."""
        on_disk = _read_case_text(self._dir / name)
        known = self._manifest.get(name)
        if known and _HEADER in on_disk:
            return known
        if on_disk.endswith(_HEADER + text):
            return None
        if _HEADER in on_disk and is_start_of(load_cases(self._dir / name), run):
            self.updated += 1
            return None
        raise bad_file(self._dir / name, None, _NOT_OURS)

    def shared_catalog(self, folder: str, catalog: Catalog) -> str:
        """Stage a log's own catalog, named after its content, and return the name."""
        name = f"{folder_name(folder)[:40]}-{digest_of(catalog)[:8]}"
        if name not in self._shared and not self._catalog_paths(name):
            self._stage_catalog(name, catalog)
        self._shared.add(name)
        return name

    def given_catalog(self, wanted: str, catalog: Catalog, reserved: Container[str]) -> str:
        """Stage a copy of the user's catalog, and return its name."""
        name = stem_for(wanted, self._dir / "catalogs")
        for candidate in (name, f"{name}-{digest_of(catalog)[:8]}"):
            paths = self._catalog_paths(candidate)
            if candidate in reserved:
                continue
            copy = load_catalog(paths[0]) if paths else None
            if copy and (copy, copy.instructions) == (catalog, catalog.instructions):
                return candidate
            if not paths or self.has_copy(candidate):
                self._stage_catalog(candidate, catalog)
                return candidate
            if self._wrote(paths[0], dump_catalog(catalog)):
                return candidate
        raise bad_file(self._dir / "catalogs" / f"{name}.yaml", None, _NOT_OURS)

    def has_copy(self, name: str) -> bool:
        """Whether the catalog of this name is a copy that an import made, and nobody has edited."""
        paths = self._catalog_paths(name)
        return bool(paths) and self._wrote(paths[0], _read_case_text(paths[0]).partition(_HEADER)[2])

    def seen_catalog(self, name: str, names: set[str]) -> Catalog:
        """Add names to the catalog of those seen. The descriptions that the user has written stay."""
        paths = self._catalog_paths(name)
        tools = load_catalog(paths[0]).tools if paths else ()
        missing = sorted(names - {tool.name for tool in tools})
        tools += tuple(Tool(tool) for tool in missing)
        if missing:
            if paths and _HEADER not in _read_case_text(paths[0]):
                raise bad_file(paths[0], None, _NOT_OURS)
            self._stage_catalog(name, Catalog(tools))
        return Catalog(tools, name)

    def _catalog_paths(self, name: str) -> list[Path]:
        paths = (self._dir / "catalogs" / f"{name}{suffix}" for suffix in CATALOG_SUFFIXES)
        return [path for path in paths if path.exists()]

    def _wrote(self, catalog: Path, text: str) -> bool:
        known = self._manifest.get(f"catalogs/{catalog.name}")
        return known is not None and known["text"] == digest(text)

    def _stage_catalog(self, name: str, catalog: Catalog) -> None:
        text = dump_catalog(catalog)
        self._staged.add(
            "catalogs", ("catalog", text, Entry(file=f"catalogs/{name}.yaml", text=digest(text)))
        )

    def write(self) -> None:
        remove_drafts(self._dir)
        # New files are listed before they are written, so that they are known as ours after a kill.
        for _, _, entry in chain.from_iterable(self._staged.groups()):
            if not (self._dir / entry["file"]).exists():
                self._manifest.set(entry)
        self._manifest.save()
        try:
            for kind, text, entry in chain.from_iterable(self._staged.groups()):
                path = self._dir / entry["file"]
                write_text(path, with_schema(_HEADER + text, kind, path, self._dir))
                self._manifest.set(entry)
        finally:
            self._manifest.save()


def _read_case_text(path: Path) -> str:
    return read_text(path, MAX_YAML_BYTES).replace("\r\n", "\n")


def _numbered(stem: str, number: int) -> str:
    if number == 1:
        return f"{stem}.yaml"
    return f"{stem}-{number}.yaml"


def stem_for(name: str, folder: Path | None = None) -> str:
    return safe_name(slug(name) or name, folder)


def folder_name(log: str, cases_dir: Path | None = None) -> str:
    name = stem_for(log, cases_dir)
    if name == "catalogs":
        return "catalogs-log"
    return name


def _has_grown_from(known: Entry, marks: tuple[str, ...]) -> bool:
    """Two logs may use the same file name and run ids, and one must not replace the other's cases."""
    steps, mark = known.get("mark", (0, ""))
    return marks[steps - 1 : steps] == (mark,)
