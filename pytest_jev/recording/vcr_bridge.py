"""Stands where vcrpy's patches expect a cassette, and passes what they see to a tape."""

import json
import os
import re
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
from pytest_jev.recording.tape import Tape
from pytest_jev.routers.compression import decompressed
from pytest_jev.routers.failures import is_result, is_transient, service_error
from pytest_jev.routers.network import asked_wait_of, too_large
from pytest_jev.routers.secrets import REDACTED, scrubbed_reply, without_keys
from pytest_jev.routers.wire import Endpoint, Reply, Request, using

_SECRET_HEADERS = re.compile(r"authorization|key|token|secret", re.IGNORECASE)
_SECRET_PARAMETER = re.compile(r"([?&][\w-]*(?:key|token|secret)=)([^&#]*)", re.IGNORECASE)
_USER_IN_URL = re.compile(r"(?<=://)[^/@]*@")

# Set while one of our own routers sends: its request is on the tape already.
_is_ours: ContextVar[bool] = ContextVar("is_ours", default=False)


@dataclass(frozen=True)
class Trouble:
    error: ServiceError
    is_transient: bool
    asked_wait: float | None = None


@dataclass
class Call:
    """One run of the user's function, which may have several requests out at once."""

    tape: Tape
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
    def carrying(self, tape: Tape) -> Iterator[Call]:
        self._call = Call(tape)
        with using(partial(_past_the_patches, tape)), ExitStack() as patches:
            patches.callback(self._land_the_unanswered)
            for patcher in CassettePatcherBuilder(self).build():
                patches.enter_context(patcher)
            yield self._call

    def can_play_response_for(self, sent: Any) -> bool:
        call = self._call
        if _is_ours.get():
            return False
        with self._turn:
            # A connection that opens again asks about its previous request. Yes keeps it off the network.
            if sent in self._seen:
                return sent not in call.flying
            request = self._request_of(sent)
            if reply := call.tape.replayed(request):
                call.playing[sent] = reply
            elif call.tape.paid:
                with call.tape.noting_failure():
                    # Waiting for this function's other requests would hold up the loop that they need.
                    held = call.tape.paid.reserve(request, may_wait=not call.flying)
                call.flying[sent] = request, held, time.perf_counter()
                message = f"cannot reach {request.endpoint.url}. Check the network, the url and HTTPS_PROXY."
                call.troubles[asked_by(request)] = Trouble(ServiceError(message), is_transient=True)
            self._seen.add(sent)
            return reply is not None

    def play_response(self, sent: Any) -> Any:
        reply = self._call.playing.pop(sent)
        return {
            "status": {"code": reply.status, "message": httpx.codes.get_reason_phrase(reply.status)},
            "headers": {name: [value] for name, value in reply.headers.items()},
            "body": {"string": reply.body.encode("utf-8", "replace")},
        }

    def append(self, sent: Any, response: Any) -> None:
        call = self._call
        if sent not in call.flying:
            return
        request, _, left_at = call.flying[sent]
        latency_ms = (time.perf_counter() - left_at) * 1000
        headers = {name.lower(): values[0] for name, values in response["headers"].items()}
        encoding = headers.get("content-encoding", "")
        content = decompressed(response["body"]["string"], encoding, MAX_RESPONSE_BYTES)
        if len(content) > MAX_RESPONSE_BYTES:
            call.troubles[asked_by(request)] = Trouble(too_large(request.endpoint), is_transient=False)
            # Raised through the client, which would unpack all of it.
            raise too_large(request.endpoint)
        if encoding in ("br", "zstd"):
            content = _unpacked_by_httpx(content, encoding)
        body = content.decode("utf-8-sig", "replace")
        reply = scrubbed_reply(response["status"]["code"], body, latency_ms, headers, self._keys(sent))
        self._land(sent, reply)
        with self._turn:
            if is_result(reply) or _is_other_answer(reply):
                call.tape.keep(request, reply)
                call.troubles.pop(asked_by(request), None)
            else:
                error = service_error(reply, request.endpoint)
                call.troubles[asked_by(request)] = Trouble(error, is_transient(reply), asked_wait_of(headers))

    # From version 10, vcrpy's patch of http.client (requests, urllib) hands a response over by this name.
    _append_filtered_request = append

    def _request_of(self, sent: Any) -> Request:
        keys = self._keys(sent)
        url = _SECRET_PARAMETER.sub(rf"\g<1>{REDACTED}", _USER_IN_URL.sub("", sent.uri, count=1))
        # aiohttp's `json=` reaches vcrpy before it is encoded.
        raw = json.dumps(sent.body).encode() if isinstance(sent.body, dict | list) else sent.body_bytes
        content = decompressed(raw or b"", sent.headers.get("content-encoding", ""), MAX_FILE_BYTES)
        body = without_keys(content.decode("utf-8", "replace"), keys)
        return Request(replace(self._endpoint, url=without_keys(url, keys)), body, sent.method)

    def _land(self, sent: Any, reply: Reply | None) -> None:
        tape, (request, held, _) = self._call.tape, self._call.flying.pop(sent)
        if tape.paid:
            with tape.noting_failure():
                tape.paid.settle(held, request, reply)

    def _land_the_unanswered(self) -> None:
        for sent in list(self._call.flying):
            self._land(sent, None)

    def _keys(self, sent: Any) -> list[str]:
        headers = [str(value) for name, value in sent.headers.items() if _SECRET_HEADERS.search(name)]
        return [
            *(os.environ.get(name, "").strip() for name in self._key_envs),
            *(value.split(" ")[-1] for value in headers),
            *(value for _, value in _SECRET_PARAMETER.findall(sent.uri)),
        ]


def _past_the_patches(tape: Tape, request: Request) -> Reply:
    token = _is_ours.set(True)
    try:
        return tape(request)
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
