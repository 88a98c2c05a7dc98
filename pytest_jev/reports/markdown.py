"""The report as Markdown that fits a pull request comment."""

import html
import re
from collections.abc import Iterator

from pytest_jev.base.text import printable
from pytest_jev.gate.misses import most_confident_misses
from pytest_jev.grading.outcomes import Results
from pytest_jev.reports.advice import answers
from pytest_jev.reports.blocks import (
    Flips,
    Listing,
    Prose,
    Section,
    Table,
    WordDiff,
    code_spans,
    section,
    text_rows,
)
from pytest_jev.reports.changes_section import flips_table
from pytest_jev.reports.disagreements import disagreements_section
from pytest_jev.reports.headlines import notices, status, verdict_word, who_answered
from pytest_jev.reports.mistakes import MISS_HEADER, causes_section, miss_row
from pytest_jev.reports.next_steps import causes, next_steps
from pytest_jev.reports.outline import study_sections, verdict_sections
from pytest_jev.reports.study.figures import Study
from pytest_jev.reports.terms import terms_in
from pytest_jev.wording.phrases import shortened, when_and_where
from pytest_jev.wording.router_rows import router_table

# GitHub refuses a comment of over 65,536 characters.
_MOST_BYTES = 60_000
_MOST_ROWS = 20
_LONGEST_CELL = 240
_LONGEST_PARAGRAPH = 1000
_LONGEST_DIFF = 10_000
_MARKUP = re.compile(r"[\\`*\[\]|~$#]|\b_+|_+\b|:(?=//)|(?<=www)\.")
_MENTION = re.compile(r"(?<!\w)@")


def render_markdown(results: Results) -> str:
    if results.routers:
        return _of_several(results)
    study = Study(results)
    parts = list(_opening(study))
    # Paragraph by paragraph, so that one long list does not push out all of what changed.
    pending = [
        (part.title, text)
        for part in verdict_sections(study)
        for text in (f"### {part.title}", *_paragraphs(part))
    ]
    folded = [*_misses(study), *_answers(study), *study_sections(study)]
    pending += [(part.title, _folded(part.title, "\n\n".join(_paragraphs(part)))) for part in folded]
    terms = terms_in("\n".join([*parts, *(text for _, text in pending)]))
    if results.stopped is None:
        pending.append(
            ("Terms", _folded("Terms", "\n".join(f"- {_text(f'{t}: {m}')}" for t, m in terms.items())))
        )
    return _fitted(parts, pending)


def _of_several(results: Results) -> str:
    """Their table, the steps on which they disagree, and each one's own figures."""
    header, *rows = router_table(results)
    parts = [f"## Routing report: {_text(status(results).text)}"]
    parts += _table(Table("", header, rows, words=(0, len(header) - 1)))
    parts += _reasons(results)
    if results.origin:
        parts.append(_text(f"Project {results.origin.project}. {when_and_where(results.origin)}."))
    studies = {name: Study(each) for name, each in results.routers.items()}
    shared = disagreements_section(results)
    pending = (
        [(shared.title, _folded(shared.title, "\n\n".join(_paragraphs(shared))))] if shared.blocks else []
    )
    # Every router's verdict comes before any one's details, which may not all fit.
    for sections_of in (verdict_sections, _misses, study_sections):
        for name, study in studies.items():
            for part in sections_of(study):
                title = f"{_text(name)}: {part.title}"
                pending.append(
                    (title, _folded(f"{html.escape(name)}: {part.title}", "\n\n".join(_paragraphs(part))))
                )
    return _fitted(list(filter(None, parts)), pending)


def _fitted(parts: list[str], pending: list[tuple[str, str]]) -> str:
    """`pending` has the texts that may be left out, each with its section's title."""
    room = _MOST_BYTES - len("".join(parts).encode())
    dropped: dict[str, None] = {}
    for title, text in pending:
        if len(text.encode()) <= room:
            parts.append(text)
            room -= len(text.encode()) + 2
        else:
            dropped[title] = None
    if dropped:
        parts.append(
            f"Left out to fit a comment, in whole or in part: {', '.join(dropped)}. The HTML report has them."
        )
    return "\n\n".join(parts) + "\n"


def _opening(study: Study) -> Iterator[str]:
    results = study.results
    yield f"## Routing report: {status(results).text}"
    yield from _reasons(results)
    facts = []
    if results.origin:
        facts.append(f"Project {results.origin.project}. {when_and_where(results.origin)}.")
    if results.stopped is None:
        facts.append(who_answered(results))
    yield _text(" ".join(facts))


def _reasons(results: Results) -> Iterator[str]:
    lines = [f"- {_prose(cause)}" for cause in causes(results)[:_MOST_ROWS]]
    yield "\n".join([f"**{verdict_word(results)}.**", "", *lines]).rstrip()
    for step in next_steps(results):
        yield _prose(step.words)
        if step.command:
            yield f"<pre>{html.escape(_plain(step.command), quote=False)}</pre>"
    yield from (f"> {_prose(notice)}" for notice in notices(results)[:_MOST_ROWS])


def _misses(study: Study) -> Iterator[Section]:
    if study.steps:
        rows = list(map(miss_row, most_confident_misses(study.steps)))
        table = Table("Most confident misses", MISS_HEADER, rows, words=range(5))
        yield section("Misses", table, *causes_section(study).blocks)


def _answers(study: Study) -> Iterator[Section]:
    found = [f"{answer.question} {answer.verdict}. {answer.reason}" for answer in answers(study)]
    if found:
        yield section("Study", *found)


def _folded(title: str, body: str) -> str:
    return f"<details><summary>{title}</summary>\n\n{body}\n\n</details>"


def _paragraphs(part: Section) -> Iterator[str]:
    for block in part.blocks:
        if isinstance(block, str):
            yield _text(block)
        elif isinstance(block, Listing):
            yield "\n".join(f"- {_text(line)}" for line in block.lines[:_MOST_ROWS])
            yield from _more(len(block.lines))
        elif isinstance(block, Table):
            yield from _table(block)
        elif isinstance(block, WordDiff):
            yield _word_diff(block)
        elif isinstance(block, Flips):
            yield from _table(flips_table(block))


def _word_diff(diff: WordDiff) -> str:
    texts = [(tag, _text(text, _LONGEST_DIFF)) for tag, text in diff.pieces]
    pieces = " ".join(f"<{tag}>{text}</{tag}>" if tag else text for tag, text in texts)
    effect = f" ({diff.effect})" if diff.effect else ""
    return f"**{_text(diff.owner)}**, {diff.field}{effect}: {pieces}"


def _table(table: Table) -> Iterator[str]:
    rows, is_words = text_rows(table)
    lines = [[_cell(cell) for cell in row] for row in rows[: _MOST_ROWS + 1]]
    lines.insert(1, ["---" if words else "--:" for words in is_words])
    if table.title:
        yield f"**{table.title}**"
    yield "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
    yield from _more(len(table.rows))
    if table.note:
        yield _text(table.note)


def _cell(text: str) -> str:
    if isinstance(text, Prose):
        return _prose(text)
    return _text(text, _LONGEST_CELL)


def _more(rows: int) -> Iterator[str]:
    if rows > _MOST_ROWS:
        yield f"... and {rows - _MOST_ROWS:,} more."


def _plain(text: str, most: int = _LONGEST_PARAGRAPH) -> str:
    return printable(shortened(text, most))


def _prose(text: str) -> str:
    """One of our own messages, whose backticks enclose code."""
    pieces = code_spans(_plain(text))
    return "".join(
        f"<code>{_escaped(piece)}</code>" if is_code else _escaped(piece) for is_code, piece in pieces
    )


def _text(text: str, most: int = _LONGEST_PARAGRAPH) -> str:
    return _escaped(_plain(text, most))


def _escaped(line: str) -> str:
    """So that nothing is markup, a link or a mention."""
    escaped = _MARKUP.sub(lambda found: "".join(f"\\{mark}" for mark in found[0]), line)
    # GitHub finds mentions after unescaping, so only a character in between stops one.
    return _MENTION.sub("@&#8288;", html.escape(escaped, quote=False))
