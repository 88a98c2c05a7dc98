"""Sets up the fake program as a router's command, and reads what it noted."""

import json
import shlex
import sys
from pathlib import Path

import pytest

from pytest_jev.providers.hosts.codex_host import Codex

HOSTS = ("claude-code", "codex")


class FakeHost:
    def __init__(self, name, folder):
        self.name, self.folder = name, folder
        program = Path(__file__).with_name("fake_host.py")
        self.command = shlex.join([sys.executable, "-I", "-S", str(program), str(folder)])
        self.play({})

    def play(self, plays, **setup):
        (self.folder / "plays.json").write_text(json.dumps({"plays": plays, "version": "1.2.3", **setup}))

    def read(self, name):
        path = self.folder / f"{name}.jsonl"
        return list(map(json.loads, path.read_text().splitlines())) if path.exists() else []

    @property
    def runs(self):
        return self.read("runs")

    def take_requests(self):
        """The requests since this was last called."""
        requests = sorted(run["request"] for run in self.runs)
        (self.folder / "runs.jsonl").unlink(missing_ok=True)
        return requests


@pytest.fixture(params=HOSTS)
def host(request, tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("host")
    # No test may touch a login of the machine's.
    monkeypatch.setenv("CODEX_HOME", str(folder / "codex-home"))
    monkeypatch.setattr(Codex, "stop_delay_s", 0.0)
    return FakeHost(request.param, folder)


def only(name):
    return pytest.mark.parametrize("host", [name], indirect=True)


def call(tool, **arguments):
    return {"calls": [[tool, arguments]]}
