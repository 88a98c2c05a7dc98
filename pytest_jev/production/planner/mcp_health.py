"""The health of MCP servers, for a planner in production."""

import math
import os
import threading
import time
from collections import deque
from collections.abc import Mapping
from pathlib import Path

from pytest_jev.base.errors import InputError
from pytest_jev.base.forking import delaying_forks, reset_after_fork
from pytest_jev.base.json_values import amount
from pytest_jev.base.run import Health
from pytest_jev.catalogs.mcp_client import load_sdk, probe_ms
from pytest_jev.catalogs.mcp_config import read_servers
from pytest_jev.catalogs.mcp_server import Server, server_at

_PROBES_KEPT = 20
_PAUSE_S = 0.05
_LONGEST_S = 86_400


class McpHealth:
    """Call it for each server's Health, or pass it as a Planner's `health`.

    A call starts the probes that are due, in the background, and answers with what is known. A server not
    yet heard from is left out. So is one that is started by a command: a second copy would tell nothing
    of the agent's own.

    Args:
        servers: A .mcp.json, or a mapping of each server's name to its URL.
        timeout_s: How long a probe may take. A fork waits for the probes under way.
        retries: How often a failed probe is repeated before its server counts as down.
        cache_s: How long a probe's answer stands.
        wait_s: How long calls wait for a probe, counted from its start.

    Raises:
        RoutingError: An argument or the file cannot be used, or no server has a URL.
    """

    def __init__(
        self,
        servers: str | os.PathLike[str] | Mapping[str, str],
        *,
        timeout_s: float = 2.0,
        retries: int = 1,
        cache_s: float = 5.0,
        wait_s: float = 0.1,
    ) -> None:
        for name, seconds in (("timeout_s", timeout_s), ("cache_s", cache_s), ("wait_s", wait_s)):
            if amount(seconds) is None or seconds > _LONGEST_S or not timeout_s:
                raise InputError(f"{name} should be up to {_LONGEST_S} seconds, and a time-out more than 0")
        if type(retries) is not int or retries < 0:
            raise InputError("retries should be a whole number from 0 up")
        if isinstance(servers, Mapping):
            listed = [server_at(url, name) for name, url in servers.items()]
        else:
            listed = read_servers(Path(servers))
        self._watches = {s.name: _Watch(s, timeout_s, retries, cache_s) for s in listed if s.url}
        if not self._watches:
            raise InputError("McpHealth needs a server with a URL; those started by a command are not probed")
        self._wait_s = wait_s
        # The import takes about a second, which no call should pay.
        load_sdk()

    def __call__(self) -> dict[str, Health]:
        # The wait counts from a probe's start, so a server that hangs does not delay every call.
        for probe, started in [watch.refresh() for watch in self._watches.values()]:
            probe.join(max(started + self._wait_s - time.monotonic(), 0))
        return {name: watch.health for name, watch in self._watches.items() if watch.health}


class _Watch:
    """One server, with at most one probe under way."""

    def __init__(self, server: Server, timeout_s: float, retries: int, cache_s: float) -> None:
        self.health: Health | None = None
        self._server = server
        self._timeout_s = timeout_s
        self._retries = retries
        self._cache_s = cache_s
        self._fresh_until = -math.inf
        self._probes: deque[float | None] = deque(maxlen=_PROBES_KEPT)
        self._forget_probe()
        reset_after_fork(self, _Watch._forget_probe)

    def _forget_probe(self) -> None:
        self._lock = threading.Lock()
        self._latest: tuple[threading.Thread, float] | None = None

    def refresh(self) -> tuple[threading.Thread, float]:
        """The latest probe and when it began, after starting one if it is due."""
        with self._lock:
            now = time.monotonic()
            if self._latest is None or (not self._latest[0].is_alive() and now >= self._fresh_until):
                probe = threading.Thread(target=self._probe, name="mcp-health", daemon=True)
                probe.start()
                self._latest = probe, now
            return self._latest

    def _probe(self) -> None:
        for attempt in range(self._retries + 1):
            time.sleep(_PAUSE_S * attempt)
            # The SDK imports its parts as it goes.
            with delaying_forks():
                self._probes.append(probe_ms(self._server, self._timeout_s))
            if self._probes[-1] is not None:
                times = sorted(ms for ms in self._probes if ms is not None)
                p95_ms = times[math.ceil(0.95 * len(times)) - 1]
                health = Health(p95_ms=p95_ms, success_rate=len(times) / len(self._probes))
                break
        else:
            # An outage that is over must not count against the server that came back.
            self._probes.clear()
            health = Health(up=False)
        self._fresh_until = time.monotonic() + self._cache_s
        self.health = health
