"""Reads a date in its usual spellings, and writes another one in the same spelling."""

import re
from contextlib import suppress
from datetime import date

MONTHS = re.findall(
    r"\S+", "january february march april may june july august september october november december"
)
_MONTH = "|".join(f"{name[:3]}(?:{name[3:]})?" for name in MONTHS) + "|sept"
_YEAR = r"(?P<year>(?:19|20)\d\d)"
_DAY = r"(?P<day>\d\d?)(?P<ordinal>st|nd|rd|th)?"
_SPELLINGS = tuple(
    re.compile(rf"(?<!\d){spelling}(?!\d)", re.ASCII | re.IGNORECASE)
    for spelling in (
        rf"{_YEAR}[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
        rf"(?P<month>\d\d?)[-/](?P<day>\d\d?)[-/]{_YEAR}",
        rf"(?P<day>\d\d?)[-/.](?P<month>\d\d?)[-/.]{_YEAR}",
        rf"(?P<month>{_MONTH})\.? (?:the )?{_DAY},? (?:of )?{_YEAR}",
        rf"{_DAY}(?: of)?[ -](?P<month>{_MONTH})\.?,?[ -]{_YEAR}",
        rf"{_YEAR}(?P<month>\d\d)(?P<day>\d\d)",
        rf"{_YEAR}, (?P<month>\d\d?), (?P<day>\d\d?)",
    )
)
LONGEST_DATE = len("the 22nd of September, 1990")


def read_dates(text: str, start: int = 0, end: int | None = None) -> list[tuple[re.Match[str], date]]:
    """Each date in this part of the text, in order. 04/05/1990 is read both ways."""
    dates = []
    for spelling in _SPELLINGS:
        for match in spelling.finditer(text, start, len(text) if end is None else end):
            with suppress(ValueError):
                day = date(int(match["year"]), _month_number(match["month"]), int(match["day"]))
                dates.append((match, day))
    return sorted(dates, key=lambda each: each[0].start())


def _month_number(month: str) -> int:
    if month.isdigit():
        return int(month)
    return [name[:3] for name in MONTHS].index(month[:3].lower()) + 1


def write_date(day: date, like: re.Match[str]) -> str:
    """The day, spelled as the matched date is. The year is left as it stands."""
    month = like["month"]
    if month.isdigit():
        width = min(len(month), len(like["day"]))
        parts = {"month": f"{day.month:0{width}}", "day": f"{day.day:0{width}}"}
    else:
        name = MONTHS[day.month - 1].title()
        parts = {"month": name if month.lower() in MONTHS else name[:3], "day": str(day.day)}
    if like.groupdict().get("ordinal"):
        parts["ordinal"] = {1: "st", 2: "nd", 3: "rd", 21: "st", 22: "nd", 23: "rd"}.get(day.day, "th")
    text = like[0]
    for part in sorted(parts, key=like.start, reverse=True):
        text = text[: like.start(part) - like.start()] + parts[part] + text[like.end(part) - like.start() :]
    return text
