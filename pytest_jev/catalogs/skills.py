"""Agent Skills: the name and description in the front matter of each SKILL.md."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from pytest_jev.errors import FileProblems, Problem, bad_file
from pytest_jev.files.limits import MAX_YAML_BYTES
from pytest_jev.files.strict_yaml import parse_yaml
from pytest_jev.files.text import read_text
from pytest_jev.model.catalog import Tool

_OPENING = re.compile(r"\s*---[ \t]*\r?$", re.MULTILINE)
_CLOSING = re.compile(r"^(?:---|\.\.\.)[ \t]*\r?$", re.MULTILINE)
# Agents accept "description: Use when: ..." and "argument-hint: [a] [b]", which YAML does not.
_LOOSE_VALUE = re.compile(r"""^([\w-]+:) +([^\s"'|>].*?)\r?$""", re.MULTILINE)
_NEVER_SKILLS = (".git", ".venv", "node_modules")


def is_skill_file(path: Path) -> bool:
    return path.name.lower() == "skill.md"


def read_skills(path: Path) -> list[Tool]:
    """The skills at or below a path, in the order of their paths."""
    skills: dict[str, tuple[Tool, Path]] = {}
    problems: list[Problem] = []
    for file in _skill_files(path) if path.is_dir() else [path]:
        try:
            skill = _skill(file)
        except FileProblems as error:
            problems += error.problems
            continue
        first, first_file = skills.setdefault(skill.name, (skill, file))
        if first != skill:
            problems.append(Problem(file, 1, f"has the name {skill.name!r}, as {first_file} has; rename one"))
    if problems:
        raise FileProblems(problems)
    if not skills:
        raise bad_file(path, None, "holds no SKILL.md; name a folder of skills, or a .mcp.json itself")
    return [skill for skill, _ in skills.values()]


def _skill_files(folder: Path) -> Iterator[Path]:
    # Skills are often installed as links, and a link may lead back up.
    visited = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        is_new = (real := os.path.realpath(parent)) not in visited
        visited.add(real)
        folders[:] = sorted(name for name in folders if is_new and name not in _NEVER_SKILLS)
        yield from (Path(parent, name) for name in sorted(names) if is_new and is_skill_file(Path(name)))


def _skill(path: Path) -> Tool:
    text = read_text(path, MAX_YAML_BYTES)
    opening = _OPENING.match(text)
    closing = opening and _CLOSING.search(text, opening.end())
    if not closing:
        raise bad_file(path, 1, "has no front matter; put `name:` and `description:` between two --- lines")
    front = text[: closing.start()]
    try:
        document = parse_yaml(front, path)
    except FileProblems:
        document = parse_yaml(_LOOSE_VALUE.sub(_quoted, front), path)
    given = document.data if isinstance(document.data, dict) else {}
    fields = {key.lower(): value for key, value in given.items()}
    fields["name"] = fields.get("name") or path.resolve().parent.name
    for key in ("name", "description"):
        if not (isinstance(fields.get(key), str) and fields[key].strip()):
            message = f"needs a `{key}:` that is text; add it, in quotes if it starts with a bracket"
            raise bad_file(path, document.line(key), message)
    return Tool(fields["name"].strip(), fields["description"].strip(), kind="skill")


def _quoted(line: re.Match[str]) -> str:
    value = line[2].replace("'", "''")
    return f"{line[1]} '{value}'"
