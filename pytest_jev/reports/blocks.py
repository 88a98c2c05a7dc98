"""What a report is made of, whatever its format. Its text is plain, and is escaped on the way out."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Literal

from pytest_jev.grading.outcomes import Figure, Flip, Outcome
from pytest_jev.wording.phrases import share

Tone = Literal["good", "bad", "open"]
Span = tuple[float | None, float | None]

_SMALLEST_VISIBLE_GAP = 0.002
_CODE_SPAN = re.compile(r"`([^`\n]+)`")


class Prose(str):
    """One of our own messages, in which backticks enclose code."""


def code_spans(text: str) -> Iterator[tuple[bool, str]]:
    """Split a message at its backticks, and say of each piece whether it is code."""
    return ((at % 2 == 1, piece) for at, piece in enumerate(_CODE_SPAN.split(text)) if piece)


@dataclass(frozen=True)
class Badge:
    text: str
    tone: Tone


@dataclass(frozen=True)
class Link:
    """A link to a place in the page. With a tone it looks like a badge."""

    text: str
    address: str
    tone: Tone | None = None


@dataclass(frozen=True)
class StepCell:
    """What sets a step apart, and under it the rest."""

    lead: str
    rest: str


@dataclass(frozen=True)
class Plot:
    """A cell that draws a value, its intervals, and limits to hold them against."""

    value: float | None
    plain: Span
    clustered: Span
    limits: Sequence[float] = ()
    axis: tuple[float, float] = (0, 1)

    @property
    def has_two_intervals(self) -> bool:
        """Whether allowing for conversations moves an end of the interval far enough to see."""
        ends = zip(self.plain, self.clustered, strict=True)
        return any(a is not None and (b is None or abs(a - b) > _SMALLEST_VISIBLE_GAP) for a, b in ends)


@dataclass(frozen=True)
class Bar:
    """A cell that draws shares of a whole."""

    shares: Sequence[tuple[Tone, float]]


Cell = str | Figure | Badge | Link | StepCell | Plot | Bar


@dataclass(frozen=True)
class Table:
    """A table, left out if it has no rows. Its columns are numbers, but for those in `words`."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    _: KW_ONLY
    words: Sequence[int] = (0,)
    note: str = ""
    # For look-up: closed until the reader opens it.
    folded: bool = False
    # On a narrow screen, a row's cells go under each other.
    stacks: bool = False
    # On a narrow screen, each cell goes on its own line, beside its column's name.
    cards: bool = False


@dataclass(frozen=True)
class Line:
    name: str
    points: Sequence[tuple[float, Figure]]


@dataclass(frozen=True)
class Chart:
    """Rates against x, which runs from the first tick to the last. The first line gets its intervals."""

    title: str
    x_label: str
    ticks: Sequence[float]
    lines: Sequence[Line]
    target: float | None = None
    diagonal: bool = False


@dataclass(frozen=True)
class HeatMap:
    """A row per label and a column per pick. A cell holds its misses."""

    title: str
    columns: Sequence[str]
    rows: Sequence[tuple[str, Sequence[int]]]
    note: str


@dataclass(frozen=True)
class Listing:
    """A list of our own messages."""

    lines: Sequence[str]


@dataclass(frozen=True)
class WordDiff:
    """An edited text. Each piece is marked "del", "ins" or, if it stayed, with nothing."""

    # A tool, a server or an agent.
    owner: str
    field: str
    pieces: tuple[tuple[str, str], ...]
    # What has become of the tool's steps.
    effects: tuple[str, ...] = ()


@dataclass(frozen=True)
class CaseAnswer:
    """How a case fared. `calls` has the answers before and now, and each pair is a heading and its text."""

    title: str
    calls: tuple[tuple[str, str], ...]
    notes: tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class CaseCard:
    id: str
    request: str
    last_call: str
    expected: str
    # Each with the routers that gave it, which go unnamed where the run has only one.
    answers: Sequence[tuple[str, CaseAnswer]]


@dataclass(frozen=True)
class Cases:
    """Written cases, each shown in full. Without any it is left out."""

    cards: Sequence[CaseCard]
    tone: Tone

    def __bool__(self) -> bool:
        return bool(self.cards)


@dataclass(frozen=True)
class FlipRow:
    flip: Flip
    # Today's outcome, and its label and its situation in words.
    step: Outcome
    label: str
    about: StepCell
    before: str
    now: str
    # Whether the change is more than noise, where that is known.
    evidence: str


@dataclass(frozen=True)
class Flips:
    """Steps whose pick changed, the decisive ones first. Without any it is left out."""

    title: str
    change: str
    flips: Sequence[FlipRow]

    def __bool__(self) -> bool:
        return bool(self.flips)


Block = str | Table | Chart | HeatMap | Listing | WordDiff | Flips | Cases


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]

    @property
    def key(self) -> str:
        """The section's name in the page's address."""
        return self.title.lower().replace(" ", "-")


def section(title: str, *blocks: Block | None) -> Section:
    return Section(title, [b for b in blocks if b and not (isinstance(b, Table) and not b.rows)])


def plot_rate(figure: Figure, limits: Sequence[float] = ()) -> Plot:
    return Plot(
        figure.value, (figure.low, figure.high), (figure.clustered_low, figure.clustered_high), limits
    )


def plots_in(part: Section) -> list[Plot]:
    """List the rates that a section draws."""
    cells = (cell for block in part.blocks if isinstance(block, Table) for row in block.rows for cell in row)
    return [cell for cell in cells if isinstance(cell, Plot) and cell.value is not None and not cell.axis[0]]


def text_rows(table: Table) -> tuple[list[list[str]], list[bool]]:
    """The header and rows without the drawn columns, and for each column whether it holds words."""
    kept = [index for index, cell in enumerate(table.rows[0]) if not isinstance(cell, Plot | Bar)]
    rows: list[Sequence[Cell]] = [table.header, *table.rows]
    return [[_cell_text(row[index]) for index in kept] for row in rows], [
        index in table.words for index in kept
    ]


def _cell_text(cell: Cell) -> str:
    if isinstance(cell, Figure):
        return share(cell)
    if isinstance(cell, Badge | Link):
        return cell.text
    if isinstance(cell, StepCell):
        return f"{cell.lead} ({cell.rest})"
    if isinstance(cell, str):
        return cell
    return ""
