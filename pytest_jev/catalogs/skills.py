"""Agent Skills: what a host shows its model of each SKILL.md."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from pytest_jev.base.errors import FileProblems, InputError, Problem, bad_file
from pytest_jev.base.findings import Finding, finding
from pytest_jev.base.json_values import dig
from pytest_jev.base.strict_yaml import Document, is_null, parse_yaml
from pytest_jev.base.text import MAX_SETTINGS_BYTES, MAX_YAML_BYTES, parse_json, read_text, shortened
from pytest_jev.base.tools import NO_TOOL, Catalog, Tool
from pytest_jev.catalogs.source_kinds import is_skill_file

_OPENING = re.compile(r"\s*---[ \t]*\r?$", re.MULTILINE)
_CLOSING = re.compile(r"^(?:---|\.\.\.)[ \t]*\r?$", re.MULTILINE)
# Hosts accept "description: Use when: ..." and "argument-hint: [a] [b]", which YAML does not.
_LOOSE_VALUE = re.compile(r"""^([\w-]+:) +([^\s"'|>].*?)\r?$""", re.MULTILINE)
_TRUE, _FALSE = ("true", "yes", "on", "1"), ("false", "no", "off", "0")
_NEVER_SKILLS = (".git", ".venv", "node_modules", "skill-snapshot")
# Within a skill, a SKILL.md in one of these is a template or a sample.
_RESOURCE_FOLDERS = ("assets", "references", "scripts", "templates", "examples", "evals")
# How much of the body's first line Claude Code shows for a skill without a description.
_LONGEST_FIRST_LINE = 100


class _Skill(NamedTuple):
    tool: Tool
    file: Path
    # The end of the description's line, which YAML takes for a comment.
    comment: str


def read_skills(*paths: Path) -> list[Tool]:
    """The skills at or below the paths that a model may use, in the order of their paths."""
    return [skill.tool for skill in _read_all(paths)]


def read_skills_catalog(path: Path) -> Catalog:
    """The skills at or below the path, with a finding for each that a host does not show as it is written."""
    skills = _read_all((path,))
    if not skills:
        raise bad_file(path, None, "has no skill that a model may use: each has disable-model-invocation")
    findings: list[Finding] = []
    for tool, _, comment in skills:
        if comment:
            findings.append(finding("description-ends-at-hash", skill=tool.name, lost=shortened(comment)))
        if tool.hidden_from_codex:
            findings.append(finding("hidden-from-codex", skill=tool.name))
    return Catalog(tuple(skill.tool for skill in skills), findings=tuple(findings))


def skill_from_front_matter(front_matter: Mapping[str, Any]) -> Tool | None:
    """Return None for a skill that only a person may start. Raises InputError."""
    fields = _normalize_keys(front_matter)
    if str(fields.get("disable_model_invocation")).lower() in _TRUE:
        return None
    when = "" if is_null(fields.get("when_to_use")) else fields["when_to_use"]
    fields["when_to_use"] = ", ".join(map(str, when)) if isinstance(when, list) else when
    for key in ("name", "description", "when_to_use"):
        if not isinstance(fields.get(key), str) or not (fields[key].strip() or key == "when_to_use"):
            raise _NotText(key)
    description = f"{fields['description'].strip()} {fields['when_to_use'].strip()}".rstrip()
    return Tool(fields["name"].strip(), description, kind="skill")


class _NotText(InputError):
    def __init__(self, key: str) -> None:
        super().__init__(f"needs a `{key}:` that is text; add it, in quotes if it starts with a bracket")
        self.key = key


def find_plugin_name(folder: Path) -> str | None:
    """The name of the Claude Code plugin that has its manifest in this folder."""
    manifest = folder / ".claude-plugin" / "plugin.json"
    if not manifest.is_file():
        return None
    name = dig(parse_json(read_text(manifest, MAX_SETTINGS_BYTES), manifest), "name")
    return name if isinstance(name, str) and name else folder.name


def _is_workspace(folder: Path) -> bool:
    """Whether skill-creator keeps a skill's old copy and trial outputs in this folder."""
    if not folder.name.endswith("-workspace") or (folder / "SKILL.md").exists():
        return False
    return (folder / "skill-snapshot").is_dir() or any(folder.glob("iteration-*"))


def _read_all(paths: tuple[Path, ...]) -> list[_Skill]:
    # A skill that is installed twice is one, but two plugins' are two even if they read alike.
    found: dict[tuple[Tool, str | None], _Skill] = {}
    problems: list[Problem] = []
    for path in paths:
        files = list(_find_skill_files(path)) if path.is_dir() else [path]
        if not files:
            message = "holds no SKILL.md; name a folder of skills, or a .mcp.json itself"
            problems.append(Problem(path, None, message))
        for file in files:
            try:
                skill = _read_skill(file)
            except FileProblems as error:
                problems += error.problems
                continue
            if skill is not None:
                found.setdefault((skill.tool, _find_plugin(file)), skill)
    uses = Counter(tool.name for tool, _ in found)
    named: dict[str, _Skill] = {}
    for (tool, plugin), skill in found.items():
        name = f"{plugin}:{tool.name}" if plugin and uses[tool.name] > 1 else tool.name
        if name == NO_TOOL:
            problems.append(Problem(skill.file, 1, f"the name {NO_TOOL} is reserved; rename it"))
        elif name in named:
            message = f"has the name {name!r}, as {named[name].file} has; rename one"
            problems.append(Problem(skill.file, 1, message))
        named.setdefault(name, skill._replace(tool=replace(tool, name=name)))
    if problems:
        raise FileProblems(problems)
    return list(named.values())


def _find_plugin(file: Path) -> str | None:
    """The plugin that a skill belongs to: by the nearest manifest, or else by plugins/NAME/skills/."""
    folders = file.absolute().parents
    for folder in folders:
        if name := find_plugin_name(folder):
            return name
        if folder.name == ".claude":
            break
    has_layout = len(folders) > 3 and folders[1].name == "skills" and folders[3].name == "plugins"
    return folders[2].name if has_layout else None


def _find_skill_files(folder: Path) -> Iterator[Path]:
    # Skills are often installed as links, and a link may lead back up.
    visited = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        real = os.path.realpath(parent)
        if real in visited:
            folders.clear()
            continue
        visited.add(real)
        files = [Path(parent, name) for name in sorted(names) if is_skill_file(Path(name))]
        skipped = (*_NEVER_SKILLS, *_RESOURCE_FOLDERS) if files else _NEVER_SKILLS
        folders[:] = sorted(n for n in folders if n not in skipped and not _is_workspace(Path(parent, n)))
        yield from files


def _read_skill(path: Path) -> _Skill | None:
    text = read_text(path, MAX_YAML_BYTES)
    opening = _OPENING.match(text)
    closing = opening and _CLOSING.search(text, opening.end())
    if opening and not closing:
        raise bad_file(path, 1, "has front matter that never ends; close it with a --- line")
    front, body = (text[: closing.start()], text[closing.end() :]) if closing else ("", text)
    document = _parse_front_matter(front, path)
    fields = _normalize_keys(document.data if isinstance(document.data, dict) else {})
    fields["name"] = fields.get("name") or path.resolve().parent.name
    fields["description"] = fields.get("description") or _first_line(body)
    try:
        tool = skill_from_front_matter(fields)
    except _NotText as error:
        raise bad_file(path, document.line(error.key), str(error)) from None
    if tool is None:
        return None
    comment = _find_comment(fields["description"], front) or _find_comment(fields.get("when_to_use"), front)
    return _Skill(replace(tool, hidden_from_codex=_is_hidden_from_codex(path.parent)), path, comment)


def _parse_front_matter(front: str, path: Path) -> Document:
    with suppress(FileProblems):
        return parse_yaml(front, path)
    if " #" in front:
        # Our reader refuses "Fix issue #12", since it loses "#12". A host loses it without a word.
        with suppress(FileProblems, yaml.YAMLError):
            # Only for our reader's limits on size and nesting.
            parse_yaml(front.replace(" #", " # "), path)
            return Document(yaml.load(front, yaml.CBaseLoader), front)
    return parse_yaml(_LOOSE_VALUE.sub(_quote_value, front), path)


def _normalize_keys(front_matter: Mapping[str, Any]) -> dict[str, Any]:
    return {key.lower().replace("-", "_"): value for key, value in front_matter.items()}


def _quote_value(line: re.Match[str]) -> str:
    value = line[2].replace("'", "''")
    return f"{line[1]} '{value}'"


def _first_line(body: str) -> str:
    line = re.sub(r"^#+\s+", "", body.strip().partition("\n")[0]).strip()
    return line if len(line) <= _LONGEST_FIRST_LINE else f"{line[: _LONGEST_FIRST_LINE - 3]}..."


def _find_comment(value: object, front: str) -> str:
    """The YAML comment that follows this unquoted value on its last line, or ""."""
    if not isinstance(value, str) or not value.strip():
        return ""
    ending = r"\s+".join(map(re.escape, value.split()[-5:]))
    found = re.search(rf"{ending}[ \t]+(#.*\S)", front)
    return found[1] if found and found[1] not in value else ""


def _is_hidden_from_codex(folder: Path) -> bool:
    path = folder / "agents" / "openai.yaml"
    if not path.is_file():
        return False
    # Codex ignores a file that it cannot read, and other hosts never read it.
    with suppress(FileProblems):
        data = parse_yaml(read_text(path, MAX_SETTINGS_BYTES), path).data
        return str(dig(data, "policy", "allow_implicit_invocation")).lower() in _FALSE
    return False
