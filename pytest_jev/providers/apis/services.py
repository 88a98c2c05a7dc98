"""The prices and limits of the decision models that we know. No other model is assumed to share them."""

import re
from typing import NamedTuple

JEV_USD_PER_MILLION = 0.042
_JEV = re.compile(r"(~?typesafe(-ai)?/)?jev(-.*)?", re.IGNORECASE)


class Service(NamedTuple):
    """A decision model's price and limits. None means unknown."""

    usd_per_million_input: float | None = None
    most_tokens: int | None = None
    takes_one_option: bool = True


def is_jev(model: object) -> bool:
    return isinstance(model, str) and bool(_JEV.fullmatch(model))


def find_service(url: str, model: object) -> Service:
    # Cloudflare's address names the model.
    path = url.partition("?")[0].rstrip("/")
    if path.endswith("/@cf/cloudflare/clef"):
        return Service(0.24, 65_536, takes_one_option=False)
    if path.endswith("/@cf/cloudflare/clef-flash"):
        return Service(0.09, 65_536, takes_one_option=False)
    if model in ("gpt-6-luna", "openai/gpt-6-luna-decisions"):
        return Service(0.10, takes_one_option=False)
    if is_jev(model):
        return Service(JEV_USD_PER_MILLION, 32_768)
    return Service()
