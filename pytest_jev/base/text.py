"""Text: size limits, bounded reads, atomic writes, safe names, and counts and lists in words."""

import errno
import hashlib
import json
import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from pytest_jev.base.errors import bad_file

REDACTED = "[REDACTED]"
MEGABYTE = 1024 * 1024
MAX_FILE_BYTES = 256 * MEGABYTE
MAX_YAML_BYTES = 32 * MEGABYTE
MAX_SETTINGS_BYTES = MEGABYTE
MAX_RESPONSE_BYTES = 8 * MEGABYTE
MAX_YAML_VALUES = 2_000_000
# Steps of a case file, or tools of a catalog.
MAX_ENTRIES = 100_000
MAX_DEPTH = 64
MAX_ROUTERS = 100


CONFLICT_MARKER = re.compile(r"^(?:<{7}|>{7})(?: |\r?$)", re.MULTILINE)
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_DRAFT_NAME = re.compile(r"\.[0-9a-f]{32}\.tmp")
_LFS_POINTER = b"version https://git-lfs.github.com/spec/"
# Windows takes these for devices, whatever the suffix.
_DEVICE_NAME = re.compile(r"(con|prn|aux|nul|(com|lpt)[0-9])(\..*)?", re.IGNORECASE)
_LONGEST_NAME = 60
_LONGEST_QUOTE = 200


def read_text(path: str | os.PathLike[str], limit: int = MAX_FILE_BYTES) -> str:
    try:
        with open(path, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            # A pipe reports no size.
            data = b"" if size > limit else file.read((size or limit) + 1)
        if max(size, len(data)) > limit:
            raise bad_file(path, None, f"is over the limit of {limit // MEGABYTE} MB; split it")
        refuse_lfs_pointer(data, path)
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise bad_file(path, line, "is not UTF-8 text; save it as UTF-8") from error
    except OSError as error:
        raise bad_file(path, None, f"cannot be read: {error.strerror}; check the path") from error


def refuse_lfs_pointer(start: bytes, path: str | os.PathLike[str]) -> None:
    """`start` is the file's first bytes, at least 40 of them."""
    if start.startswith(_LFS_POINTER):
        raise bad_file(
            path,
            1,
            "is a Git LFS pointer, not the file itself; run `git lfs pull`, "
            "and in GitHub Actions give actions/checkout `lfs: true`",
        )


def parse_json(
    text: str,
    path: str | os.PathLike[str],
    line: int | None = None,
    objects: Callable[[list[tuple[str, Any]]], Any] | None = None,
) -> Any:
    """`line` is where the text stands in the file, when it is only one line of it."""
    try:
        return json.loads(text, object_pairs_hook=objects)
    except json.JSONDecodeError as error:
        from pytest_jev.base.slips import json_remedy

        refuse_conflict(text, path)
        if not text.strip():
            raise bad_file(path, line or 1, "is empty; delete it or restore it") from error
        message = (
            f"is not valid JSON ({error.msg.removesuffix(' starting at')}); {json_remedy(text, error.pos)}"
        )
        raise bad_file(path, line or error.lineno, message) from error
    except MemoryError as error:
        raise bad_file(path, line, "holds more values than fit in memory; split it") from error
    except RecursionError as error:
        raise bad_file(path, line, too_deep()) from error
    except ValueError as error:
        raise bad_file(path, line, "holds a number that is too long; put it in quotes") from error


def too_deep() -> str:
    return f"is nested deeper than the limit of {MAX_DEPTH} levels; flatten it"


def is_too_deep(value: Any) -> bool:
    level: dict[int, Any] = {0: [value]}
    for _ in range(MAX_DEPTH + 1):
        # By identity: a schema from the user's code may refer to itself, and would double at each level.
        level = {
            id(child): child
            for parent in level.values()
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, dict | list | tuple) and child
        }
        if not level:
            return False
    return True


def refuse_conflict(text: str, path: str | os.PathLike[str]) -> None:
    marker = CONFLICT_MARKER.search(text)
    if marker:
        line = text.count("\n", 0, marker.start()) + 1
        raise bad_file(path, line, "holds an unresolved merge conflict; resolve it or keep one side")


def write_text(path: Path, text: str, draft: Path | None = None) -> bool:
    """Replace the file in one move, so that a failure leaves the old one. False if it was the same.

    The text is written first to `draft`, which a kill would leave behind, or else beside the file.
    """
    data = text.encode("utf-8", "backslashreplace")
    try:
        if path.is_file() and path.read_bytes().replace(b"\r\n", b"\n") == data:
            return False
        path.parent.mkdir(parents=True, exist_ok=True)
        if draft is None or not _moved_into_place(draft, data, path):
            _moved_into_place(path.with_name(f".{os.urandom(16).hex()}.tmp"), data, path)
    except OSError as error:
        raise cannot_write(path, error) from error
    return True


def _moved_into_place(draft: Path, data: bytes, path: Path) -> bool:
    """False if the draft is on another file system."""
    try:
        draft.write_bytes(data)
        draft.replace(path)
    except OSError as error:
        if error.errno == errno.EXDEV and draft.parent != path.parent:
            return False
        raise
    finally:
        draft.unlink(missing_ok=True)
    return True


def remove_drafts(folder: Path) -> None:
    """Those that a killed `write_text` left anywhere under the folder."""
    for path in folder.rglob(".*.tmp"):
        if _DRAFT_NAME.fullmatch(path.name):
            with suppress(OSError):
                path.unlink()


def append_text(path: Path, paragraph: str) -> None:
    """After an empty line, and in place, so that the file keeps its bytes, its mode and any link to it."""
    text, size = (read_text(path), path.stat().st_size) if path.exists() else ("", 0)
    addition = paragraph
    if text:
        addition = f"\n{paragraph}" if text.endswith("\n") else f"\n\n{paragraph}"
    try:
        with open(path, "ab") as file:
            file.write(addition.replace("\n", "\r\n" if "\r\n" in text else "\n").encode())
    except OSError as error:
        with suppress(OSError):
            os.truncate(path, size)
        raise cannot_write(path, error) from error


def cannot_write(path: Path, error: OSError) -> Exception:
    return bad_file(path, None, f"cannot be written: {error.strerror}; check free space and permissions")


def safe_name(text: str, folder: Path | None = None) -> str:
    """A portable file stem. Texts that differ, if only in letter case, get different stems.

    `folder` is where the file goes, as for `portable_name`.
    """
    stem = re.sub(r"[^a-z0-9_-]+", "-", text.lower()).strip("-")[:_LONGEST_NAME]
    if stem and stem == text:
        return portable_name(stem, folder)
    return f"{stem or 'run'}-{_name_digest(text)}"


def portable_name(name: str, folder: Path | None = None) -> str:
    """Another name for one that Windows forbids, unless `folder` holds something under that one already."""
    if not _DEVICE_NAME.fullmatch(name):
        return name
    if folder and any(name in (path.name, path.stem) for path in folder.glob("*")):
        return name
    return f"{name.replace('.', '-')}-{_name_digest(name)}"


def portable_path(folder: Path, *names: str) -> Path:
    for name in names:
        folder /= portable_name(name, folder)
    return folder


def _name_digest(text: str) -> str:
    return hashlib.sha256(text.encode("utf-8", "backslashreplace")).hexdigest()[:10]


def shortened(text: str) -> str:
    """As much of a name or key as a message has room for."""
    if len(text) <= _LONGEST_QUOTE:
        return text
    return f"{text[:_LONGEST_QUOTE]}..."


def printable(text: str) -> str:
    """The text with the characters that a terminal would obey spelled out."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def remove(path: Path) -> None:
    try:
        path.unlink(missing_ok=True)
    except OSError as error:
        # A read-only file system refuses even where there is no such file.
        if path.exists():
            raise cannot_write(path, error) from error


def counted(n: int, noun: str, plural: str = "") -> str:
    if n == 1:
        return f"1 {noun}"
    return f"{n:,} {plural or noun + 's'}"


def listed(names: Sequence[str], most: int = 20) -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def p_in_words(p: float) -> str:
    if p < 0.0001:
        return "p < 0.0001"
    return f"p = {p:.2g}"
