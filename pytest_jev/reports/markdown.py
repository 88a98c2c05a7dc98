"""The report as Markdown that fits a pull request comment."""

import html
import re
from collections.abc import Iterator
from dataclasses import replace
from operator import attrgetter

from pytest_jev.base.text import printable
from pytest_jev.gate.misses import most_confident_misses
from pytest_jev.grading.outcomes import Results
from pytest_jev.reports.blocks import (
    CaseCard,
    Cases,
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
from pytest_jev.reports.mistakes import MISS_HEADER, miss_row
from pytest_jev.reports.outline import Report, RouterDetails, outline_report
from pytest_jev.reports.plain_names import gives_probabilities
from pytest_jev.reports.terms import terms_in
from pytest_jev.wording.phrases import shortened, when_and_where

_UNFOLDED = ("broken-cases", "failed-cases", "cases-to-retry", "what-was-edited", "flaky-cases", "warnings")
# GitHub refuses a comment of over 65,536 characters.
_MOST_BYTES = 60_000
_MOST_ROWS = 20
_LONGEST_CELL = 240
_LONGEST_PARAGRAPH = 1000
_LONGEST_DIFF = 10_000
_MARKUP = re.compile(r"[\\`*\[\]|~$#]|\b_+|_+\b|:(?=//)|(?<=www)\.")
_MENTION = re.compile(r"(?<!\w)@")


def render_markdown(results: Results) -> str:
    report = outline_report(results)
    opening = list(_opening(report))
    pending: list[tuple[str, str]] = []
    for part in report.sections:
        # Paragraph by paragraph, so that one long list does not push out all of a section.
        texts = [f"### {part.title}", *_paragraphs(part)] if part.key in _UNFOLDED else [_fold(part)]
        pending += [(part.title, text) for text in texts]
    # Every router's findings come before any one's figures, which may not all fit.
    for list_sections in (attrgetter("findings"), _misses, _study):
        for router in report.routers:
            for part in list_sections(router):
                named = replace(part, title=f"{router.name}: {part.title}") if router.prefix else part
                pending.append((_text(named.title), _fold(named)))
    terms = terms_in("\n".join([*opening, *(text for _, text in pending)]))
    if report.routers:
        glossary = section("Terms", *(f"{term}: {meaning}." for term, meaning in terms.items()))
        pending.append((glossary.title, _fold(glossary)))
    return _fitted(opening, pending)


def _fitted(parts: list[str], pending: list[tuple[str, str]]) -> str:
    """Add as many of the pending texts as fit, and name the sections of those that do not."""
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


def _opening(report: Report) -> Iterator[str]:
    yield f"## {_text(report.verdict.text)}"
    origin = report.results.origin
    yield _text(
        f"Routing report of {origin.project}. {when_and_where(origin)}." if origin else "Routing report."
    )
    if report.reasons:
        yield "\n".join(f"- {_prose(reason)}" for reason in report.reasons[:_MOST_ROWS])
    if report.routers_table:
        yield from _table(report.routers_table)
    if report.shortfall:
        yield f"> {_text(report.shortfall)}"
    for step in report.next_steps:
        yield _prose(step.words)
        if step.command:
            yield f"<pre>{html.escape(_plain(step.command), quote=False)}</pre>"


def _misses(router: RouterDetails) -> Iterator[Section]:
    rows = list(map(miss_row, most_confident_misses(router.study.steps)))
    columns = len(MISS_HEADER) - (not gives_probabilities(router.study.results))
    table = Table("", MISS_HEADER[:columns], [row[:columns] for row in rows], words=range(5))
    return (section(part.title, table, *part.blocks) for part in router.misses)


def _study(router: RouterDetails) -> Iterator[Section]:
    if router.advice:
        yield section("Study", *(f"{each.question} {each.verdict}. {each.reason}" for each in router.advice))
    yield from router.figures


def _fold(part: Section) -> str:
    body = "\n\n".join(_paragraphs(part))
    return f"<details><summary>{html.escape(_plain(part.title))}</summary>\n\n{body}\n\n</details>"


def _paragraphs(part: Section) -> Iterator[str]:
    for block in part.blocks:
        if isinstance(block, str):
            yield _text(block)
        elif isinstance(block, Listing):
            yield "\n".join(f"- {_prose(line)}" for line in block.lines[:_MOST_ROWS])
            yield from _more(len(block.lines))
        elif isinstance(block, Table):
            yield from _table(block)
        elif isinstance(block, WordDiff):
            yield _word_diff(block)
        elif isinstance(block, Flips):
            yield from _table(flips_table(block))
        elif isinstance(block, Cases):
            yield from map(_case, block.cards[:_MOST_ROWS])
            yield from _more(len(block.cards))


def _case(card: CaseCard) -> str:
    lines = [f"**{_text(card.request or card.id)}** ({_text(card.id)})", ""]
    if card.last_call:
        lines.append(f"- After: {_code(card.last_call)}")
    lines.append(f"- Expected: {_code(card.expected)}")
    for routers, answer in card.answers:
        lines.append(f"- **{answer.title}**" + (f" with {_text(routers)}" if routers else ""))
        lines += [f"  - {heading}: {_code(text)}" for heading, text in answer.calls]
        lines += [f"  - {heading}: {_text(text)}" for heading, text in answer.notes]
    return "\n".join(lines)


def _code(text: str) -> str:
    return f"<code>{_text(text)}</code>"


def _word_diff(diff: WordDiff) -> str:
    texts = [(tag, _text(text, _LONGEST_DIFF)) for tag, text in diff.pieces]
    pieces = " ".join(f"<{tag}>{text}</{tag}>" if tag else text for tag, text in texts)
    effects = "".join(f"\n- {_text(effect)}" for effect in diff.effects)
    return f"**{_text(diff.owner)}**, {_text(diff.field)}: {pieces}{effects}"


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
    """Escape one of our own messages, and turn its backticks into code."""
    pieces = code_spans(_plain(text))
    return "".join(
        f"<code>{_escaped(piece)}</code>" if is_code else _escaped(piece) for is_code, piece in pieces
    )


def _text(text: str, most: int = _LONGEST_PARAGRAPH) -> str:
    return _escaped(_plain(text, most))


def _escaped(line: str) -> str:
    """Escape a line so that nothing in it is markup, a link or a mention."""
    escaped = _MARKUP.sub(lambda found: "".join(f"\\{mark}" for mark in found[0]), line)
    # GitHub finds mentions after unescaping, so only a character in between stops one.
    return _MENTION.sub("@&#8288;", html.escape(escaped, quote=False))
