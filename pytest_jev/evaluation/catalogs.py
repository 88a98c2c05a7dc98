"""A project's catalogs, by name."""

from collections.abc import Mapping
from pathlib import Path

from pytest_jev.catalogs.files import CATALOG_SUFFIXES
from pytest_jev.catalogs.sources import load_source
from pytest_jev.errors import FileProblems, InputError, Problem, SettingsError, bad_file
from pytest_jev.files.cases import line_of_step
from pytest_jev.files.text import shortened
from pytest_jev.files.validation import suggestion
from pytest_jev.model.catalog import Catalog
from pytest_jev.model.run import Run
from pytest_jev.settings.load import Settings

_NO_CATALOG = Catalog(())


def find_catalog(settings: Settings, name: str) -> Catalog | None:
    """The catalog that the settings, or else cases/catalogs/, give this name."""
    if name in settings.catalogs:
        return load_source(settings.catalogs[name], name, settings.root)
    found = [path for path in _catalog_files(settings) if path.stem == name]
    if len(found) > 1:
        raise bad_file(found[1], None, f"has the same name as {found[0].name}; remove one")
    if not found:
        return None
    return load_source(str(found[0]), name, settings.root)


def named_catalogs(settings: Settings) -> dict[str, Catalog]:
    return {name: found for name in _catalog_names(settings) if (found := find_catalog(settings, name))}


def _catalog_names(settings: Settings) -> list[str]:
    return [*settings.catalogs, *(path.stem for path in _catalog_files(settings))]


def _catalog_files(settings: Settings) -> list[Path]:
    paths = sorted((settings.cases_dir / "catalogs").glob("*"))
    return [path for path in paths if path.suffix.lower() in CATALOG_SUFFIXES and path.name[0] != "."]


class CatalogLoader:
    """Loads each catalog once, and notes each problem once a file. Those that are `given` are not loaded."""

    def __init__(self, settings: Settings, problems: list[Problem], given: Mapping[str, Catalog]) -> None:
        self._settings = settings
        self._problems = problems
        self._found: dict[str, Catalog | None] = {
            name: Catalog(catalog.tools, name, catalog.source) for name, catalog in given.items()
        }
        self._reported: set[tuple[str, Path]] = set()

    def of(self, path: Path, run: Run, index: int) -> Catalog:
        step = run.steps[index]
        name = step.catalog or run.catalog
        if step.tools is not None or name is None:
            return step.tools or _NO_CATALOG
        if name not in self._found:
            self._found[name] = self._load(name)
        catalog = self._found[name]
        if catalog is None and (name, path) not in self._reported:
            self._reported.add((name, path))
            known, name = _catalog_names(self._settings), shortened(name)
            remedy = f"add {self._settings.cases_dir.name}/catalogs/{name}.yaml or name it in the settings"
            if name.lower().endswith(CATALOG_SUFFIXES):
                remedy = "give its name alone, without folder or suffix"
            message = f"there is no catalog {name!r}; {suggestion(name, known, remedy)}"
            self._problems.append(
                Problem(path, line_of_step(path, run, index if step.catalog else None, "catalog"), message)
            )
        return catalog or _NO_CATALOG

    def _load(self, name: str) -> Catalog | None:
        try:
            return find_catalog(self._settings, name)
        except FileProblems as error:
            self._problems += error.problems
        except InputError as error:
            raise SettingsError(
                f"{self._settings.root / 'pyproject.toml'}: catalogs.{name}: {error}"
            ) from None
        return _NO_CATALOG
