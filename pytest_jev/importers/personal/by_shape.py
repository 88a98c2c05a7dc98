"""Finds the personal data that its shape gives away, wherever it stands."""

import ipaddress
import re
from collections.abc import Iterator
from functools import lru_cache
from importlib import import_module
from typing import Literal, NamedTuple

Kind = Literal[
    "first name",
    "last name",
    # A first and a last name, guessed from an id.
    "user name",
    "email",
    "phone number",
    "street address",
    "postal code",
    "birth date",
    "card number",
    "card ending",
    "bank number",
    "national id",
    "IP address",
]


class Found(NamedTuple):
    start: int
    kind: Kind
    value: str


_NOT_DIGITS = re.compile("[^0-9]+")
_DOMAIN = re.compile(r"@(?:[^\W_][\w-]{0,62}+\.){1,8}[^\W\d_]{2,24}(?![\w(])")
_MAILBOX = re.compile(r"(?:\\[nrt]|\\u[0-9a-f]{4}|%[23][0-9A-F])?([^\W_][\w.+'-]*)\Z")
_LONGEST_MAILBOX = 64
# A company's mailbox is nobody's own, and often stands in the agent's instructions.
_ROLE = re.compile(
    r"(?:do[-_]?not|no)[-_]?reply|support|help(?:desk)?|info|sales|billing|contact|hello|admin|security"
    r"|privacy|legal|service|team|git|root|user|you|name|email|example|test",
    re.IGNORECASE,
)
_FILE_TYPES = ("png", "jpg", "jpeg", "gif", "svg", "webp", "js", "ts", "css", "json", "service", "txt", "py")

# Each pattern begins with a character and only then looks behind it, which is several times faster.
_ALONE = r"(?:(?<![\w.,+/-].)|(?<=\\[nrt].)|(?<=\D,.))"
_END = r"(?![\w-]|[.,:]\d)"
_MANY_DIGITS = re.compile(r"[0-9](?:[ ()./-]{0,2}[0-9]){8,}")
_PHONE = re.compile(
    rf"\+{_ALONE}[1-9](?:[ ().-]{{0,2}}[0-9]){{7,14}}{_END}"
    rf"|(?:\({_ALONE}[2-9][0-9]{{2}}\) ?|[2-9](?:{_ALONE}|(?<=\b1[.-].))[0-9]{{2}}[.-])"
    rf"[0-9]{{3}}[ .-][0-9]{{4}}{_END}"
    rf"|[2-9]{_ALONE}(?<![0-9] .)[0-9]{{2}} [0-9]{{3}} [0-9]{{4}}{_END}(?! [0-9])"
    rf"|0{_ALONE}(?<![0-9] .)[1-9][0-9]{{0,3}}\)?(?:[ ./-][0-9]{{2,8}}){{1,4}}{_END}"
)
# Where a number without a country code is tried.
_REGIONS = ("GB", "FR", "DE", "AU", "NL", "IN", "JP")
_NATIONAL_DIGITS = range(10, 13)
_CARD = re.compile(
    rf"[2-6]{_ALONE}[0-9]{{3}}([ -]?)(?:[0-9]{{4}}\1[0-9]{{4}}\1[0-9]{{4}}|[0-9]{{6}}\1[0-9]{{4,5}}){_END}"
)
_CARD_BRAND = re.compile(r"(?:4\d|5[0-8]|2[2-7]|35|6\d)\d{14}|3[47]\d{13}|3[068]\d{12}")
_IBAN = re.compile(rf"[A-Z]{_ALONE}[A-Z][0-9]{{2}}(?: ?[A-Z0-9]{{4}}){{2,7}}(?: ?[A-Z0-9]{{1,3}})?(?!\w)")
# By the module of python-stdnum that checks it.
_NATIONAL_IDS = {
    "us.ssn": r"\d{3}-\d\d-\d{4}",
    "us.itin": r"9\d\d-\d\d-\d{4}",
    "ca.sin": r"\d{3}-\d{3}-\d{3}",
    "br.cpf": r"\d{3}\.\d{3}\.\d{3}-\d\d",
    "in_.aadhaar": r"\d{4} \d{4} \d{4}",
    "fr.nir": r"[12] \d\d \d\d \d[\dAB] \d{3} \d{3} \d\d",
    "se.personnummer": r"(?:\d\d)?\d{6}-\d{4}",
    "cn.ric": r"\d{17}[\dX]",
    "es.dni": r"\d{8}-?[A-Z]",
    "es.nie": r"[XYZ]-?\d{7}-?[A-Z]",
    "it.codicefiscale": r"[A-Z]{6}\d\d[A-Z]\d\d[A-Z]\d{3}[A-Z]",
}
# The British National Insurance number has no check digit.
_NINO = r"[A-CEGHJ-PR-TW-Z]{2} ?\d\d ?\d\d ?\d\d ?[A-D]"
_NATIONAL_ID = re.compile(
    rf"(?:(?<![\w.+/-])|(?<=\\[nrt]))(?:{'|'.join([*_NATIONAL_IDS.values(), _NINO])}){_END}(?! \d{{4}})",
    re.ASCII,
)
_DIGITS_AND_A_LETTER = re.compile(r"[0-9][0-9](?:[0-9]-?| )?[A-Z](?!\w)")
# How far the letters of an IBAN or an id may stand from its digits.
_MARGIN = 34
_IPV4 = re.compile(rf"[0-9]{_ALONE}[0-9]{{0,2}}(?:\.[0-9]{{1,3}}){{3}}(?![\w-]|\.\d)")
_IPV4_IN_URL = re.compile(r"://([0-9]{1,3}(?:\.[0-9]{1,3}){3})(?![\w-]|\.\w)")
_IPV6 = re.compile(r"[23](?<![\w:].)[0-9a-fA-F]{3}(?::[0-9a-fA-F]{0,4}){2,7}(?![\w:])")
# A version or the number of a section may have four parts too.
_VERSION = re.compile(r"(?i:version\W{0,6}|[=<>~]=|section |§ ?)\Z")


def find_by_shape(text: str) -> Iterator[Found]:
    if "@" in text or "%40" in text:
        yield from _find_emails(text.replace("%40", "@"))
    for start, end in _find_stretches_with_numbers(text):
        yield from _find_long_numbers(text, start, end)
    yield from _find_ip_addresses(text)


def _find_stretches_with_numbers(text: str) -> list[tuple[int, int]]:
    """The parts that may hold a long number. The exact patterns are too slow for a whole log."""
    signs = (match.span() for sign in (_MANY_DIGITS, _DIGITS_AND_A_LETTER) for match in sign.finditer(text))
    stretches: list[tuple[int, int]] = []
    for start, end in sorted(signs):
        if stretches and start - _MARGIN <= stretches[-1][1]:
            stretches[-1] = stretches[-1][0], max(stretches[-1][1], end + _MARGIN)
        else:
            stretches.append((max(start - _MARGIN, 0), end + _MARGIN))
    return stretches


def _find_emails(text: str) -> Iterator[Found]:
    for domain in _DOMAIN.finditer(text):
        at = domain.start()
        mailbox = _MAILBOX.search(text, max(at - _LONGEST_MAILBOX, 0), at)
        if not mailbox or text[mailbox.start(1) - 1 : mailbox.start(1)] == "\\":
            continue
        name = mailbox[1]
        if not name.isascii() and name[-1].isascii():
            # Chinese and Japanese put no space before an address.
            name = re.split(r"[\u3000-\U0010ffff]", name)[-1]
        if not _ROLE.fullmatch(name) and domain[0].rpartition(".")[2].lower() not in _FILE_TYPES:
            yield Found(at - len(name), "email", name + domain[0])


def _find_long_numbers(text: str, start: int, end: int) -> Iterator[Found]:
    for match in _NATIONAL_ID.finditer(text, start, end):
        if national_id_checker(match[0]) or re.fullmatch(_NINO, match[0]):
            yield Found(match.start(), "national id", match[0])
    for match in _PHONE.finditer(text, start, end):
        if _is_phone_number(match[0]):
            yield Found(match.start(), "phone number", match[0])
    for match in _CARD.finditer(text, start, end):
        digits = only_digits(match[0])
        if _CARD_BRAND.fullmatch(digits) and passes_check("luhn", digits):
            yield Found(match.start(), "card number", match[0])
    for match in _IBAN.finditer(text, start, end):
        # The last group may be the next word, such as a currency.
        for candidate in (match[0], match[0].rpartition(" ")[0]):
            if passes_check("iban", candidate):
                yield Found(match.start(), "bank number", candidate)
                break


@lru_cache(maxsize=4096)
def _is_phone_number(written: str) -> bool:
    # Loaded only for a log that may hold a phone number.
    import phonenumbers

    is_national = written.startswith("0")
    if is_national and len(only_digits(written)) not in _NATIONAL_DIGITS:
        return False
    for region in _REGIONS if is_national else ("US",):
        try:
            number = phonenumbers.parse(written, region)
        except phonenumbers.NumberParseException:
            continue
        if phonenumbers.number_type(number) == phonenumbers.PhoneNumberType.TOLL_FREE:
            return False
        # Only the shape of a national number is weak evidence, so only it must also be in use.
        if phonenumbers.is_valid_number(number) if is_national else phonenumbers.is_possible_number(number):
            return True
    return False


def _find_ip_addresses(text: str) -> Iterator[Found]:
    for pattern, group in ((_IPV4, 0), (_IPV4_IN_URL, 1), (_IPV6, 0)):
        for match in pattern.finditer(text):
            start, written = match.start(group), match[group]
            if _is_public_address(written) and not _VERSION.search(text, max(start - 14, 0), start):
                yield Found(start, "IP address", written)


def _is_public_address(written: str) -> bool:
    try:
        address = ipaddress.ip_address(written)
    except ValueError:
        return False
    # With four single digits it is a version, an example or a public name server.
    return address.is_global and not address.is_multicast and len(written) > len("8.8.8.8")


def national_id_checker(written: str) -> str | None:
    """The name of the first check that this passes as a national id."""
    fitting = (name for name, pattern in _NATIONAL_IDS.items() if re.fullmatch(pattern, written))
    return next((name for name in fitting if passes_check(name, written)), None)


def passes_check(checker: str, written: str) -> bool:
    return bool(import_module(f"stdnum.{checker}").is_valid(written))


def only_digits(text: str) -> str:
    return _NOT_DIGITS.sub("", text)
