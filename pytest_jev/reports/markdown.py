"""The report as Markdown that fits a pull request comment."""

import html
import re
from collections.abc import Iterator

from pytest_jev.analysis.misses import most_confident_misses
from pytest_jev.analysis.study import Study
from pytest_jev.files.text import printable
from pytest_jev.model.results import Results
from pytest_jev.reports.blocks import Listing, Section, Table, section
from pytest_jev.reports.headlines import answers, notices, status
from pytest_jev.reports.mistakes import MISS_HEADER, miss_row
from pytest_jev.reports.outline import study_sections, verdict_sections
from pytest_jev.reports.phrases import answering_model, counted, shortened, text_rows

# GitHub refuses a comment of over 65,536 characters.
_MOST_BYTES = 60_000
_MOST_ROWS = 20
_LONGEST_CELL = 240
_LONGEST_PARAGRAPH = 1000
_MARKUP = re.compile(r"[\\`*\[\]|~$#]|\b_+|_+\b|:(?=//)|(?<=www)\.")
_MENTION = re.compile(r"(?<!\w)@")


def render_markdown(results: Results) -> str:
    study = Study(results)
    setup = f"router {results.router}, state {results.state}, menu {results.menu}"
    parts = [
        f"## Routing report: {status(results).text}",
        _text(f"Answered by {answering_model(results)} ({setup}) on {counted(len(study.steps), 'step')}."),
    ]
    parts += [f"> **{_text(notice)}**" for notice in notices(results)]
    found = answers(study)
    if found:
        parts.append("\n".join(f"- {a.question} **{_text(a.verdict)}.** {_text(a.reason)}" for a in found))
    rows = list(map(miss_row, most_confident_misses(study.steps)))
    misses = section("Most confident misses", Table("", MISS_HEADER, rows, words=range(5)))
    pending = [(part.title, f"### {part.title}\n\n{_body(part)}") for part in verdict_sections(study)]
    pending += [
        (part.title, f"<details><summary>{part.title}</summary>\n\n{_body(part)}\n\n</details>")
        for part in [*study_sections(study), misses]
        if part.blocks
    ]
    room, dropped = _MOST_BYTES - len("".join(parts).encode()), []
    for title, text in pending:
        if len(text.encode()) <= room:
            parts.append(text)
            room -= len(text.encode())
        else:
            dropped.append(title)
    if dropped:
        parts.append(f"Left out to fit a comment: {', '.join(dropped)}. The HTML report has them.")
    return "\n\n".join(parts) + "\n"


def _body(part: Section) -> str:
    return "\n\n".join(_paragraphs(part))


def _paragraphs(part: Section) -> Iterator[str]:
    for block in part.blocks:
        if isinstance(block, str):
            yield _text(block)
        elif isinstance(block, Listing):
            lines = [
                " " * (len(line) - len(line.lstrip())) + _plain(line) for line in block.lines[:_MOST_ROWS]
            ]
            yield "<pre>" + html.escape("\n".join(lines), quote=False) + "</pre>"
            yield from _more(len(block.lines))
        elif isinstance(block, Table):
            yield from _table(block)


def _table(table: Table) -> Iterator[str]:
    rows, is_words = text_rows(table)
    lines = [[_text(cell, _LONGEST_CELL) for cell in row] for row in rows[: _MOST_ROWS + 1]]
    lines.insert(1, ["---" if words else "--:" for words in is_words])
    if table.title:
        yield f"**{table.title}**"
    yield "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
    yield from _more(len(table.rows))
    if table.note:
        yield _text(table.note)


def _more(rows: int) -> Iterator[str]:
    if rows > _MOST_ROWS:
        yield f"... and {rows - _MOST_ROWS:,} more."


def _plain(text: str, most: int = _LONGEST_PARAGRAPH) -> str:
    return printable(shortened(text, most))


def _text(text: str, most: int = _LONGEST_PARAGRAPH) -> str:
    """One line in which nothing is markup, a link or a mention."""
    escaped = _MARKUP.sub(lambda found: "".join(f"\\{mark}" for mark in found[0]), _plain(text, most))
    # GitHub finds mentions after unescaping, so only a character in between stops one.
    return _MENTION.sub("@&#8288;", html.escape(escaped, quote=False))
