"""Agent Skills: what a host shows its model of the front matter of each SKILL.md."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from pytest_jev.base.errors import FileProblems, Problem, bad_file
from pytest_jev.base.json_values import dig
from pytest_jev.base.strict_yaml import is_null, parse_yaml
from pytest_jev.base.text import MAX_SETTINGS_BYTES, MAX_YAML_BYTES, parse_json, read_text
from pytest_jev.base.tools import NO_TOOL, Tool

_OPENING = re.compile(r"\s*---[ \t]*\r?$", re.MULTILINE)
_CLOSING = re.compile(r"^(?:---|\.\.\.)[ \t]*\r?$", re.MULTILINE)
# Agents accept "description: Use when: ..." and "argument-hint: [a] [b]", which YAML does not.
_LOOSE_VALUE = re.compile(r"""^([\w-]+:) +([^\s"'|>].*?)\r?$""", re.MULTILINE)
_NEVER_SKILLS = (".git", ".venv", "node_modules")


def is_skill_file(path: Path) -> bool:
    return path.name.lower() == "skill.md"


def read_skills(*paths: Path) -> list[Tool]:
    """The skills at or below the paths that a model may use, in the order of their paths."""
    # A skill that is installed twice is one, but two plugins' are two even if they read alike.
    files: dict[tuple[Tool, str | None], Path] = {}
    problems: list[Problem] = []
    for path in paths:
        found = list(_skill_files(path)) if path.is_dir() else [path]
        if not found:
            message = "holds no SKILL.md; name a folder of skills, or a .mcp.json itself"
            problems.append(Problem(path, None, message))
        for file in found:
            try:
                skill = _skill(file)
            except FileProblems as error:
                problems += error.problems
                continue
            if skill is not None:
                files.setdefault((skill, _plugin_of(file)), file)
    uses = Counter(skill.name for skill, _ in files)
    skills: dict[str, tuple[Tool, Path]] = {}
    for (skill, plugin), file in files.items():
        name = f"{plugin}:{skill.name}" if plugin and uses[skill.name] > 1 else skill.name
        if name == NO_TOOL:
            problems.append(Problem(file, 1, f"the name {NO_TOOL} is reserved; rename it"))
        elif name in skills:
            problems.append(Problem(file, 1, f"has the name {name!r}, as {skills[name][1]} has; rename one"))
        skills.setdefault(name, (skill, file))
    if problems:
        raise FileProblems(problems)
    return [replace(skill, name=name) for name, (skill, _) in skills.items()]


def _plugin_of(file: Path) -> str | None:
    """A plugin keeps its skills in skills/, and may name itself in a manifest beside that."""
    folders = file.absolute().parents
    for folder in folders:
        manifest = folder / ".claude-plugin" / "plugin.json"
        if manifest.is_file():
            name = dig(parse_json(read_text(manifest, MAX_SETTINGS_BYTES), manifest), "name")
            if isinstance(name, str) and name:
                return name
            return folder.name
        if folder.name == ".claude":
            break
    has_layout = len(folders) > 3 and folders[1].name == "skills" and folders[3].name == "plugins"
    if not has_layout:
        return None
    return folders[2].name


def _skill_files(folder: Path) -> Iterator[Path]:
    # Skills are often installed as links, and a link may lead back up.
    visited = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        real = os.path.realpath(parent)
        if real in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if name not in _NEVER_SKILLS)
        yield from (Path(parent, name) for name in sorted(names) if is_skill_file(Path(name)))


def _skill(path: Path) -> Tool | None:
    """None for a skill that only a person may start."""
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
    fields = {key.lower().replace("-", "_"): value for key, value in given.items()}
    if str(fields.get("disable_model_invocation")).lower() in ("true", "yes"):
        return None
    fields["name"] = fields.get("name") or path.resolve().parent.name
    for key in ("name", "description"):
        if not (isinstance(fields.get(key), str) and fields[key].strip()):
            message = f"needs a `{key}:` that is text; add it, in quotes if it starts with a bracket"
            raise bad_file(path, document.line(key), message)
    when = "" if is_null(fields.get("when_to_use")) else fields["when_to_use"]
    if isinstance(when, list):
        when = ", ".join(map(str, when))
    if not isinstance(when, str):
        raise bad_file(
            path, document.line("when_to_use"), "needs a `when_to_use:` that is text; put it in quotes"
        )
    description = f"{fields['description'].strip()} {when.strip()}".rstrip()
    return Tool(fields["name"].strip(), description, kind="skill")


def _quoted(line: re.Match[str]) -> str:
    value = line[2].replace("'", "''")
    return f"{line[1]} '{value}'"
