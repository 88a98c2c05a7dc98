"""Keeps this process's keys out of logs."""

import os
import re

from pytest_jev.importers.redaction import REDACTED, Redactor

_SECRET_VARIABLE = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD)$", re.IGNORECASE)
# A shorter value, as in SORT_KEY=created_at, may be an ordinary word.
_SHORTEST_SECRET = 12
_LONGEST_CAUSE = 500


def own_secrets() -> list[str]:
    """Longest first. Some keys have no shape to know them by, but the environment holds them."""
    values = [os.environ.get(name, "").strip() for name in os.environ if _SECRET_VARIABLE.search(name)]
    return sorted((value for value in values if len(value) >= _SHORTEST_SECRET), key=len, reverse=True)


def cause_of(error: BaseException) -> str:
    text = f"{type(error).__name__}: {error}"
    for secret in own_secrets():
        text = text.replace(secret, REDACTED)
    return Redactor().text(text, _LONGEST_CAUSE)
