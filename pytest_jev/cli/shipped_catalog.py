"""Names the catalog that ships in the settings, so that an edit to it reaches the tests."""

import json
import os
from pathlib import Path

from pytest_jev.evaluation.catalogs import find_catalog
from pytest_jev.files.text import append_text, read_text
from pytest_jev.importers.destination import stem_for
from pytest_jev.settings.load import Settings
from pytest_jev.settings.pyproject import TABLE, can_take, has_table

CATALOGS_TABLE = f"[{TABLE}.catalogs]"


def name_to_link(path: Path, settings: Settings) -> str | None:
    """None if the file is not the project's, the name is taken, or the settings cannot take the table."""
    name, pyproject = stem_for(path.stem), settings.root / "pyproject.toml"
    if not path.resolve().is_relative_to(settings.root.resolve()) or not pyproject.is_file():
        return None
    text = read_text(pyproject)
    if not has_table(text) or not can_take(text, CATALOGS_TABLE):
        return None
    return None if find_catalog(settings, name) else name


def link(name: str, path: Path, settings: Settings) -> None:
    append_text(settings.root / "pyproject.toml", f"{CATALOGS_TABLE}\n{setting(name, path, settings)}\n")


def setting(name: str, path: Path, settings: Settings) -> str:
    source = Path(os.path.relpath(path.resolve(), settings.root.resolve())).as_posix()
    return f"{name} = {json.dumps(source, ensure_ascii=False)}"
