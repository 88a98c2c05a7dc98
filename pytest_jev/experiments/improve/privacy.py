"""Which of the users' requests may be copied into a catalog, or sent to a writer."""

import re

from pytest_jev.redaction import REDACTED_KEY, fit_to_show

_LONGEST_REQUEST = 200
_STREET = "street|st|road|rd|avenue|ave|lane|ln|drive|dr|boulevard|blvd|way|court|ct|place|square|terrace"
# A harmless request that is passed over costs little, since a tool has others.
_PERSONAL = re.compile(
    "|".join(
        [
            # An account, order, phone or card number, a postcode or an IP address.
            r"\d(?:[ ().,/-]{0,2}\d){2}",
            r"(?i:#|\b(?:id|no|nr|number|order|account|ticket|invoice|user|customer)\b[ .:]{0,3})\d",
            # A code or user name: ZFA04Y, OPS-12, MSJUOP, ann_lee, or half of the postcode N1 9GU.
            r"(?=[A-Za-z0-9-]{5})(?:[A-Za-z]+-?\d|\d+[A-Za-z]+\d|\d+[A-Z]{2})",
            r"\b[A-Z]{6,}\b|\w_\w|\b\d[A-Z]{2}\b",
            # An email address or handle, a web address, or a path from the root or the home folder.
            r"@\w|://|\bwww\.|\w\.(?:com|org|net|io|edu|gov|co|dev|ai)\b",
            r"(?<![\w.])~?/[\w.-]+/|\\\w",
            # A street address, with its number first or last.
            rf"(?i:\b\d+\w?,? (?:\w+ ){{1,3}}(?:{_STREET})\b|\b\d+\w?,? (?:rue|via|calle)\b)",
            r"(?i:(?:stra(?:ß|ss)e|str\.|weg|platz|straat|gatan) \d)",
            REDACTED_KEY,
            r"(?i:[\[<]redacted)|\[\.\.\. \d+ more",
        ]
    )
)


def quotable(request: str) -> str | None:
    """The request on one line. None if it is long, or holds an id, an address or a secret."""
    line = " ".join(request.split())
    if not line or len(line) > _LONGEST_REQUEST or not line.isprintable():
        return None
    if _PERSONAL.search(line) or fit_to_show(line) != line:
        return None
    return line
