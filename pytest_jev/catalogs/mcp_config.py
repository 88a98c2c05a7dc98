"""How to reach MCP servers: by URL, by command, or as a .mcp.json lists them."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal
from urllib.parse import parse_qsl, unquote, urlsplit

from pydantic import ConfigDict, TypeAdapter, with_config
from typing_extensions import TypedDict

from pytest_jev.errors import FileProblems, InputError, Problem, bad_file
from pytest_jev.files.limits import MAX_YAML_BYTES
from pytest_jev.files.strict_yaml import Document
from pytest_jev.files.text import parse_json, read_text
from pytest_jev.files.validation import Name, validated
from pytest_jev.redaction import is_secret_setting, longest_first, secrets_among, without_values

_LISTS = ("mcpServers", "servers")
_VARIABLE = re.compile(r"\$\{(?:env:)?([^{}:]+|input:[^{}]+)(?::-([^{}]*))?\}")


@with_config(ConfigDict(coerce_numbers_to_str=True, defer_build=True))
class _EntryShape(TypedDict, total=False):
    type: Literal["stdio", "http", "streamable-http", "streamableHttp", "sse"]
    command: Name
    args: list[str]
    env: dict[str, str]
    cwd: str
    url: Name
    headers: dict[str, str]


_ENTRY = TypeAdapter(_EntryShape)


@dataclass(frozen=True, kw_only=True, repr=False)
class Server:
    """One server, with a `url` or a `command`. Without a name, it goes by the one that it reports."""

    name: str = ""
    url: str = ""
    headers: Mapping[str, str] = field(default_factory=dict)
    sse: bool = False
    command: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    cwd: Path | None = None
    # The values that were filled in for ${NAME}, wherever they went.
    variables: Mapping[str, str] = field(default_factory=dict)

    @property
    def label(self) -> str:
        """What messages call it. The rest of a URL or of a command may hold a key."""
        return self.name or urlsplit(self.url).netloc.rpartition("@")[2] or Path(self.command[0]).name

    def without_secrets(self, value: Any) -> Any:
        """Any JSON value that the server sent, without what looks like a secret that it was given."""
        if isinstance(value, dict):
            return {self.without_secrets(key): self.without_secrets(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.without_secrets(item) for item in value]
        return without_values(value, self._secrets) if isinstance(value, str) else value

    def fit_to_show(self, message: str) -> str:
        """An error's text without any value that the server was given, secret or not."""
        message = message.replace(self.url, self.label) if self.url else message
        return without_values(message, longest_first(value for _, value in self._given))

    @cached_property
    def _secrets(self) -> list[str]:
        return secrets_among(self._given)

    @cached_property
    def _given(self) -> list[tuple[str, str]]:
        url = urlsplit(self.url)
        given = [*self.env.items(), *self.headers.items(), *self.variables.items(), *parse_qsl(url.query)]
        # A typed command inherits the whole environment.
        inherited = os.environ.items() if self.command and not self.name else ()
        others = [("password", unquote(url.password or "")), *_options(self.command), *inherited]
        return given + [(name, value) for name, value in others if is_secret_setting(name)]


def _options(command: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    for at, word in enumerate(command):
        name, equals, value = word.partition("=")
        if equals or word.startswith("-"):
            yield name, value if equals else "".join(command[at + 1 : at + 2])


def server_at(url: str, name: str = "") -> Server:
    if not _is_url(url):
        raise InputError(f"the URL of {name or 'an MCP server'} should look like http://HOST:PORT/mcp")
    return Server(name=name, url=url, sse=urlsplit(url).path.rstrip("/").endswith("/sse"))


def _is_url(text: object) -> bool:
    try:
        url = urlsplit(text) if isinstance(text, str) and text.isprintable() else None
        return bool(url and url.scheme in ("http", "https") and url.hostname and url.port != 0)
    except ValueError:
        return False


def lists_servers(data: Any) -> bool:
    return isinstance(data, dict) and "tools" not in data and any(key in data for key in _LISTS)


def read_servers(path: Path) -> list[Server]:
    """The servers of a .mcp.json that are not disabled, with ${NAME} filled in from the environment."""
    text = read_text(path, MAX_YAML_BYTES)
    document = Document(data := parse_json(text, path), text)
    key = next((key for key in _LISTS if isinstance(data, dict) and isinstance(data.get(key), dict)), "")
    servers, problems = [], list[Problem]()
    for name, entry in data[key].items() if key else ():
        if isinstance(entry, dict) and entry.get("disabled") is True:
            continue
        try:
            shape = validated(_ENTRY, entry, path, document.line, (key, name))
            servers.append(_server(name, shape, path))
        except FileProblems as error:
            problems += error.problems
        except InputError as error:
            problems.append(Problem(path, document.line(key, name), f"the server {name!r} {error}"))
    if problems:
        raise FileProblems(problems)
    if not servers:
        raise bad_file(path, 1, 'has no server that is enabled; list them by name under "mcpServers"')
    return servers


def _server(name: str, entry: _EntryShape, path: Path) -> Server:
    if ("url" in entry) == ("command" in entry):
        raise InputError('needs either "command" or "url"')
    folder = path.absolute().parent
    # An editor keeps its list one level down, and runs the commands from the project.
    folder = folder.parent if folder.name in (".vscode", ".cursor") else folder
    variables: dict[str, str] = {}
    fill = partial(_VARIABLE.sub, partial(_value_of, variables, folder))
    if "command" in entry:
        return Server(
            name=name,
            command=tuple(map(fill, [entry["command"], *entry.get("args", [])])),
            env={key: fill(value) for key, value in entry.get("env", {}).items()},
            cwd=folder / fill(entry.get("cwd", "")),
            variables=variables,
        )
    url = fill(entry["url"]).strip()
    headers = {key: fill(value).strip() for key, value in entry.get("headers", {}).items()}
    if not _is_url(url):
        raise InputError('has a "url" that should look like http://HOST:PORT/mcp')
    for key, value in headers.items():
        if not (value.isascii() and value.isprintable()):
            raise InputError(f"has characters in its {key} header that no header has; copy it again")
    sse = entry["type"] == "sse" if "type" in entry else server_at(url).sse
    return Server(name=name, url=url, headers=headers, sse=sse, variables=variables)


def _value_of(variables: dict[str, str], folder: Path, found: re.Match[str]) -> str:
    name, default = found.groups()
    if name == "workspaceFolder":
        return str(folder)
    value = os.environ.get(name) or (os.environ.get(name) if default is None else default)
    if value is None:
        raise InputError(f"uses ${{{name}}}, which is not set; set it in the environment")
    variables[name] = value
    return value
