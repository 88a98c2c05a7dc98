"""Which prefixes a set of requests shares, and so which request writes each to the cache for the others."""

from collections.abc import Container, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from pytest_jev.base.findings import Finding, finding
from pytest_jev.base.json_values import BYTES_A_TOKEN
from pytest_jev.cassettes.spending.estimates import estimated_cost
from pytest_jev.providers.apis.cache_marks import (
    AFTER_TOOLS,
    caches_tools_alone,
    can_mark_system,
    least_tokens,
    mark_style,
)
from pytest_jev.providers.prices import usd_in_words
from pytest_jev.providers.transport.chat_body import ChatBody, Link
from pytest_jev.providers.transport.messages import Request, estimated_tokens

_WORTH_SAYING_USD = 0.05

# Whose cache it is, the tools, and all that follows them up to the prefix's end.
PrefixKey = tuple[object, str | None, str | None]


class Prefix(NamedTuple):
    key: PrefixKey
    place: int
    tokens: int


def list_prefixes(request: Request) -> Iterator[Prefix]:
    """Yield the prefixes that the provider could cache, the longest first. It reads the tools first."""
    endpoint, body = request.endpoint, request.content
    if not endpoint.cache or not isinstance(body, ChatBody):
        return
    owner, least = (endpoint.url, endpoint.key_env, endpoint.model), least_tokens(endpoint)
    tools_tokens = _count_tools_tokens(request, body)
    link: Link | None = body.last
    while link:
        tokens = tools_tokens + link.size // BYTES_A_TOKEN
        if link.takes_mark and tokens >= least and (link.messages or can_mark_system(endpoint)):
            yield Prefix((owner, body.tools_digest, link.digest()), link.messages, tokens)
        link = link.before
    if body.tools_digest and caches_tools_alone(endpoint) and tools_tokens >= least:
        yield Prefix((owner, body.tools_digest, None), AFTER_TOOLS, tools_tokens)


class Planned(NamedTuple):
    # What the request adds to the bill, with the writing of what it reads. None if the price is unknown.
    usd: float | None
    # The job that must be answered before it.
    after: int | None = None


@dataclass
class _Writer:
    job: int
    # How much of its prompt is in the cache once it is answered.
    cached_tokens: int = 0


class SharedPrefixes:
    """Takes requests in the order of their sending. `warm` are the prefixes that are in the cache already."""

    def __init__(self, warm: Container[PrefixKey] = ()) -> None:
        # Only these are worth a mark.
        self.shared: set[PrefixKey] = set()
        self._warm = warm
        self._first_with: dict[PrefixKey, _Writer] = {}
        # For each model and list of tools, the cost of each request that shares no prefix, and if it did.
        self._uncached: dict[tuple[str | None, str], list[tuple[float, float]]] = {}

    def add(self, request: Request, job: int = 0, later_turns: int = 0) -> Planned:
        own = _Writer(job)
        read, written, after = 0, 0, None
        for prefix in list_prefixes(request):
            writer = self._first_with.setdefault(prefix.key, own)
            if writer is own and prefix.key not in self._warm:
                continue
            self.shared.add(prefix.key)
            read = own.cached_tokens = prefix.tokens
            written = max(prefix.tokens - writer.cached_tokens, 0)
            writer.cached_tokens += written
            after = None if writer.job == job else writer.job
            break
        longest = next(list_prefixes(request), None) if later_turns else None
        if longest and longest.tokens - read >= least_tokens(request.endpoint):
            # The step's later turns start with all of this request.
            self.shared.add(longest.key)
            written += longest.tokens - read
            own.cached_tokens = longest.tokens
        usd = estimated_cost(request, read, written, later_turns=later_turns, later_read=own.cached_tokens)
        if not read:
            self._note_uncached(request, usd, later_turns)
        return Planned(usd, after)

    def _note_uncached(self, request: Request, usd: float | None, later_turns: int) -> None:
        endpoint, body = request.endpoint, request.content
        if not (usd and endpoint.cache and isinstance(body, ChatBody) and body.tools_digest):
            return
        if mark_style(endpoint) != "breakpoint" or not can_mark_system(endpoint):
            return
        tools_tokens = _count_tools_tokens(request, body)
        if tools_tokens >= least_tokens(endpoint):
            others = self._uncached.setdefault((endpoint.model, body.tools_digest), [])
            written = 0 if others else tools_tokens
            others.append((usd, estimated_cost(request, tools_tokens, written, later_turns=later_turns) or 0))

    def suggest_shared_prompt(self) -> Finding | None:
        """Say what one system prompt would save, where tools are cached only together with one."""
        costs = [pair for each in self._uncached.values() if len(each) > 1 for pair in each]
        now_usd, shared_usd = sum(now for now, _ in costs), sum(shared for _, shared in costs)
        if now_usd - shared_usd < _WORTH_SAYING_USD:
            return None
        now, shared = usd_in_words(now_usd), usd_in_words(shared_usd)
        return finding("tools-not-cached", count=len(costs), now=now, shared=shared)


def _count_tools_tokens(request: Request, body: ChatBody) -> int:
    return estimated_tokens(request) - body.last.size // BYTES_A_TOKEN
