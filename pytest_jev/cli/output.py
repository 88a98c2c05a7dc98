"""Printing that keeps users' text as text."""

import sys

from pytest_jev.base.text import printable


def say(text: str = "") -> None:
    print(printable(text), flush=True)


def warn(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)
