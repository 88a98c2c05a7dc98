"""How to reach one MCP server, by URL or by command, and which secrets it is given."""

import os
import re
import shlex
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import dropwhile
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from pytest_jev.base.errors import InputError
from pytest_jev.base.redaction import is_secret_setting, longest_first, secrets_among, without_values
from pytest_jev.base.validation import ServerCommand, is_url

_SCRIPT_SUFFIXES = (".js", ".mjs", ".cjs", ".ts", ".py", ".jar", ".rb", ".php", ".dll")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^{}]*))?\}")


@dataclass(frozen=True, kw_only=True, repr=False)
class Server:
    """One server, with a `url` or a `command`. Without a name, it goes by the one that it reports."""

    name: str = ""
    url: str = ""
    headers: Mapping[str, str] = field(default_factory=dict)
    sse: bool = False
    command: tuple[str, ...] = ()
    # A command with `&&`, as it was written. A shell runs it, and `command` only holds its words.
    script: str = ""
    env: Mapping[str, str] = field(default_factory=dict)
    cwd: Path | None = None
    # The values that were filled in for ${NAME}, wherever they went.
    variables: Mapping[str, str] = field(default_factory=dict)
    include_tools: Collection[str] | None = None
    exclude_tools: Collection[str] = ()

    @property
    def label(self) -> str:
        """What messages call it. The rest of a URL or of a command may hold a key."""
        if self.name or self.url:
            return self.name or urlsplit(self.url).netloc.rpartition("@")[2]
        start = max((at + 1 for at, word in enumerate(self.command) if word == "&&"), default=0)
        program, *args = without_assignments(self.command[start:]) or ["the command"]
        files = [word for word in args if word.endswith(_SCRIPT_SUFFIXES) and "=" not in word]
        return " ".join([Path(program).name, *files[:1]])

    @property
    def argv(self) -> tuple[str, ...]:
        if not self.script:
            return self.command
        if os.name == "nt":
            return ("cmd", "/c", self.script)
        # What runs first, such as a build, must stay off the streams that carry the protocol.
        first, _, last = self.script.rpartition("&&")
        return ("sh", "-c", f"{{ {first}\n}} </dev/null >&2 && {last}")

    def offers(self, tool: str) -> bool:
        """Whether the host's settings let this tool of the server through to the model."""
        return tool not in self.exclude_tools and (self.include_tools is None or tool in self.include_tools)

    def without_secrets(self, value: Any) -> Any:
        """Remove the secrets that the server was given from a JSON value that it sent."""
        if isinstance(value, dict):
            return {self.without_secrets(key): self.without_secrets(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.without_secrets(item) for item in value]
        if isinstance(value, str):
            return without_values(value, self._secrets)
        return value

    def fit_to_show(self, message: str) -> str:
        """Remove every value that the server was given, secret or not, from an error's text."""
        message = message.replace(self.url, self.label) if self.url else message
        return without_values(message, longest_first(value for _, value in self._given))

    @cached_property
    def _secrets(self) -> list[str]:
        return secrets_among(self._given)

    @cached_property
    def _given(self) -> list[tuple[str, str]]:
        url = urlsplit(self.url)
        env = {name: value for name, value in self.env.items() if name != "CLAUDE_PLUGIN_ROOT"}
        given = [*env.items(), *self.headers.items(), *self.variables.items(), *parse_qsl(url.query)]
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
    if not is_url(url):
        raise InputError(f"the URL of {name or 'an MCP server'} should look like http://HOST:PORT/mcp")
    return Server(name=name, url=url, sse=urlsplit(url).path.rstrip("/").endswith("/sse"))


def server_named_by(source: str, folder: Path) -> Server:
    """The server at a URL, or the one that a ServerCommand starts in `folder`. ${NAME} is filled in."""
    used: dict[str, str] = {}

    def value(found: re.Match[str]) -> str:
        name, default = found.groups()
        if name not in os.environ and default is None:
            raise InputError(f"uses ${{{name}}}, which is not set; set it in the environment")
        used[name] = os.environ.get(name) or default or ""
        return used[name]

    if not isinstance(source, ServerCommand):
        return replace(server_at(_VARIABLE.sub(value, source)), variables=used)
    words = command_words(source, is_windows=os.name == "nt")
    command = tuple(_VARIABLE.sub(value, word) for word in words)
    if "&&" in words:
        return Server(command=command, script=str(source), cwd=folder, variables=used)
    program = without_assignments(command)
    if not program:
        raise InputError("a server's command names no program; add it")
    env = dict(word.split("=", 1) for word in command[: -len(program)])
    return Server(command=tuple(program), env=env, cwd=folder, variables=used)


def without_assignments(words: Iterable[str]) -> list[str]:
    """Drop the NAME=VALUE words that stand before a command's program."""
    return list(dropwhile(_ASSIGNMENT.match, words))


def command_words(command: str, *, is_windows: bool) -> list[str]:
    """Split a command into words. On Windows, backslashes and apostrophes within a word are kept."""
    lexer = shlex.shlex(command, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    if is_windows:
        lexer.escape = ""
        lexer.quotes = "\"'" if re.search(r"(^|[\s=])'", command) else '"'
    try:
        return list(lexer)
    except ValueError as error:
        raise InputError("a server's command has a quote that is never closed; close it") from error
