"""jev-routing init: settings in the current folder, for a sample or for the user's own tools."""

import argparse
import os
import re
from contextlib import suppress
from importlib.resources import files
from pathlib import Path

from pytest_jev.base.editor_schemas import Kind, with_schema
from pytest_jev.base.errors import FileProblems, bad_file
from pytest_jev.base.text import append_text, read_text, write_text
from pytest_jev.cassettes.request_outlines import PARTS_FILE
from pytest_jev.cli.output import say
from pytest_jev.cli.own_start import add_own_catalog, add_own_keys, loaded_sources, say_what_is_next
from pytest_jev.runner.evaluator import Evaluator
from pytest_jev.runner.record import record_suite
from pytest_jev.settings.load import Settings, settings_at
from pytest_jev.settings.pyproject import can_take, has_table
from pytest_jev.settings.targets import BASELINE_FILE, target_of
from pytest_jev.suite.case_files import load_cases
from pytest_jev.suite.loading import case_paths, load_suite
from pytest_jev.suite.named_catalogs import find_catalog

_SETTINGS = """\
[tool.jev-routing]
# "local" needs no key. "jev" is Jev through OpenRouter, with OPENROUTER_API_KEY.
router = "local"
# Cassettes hold each request's SHA-256 and not its text, which keeps them small.
cassette_requests = "digest"
{cases}
# Once you have measured your own cases, set `min` a little under their lower bound.
[[tool.jev-routing.gates]]
metric = "top1"
min = 0.5
interval = "clustered"
"""
_BARE_SETTINGS = "[tool.jev-routing]\n{cases}"
_ROOTDIR = "\n# Makes this folder pytest's rootdir, where the settings are read.\n[tool.pytest.ini_options]\n"
_OTHER_PYTEST_FILES = ("pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", "tox.ini", "setup.cfg")
_SPARE_FOLDER = "routing-cases"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--from",
        dest="sources",
        action="append",
        default=[],
        metavar="SOURCE",
        help="your tools, and no sample: module:attr, a folder of skills, a file or a server; repeatable",
    )
    parser.add_argument(
        "--router",
        action="append",
        default=[],
        metavar="NAME",
        help="such as anthropic:claude-sonnet-5-6; repeatable",
    )


def run(args: argparse.Namespace) -> int:
    # Loaded first, so that nothing is added to a file that is already wrong.
    settings = settings_at(Path.cwd())
    if args.sources or args.router:
        return _start_from_own(list(dict.fromkeys(args.sources)), list(dict.fromkeys(args.router)), settings)
    _add_settings(settings, _SETTINGS)
    settings = settings_at(Path.cwd())
    _mark_as_generated(settings)
    if case_paths(settings.cases_dir):
        say(f"added no samples, since {os.path.relpath(settings.cases_dir)}/ already holds a suite")
    elif catalog := find_catalog(settings, "sample"):
        say(f"added no samples, since {catalog.source} has their catalog's name; remove it to get them")
        return 0
    else:
        _add_sample(settings, "catalog", settings.cases_dir / "catalogs" / "sample.yaml")
        _add_sample(settings, "cases", settings.cases_dir / "sample.yaml")
        if len(settings.router) == 1 and target_of(settings).tables[0].is_stand_in:
            _record_samples(settings)
            say("next: pytest -m routing")
            say("then, for your own agent: jev-routing import LOGS --catalog TOOLS.json")
            return 0
    say("next: pytest -m routing --routing-record=stale")
    return 0


def _start_from_own(sources: list[str], routers: list[str], settings: Settings) -> int:
    root = settings.root
    catalogs = loaded_sources(sources, routers, settings)
    _add_settings(settings, _BARE_SETTINGS)
    add_own_keys(routers, settings_at(root))
    _mark_as_generated(settings_at(root))
    if catalogs:
        add_own_catalog(catalogs, settings_at(root))
    say_what_is_next(settings_at(root), has_catalog=bool(catalogs))
    return 0


def _add_settings(settings: Settings, template: str) -> None:
    path = settings.root / "pyproject.toml"
    text = read_text(path) if path.exists() else ""
    if has_table(text):
        say("kept the settings in pyproject.toml")
        return
    is_taken = _has_another_use(settings.cases_dir)
    table = template.format(cases=f'cases = "{_SPARE_FOLDER}"\n' if is_taken else "")
    addition = table
    if not text and not any((path.parent / name).exists() for name in _OTHER_PYTEST_FILES):
        addition += _ROOTDIR
    if not can_take(text, addition):
        raise bad_file(path, None, f"cannot take another table under `tool`; add by hand:\n{table}")
    append_text(path, addition)
    say("added [tool.jev-routing] to pyproject.toml")
    if is_taken:
        say(f"cases/ holds other files, so the suite goes into {_SPARE_FOLDER}/")


def _mark_as_generated(settings: Settings) -> None:
    """GitHub then folds cassettes away in a diff. The baseline stays in view."""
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
    """Taking the project's other YAML for case files would break its plain `pytest` runs."""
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
