"""How far a recording is: a bar on a terminal, plain lines elsewhere."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from pytest_jev.spending.prices import usd_in_words

_SECONDS_BETWEEN_LINES = 10

Say = Callable[[str], None]
Update = Callable[[int, float], None]


@contextmanager
def progress(total: int, say: Say) -> Iterator[Update]:
    """Gives a function to call with the steps done and the dollars spent."""
    started = said = time.monotonic()

    def words(done: int, spent_usd: float) -> str:
        left = f"{(time.monotonic() - started) / done * (total - done):.0f} s" if done else "unknown time"
        return f"{done}/{total} done, {usd_in_words(spent_usd)} spent, {left} left"

    def plain(done: int, spent_usd: float) -> None:
        nonlocal said
        if time.monotonic() - said >= _SECONDS_BETWEEN_LINES:
            said = time.monotonic()
            say(words(done, spent_usd))

    if os.environ.get("CI") or not sys.stdout.isatty():
        yield plain
        return
    from rich.progress import BarColumn, Progress, TextColumn

    with Progress(BarColumn(), TextColumn("{task.description}"), transient=True) as bar:
        task = bar.add_task("", total=total)
        yield lambda done, spent_usd: bar.update(task, completed=done, description=words(done, spent_usd))
