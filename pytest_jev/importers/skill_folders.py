"""Finds the skill that a test set belongs to, and the folder of skills that it is about."""

import os
from collections.abc import Iterable
from pathlib import Path

from pytest_jev.catalogs.skills import read_skills
from pytest_jev.importers.reading import Reading

_SKILL_FOLDERS = ("skills", ".", ".claude/skills", ".agents/skills")


def find_own_skill(path: Path, reading: Reading, declared: str = "") -> str:
    """The skill that the file declares, or in whose folder it lies. It is empty if there is none."""
    known = reading.shipped.names if reading.shipped else ()
    file = skill_file_above(path)
    if declared in known or file is None:
        return declared
    # A skill that only a person may start is in no catalog, and the import then says so.
    name = next((skill.name for skill in read_skills(file)), file.parent.name)
    parts = path.absolute().parts
    in_plugins = (each for each in known if each.endswith(f":{name}") and each.partition(":")[0] in parts)
    return next(in_plugins, name)


def skills_near(path: Path, root: Path) -> Path | None:
    """The folder of the skills that a set is about: its own and that one's siblings, or those beside it."""
    own, root = skill_file_above(path), root.absolute()
    if own and own.parent.parent.is_relative_to(root):
        return own.parent.parent
    if own:
        return own.parent
    for folder in _folders_above(path):
        for each in (folder / name for name in _SKILL_FOLDERS if folder.is_relative_to(root)):
            if any(each.glob("*/SKILL.md")):
                return each
    return None


def skill_file_above(path: Path) -> Path | None:
    for folder in _folders_above(path):
        found = [folder / name for name in ("SKILL.md", "skill.md", "Skill.md") if (folder / name).is_file()]
        if found:
            return found[0]
    return None


def _folders_above(path: Path) -> Iterable[Path]:
    """Links are not followed, since a skill is often installed as one."""
    return Path(os.path.abspath(path)).parents
