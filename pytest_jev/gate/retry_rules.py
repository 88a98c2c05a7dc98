"""Which flips to ask again, in what order, and what their fresh answers settle."""

import hashlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

FRESH_ANSWERS = 4
# When this many flips in a row hold, the router is no sampler, and asking on would buy nothing.
_PILOT = 10


@dataclass(frozen=True, slots=True)
class Reasked:
    """How far a flip's fresh answers go."""

    agreeing: int = 0
    is_contradicted: bool = False

    @property
    def has_held(self) -> bool:
        return self.agreeing == FRESH_ANSWERS

    @property
    def is_settled(self) -> bool:
        return self.has_held or self.is_contradicted


@dataclass(frozen=True)
class Confirmation:
    # Whether each flip repeated. One that is absent was not asked again.
    held: Mapping[str, bool] = field(default_factory=dict)
    # The flips whose next answer the verdict waits for.
    due: tuple[str, ...] = ()


def next_question(agreeing: int, *, is_break: bool) -> tuple[bool, int]:
    """Whether today's request is the one to send, and its round from 0. The side that missed goes first."""
    on_the_missed_side = agreeing % 2 == 0
    return on_the_missed_side == is_break, agreeing // 2


def reasked(is_hit: Callable[[bool, int], bool | None], *, is_break: bool) -> Reasked:
    """`is_hit` grades the fresh answer to a question, and gives None where there is none yet."""
    for agreeing in range(FRESH_ANSWERS):
        is_todays, round_number = next_question(agreeing, is_break=is_break)
        hit = is_hit(is_todays, round_number)
        if hit is None:
            return Reasked(agreeing)
        if hit == (is_todays == is_break):
            return Reasked(agreeing, is_contradicted=True)
    return Reasked(FRESH_ANSWERS)


def confirmation_of(flips: Iterable[str], answers: Mapping[str, Reasked]) -> Confirmation:
    """Of the flips that are in `answers`. Fixes are treated as breaks are, so the choice adds no bias."""
    wanted = sorted((step for step in flips if step in answers), key=_hash_of)
    pilot = wanted[:_PILOT]
    if not any(answers[step].is_contradicted for step in pilot):
        wanted = pilot
    return Confirmation(
        held={step: answers[step].has_held for step in wanted if answers[step].is_settled},
        due=tuple(step for step in wanted if not answers[step].is_settled),
    )


def _hash_of(step: str) -> bytes:
    return hashlib.sha256(step.encode("utf-8", "replace")).digest()
