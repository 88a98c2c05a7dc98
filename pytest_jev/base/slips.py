"""Names the slips of typing and pasting that a parser reports only as a stray character."""

import re

_ENDS_IN_COMMA = re.compile(r",\s*\Z")
_NEARBY = 200
_IN_ANY_FORMAT = [
    (re.compile(r"\A\s*```"), "remove the ``` lines of the Markdown fence"),
    (re.compile("\xa0"), "replace its no-break spaces with plain ones"),
    (re.compile(r"\r."), "save it with LF or CRLF line ends"),
    (re.compile(r"(?:\A|[:=,\[{])\s*[“”‘’]"), "replace its curly quotes with straight ones"),
]
_GLUED_KEY = re.compile(r"[ -]*(\w+:)[^\s/]")
_TAB_INDENT = re.compile(r" *\t")


def slip_at(text: str, line: int | None) -> str | None:
    """The remedy for what this line, from 1, shows of a usual slip."""
    here = _line(text, line)
    return next((remedy for slip, remedy in _IN_ANY_FORMAT if slip.search(here)), None)


def yaml_remedy(text: str, line: int | None) -> str:
    if _TAB_INDENT.match(_line(text, line)):
        return "indent with spaces, not tabs"
    # A key without a plain space after its colon is only noticed on the next line.
    above = line and line - 1
    glued = _GLUED_KEY.match(_line(text, above))
    if glued:
        return f"put a space after `{glued[1]}` on line {above}"
    return (
        slip_at(text, line)
        or slip_at(text, above)
        or "check the indentation, and put text that holds ': ' or a symbol in quotes"
    )


def json_remedy(text: str, position: int) -> str:
    rest = text[position : position + _NEARBY]
    if rest.startswith(("//", "/*", "#")):
        return "remove the comment"
    if re.match(r",\s*[]}]", rest) or (
        rest.startswith(("]", "}")) and _ENDS_IN_COMMA.search(text[max(position - _NEARBY, 0) : position])
    ):
        return "remove the comma after the last entry"
    if not text[-_NEARBY:].rstrip().endswith(("]", "}")) and text[:_NEARBY].lstrip().startswith(("[", "{")):
        return "it seems cut short, so restore it"
    return slip_at(rest[:3], 1) or "fix it or restore it"


def _line(text: str, line: int | None) -> str:
    found = re.match(rf"(?:[^\n]*+\n){{{line - 1}}}+([^\n]{{0,{_NEARBY}}})", text) if line else None
    if not found:
        return ""
    return found[1]
