"""As much of a request as it takes to say how it changed."""

import json
from dataclasses import dataclass

from pytest_jev.apis.table import parts_of
from pytest_jev.recording.digests import short_digest
from pytest_jev.transport.messages import Reply

# The name of the only part of a state that is no JSON object.
WHOLE_STATE = ""
# These digests only name the part that changed. Freshness rests on the digest of the whole body.
_STATE_DIGEST_LENGTH = 6


@dataclass(frozen=True, slots=True)
class Outline:
    model: str
    question: str
    # A JSON object of the options by name. As text, it is cheap to compare and to cache by.
    options: str
    # The name and the digest of each part of the state.
    state: tuple[tuple[str, str], ...]


def outline_of(body: str) -> Outline:
    data = Reply(200, body).data or {}
    state, question, options = parts_of(data)
    if not isinstance(state, dict):
        state = {WHOLE_STATE: state}
    digests = tuple(
        (name, short_digest(json.dumps(part), length=_STATE_DIGEST_LENGTH)) for name, part in state.items()
    )
    return Outline(str(data.get("model")), question, json.dumps(options), digests)
