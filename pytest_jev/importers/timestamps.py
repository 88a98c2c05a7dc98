"""Times as logs write them, as whole nanoseconds: a float would lose the order of close events."""

import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any

_NUMBER = re.compile(r"[0-9]{1,20}(?:[.,][0-9]{1,30})?(?:[eE][-+]?[0-9]{1,2})?")
_WRITTEN = re.compile(
    r"(?:(?P<date>[0-9]{1,4}[-/.][0-9]{1,2}[-/.][0-9]{1,4}),?[T ]+)?"
    r"(?P<hour>[0-9]{1,2})(?P<rest>:[0-9]{2}(?::[0-9]{2}(?:[.,][0-9]+)?)?)\s*(?P<half>[AP]M)?\s*"
    r"(?:UTC|GMT|Z)?(?P<zone>[-+][0-9:]{2,5})?"
)
_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_MONTH_BY_NAME = re.compile(
    rf"(?:[A-Z]+, )?(?:(?P<day>[0-9]{{1,2}})[ -])?(?P<month>{'|'.join(_MONTHS)})[A-Z]*[ -]"
    r"(?:(?P<after>[0-9]{1,2}),? )?(?P<year>[0-9]{4})"
)
_EITHER_WAY = re.compile(r"\s*([0-9]{1,2}[-/][0-9]{1,2}[-/][0-9]{2,4})\b")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def nanoseconds(value: Any) -> int | None:
    """Of a date and time, or a count of seconds, milli-, micro- or nanoseconds. None if it is neither."""
    text = str(value).strip()
    if _NUMBER.fullmatch(text):
        number = Decimal(text.replace(",", "."))
        scale = next((10 ** (20 - digits) for digits in (11, 14, 17) if number < 10**digits), 1)
        count = int(number * scale)
    else:
        try:
            moment = datetime.fromisoformat(_spell_in_iso(text.upper()))
        except ValueError:
            return None
        count = (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1) * 1000
    if abs(count) < 2**63:
        return count
    return None


def ambiguous_date(value: Any) -> str | None:
    """The date of a time whose day and month could be either way round."""
    found = _EITHER_WAY.match(value) if isinstance(value, str) else None
    if not found:
        return None
    return found[1]


def _spell_in_iso(text: str) -> str:
    named = _MONTH_BY_NAME.match(text)
    if named:
        month = _MONTHS.index(named["month"]) + 1
        text = f"{named['year']}-{month}-{named['day'] or named['after']}{text[named.end() :]}"
    found = _WRITTEN.fullmatch(text)
    if not found:
        return text
    date = found["date"] or "1970-01-01"
    year, month, day = map(int, re.split(r"[-/.]", date))
    if year < 100:
        day, month, year = year, month, day + 2000 * (day < 100)
        day, month = (month, day) if month > 12 else (day, month)
    hour = int(found["hour"])
    if found["half"]:
        hour = hour % 12 + 12 * (found["half"] == "PM")
    return f"{year:04}-{month:02}-{day:02}T{hour:02}{found['rest']}{found['zone'] or ''}"
