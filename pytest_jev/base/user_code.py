"""The user's own code, named as module:attribute."""

import importlib
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from pytest_jev.base.errors import SettingsError
from pytest_jev.base.redaction import cause_of

REFERENCE = re.compile(r"[^\W\d][\w.]*:[^\W\d][\w.]*")

# Every folder that a project's code was looked for in, and those of them that we put on sys.path.
_project_folders: set[str] = set()
_added_folders: set[str] = set()


def import_object(reference: str, root: Path) -> Any:
    """Modules are found among installed packages, then in the project's folder and its src/."""
    if not REFERENCE.fullmatch(reference):
        raise SettingsError(f"{reference!r} should have the form package.module:name")
    module, _, attribute = reference.partition(":")
    try:
        with _own_modules_first(root, module):
            return reduce(getattr, attribute.split("."), importlib.import_module(module))
    except (Exception, SystemExit) as error:
        raise SettingsError(
            f"cannot load {reference}: {cause_of(error)}; check that it imports from {root}"
        ) from None


def import_function(reference: str, root: Path) -> Callable[..., Any]:
    function: Callable[..., Any] = import_object(reference, root)
    if not callable(function):
        raise SettingsError(f"{reference} is not a function; point the setting at one")
    return function


@contextmanager
def restoring_import_path() -> Iterator[None]:
    """Takes the folders that `import_object` adds meanwhile off sys.path again."""
    added_before = set(_added_folders)
    try:
        yield
    finally:
        added = _added_folders - added_before
        sys.path[:] = [entry for entry in sys.path if entry not in added]
        _added_folders.difference_update(added)


@contextmanager
def _own_modules_first(root: Path, module: str) -> Iterator[None]:
    """Two projects in one process may each have a `myrouter.py`, and neither may get the other's."""
    own = [str(folder) for folder in (root, root / "src") if folder.is_dir()]
    _project_folders.update(own)
    _added_folders.update(folder for folder in own if folder not in sys.path)
    # They stay, for what the user's code imports later, and come before those of earlier projects.
    added = [folder for folder in (*own, *sys.path) if folder in _added_folders]
    sys.path[:] = [entry for entry in sys.path if entry not in _added_folders] + list(dict.fromkeys(added))
    _forget_namesakes(own)
    # Another project may be on the path by itself, as the current folder is under `python -m`.
    rivals = [entry for entry in sys.path if _holds(entry, module) and _is_another_project(entry, own)]
    ahead = own if rivals else []
    sys.path[:0] = ahead
    try:
        yield
    finally:
        for folder in ahead:
            sys.path.remove(folder)


def _holds(folder: str, module: str) -> bool:
    top = module.partition(".")[0]
    return Path(folder, top).is_dir() or Path(folder, f"{top}.py").is_file()


def _forget_namesakes(own: list[str]) -> None:
    """Unloads other projects' modules that have the name of one of this project's."""
    for folder in own:
        for path in Path(folder).iterdir():
            name = path.name.removesuffix(".py")
            if name == "__main__" or name not in sys.modules:
                continue
            family = [key for key in list(sys.modules) if key.partition(".")[0] == name]
            if any(_is_another_project(_home_of(key, sys.modules[key]), own) for key in family):
                for key in family:
                    del sys.modules[key]
    importlib.invalidate_caches()


def _home_of(name: str, module: ModuleType) -> str | None:
    """The entry of sys.path that the module was found in."""
    file = getattr(module, "__file__", None)
    if not isinstance(file, str):
        return None
    depth = name.count(".") + (Path(file).stem == "__init__")
    parents = Path(file).parents
    if depth < len(parents):
        return str(parents[depth])
    return None


def _is_another_project(entry: str | None, own: list[str]) -> bool:
    if entry is None:
        return False
    folder = Path(entry).resolve()
    if any(folder == Path(each).resolve() for each in own):
        return False
    top = folder.parent if folder.name == "src" else folder
    return entry in _project_folders or (top / "pyproject.toml").is_file()
