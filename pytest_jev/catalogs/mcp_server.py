"""How to reach one MCP server, by URL or by command, and which secrets it is given."""

import os
import re
import shlex
import shutil
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from pytest_jev.base.errors import InputError
from pytest_jev.base.redaction import is_secret_setting, longest_first, secrets_among, without_values
from pytest_jev.base.validation import is_url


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
    include_tools: Collection[str] | None = None
    exclude_tools: Collection[str] = ()

    @property
    def label(self) -> str:
        """What messages call it. The rest of a URL or of a command may hold a key."""
        return self.name or urlsplit(self.url).netloc.rpartition("@")[2] or Path(self.command[0]).name

    def offers(self, tool: str) -> bool:
        """Whether the host's settings let this tool of the server through to the model."""
        return tool not in self.exclude_tools and (self.include_tools is None or tool in self.include_tools)

    def without_secrets(self, value: Any) -> Any:
        """Any JSON value that the server sent, without what looks like a secret that it was given."""
        if isinstance(value, dict):
            return {self.without_secrets(key): self.without_secrets(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.without_secrets(item) for item in value]
        if isinstance(value, str):
            return without_values(value, self._secrets)
        return value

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
    if not is_url(url):
        raise InputError(f"the URL of {name or 'an MCP server'} should look like http://HOST:PORT/mcp")
    return Server(name=name, url=url, sse=urlsplit(url).path.rstrip("/").endswith("/sse"))


def server_started_by(command: str) -> Server:
    words = command_words(command, is_windows=os.name == "nt")
    if not (words and shutil.which(words[0])):
        # What follows may be a key.
        first = re.sub(r"(=|://).*", r"\1...", "".join(words[:1]), flags=re.DOTALL)
        raise InputError(
            f"{first!r} is not a file, a folder, a catalog's name, module:attr, an http(s) URL or a program; "
            "check the spelling"
        )
    return Server(command=tuple(words))


def command_words(command: str, *, is_windows: bool) -> list[str]:
    """Without their quotes. On Windows a backslash is part of a path, and so is an apostrophe in a word."""
    lexer = shlex.shlex(command, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    if is_windows:
        lexer.escape = ""
        lexer.quotes = "\"'" if re.search(r"(^|[\s=])'", command) else '"'
    try:
        return list(lexer)
    except ValueError as error:
        raise InputError("a server's command has a quote that is never closed; close it") from error
