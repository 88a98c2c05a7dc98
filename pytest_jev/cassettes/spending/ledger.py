"""Everything that this checkout has spent, one line a request."""

import json
import math
from collections.abc import Iterable, Iterator
from pathlib import Path

from pytest_jev.base.agent_setup import real_now
from pytest_jev.base.errors import bad_file
from pytest_jev.base.json_values import Json, amount, dig
from pytest_jev.base.validation import require_version
from pytest_jev.base.workdir import append_line, read_lines
from pytest_jev.providers.prices import billed_usd
from pytest_jev.providers.transport.messages import Reply, Request, model_of

_VERSION = 1


class Ledger:
    def __init__(self, work_dir: Path) -> None:
        self.path = work_dir / "ledger.jsonl"

    def add(
        self,
        purpose: str,
        request: Request,
        reply: Reply,
        cost_usd: float | None,
        *,
        is_assumed: bool = False,
    ) -> None:
        entry: Json = {
            "version": _VERSION,
            "time": real_now().isoformat(timespec="seconds"),
            "purpose": purpose,
            "url": request.endpoint.url,
            "key_env": request.endpoint.key_env,
            "model": model_of(reply),
            "id": dig(reply.data, "id") or reply.headers.get("x-typesafe-request-id"),
            "cost_usd": cost_usd,
            "billed_usd": billed_usd(reply),
        }
        if is_assumed:
            entry["is_assumed"] = True
        append_line(self.path, json.dumps(entry))

    def entries(self) -> Iterator[Json]:
        for line, entry in read_lines(self.path):
            require_version(entry, _VERSION, self.path)
            if not isinstance(entry.get("url"), str) or amount(entry.get("cost_usd") or 0) is None:
                raise bad_file(self.path, line, "is not a ledger entry; remove the line")
            yield entry

    def total_usd(self) -> float:
        return total_usd(self.entries())


def total_usd(entries: Iterable[Json]) -> float:
    return math.fsum(entry.get("cost_usd") or 0 for entry in entries)
