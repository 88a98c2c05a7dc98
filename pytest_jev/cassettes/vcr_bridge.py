"""Stands where vcrpy's patches expect a cassette, and passes what they see to a replay."""

import json
import os
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any
from weakref import WeakSet

import httpx
from vcr.cassette import Cassette
from vcr.patch import CassettePatcherBuilder

from pytest_jev.base.errors import RoutingError, ServiceError
from pytest_jev.base.json_values import dig
from pytest_jev.base.redaction import keys_in_request, url_without_keys, without_keys
from pytest_jev.base.text import MAX_FILE_BYTES, MAX_RESPONSE_BYTES
from pytest_jev.cassettes.exchange import Asked, asked_by
from pytest_jev.cassettes.replay import ReplayTransport
from pytest_jev.cassettes.spending.budget import Expense
from pytest_jev.providers.apis.services import JEV_USD_PER_MILLION, is_jev
from pytest_jev.providers.price_list import priced_today
from pytest_jev.providers.prices import price_reply
from pytest_jev.providers.transport.compression import decompressed
from pytest_jev.providers.transport.failures import is_result
from pytest_jev.providers.transport.http import Attempt, Failure, failure_in, scrubbed_reply, too_large
from pytest_jev.providers.transport.messages import Endpoint, Reply, Request
from pytest_jev.providers.transport.seam import using_transport

# Set while one of our own routers sends: its request is on the replay already.
_is_ours: ContextVar[bool] = ContextVar("is_ours", default=False)


class Halt(BaseException):
    """Ends the function where a request may not be sent. An SDK would sleep and retry on an Exception."""


@dataclass
class Invocation:
    """One run of the user's function, which may have several requests out at once."""

    replay: ReplayTransport
    # The requests that have no result yet. The client's own retry may still bring one.
    failures: dict[Asked, Failure] = field(default_factory=dict)
    # By vcrpy's request: ours, the budget held for it, and when it left.
    in_flight: dict[Any, tuple[Request, float, float]] = field(default_factory=dict)
    playing: dict[Any, Reply] = field(default_factory=dict)
    # What each answer that the function got is known to cost, whether it was replayed or paid for.
    costs: list[float | None] = field(default_factory=list)
    # The answers that its own client paid for. They enter the ledger once it has declared its cost.
    expenses: list[Expense] = field(default_factory=list)

    @property
    def failure(self) -> Failure | None:
        return min(self.failures.values(), key=lambda each: each.is_transient, default=None)


class Bridge(Cassette):  # type: ignore[misc]
    write_protected = False

    def __init__(self, endpoint: Endpoint, key_envs: Sequence[str]) -> None:
        super().__init__("")
        self._endpoint = endpoint
        self._key_envs = key_envs
        self._seen: WeakSet[Any] = WeakSet()
        self._turn = threading.Lock()

    @contextmanager
    def carrying(self, invocation: Invocation) -> Iterator[None]:
        self._invocation = invocation
        with using_transport(partial(_send_unpatched, invocation)), ExitStack() as patches:
            patches.callback(self._settle_the_unanswered)
            for patcher in CassettePatcherBuilder(self).build():
                patches.enter_context(patcher)
            yield

    def can_play_response_for(self, sent: Any) -> bool:
        if _is_ours.get():
            return False
        with self._turn:
            # A connection that opens again asks about its previous request. Yes keeps it off the network.
            if sent not in self._seen:
                try:
                    self._replay_or_reserve(sent)
                except RoutingError as error:
                    raise Halt from error
                self._seen.add(sent)
            return sent not in self._invocation.in_flight

    def _replay_or_reserve(self, sent: Any) -> None:
        invocation, replay = self._invocation, self._invocation.replay
        request = self._convert_request(sent)
        reply = replay.replayed(request)
        if reply is not None:
            invocation.playing[sent] = reply
            invocation.costs.append(price_reply(reply, request.endpoint))
            return
        assert replay.paid
        with replay.noting_failure():
            # Waiting for this function's other requests would hold up the loop that they need.
            held = replay.paid.reserve(request, may_wait=not invocation.in_flight)
        invocation.in_flight[sent] = request, held, time.perf_counter()
        message = f"cannot reach {request.endpoint.url}. Check the network, the url and HTTPS_PROXY."
        invocation.failures[asked_by(request)] = Failure(ServiceError(message), is_transient=True)

    def play_response(self, sent: Any) -> Any:
        reply = self._invocation.playing.pop(sent)
        return {
            "status": {"code": reply.status, "message": httpx.codes.get_reason_phrase(reply.status)},
            "headers": {name: [value] for name, value in reply.headers.items()},
            "body": {"string": reply.body.encode("utf-8", "replace")},
        }

    def append(self, sent: Any, response: Any) -> None:
        invocation = self._invocation
        if sent not in invocation.in_flight:
            return
        request, _, left_at = invocation.in_flight[sent]
        latency_ms = (time.perf_counter() - left_at) * 1000
        headers = {name.lower(): values[0] for name, values in response["headers"].items()}
        encoding = headers.get("content-encoding", "")
        content = decompressed(response["body"]["string"], encoding, MAX_RESPONSE_BYTES)
        if len(content) > MAX_RESPONSE_BYTES:
            invocation.failures[asked_by(request)] = Failure(too_large(request.endpoint))
            # Raised through the client, which would unpack all of it.
            raise too_large(request.endpoint)
        if encoding in ("br", "zstd"):
            content = _decompress_with_httpx(content, encoding)
        body = content.decode("utf-8-sig", "replace")
        reply = scrubbed_reply(response["status"]["code"], body, latency_ms, headers, self._keys(sent))
        if is_result(reply) or _is_other_answer(reply):
            reply, _ = priced_today(reply, request.endpoint)
            self._settle(sent, Attempt(reply))
            with self._turn:
                invocation.replay.keep(request, reply)
                invocation.costs.append(price_reply(reply, request.endpoint))
                invocation.failures.pop(asked_by(request), None)
        else:
            failure = failure_in(reply, request.endpoint, headers)
            self._settle(sent, Attempt(reply, failure))
            with self._turn:
                invocation.failures[asked_by(request)] = failure

    # From version 10, vcrpy's patch of http.client (requests, urllib) hands a response over by this name.
    _append_filtered_request = append

    def _convert_request(self, sent: Any) -> Request:
        keys = self._keys(sent)
        # aiohttp's `json=` reaches vcrpy before it is encoded.
        raw = json.dumps(sent.body).encode() if isinstance(sent.body, dict | list) else sent.body_bytes
        content = decompressed(raw or b"", sent.headers.get("content-encoding", ""), MAX_FILE_BYTES)
        body = without_keys(content.decode("utf-8", "replace"), keys)
        endpoint = replace(self._endpoint, url=url_without_keys(sent.uri, keys))
        return Request(_add_prices(body, endpoint), body, sent.method)

    def _settle(self, sent: Any, attempt: Attempt) -> None:
        replay = self._invocation.replay
        request, held, _ = self._invocation.in_flight.pop(sent)
        assert replay.paid
        expense = replay.paid.settle(held, request, attempt)
        if expense and attempt.failure:
            with replay.noting_failure():
                replay.paid.enter([expense])
        elif expense:
            self._invocation.expenses.append(expense)

    def _settle_the_unanswered(self) -> None:
        for sent in list(self._invocation.in_flight):
            self._settle(sent, Attempt(None))

    def _keys(self, sent: Any) -> list[str]:
        named = [os.environ.get(name, "").strip() for name in self._key_envs]
        return [*named, *keys_in_request(sent.uri, sent.headers)]


def _add_prices(body: str, endpoint: Endpoint) -> Endpoint:
    """Price the endpoint by the model that the request names, where the settings give no price."""
    model = dig(Reply(200, body).data, "model")
    if isinstance(model, str):
        endpoint = replace(endpoint, model=model)
    if not is_jev(model):
        return endpoint
    if endpoint.usd_per_million_input is None:
        endpoint = replace(endpoint, usd_per_million_input=JEV_USD_PER_MILLION, is_price_assumed=True)
    return replace(endpoint, has_output_price=True)


def _send_unpatched(invocation: Invocation, request: Request) -> Reply:
    token = _is_ours.set(True)
    try:
        reply = invocation.replay(request)
    finally:
        _is_ours.reset(token)
    invocation.costs.append(price_reply(reply, request.endpoint))
    return reply


def _is_other_answer(reply: Reply) -> bool:
    """A user's own service need not answer with a JSON object. A web page is a proxy's doing."""
    is_page = "html" in reply.headers.get("content-type", "")
    return 200 <= reply.status < 300 and not is_page and not (reply.data and reply.data.get("error"))


def _decompress_with_httpx(content: bytes, encoding: str) -> bytes:
    """Unpack brotli or zstd, which clients ask for if they have the codec. Some unpack it themselves."""
    try:
        return httpx.Response(200, headers={"content-encoding": encoding}, content=content).content
    except httpx.DecodingError:
        return content
