"""jev-routing init --from and --router: settings for the user's own tools and models."""

import os
import shlex
import tomllib
from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path

import tomlkit

from pytest_jev.base.errors import InputError
from pytest_jev.base.json_values import dig
from pytest_jev.base.redaction import fit_to_show
from pytest_jev.base.text import append_text, read_text, shortened
from pytest_jev.base.tools import Catalog
from pytest_jev.base.words import counted
from pytest_jev.catalogs.catalog_files import save_catalog
from pytest_jev.catalogs.pull import is_code
from pytest_jev.catalogs.sources import is_live, load_source
from pytest_jev.cli.import_ import import_trigger_sets
from pytest_jev.cli.output import say
from pytest_jev.settings.editing import save_settings, with_catalog, with_keys
from pytest_jev.settings.load import Settings, settings_at
from pytest_jev.settings.pyproject import TABLE, can_take
from pytest_jev.settings.router_tables import folder_clashes
from pytest_jev.settings.targets import target_of
from pytest_jev.suite.loading import case_paths
from pytest_jev.suite.named_catalogs import sources_named
from pytest_jev.suite.router_building import own_chat_router

_GATE = f"""
# A floor on the plain rate. Once you have measured your cases, set `min` a little under it.
[[{TABLE}.gates]]
metric = "overall"
min = 0.5
interval = "none"
"""
_ACCEPT = "pytest -m routing --routing-record=stale --routing-accept"
# With five hits, the regression gate sees any tool wiped out.
_SYNTH = "jev-routing synth --keep --count 5 --negatives 3"


def loaded_sources(sources: Sequence[str], routers: Sequence[str], settings: Settings) -> dict[str, Catalog]:
    """Checks both before anything is written."""
    for router in routers:
        target_of(settings, router)
    for _, fault in folder_clashes(routers):
        raise InputError(fault)
    for source in sources:
        if source.partition(":")[0].endswith(".py") and not is_live(source, settings.root):
            module = ".".join(Path(source.partition(":")[0]).with_suffix("").parts)
            raise InputError(
                f"name the object in that file, as in: --from {module}:{source.partition(':')[2] or 'mcp'}"
            )
        if not (is_code(source) or os.path.exists(source) or is_live(source, settings.root)):
            raise InputError(
                f"--from {fit_to_show(shortened(source))!r} is not a file, a folder of skills, module:attr "
                "or an MCP server; check the spelling"
            )
    return {source: load_source(source, "", settings.root) for source in sources}


def add_own_keys(routers: Sequence[str], settings: Settings) -> None:
    """Only those that the settings lack."""
    path = settings.root / "pyproject.toml"
    present = dig(tomllib.loads(read_text(path)), *TABLE.split(".")) or {}
    keys: dict[str, object] = {}
    if routers and "router" not in present:
        keys["router"] = routers[0] if len(routers) == 1 else list(routers)
    elif routers and settings.router != list(routers):
        wanted = tomlkit.dumps({"router": list(routers)}).strip()
        say(f"kept router = {', '.join(settings.router)}; to change it, write in pyproject.toml: {wanted}")
    # In a suite that has cassettes, the key would rewrite them all.
    if "cassette_requests" not in present and not settings.cassettes_dir.exists():
        keys["cassette_requests"] = "digest"
    if keys:
        save_settings(settings.root, with_keys(settings.root, keys))
        say(f"set {' and '.join(keys)} in pyproject.toml")
    if "gates" not in present and can_take(read_text(path), _GATE):
        append_text(path, _GATE.lstrip("\n"))
        say("added a gate: half of the steps must be hits")


def add_own_catalog(catalogs: dict[str, Catalog], settings: Settings) -> None:
    """Links the sources, so that their edits reach the tests, and imports the skills' trigger sets."""
    linked = [_linked(source, catalog, settings) for source, catalog in catalogs.items()]
    name = next((name for name, known in settings.catalogs.items() if set(linked) <= set(known)), None)
    if name is None:
        name = _free_name("tools", settings)
        save_settings(
            settings.root, with_catalog(settings.root, name, linked[0] if len(linked) == 1 else linked)
        )
    tools = counted(sum(map(len, catalogs.values())), "tool")
    say(f"the catalog {name} has {tools}, read in every run from {' and '.join(linked)}")
    folders = [Path(source) for source in catalogs if os.path.isdir(source)]
    if folders:
        import_trigger_sets(folders, name, settings_at(settings.root))


def _linked(source: str, catalog: Catalog, settings: Settings) -> str:
    if is_code(source):
        return source
    path = Path(source)
    if is_live(source, settings.root):
        # A test run starts no server, so their tools are kept in a file.
        names = ("servers", *(f"servers-{number}" for number in range(2, 100)))
        paths = [settings.cases_dir / "catalogs" / "pulled" / f"{name}.yaml" for name in names]
        path = next(
            each for each in paths if not each.exists() or load_source(str(each), "", Path()) == catalog
        )
        save_catalog(replace(catalog, name=path.stem), path, settings.cases_dir)
        copy = os.path.relpath(path)
        pull = shlex.join(["jev-routing", "catalog", "pull", fit_to_show(source), "-o", copy])
        say(f"wrote the servers' tools to {copy}, a copy that an edit to a server does not reach")
        say(f"  after an edit: {pull}")
        say("  in CI, before pytest: the same, with --check")
    return Path(os.path.relpath(path, settings.root)).as_posix()


def _free_name(wanted: str, settings: Settings) -> str:
    names = (wanted if number == 1 else f"{wanted}-{number}" for number in count(1))
    return next(name for name in names if not sources_named(settings, name))


def say_what_is_next(settings: Settings, *, has_catalog: bool) -> None:
    variables = dict.fromkeys(settings.routers[name].key_variable() for name in settings.router)
    missing = [variable for variable in variables if variable and not os.environ.get(variable)]
    if missing:
        say(f"nothing was spent; recording will need {' and '.join(missing)}")
    if has_catalog and own_chat_router(settings):
        say(f"next, to draft cases for the tools that have none: {_SYNTH}")
        say(f"then: {_ACCEPT}")
    elif case_paths(settings.cases_dir):
        say(f"next: {_ACCEPT}")
    else:
        say("next, for your own requests or logs: jev-routing import FILE")
        say(f"then: {_ACCEPT}")
