"""The stand-ins of one run: it learns the personal values in texts, and replaces them wherever they recur."""

import json
import re
import string
from collections import Counter
from collections.abc import Callable, Iterator
from datetime import date
from random import Random
from typing import Any, NamedTuple
from urllib.parse import quote

from pytest_jev.importers.personal.birth_dates import LONGEST_DATE, MONTHS, read_dates, write_date
from pytest_jev.importers.personal.by_column import find_by_column
from pytest_jev.importers.personal.by_key import find_by_key, lower_in_place
from pytest_jev.importers.personal.by_shape import Found, Kind, find_by_shape, only_digits
from pytest_jev.importers.personal.invention import LOCAL_DIGITS, invent

_ESCAPE = re.compile(r"\\[nrt]")
_TOKEN = re.compile(r"[0-9]+|[a-z]+")
_LONG_NUMBER = re.compile(r"[0-9](?:[ ()./-]{0,2}[0-9]){6,}")
_YEAR = re.compile(r"(?:19|20)[0-9][0-9]")
_BEFORE_AN_AMOUNT = re.compile(r'(?:[$€£]|[0-9][-/.,:]|(?:price|amount|total|cost|balance)\\*"?: ?)\Z')
_AFTER_AN_AMOUNT = re.compile(r"[-/.,:][0-9]")
# Names that are ordinary words too. In lower case they are replaced only beside another name.
_ORDINARY_WORDS = frozenset(
    MONTHS
    + re.findall(
        r"\S+",
        "will mark bill grant hope grace faith joy rose summer dawn pat sue rob chase max art ray guy drew "
        "jack frank rich page price long short young white black brown green gray day week king hall hill "
        "wood stone field park lane cook baker bell best good love case cash book read call post check key "
        "list mail law low man new north west south east power rice ring sharp small strong street ward way "
        "he do an so to no go in on or me be can sun song min you",
    )
)
_MANY_TOKENS = 100
_LONGEST_CODE = 3
_MOST_ATTEMPTS = 40
_NAMES: tuple[Kind, Kind] = ("first name", "last name")


class _Literal(NamedTuple):
    kind: Kind
    stand_in: str
    # As it stood where it was found.
    value: str = ""


class _Edit(NamedTuple):
    start: int
    end: int
    text: str


def find_personal(text: str) -> list[Found]:
    """The personal values of a text, in order."""
    lowered = lower_in_place(text)
    return sorted([*find_by_shape(text), *find_by_key(text, lowered), *find_by_column(text, lowered)])


def after_tool(tool: str, value: Any) -> str:
    """A call's arguments or result as text. The tool may be the only sign that a `name` is a person's."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return f"{tool} {text}" if text.startswith(("{", "[")) else f"{tool}\n{text}"


class StandIns:
    """A stand-in comes from `seed` and from the order in which the values appear, so it tells nothing of
    its value. With `by_value` it comes from the seed and the value, so that several processes agree.
    """

    def __init__(self, seed: str = "", *, by_value: bool = False) -> None:
        self.seed = seed
        self.counts: Counter[Kind] = Counter()
        self._by_value = by_value
        # By their first token, so that a text is searched only for what it may contain.
        self._literals: dict[str, dict[str, _Literal]] = {}
        # By length. They are found whatever stands between their digits.
        self._numbers: dict[int, dict[str, str]] = {}
        self._dates: dict[date, date] = {}
        self._years: set[str] = set()
        self._known: set[str] = set()
        self._taken: set[str] = set()
        # The names that only an id has shown. In lower case they may be ordinary words.
        self._guessed: set[str] = set()
        self._last_name: tuple[str, str] | None = None

    def __len__(self) -> int:
        return self.counts.total()

    def knows(self, found: Found) -> bool:
        identity = _identity(found.value)
        return identity in self._known and identity not in self._guessed

    def learn(self, text: str) -> None:
        for found in dict.fromkeys(Found(0, *each[1:]) for each in find_personal(text)):
            self.add(found)

    def add(self, found: Found) -> None:
        _, kind, value = found
        digits = only_digits(value)
        self._guessed.discard(_identity(value))
        if kind == "user name":
            self._add_guess(value)
        elif kind == "birth date" and (dates := read_dates(value)):
            self._add_date(dates[0][1])
        elif kind == "phone number":
            self._add_number(kind, digits[-LOCAL_DIGITS:])
        elif kind == "card number":
            self._add_card(digits)
        elif kind.endswith(("number", "id")) and len(digits) > LOCAL_DIGITS and not re.search("[A-Z]", value):
            self._add_number(kind, value)
        elif stand_in := self._invent(kind, value):
            self._add_spellings(kind, value, stand_in)

    def _invent(self, kind: Kind, value: str, make: Callable[[Random], str] | None = None) -> str | None:
        """Invent a stand-in that the run does not use yet, or return None if the value has one."""
        identity = _identity(value)
        if identity in self._known:
            return None
        self._known.add(identity)
        self.counts[kind] += 1
        source = identity if self._by_value else f"{kind} {self.counts[kind]}"
        random = Random(f"{self.seed} {source}".encode(errors="replace"))
        for attempt in range(_MOST_ATTEMPTS):
            stand_in = make(random) if make else invent(kind, value, random, attempt)
            if _identity(stand_in) not in self._known and _identity(stand_in) not in self._taken:
                break
        self._taken.add(_identity(stand_in))
        return stand_in

    def _add_guess(self, full_name: str) -> None:
        for kind, name in zip(_NAMES, full_name.split(), strict=True):
            if stand_in := self._invent(kind, name):
                self._add_spellings(kind, name, stand_in)
                self._guessed.add(_identity(name))

    def _add_date(self, day: date) -> None:
        """The year stays, since an agent may treat a child and an adult differently."""

        def make(random: Random) -> str:
            return date(day.year, random.randint(1, 12), random.randint(1, 28)).isoformat()

        if stand_in := self._invent("birth date", day.isoformat(), make):
            self._dates[day] = date.fromisoformat(stand_in)
            self._years.add(str(day.year))

    def _add_number(self, kind: Kind, value: str) -> None:
        if stand_in := self._invent(kind, value):
            digits = only_digits(value)
            self._numbers.setdefault(len(digits), {})[digits] = only_digits(stand_in)

    def _add_card(self, digits: str) -> None:
        self._add_number("card number", digits)
        stand_in = self._numbers.get(len(digits), {}).get(digits)
        if stand_in and digits[-4:] not in self._known:
            self._known.add(digits[-4:])
            self._add_literal(digits[-4:], _Literal("card ending", stand_in[-4:]))

    def _add_spellings(self, kind: Kind, value: str, stand_in: str) -> None:
        escaped = json.dumps(value)[1:-1]
        # JSON may stand within a JSON string.
        for spelling in (value, escaped, escaped.replace("\\", "\\\\")):
            self._add_literal(spelling, _Literal(kind, stand_in, value))
        if kind in _NAMES:
            if self._last_name:
                # As in the user name annlee.
                self._add_literal(self._last_name[0] + value, _Literal(kind, self._last_name[1] + stand_in))
            self._last_name = value, stand_in
        elif kind == "email":
            self._add_literal(quote(value, errors="replace"), _Literal(kind, quote(stand_in)))
        elif kind != "street address":
            self._add_literal(value.replace(" ", ""), _Literal(kind, stand_in.replace(" ", "")))

    def _add_literal(self, value: str, literal: _Literal) -> None:
        lowered = lower_in_place(value)
        token = _TOKEN.search(lowered)
        self._literals.setdefault(token[0] if token else "", {}).setdefault(lowered, literal)

    def replace(self, text: str) -> str:
        if not self._known:
            return text
        edits = [*self._edit_literals(text), *self._edit_numbers(text), *self._edit_dates(text)]
        pieces, done = [], 0
        # The longest wins where two begin together, as an email does over the name in it.
        for start, end, new in sorted(edits, key=lambda edit: (edit.start, -edit.end, edit.text)):
            if start >= done:
                pieces += [text[done:start], new]
                done = end
        return "".join([*pieces, text[done:]])

    def replace_in(self, value: Any) -> Any:
        """A copy of a JSON value, with the stand-ins in its keys, texts and numbers."""
        if isinstance(value, str):
            return self.replace(value)
        if isinstance(value, dict):
            return {self.replace(str(key)): self.replace_in(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.replace_in(item) for item in value]
        if type(value) is int and (new := self.replace(str(value))).isdigit():
            return int(new)
        return value

    def _edit_literals(self, text: str) -> Iterator[_Edit]:
        if not self._literals:
            return
        lowered = lower_in_place(text)
        plain = _ESCAPE.sub("  ", lowered) if "\\" in lowered else lowered
        doubtful: list[_Edit] = []
        name_edges: set[int] = set()
        # To search for each of a few tokens is quicker than to list those of the text.
        if len(self._literals) < _MANY_TOKENS:
            tokens = {token for token in self._literals if token in plain}
        else:
            tokens = self._literals.keys() & {"", *_TOKEN.findall(plain)}
        for token in tokens:
            for value, literal in self._literals[token].items():
                for start in _find_whole(value, plain):
                    end = start + len(value)
                    edit = _Edit(start, end, _match_case(text[start:end], literal))
                    if literal.kind in _NAMES:
                        name_edges.update((start - 1, end + 1))
                    if text[start:end] in self._guessed or _may_be_something_else(text, edit, literal):
                        doubtful += [edit] if literal.kind in _NAMES else []
                    else:
                        yield edit
        yield from (edit for edit in doubtful if edit.start in name_edges or edit.end in name_edges)

    def _edit_numbers(self, text: str) -> Iterator[_Edit]:
        for number in _LONG_NUMBER.finditer(text) if self._numbers else ():
            places = [at for at in range(*number.span()) if text[at] in string.digits]
            digits = only_digits(number[0])
            ends = (count for count, at in enumerate(places, 1) if not text[at + 1 : at + 2].isdigit())
            for end in ends:
                for length, known in self._numbers.items():
                    if length <= end and (stand_in := known.get(digits[end - length : end])):
                        start, stop = places[end - length], places[end - 1] + 1
                        yield _Edit(start, stop, _with_digits(text[start:stop], stand_in))

    def _edit_dates(self, text: str) -> Iterator[_Edit]:
        for year in _YEAR.finditer(text) if self._years else ():
            if year[0] in self._years:
                near = max(year.start() - LONGEST_DATE, 0), year.end() + LONGEST_DATE
                for match, day in read_dates(text, *near):
                    if day in self._dates and match.start("year") == year.start():
                        yield _Edit(*match.span(), write_date(self._dates[day], match))


def _identity(value: str) -> str:
    return re.sub(r"[ -]", "", value.lower())


def _find_whole(value: str, text: str) -> Iterator[int]:
    """Where the value stands, and is no part of a longer word or number."""
    start = text.find(value)
    while start >= 0:
        end = start + len(value)
        if not _joins(text[start - 1 : start], value[0]) and not _joins(text[end : end + 1], value[-1]):
            yield start
        start = text.find(value, end)


def _joins(neighbour: str, edge: str) -> bool:
    # Scripts without capitals put no spaces around a name.
    return (neighbour.isdigit() and edge.isdigit()) or (neighbour.islower() and edge.islower())


def _may_be_something_else(text: str, edit: _Edit, literal: _Literal) -> bool:
    written = text[edit.start : edit.end]
    if literal.kind in _NAMES:
        is_month = written.lower() in MONTHS and re.search(
            r"\d(?:\w\w of)? \D+\Z|\w \d", text[max(edit.start - 7, 0) : edit.end + 2]
        )
        is_word = written in _ORDINARY_WORDS
        # MIA is an airport, also in a run of a customer called Mia.
        is_code = written.isupper() and len(written) <= _LONGEST_CODE
        return bool(is_month) or (written != literal.value and (is_word or is_code))
    # A short number may also be a price, or a part of a date.
    return written.isdigit() and bool(
        _BEFORE_AN_AMOUNT.search(text, max(edit.start - 14, 0), edit.start)
        or _AFTER_AN_AMOUNT.match(text, edit.end)
    )


def _match_case(written: str, literal: _Literal) -> str:
    if literal.kind == "email" or (not written.isascii() and not written.islower()):
        return literal.stand_in
    if written.islower():
        return literal.stand_in.lower()
    if written.isupper():
        return literal.stand_in.upper()
    return literal.stand_in


def _with_digits(written: str, digits: str) -> str:
    remaining = iter(digits)
    return "".join(next(remaining) if character in string.digits else character for character in written)
