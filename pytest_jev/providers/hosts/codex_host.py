"""Codex, run with `codex exec`. `.ci/real-hosts` checks each restriction on the real program."""

import os
import re
from pathlib import Path

import tomlkit

from pytest_jev.base.json_values import Json, dig, json_object
from pytest_jev.base.run import Call
from pytest_jev.providers.hosts.host_interface import Host, Launch, Transcript, inherit_environment

_SETTING_VARIABLES = r"CODEX_|XDG_"
_LOGIN_VARIABLES = r"CODEX_(API_KEY|ACCESS_TOKEN|CA_CERTIFICATE|REFRESH_TOKEN_)"
_LOGIN_FILE = "auth.json"
_SKILLS = ".agents/skills"
# These reach the account's connectors, the user's shell or other files, or would never give up.
_FEATURES_OFF = (
    "apps",
    "plugins",
    "browser_use",
    "computer_use",
    "hooks",
    "shell_snapshot",
    "image_generation",
    "view_image",
    "goals",
    "daemon_auto_start",
    "unbounded_connection_retries",
)
_ITEMS_WITHOUT_CALLS = ("reasoning", "todo_list", "error")
_OWN_ITEMS = ("file_change", "web_search")
_TOO_LONG = "ran out of room in the model's context window"
# The path in front of each SKILL.md in a command.
_SKILL_FILE = re.compile(r"""([^\s'"]*)SKILL\.md""")


class Codex(Host):
    title = "Codex"
    program = "codex"
    login_remedy = (
        "Run `codex login`, or set CODEX_API_KEY. A login in the system's keyring is not used: "
        'set cli_auth_credentials_store = "file" in Codex\'s config.toml first.'
    )
    # An `error` event may only announce a retry. `turn.failed` follows the last one.
    idle_events = frozenset({"thread.started", "error", "item.updated"})
    stop_delay_s = 0.3

    def prepare(self) -> Launch:
        scratch = self.scratch
        self._read_items: set[str] = set()
        scratch.write_skills(_SKILLS)
        for skill in self.request.skills:
            if skill.is_hidden_from_codex:
                policy = "policy:\n  allow_implicit_invocation: false\n"
                scratch.write(f"project/{_SKILLS}/{skill.folder}/agents/openai.yaml", policy)
        # No option keeps out a personal AGENTS.md or skill, so Codex gets a home with only the login in it.
        self._home = scratch.write("home/.codex/config.toml", tomlkit.dumps(self._configure())).parent
        login = Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex", _LOGIN_FILE).absolute()
        if login.is_file():
            # Codex renews a login in place, and the old one then stops working. A copy would lose the new.
            (self._home / _LOGIN_FILE).symlink_to(login)
        environment = inherit_environment(_SETTING_VARIABLES, _LOGIN_VARIABLES)
        environment |= {"HOME": str(self._home.parent), "CODEX_HOME": str(self._home)}
        # With --strict-config, a release that does not know one of the restrictions refuses to start.
        arguments = ["exec", "--json", "--strict-config", f"--model={self.request.model}", "-"]
        return Launch(arguments, environment, self.request.text)

    def _configure(self) -> Json:
        approved = {"required": True, "default_tools_approval_mode": "approve"}
        return {
            **({"developer_instructions": self.request.context} if self.request.context else {}),
            "approval_policy": "never",
            "allow_login_shell": False,
            "web_search": "disabled",
            "check_for_update_on_startup": False,
            # The sandbox holds no program, so no command starts. Codex still reports the attempt.
            "default_permissions": "scratch",
            "permissions": {"scratch": {"filesystem": {str(self.scratch.project): "read"}}},
            "analytics": {"enabled": False},
            "agents": {"enabled": False},
            "features": dict.fromkeys(_FEATURES_OFF, False),
            "mcp_servers": {name: stub | approved for name, stub in self.scratch.write_servers().items()},
        }

    def read_event(self, event: Json) -> bool:
        seen = self.transcript
        match event.get("type"):
            case "turn.started":
                # Codex loads a skill that the request names as $NAME, and gives no event for that.
                named = {name.rstrip(".:") for name in re.findall(r"\$([\w.:-]+)", self.request.text)}
                self._pick_skills(named)
            case "item.started" | "item.completed":
                self._read_item(event["item"])
            case "turn.completed":
                seen.usage, seen.is_finished = _convert_usage(event["usage"]), True
            case "turn.failed" if _TOO_LONG in event["error"]["message"]:
                seen.fallback, seen.is_finished = "too_long", True
            case "turn.failed":
                seen.error = event["error"]["message"]
            case _:
                return False
        return True

    def _read_item(self, item: Json) -> None:
        seen, kind = self.transcript, item["type"]
        if kind in _ITEMS_WITHOUT_CALLS or item["id"] in self._read_items:
            return
        self._read_items.add(item["id"])
        if kind == "agent_message":
            seen.texts.append(item["text"])
        elif kind == "mcp_tool_call":
            self._read_call(item["server"], item["tool"], item["arguments"] or {})
        elif kind == "command_execution":
            self._read_command(item["command"])
        elif kind in _OWN_ITEMS:
            seen.own_calls.append(kind)
        else:
            self.note_unreadable(f"an item of type {kind}")

    def _read_call(self, server: str, name: str, arguments: Json) -> None:
        for tool in self.request.tools:
            if (tool.server, tool.listing["name"]) == (server, name):
                self.transcript.turns.append([Call(tool.name, arguments)])
                return
        self.transcript.own_calls.append(name)

    def _read_command(self, command: str) -> None:
        """To use a skill, Codex reads its SKILL.md. A pattern such as */SKILL.md is only a search."""
        paths = _SKILL_FILE.findall(command)
        folders = {Path(path).name for path in paths if "/.system/" not in path}
        if "" in folders:
            # As in `cd FOLDER && cat SKILL.md`.
            folders |= set(re.findall(rf"{_SKILLS}/([\w.:-]+)", command))
        if not self._pick_skills(folders):
            self.transcript.own_calls.append("a shell command")
            if folders == {""} and re.search(r"\b(cat|sed|head|nl)\b[^|;&]*SKILL\.md", command):
                # The command's working folder would name the skill, but the event leaves that out.
                self.transcript.fallback = "invalid_answer"

    def _pick_skills(self, folders: set[str]) -> bool:
        """The model tries again when a file cannot be read, so a skill counts once."""
        turns = self.transcript.turns
        called = {call.tool for turn in turns for call in turn}
        skills = [skill.name for skill in self.request.skills if skill.folder in folders]
        if calls := [Call(name, {}) for name in skills if name not in called]:
            turns.append(calls)
        return bool(skills)

    def finish(self) -> None:
        """Only the session's log has Codex's version, and the usage of a run that was stopped."""
        seen = self.transcript
        log = "".join(path.read_text("utf-8", "replace") for path in self._home.glob("sessions/**/*.jsonl"))
        for record in map(json_object, log.split("\n")):
            seen.version = dig(record, "payload", "cli_version") or seen.version
            if usage := dig(record, "payload", "turn_token_usage"):
                seen.usage = _convert_usage(usage)
        offered = [skill.folder for skill in self.request.skills if not skill.is_hidden_from_codex]
        if seen.is_finished and offered and not any(f"/{folder}/SKILL.md" in log for folder in offered):
            seen.fault = seen.fault or "listed none of the skills to its model. Check their names"
        _join_calls_of_one_script(seen, self.scratch.read_served_calls())


def _join_calls_of_one_script(seen: Transcript, served: list[Json]) -> None:
    """The events do not say where a turn ends, but each call tells the stub which script made it."""
    joined: list[list[Call]] = []
    last_script = None
    for turn in seen.turns:
        is_served = bool(served) and served[0]["tool"] == turn[0].tool
        script = dig(served.pop(0), "meta", "itemId") if is_served else None
        if script and script == last_script:
            joined[-1] += turn
        else:
            joined.append(turn)
        last_script = script
    seen.turns = joined


def _convert_usage(usage: Json) -> Json:
    """Return it in the form of OpenAI's API."""
    details = {
        "cached_tokens": usage.get("cached_input_tokens"),
        "cache_write_tokens": usage.get("cache_write_input_tokens"),
    }
    return {key: usage.get(key) for key in ("input_tokens", "output_tokens")} | {
        "input_tokens_details": details
    }
