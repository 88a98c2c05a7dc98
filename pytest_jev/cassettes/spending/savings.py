"""What the prompt cache saved."""

from collections.abc import Sequence
from typing import NamedTuple

from pytest_jev.base.json_values import total
from pytest_jev.providers.prices import Tokens, usd_in_words


class CacheUse(NamedTuple):
    """Of one answer. `saved_usd` is None where the cache's prices are unknown."""

    tokens: Tokens
    saved_usd: float | None


def cache_in_words(uses: Sequence[CacheUse]) -> str | None:
    """None if no answer used a cache."""
    read = sum(use.tokens.cache_read for use in uses)
    if not read and not any(use.tokens.cache_write for use in uses):
        return None
    served = f"the prompt cache served {100 * read // sum(use.tokens.input for use in uses)}% of the input"
    saved = total(use.saved_usd for use in uses)
    if not saved:
        return served
    if saved < 0:
        return f"{served}, and writing to it added {usd_in_words(-saved)}"
    return f"{served}, and saved {usd_in_words(saved)}"
