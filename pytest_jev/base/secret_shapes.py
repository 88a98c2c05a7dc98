"""Secrets that look like one: a provider's key, a token, or a quoted value under a secret's name."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

from pytest_jev.base.text import REDACTED

NAMED = "named secret"

_SECRET_WORDS = r"api[_-]?key|(?:access|secret|private)[_-]?key|secret|token|passw(?:or)?d|passphrase"
_SECRET_NAME = re.compile(rf"(?:{_SECRET_WORDS}|authorization|cookie)$", re.IGNORECASE)
# A plural may name a count or a word, so it marks only a list or an object as secret.
_SECRET_PLURALS = r"(?:api|access|secret|private)[_-]?keys|secrets|passwords|credentials?"
_SECRET_COLLECTION = re.compile(
    rf"(?:{_SECRET_WORDS}|authorization|cookie|{_SECRET_PLURALS})$", re.IGNORECASE
)
# The key and opening bracket of a list or object, in JSON or Python that is logged as text.
_COLLECTION_IN_TEXT = re.compile(r"""["'](?P<name>[\w .-]{1,80}+)\\*["']\s{0,4}:\s{0,40}(?=[\[{])""")
# The third kind of string is one of JSON that is itself within a JSON string.
_BRACKET_OR_STRING = re.compile(
    r"""[\[\]{}]|"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|\\"(?:[^"\\]|\\\\\\"|\\[^"])*+\\"|\\."""
)
# Cursors are called tokens too, and open nothing.
_CURSOR = re.compile(r"(?:page|next|continuation|pagination|sync)[_-]?token$", re.IGNORECASE)
_KEY_PREFIXES = (
    r"sk-(?=[\w-]{0,200}[0-9A-Z])[\w-]{20,}",
    r"[sr]k_(?:live|test)_\w{16,}",
    r"gh[pousr]_\w{20,}",
    r"github_pat_\w{20,}",
    r"glpat-[\w-]{20,}",
    r"xox[abeprs]-[\w-]{10,}",
    r"A[KS]IA[A-Z0-9]{16}\b",
    r"AIza[\w-]{30,}",
    r"ya29\.[\w-]{20,}",
    r"(?:hf|npm|gsk|whsec)_[A-Za-z0-9]{30,}",
    r"(?:xai|pplx|tvly)-[A-Za-z0-9]{30,}",
    r"pypi-AgE[\w-]{30,}",
)
# Each has its kind, words of which the lower-cased text must hold one, and a pattern.
_BUILT_IN: tuple[tuple[str, tuple[str, ...], str], ...] = (
    (
        "private key",
        ("private key",),
        r"(?s)-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,6}-----.*?(?:-----END [A-Z ]{0,40}-----|\Z)",
    ),
    ("key", ("",), rf"(?=[sgrxAyhnwpt])(?:(?<![A-Za-z0-9])|(?<=\\[nt]))(?:{'|'.join(_KEY_PREFIXES)})"),
    ("token", ("eyj",), r"(?<![\w-])eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*"),
    ("token", ("bearer",), r"(?i)\bbearer\s{1,4}(?P<secret>(?=[a-z_-]{0,99}\d|[\w-]{24})[\w.~+/=-]{8,})"),
    (
        "token",
        ("authorization",),
        r"""(?i)authorization[\\"']{0,3}\s?[:=]\s?[\\"']{0,3}(?:basic|token) (?P<secret>[\w.+/=-]{6,})""",
    ),
    (
        "token",
        ("cookie", "authorization"),
        # A header in JSON or Python. The schemes that other patterns know keep their first word.
        r"""(?i)(?:cookie|authorization)\\*["']\s?:\s?\\*["']"""
        r"""(?P<secret>(?!(?:bearer|basic|token)\s|[$<{\[])[^"'\\\n]{6,})""",
    ),
    ("password in a URL", ("://",), r"""://[^\s/:@"']{0,200}:(?P<secret>[^\s/"']{1,300})@"""),
    ("token", ("hooks.slack",), r"hooks\.slack\.com/services/(?P<secret>[\w/]{20,})"),
    (
        NAMED,
        ("key", "secret", "token", "passw", "passphrase"),
        # Unquoted, a value needs a digit or NAME=value: `token = next(tokens)` is code.
        rf"""(?i)(?:{_SECRET_WORDS})(?<!page_token)(?<!pagetoken)(?<!next_token)(?<!nexttoken)"""
        r"""(?:[\\"']{0,3}[ \t]{0,4}[:=][ \t]{0,4}(?:\\?(?P<quote>["'])|(?=[^\s"'\\&,;(]{0,99}\d))"""
        r"""|(?-i:(?<=[A-Z])=))"""
        r"""(?P<secret>(?![$<{\[])(?(quote)[^"'\\\n]{6,}|[^\s"'\\&,;()\[\]{}]{6,}+(?![(\[])))""",
    ),
)


class Secret(NamedTuple):
    start: int
    stop: int
    kind: str


def shaped_secrets(text: str) -> Iterator[Secret]:
    lowered = text.lower()
    for kind, words, pattern in _patterns():
        for word in words:
            if word in lowered:
                yield from secrets_matching(pattern, text, kind)
                break
    if "{" in text:
        yield from _secret_collections(text)


def secrets_matching(pattern: re.Pattern[str], text: str, kind: str) -> Iterator[Secret]:
    """Where the pattern has a group named `secret`, the rest of the match stays."""
    for found in pattern.finditer(text):
        start, stop = found.span("secret" if "secret" in pattern.groupindex else 0)
        if start < stop and text[start:stop] != REDACTED:
            yield Secret(start, stop, kind)


@cache
def _patterns() -> list[tuple[str, tuple[str, ...], re.Pattern[str]]]:
    return [(kind, words, re.compile(pattern, re.ASCII)) for kind, words, pattern in _BUILT_IN]


def is_under_secret_name(key: str, item: Any, is_schema: bool) -> bool:
    if isinstance(item, dict | list | tuple):
        is_secret = item and not is_schema and _SECRET_COLLECTION.search(key)
    else:
        is_secret = (
            type(item) in (str, int, float) and item not in ("", REDACTED) and _SECRET_NAME.search(key)
        )
    return bool(is_secret) and not _CURSOR.search(key)


def _secret_collections(text: str) -> Iterator[Secret]:
    """Where the text quotes a list or an object under a secret's name."""
    done = 0
    for found in _COLLECTION_IN_TEXT.finditer(text):
        start, name = found.end(), found["name"]
        if start >= done and _SECRET_COLLECTION.search(name) and not _CURSOR.search(name):
            done = _end_of_brackets(text, start)
            if text[start:done] not in ("[]", "{}", REDACTED):
                yield Secret(start, done, NAMED)


def _end_of_brackets(text: str, start: int) -> int:
    depth = 0
    for token in _BRACKET_OR_STRING.finditer(text, start):
        if token[0] in ("[", "{"):
            depth += 1
        elif token[0] in ("]", "}"):
            depth -= 1
            if depth == 0:
                return token.end()
    return len(text)
