"""Invents a stand-in of the same shape as a personal value, from a random source that the caller seeds.

The names are a fixed list of our own. A library's list changes between its releases, and each change
would rewrite the imported cases and make their recordings stale.
"""

import re
import string
from collections.abc import Callable
from random import Random

from pytest_jev.importers.personal.by_key import STREET_WORDS
from pytest_jev.importers.personal.by_shape import Kind, national_id_checker, only_digits, passes_check

_FIRST_NAMES = re.findall(
    r"\S+",
    "Adela Alwin Amara Anselm Beatrix Bertil Calista Casimir Corwin Dalia Darius Delphine Edda Elio Emeric "
    "Fabiola Farid Fenna Gaspar Greta Halima Henrik Ilse Imran Ines Jarek Jolanda Kaito Keziah Leander "
    "Liesel Lorcan Maren Matteo Mirela Nadia Nevin Odile Orson Paloma Petra Quentin Radka Renzo Sabine "
    "Selim Tamsin Teodor Ulla Valko Verena Wendell Xenia Yara Yorick Zelda Zoran",
)
_LAST_NAMES = re.findall(
    r"\S+",
    "Abara Aldous Bakker Belmonte Brandt Calloway Castell Dorsey Dunmore Eklund Ellery Falk Ferreira Galvan "
    "Gorski Halloran Hartig Ibarra Iwata Jansen Jovic Kessler Kovac Lindqvist Lomax Marchetti Molnar Nakano "
    "Norberg Okafor Orsini Pavlik Prescott Quiroga Rahimi Renner Salcedo Sorensen Tamura Thorne Ulrich "
    "Urbano Varga Vickers Wexler Whitlock Yilmaz Yoon Zamora Zeller",
)
_RESERVED_DOMAINS = ("example.com", "example.org", "example.net")
# The ranges that are set aside for documents.
_NETWORKS = ("192.0.2", "198.51.100", "203.0.113")
# The country and the area stay.
LOCAL_DIGITS = 7
# After this many tries a run has used up the plain stand-ins.
_CROWDED = 8
_MOST_TRIES_AT_A_CHECK = 2000


def invent(kind: Kind, value: str, random: Random, attempt: int) -> str:
    if kind in ("first name", "last name"):
        return _invent_name(_FIRST_NAMES if kind == "first name" else _LAST_NAMES, random, attempt)
    if kind == "email":
        return _invent_email(value, random, attempt)
    if kind == "street address":
        return _invent_words(value, random, attempt, keep=STREET_WORDS)
    if kind == "birth date":
        # Its year has two digits, and it is not known which of the others is the month.
        return re.sub(r"\d+(?=\D)", lambda part: f"{random.randint(1, 12):0{len(part[0])}}", value)
    if kind == "IP address":
        return _invent_ip_address(value, random, attempt)
    if kind == "card number":
        return _until(lambda: _scramble(value, random, 1), lambda new: passes_check("luhn", only_digits(new)))
    if kind == "bank number" and passes_check("iban", value):
        return _invent_iban(value, random)
    if kind == "national id" and (checker := national_id_checker(value)):
        return _until(lambda: _scramble(value, random), lambda new: passes_check(checker, new))
    return _scramble(value, random)


def _invent_name(names: list[str], random: Random, attempt: int) -> str:
    return random.choice(names) + "".join(random.choice(names).lower() for _ in range(attempt // _CROWDED))


def _invent_email(value: str, random: Random, attempt: int) -> str:
    mailbox, _, domain = value.lower().rpartition("@")
    if domain not in _RESERVED_DOMAINS:
        domain = random.choice(_RESERVED_DOMAINS)
    return f"{_invent_words(mailbox, random, attempt).lower()}@{domain}"


def _invent_words(value: str, random: Random, attempt: int, keep: frozenset[str] = frozenset()) -> str:
    def replace(word: re.Match[str]) -> str:
        if word[0].isdigit():
            return _scramble(word[0], random)
        is_kept = word[0].lower() in keep or (keep and len(word[0]) <= 2)
        return word[0] if is_kept and attempt < _CROWDED else _invent_name(_LAST_NAMES, random, attempt)

    return re.sub(r"[0-9]+|[^\W\d_]+", replace, value)


def _invent_ip_address(value: str, random: Random, attempt: int) -> str:
    if ":" in value:
        return f"2001:db8:{random.randrange(65536):x}::{random.randrange(1, 65536):x}"
    network = random.choice(_NETWORKS) if attempt < _CROWDED else f"198.18.{random.randrange(256)}"
    return f"{network}.{random.randrange(1, 255)}"


def _invent_iban(value: str, random: Random) -> str:
    from stdnum.iso7064 import mod_97_10

    new = _scramble(value, random, len("GB82"))
    check = mod_97_10.calc_check_digits(new[4:].replace(" ", "") + new[:2])
    return f"{new[:2]}{check}{new[4:]}"


def _scramble(value: str, random: Random, kept: int = 0) -> str:
    """Other digits and capitals in the same places. A number gets no leading zero, so JSON stays valid."""
    characters = list(value)
    for place in range(kept, len(value)):
        if value[place] in string.digits:
            characters[place] = random.choice(string.digits if place else "123456789")
        elif value[place] in string.ascii_uppercase:
            characters[place] = random.choice(string.ascii_uppercase)
    return "".join(characters)


def _until(make: Callable[[], str], is_valid: Callable[[str], bool]) -> str:
    """The first with a right check digit, since a model may refuse to act on a wrong one."""
    tries = (make() for _ in range(_MOST_TRIES_AT_A_CHECK))
    return next(filter(is_valid, tries), None) or make()
