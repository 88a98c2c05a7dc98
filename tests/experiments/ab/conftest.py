import json
import sys
from contextlib import ExitStack

import pytest
from support import Service

from pytest_jev.base.errors import InputError
from pytest_jev.cli.main import main
from pytest_jev.experiments.ab.sandbox import Sandbox, working_sandbox
from pytest_jev.providers.transport import http


@pytest.fixture(scope="session")
def bubblewrap():
    try:
        return working_sandbox()
    except InputError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def sandbox():
    """Bubblewrap where it works. Elsewhere the tests' own commands run without it."""
    try:
        return working_sandbox()
    except InputError:
        return Sandbox(None)


class LiveProject:
    def __init__(self, root, services, capsys):
        self.root, self._services, self._capsys = root, services, capsys
        self.write("tasks/greet/task.toml", 'version = 1\nprompt = "Greet."\ncheck = "sh tests/run.sh"\n')
        self.write("tasks/greet/start/tests/run.sh", "grep -q hello greeting.txt")
        self.write("tasks/greet/solution/greeting.txt", "hello")

    def write(self, name, text):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(text)

    def serve(self, chat, route=None, *, settings="", chat_keys="", models=("a",)):
        """Without `route`, the router is repeat-last."""
        self.chat = self._services.enter_context(Service(chat))
        text = f'[tool.jev-routing]\nrouter = "{"mock" if route else "repeat-last"}"\n{settings}\n'
        for model in models:
            text += f'[tool.jev-routing.routers.{model}]\nkind = "chat"\nurl = "{self.chat.url}"\n'
            text += f'model = "{model}"\n{chat_keys}\n'
        if route:
            self.router = self._services.enter_context(Service(route))
            text += f'[tool.jev-routing.routers.mock]\nkind = "decisions"\nurl = "{self.router.url}"\n'
            text += 'model = "m"\n'
        self.write("pyproject.toml", text)

    def command(self, *arguments):
        status = main(arguments)
        self.out, self.err = self._capsys.readouterr()
        return status

    def ab(self, *options):
        """One round of one tiny task, unless the options say otherwise."""
        usual = {"--chat": "a", "--out": "out", "--tasks": "tasks", "--rounds": "1"}
        others = [f"{name}={value}" for name, value in usual.items() if name not in options]
        return self.command("ab", "--no-sandbox", *others, *options)

    def runs(self, name="runs"):
        path = self.root / "out" / f"{name}.jsonl"
        return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


@pytest.fixture
def live(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(http, "FIRST_WAIT_S", 0)
    monkeypatch.setattr("sys.path", list(sys.path))
    with ExitStack() as services:
        yield LiveProject(tmp_path, services, capsys)
