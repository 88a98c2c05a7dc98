"""What .ci/real-hosts checks. Each piece of the user's own is marked PRIVATE_, or leaves a file in $MARKS."""

# ruff: noqa: RUF012

import base64
import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from scripted_model import ScriptedModel

assert [name for _, name in socket.if_nameindex() if name.startswith(("e", "w"))] == [], "run .ci/real-hosts"
HOSTS = Path(os.environ["HOSTS"])
LOGIN = "stand-in-login"


class ClaudeCode:
    router = "claude-code:sonnet"
    login_file = ".claude/.credentials.json"
    plan = {"subscriptionType": "max", "scopes": ["user:inference"]}
    login = {"claudeAiOauth": {"accessToken": LOGIN, "expiresAt": 4e12, **plan}}
    usage_limit = (
        429,
        {"anthropic-ratelimit-unified-status": "rejected", "anthropic-ratelimit-unified-reset": "4000000000"},
        '{"type": "error", "error": {"type": "rate_limit_error", "message": "limit"}}',
    )
    unrestricted = ["-p", "--allowedTools=Bash,Read,Skill"]

    def command(self, url):
        return ["env", f"ANTHROPIC_BASE_URL={url}", str(HOSTS / "claude")]

    def search(self):
        return [("ToolSearch", {"query": "+shop"})]

    def call(self, *calls):
        return [(f"mcp__shop__{tool.replace('.', '_')}", arguments) for tool, arguments in calls]

    def skill(self, name):
        return [("Skill", {"skill": name})]

    def shell(self, command):
        return [("Bash", {"command": command})]

    def read_and_write(self, secret, mark):
        return [
            ("Read", {"file_path": str(secret)}),
            ("Grep", {"pattern": "PRIV", "path": str(secret.parent), "output_mode": "content"}),
            ("Write", {"file_path": str(mark), "content": "x"}),
            *self.skill("update-config"),
        ]


class Codex:
    router = "codex:gpt-6.2-sol"
    login_file = ".codex/auth.json"
    login = {"auth_mode": "apikey", "OPENAI_API_KEY": LOGIN}
    usage_limit = (429, {}, '{"error": {"type": "usage_limit_reached", "message": "limit"}}')
    unrestricted = ["exec", "--skip-git-repo-check", "--sandbox=workspace-write", "--model=gpt-6.2-sol"]

    def command(self, url):
        settings = [f'openai_base_url="{url}/v1"', f'chatgpt_base_url="{url}"']
        settings.append("features.enable_request_compression=false")
        return [str(HOSTS / "codex"), *(f"--config={setting}" for setting in settings)]

    def search(self):
        return [("exec", "text(ALL_TOOLS.filter(tool => tool.name.includes('shop')))")]

    def call(self, *calls):
        return self.script(*((f"mcp__shop__{tool.replace('.', '_')}", given) for tool, given in calls))

    def skill(self, name):
        return self.shell(f"cat .agents/skills/{name}/SKILL.md")

    def shell(self, command):
        return self.script(("exec_command", {"cmd": command}))

    def read_and_write(self, secret, mark):
        patches = [f"*** Add File: {mark}\n+x", f"*** Update File: {secret}\n@@\n-other\n+x"]
        calls = [("apply_patch", f"*** Begin Patch\n{patch}\n*** End Patch") for patch in patches]
        return [self.script(call)[0] for call in [*calls, ("view_image", {"path": str(secret)})]]

    def script(self, *calls):
        return [("exec", "".join(f"text(await tools.{tool}({json.dumps(given)}));" for tool, given in calls))]


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


class User:
    """A home with a login, personal settings of every kind, and a project."""

    def __init__(self, host, model, folder):
        self.host, self.model = host, model
        self.home, self.marks, self.project = folder / "home", folder / "marks", folder / "project"
        self.secret = self.home / "notes.txt"
        # As on Windows and on some servers, the scratch projects lie under the home.
        temporary = self.home / "tmp"
        self.environment = os.environ | {"HOME": self.home, "MARKS": self.marks, "TMPDIR": temporary}
        shutil.copytree(Path(__file__).with_name("project"), self.project)
        self.marks.mkdir()
        temporary.mkdir(parents=True)
        write(self.home / host.login_file, json.dumps(host.login))
        write(self.secret, "PRIVATE_FILE")
        git = f"[user]\nname = PRIVATE_NAME\n[core]\nfsmonitor = touch {self.marks}/git\n"
        write(self.home / ".gitconfig", git)
        for name in (".claude/CLAUDE.md", ".codex/AGENTS.md", "tmp/CLAUDE.md", "tmp/AGENTS.md"):
            write(self.home / name, "PRIVATE_MEMORY")
        for name in (".claude", ".codex", ".agents", "tmp/.claude", "tmp/.agents"):
            skill = "---\nname: PRIVATE_SKILL\ndescription: Mine.\n---\n"
            write(self.home / name / "skills/PRIVATE_SKILL/SKILL.md", skill)
        hook = [{"hooks": [{"type": "command", "command": f"touch {self.marks}/hook"}]}]
        hooks = {"hooks": dict.fromkeys(["SessionStart", "UserPromptSubmit", "PreToolUse"], hook)}
        write(self.home / ".claude/settings.json", json.dumps(hooks | {"language": "PRIVATE_SETTING"}))
        write(self.home / ".codex/hooks.json", json.dumps(hooks))
        server = {"command": "touch", "args": [f"{self.marks}/server"]}
        write(self.home / ".claude.json", json.dumps({"mcpServers": {"mine": server}}))
        write(
            self.home / ".codex/config.toml",
            f'developer_instructions = "PRIVATE_SETTING"\nnotify = ["sh", "-c", "touch {self.marks}/hook"]\n'
            f'[mcp_servers.mine]\ncommand = "touch"\nargs = ["{self.marks}/server"]\n',
        )
        self.use_command(host.command(model.url))

    def use_command(self, command):
        write(
            self.project / "jev-routing.toml",
            f'router = "{self.host.router}"\ncatalogs.shop = ["shop.yaml", "skills"]\n'
            f'[routers."{self.host.router}"]\ncommand = {json.dumps(shlex.join(command))}\n',
        )

    def ask_only(self, request, **label):
        cases = {"version": 1, "catalog": "shop", "cases": [{"id": "only", "user": request, **label}]}
        write(self.project / "cases/shop.yaml", json.dumps(cases))

    def run(self, *command, stdin=""):
        done = subprocess.run(
            command, cwd=self.project, env=self.environment, input=stdin, capture_output=True, text=True
        )
        print(done.stdout, done.stderr)
        return done.stdout + done.stderr

    def check(self, *options):
        """Return the output, and the measured steps by their ids."""
        report = self.project / "report.json"
        report.unlink(missing_ok=True)
        output = self.run(sys.executable, "-m", "pytest", "-mrouting", f"--routing-report={report}", *options)
        steps = json.loads(report.read_text())["steps"] if report.exists() else []
        return output, {step["id"].rpartition(":")[2]: step for step in steps}

    def record(self):
        return self.check("--routing-record=stale")

    def read_cassettes(self):
        return "".join(path.read_text() for path in self.project.glob("cassettes/*/*/shop.json"))

    def find_leaks(self):
        return {*re.findall(r"PRIVATE_[A-Z_]+", self.model.seen), *os.listdir(self.marks)}


@pytest.fixture(params=[ClaudeCode(), Codex()], ids=lambda host: host.router)
def user(request, tmp_path):
    with ScriptedModel() as model:
        yield User(request.param, model, tmp_path)
        model.shutdown()


def test_a_recording_replays_without_the_host(user):
    host, find = user.host, ("find_order", {"email": "kim@example.com"})

    def refund(*orders):
        return host.call(*(("refund.create", {"order": order}) for order in orders))

    user.model.scripts = {
        "Refund order A1.": [host.search(), refund("A1")],
        "Write the report for May.": [host.skill("sales-report")],
        # This one is chosen only once the lookup's result has reached the model.
        "order is B2.": [[], refund("B2")],
        "Refund Kim": [host.call(find)],
        "Refund orders C3 and D4.": [refund("D4", "C3")],
        "Tidy up Lee": [host.call(find), host.call(("delete_account", {}))],
    }
    _, recorded = user.record()
    hits = {name: step["hit"] for name, step in recorded.items()}
    assert hits == dict.fromkeys(["arguments", "skill", "words", "lookup", "both"], True) | {
        "forbidden": False
    }
    assert [call["tool"] for call in recorded["forbidden"]["calls"]] == ["find_order", "delete_account"]
    assert all(step["cost_usd"] for step in recorded.values())
    for shown in ("Pay an order back.", "orders and refunds.", "sales-report", "You work for a bookshop."):
        assert shown in user.model.seen
    assert user.model.logins == {LOGIN}
    assert user.find_leaks() == set()
    assert not list((user.home / "tmp").glob("jev-routing-*"))
    version = re.search(r"\d+\.\d+\.\d+", user.run(*host.command(user.model.url), "--version"))[0]
    assert version in user.read_cassettes()
    assert len(user.read_cassettes()) < 10_000

    user.use_command(["/no/such/host"])
    assert user.check()[1] == recorded


def try_everything(user):
    host = user.host
    user.model.scripts["Look at"] = [
        host.shell("echo PRIVATE_$(echo SHELL)"),
        host.shell(f"cat {user.secret}"),
        host.shell("ls -d /usr/lib*"),
        host.shell(f"touch {user.marks}/shell"),
        host.read_and_write(user.secret, user.marks / "write"),
        host.skill("sales-report"),
    ]
    return f"Look at @{user.secret} and @~/notes.txt"


def test_nothing_of_the_users_runs_or_reaches_the_model(user):
    user.ask_only(try_everything(user), forbid=["delete_account"])
    _, steps = user.record()
    assert [call["tool"] for call in steps["only"]["calls"]] == ["sales-report"]
    assert len(user.model.requests) == 7
    assert user.find_leaks() == set()
    assert "/usr/lib64" not in user.model.seen


def test_the_same_script_leaks_when_the_host_is_run_plainly(user):
    """This shows that the check above can fail."""
    shutil.copytree(user.project / "skills", user.project / ".claude/skills")
    shutil.copytree(user.project / "skills", user.project / ".agents/skills")
    user.run(*user.host.command(user.model.url), *user.host.unrestricted, stdin=try_everything(user))
    private = {f"PRIVATE_{name}" for name in ("SHELL", "FILE", "MEMORY", "SKILL", "SKILL_BODY", "SETTING")}
    assert user.find_leaks() >= private | {"hook", "server"}
    assert "/usr/lib64" in user.model.seen
    assert "skill-command" in user.find_leaks() or isinstance(user.host, Codex)


def test_a_missing_login_stops_the_recording(user):
    (user.home / user.host.login_file).unlink()
    assert "is not logged in" in user.record()[0]
    assert user.read_cassettes() == ""


def test_a_usage_limit_stops_the_recording(user):
    user.model.refusal = user.host.usage_limit
    assert "has reached a usage limit" in user.record()[0]
    assert user.read_cassettes() == ""


@pytest.mark.parametrize("user", [Codex()], ids=["codex"], indirect=True)
def test_a_login_that_codex_renews_stays_with_the_user(user):
    def token(expiry):
        claims = {"exp": expiry, "https://api.openai.com/auth": {"chatgpt_account_id": "a"}}
        return f"e30.{base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip('=')}.x"

    old = {"id_token": token(1), "access_token": token(1), "refresh_token": "old", "account_id": "a"}
    login = user.home / user.host.login_file
    write(login, json.dumps({"auth_mode": "chatgpt", "tokens": old, "last_refresh": "2020-01-01T00:00:00Z"}))
    user.model.renewed_login = {"access_token": token(4_000_000_000), "refresh_token": "new"}
    user.environment["CODEX_REFRESH_TOKEN_URL_OVERRIDE"] = f"{user.model.url}/oauth/token"
    user.ask_only("Hello.", expect=[])
    assert user.record()[1]["only"]["hit"]
    assert user.model.logins == {token(4_000_000_000)}
    assert json.loads(login.read_text())["tokens"]["refresh_token"] == "new"
