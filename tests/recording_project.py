"""A small project whose router is a loopback service. Step cN asks "request N", and `read` is right."""

import json
import re
import sys
import threading

from support import choice_answer

from pytest_jev.cli.main import main

KEY = "test-key-0123456789"
TOOLS = {"read": "Read a file from disk.", "write": "Write a file.", "search": "Search the workspace."}
PYTEST = ["-p", "pytest_jev.plugin.entry", "-p", "no:cacheprovider", "-m", "routing", "-q", "--assert=plain"]


def number_of(body):
    return int(re.search(r"request (\d+)", json.dumps(body))[1])


def right(body):
    return choice_answer("read")


def error(status, message="failed", **more):
    return status, {"error": {"code": status, "message": message, **more}}


def in_turn(*answers, then=right):
    """Gives these answers, and after them asks `then`."""
    left, lock = list(answers), threading.Lock()

    def answer(body):
        with lock:
            if left:
                return left.pop(0)
        return then(body)

    return answer


class Stall:
    """Gives `count` answers at once, and holds all later requests until `release` is set."""

    def __init__(self, count, answer):
        self.release = threading.Event()
        self._held = threading.Semaphore(0)
        self._answer = in_turn(*[answer] * count, then=lambda body: self._hold() and answer)

    def __call__(self, body):
        return self._answer(body)

    def wait_until_holding(self, count):
        assert all(self._held.acquire(timeout=30) for _ in range(count))

    def _hold(self):
        self._held.release()
        return self.release.wait(30)


class Project:
    def __init__(self, pytester, service, capsys):
        self.root = pytester.path
        self.service = service
        self.cassette = self.root / "cassettes/mock/default/run.json"
        self._pytester = pytester
        self._capsys = capsys
        self.configure()
        self.catalog(TOOLS)
        self.cases(4)

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)
        path.write_text(text, encoding="utf-8")

    def configure(self, top="", tables="", **router):
        service = {"kind": "decisions", "url": f"{self.service.url}/v1/systemone", "model": "mock"}
        if "call" not in router:
            router = service | {"key_env": "MOCK_KEY", "usd_per_million_input": 0.042} | router
        keys = "".join(
            f"{name} = {json.dumps(value)}\n" for name, value in router.items() if value is not None
        )
        # Most of these tests are about recording, and have no baseline.
        for key, value in (("require_baseline", "false"), ("cassette_requests", '"full"')):
            top += f"\n{key} = {value}" * (key not in top)
        self.write(
            "pyproject.toml",
            f'[tool.pytest.ini_options]\n[tool.jev-routing]\nrouter = "mock"\n{top}\n'
            f"[tool.jev-routing.routers.mock]\n{keys}{tables}\n",
        )

    def catalog(self, tools):
        entries = [{"name": name, "description": description} for name, description in tools.items()]
        self.write("cases/catalogs/tools.json", {"tools": entries})

    def cases(self, cases, file="run", **head):
        if isinstance(cases, int):
            cases = [{"id": f"c{n}", "user": f"request {n}", "expect": ["read"]} for n in range(cases)]
        self.write(f"cases/{file}.yaml", {"version": 1, "catalog": "tools", **head, "cases": cases})

    def run(self, *options):
        result = self._pytester.runpytest_inprocess(*PYTEST, *options)
        self._capsys.readouterr()
        result.text = result.stdout.str() + result.stderr.str()
        assert "Traceback" not in result.text and "INTERNALERROR" not in result.text, result.text
        return result

    def record(self, *options, mode="stale", concurrency=1):
        return self.run(f"--routing-record={mode}", f"--routing-concurrency={concurrency}", *options)

    def command(self, *options):
        return [sys.executable, "-m", "pytest", *PYTEST, *options]

    def cli(self, *arguments):
        status = main(list(arguments))
        captured = self._capsys.readouterr()
        return status, captured.out + captured.err

    def stored(self):
        return json.loads(self.cassette.read_text())["interactions"] if self.cassette.exists() else []

    def results(self):
        self.run("--routing-report=results.json")
        return json.loads((self.root / "results.json").read_text(encoding="utf-8"))

    def steps(self, key):
        return [step.get(key) for step in self.results()["steps"]]

    def ledger(self):
        path = self.root / ".jev-routing/ledger.jsonl"
        return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []

    def written(self):
        """All that a recording leaves on disk."""
        paths = [*self.root.glob("cassettes/**/*.json"), *self.root.glob(".jev-routing/*")]
        return "".join(path.read_text() for path in paths)

    def asked(self):
        """The numbers of the steps that were sent since the last call."""
        numbers = sorted(map(number_of, self.service.requests))
        self.service.requests.clear()
        return numbers
