"""Loads a catalog for a program, by any name that the project's tests know it under."""

import os
from pathlib import Path

from pytest_jev.base.agent_setup import in_production
from pytest_jev.base.errors import InputError
from pytest_jev.base.text import shortened
from pytest_jev.base.tools import Catalog
from pytest_jev.base.validation import suggestion
from pytest_jev.catalogs import catalog_files
from pytest_jev.catalogs.code import catalog_from_code
from pytest_jev.catalogs.source_kinds import is_code
from pytest_jev.settings.load import load_settings
from pytest_jev.suite.named_catalogs import catalog_names, find_catalog


def load_catalog(path: str | os.PathLike[str], root: str | os.PathLike[str] | None = None) -> Catalog:
    """Read a catalog from a file, from code, or by the name that the tests use.

    Args:
        path: A catalog's name in the project, `module:attr`, or a YAML or JSON file. A file has a `tools:`
            list, or tool definitions as MCP, OpenAI, Anthropic, Gemini, Bedrock or Docker's MCP registry
            write them.
        root: The project's folder, or one within it. By default the current one. A file needs no project.

    Returns:
        The tools in their order, with their servers' `instructions`.

    Raises:
        RoutingError: There is no such catalog, or it cannot be read. The message has each problem.
    """
    if not isinstance(path, str) or _is_file_name(path):
        return catalog_files.load_catalog(path)
    settings = load_settings(root)
    with in_production():
        if is_code(path):
            return catalog_from_code(path.rpartition(":")[2], path, settings.root)
        catalog = find_catalog(settings, path)
    if catalog is None:
        known = catalog_names(settings)
        remedy = f"choose from {', '.join(known)}" if known else f"{settings.root} has no catalogs"
        raise InputError(
            f"{shortened(path)!r} is not a file, module:attr or a catalog's name; "
            f"{suggestion(path, known, remedy)}"
        )
    return catalog


def _is_file_name(text: str) -> bool:
    has_folder = len(Path(text).parts) > 1
    return has_folder or os.path.isfile(text) or text.lower().endswith(catalog_files.CATALOG_SUFFIXES)
