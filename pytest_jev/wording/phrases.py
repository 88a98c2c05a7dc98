"""Numbers and lists in words, the same in every format. Unknown is a dash, never 0."""

from collections.abc import Container, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from pytest_jev.base.text import counted as counted
from pytest_jev.base.text import listed as listed
from pytest_jev.grading.outcomes import Figure, Origin, Results

if TYPE_CHECKING:
    from pytest_jev.gate.free_baselines import Contest


UNKNOWN = "-"
_MOST_OPTIONS = 4


def percent(value: float | None) -> str:
    if value is None:
        return UNKNOWN
    # One miss in thousands must not read as none.
    return f"{min(max(value, 0.001), 0.999) if 1e-9 < value < 1 - 1e-9 else value:.1%}"


def limit(value: float) -> str:
    return f"{value * 100:g}%"


def share(figure: Figure) -> str:
    if figure.n:
        return f"{percent(figure.value)} ({figure.hits:,}/{figure.n:,})"
    return UNKNOWN


def between(low: float | None, high: float | None) -> str:
    if low is None:
        return UNKNOWN
    return f"{percent(low)[:-1]} to {percent(high)}"


def clustered(figure: Figure) -> str:
    return between(figure.clustered_low, figure.clustered_high)


def difference(result: "Contest") -> str:
    text = f"{result.difference * 100:+.1f} points"
    if result.low is None or result.high is None:
        return f"{text} (no interval)"
    return f"{text} ({result.low * 100:+.1f} to {result.high * 100:+.1f})"


def dollars(value: float | None) -> str:
    if value is None:
        return UNKNOWN
    if value >= 1:
        return f"${value:,.2f}"
    return "$" + f"{float(f'{value:.3g}'):.12f}".rstrip("0").rstrip(".")


def milliseconds(value: float) -> str:
    if value >= 1:
        return f"{value:,.0f} ms"
    return "under 1 ms"


def shortened(text: str, most: int) -> str:
    """On one line."""
    line = " ".join(text.split())
    if len(line) <= most:
        return line
    return line[: most - 3] + "..."


def answering_model(results: Results) -> str:
    if results.models:
        return listed(results.models)
    if any(step.error is None for step in results.steps):
        return "an unnamed model"
    return "no model"


def routers_in_words(results: Results) -> str:
    """The run's router, and each agent's own."""
    own = [f"{agent.router} for {name}" for name, agent in results.agents.items() if agent.router]
    if own:
        return f"{results.router}, but {listed(own)}"
    return results.router


def when_and_where(origin: Origin) -> str:
    if origin.commit:
        return f"Commit {origin.commit}, run on {origin.time}"
    return f"Run on {origin.time}"


def likeliest(
    probabilities: Mapping[str, float] | None, wanted: Sequence[str | None]
) -> list[tuple[str, float]]:
    """The few likeliest options, and the wanted ones wherever they rank."""
    if not probabilities:
        return []
    options = {**dict.fromkeys(filter(None, wanted), 0.0), **probabilities}
    ranked = sorted(options.items(), key=lambda option: -option[1])
    return [option for place, option in enumerate(ranked) if place < _MOST_OPTIONS or option[0] in wanted]


def at_most(most: int, lines: Sequence[str], things: str) -> list[str]:
    if len(lines) <= most + 1:
        return [*lines]
    return [*lines[:most], f"and {len(lines) - most:,} more {things}"]


def in_columns(rows: Sequence[Sequence[str]], words: Container[int] = (0,)) -> Iterator[str]:
    """The columns in `words` are set to the left, and the rest, being numbers, to the right."""
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        gaps = [" " * (width - _width(text)) for text, width in zip(row, widths, strict=True)]
        cells = enumerate(zip(row, gaps, strict=True))
        yield "  ".join(text + gap if at in words else gap + text for at, (text, gap) in cells).rstrip()


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def state_in_words(state: str) -> str:
    """Most users have only the default state, and never learn the word."""
    return "" if state == "default" else f", state {state}"
