"""Writes a store's cassettes, with whole requests or with their digests."""

import json
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace

from pytest_jev.base.text import write_text
from pytest_jev.base.workdir import remove
from pytest_jev.cassettes.cassette_file import dump_cassette
from pytest_jev.cassettes.exchange import Exchange, asked_by
from pytest_jev.cassettes.replay import Playback
from pytest_jev.cassettes.request_outlines import RequestParts, outline_of, outline_of_request
from pytest_jev.cassettes.store import CassetteStore, OpenCassette
from pytest_jev.providers.apis.registry import without_zero_probabilities
from pytest_jev.providers.transport.messages import Reply


@dataclass(frozen=True, slots=True)
class Form:
    """How exchanges are stored."""

    digests: bool
    # With digests, whether a Decisions answer leaves out its zero probabilities.
    drops_zeros: bool


@dataclass
class Saved:
    kept: list[Exchange] = field(default_factory=list)
    dropped: int = 0
    # Whether any request went from one form to the other.
    is_converted: bool = False


class CassetteWriter:
    """For the project's sole writer. `finish` follows the last `save`."""

    def __init__(self, store: CassetteStore, form: Form) -> None:
        self.store = store
        self.parts = RequestParts(store.folder)
        self._form = form

    def save(self, opened: OpenCassette, *, prune: bool = False, new: Collection[Exchange] = ()) -> Saved:
        """Drop what fresh steps no longer use or, with `prune`, all that is unused.

        Those of the `new` exchanges that no step asks for join the spare answers.
        """
        if opened.refusal:
            raise opened.refusal
        opened.reassign()
        saved, unclaimed = Saved(), set(new)
        for step, stored, playback in _played(opened):
            unclaimed.difference_update(playback.used)
            # A router that raised may not have come to all of its requests.
            is_known = playback.error is None or (prune and playback.missed)
            if is_known or (prune and playback is _NO_SUCH_STEP):
                stored = list(playback.used)
            for exchange in stored:
                if exchange not in unclaimed:
                    kept = self._in_its_form(replace(exchange, step=step), playback)
                    saved.kept.append(kept)
                    saved.is_converted |= (kept.body is None) != (exchange.body is None)
        left_over = [exchange for exchange in opened.exchanges() if exchange in unclaimed]
        if left_over:
            self.store.spare.add(opened.file, left_over)
        saved.dropped = len(opened.exchanges()) - len(saved.kept)
        self.parts.flush(self.store.work_files.draft)
        if saved.kept:
            write_text(opened.path, dump_cassette(saved.kept), self.store.work_files.draft)
        else:
            remove(opened.path)
        return saved

    def finish(self) -> None:
        self.parts.tidy(self.store.work_files.draft)
        self.store.reload()

    def _in_its_form(self, exchange: Exchange, playback: Playback) -> Exchange:
        """A stale exchange that has only a digest stays as it is, since its request cannot be built again."""
        if self._form.digests and self.parts.outline(exchange.parts):
            return exchange
        request = next(
            (each for each in playback.requests if asked_by(each).digest == exchange.asked.digest), None
        )
        if not self._form.digests:
            if exchange.body is None and request is None:
                return exchange
            return replace(exchange, body=request.body if request else exchange.body, parts=None)
        if request:
            outline = outline_of_request(request)
        elif exchange.body is not None:
            outline = outline_of(exchange.body)
        else:
            return exchange
        reply = exchange.reply
        if self._form.drops_zeros:
            reply = _without_zeros(reply)
        return replace(exchange, reply=reply, body=None, parts=self.parts.add(outline))


def _without_zeros(reply: Reply) -> Reply:
    """Most of a large catalog has no probability, and our routers read a missing option as one at zero."""
    shorter = without_zero_probabilities(reply.data or {})
    if not reply.data or shorter == reply.data:
        return reply
    return replace(reply, body=json.dumps(shorter, separators=(",", ":")))


_NO_SUCH_STEP = Playback(None, error="the case file has no such step")


def _played(opened: OpenCassette) -> Iterator[tuple[str, list[Exchange], Playback]]:
    """Each step that has exchanges, in the order of the case file, and then the steps that are gone."""
    rest = dict(opened.by_slot)
    for job in opened.jobs():
        stored = rest.pop(job.slot, None)
        if stored:
            yield job.step, stored, opened.play_own(job)
    for (step, _), stored in rest.items():
        yield step, stored, _NO_SUCH_STEP
