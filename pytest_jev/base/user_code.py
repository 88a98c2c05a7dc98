"""Loads the user's own code, named as module:attribute."""

import importlib
import os
import pkgutil
import re
import sys
import sysconfig
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pytest_jev.base.errors import SettingsError
from pytest_jev.base.redaction import cause_of
from pytest_jev.base.settings_file import find_settings_file

REFERENCE = re.compile(r"[^\W\d][\w.]*:[^\W\d][\w.]*")

# The source folders of every project whose code was loaded, and those of them that we put on sys.path.
_project_folders: set[str] = set()
_added_folders: set[str] = set()


def import_object(reference: str, root: Path) -> Any:
    """Look for the module among installed packages, then in the project's folder and its src/."""
    if not REFERENCE.fullmatch(reference):
        raise SettingsError(f"{reference!r} should have the form package.module:name")
    try:
        _enter_project(root)
        return pkgutil.resolve_name(reference)
    except (Exception, SystemExit) as error:
        raise SettingsError(
            f"cannot load {reference}: {cause_of(error)}; check that it imports from {root}"
        ) from None


def import_function(reference: str, root: Path) -> Callable[..., Any]:
    function: Callable[..., Any] = import_object(reference, root)
    if not callable(function):
        raise SettingsError(f"{reference} is not a function; point the setting at one")
    return function


def has_loaded_user_code() -> bool:
    """Whether the settings named any code, or a module that is not installed was loaded, as a conftest is."""
    if _project_folders:
        return True
    folders = [sysconfig.get_path(key) for key in ("stdlib", "purelib", "platlib", "scripts")]
    installed = tuple(os.path.join(folder, "") for folder in (*folders, str(Path(__file__).parents[1])))
    files = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
    return any(file and not str(file).startswith(installed) for file in files)


@contextmanager
def restoring_import_path() -> Iterator[None]:
    """On leaving, take the folders that `import_object` has added off sys.path."""
    added_before = set(_added_folders)
    try:
        yield
    finally:
        added = _added_folders - added_before
        sys.path[:] = [entry for entry in sys.path if entry not in added]
        _added_folders.difference_update(added)


def _enter_project(root: Path) -> None:
    """Make the project importable. Two in one process may each have a `router.py`, and each gets its own."""
    own = [str(folder.resolve()) for folder in (root, root / "src") if folder.is_dir()]
    _project_folders.update(own)
    # Under `python -m`, the current folder is on the path too, and may be another project.
    if find_settings_file(Path()).path.is_file():
        _project_folders.add(str(Path.cwd()))
    others = _project_folders.difference(own)
    # The folders stay on the path, for what the user's code imports later.
    sys.path[:] = [entry for entry in sys.path if entry not in _added_folders.intersection(own)]
    missing = [folder for folder in own if folder not in sys.path]
    place = next((at for at, entry in enumerate(sys.path) if os.path.abspath(entry) in others), len(sys.path))
    sys.path[place:place] = missing
    _added_folders.update(missing)
    if others:
        names = {path.stem for folder in own for path in Path(folder).iterdir()} - {"__main__"}
        for name in [name for name in sys.modules if name.partition(".")[0] in names]:
            if _import_folder(name) in others:
                del sys.modules[name]
    importlib.invalidate_caches()


def _import_folder(name: str) -> str | None:
    """Return the entry of sys.path that a loaded module came from."""
    file = Path(getattr(sys.modules[name], "__file__", None) or "")
    depth = name.count(".") + (file.stem == "__init__")
    return str(file.parents[depth]) if depth < len(file.parents) else None
