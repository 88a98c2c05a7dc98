"""Whether a catalog gives a step's answer away, by quoting its request as an example."""

import re
from functools import lru_cache

from pytest_jev.model.catalog import Catalog

_WORD = re.compile(r"\w+")


def is_quoted(request: str, catalog: Catalog) -> bool:
    """Whether the request is an example of some tool, whatever its letter case, spacing and punctuation."""
    examples = _examples_of(catalog)
    return bool(examples) and _words(request) in examples


@lru_cache(maxsize=64)
def _examples_of(catalog: Catalog) -> frozenset[str]:
    return frozenset(_words(example) for tool in catalog for example in tool.examples) - {""}


def _words(text: str) -> str:
    return " ".join(_WORD.findall(text.casefold()))
