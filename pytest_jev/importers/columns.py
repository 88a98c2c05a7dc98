"""What the columns of a test set mean, told from their usual names."""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from pytest_jev.importers.delimited import column_name
from pytest_jev.importers.values import decoded


def _combine(starts: str, ends: str) -> str:
    return " ".join(start + end for start in starts.split() for end in ends.split())


_TOOLS = "tool tools toolname toolnames toolcall toolcalls call calls function functions skill skills"
# A label may be an object that sorts tools into lists, such as `required` and `prohibited`.
_LISTS = {"required", "allof", "anyof", "oneof", "allowed", "prohibited", "forbidden"}
_SORTED = "expected expect expectedtools expectedtoolcalls"
_INPUTS = "inputs input vars"
_LABELS = (
    "outputs output referenceoutputs vars metadata expected expect expectations expectation "
    "expectedbehavior groundtruth assertions"
)
_ABOUT = "metadata additionalmetadata"
# For each meaning: the objects that it may also stand in, then its names from the surest to the least sure.
# Letter case and punctuation do not count, so `expectedtools` is also `expected.tools`.
_NAMES = {
    "request": (
        _INPUTS,
        "request",
        "query prompt input question",
        "userquery userprompt userinput usermessage userrequest userquestion utterance",
        "message instruction task",
    ),
    "expected": (
        _LABELS,
        "expected",
        "expectedtool expectedtools",
        _combine("expected expect", f"{_TOOLS} toolscalled toolsused"),
        _combine("correct gold expectedfirst", "tool tools"),
    ),
    # As in a case file. It often says something else, so it is the label only where no other column is.
    "expect": ("", "expect"),
    "tool": ("", "tool toolname"),
    "sequence": (_LABELS, "expectedtoolsequence expectedtoolchain expectedsequence expectedtrajectory"),
    # As in a ChatGPT app's submission, where all of them are needed.
    "triggered": ("", "toolstriggered"),
    "required": (_LABELS, "requiredtools mustcall mustcalltools " + _combine(_SORTED, "required allof")),
    "arguments": (
        _LABELS,
        _combine("expected expect expectedtool", "args arguments params parameters"),
        "args arguments toolargs",
    ),
    "alternatives": (
        _LABELS,
        "acceptable accept alsoacceptable alsoaccept alsook alternatives acceptablealternative "
        "acceptablealternatives anyof "
        f"{_combine('acceptable accepted accept alternative alternate alt', _TOOLS)} "
        f"{_combine(_SORTED, 'anyof oneof')} expectedtoolsany expectedanytools",
    ),
    "allowed": ("", _combine(_SORTED, "allowed")),
    "forbidden": (
        _LABELS,
        "forbid forbidden "
        f"{_combine('mustnot shouldnot alsoshouldnot', 'call trigger use invoke activate')} "
        f"{_combine('forbidden forbid prohibited disallowed unexpected', _TOOLS)} "
        f"{_combine('not notexpected mustnotcall', _TOOLS)} "
        f"{_combine(_SORTED, 'prohibited forbidden')}",
    ),
    "no_tool": (
        _LABELS,
        "expectnotool expectnotools expectnotoolcall expectednotool notool notools notoolcall notoolcalls "
        "nocall",
    ),
    "any_tool": (
        _LABELS,
        "shouldcalltool shouldcalltools shouldusetool shouldusetools expectstool shouldtrigger",
    ),
    # The agent may search first and then abstain, so this says "no tool" only where the row names none.
    "abstains": ("", _combine("expect expected should", "abstain clarify clarification")),
    "outcome": ("", "expect expectedbehavior expectedbehaviour expectedaction"),
    "context": (_INPUTS, "context"),
    "history": (
        _INPUTS,
        "history chathistory conversationhistory messagehistory previousmessages priormessages "
        "contextmessages previousturns priorturns",
    ),
    "turns": (_INPUTS, "turns", "messages conversation dialogue", "steps"),
    "said": ("", "user content text"),
    "reply": ("", "assistant assistantresponse reply response"),
    "skill": ("", "skill skillname"),
    "id": ("", "id"),
    "other_id": ("", "caseid testid testcaseid"),
    "group": ("", "group"),
    "tags": ("", "tags"),
    "category": (_ABOUT, "category categories"),
}
_DEEPEST = 4
_ABOUT_TOOLS = re.compile("^(?!available).*(?:tool|skill|function|route|label)", re.IGNORECASE)
_EXPECTING = re.compile(
    "(?:expect|correct|gold|target)(?!.*(?:output|answer|res|reply|behavio|ations))", re.I
)
_JUDGING = re.compile(
    "expect|correct|gold|target|should|must|requir|accept|alternat|forbid|prohibit|disallow|avoid|never"
    "|(?:^|_)not(?!e)",
    re.IGNORECASE,
)
_TOOL_NAMES = re.compile(r"[\w.:/-]+(?:\s*[,;|]\s*[\w.:/-]+)*")
# What `expect` may say in place of a tool.
WITHOUT_A_TOOL = "clarification clarify askclarification abstain notool notoolcall nocall notrigger none"
_OUTCOMES = (
    f"{WITHOUT_A_TOOL} answer refuse refusal decline reject allow deny block any "
    "pass fail ok success error true false yes no tool toolcall call"
)


class Cell(NamedTuple):
    # As the user wrote them.
    keys: tuple[str, ...]
    value: Any

    @property
    def name(self) -> str:
        return ".".join(self.keys)


def _meanings() -> dict[str, list[tuple[str, int]]]:
    """By a column's name, what it may mean, with a rank that is lower for a surer name."""
    meanings: dict[str, list[tuple[str, int]]] = {}
    for meaning, (containers, *tiers) in _NAMES.items():
        for tier, names in enumerate(tiers):
            for name in names.split():
                meanings.setdefault(name, []).append((meaning, 2 * tier))
                for container in containers.split():
                    meanings.setdefault(container + name, []).append((meaning, 2 * max(tier, 1) + 1))
    return meanings


_MEANINGS = _meanings()


@lru_cache(maxsize=1024)
def _find_meanings(keys: tuple[str, ...], named: tuple[tuple[str, str], ...]) -> list[tuple[str, int]]:
    name = column_name(".".join(keys))
    own = [(meaning, 0) for meaning, column in named if column_name(column) == name]
    return own or [each for each in _MEANINGS.get(name, ()) if each[0] not in dict(named)]


def may_hold(header: str, meaning: str, named: Mapping[str, str]) -> bool:
    """Whether a column may have the one of this meaning inside it, as JSON in each cell."""
    if meaning in named:
        return column_name(header) == column_name(named[meaning].partition(".")[0])
    return column_name(header) in _NAMES[meaning][0].split()


def is_blank(value: Any) -> bool:
    return value in (None, [], {}) or (isinstance(value, str) and not value.strip())


def _any_filled(cells: list[Cell]) -> bool:
    return not all(is_blank(decoded(cell.value)) for cell in cells)


class Columns:
    """One row. `named` has the user's own names, or dotted paths, for `request` and `expected`."""

    def __init__(self, data: dict[str, Any], named: Mapping[str, str] | None = None) -> None:
        self._used: set[tuple[str, ...]] = set()
        self._ranked: dict[str, dict[int, list[Cell]]] = {}
        self._cells = list(_cells(data, ()))
        self._own_names = own_names = tuple(named.items()) if named else ()
        for cell in self._cells:
            for meaning, rank in _find_meanings(cell.keys, own_names):
                if _can_be(meaning, cell):
                    self._ranked.setdefault(meaning, {}).setdefault(rank, []).append(cell)
        has_rival = self.has("expected", "sequence", "triggered", "required", "tool") or "expected" in (
            named or ()
        )
        if self.has("expect") and not has_rival:
            self._ranked["expected"] = self._ranked["expect"]

    def has(self, *meanings: str) -> bool:
        return not self._ranked.keys().isdisjoint(meanings)

    def peek(self, meaning: str) -> list[Cell]:
        """The cells with the surest name that the row fills. The first of all names wins even if empty."""
        ranked = self._ranked.get(meaning)
        if not ranked:
            return []
        if 0 in ranked:
            return ranked[0]
        filled = [rank for rank, cells in ranked.items() if _any_filled(cells)]
        return ranked[min(filled or ranked)]

    def fills(self, meaning: str) -> bool:
        return _any_filled(self.peek(meaning))

    def take(self, meaning: str) -> list[Cell]:
        """Return the cells that `peek` gives, and count them as used."""
        cells = self.peek(meaning)
        for cell in cells:
            self._used.add(cell.keys)
        return cells

    def value(self, meaning: str) -> Any:
        for cell in self.take(meaning):
            if not is_blank(cell.value):
                return cell.value
        return None

    def likely_label(self) -> str:
        """Where no column has a usual name for the label, one that looks like it."""
        cells = [cell for cell in self._cells if cell.value and _names_tools(cell.value)]
        # A bare `skill` is often the skill under test, and not the right one.
        likely = [cell for sign in (_EXPECTING, _ABOUT_TOOLS) for cell in cells if sign.search(cell.keys[-1])]
        return likely[0].name if likely else ""

    def unused_labels(self) -> Iterator[Cell]:
        """The unused cells whose names say that they judge something, but for those that a rival outranks."""
        outranked = {"expected", "expect", "allowed"}
        if "expected" in dict(self._own_names):
            outranked |= {"sequence", "triggered", "required"}
        for cell in self._unused_cells():
            meanings = (meaning for meaning, _ in _find_meanings(cell.keys, ()))
            if _JUDGING.search(cell.name) and outranked.isdisjoint(meanings):
                yield cell

    def unused(self) -> Iterator[str]:
        """The names of the columns that hold something and were not taken."""
        return (cell.name for cell in self._unused_cells())

    def _unused_cells(self) -> Iterator[Cell]:
        if len(self._used) == len(self._cells):
            return
        opened = {keys[:end] for keys in self._used for end in range(len(keys))} | {()}
        for cell in self._cells:
            is_used = cell.keys in opened or any(cell.keys[: len(keys)] == keys for keys in self._used)
            if cell.keys[:-1] in opened and not is_used and not is_blank(cell.value):
                yield cell


def _cells(data: dict[str, Any], above: tuple[str, ...]) -> Iterator[Cell]:
    for key, value in data.items():
        keys = (*above, key)
        yield Cell(keys, value)
        inner = decoded(value) if isinstance(value, str) and value.startswith("{") else value
        if isinstance(inner, dict) and len(keys) < _DEEPEST:
            yield from _cells(inner, keys)


def _can_be(meaning: str, cell: Cell) -> bool:
    """An object under `input` or `expected` mostly holds further columns."""
    value = cell.value
    if meaning == "request":
        return not isinstance(value, dict) or "role" in value
    if meaning == "turns":
        return isinstance(decoded(value), list) and bool(decoded(value))
    if meaning == "expect":
        return _names_tools(decoded(value))
    if meaning == "expected" and isinstance(decoded(value), dict):
        inner = set(map(column_name, decoded(value)))
        if column_name(cell.name) in ("expected", "expect"):
            return bool(inner & {"name", "function"})
        return not inner & _LISTS or bool(inner & {"name", "function", "tool", "toolname"})
    return True


def _names_tools(value: Any) -> bool:
    if isinstance(value, list):
        calls = [item for item in value if isinstance(item, dict)]
        if calls:
            return any(Columns({"expect": call}).has("expected", "no_tool") for call in calls)
        return all(item == "none" or _names_tools(item) for item in value)
    if isinstance(value, dict):
        return "name" in value
    if isinstance(value, str) and _TOOL_NAMES.fullmatch(value.strip()):
        return column_name(value) not in _OUTCOMES.split()
    return is_blank(value)
