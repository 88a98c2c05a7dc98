"""Which names announce a secret, and which values are plainly none."""

import re
from functools import lru_cache

# The patterns for names read them in snake_case.
_WORD_BREAK = re.compile(r"[ .-]+|(?<=[a-z])(?=[A-Z0-9])|(?<=[A-Z])(?=[0-9])")
_VARIANT = re.compile(r"(?:_(?:\d+|prod|production|dev|test|live|staging|base|value|old|new|confirmation))+$")
_PASSWORD = re.compile(
    r"(?:passw(?:or)?d|passphrase|passcode|(?:^|_)(?:pwd|pw)|^pass"
    r"|(?:db|database|sql|pg|redis|smtp|mail|ftp|ssh|proxy|user|admin|root|auth|key|store|require)_?pass)$"
)
_KEY = re.compile(
    r"(?:secret|token|(?:api|access|secret|priv(?:ate)?|account|app|application|auth|client|service|db"
    r"|database|master|admin|licen[sc]e|encryption|signing|subscription|openai|anthropic|stripe)_?key)$"
)
# In lower case these mostly name other things, such as an issue_key or a boarding_pass.
_VARIABLE = re.compile(r"._(?:key|pass|pat|auth)$")
_OPENS_NOTHING = re.compile(
    r"(?:page|next|continuation|pagination|sync|cancellation)_?token$"
    r"|(?:^|_)(?:(?:max|per|[be]os|pad|unk|sep|cls|mask|unexpected|unknown)_token|(?:to|first|second)_pass"
    r"|(?:sort|primary|foreign|partition|cache|public|issue|project|object|s_3|idempotency)_key"
    r"|(?:no|ask|has|use)_(?:password|token|secret))$"
)
# In source code such a constant mostly holds a name. Azure's STORAGE_KEY is a secret, so the value decides.
_KEY_OF_AN_ENTRY = re.compile(
    r"(?:^|_)(?:storage|state|context|settings?|config|prefs?|preferences?|query|lookup|header|meta(?:data)?"
    r"|field|group|row|index|hash|routing|translation|registry)_key$"
)
_WORDS = re.compile(
    r"[@_]*[A-Z]?[a-z]{2,15}(?:[A-Z][a-z]{2,15}|[-_.:/]+(?:[A-Z]?[a-z]{2,15}|v?\d{1,2})){0,5}"
)
_NO_VALUES = frozenset(
    re.findall(
        r"\S+",
        "none null nil undefined true false yes off str string bytes int bool boolean number any optional "
        "secretstr required missing invalid incorrect wrong expired empty unset hidden changed updated "
        "enabled disabled flag option argument parameter value await lambda write read redacted",
    )
)
# A variable, a template, a placeholder, a mask, a path or an address.
_STAND_IN = re.compile(
    r"""[$%](?:[({]|[A-Za-z_]+%?$|[A-Z_][A-Z0-9_]*\b)|[<{\[(]|(?:\*+|x+|X+|\.+)$|https?://"""
    r"""|[~.]*/(?:[a-z._-]+|Users|Volumes)(?:/|$)|[A-Z]:\\"""
)
_NUMBER = re.compile(r"[\d.,e-]+")
_SHORTEST_PASSWORD, _SHORTEST_KEY = 3, 4


def is_secret_pair(name: str, value: str) -> bool:
    if not is_secret_name(name) or not may_be_secret(value):
        return False
    snake = _snake_case(name)
    if _names_an_entry(snake, value):
        return False
    # A number is a PIN under `password`, but a count under `token` or `pass`.
    if _PASSWORD.search(snake) and snake != "pass":
        return True
    return len(value) >= _SHORTEST_KEY and not _NUMBER.fullmatch(value)


def _names_an_entry(snake: str, value: str) -> bool:
    """Whether the value only names an entry, as in `STORAGE_KEY = 'todos'` and `THEME_KEY = 'app-theme'`."""
    if not snake.endswith("_key") or _KEY.search(snake) or not _WORDS.fullmatch(value):
        return False
    words = re.split(r"[^a-z]+", _snake_case(value))
    if any(part in word for word in words for part in ("secret", "pass", "key")):
        return False
    subject = snake.removesuffix("_key").rpartition("_")[2]
    return bool(_KEY_OF_AN_ENTRY.search(snake)) or subject in words or f"{subject}s" in words


def is_secret_name(name: str) -> bool:
    return _is_secret_name(name[-80:])


@lru_cache(maxsize=4096)
def _is_secret_name(name: str) -> bool:
    snake = _snake_case(name)
    if _OPENS_NOTHING.search(snake):
        return False
    return bool(_PASSWORD.search(snake) or _KEY.search(snake) or (name.isupper() and _VARIABLE.search(snake)))


def may_be_secret(value: str) -> bool:
    return len(value) >= _SHORTEST_PASSWORD and value.lower() not in _NO_VALUES and not _STAND_IN.match(value)


def _snake_case(name: str) -> str:
    return _VARIANT.sub("", _WORD_BREAK.sub("_", name[-80:]).lower().strip("_"))
