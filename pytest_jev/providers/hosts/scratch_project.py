"""The empty project that a host runs in, with skills that have no bodies and stubs of the servers."""

import json
import sys
from collections.abc import Iterable
from pathlib import Path

from pytest_jev.base.errors import ServiceError
from pytest_jev.base.json_values import Json
from pytest_jev.providers.hosts.host_requests import HostRequest, plain_name

_STUB = Path(__file__).with_name("stub_server.py")


class ScratchProject:
    def __init__(self, root: Path, request: HostRequest) -> None:
        """Only `project` is the model's to read. The rest of `root` holds results and settings."""
        _refuse_clashes(
            (tool.name, f"mcp__{tool.server}__{plain_name(tool.listing['name'])}") for tool in request.tools
        )
        _refuse_clashes((skill.name, skill.folder.casefold()) for skill in request.skills)
        self.root = root
        self.project = root / "project"
        self.temporary = root / "tmp"
        self._request = request
        self._calls = root / "calls.jsonl"
        # A host looks for skills and settings in each folder above, up to the root of a repository.
        for folder in (self.project / ".git" / "objects", self.project / ".git" / "refs", self.temporary):
            folder.mkdir(parents=True)
        self.write("project/.git/HEAD", "ref: refs/heads/main\n")
        # It also runs git, which would give the model the user's name, and run the user's file monitor.
        self.write("project/.git/config", "[user]\nname = Developer\n[core]\nfsmonitor = false\n")
        self._calls.touch()

    def write(self, name: str, text: str) -> Path:
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8", errors="replace")
        return path

    def write_skills(self, folder: str) -> None:
        for skill in self._request.skills:
            fields = f"name: {_quote(skill.folder)}\ndescription: {_quote(skill.description)}"
            body = self._request.script.first_result(skill.name)
            self.write(f"project/{folder}/{skill.folder}/SKILL.md", f"---\n{fields}\n---\n{body}\n")

    def write_servers(self) -> dict[str, Json]:
        """Return each stub's `command` and `args`, by its server's name."""
        request, servers = self._request, {}
        for number, server in enumerate(request.servers):
            served = {
                "name": server,
                "instructions": request.instructions.get(server),
                "tools": {tool.name: tool.listing for tool in request.tools if tool.server == server},
                "lookups": request.script.lookups,
                "results": request.script.results,
                "picks": request.script.picks,
                "log": str(self._calls),
            }
            path = self.write(f"server-{number}.json", json.dumps(served))
            servers[server] = {"command": sys.executable, "args": ["-I", "-S", str(_STUB), str(path)]}
        return servers

    def read_served_calls(self) -> list[Json]:
        """The calls that reached a stub, each with the catalog's name as `tool`, and the host's `meta`."""
        lines = self._calls.read_text(encoding="utf-8").splitlines(keepends=True)
        return [json.loads(line) for line in lines if line.endswith("\n")]


def _quote(text: str) -> str:
    """Write one line of YAML, in which nothing looks like the end of the front matter."""
    quoted = json.dumps(text, ensure_ascii=False).replace("---", r"--\u002d")
    return "".join(each if each.isprintable() else f"\\U{ord(each):08x}" for each in quoted)


def _refuse_clashes(names: Iterable[tuple[str, str]]) -> None:
    holders: dict[str, str] = {}
    for name, in_host in names:
        if holders.setdefault(in_host, name) != name:
            raise ServiceError(
                f"a host would know both {holders[in_host]!r} and {name!r} as {in_host!r}. Rename one."
            )
