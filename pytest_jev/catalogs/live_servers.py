"""Lists the tools of the MCP servers that a source names, for a run that tests the servers themselves."""

import os
import re
import shutil
from dataclasses import replace
from pathlib import Path

from pytest_jev.base.agent_setup import is_production
from pytest_jev.base.errors import InputError, NotMeasured
from pytest_jev.base.redaction import Redactor, fit_to_show
from pytest_jev.base.tools import Catalog
from pytest_jev.base.validation import ServerCommand
from pytest_jev.catalogs.mcp_config import read_servers
from pytest_jev.catalogs.mcp_server import command_words, server_named_by, without_assignments
from pytest_jev.catalogs.pull import gather, merged
from pytest_jev.catalogs.server_builds import update_builds
from pytest_jev.catalogs.source_kinds import is_one_server


def list_live_source(source: str, root: Path) -> Catalog:
    """Start or reach the servers, and stop those that were started. Raises NotMeasured or InputError."""
    if is_one_server(source):
        servers = [server_named_by(source, root)]
        name = fit_to_show(servers[0].without_secrets(str(source)))
    else:
        servers = read_servers(root / source)
        name = Path(os.path.relpath(root / source, root)).as_posix()
    # A deployed server is what it is, and production builds nothing.
    findings = () if is_production.get() else tuple(update_builds(servers, root))
    listed = gather(servers)
    if not listed.tools:
        raise NotMeasured(f"{name} lists no tools; check that the server registers them before it connects")
    # Some servers list in a new order at each start, which would make every recording stale.
    tools = sorted(listed.tools, key=lambda tool: (listed.servers.index(tool.server or ""), tool.name))
    catalog = merged(Catalog((), source=name), replace(listed, tools=tuple(tools)), prefix=False)
    return replace(catalog, findings=findings)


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
