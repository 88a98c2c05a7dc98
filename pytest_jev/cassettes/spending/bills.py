"""Checks the ledger against what OpenRouter says that it billed."""

import math
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import partial
from urllib.parse import quote, urljoin

from pytest_jev.base.errors import ServiceError
from pytest_jev.base.json_values import Json, amount, dig
from pytest_jev.providers.transport.http import HttpTransport
from pytest_jev.providers.transport.messages import Endpoint, Request

# A record has been seen to take two minutes to appear.
_LAG = timedelta(minutes=10)
WAITS_S = (0.5, 1.5)
_THREADS = 8


@dataclass(frozen=True)
class Charge:
    id: str
    lookup: Endpoint
    ours_usd: float
    is_recent: bool
    theirs_usd: float | None = None

    @property
    def differs(self) -> bool:
        return self.theirs_usd is not None and not math.isclose(
            self.ours_usd, self.theirs_usd, rel_tol=0.001, abs_tol=1e-9
        )


def charges_in(entries: Iterable[Json], key_envs: dict[str, list[str]]) -> list[Charge]:
    """Return the charges that can be looked up. `key_envs` is by URL, so a key goes nowhere new."""
    recent = (datetime.now(UTC) - _LAG).isoformat()
    return [
        Charge(
            entry["id"],
            Endpoint(
                urljoin(entry["url"], f"/api/v1/generation?id={quote(entry['id'], safe='')}"),
                _key_env(entry, key_envs[entry["url"]]) or None,
            ),
            _billed(entry),
            str(entry.get("time")) > recent,
        )
        for entry in entries
        if entry["url"] in key_envs and str(entry.get("id")).startswith("gen-")
    ]


def _key_env(entry: Json, configured: list[str]) -> str:
    """Two routers may use one service with different accounts, and each sees only its own bill."""
    return next((name for name in configured if name == entry.get("key_env")), configured[-1])


def _billed(entry: Json) -> float:
    """With the user's own provider key, the bill is only OpenRouter's fee, which may be nothing."""
    billed = amount(entry.get("billed_usd"))
    if billed is None:
        return entry.get("cost_usd") or 0.0
    return billed


def with_bills(charges: Sequence[Charge]) -> list[Charge]:
    with closing(HttpTransport()) as network, ThreadPoolExecutor(_THREADS) as pool:
        checked = list(pool.map(partial(_looked_up, network), charges))
        for wait in WAITS_S:
            if any(charge.is_recent and charge.theirs_usd is None for charge in checked):
                time.sleep(wait)
                checked = list(pool.map(partial(_looked_up, network), checked))
    return checked


def _looked_up(network: HttpTransport, charge: Charge) -> Charge:
    if charge.theirs_usd is not None:
        return charge
    try:
        reply = network(Request(charge.lookup, "", "GET"))
    except ServiceError as error:
        if error.status != 404:
            raise
        return charge
    return replace(charge, theirs_usd=amount(dig(reply.data, "data", "total_cost")))
