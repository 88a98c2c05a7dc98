"""The user's own code, named as module:attribute."""

import importlib
import re
import sys
from functools import reduce
from pathlib import Path
from typing import Any

from pytest_jev.errors import SettingsError

REFERENCE = re.compile(r"[^\W\d][\w.]*:[^\W\d][\w.]*")


def import_object(reference: str, root: Path) -> Any:
    """Modules are found among installed packages, then in the project's folder and its src/."""
    if not REFERENCE.fullmatch(reference):
        raise SettingsError(f"{reference!r} should have the form package.module:name")
    module, _, attribute = reference.partition(":")
    sys.path += [
        str(folder) for folder in (root, root / "src") if folder.is_dir() and str(folder) not in sys.path
    ]
    try:
        return reduce(getattr, attribute.split("."), importlib.import_module(module))
    except (Exception, SystemExit) as error:
        raise SettingsError(
            f"cannot load {reference}: {type(error).__name__}: {error}; check that it imports from {root}"
        ) from None
