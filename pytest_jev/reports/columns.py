"""Rows of text in columns, for a terminal."""

from collections.abc import Container, Iterator, Sequence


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
