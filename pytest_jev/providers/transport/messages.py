"""A service's address, a request to it, and its reply."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Protocol

from pytest_jev.base.findings import Finding
from pytest_jev.base.json_values import BYTES_A_TOKEN, Json, compact_json, json_object
from pytest_jev.base.redaction import url_without_keys
from pytest_jev.providers.transport.chat_body import ChatBody

if TYPE_CHECKING:
    from pytest_jev.providers.transport.http import Attempt

# Measured for Jev.
_OVERHEAD_TOKENS = 270
OUTPUT_LIMIT_KEYS = ("max_tokens", "max_completion_tokens", "max_output_tokens")

# The options of a request that change its price, such as ("service_tier", "priority").
PriceContext = tuple[tuple[str, str], ...]

# Edits a request's body in place, as it is sent, and may give findings for the user. It stales no recording.
Rewrite = Callable[[Json], Iterable[Finding] | None]


class WireFormat(Protocol):
    """What the transport needs to know of an API."""

    title: str
    # The usual end of its URL.
    route: str
    is_chat: bool
    headers: Mapping[str, str]
    # The keys of a reply that only repeat its request, and are not stored.
    repeated_keys: tuple[str, ...]

    def has_shape(self, data: Json) -> bool:
        """Whether a reply is one of this API's at all, however unusable its answer."""


@dataclass(frozen=True)
class Endpoint:
    url: str
    key_env: str | None = None
    usd_per_million_input: float | None = None
    usd_per_million_output: float = 0.0
    timeout_s: float = 30.0
    # For prompt tokens served from cache. None means the input price.
    usd_per_million_cached: float | None = None
    # Answers a request's body in process, in place of the network.
    embedded: Callable[[str], str] | None = None
    # For prompt tokens written to the cache. None means the input price.
    usd_per_million_cache_write: float | None = None
    # Sent with every request, and never stored.
    headers: Mapping[str, str] = field(default_factory=dict, hash=False, repr=False)
    # The header that carries the bare key. None means `Authorization: Bearer KEY`.
    key_header: str | None = None
    # False where no price was set, so that 0 is only a stand-in.
    has_output_price: bool = True
    # The input price is ours and not the user's, so a newer list price takes its place.
    is_price_assumed: bool = False
    model: str | None = None
    # Whether a recording orders and marks its requests for the provider's prompt cache.
    cache: bool = False
    # None where the requests are not ours, so that any reply will do.
    api: WireFormat | None = None
    # Where requests are really sent, if not to `url`, which cassettes hold.
    address: str | None = None
    # For every request, before its own.
    rewrites: tuple[Rewrite, ...] = ()
    # For a server that queues what it cannot work on yet.
    most_at_once: int | None = None
    # An agent's request before the one that routes, such as a guardrail's.
    is_preliminary: bool = False
    # Takes the text and content type of a 2xx response, such as a stream, and gives the JSON to keep for it.
    decode: Callable[[str, str], Json | None] | None = field(default=None, compare=False)
    # Runs a host's program for a request, in place of HTTP.
    program: "Callable[[Request], Attempt] | None" = field(default=None, compare=False)
    # The tokens that a host is expected to add to each request, with its own prompt.
    added_tokens: int = 0
    # The environment variable that gave `address`.
    address_env: str | None = None
    price_context: PriceContext = ()

    @property
    def shown_url(self) -> str:
        """Where its requests go, without a password that the address may hold."""
        return url_without_keys(self.address, ()) if self.address and self.address_env else self.url


class Request(NamedTuple):
    """The method, the URL and `body` are its identity, which cassettes hold. The rest is delivery."""

    endpoint: Endpoint
    content: str | ChatBody
    method: str = "POST"
    rewrites: tuple[Rewrite, ...] = ()

    @property
    def body(self) -> str:
        """The whole body. It is slow to build for a long run, so a replay uses `size` or `abridged_body`."""
        return str(self.content)

    @property
    def size(self) -> int:
        if isinstance(self.content, ChatBody):
            return self.content.size
        return len(self.content.encode("utf-8", "replace"))

    @property
    def abridged_body(self) -> str:
        """The body, with a conversation cut down to its first message."""
        if isinstance(self.content, ChatBody):
            return self.content.abridged()
        return self.content

    def rewritten_by(self, *rewrites: Rewrite) -> "Request":
        return self._replace(rewrites=self.rewrites + rewrites)

    def delivered_body(self, notify: Callable[[Finding], object] = lambda _: None) -> str:
        rewrites = self.endpoint.rewrites + self.rewrites
        data = json_object(self.body) if rewrites else None
        if data is None:
            return self.body
        for rewrite in rewrites:
            for found in rewrite(data) or ():
                notify(found)
        return compact_json(data)


@dataclass(frozen=True)
class Reply:
    status: int
    body: str
    latency_ms: float | None = None
    headers: dict[str, str] = field(default_factory=dict)
    # At the prices of the day on which it was recorded. None where the body states it, or it was unknown.
    cost_usd: float | None = None

    @cached_property
    def data(self) -> Json | None:
        """The body, if it is a JSON object. Gemini's errors come as the only item of an array."""
        if self.status >= 300:
            return json_object(self.body.strip().removeprefix("[").removesuffix("]"))
        return json_object(self.body)


def unwrapped(data: Json | None) -> Json:
    """Cloudflare puts a model's reply under `result`."""
    if data is None:
        return {}
    result = data.get("result")
    if isinstance(result, dict) and "answers" not in data:
        return result
    return data


def read_model(reply: Reply) -> str | None:
    model = unwrapped(reply.data).get("model")
    if isinstance(model, str):
        return model
    return None


def find_price_context(fields: Mapping[str, object]) -> PriceContext:
    """Pick the options that change the price from a request's body, or from a reply."""
    return tuple(
        (key, value) for key in ("service_tier", "speed") if isinstance(value := fields.get(key), str)
    )


def estimated_tokens(request: Request) -> int:
    return _OVERHEAD_TOKENS + request.endpoint.added_tokens + request.size // BYTES_A_TOKEN
