"""Which baseline on disk is which router's."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from difflib import SequenceMatcher
from pathlib import Path

from pytest_jev.base.text import portable_path
from pytest_jev.settings.load import Settings
from pytest_jev.settings.router_tables import folder_name
from pytest_jev.settings.targets import BASELINE_FILE

_ROUTER_KEY = re.compile(rb'"router"\s*:\s*("(?:[^"\\\x00-\x1f]|\\["\\/]|\\u[0-9a-fA-F]{4})*")')


@dataclass(frozen=True)
class BaselinePlaces:
    # The file that each listed router is judged against, where it has one.
    paths: Mapping[str, Path]
    # The baselines of routers that left the list with none in their place, each with its router.
    departed: Mapping[Path, str]


def baseline_places(settings: Settings) -> BaselinePlaces:
    """A router keeps its baseline into a list and out of one. A new name takes that of one that is gone."""
    top = settings.cassettes_dir / BASELINE_FILE
    folders = {_in_folder(settings, name): name for name in settings.router}
    owners = {path: name for path, name in folders.items() if path.exists()}
    for path in sorted(settings.cassettes_dir.glob(f"*/{BASELINE_FILE}")):
        router = None if path in owners else _router_in(path)
        # Any other file of this name is not ours.
        if router and _in_folder(settings, router) == path:
            owners[path] = router
    if top.exists():
        is_plain = len(settings.router) == 1 and not owners
        owners[top] = (None if is_plain else _router_in(top)) or settings.router[0]
    paths: dict[str, Path] = {}
    for path, owner in owners.items():
        if owner in settings.router:
            paths.setdefault(owner, path)
    departed = {path: owner for path, owner in owners.items() if path not in paths.values()}
    newcomers = [name for name in settings.router if name not in paths]
    # Where several change at once, models are paired by similar names.
    pairs = [(name, path) for name in newcomers for path in departed]
    for name, path in sorted(
        pairs, key=lambda pair: -SequenceMatcher(None, pair[0], owners[pair[1]]).ratio()
    ):
        if name not in paths and path in departed:
            paths[name] = path
            del departed[path]
    return BaselinePlaces(paths, departed)


def _in_folder(settings: Settings, router: str) -> Path:
    return portable_path(settings.cassettes_dir, folder_name(router)) / BASELINE_FILE


def _router_in(path: Path) -> str | None:
    """Without parsing the rest, which may be large or damaged."""
    found = _ROUTER_KEY.search(path.read_bytes()) if path.is_file() else None
    return found and json.loads(found[1].decode("utf-8", "replace"))


def baseline_routers(settings: Settings) -> set[str]:
    """The routers whose answers some baseline on disk holds."""
    paths = [settings.cassettes_dir / BASELINE_FILE, *settings.cassettes_dir.glob(f"*/{BASELINE_FILE}")]
    texts = (path.read_bytes() for path in paths if path.is_file())
    return {
        json.loads(name.decode("utf-8", "replace")) for text in texts for name in _ROUTER_KEY.findall(text)
    }
