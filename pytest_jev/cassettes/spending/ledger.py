"""Everything that this checkout has spent, one line a request until old lines are summed up."""

import json
import math
from collections.abc import Iterable, Iterator
from pathlib import Path

from pytest_jev.base.agent_setup import real_now
from pytest_jev.base.errors import bad_file
from pytest_jev.base.json_values import Json, amount, dig, json_object, total
from pytest_jev.base.text import read_text, write_text
from pytest_jev.base.validation import require_version
from pytest_jev.base.workdir import append_line, read_lines
from pytest_jev.providers.prices import billed_usd
from pytest_jev.providers.transport.messages import Reply, Request, read_model

_VERSION = 1
# So many requests of earlier runs keep a line each, which `costs --verify` needs.
_LINES_KEPT = 1000


class Ledger:
    def __init__(self, work_dir: Path) -> None:
        self.path = work_dir / "ledger.jsonl"
        self._is_summed_up = False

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
            "model": read_model(reply),
            "id": dig(reply.data, "id") or reply.headers.get("x-typesafe-request-id"),
            "requests": 1,
            "cost_usd": cost_usd,
            "billed_usd": billed_usd(reply),
        }
        if is_assumed:
            entry["is_assumed"] = True
        append_line(self.path, json.dumps(entry))

    def sum_up_old_entries(self) -> None:
        """Replace all but the latest lines by one for each purpose and model, once in a run.

        The caller holds the writer's lock. A line that does not count its `requests` is left as it is.
        """
        if self._is_summed_up:
            return
        self._is_summed_up = True
        lines = read_text(self.path, limit=2**32).rstrip("\n").split("\n") if self.path.exists() else []
        kept: list[str] = []
        groups: dict[str, list[Json]] = {}
        for line in lines[:-_LINES_KEPT]:
            entry = json_object(line) or {}
            if entry.get("version") != _VERSION or None in map(
                amount, map(entry.get, ("requests", "cost_usd"))
            ):
                kept.append(line)
                continue
            kind = [entry.get(key) for key in ("purpose", "url", "key_env", "model", "is_assumed")]
            groups.setdefault(json.dumps([*kind, entry.get("billed_usd") is None]), []).append(entry)
        if any(len(group) > 1 for group in groups.values()):
            summed = [json.dumps(_sum_up(group)) for group in groups.values()]
            text = "".join(f"{line}\n" for line in [*kept, *summed, *lines[-_LINES_KEPT:]])
            write_text(self.path, text, self.path.with_name("draft.tmp"))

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


def count_requests(entries: Iterable[Json]) -> int:
    return sum(int(amount(entry.get("requests")) or 1) for entry in entries)


def _sum_up(group: list[Json]) -> Json:
    billed = total(amount(entry.get("billed_usd")) for entry in group)
    sums = {"requests": count_requests(group), "cost_usd": total_usd(group), "billed_usd": billed}
    return group[-1] | sums | {"id": None}
