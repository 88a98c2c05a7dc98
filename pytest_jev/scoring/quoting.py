"""Whether a catalog gives a step's answer away, by quoting its request as an example."""

import re
from functools import lru_cache

from pytest_jev.model.catalog import Catalog

_WORD = re.compile(r"\w+")
_EXAMPLE_LINE = re.compile(r"^[ \t*-]*example:(.*)", re.IGNORECASE | re.MULTILINE)


def is_quoted(request: str, catalog: Catalog) -> bool:
    """Whether the request is an example of some tool, whatever its letter case, spacing and punctuation."""
    examples = _examples_of(catalog)
    return bool(examples) and _words(request) in examples


@lru_cache(maxsize=64)
def _examples_of(catalog: Catalog) -> frozenset[str]:
    examples = [example for tool in catalog for example in tool.examples]
    # A tool in code has no other place for them.
    examples += [line for tool in catalog for line in _EXAMPLE_LINE.findall(tool.description)]
    return frozenset(map(_words, examples)) - {""}


def _words(text: str) -> str:
    return " ".join(_WORD.findall(text.casefold()))
