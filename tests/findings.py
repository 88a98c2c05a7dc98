"""Lets a test ask for a finding by its code, so that its wording is checked in one place only."""

import re
from string import Formatter

from pytest_jev.base.findings import WORDING


def found(output, code):
    """The values of the first finding with this code in the output, or None. It is truthy if there is one."""
    pattern, seen = "", set()
    # A value that opens the words would otherwise take in their severity.
    output = re.sub(r"^(note|warning): ", "", output, flags=re.MULTILINE)
    for text, name, _, _ in Formatter().parse(WORDING[code][1]):
        pattern += re.escape(text)
        if name:
            pattern += ".*?" if name in seen else f"(?P<{name}>.*?)"
            seen.add(name)
    match = re.search(f"{pattern}$", output, re.MULTILINE) or re.search(pattern, output)
    return match and {"code": code, **match.groupdict()}
