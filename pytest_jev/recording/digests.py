"""What stands for a request's body in a cassette, for us and for stock vcrpy."""

import hashlib
import json
import re
from typing import Any

_DIGEST = re.compile(r"sha256:[0-9a-f]{64}")


def body_digest(body: str) -> str:
    """The digest of the bytes that are sent. A digest is its own digest."""
    if is_digest(body):
        return body
    return _digest_of(body.encode("utf-8", "replace"))


def is_digest(body: str) -> bool:
    return _DIGEST.fullmatch(body) is not None


def digest_request(request: Any) -> Any:
    """Replace a request's body by its SHA-256, so that stock vcrpy replays cassettes that hold digests.

    Pass it as vcrpy's `before_record_request`. vcrpy also applies it to the requests that it loads, so the
    same options replay cassettes that hold whole requests. Applying it twice changes nothing.

    Args:
        request: A `vcr.request.Request`. It is left as it is.

    Returns:
        A copy whose body is `sha256:` and 64 hexadecimal digits.
    """
    # aiohttp's `json=` reaches vcrpy before it is encoded.
    if isinstance(request.body, dict | list):
        digest = body_digest(json.dumps(request.body))
    else:
        content = request.body_bytes or b""
        digest = content.decode("latin-1")
        if not is_digest(digest):
            digest = _digest_of(content)
    return type(request)(request.method, request.uri, digest, dict(request.headers))


def short_digest(*texts: str, length: int = 16) -> str:
    return hashlib.sha256("\0".join(texts).encode("utf-8", "replace")).hexdigest()[:length]


def _digest_of(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"
