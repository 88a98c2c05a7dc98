"""A response as we keep it: with few headers, and without keys or account ids."""

import json
from collections.abc import Iterable, Mapping

from pytest_jev.files.text import is_too_deep
from pytest_jev.redaction import reply_without_keys, without_account_ids, without_keys
from pytest_jev.transport.failures import is_page
from pytest_jev.transport.messages import Reply

_KEPT_HEADERS = ("content-type", "x-generation-id", "x-typesafe-request-id")


def scrubbed_reply(
    status: int, body: str, latency_ms: float, headers: Mapping[str, str], keys: Iterable[str | None]
) -> Reply:
    keys = list(keys)
    kept = {name: without_keys(headers[name], keys) for name in _KEPT_HEADERS if name in headers}
    raw = Reply(status, body, None, kept)
    data = raw.data
    if data is not None and is_too_deep(data):
        body = "nested too deeply"
    elif data is not None:
        # Written anew, so that a key is found however the service escaped it.
        body = json.dumps(without_account_ids(data), separators=(",", ":"))
    elif status >= 300 and is_page(raw):
        body = "<html>An error page, left out because such pages show the caller's address.</html>"
    return Reply(status, reply_without_keys(body, keys), round(latency_ms, 3), kept)
