"""A catalog that the user's code defines."""

from collections.abc import Mapping
from pathlib import Path

from pytest_jev.errors import SettingsError
from pytest_jev.files.objects import import_object
from pytest_jev.files.tools import catalog_from
from pytest_jev.model.catalog import Catalog
from pytest_jev.redaction import cause_of


def catalog_from_code(name: str, source: str, root: Path) -> Catalog:
    tools = import_object(source, root)
    try:
        tools = tools() if callable(tools) else tools
    except Exception as error:
        raise SettingsError(f"the catalog {source} raised {cause_of(error)}") from None
    if isinstance(tools, Mapping):
        tools = tools.get("tools")
    if not isinstance(tools, list | tuple | Catalog) or not tools:
        raise SettingsError(f"the catalog {source} should be a list of tools, or a function that returns one")
    return catalog_from(tools, name, source)
