"""Loads a catalog from whatever names it: a path, or module:attribute."""

import os
from pathlib import Path

from pytest_jev.catalogs.code import catalog_from_code
from pytest_jev.catalogs.files import CATALOG_SUFFIXES, load_catalog
from pytest_jev.files.objects import REFERENCE
from pytest_jev.model.catalog import Catalog


def load_source(source: str, name: str, root: Path) -> Catalog:
    """`source` is as the settings give it, so a path is relative to `root`."""
    if REFERENCE.fullmatch(source) and not source.lower().endswith(CATALOG_SUFFIXES):
        return catalog_from_code(name, source, root)
    path = root / source
    return Catalog(load_catalog(path).tools, name, Path(os.path.relpath(path, root)).as_posix())
