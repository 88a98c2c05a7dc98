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

from pytest_jev.errors import ServiceError
from pytest_jev.files.limits import MAX_FILE_BYTES, MAX_RESPONSE_BYTES
from pytest_jev.recording.cassette import Asked, asked_by
from pytest_jev.recording.replay_transport import ReplayTransport
from pytest_jev.redaction import keys_in_request, url_without_keys, without_keys
from pytest_jev.transport.compression import decompressed
from pytest_jev.transport.failures import is_result, is_transient, service_error
from pytest_jev.transport.http import asked_wait_of, too_large
from pytest_jev.transport.messages import Endpoint, Reply, Request
from pytest_jev.transport.replies import scrubbed_reply
from pytest_jev.transport.seam import using_transport

# Set while one of our own routers sends: its request is on the replay already.
_is_ours: ContextVar[bool] = ContextVar("is_ours", default=False)


@dataclass(frozen=True)
class Trouble:
    error: ServiceError
    is_transient: bool
    asked_wait: float | None = None


@dataclass
class Invocation:
    """One run of the user's function, which may have several requests out at once."""

    replay: ReplayTransport
    # The requests that have no result yet. The client's own retry may still bring one.
    troubles: dict[Asked, Trouble] = field(default_factory=dict)
    # By vcrpy's request: ours, the budget held for it, and when it left.
    flying: dict[Any, tuple[Request, float, float]] = field(default_factory=dict)
    playing: dict[Any, Reply] = field(default_factory=dict)

    @property
    def trouble(self) -> Trouble | None:
        return min(self.troubles.values(), key=lambda each: each.is_transient, default=None)


class Bridge(Cassette):  # type: ignore[misc]
    write_protected = False

    def __init__(self, endpoint: Endpoint, key_envs: Sequence[str]) -> None:
        super().__init__("")
        self._endpoint = endpoint
        self._key_envs = key_envs
        self._seen: WeakSet[Any] = WeakSet()
        self._turn = threading.Lock()

    @contextmanager
    def carrying(self, replay: ReplayTransport) -> Iterator[Invocation]:
        self._invocation = Invocation(replay)
        with using_transport(partial(_past_the_patches, replay)), ExitStack() as patches:
            patches.callback(self._land_the_unanswered)
            for patcher in CassettePatcherBuilder(self).build():
                patches.enter_context(patcher)
            yield self._invocation

    def can_play_response_for(self, sent: Any) -> bool:
        invocation = self._invocation
        if _is_ours.get():
            return False
        with self._turn:
            # A connection that opens again asks about its previous request. Yes keeps it off the network.
            if sent in self._seen:
                return sent not in invocation.flying
            request = self._request_of(sent)
            if reply := invocation.replay.replayed(request):
                invocation.playing[sent] = reply
            elif invocation.replay.paid:
                with invocation.replay.noting_failure():
                    # Waiting for this function's other requests would hold up the loop that they need.
                    held = invocation.replay.paid.reserve(request, may_wait=not invocation.flying)
                invocation.flying[sent] = request, held, time.perf_counter()
                message = f"cannot reach {request.endpoint.url}. Check the network, the url and HTTPS_PROXY."
                invocation.troubles[asked_by(request)] = Trouble(ServiceError(message), is_transient=True)
            self._seen.add(sent)
            return reply is not None

    def play_response(self, sent: Any) -> Any:
        reply = self._invocation.playing.pop(sent)
        return {
            "status": {"code": reply.status, "message": httpx.codes.get_reason_phrase(reply.status)},
            "headers": {name: [value] for name, value in reply.headers.items()},
            "body": {"string": reply.body.encode("utf-8", "replace")},
        }

    def append(self, sent: Any, response: Any) -> None:
        invocation = self._invocation
        if sent not in invocation.flying:
            return
        request, _, left_at = invocation.flying[sent]
        latency_ms = (time.perf_counter() - left_at) * 1000
        headers = {name.lower(): values[0] for name, values in response["headers"].items()}
        encoding = headers.get("content-encoding", "")
        content = decompressed(response["body"]["string"], encoding, MAX_RESPONSE_BYTES)
        if len(content) > MAX_RESPONSE_BYTES:
            invocation.troubles[asked_by(request)] = Trouble(too_large(request.endpoint), is_transient=False)
            # Raised through the client, which would unpack all of it.
            raise too_large(request.endpoint)
        if encoding in ("br", "zstd"):
            content = _unpacked_by_httpx(content, encoding)
        body = content.decode("utf-8-sig", "replace")
        reply = scrubbed_reply(response["status"]["code"], body, latency_ms, headers, self._keys(sent))
        self._land(sent, reply)
        with self._turn:
            if is_result(reply) or _is_other_answer(reply):
                invocation.replay.keep(request, reply)
                invocation.troubles.pop(asked_by(request), None)
            else:
                error = service_error(reply, request.endpoint)
                invocation.troubles[asked_by(request)] = Trouble(
                    error, is_transient(reply), asked_wait_of(headers)
                )

    # From version 10, vcrpy's patch of http.client (requests, urllib) hands a response over by this name.
    _append_filtered_request = append

    def _request_of(self, sent: Any) -> Request:
        keys = self._keys(sent)
        # aiohttp's `json=` reaches vcrpy before it is encoded.
        raw = json.dumps(sent.body).encode() if isinstance(sent.body, dict | list) else sent.body_bytes
        content = decompressed(raw or b"", sent.headers.get("content-encoding", ""), MAX_FILE_BYTES)
        body = without_keys(content.decode("utf-8", "replace"), keys)
        return Request(replace(self._endpoint, url=url_without_keys(sent.uri, keys)), body, sent.method)

    def _land(self, sent: Any, reply: Reply | None) -> None:
        replay, (request, held, _) = self._invocation.replay, self._invocation.flying.pop(sent)
        if replay.paid:
            with replay.noting_failure():
                replay.paid.settle(held, request, reply)

    def _land_the_unanswered(self) -> None:
        for sent in list(self._invocation.flying):
            self._land(sent, None)

    def _keys(self, sent: Any) -> list[str]:
        named = [os.environ.get(name, "").strip() for name in self._key_envs]
        return [*named, *keys_in_request(sent.uri, sent.headers)]


def _past_the_patches(replay: ReplayTransport, request: Request) -> Reply:
    token = _is_ours.set(True)
    try:
        return replay(request)
    finally:
        _is_ours.reset(token)


def _is_other_answer(reply: Reply) -> bool:
    """A user's own service need not answer with a JSON object. A web page is a proxy's doing."""
    is_page = "html" in reply.headers.get("content-type", "")
    return 200 <= reply.status < 300 and not is_page and not (reply.data and reply.data.get("error"))


def _unpacked_by_httpx(content: bytes, encoding: str) -> bytes:
    """Clients ask for these where an optional codec is installed, and some have unpacked them already."""
    try:
        return httpx.Response(200, headers={"content-encoding": encoding}, content=content).content
    except httpx.DecodingError:
        return content
