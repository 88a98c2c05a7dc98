"""Stands where vcrpy's patches expect a cassette, and passes what they see to a tape."""

import importlib
import os
import re
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any

import httpx
from vcr.cassette import Cassette
from vcr.patch import CassettePatcherBuilder

from pytest_jev.errors import ServiceError
from pytest_jev.files.limits import MAX_RESPONSE_BYTES, MEGABYTE
from pytest_jev.recording.cassette import Exchange, entry_of
from pytest_jev.recording.tape import Tape
from pytest_jev.routers.failures import is_result, is_transient, service_error
from pytest_jev.routers.network import asked_wait_of
from pytest_jev.routers.secrets import REDACTED, scrubbed_reply, without_keys
from pytest_jev.routers.wire import Endpoint, Reply, Request

_SECRET_HEADERS = re.compile(r"authorization|key|token|secret", re.IGNORECASE)
_SECRET_IN_URL = re.compile(r"(?<=[?&])([\w-]*(?:key|token|secret)=)[^&#]*|(?<=//)[^/@]*@", re.IGNORECASE)


@dataclass
class Call:
    """One run of the user's function. `trouble` is set while its last request has no result."""

    tape: Tape
    trouble: ServiceError | None = None
    is_transient: bool = False
    asked_wait: float | None = None
    # The request that is out on the network, the budget held for it, and when it left.
    flying: tuple[Request, float, float] | None = None
    playing: Exchange | None = None


class Bridge(Cassette):  # type: ignore[misc]
    write_protected = False

    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__("")
        self._endpoint = endpoint

    @contextmanager
    def carrying(self, tape: Tape) -> Iterator[Call]:
        self._call = Call(tape)
        with ExitStack() as patches:
            patches.callback(self._land, None)
            for patcher in CassettePatcherBuilder(self).build():
                patches.enter_context(patcher)
            yield self._call

    def can_play_response_for(self, sent: Any) -> bool:
        call = self._call
        self._land(None)
        if sent is None or (sent.body is None and sent.method == "POST"):
            # http.client asks as it connects, before there is a whole request. Yes keeps it off the network.
            return True
        keys = self._keys(sent)
        url = _SECRET_IN_URL.sub(lambda found: found[1] + REDACTED if found[1] else "", sent.uri)
        body = _decoded(sent.body_bytes or b"", sent.headers.get("content-encoding", ""))
        endpoint = replace(self._endpoint, url=without_keys(url, keys))
        request = Request(endpoint, without_keys(body, keys), sent.method)
        if call.tape.replayed(request):
            call.playing = call.tape.used[-1]
            return True
        if call.tape.paid:
            with call.tape.noting_failure():
                call.flying = request, call.tape.paid.reserve(request), time.perf_counter()
        call.trouble = ServiceError(f"cannot reach {endpoint.url}. Check the network and HTTPS_PROXY.")
        call.is_transient, call.asked_wait = True, None
        return False

    def play_response(self, sent: Any) -> Any:
        assert self._call.playing
        response = entry_of(self._call.playing)["response"]
        return response | {"body": {"string": response["body"]["string"].encode("utf-8", "replace")}}

    def append(self, sent: Any, response: Any) -> None:
        call = self._call
        if call.flying is None:
            return
        request, _, left_at = call.flying
        headers = {name.lower(): values[0] for name, values in response["headers"].items()}
        body = _decoded(response["body"]["string"], headers.get("content-encoding", ""))
        latency_ms = (time.perf_counter() - left_at) * 1000
        reply = scrubbed_reply(response["status"]["code"], body, latency_ms, headers, self._keys(sent))
        self._land(reply)
        if len(body) > MAX_RESPONSE_BYTES:
            limit = f"the limit of {MAX_RESPONSE_BYTES // MEGABYTE} MB"
            call.trouble = ServiceError(
                f"{request.endpoint.url} sent a response past {limit}. Check the url."
            )
            call.is_transient = False
        elif is_result(reply) or _is_other_answer(reply):
            call.tape.keep(request, reply)
            call.trouble = None
        else:
            call.trouble = service_error(reply, request.endpoint)
            call.is_transient, call.asked_wait = is_transient(reply), asked_wait_of(headers)

    def _land(self, reply: Reply | None) -> None:
        call = self._call
        if call.flying and call.tape.paid:
            (request, held, _), call.flying = call.flying, None
            call.tape.paid.settle(held, request, reply)

    def _keys(self, sent: Any) -> list[str | None]:
        secret = [str(value) for name, value in sent.headers.items() if _SECRET_HEADERS.search(name)]
        return [os.environ.get(self._endpoint.key_env or ""), *(value.split(" ")[-1] for value in secret)]


def _is_other_answer(reply: Reply) -> bool:
    """A user's own service need not answer with a JSON object. A web page is a proxy's doing."""
    is_page = "html" in reply.headers.get("content-type", "")
    return 200 <= reply.status < 300 and not is_page and not (reply.data and reply.data.get("error"))


def _decoded(content: bytes, encoding: str) -> str:
    """Stored as text, so that a cassette can be read, and replays wherever the codec is missing."""
    if encoding == "zstd":
        zstd = importlib.import_module(
            "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
        )
        content, encoding = zstd.decompress(content), ""
    response = httpx.Response(200, headers={"content-encoding": encoding}, content=content)
    return response.content.decode("utf-8", "replace")
