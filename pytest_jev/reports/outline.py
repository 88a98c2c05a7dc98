"""What a report says, and in what order, whatever its format. One router is a list of one."""

from dataclasses import dataclass

from pytest_jev.grading.outcomes import Results, results_by_router
from pytest_jev.reports import accuracy, case_sections, menus_section, mistakes
from pytest_jev.reports.advice import Headline, answers
from pytest_jev.reports.blocks import Listing, Section, Table, section
from pytest_jev.reports.changes_section import changes_section
from pytest_jev.reports.disagreements import disagreements_section, id_prefixes
from pytest_jev.reports.edits_section import edits_section
from pytest_jev.reports.headlines import Verdict, explain_verdict, list_warnings, shortfall, state_verdict
from pytest_jev.reports.next_steps import NextStep, next_steps
from pytest_jev.reports.scoreboard import side_by_side_section, verdicts_table
from pytest_jev.reports.study.figures import Study


@dataclass(frozen=True)
class RouterDetails:
    name: str
    # It starts the ids of the router's sections.
    prefix: str
    study: Study
    verdict: Verdict
    # What changed, what decided the run, and what it left out.
    findings: list[Section]
    misses: list[Section]
    advice: list[Headline]
    figures: list[Section]


@dataclass(frozen=True)
class Report:
    results: Results
    verdict: Verdict
    routers_table: Table | None
    reasons: list[str]
    # Why the table's figures are not of the whole suite.
    shortfall: str | None
    next_steps: list[NextStep]
    # About all routers at once, in the terminal's order.
    sections: list[Section]
    routers: list[RouterDetails]


def outline_report(results: Results) -> Report:
    warnings = list_warnings(results)
    prefixes, routers_table = id_prefixes(results), verdicts_table(results)
    parts = results_by_router(results) if results.stopped is None else {}
    return Report(
        results=results,
        verdict=state_verdict(results),
        routers_table=routers_table,
        reasons=explain_verdict(results),
        shortfall=shortfall(results) if routers_table else None,
        next_steps=next_steps(results),
        sections=_filled(
            case_sections.broken_section(results),
            edits_section(results),
            case_sections.flaky_section(results),
            case_sections.known_misses_section(results),
            section("Warnings", Listing(warnings) if warnings else None),
            side_by_side_section(results),
            disagreements_section(results),
        ),
        routers=[_outline_router(name, prefixes[name], each) for name, each in parts.items()],
    )


def _outline_router(name: str, prefix: str, results: Results) -> RouterDetails:
    study = Study(results)
    builders = (
        accuracy.accuracy_section,
        menus_section.menus_section,
        menus_section.confidence_section,
        accuracy.slices_section,
        mistakes.catalog_section,
    )
    return RouterDetails(
        name=name,
        prefix=prefix,
        study=study,
        verdict=state_verdict(results),
        findings=_filled(
            changes_section(results), accuracy.gates_section(results), accuracy.unmeasured_section(results)
        ),
        misses=[mistakes.causes_section(study)] if study.steps else [],
        advice=answers(study),
        figures=_filled(*(build(study) for build in builders if study.steps), accuracy.drafts_section(study)),
    )


def _filled(*sections: Section) -> list[Section]:
    return [each for each in sections if each.blocks]
