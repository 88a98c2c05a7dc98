"""The MCP servers in a host's settings: a .mcp.json, VS Code's mcp.json or Gemini CLI's settings.json."""

import io
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from pydantic import ConfigDict, TypeAdapter, with_config
from typing_extensions import TypedDict

from pytest_jev.base.errors import FileProblems, InputError, Problem, bad_file
from pytest_jev.base.json_values import dig, list_in
from pytest_jev.base.strict_yaml import Document
from pytest_jev.base.text import MAX_SETTINGS_BYTES, MAX_YAML_BYTES, parse_json, read_text
from pytest_jev.base.validation import Name, is_url, validated
from pytest_jev.catalogs.catalog_files import is_openapi
from pytest_jev.catalogs.mcp_server import Server, server_at
from pytest_jev.catalogs.skills import find_plugin_name

_SUFFIXES = (".json", ".jsonc")
_LISTS = ("mcpServers", "servers")
_EDITOR_FOLDERS = (".vscode", ".cursor", ".gemini")
_PROJECT_VARIABLES = ("workspaceFolder", "CLAUDE_PLUGIN_ROOT", "CLAUDE_PROJECT_DIR")
_VARIABLE = re.compile(
    r"\$\{(?:env:)?(?P<name>[^{}:]+|input:[^{}]+)(?::-(?P<default>[^{}]*))?\}|\$(?P<bare>[A-Za-z_]\w*)"
)
_COMMENT_LINE = re.compile(r"^[ \t]*//.*", re.MULTILINE)
# The parser of JSON with comments is slow.
_LONGEST_WITH_COMMENTS = MAX_SETTINGS_BYTES // 8


@with_config(ConfigDict(coerce_numbers_to_str=True, defer_build=True))
class _EntryShape(TypedDict, total=False):
    type: Literal["stdio", "http", "streamable-http", "streamableHttp", "sse"]
    command: Name
    args: list[str]
    env: dict[str, str | None]
    envFile: Name
    cwd: str
    url: Name
    httpUrl: Name
    headers: dict[str, str]
    includeTools: list[str]
    excludeTools: list[str]


_ENTRY = TypeAdapter(_EntryShape)


def lists_servers(path: Path) -> bool:
    """Whether the path is a JSON file that lists servers, and not tools."""
    if path.suffix.lower() not in _SUFFIXES or not path.is_file():
        return False
    data = _document(path).data
    if is_openapi(data):
        return False
    if not isinstance(data, dict):
        return False
    return "mcpServers" in data or ("servers" in data and "tools" not in data) or _is_bare_list(data)


def _is_bare_list(data: Any) -> bool:
    """Whether servers stand at the top of the file, as they may in a plugin's .mcp.json."""
    entries = data.values() if isinstance(data, dict) and "tools" not in data else ()
    return any(isinstance(dig(entry, key), str) for entry in entries for key in ("command", "url"))


def read_servers(path: Path) -> list[Server]:
    """The servers that are enabled, with their variables filled in."""
    document = _document(path)
    under = tuple(key for key in _LISTS if isinstance(dig(document.data, key), dict))[:1]
    entries = dig(document.data, *under) if under or _is_bare_list(document.data) else {}
    project = _find_project(path.absolute())
    plugin = find_plugin_name(project) if path.parent.name not in _EDITOR_FOLDERS else None
    servers, problems = [], list[Problem]()
    for name, entry in entries.items():
        if name == "$schema" or not _is_enabled(name, entry, document.data):
            continue
        try:
            shape = validated(_ENTRY, entry, path, document.line, (*under, name))
            variables = _Variables(path, project, dig(document.data, "inputs"))
            # Claude Code calls a plugin's tools mcp__plugin_PLUGIN_SERVER__TOOL.
            servers.append(_server(f"plugin_{plugin}_{name}" if plugin else name, shape, variables))
        except FileProblems as error:
            problems += error.problems
        except InputError as error:
            problems.append(Problem(path, document.line(*under, name), f"the server {name!r} {error}"))
    if problems:
        raise FileProblems(problems)
    if not servers:
        raise bad_file(path, 1, 'has no server that is enabled; list them by name under "mcpServers"')
    return servers


def _find_project(path: Path) -> Path:
    """The folder that the file's commands run in. An editor or a plugin keeps the file one level down."""
    folder = path.parent
    return folder.parent if folder.name in (*_EDITOR_FOLDERS, ".claude-plugin") else folder


def _document(path: Path) -> Document:
    text = read_text(path, MAX_YAML_BYTES)
    try:
        return Document(parse_json(text, path), text)
    except FileProblems as error:
        if len(text) > _LONGEST_WITH_COMMENTS:
            raise
        strict_error = error
    import json5

    try:
        # Lines are found by a reader that knows no such comments.
        return Document(json5.loads(text), _COMMENT_LINE.sub("", text))
    except (ValueError, RecursionError) as error:
        place = re.match(r"<string>:(\d+) ", str(error))
        # Plain JSON's message is the better one, unless it is about a comment or a trailing comma.
        if not place or int(place[1]) <= (strict_error.problems[0].line or 0) or "<<<<<<<" in text:
            raise strict_error from None
        raise bad_file(
            path, int(place[1]), "is not valid JSON; check its commas, quotes and brackets"
        ) from None


def _is_enabled(name: str, entry: Any, settings: Any) -> bool:
    allowed, excluded = dig(settings, "mcp", "allowed"), dig(settings, "mcp", "excluded")
    if isinstance(allowed, list) and allowed and name not in allowed:
        return False
    return dig(entry, "disabled") is not True and not (isinstance(excluded, list) and name in excluded)


@dataclass
class _Variables:
    """Fills in the variables of one server, and keeps their values, which may be secrets."""

    path: Path
    project: Path
    inputs: Any
    used: dict[str, str] = field(default_factory=dict)

    def fill(self, text: str) -> str:
        return _VARIABLE.sub(self._value, text)

    def fill_argument(self, text: str) -> str:
        """Fill in a command's word. Hosts other than Gemini CLI leave a bare $NAME to a shell."""
        if self.path.name == "settings.json":
            return self.fill(text)
        return _VARIABLE.sub(lambda found: found[0] if found["bare"] else self._value(found), text)

    def _value(self, found: re.Match[str]) -> str:
        name = found["name"] or found["bare"]
        if found["bare"] and name not in os.environ:
            return found[0]
        if name in _PROJECT_VARIABLES:
            return str(self.project)
        if name == "workspaceFolderBasename":
            return self.project.name
        if name == "userHome":
            return str(Path.home())
        variable, default = name, found["default"]
        if name.startswith("input:") and name not in os.environ:
            # An editor would prompt for it.
            prompt = name.removeprefix("input:")
            variable, default = re.sub(r"\W", "_", prompt).upper(), self._find_default(prompt)
        value = os.environ.get(variable)
        if not value and default is not None:
            value = default
        if value is None:
            raise InputError(f"uses ${{{name}}}, which is not set; set {variable} in the environment")
        self.used[name] = value
        return value

    def _find_default(self, prompt: str) -> str | None:
        for each in list_in(self.inputs):
            if dig(each, "id") == prompt and isinstance(each.get("default"), str):
                return str(each["default"])
        return None


def _server(name: str, entry: _EntryShape, variables: _Variables) -> Server:
    if ("url" in entry or "httpUrl" in entry) == ("command" in entry):
        raise InputError('needs either "command" or "url"')
    server = _local_server(entry, variables) if "command" in entry else _remote_server(entry, variables)
    return replace(
        server,
        name=name,
        variables=variables.used,
        include_tools=entry.get("includeTools"),
        exclude_tools=entry.get("excludeTools", ()),
    )


def _local_server(entry: _EntryShape, variables: _Variables) -> Server:
    env: dict[str, str | None] = {}
    if find_plugin_name(variables.project):
        env["CLAUDE_PLUGIN_ROOT"] = str(variables.project)
    if "envFile" in entry:
        env |= _variables_in(variables.project / variables.fill(entry["envFile"]))
    env |= {key: value and variables.fill(value) for key, value in entry.get("env", {}).items()}
    return Server(
        command=tuple(map(variables.fill_argument, [entry["command"], *entry.get("args", [])])),
        env={key: value for key, value in env.items() if value is not None},
        cwd=variables.project / variables.fill(entry.get("cwd", "")),
    )


def _variables_in(env_file: Path) -> Mapping[str, str | None]:
    from dotenv import dotenv_values

    return dotenv_values(stream=io.StringIO(read_text(env_file, MAX_SETTINGS_BYTES)), interpolate=False)


def _remote_server(entry: _EntryShape, variables: _Variables) -> Server:
    url = variables.fill(entry.get("httpUrl") or entry["url"]).strip()
    headers = {key: variables.fill(value).strip() for key, value in entry.get("headers", {}).items()}
    if not is_url(url):
        raise InputError('has a "url" that should look like http://HOST:PORT/mcp')
    for key, value in headers.items():
        if not (value.isascii() and value.isprintable()):
            raise InputError(f"has characters in its {key} header that no header has; copy it again")
    sse = entry["type"] == "sse" if "type" in entry else server_at(url).sse
    return Server(url=url, headers=headers, sse=sse and "httpUrl" not in entry)
