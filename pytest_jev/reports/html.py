"""The report as one HTML file that needs no network."""

import base64
import hashlib
from dataclasses import dataclass, replace
from functools import cache
from itertools import groupby

from jinja2 import Environment, PackageLoader, StrictUndefined

from pytest_jev.base.text import printable
from pytest_jev.grading.outcomes import Results
from pytest_jev.reports.advice import Headline, answers
from pytest_jev.reports.blocks import Badge, Section, code_spans
from pytest_jev.reports.changes_section import pick_in_words, standing_of
from pytest_jev.reports.disagreements import disagreements_section, routers_table
from pytest_jev.reports.headlines import notices, status, verdict_word, who_answered
from pytest_jev.reports.mistakes import causes_section
from pytest_jev.reports.next_steps import NextStep, causes, next_steps
from pytest_jev.reports.outline import id_prefix, study_sections, verdict_sections
from pytest_jev.reports.page_data import page_data
from pytest_jev.reports.step_details import answer_details
from pytest_jev.reports.study.figures import Study
from pytest_jev.reports.terms import BASIC_TERMS, TERMS, further_terms, section_terms
from pytest_jev.wording import phrases

_LOADER = PackageLoader("pytest_jev.reports", "page")
_MOST_ROWS = 300
_SCRIPTS = ("common.js", "answers.js", "misses.js", "marks.js", "labels.js", "start.js")


@dataclass(frozen=True)
class _Verdict:
    status: Badge
    word: str
    causes: list[str]
    next_steps: list[NextStep]
    notices: list[str]


@dataclass(frozen=True)
class _Router:
    name: str
    prefix: str
    study: Study
    verdict: _Verdict
    verdict_sections: list[Section]
    miss_sections: list[Section]
    answers: list[Headline]
    study_sections: list[Section]


def render_html(results: Results) -> str:
    pages = _environment()
    script = "\n".join(_LOADER.get_source(pages, name)[0] for name in _SCRIPTS)
    verdict = _Verdict(
        status(results), verdict_word(results), causes(results), next_steps(results), notices(results)
    )
    routers = [_router(name, each) for name, each in results.routers.items()]
    if not routers:
        routers = [replace(_router(results.router, results), prefix="", verdict=verdict)]
    first = next((router for router in routers if router.verdict.status.tone == "bad"), routers[0])
    data = page_data({router.prefix: router.study for router in routers})
    data["project"] = results.origin.project if results.origin else results.router
    data["first_router"] = first.prefix
    page = pages.get_template("report.html").render(
        results=results,
        verdict=verdict,
        routers=routers,
        routers_table=routers_table(results) if results.routers else None,
        shared_sections=[part for part in [disagreements_section(results)] if part.blocks],
        data=data,
        style=_LOADER.get_source(pages, "style.css")[0],
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return printable(page)


def _router(name: str, results: Results) -> _Router:
    """The next steps and the notices stand once, in the whole run's verdict."""
    study = Study(results)
    return _Router(
        name=name,
        prefix=id_prefix(name),
        study=study,
        verdict=_Verdict(status(results), verdict_word(results), causes(results), [], []),
        verdict_sections=verdict_sections(study),
        miss_sections=[causes_section(study)] if study.steps else [],
        answers=answers(study),
        study_sections=study_sections(study),
    )


@cache
def _environment() -> Environment:
    pages = Environment(
        loader=_LOADER, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    pages.globals.update(
        kind=_kind,
        phrases=phrases,
        most_rows=_MOST_ROWS,
        basic_terms={term: TERMS[term] for term in BASIC_TERMS},
        who_answered=who_answered,
        section_terms=section_terms,
        further_terms=further_terms,
        code_spans=code_spans,
        answer_details=answer_details,
        pick_in_words=pick_in_words,
        standing_of=standing_of,
    )
    pages.filters["runs"] = lambda blocks: [(kind, list(run)) for kind, run in groupby(blocks, _kind)]
    return pages


def _kind(value: object) -> str:
    return type(value).__name__
