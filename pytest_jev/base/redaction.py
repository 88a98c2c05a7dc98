"""Every scrubber.

| Text | Scrubber | Why it differs |
|---|---|---|
| Logs, on import and in production | `Redactor` | It knows secrets only by their names and shapes |
| Errors and notes | `fit_to_show` | Nothing is routed on them, so it can take more |
| A recorded request | `without_keys`, `url_without_keys` | Any change makes cassettes stale |
| A recorded reply | `reply_without_keys`, `without_account_ids` | Only replies hold account ids |
| What an MCP server sends | `secrets_among`, `without_values` | We know what the server was given |
"""

import copy
import html
import json
import math
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, unquote

from pytest_jev.base.errors import InputError
from pytest_jev.base.text import REDACTED

if TYPE_CHECKING:
    from pytest_jev.base.secret_shapes import Secret


# Without brackets, since it also stands in for a key in a URL or a header. Cassettes hold it.
REDACTED_KEY = "REDACTED"
DEFAULT_CLIP = 20_000
_LONGEST_CAUSE = 500
# Replacing anything shorter would damage ordinary words.
_SHORTEST_KEY = 6
# A shorter value, as in SORT_KEY=created_at, may be an ordinary word of a log.
_SHORTEST_LOGGED_SECRET = 12
# A pattern for each character of a whole file of keys would take seconds to compile.
_LONGEST_SPELLED_OUT = 512
# A secret that starts before the cut is still seen whole.
_LOOK_PAST_CUT = 4096
# Leaves room under the case files' own limit.
_DEEPEST = 32
_USERS_PATTERN = "your patterns"

_SECRET_VARIABLE = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD)$", re.IGNORECASE)
_SECRET_SETTING = re.compile(r"key|token|secret|passw|auth|credential|cookie|(?:\b|_)pa(?:t|ss)\b", re.I)
# Words and paths also stand in tools' names and descriptions, which must stay as the agent sees them.
_PLAIN = re.compile(r"[A-Za-z]{0,15}(?:[_,/-][a-z]{1,15})*|[~.]*/[\w./ -]*")
_ERROR_VARIABLE = re.compile(
    r"(?:^|_)(?:KEYS?|PAT|PASS|AUTH|COOKIE|CREDENTIALS?)(?:$|_)|KEY$|TOKEN(?!S|IZ)|SECRET|PASSW|PASSPHRASE",
    re.I,
)
_ERROR_PARAMETER = re.compile(
    r"""([?&][\w-]{0,40}(?:key|token|secret|passw(?:or)?d|sig(?:nature)?)=)[^&#\s"']+""", re.IGNORECASE
)

# These three decide the bytes of recorded requests.
_SECRET_HEADER = re.compile(r"authorization|key|token|secret", re.IGNORECASE)
_SECRET_PARAMETER = re.compile(r"([?&][\w-]*(?:key|token|secret)=)([^&#]*)", re.IGNORECASE)
_USER_IN_URL = re.compile(r"(?<=://)[^/@]*@")

# The first branch passes over sealed reasoning, which may hold "-sk-" and must be sent back whole.
_KEY_IN_REPLY = re.compile(
    r'("(?:encrypted_content|signature|thought_?[sS]ignature|data)":\s?"(?!sk-)[\w+/=-]+")'
    r"|\bsk-[A-Za-z0-9_-]{20,}"
)
_ACCOUNT_FIELDS = frozenset(
    {"user_id", "creator_user_id", "organization_id", "workspace_id", "external_user", "flagged_input"}
)


class Redactor:
    """Cleans text and JSON values, and counts what it changed."""

    def __init__(self, patterns: Iterable[str] = (), clip: int = DEFAULT_CLIP) -> None:
        self.clip = clip
        self.redacted: Counter[str] = Counter()
        # How many "texts" were cut, and by how many "characters".
        self.clipped: Counter[str] = Counter()
        self._patterns = [_compiled(pattern) for pattern in dict.fromkeys(patterns)]
        self.extra_patterns = len(self._patterns)
        self._matches: dict[str, int] | None = None

    def for_run(self) -> "Redactor":
        """A redactor that adds to these counts, and numbers the different matches of the user's patterns.

        Without the numbers, several ids of one run would become one.
        """
        redactor = copy.copy(self)
        redactor._matches = {}
        return redactor

    def text(self, text: str, limit: int | None = None, *, is_schema: bool = False) -> str:
        """The text without its secrets, cut after `limit` of its characters."""
        end = len(text) if limit is None else min(limit, len(text))
        return self._cleaned(text, self._secrets(text[: end + _LOOK_PAST_CUT], is_schema), end)

    def _cleaned(self, text: str, secrets: Iterable["Secret"], end: int) -> str:
        pieces, done = [], 0
        for start, stop, kind in sorted(secrets):
            if done <= start < end:
                pieces += [text[done:start], self._mark(text[start:stop], kind)]
                self.redacted[kind] += 1
            if start < max(end, done):
                done = max(done, stop)
        pieces.append(text[done:end])
        cut = len(text) - max(end, done)
        if cut > 0:
            self.clipped.update(texts=1, characters=cut)
            pieces.append(f"[... {cut} more characters]")
        return "".join(pieces)

    def _mark(self, secret: str, kind: str) -> str:
        if kind != _USERS_PATTERN or self._matches is None:
            return REDACTED
        number = self._matches.setdefault(secret, len(self._matches) + 1)
        return REDACTED if number == 1 else f"[{REDACTED_KEY}-{number}]"

    def without_named_secrets(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        """A copy with nothing under a key like `password`, at any depth. Its texts are not searched."""
        cleaned = dict(fields)
        for key, item in fields.items():
            if _is_secret_field(key, cleaned, is_schema=False):
                self.redacted["named secret"] += 1
                cleaned[key] = REDACTED
            elif isinstance(item, dict):
                cleaned[key] = self.without_named_secrets(item)
        return cleaned

    def value(self, value: Any, limit: int | None = None) -> Any:
        """A copy of a JSON value with each text cleaned, and nothing under a key like `password`."""
        return self._value(value, limit, 0, is_schema=False)

    def definitions(self, tools: Any) -> Any:
        """A cleaned copy of tools' definitions, in which a parameter called `password` keeps its schema."""
        return self._value(tools, None, 0, is_schema=True)

    def _value(self, value: Any, limit: int | None, depth: int, is_schema: bool) -> Any:
        if isinstance(value, str):
            return self.text(value, limit, is_schema=is_schema)
        if isinstance(value, dict | list | tuple) and depth >= _DEEPEST:
            self.clipped["texts"] += 1
            return "[... nested deeper]"
        if isinstance(value, dict):
            cleaned = {}
            for key, item in value.items():
                if _is_secret_field(key, value, is_schema):
                    self.redacted["named secret"] += 1
                    cleaned[self.text(str(key))] = REDACTED
                else:
                    cleaned[self.text(str(key))] = self._value(item, limit, depth + 1, is_schema)
            return cleaned
        if isinstance(value, list | tuple):
            if not is_schema and all(isinstance(item, str) for item in value):
                value = self._without_arguments(value)
            return [self._value(item, limit, depth + 1, is_schema) for item in value]
        if isinstance(value, int | float) and not isinstance(value, bool):
            return self._number(value)
        return value

    def _number(self, number: float) -> float | str:
        """A card or account number may be logged as a number."""
        written = str(number)
        cleaned = self.text(written)
        if cleaned == written and len(written) < 100 and math.isfinite(number):
            return number
        return cleaned

    def _secrets(self, text: str, is_schema: bool) -> Iterator["Secret"]:
        from pytest_jev.base.secret_shapes import secrets_matching, shaped_secrets
        from pytest_jev.base.typed_secrets import typed_secrets

        yield from shaped_secrets(text)
        # A description explains its parameters in lines such as "token: GitHub token".
        yield from typed_secrets(text, in_prose=not is_schema)
        for pattern in self._patterns:
            yield from secrets_matching(pattern, text, _USERS_PATTERN)

    def _without_arguments(self, words: Sequence[str]) -> list[str]:
        """A command may be logged as a list, with the secret in the word after its option."""
        from pytest_jev.base.typed_secrets import secret_arguments

        secrets = secret_arguments(words)
        return [self._cleaned(word, found, len(word)) for word, found in zip(words, secrets, strict=True)]


def _is_secret_field(key: Any, fields: dict[Any, Any], is_schema: bool) -> bool:
    from pytest_jev.base.secret_names import is_secret_pair
    from pytest_jev.base.secret_shapes import is_under_secret_name

    name, item = str(key), fields[key]
    if is_under_secret_name(name, item, is_schema):
        return True
    if is_schema or type(item) not in (str, int):
        return False
    if name.lower() == "value":
        # As in {"name": "DB_PASS", "value": ...}.
        name = str(fields.get("name") or fields.get("key") or fields.get("Name") or fields.get("Key"))
    return is_secret_pair(name, str(item))


def _compiled(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise InputError(f"the pattern {pattern!r} is not a regular expression: {error}") from error


def own_secrets() -> list[str]:
    """For logs, longest first. Some keys have no shape to know them by, but the environment holds them."""
    values = [os.environ[name].strip() for name in os.environ if _SECRET_VARIABLE.search(name)]
    return sorted((value for value in values if len(value) >= _SHORTEST_LOGGED_SECRET), key=len, reverse=True)


def cause_of(error: BaseException) -> str:
    """The type and message of an error from the user's code, fit to show and to store."""
    return fit_to_show(f"{type(error).__name__}: {error}", _LONGEST_CAUSE)


def fit_to_show(text: str, limit: int | None = None) -> str:
    """A message without what is named or shaped like a secret, or what the environment keeps as one."""
    values = [os.environ[name] for name in os.environ if _is_secret_variable(name)]
    text = without_values(text, [value for value in longest_first(values) if value != REDACTED_KEY])
    return _error_redactor().text(_ERROR_PARAMETER.sub(rf"\g<1>{REDACTED}", text), limit)


@cache
def _is_secret_variable(name: str) -> bool:
    return bool(_ERROR_VARIABLE.search(name))


@cache
def _error_redactor() -> Redactor:
    return Redactor()


def without_keys(text: str, keys: Iterable[str | None]) -> str:
    for key in keys:
        if key and len(key) >= _SHORTEST_KEY:
            text = _in_any_spelling(key).sub(REDACTED_KEY, text)
    return text


def keys_in_request(url: str, headers: Mapping[str, Any]) -> list[str]:
    values = [str(value) for name, value in headers.items() if _SECRET_HEADER.search(name)]
    in_url = [unquote(key, errors="surrogateescape") for _, key in _SECRET_PARAMETER.findall(url)]
    return [*(value.split(" ")[-1] for value in values), *in_url]


def url_without_keys(url: str, keys: Iterable[str | None]) -> str:
    url = _SECRET_PARAMETER.sub(rf"\g<1>{REDACTED_KEY}", _USER_IN_URL.sub("", url, count=1))
    return without_keys(url, keys)


def reply_without_keys(body: str, keys: Iterable[str | None]) -> str:
    return _KEY_IN_REPLY.sub(lambda found: found[1] or REDACTED_KEY, without_keys(body, keys))


def without_account_ids(value: Any) -> Any:
    if isinstance(value, list):
        return [without_account_ids(item) for item in value]
    if not isinstance(value, dict):
        return value
    cleaned = dict(value)
    for key, item in value.items():
        if key in _ACCOUNT_FIELDS:
            cleaned[key] = REDACTED_KEY
        # A tool or its parameter may bear one of those names, so the answer's own keys are left alone.
        elif key != "probabilities" and (key, value.get("type")) != ("input", "tool_use"):
            cleaned[key] = without_account_ids(item)
    return cleaned


def is_secret_setting(name: str) -> bool:
    """For the variables, headers and options that a server is given."""
    return bool(_SECRET_SETTING.search(name))


def secrets_among(settings: Iterable[tuple[str, str]]) -> list[str]:
    """The values that are named like a secret, or that are no plain word or path."""
    return longest_first(
        value for name, value in settings if is_secret_setting(name) or not _PLAIN.fullmatch(value)
    )


def longest_first(values: Iterable[str]) -> list[str]:
    """The values and their telling parts, in the order in which to replace them."""
    parts = {part for value in values for part in _parts(value.strip()) if len(part) >= _SHORTEST_KEY}
    return sorted(parts, key=lambda part: (-len(part), part))


def _parts(value: str) -> list[str]:
    """A text may repeat only the token of "Bearer TOKEN", a URL's password, or one line of a key."""
    return [value, *value.splitlines(), *re.findall(r"(?:^\w+ |://[^:/@]*:)([^\s@]+)(?:$|@)", value)]


def without_values(text: str, secrets: Iterable[str]) -> str:
    for secret in secrets:
        text = _in_any_spelling(secret).sub(REDACTED, text)
    return text


@lru_cache(maxsize=256)
def _in_any_spelling(secret: str) -> re.Pattern[str]:
    """Whoever repeats a secret may escape any of its characters, for a URL, for JSON or for HTML."""
    if len(secret) > _LONGEST_SPELLED_OUT:
        whole = (json.dumps(secret)[1:-1], secret, quote(secret, safe="", errors="replace"))
        return re.compile("|".join(map(re.escape, whole)))
    return re.compile("".join(map(_spellings, secret)))


@cache
def _spellings(character: str) -> str:
    in_url = "".join(f"%(?:25)?(?i:{byte:02x})" for byte in character.encode("utf-8", "surrogatepass"))
    if character.isascii() and character.isalnum():
        return f"(?:{character}|{in_url})"
    code = ord(character)
    in_json = "\\/" if character == "/" else json.dumps(character)[1:-1]
    # Longest first. JSON may stand within a JSON string.
    texts = [json.dumps(in_json)[1:-1], in_json, html.escape(character), character]
    if character == " ":
        texts.append("+")
    by_number = rf"\\\\?u(?i:{code:04x})|&#(?:0{{0,3}}{code}|(?i:x0{{0,3}}{code:x}));"
    return f"(?:{in_url}|{by_number}|{'|'.join(map(re.escape, dict.fromkeys(texts)))})"
