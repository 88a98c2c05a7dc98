import re


def parse_duration(text):
    """The seconds in a text such as "1h30m" or "45s".

    The units are h, m and s, in that order, each at most once and after a whole number.
    Anything else, the empty text included, raises ValueError.
    """
    found = re.fullmatch(r"(?:(\d+)h)?(?:(\d+)m)?(?:(\d+)s)?", text)
    if not text or not found:
        raise ValueError(f"not a duration: {text!r}")
    hours, minutes, seconds = (int(part or 0) for part in found.groups())
    return hours * 3600 + minutes * 60 + seconds
