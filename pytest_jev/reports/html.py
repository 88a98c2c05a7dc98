"""The report as one HTML file that needs no network."""

import base64
import hashlib
from functools import cache
from itertools import groupby

from jinja2 import Environment, PackageLoader, StrictUndefined

from pytest_jev.base.text import printable
from pytest_jev.grading.outcomes import Results
from pytest_jev.reports.blocks import code_spans, plots_in
from pytest_jev.reports.outline import outline_report
from pytest_jev.reports.page_data import page_data
from pytest_jev.reports.step_details import answer_details
from pytest_jev.reports.terms import section_terms, terms_in
from pytest_jev.wording import phrases

_LOADER = PackageLoader("pytest_jev.reports", "page")
_MOST_ROWS = 300
_SCRIPTS = ("common.js", "answers.js", "misses.js", "marks.js", "labels.js", "start.js")


def render_html(results: Results) -> str:
    report, pages = outline_report(results), _environment()
    script = "\n".join(_LOADER.get_source(pages, name)[0] for name in _SCRIPTS)
    data = page_data({router.prefix: router.study for router in report.routers})
    data["project"] = results.origin.project if results.origin else results.router
    failing_first = sorted(report.routers, key=lambda router: router.verdict.tone != "bad")
    data["first_router"] = next((router.prefix for router in failing_first), "")
    page = pages.get_template("report.html").render(
        report=report,
        data=data,
        style=_LOADER.get_source(pages, "style.css")[0],
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return printable(page)


@cache
def _environment() -> Environment:
    pages = Environment(
        loader=_LOADER, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    pages.globals.update(
        kind=_kind,
        phrases=phrases,
        most_rows=_MOST_ROWS,
        section_terms=section_terms,
        terms_in=terms_in,
        code_spans=code_spans,
        plots_in=plots_in,
        answer_details=answer_details,
    )
    pages.filters["runs"] = lambda blocks: [(kind, list(run)) for kind, run in groupby(blocks, _kind)]
    return pages


def _kind(value: object) -> str:
    return type(value).__name__
