"""Takes secrets out of logged text, and clips what is long."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from pytest_jev.errors import InputError

REDACTED = "[REDACTED]"
DEFAULT_CLIP = 2000
# A secret that starts before the cut is still seen whole.
_LOOK_PAST_CUT = 4096
# Leaves room under the case files' own limit.
_DEEPEST = 32

_SECRET_WORDS = r"api[_-]?key|(?:access|secret|private)[_-]?key|secret|token|passw(?:or)?d|passphrase"
_SECRET_NAME = re.compile(rf"(?:{_SECRET_WORDS}|authorization|cookie)$", re.IGNORECASE)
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
# Where a pattern has a group named `secret`, the rest of the match stays.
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
    ("password in a URL", ("://",), r"""://[^\s/:@"']{0,200}:(?P<secret>[^\s/"']{1,300})@"""),
    ("token", ("hooks.slack",), r"hooks\.slack\.com/services/(?P<secret>[\w/]{20,})"),
    (
        "named secret",
        ("key", "secret", "token", "passw", "passphrase"),
        # Unquoted, a value needs a digit or NAME=value: `token = next(tokens)` is code.
        rf"""(?i)(?:{_SECRET_WORDS})(?<!page_token)(?<!pagetoken)(?<!next_token)(?<!nexttoken)"""
        r"""(?:[\\"']{0,3}[ \t]{0,4}[:=][ \t]{0,4}(?:\\?(?P<quote>["'])|(?=[^\s"'\\&,;(]{0,99}\d))"""
        r"""|(?-i:(?<=[A-Z])=))"""
        r"""(?P<secret>(?![$<{\[])(?(quote)[^"'\\\n]{6,}|[^\s"'\\&,;()\[\]{}]{6,}+(?![(\[])))""",
    ),
)


class Redactor:
    """Cleans text and JSON values, and counts what it changed."""

    def __init__(self, patterns: Iterable[str] = (), clip: int = DEFAULT_CLIP) -> None:
        self.clip = clip
        self.redacted: Counter[str] = Counter()
        self.clipped = 0
        self.characters_clipped = 0
        self._patterns = [(kind, words, re.compile(pattern, re.ASCII)) for kind, words, pattern in _BUILT_IN]
        self._patterns += [("your patterns", ("",), _compiled(pattern)) for pattern in patterns]
        self.extra_patterns = len(self._patterns) - len(_BUILT_IN)

    def text(self, text: str, limit: int | None = None) -> str:
        """The text without its secrets, cut after `limit` of its characters."""
        end = len(text) if limit is None else min(limit, len(text))
        pieces, done = [], 0
        for start, stop, kind in sorted(self._secrets(text[: end + _LOOK_PAST_CUT])):
            if done <= start < end:
                pieces += [text[done:start], REDACTED]
                self.redacted[kind] += 1
            if start < max(end, done):
                done = max(done, stop)
        pieces.append(text[done:end])
        if (cut := len(text) - max(end, done)) > 0:
            self.clipped += 1
            self.characters_clipped += cut
            pieces.append(f"[... {cut} more characters]")
        return "".join(pieces)

    def value(self, value: Any, limit: int | None = None, _depth: int = 0) -> Any:
        """A copy of a JSON value with each text cleaned, and no value under a key like `password`."""
        if isinstance(value, str):
            return self.text(value, limit)
        if isinstance(value, dict | list | tuple) and _depth >= _DEEPEST:
            self.clipped += 1
            return "[... nested deeper]"
        if isinstance(value, dict):
            return {
                self.text(str(key)): self._named(str(key), item) or self.value(item, limit, _depth + 1)
                for key, item in value.items()
            }
        if isinstance(value, list | tuple):
            return [self.value(item, limit, _depth + 1) for item in value]
        if isinstance(value, int | float) and not isinstance(value, bool):
            # A card or account number may be logged as a number.
            cleaned = self.text(written := str(value))
            is_plain = len(written) < 100 and math.isfinite(value)
            return value if cleaned == written and is_plain else cleaned
        return value

    def _named(self, key: str, item: Any) -> str | None:
        is_secret = type(item) in (str, int) and _SECRET_NAME.search(key) and not _CURSOR.search(key)
        if not is_secret or item in ("", REDACTED):
            return None
        self.redacted["named secret"] += 1
        return REDACTED

    def _secrets(self, text: str) -> Iterator[tuple[int, int, str]]:
        lowered = text.lower()
        for kind, words, pattern in self._patterns:
            for word in words:
                if word in lowered:
                    for found in pattern.finditer(text):
                        start, stop = found.span("secret" if "secret" in pattern.groupindex else 0)
                        if start < stop and found.string[start:stop] != REDACTED:
                            yield start, stop, kind
                    break


def _compiled(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise InputError(f"the pattern {pattern!r} is not a regular expression: {error}") from None
