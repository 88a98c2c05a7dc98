"""Lists the tools of the MCP servers that a source names, for a run that tests the servers themselves."""

import os
import re
import shlex
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from pytest_jev.base.errors import InputError, NotMeasured
from pytest_jev.base.findings import Finding, finding
from pytest_jev.base.json_values import dig
from pytest_jev.base.redaction import Redactor, fit_to_show
from pytest_jev.base.text import MAX_SETTINGS_BYTES, parse_json, read_text
from pytest_jev.base.tools import Catalog
from pytest_jev.base.validation import ServerCommand
from pytest_jev.catalogs.mcp_config import read_servers
from pytest_jev.catalogs.mcp_server import Server, command_words, server_named_by, without_assignments
from pytest_jev.catalogs.pull import gather, merged
from pytest_jev.catalogs.source_kinds import is_one_server

_BUILD_FOLDERS = ("dist", "build", "out", "lib")
_NOT_BUILT = re.compile(r"\.(test|spec|d)\.")
# A checkout writes its files at slightly different times.
_SLACK_S = 2.0


def list_live_source(source: str, root: Path) -> Catalog:
    """Start or reach the servers, and stop those that were started. Raises NotMeasured or InputError."""
    if is_one_server(source):
        servers = [server_named_by(source, root)]
        name = fit_to_show(servers[0].without_secrets(str(source)))
    else:
        servers = read_servers(root / source)
        name = Path(os.path.relpath(root / source, root)).as_posix()
    listed = gather(servers)
    if not listed.tools:
        raise NotMeasured(f"{name} lists no tools; check that the server registers them before it connects")
    # Some servers list in a new order at each start, which would make every recording stale.
    tools = sorted(listed.tools, key=lambda tool: (listed.servers.index(tool.server or ""), tool.name))
    catalog = merged(Catalog((), source=name), replace(listed, tools=tuple(tools)), prefix=False)
    return replace(catalog, findings=tuple(each for server in servers for each in _find_old_build(server)))


def mark_command(given: str) -> str:
    """A command-line argument as a source: a ServerCommand if it is a program with arguments.

    A lone word is never one, since a mistyped name must not start a program that happens to have it.
    """
    if " " not in given.strip() or os.path.exists(given):
        return given
    words = without_assignments(command_words(given, is_windows=os.name == "nt"))
    is_command = len(words) > 1 and (shutil.which(words[0]) or "&&" in words)
    return ServerCommand(given) if is_command else given


def refuse_written_secret(source: str, root: Path) -> None:
    """Refuse a command or URL that holds a key, since the settings are committed."""
    written = [part for part in re.split(r"\$\{[^{}]*\}", source) if part]
    server = server_named_by(source, root)
    if any(part != Redactor().text(server.without_secrets(part)) for part in written):
        raise InputError(
            f"the command or URL of {server.label} holds a secret, which would be committed with the "
            "settings; write ${NAME} in its place, within single quotes, and set NAME in the environment"
        )


def add_build(command: ServerCommand, root: Path) -> ServerCommand:
    """Put the package's build before a command that runs compiled code, so that an edit is tested."""
    folder = _find_build_folder(server_named_by(command, root))
    package = folder and folder.parent / "package.json"
    if not (package and package.is_file()):
        return command
    if not dig(parse_json(read_text(package, MAX_SETTINGS_BYTES), package), "scripts", "build"):
        return command
    place = package.parent.relative_to(root).as_posix()
    prefix = "" if place == "." else f" --prefix {shlex.quote(place)}"
    return ServerCommand(f"npm run build{prefix} && {command}")


def _find_build_folder(server: Server) -> Path | None:
    """The folder of compiled TypeScript that the server runs from, unless its command also builds it."""
    if server.script or server.cwd is None:
        return None
    for word in server.command:
        path = server.cwd / word
        if path.suffix not in (".js", ".mjs", ".cjs") or not path.is_relative_to(server.cwd):
            continue
        for folder in path.parents[: len(path.relative_to(server.cwd).parents) - 1]:
            if folder.name in _BUILD_FOLDERS and "node_modules" not in folder.parts:
                return folder
    return None


def _find_old_build(server: Server) -> Iterator[Finding]:
    folder = _find_build_folder(server)
    if folder is None or server.cwd is None:
        return
    built_at = max(map(os.path.getmtime, filter(Path.is_file, folder.rglob("*"))), default=0)
    for path in sorted((folder.parent / "src").rglob("*.ts")):
        if path.is_file() and not _NOT_BUILT.search(path.name) and path.stat().st_mtime > built_at + _SLACK_S:
            source, build = (each.relative_to(server.cwd).as_posix() for each in (path, folder))
            yield finding("old-build", source=source, build=build)
            return
