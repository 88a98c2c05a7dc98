"""What a source of tools is, told from how it is written and from what is on disk."""

import os
from pathlib import Path
from typing import Literal

from pytest_jev.catalogs.files import CATALOG_SUFFIXES
from pytest_jev.catalogs.mcp_config import CONFIG_SUFFIXES, lists_servers
from pytest_jev.catalogs.skills import is_skill_file
from pytest_jev.errors import bad_file
from pytest_jev.files.objects import REFERENCE

SourceKind = Literal["file", "skills", "code", "url", "servers", "command"]


def kind_of(source: str, folder: Path) -> SourceKind:
    """A path is relative to `folder`. Whatever is nothing else is taken for a command."""
    if source.lower().startswith(("http://", "https://")):
        return "url"
    if is_code(source):
        return "code"
    path = folder / source
    if not (source and os.path.exists(path)):
        return "command"
    if is_skills(path):
        return "skills"
    if path.suffix.lower() in CONFIG_SUFFIXES and lists_servers(path):
        return "servers"
    if path.suffix.lower() not in CATALOG_SUFFIXES:
        remedy = f'to start it as a server, give its whole command in quotes, such as "python {source}"'
        raise bad_file(path, None, f"is not a .mcp.json, a catalog or a SKILL.md; {remedy}")
    return "file"


def is_code(source: str) -> bool:
    return bool(REFERENCE.fullmatch(source)) and not source.lower().endswith(CATALOG_SUFFIXES)


def is_skills(path: Path) -> bool:
    return os.path.isdir(path) or is_skill_file(path)
