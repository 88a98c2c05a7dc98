"""Cuts a request into the things that it asks for, in the order in which they are to be done."""

import re

from pytest_jev.base.decision import State, with_request
from pytest_jev.base.json_values import dig

MOST_PARTS = 6
# Longer text is a document or a log, whose commas divide no tasks.
LONGEST_REQUEST = 1000

_QUOTED = re.compile(r""""[^"]*"|“[^”]*”|「[^」]*」|`[^`]*`|\([^)]*\)|(?<!\w)'[^']*'(?!\w)""")
_YOU = r"you(?:['’]ve| have)?"
_JOINT = re.compile(
    rf"(?P<earlier>,? (?:but first|(?:after|once) {_YOU})\b,? )"
    r"|(?P<later>(?:[,;.]? (?:and )?(?:then|after that|afterwards|finally|before you)\b,? )"
    r"|(?:[;!?]|(?<!\bmr)(?<!\bms)(?<!\bdr)(?<!\bmrs)(?<!\.\w)(?<!\d)\.) | ?\n ?"
    r"|[，；。]?(?:然后|接着|最后|并且)|[，；。][并再]?)"
    r"|(?P<maybe>,? (?:and|&) (?:also )?|, )",
    re.IGNORECASE,
)
# After a comma or "and", these go on with a list or a description: they start no new task.
_GOES_ON = re.compile(
    r"(?:[A-Z\d\W]|(?:the|an?|my|our|your|his|her|its|their|this|that|these|those|all|some|any|which|who"
    r"|with|without|in|on|at|to|for|from|of|by|as|or|but|not|if|because|so|it|is|are)\b)"
)
# A part that opens like this gives background or a constraint, and asks for nothing by itself.
_STATEMENT = re.compile(
    r"(?:(?:I|we)\b(?!(?:['’]d| would| also)* (?:need|want|like)\b)"
    r"|(?:my|our|the|this|these|that|it|he|she|they|here|there|someone|don['’]t|do not|never|thanks)\b)",
    re.IGNORECASE,
)
_DONE_LATER = re.compile(rf"before {_YOU} ", re.IGNORECASE)
_LEAD_IN = re.compile(rf"^(?:[-*•] |\d+[.)] )?(?:(?:first|next|also|(?:after|once) {_YOU})\b,? )?", re.I)


def tasks_in(request: str) -> list[str]:
    """Split a request into its tasks. Return none if it has only one, or is past the limits."""
    if len(request) > LONGEST_REQUEST:
        return []
    text = "\n".join(" ".join(line.split()) for line in request.splitlines() if line.strip())
    masked = _QUOTED.sub(lambda quoted: "Q" * len(quoted[0]), text)
    joints = list(_JOINT.finditer(masked))
    ends = [*(joint.start() for joint in joints), len(text)]
    parts, latest = [text[: ends[0]]], 0
    for joint, end in zip(joints, ends[1:], strict=True):
        piece = text[joint.end() : end]
        if joint["maybe"] and (" " not in piece or _GOES_ON.match(piece)):
            parts[latest] += text[joint.start() : end]
            continue
        if not (joint["earlier"] or _DONE_LATER.match(parts[latest])):
            latest = len(parts)
        parts[latest:latest] = [piece]
    parts = [_LEAD_IN.sub("", _DONE_LATER.sub("", part, 1) + " ").strip(" .") for part in parts]
    tasks = _with_their_background([part for part in parts if part])
    if 2 <= len(tasks) <= MOST_PARTS:
        return tasks
    return []


def _with_their_background(parts: list[str]) -> list[str]:
    """Join each statement to the task after it or, at the end, to the one before."""
    tasks: list[str] = []
    waiting: list[str] = []
    for part in parts:
        waiting.append(part)
        if not _STATEMENT.match(part):
            tasks.append(". ".join(waiting))
            waiting = []
    return [*tasks[:-1], ". ".join(tasks[-1:] + waiting)]


def part_states(state: State) -> list[State]:
    """Build a state for each task of the request, unless the run has already called a tool."""
    if state.previous_tool is not None:
        return []
    if isinstance(state.content, str):
        return [with_request(state, part, part) for part in tasks_in(state.content)]
    request = dig(state.content, "latest_message")
    if isinstance(request, str):
        return [
            with_request(state, state.content | {"latest_message": part}, part) for part in tasks_in(request)
        ]
    return []
