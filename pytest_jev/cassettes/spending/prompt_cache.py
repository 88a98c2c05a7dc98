"""Marks the requests of a recording for the providers' caches, and counts what that saved."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from pytest_jev.base.errors import ServiceError
from pytest_jev.base.findings import Finding, finding
from pytest_jev.base.json_values import total
from pytest_jev.cassettes.spending.prefixes import PrefixKey, SharedPrefixes, list_prefixes
from pytest_jev.providers.apis.cache_marks import add_marks
from pytest_jev.providers.prices import Tokens, price_tokens, usd_in_words
from pytest_jev.providers.transport.chat_body import ChatBody
from pytest_jev.providers.transport.failures import ReasoningRefused
from pytest_jev.providers.transport.messages import Endpoint, Reply, Request

# The shortest that a provider promises.
_LIFETIME_S = 300
# A gateway answers 404 when none of its providers takes a key.
_REFUSING = (400, 404, 422)


class PromptCache:
    """Until a wave is planned, it leaves requests as they are. Thread-safe within a wave."""

    def __init__(self) -> None:
        self._wave: SharedPrefixes | None = None
        self._last_sent: dict[PrefixKey, float] = {}
        self._refusing: set[tuple[str, str | None]] = set()

    def next_wave(self) -> SharedPrefixes:
        """Start a wave. The caller adds its requests to the result before it sends any."""
        now = time.monotonic()
        self._wave = SharedPrefixes({key for key, at in self._last_sent.items() if now - at < _LIFETIME_S})
        return self._wave

    def without_refused_cache(self, request: Request) -> Request:
        """Turn the request's `cache` off if its service has refused the marks."""
        endpoint = request.endpoint
        if (endpoint.url, endpoint.model) not in self._refusing:
            return request
        return request._replace(endpoint=replace(endpoint, cache=False))

    def send(self, request: Request, send: Callable[[Request], Reply]) -> Reply:
        endpoint = self.without_refused_cache(request).endpoint
        if self._wave is None or not endpoint.cache:
            return send(request)
        marked = [prefix for prefix in list_prefixes(request) if prefix.key in self._wave.shared]
        places = sorted(prefix.place for prefix in marked)
        session = (marked[0].key[1] if marked else None) or "jev-routing"
        messages = request.content.last.messages if isinstance(request.content, ChatBody) else None
        with_marks = request.rewritten_by(partial(add_marks, endpoint, places, session, messages=messages))
        try:
            reply = send(with_marks)
        except ReasoningRefused:
            raise
        except ServiceError as error:
            if error.status not in _REFUSING or with_marks.delivered_body() == request.delivered_body():
                raise
            # Only an answer without the marks shows that they were the cause.
            reply = send(request)
            self._refusing.add((endpoint.url, endpoint.model))
            return reply
        self._last_sent.update(dict.fromkeys((prefix.key for prefix in marked), time.monotonic()))
        return reply

    def findings(self) -> list[Finding]:
        return [
            finding("cache-refused", url=url, model=model) for url, model in sorted(self._refusing, key=str)
        ]


class CacheUse(NamedTuple):
    """One answer's use of the cache. `saved_usd` is None where the cache's prices are unknown."""

    tokens: Tokens
    saved_usd: float | None


def cache_in_words(uses: Sequence[CacheUse]) -> str | None:
    """Say what the cache served and saved. Return None if no answer used it."""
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


def saved_by_the_cache(tokens: Tokens, endpoint: Endpoint) -> float | None:
    """Return the saving, which is negative where writing cost more, or None if the prices are unknown."""
    if not tokens.cache_read and not tokens.cache_write:
        return 0.0
    plain, as_used = price_tokens(Tokens(*tokens[:2]), endpoint), price_tokens(tokens, endpoint)
    if plain is None or as_used is None or (plain and endpoint.usd_per_million_cached is None):
        return None
    return plain - as_used
