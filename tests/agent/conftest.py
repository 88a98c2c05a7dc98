import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from agent_models import KEY, Models

from pytest_jev import evaluate

KEY_VARIABLES = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY")
NOW = "now = 2024-05-15T15:00:00Z"
TRACKED = {"tool": "track", "args": {"order": 7}, "result": "on its way"}
REFUNDED = {"tool": "refund", "args": {"order": 7}, "result": "refunded"}
# What the agent does by itself when it is told "please track" and then "please refund".
LOG = [
    {"user": "please track", "calls": [TRACKED]},
    {"text": "Done."},
    {"user": "please refund", "calls": [REFUNDED]},
    {"text": "Done."},
]


class Shop:
    """A project whose agent is in app.py, and asks the loopback models."""

    def __init__(self, pytester, models, command, monkeypatch, capsys):
        self.models, self.command = models, command
        self._pytester, self._monkeypatch, self._capsys = pytester, monkeypatch, capsys
        self.write("cases/log.yaml", {"catalog": "shop", "steps": LOG})

    def write(self, name, content):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(content if isinstance(content, str) else json.dumps(content))
        sys.modules.pop(Path(name).stem, None)

    def ship(self, app, top=NOW, **router):
        """An app without an `agent` is tested through `call`."""
        self.write("app.py", app)
        source = "app:agent"
        if "def answer(" in app:
            router["call"], source = "app:answer", "tools.yaml"
            self.write(source, {"tools": [{"name": name} for name in ("refund", "track", "invoice")]})
        keys = "".join(f"{name} = {json.dumps(value)}\n" for name, value in router.items())
        self.write(
            "pyproject.toml",
            f'[tool.jev-routing]\nrouter = "agent"\ncatalogs.shop = "{source}"\n{top}\n'
            "[tool.jev-routing.routers.agent]\n"
            f"usd_per_million_input = 1\nusd_per_million_output = 1\n{keys}",
        )

    def edit(self, old, new, file="app.py"):
        assert old in Path(file).read_text()
        self.write(file, Path(file).read_text().replace(old, new))

    def cases(self, *cases, **head):
        self.write("cases/log.yaml", {"catalog": "shop", **head, "cases": cases})

    def run(self, *options):
        plugins = ["--disable-plugin-autoload", "-p", "jev_routing"]
        sys.modules.pop("app", None)
        done = self._pytester.runpytest(*plugins, "-m", "routing", "--assert=plain", *options)
        self._capsys.readouterr()
        done.text = done.stdout.str() + done.stderr.str()
        assert "Traceback" not in done.text and "INTERNALERROR" not in done.text, done.text
        return done

    def record(self, *options):
        return self.run("--routing-record=stale", *options)

    def accept(self, *options):
        done = self.record("--routing-accept", *options)
        assert done.ret == 0, done.text
        return done

    def accept_in_a_process(self):
        options = ["--disable-plugin-autoload", "-p", "jev_routing", "--assert=plain", "-m", "routing"]
        command = [sys.executable, "-m", "pytest", *options, "--routing-record=stale", "--routing-accept"]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    def results(self):
        sys.modules.pop("app", None)
        return evaluate()

    def status(self):
        sys.modules.pop("app", None)
        return self.command("status")

    def forget_keys(self):
        for name in KEY_VARIABLES:
            self._monkeypatch.delenv(name)

    def stored(self):
        files = [*Path("cassettes").rglob("*.json*"), *Path(".jev-routing").glob("*.jsonl")]
        return "".join(path.read_text() for path in files)


@pytest.fixture
def shop(command, pytester, monkeypatch, capsys):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.delenv("GOOGLE_API_KEY", raising=False)
    for name in KEY_VARIABLES:
        monkeypatch.setenv(name, KEY)
    monkeypatch.setenv("PYDANTIC_AI_NO_BANNER", "1")
    monkeypatch.chdir(pytester.path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(sys, "path", sys.path[:])
    monkeypatch.setattr("pytest_jev.providers.transport.http.FIRST_WAIT_S", 0)
    with Models() as models:
        # So that a client which is given no address finds no other.
        for name in ("MODELS_URL", "OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"):
            monkeypatch.setenv(name, models.url)
        yield Shop(pytester, models, command, monkeypatch, capsys)
    sys.modules.pop("app", None)
