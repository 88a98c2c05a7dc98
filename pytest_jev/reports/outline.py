"""Which sections a report has, and in what order."""

import re

from pytest_jev.reports import accuracy, mistakes
from pytest_jev.reports import changes_section as changes
from pytest_jev.reports import menus_section as menus
from pytest_jev.reports.blocks import Section
from pytest_jev.reports.study.figures import Study


def id_prefix(router: str) -> str:
    """Among several routers, what starts the ids of one's sections: the name of its folder."""
    return re.sub(r"[^A-Za-z0-9_.+-]", "-", router) + "/"


def verdict_sections(study: Study) -> list[Section]:
    """What changed, what decided the run, and what it left out."""
    if study.results.stopped is not None:
        return []
    builders = (changes.changes_section, accuracy.gates_section, accuracy.unmeasured_section)
    parts = [build(study.results) for build in builders]
    return [part for part in parts if part.blocks]


def study_sections(study: Study) -> list[Section]:
    builders = (
        accuracy.accuracy_section,
        menus.menus_section,
        menus.confidence_section,
        accuracy.slices_section,
        mistakes.catalog_section,
    )
    parts = [build(study) for build in builders if study.steps]
    return [part for part in [*parts, accuracy.drafts_section(study)] if part.blocks]
