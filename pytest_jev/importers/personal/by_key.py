"""Finds the personal data that only its key gives away, as in `"dob": "1990-04-05"` or "my name is Ann".

It reads text and not parsed JSON, since results are also clipped JSON, Python's repr, XML or Markdown.
"""

import json
import re
import string
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache

from pytest_jev.importers.personal.birth_dates import LONGEST_DATE, read_dates
from pytest_jev.importers.personal.by_shape import Found, Kind, only_digits

_PEOPLE = (
    "customer|passenger|patient|guest|recipient|cardholder|holder|traveler|traveller|applicant|employee"
    "|beneficiary|payee|attendee|caller|sender|person|contact|client|member|author|owner|requester"
    "|assignee|reporter|buyer|student|subscriber"
)
# A word that each of the keys below contains, and then what ties a key to its value.
_KEY_END = re.compile(
    rf"(?:name|addr|street|line|zip|post|dob|birth|born|phone|mobile|tel|cell|fax|last|ending|ends|ssn"
    r"|card.?n|cc.?n|id.number|security.n|insurance.n|passport|licen|national|tax|iban|sort|account|routing"
    r"|given|family|user|login|ship|bill"
    rf"|{_PEOPLE})"
    r"[a-z0-9_-]{0,14}+(?: (?:code|number|date|digits|name|id|[12]))?"
    r"""(?P<tie>\\*+["']?\**+ ?[:=]\**+[ ]*+|>|[ ](?:is|are|on|in|with):?[ ]+|[ ](?=[*#0-9]))"""
)
_KEY_CHARACTERS = string.ascii_letters + string.digits + "_- "
_LONGEST_KEY = 40
_LOWER_CASE = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_WORD_BREAK = re.compile(r"[ _-]+|(?<=[a-z])(?=[A-Z0-9])")
# By meaning, how a key ends when it is written in snake_case.
_KEYS = {
    "first name": r"(?:first|given|middle|fore|preferred)_?name|fname|^given",
    "last name": r"(?:last|family|sur|maiden)_?name|lname|^family",
    "full name": rf"(?:full|legal|real|my|his|her|billing|shipping|{_PEOPLE})_?names?",
    "user id": r"(?:user|customer|passenger|patient|guest|employee|member)_?id|username|login",
    "person": rf"(?:{_PEOPLE})s?",
    "name": r"^name|(?:display|user)_name",
    "street": r"street(?:_?(?:address|name))?(?:_?[12])?|addr(?:ess)?_?(?:line)?_?[123]",
    "address": r"addr(?:ess)?|^line(?:_?[12])?|(?:ship|bill)_?to",
    "postal code": r"zip|zip_?code|post(?:al)?_?code",
    "birth date": r"dob|birth_?(?:date|day)?|born",
    "phone number": r"(?:(?:tele|cell_?)?phone|mobile|tel|cell|fax)(?:_?(?:number|num|no))?",
    "card ending": r"last_?(?:4|four)(?:_digits)?|ending|ends",
    "card number": r"(?:card|cc)_?number",
    "bank number": r"iban|sort_?code|bank_?account|(?:account|routing)_?(?:number|num|no)",
    "national id": r"ssn|(?:social_security|insurance|id)_number|passport(?:_?(?:number|no|id))?"
    r"|(?:national|tax)_id|drivers?(?:_s)?_licen[sc]e(?:_number)?",
}
# FHIR's keys have other meanings too, so each counts only near another.
_ONLY_NEAR = {"given": "family", "family": "given", "line": "postalcode"}
_VALUE = re.compile(
    r"""\[?(?P<quote>\\*["'])(?P<quoted>[^\n]{1,200}?)(?:(?P=quote)(?![a-z])|\[\.\.\. )"""
    r"""|[*`]*+(?P<bare>(?:[^\n"<|*`\\;{}\[\]]|\\u[0-9a-f]{4}){1,200})"""
)
_NEXT_IN_LIST = re.compile(r", ?")
_LINE_BREAK = re.compile(r"\\+[nr]")
_WORD = r"[^\W\d_]+(?:'[^\W\d_]+)?"
_WHOLE_NAME = re.compile(rf"{_WORD}(?:(?:[ -]|[.,] ?){_WORD}){{0,5}}\.?")
_NAME_IN_PROSE = re.compile(rf"{_WORD}(?:[ -]{_WORD}){{0,3}}(?![\w(=]|\.\w)")
# Titles, parts of names that are common words, and what stands where a name is missing.
_NO_NAMES = frozenset(
    re.findall(
        r"\S+",
        "author owner "
        "mr mrs ms miss dr prof jr sr ii iii de la le da di du del van von der den bin al el of the and for "
        "my none null nil true false unknown anonymous redacted string str text optional required first "
        "last full given family name test user admin customer guest passenger example sample your not "
        "provided support team service agent assistant bot system account default inc llc ltd corp company",
    )
)
_PERSON_ABOVE = re.compile(
    rf"{_PEOPLE}|user|profile|(?:shipping|billing)_?(?:addr|details)|(?:ship|bill)_?to", re.I
)
# As in ann_lee_38 or ann.lee. An id of the kind cus_abc_12 holds no name.
_NAMES_IN_ID = re.compile(
    r"(?!(?:usr|cus|cust|acc|acct|mem|emp|org|uid|svc)[._])([a-z]{3,})[._]([a-z]{2,})(?:[._]?\d+)?(?![\w@(-])"
)
_NAME_AND_EMAIL = re.compile(rf"({_WORD}(?: {_WORD}){{1,2}})\\?\"? \Z")
_EMAIL_IN_BRACKETS = re.compile(r"<([\w.+-]{1,64})@")
_SHORT_DATE = re.compile(r"\d\d?[-/.]\d\d?[-/.]\d\d(?!\d)")
_PERSON_BESIDE = re.compile(r"(?:e-?mail|phone|dob|birth|passport|ssn)\w{0,12}[\\\"'*]{0,5} ?[:=>]")
_NEARBY = 200
STREET_WORDS = frozenset(
    re.findall(
        r"\S+",
        "street st road rd avenue ave lane ln drive dr boulevard blvd way court ct place pl square terrace "
        "close parkway highway circle suite ste apt apartment unit flat floor building room po box rue via "
        "calle avenida strasse straße weg platz",
    )
)
_NUMBERED_STREET = re.compile(rf"\d+\w? .+ (?:{'|'.join(sorted(STREET_WORDS))})\.?", re.IGNORECASE)
_POSTAL_CODE = re.compile(
    r"\d{4,6}(?:-\d{3,4})?(?!\d)|[A-Z]{1,2}\d[A-Z\d]? ?\d[A-Z]{2}|[A-Z]\d[A-Z] ?\d[A-Z]\d"
)
_NUMBERS: dict[Kind, re.Pattern[str]] = {
    "postal code": _POSTAL_CODE,
    "phone number": re.compile(r"\+?\(?\d(?:[ ()./-]{0,2}\d){6,14}(?!\d)"),
    "card ending": re.compile(r"\d{4}(?![\w/-]|[.,]\d)"),
    "card number": re.compile(r"\d(?:[ -]?\d){11,18}(?!\d)"),
    "bank number": re.compile(r"[A-Z]{0,4}-?\d(?:[ -]?\d|[A-Z]){5,32}(?!\w)"),
    "national id": re.compile(r"[A-Z]{0,5}-?\d(?:[ .-]?\d|[A-Z]){5,20}(?!\w)"),
}
_ABOUT_CARDS = re.compile(r"card|visa|amex|account|discover|ssn")
_ID_ENDING = re.compile(r"_[0-9]{1,8}([0-9]{4})(?![0-9])")
_MASKED_CARD = re.compile(r"(?:\*\*\*\*|••••|xxxx)[ -]?(\d{4})(?![\w-])")


def lower_in_place(text: str) -> str:
    """A few capitals become two letters, which would shift every place after them."""
    lowered = text.lower()
    return lowered if len(lowered) == len(text) else text.translate(_LOWER_CASE)


def find_by_key(text: str, lowered: str) -> Iterator[Found]:
    id_endings: set[str] | None = None
    for key in _KEY_END.finditer(lowered):
        near = text[max(key.start("tie") - _LONGEST_KEY, 0) : key.start("tie")]
        before = near.rstrip(_KEY_CHARACTERS)
        # The letter of an escaped line break is no part of the key.
        name = near[len(before) + before.endswith("\\") :]
        meaning = classify_key(name)
        other = _ONLY_NEAR.get(name.strip("- ").lower(), "")
        if meaning and other in lowered[max(key.start() - _NEARBY, 0) : key.end() + _NEARBY]:
            found = _find_values(meaning, key, text)
            if key[0].startswith("end"):
                # "The gift card ending in 6644" may speak of an id, which must still end so.
                id_endings = set(_ID_ENDING.findall(text)) if id_endings is None else id_endings
                found = (each for each in found if each.value not in id_endings)
            yield from found
    for match in _MASKED_CARD.finditer(lowered):
        yield Found(match.start(1), "card ending", match[1])
    yield from _find_names_of_emails(text)


def _find_names_of_emails(text: str) -> Iterator[Found]:
    """As in `Ann Lee <alee@mail.test>`. The name is a person's if the address is made from it."""
    for email in _EMAIL_IN_BRACKETS.finditer(text):
        name = _NAME_AND_EMAIL.search(text, max(email.start() - _LONGEST_KEY, 0), email.start())
        words = [word for word in name[1].split() if word[0].isupper()] if name else []
        is_a_name = len(words) > 1 and _NO_NAMES.isdisjoint(map(str.lower, words))
        if is_a_name and any(word.lower() in email[1].lower() for word in words):
            yield Found(email.start() - 2, "first name", words[-2])
            yield Found(email.start() - 1, "last name", words[-1])


@lru_cache(maxsize=4096)
def classify_key(key: str) -> str | None:
    snake = _WORD_BREAK.sub("_", key.strip("_- ")).lower()
    return next((meaning for meaning, end in _KEYS.items() if re.search(rf"(?:^|_)(?:{end})$", snake)), None)


def _find_values(meaning: str, key: re.Match[str], text: str) -> Iterator[Found]:
    value = _VALUE.match(text, key.end())
    is_list = text.startswith("[", key.end())
    while value:
        is_quoted = bool(value["quoted"]) or key["tie"] == ">"
        written = _unescape(value["quoted"] or value["bare"]).strip()
        for kind, part in _read_value(meaning, written, is_quoted, key):
            yield Found(value.start(), kind, part)
        comma = _NEXT_IN_LIST.match(text, value.end()) if is_list and value["quoted"] else None
        value = _VALUE.match(text, comma.end()) if comma else None


def _unescape(value: str) -> str:
    value = _LINE_BREAK.sub(", ", value)
    if "\\u" in value:
        with suppress(ValueError):
            return str(json.loads('"' + re.sub(r"\\+u", r"\\u", value) + '"'))
    return value


def _read_value(meaning: str, value: str, is_quoted: bool, key: re.Match[str]) -> Iterator[tuple[Kind, str]]:
    if meaning.endswith("name") or meaning == "person":
        yield from _read_name(meaning, value, is_quoted, key)
    elif meaning == "user id":
        names = _NAMES_IN_ID.match(value)
        # In code, `user_id = current_user` is a variable.
        if names and (is_quoted or names[0][-1].isdigit()) and _NO_NAMES.isdisjoint(names.groups()):
            yield "user name", " ".join(names.groups()).title()
    elif meaning in ("street", "address"):
        yield from _read_address(value, is_sure=meaning == "street" and is_quoted, is_quoted=is_quoted)
    elif meaning == "birth date":
        value = value.removeprefix("datetime.").removeprefix("date(")
        dates = read_dates(value, 0, LONGEST_DATE)
        if dates and dates[0][0].start() <= len("the "):
            yield "birth date", dates[0][0][0]
        elif short := _SHORT_DATE.match(value):
            yield "birth date", short[0]
    else:
        kind = next(kind for kind in _NUMBERS if kind == meaning)
        number = _NUMBERS[kind].match(value.lstrip("#"))
        # A year may end in 2024 too.
        is_vague = key[0].startswith("end") and not _ABOUT_CARDS.search(
            key.string, max(key.start() - _LONGEST_KEY * 2, 0), key.start()
        )
        if number and not is_vague and not re.match(r"1?8([03-8])\1\d{7}$", only_digits(number[0])):
            yield kind, number[0]


def _read_name(meaning: str, value: str, is_quoted: bool, key: re.Match[str]) -> Iterator[tuple[Kind, str]]:
    name = _WHOLE_NAME.fullmatch(value) if is_quoted else _NAME_IN_PROSE.match(value)
    if not name or (meaning == "person" and not is_quoted):
        return
    words = re.findall(_WORD, name[0])
    is_part = meaning in ("first name", "last name")
    if not is_quoted:
        # In a sentence, the name ends where the capitals do.
        words = words[: next((at for at, word in enumerate(words) if word.islower()), len(words))]
    elif not is_part and meaning != "full name" and name[0].islower():
        return
    if meaning == "person" and len(words) < 2:
        return
    if meaning == "name" and not (words and _describes_a_person(key, has_two_words=len(words) > 1)):
        return
    words = [word for word in words if len(word) > 1 and word.lower() not in _NO_NAMES]
    for place, word in enumerate(words):
        is_first = meaning == "first name" or (not is_part and place == 0)
        yield "first name" if is_first else "last name", word


def _describes_a_person(key: re.Match[str], *, has_two_words: bool) -> bool:
    """Whether a bare `name` stands under a key such as `customer`, or beside one such as `email`."""
    text, start = key.string, max(key.start() - _NEARBY, 0)
    opening = text.rfind("{", start, key.start())
    closing = text.find("}", key.end(), key.end() + _NEARBY)
    above = text[max(opening - _LONGEST_KEY, 0) : opening] if opening >= 0 else ""
    if _PERSON_ABOVE.search(re.split(r"[,{}\n]", above)[-1]):
        return True
    if above.strip("\\\"': ").endswith("shipping") and "address" in text[start : key.end() + _NEARBY]:
        return True
    end = closing if closing >= 0 else key.end() + _NEARBY
    return has_two_words and bool(_PERSON_BESIDE.search(text, max(opening, start), end))


def _read_address(value: str, *, is_sure: bool, is_quoted: bool) -> Iterator[tuple[Kind, str]]:
    """The street, the flat and the postal code. The city stays, since requests turn on it."""
    parts = re.split(r", ?", value)
    # A person's or a house's name may stand before the street.
    is_sure = is_sure or (is_quoted and any(map(_NUMBERED_STREET.fullmatch, parts[1:2])))
    for place, part in enumerate(parts):
        if not is_quoted:
            part = _address_in_prose(part)
        words = re.findall(_WORD, part.lower())
        has_number = bool(re.search(r"(?:^|[ #])\d{1,6}[A-Za-z]?(?: |$)", part))
        is_street = bool(words) and has_number and (place == 0 or not STREET_WORDS.isdisjoint(words))
        if is_street or (place == 0 and is_sure and not _NO_NAMES.issuperset(words)):
            yield "street address", part
        elif place == 0:
            return
        elif code := _POSTAL_CODE.search(part):
            yield "postal code", code[0]


def _address_in_prose(text: str) -> str:
    """In a sentence, an address ends at the first word in lower case, or at a full stop."""
    words = []
    for word in text.split(" "):
        if word.isalpha() and word.islower():
            break
        words.append(word.rstrip(".?!)"))
        if words[-1] != word:
            break
    return " ".join(words)
