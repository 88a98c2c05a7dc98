"""The file that holds a project's settings, so that messages name the file and header that the user has."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

OWN_FILE = "jev-routing.toml"
PYPROJECT = "pyproject.toml"
PYPROJECT_TABLE = "tool.jev-routing"


@dataclass(frozen=True)
class SettingsFile:
    """A jev-routing.toml, or a pyproject.toml with the same keys under [tool.jev-routing]."""

    path: Path

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def is_standalone(self) -> bool:
        return self.name == OWN_FILE

    @property
    def prefix(self) -> tuple[str, ...]:
        """The keys that lead from the top of the file to the settings."""
        return () if self.is_standalone else tuple(PYPROJECT_TABLE.split("."))

    def header(self, *keys: str) -> str:
        """The header of a table of the settings, such as [tool.jev-routing.renames] or [renames]."""
        return f"[{'.'.join(map(_quote_key, (*self.prefix, *keys)))}]"

    def place(self, *keys: str) -> str:
        """Where a table's keys are written, in words: "under [renames] in jev-routing.toml"."""
        if self.is_standalone and not keys:
            return f"at the top of {self.name}"
        return f"under {self.header(*keys)} in {self.name}"


def find_settings_file(root: Path) -> SettingsFile:
    """The settings file of the project in this folder, or the one that `init` would write."""
    if (root / PYPROJECT).is_file() and not (root / OWN_FILE).is_file():
        return SettingsFile(root / PYPROJECT)
    return SettingsFile(root / OWN_FILE)


def find_project(start: Path) -> Path:
    """The nearest folder at or above `start` with a jev-routing.toml or a pyproject.toml, or else `start`."""
    for folder in (start, *start.parents):
        if (folder / OWN_FILE).is_file() or (folder / PYPROJECT).is_file():
            return folder
    return start


def _quote_key(key: str) -> str:
    return key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else json.dumps(key, ensure_ascii=False)
