"""jev-routing init: settings in the current folder, for the user's own tools and models or for a sample."""

import argparse
import os
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from importlib.resources import files
from itertools import count
from pathlib import Path

import tomlkit

from pytest_jev.base.editor_schemas import Kind, with_schema
from pytest_jev.base.errors import FileProblems, InputError, bad_file
from pytest_jev.base.redaction import fit_to_show
from pytest_jev.base.text import append_text, counted, read_text, shortened, write_text
from pytest_jev.base.tools import Catalog
from pytest_jev.base.validation import ServerCommand
from pytest_jev.cassettes.cassette_file import PARTS_FILE
from pytest_jev.catalogs.live_servers import mark_command, refuse_written_secret
from pytest_jev.catalogs.server_builds import add_build
from pytest_jev.catalogs.source_kinds import is_code, is_one_server
from pytest_jev.cli.agent_start import choose_agent_router
from pytest_jev.cli.import_ import import_skill_tests
from pytest_jev.cli.output import say, warn
from pytest_jev.runner.evaluator import Evaluator
from pytest_jev.runner.record import record_suite
from pytest_jev.settings.commands import Commands
from pytest_jev.settings.editing import save_settings, with_catalog, with_keys
from pytest_jev.settings.load import Settings, settings_at
from pytest_jev.settings.pyproject import can_take, has_table, parse_settings
from pytest_jev.settings.router_tables import folder_clashes
from pytest_jev.settings.targets import BASELINE_FILE, target_of
from pytest_jev.suite.case_files import load_cases
from pytest_jev.suite.loading import case_paths, load_suite
from pytest_jev.suite.named_catalogs import find_catalog, read_project_sources, sources_named
from pytest_jev.suite.router_building import own_chat_router

_SAMPLE_SETTINGS = """\
# "local" needs no key. "jev" is Jev through OpenRouter, with OPENROUTER_API_KEY.
router = "local"

# Once you have measured your own cases, set `min` a little under their lower bound.
[{gates}]
metric = "top1"
min = 0.5
"""
_ROOTDIR = "\n# Makes this folder pytest's rootdir, where the settings are read.\n[tool.pytest.ini_options]\n"
_OTHER_PYTEST_FILES = ("pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", "tox.ini", "setup.cfg")
_SPARE_FOLDER = "routing-cases"
_SYNTH = "jev-routing synth --keep --count 5 --negatives 3"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--from",
        dest="sources",
        action="append",
        default=[],
        metavar="SOURCE",
        help="your tools, in place of a sample: a server's command in quotes, its URL, a .mcp.json, "
        "a folder of skills, a catalog file or module:attr; repeatable",
    )
    parser.add_argument(
        "--router",
        action="append",
        default=[],
        metavar="NAME",
        help="the model to test, such as anthropic:claude-sonnet-5-6; repeatable",
    )


def run(args: argparse.Namespace) -> int:
    # Loaded first, so that nothing is added to a file that is already wrong.
    settings = settings_at(Path.cwd())
    if args.sources or args.router:
        _start_from_own(list(dict.fromkeys(args.sources)), list(dict.fromkeys(args.router)), settings)
    else:
        _start_from_sample(settings)
    return 0


def _start_from_sample(settings: Settings) -> None:
    _add_settings(settings, _SAMPLE_SETTINGS.format(gates=settings.file.header("gates")))
    settings = settings_at(settings.root)
    _mark_as_generated(settings)
    if case_paths(settings.cases_dir):
        say(f"added no samples, since {os.path.relpath(settings.cases_dir)}/ already holds a suite")
    elif catalog := find_catalog(settings, "sample"):
        say(f"added no samples, since {catalog.source} has their catalog's name; remove it to get them")
        return
    else:
        _add_sample(settings, "catalog", settings.cases_dir / "catalogs" / "sample.yaml")
        _add_sample(settings, "cases", settings.cases_dir / "sample.yaml")
        if len(settings.router) == 1 and target_of(settings).tables[0].is_stand_in:
            _record_samples(settings)
            say(f"next, to run the samples and save the result as the baseline: {Commands(settings).accept}")
            say("then, for your own agent: jev-routing import LOGS --catalog TOOLS.json")
            return
    say(f"next: {Commands(settings).record_and_accept}")


def _start_from_own(given: Sequence[str], routers: Sequence[str], settings: Settings) -> None:
    root = settings.root
    # Every argument is checked, and every server started, before anything is written.
    for router in routers:
        target_of(settings, router)
    for _, fault in folder_clashes(routers):
        raise InputError(fault)
    sources = list(dict.fromkeys(_read_argument(each, root) for each in given))
    catalog, agent = read_project_sources(settings, sources, "") if sources else (None, None)
    _add_settings(settings, "")
    _set_routers(routers, settings_at(root))
    if agent:
        choose_agent_router(root)
    _mark_as_generated(settings_at(root))
    if catalog:
        name = _link_catalog(sources, catalog, settings_at(root))
        if folders := [Path(source) for source in sources if os.path.isdir(source)]:
            linked = settings_at(root)
            linked.server_listings.update(settings.server_listings)
            import_skill_tests(folders, name, linked)
    _say_what_is_next(settings_at(root), has_catalog=bool(catalog))


def _read_argument(given: str, root: Path) -> str:
    """Turn an argument of --from into the source that the settings will hold."""
    source = mark_command(given)
    if is_one_server(source):
        refuse_written_secret(source, root)
        return add_build(source, root) if isinstance(source, ServerCommand) else source
    file, _, attribute = source.partition(":")
    if file.endswith(".py"):
        module = ".".join(Path(file).with_suffix("").parts)
        raise InputError(f"name the object in that file, as in: --from {module}:{attribute or 'mcp'}")
    if file.endswith((".js", ".mjs", ".cjs", ".ts")):
        program = "npx tsx" if file.endswith(".ts") else "node"
        raise InputError(f'give the command that starts the server, as in: --from "{program} {file}"')
    if is_code(source):
        return source
    if not os.path.exists(source):
        raise InputError(
            f"--from {fit_to_show(shortened(source))!r} is not a file, a folder of skills, module:attr, "
            "a URL or the command of an installed program; check the spelling"
        )
    if os.path.isfile(source) and os.access(source, os.X_OK) and Path(source).suffix in ("", ".sh", ".exe"):
        # A compiled server needs no arguments.
        return ServerCommand(shlex.quote(os.path.join(os.curdir, os.path.relpath(source, root))))
    return Path(os.path.relpath(source, root)).as_posix()


def _add_settings(settings: Settings, keys: str) -> None:
    file = settings.file
    text = read_text(file.path) if file.path.exists() else ""
    if file.path.exists() if file.is_standalone else has_table(text, file.path):
        say(f"kept the settings in {file.name}")
        return
    is_taken = _has_another_use(settings.cases_dir)
    if is_taken:
        keys = f'cases = "{_SPARE_FOLDER}"\n{keys}'
    if file.is_standalone:
        write_text(file.path, keys)
        say(f"wrote {file.name}")
    else:
        table = addition = f"{file.header()}\n{keys}"
        if not text and not any((settings.root / name).exists() for name in _OTHER_PYTEST_FILES):
            addition += _ROOTDIR
        if not can_take(text, addition):
            raise bad_file(file.path, None, f"cannot take another table under `tool`; add by hand:\n{table}")
        append_text(file.path, addition)
        say(f"added {file.header()} to {file.name}")
    if is_taken:
        say(f"cases/ holds other files, so the suite goes into {_SPARE_FOLDER}/")


def _set_routers(routers: Sequence[str], settings: Settings) -> None:
    file = settings.file
    present = parse_settings(read_text(file.path), file)
    if routers and "router" not in present:
        router = routers[0] if len(routers) == 1 else list(routers)
        save_settings(settings.root, with_keys(settings.root, {"router": router}))
        say(f"set router in {file.name}")
    elif routers and settings.router != list(routers):
        wanted = tomlkit.dumps({"router": list(routers)}).strip()
        say(f"kept router = {', '.join(settings.router)}; to change it, write in {file.name}: {wanted}")


def _link_catalog(sources: Sequence[str], catalog: Catalog, settings: Settings) -> str:
    """Put the sources in the settings, so that their edits reach the tests. Return the catalog's name."""
    name = next((name for name, known in settings.catalogs.items() if set(sources) <= set(known)), None)
    if name is None:
        names = ("tools" if number == 1 else f"tools-{number}" for number in count(1))
        name = next(name for name in names if not sources_named(settings, name))
        save_settings(settings.root, with_catalog(settings.root, name, sources))
    say(f"the catalog {name} has {counted(len(catalog), 'tool')}, read in every run from {catalog.source}")
    for each in catalog.findings:
        warn(str(each))
    return name


def _say_what_is_next(settings: Settings, *, has_catalog: bool) -> None:
    variables = dict.fromkeys(settings.routers[name].key_variable() for name in settings.router)
    missing = [variable for variable in variables if variable and not os.environ.get(variable)]
    if missing:
        say(f"nothing was spent; recording will need {' and '.join(missing)}")
    accept = Commands(settings).record_and_accept
    if has_catalog and own_chat_router(settings):
        say(f"next, to draft cases for the tools that have none: {_SYNTH}")
        say(f"then: {accept}")
    elif case_paths(settings.cases_dir):
        say(f"next: {accept}")
    else:
        say("next, for your own requests or logs: jev-routing import FILE")
        say(f"then: {accept}")


def _mark_as_generated(settings: Settings) -> None:
    """Tell GitHub to fold the cassettes away in a diff, and to keep the baseline in view."""
    if not settings.cassettes_dir.is_relative_to(settings.root):
        return
    folder = settings.cassettes_dir.relative_to(settings.root).as_posix()
    # A space would end the pattern, and the others are wildcards.
    folder = re.sub(r"[][*?\\]", r"\\\g<0>", folder).replace(" ", "[[:space:]]")
    lines = [
        f"/{folder}/*/** linguist-generated=true",
        f"/{folder}/*/{BASELINE_FILE} linguist-generated=false",
        f"/{folder}/**/{PARTS_FILE} merge=union",
    ]
    path = settings.root / ".gitattributes"
    if path.exists() and lines[0] in read_text(path):
        return
    append_text(path, "".join(f"{line}\n" for line in lines))
    say("marked the cassettes as generated in .gitattributes")


def _has_another_use(folder: Path) -> bool:
    """Whether the folder holds other YAML, which would break a plain `pytest` if it were read as cases."""
    paths = case_paths(folder)
    for path in paths:
        with suppress(FileProblems):
            load_cases(path)
            return False
    return bool(paths) or folder.is_file()


def _add_sample(settings: Settings, kind: Kind, path: Path) -> None:
    text = (files("pytest_jev.cli") / "sample" / f"{kind}.yaml").read_text("utf-8")
    write_text(path, with_schema(text, kind, path, settings.cases_dir))
    say(f"wrote {os.path.relpath(path)}")


def _record_samples(settings: Settings) -> None:
    suite = load_suite(settings)
    record_suite(
        Evaluator(suite), suite.routed, mode="stale", budget_usd=0, concurrency=1, say=lambda _: None
    )
    say(f"recorded the embedded `local` router's answers in {os.path.relpath(settings.cassettes_dir)}/")
