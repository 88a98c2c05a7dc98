"""Where a command may write a catalog, and in what form."""

import json
from pathlib import Path

from pytest_jev.catalogs.files import CATALOG_SUFFIXES, dump_catalog
from pytest_jev.errors import bad_file
from pytest_jev.files.schemas import with_schema
from pytest_jev.files.text import write_text
from pytest_jev.files.tools import tool_entries
from pytest_jev.model.catalog import Catalog


def require_place_for_catalog(path: Path, cases_dir: Path) -> None:
    if path.suffix.lower() not in CATALOG_SUFFIXES:
        raise bad_file(path, None, "should end in .yaml or .json")
    home = path.resolve().parent
    if home.is_relative_to(cases_dir.resolve()) and not home.is_relative_to(cases_dir.resolve() / "catalogs"):
        raise bad_file(path, None, f"would be read as a case file; put it in {cases_dir.name}/catalogs/")


def save_catalog(catalog: Catalog, path: Path, cases_dir: Path) -> None:
    if path.suffix.lower() == ".json":
        text = json.dumps({"version": 1, "tools": tool_entries(catalog)}, ensure_ascii=False, indent=2) + "\n"
    elif path.resolve().is_relative_to(cases_dir.resolve()):
        text = with_schema(dump_catalog(catalog), "catalog", path, cases_dir)
    else:
        text = dump_catalog(catalog)
    write_text(path, text)
