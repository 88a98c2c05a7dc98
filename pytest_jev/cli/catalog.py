"""jev-routing catalog pull, and jev-routing catalog diff."""

import argparse
import json
import os
from collections import Counter
from pathlib import Path

from pytest_jev.base.changes import Change, catalog_changes
from pytest_jev.base.errors import InputError, bad_file
from pytest_jev.base.findings import finding
from pytest_jev.base.json_values import non_negative
from pytest_jev.base.text import REDACTED, counted
from pytest_jev.base.tools import Catalog
from pytest_jev.catalogs.catalog_files import load_catalog, require_place_for_catalog, save_catalog
from pytest_jev.catalogs.pull import Pulled, merged, pull
from pytest_jev.catalogs.source_kinds import is_code, is_one_server
from pytest_jev.cli.output import say, warn
from pytest_jev.settings.load import Settings, load_settings
from pytest_jev.suite.named_catalogs import given_catalog, sources_named

_SOURCE_HELP = (
    "a catalog's file or name, a folder of skills, module:attr, a server's URL, "
    "a server's command in quotes, or a .mcp.json (its commands are run)"
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    job = "write or update a catalog from MCP servers, skills or code"
    puller = actions.add_parser("pull", help=job, description=f"W{job[1:]}.")
    puller.add_argument("sources", nargs="+", metavar="SOURCE", help=_SOURCE_HELP)
    puller.add_argument(
        "-o", "--output", type=Path, metavar="FILE", help="the catalog (default cases/catalogs/pulled.yaml)"
    )
    puller.add_argument("--check", action="store_true", help="write nothing; exit 1 if FILE is out of date")
    puller.add_argument(
        "--prefix", action="store_true", help="name every MCP tool mcp__SERVER__TOOL, as Claude Code does"
    )
    puller.add_argument(
        "--timeout",
        type=non_negative,
        metavar="SECONDS",
        help="for each server (default 30, or MCP_TIMEOUT)",
    )
    puller.set_defaults(action=_pull)
    job = "show what changed between two catalogs; exit 1 if they differ"
    differ = actions.add_parser("diff", help=job, description=f"S{job[1:]}.")
    for name in ("old", "new"):
        differ.add_argument(name, metavar=name.upper(), help=_SOURCE_HELP)
    differ.set_defaults(action=_diff)


def run(args: argparse.Namespace) -> int:
    return int(args.action(args))


def _pull(args: argparse.Namespace) -> int:
    settings = load_settings()
    cases_dir = settings.cases_dir
    path = args.output or Path(os.path.relpath(cases_dir / "catalogs" / "pulled.yaml"))
    require_place_for_catalog(path, cases_dir)
    if args.check and not path.exists():
        raise bad_file(path, None, "does not exist; pull it first, or name the catalog with -o")
    old = load_catalog(path) if path.exists() else Catalog((), source=str(path))
    pulled = pull([_source(given, settings) for given in args.sources], args.timeout, settings.root)
    new = merged(old, pulled, prefix=args.prefix)
    _describe(pulled, new)
    changes = _changes(old, new)
    if not changes:
        say(f"{path} is up to date.")
        return 0
    if old:
        _show(changes, old, new, settings)
    if args.check:
        say(f"{path} is out of date. Run the same command without --check to update it.")
        return 1
    if not new:
        raise InputError("the sources have no tools, so nothing was written; check the servers' settings")
    save_catalog(new, path, cases_dir)
    say(f"Wrote {counted(len(new), 'tool')} to {path}.")
    if old:
        say("Next: jev-routing status")
    elif path.resolve().parent == cases_dir.resolve() / "catalogs":
        say(f"Next: jev-routing import LOGS --catalog {path.stem}, or `catalog: {path.stem}` in a case file")
    else:
        say(f"Next: jev-routing import LOGS --catalog {path}")
    return 0


def _source(given: str, settings: Settings) -> str | Catalog:
    """Turn a catalog's name into its source. A list is read whole, so that its tools keep their names."""
    sources = [] if os.path.exists(given) else sources_named(settings, given)
    if not sources:
        return given
    if len(sources) > 1:
        return given_catalog(given, settings)
    if is_code(sources[0]) or is_one_server(sources[0]):
        return sources[0]
    return str(settings.root / sources[0])


def _describe(pulled: Pulled, new: Catalog) -> None:
    counts = Counter(tool.server for tool in pulled.tools)
    for server in pulled.servers:
        more = ", and instructions" if server in pulled.instructions else ""
        say(f"{server}: {counted(counts[server], 'tool')}{more}")
    if pulled.has_skills:
        say(counted(sum(tool.kind == "skill" for tool in pulled.tools), "skill"))
    others = [tool.server or f"your {tool.kind}s" for tool in new if not pulled.covers(tool)]
    _say_names("Kept as they are, since they were not pulled", others)
    shared = [name for name, uses in Counter(tool.name for tool in pulled.tools).items() if uses > 1]
    _say_names("Told apart by a prefix, such as mcp__SERVER__", shared)
    hidden = [tool.name for tool in pulled.tools if REDACTED in repr(tool)]
    hidden += [f"{name}'s instructions" for name, text in pulled.instructions.items() if REDACTED in text]
    bare = [tool.name for tool in new if not tool.description.strip()]
    for code, names in (("secret-in-tools", hidden), ("no-description", bare)):
        if names:
            warn(str(finding(code, names=", ".join(dict.fromkeys(names)))))


def _say_names(heading: str, names: list[str]) -> None:
    if names:
        say(f"{heading}: {', '.join(dict.fromkeys(names))}")


def _diff(args: argparse.Namespace) -> int:
    settings = load_settings()
    old, new = given_catalog(args.old, settings), given_catalog(args.new, settings)
    changes = _changes(old, new)
    if changes:
        _show(changes, old, new, settings)
        return 1
    say(f"The catalogs are the same: {counted(len(new), 'tool')}.")
    return 0


def _changes(old: Catalog, new: Catalog) -> list[Change]:
    changes = catalog_changes(old, new)
    for before, after in ((old[tool.name], tool) for tool in new if tool.name in old):
        if before.kind != after.kind:
            changes.append(Change("kind", after.name))
        # A saved tools/list result names no server.
        if before.server and after.server and before.server != after.server:
            changes.append(Change("server", after.name))
        if before.priority != after.priority:
            changes.append(Change("priority", after.name))
    return changes


def _show(changes: list[Change], old: Catalog, new: Catalog, settings: Settings) -> None:
    for change in changes:
        say(str(change))
    removed = [name for name in old.names if name not in new]
    added = sum(name not in old for name in new.names)
    changed = sum(bool(_changes(Catalog((old[t.name],)), Catalog((t,)))) for t in new if t.name in old)
    counts = f"{len(removed)} removed, {added} added, {changed} changed"
    if old.instructions != new.instructions:
        counts += "; the instructions differ"
    say(f"\n{len(old)} -> {counted(len(new), 'tool')}: {counts}.")
    if removed:
        file = settings.file
        say(f"Steps labelled with a removed tool fail. If it was renamed or merged, say so in {file.name}:")
        say(f'  {file.header("renames")}\n  {json.dumps(removed[0], ensure_ascii=False)} = "NEW_NAME"')
