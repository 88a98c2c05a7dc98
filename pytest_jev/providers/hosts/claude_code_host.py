"""Claude Code, run with `claude -p`. `.ci/real-hosts` checks each restriction on the real program."""

import json
from functools import cached_property

from pytest_jev.base.json_values import Json, dig
from pytest_jev.base.run import Call
from pytest_jev.providers.hosts.host_interface import Host, Launch, inherit_environment
from pytest_jev.providers.hosts.host_requests import plain_name

# The model sees these as it would in real use, but asking is refusing in the mode `dontAsk`.
_REFUSED_TOOLS = ["Bash", "Edit", "Write", "WebFetch", "WebSearch"]
# The other built-in tools are left out: some act without asking, and new releases add more.
_USABLE_TOOLS = ["Read", "Glob", "Grep", "Skill", "ToolSearch"]
_SETTING_VARIABLES = r"CLAUDE|MCP_|MAX_|ENABLE_|DISABLE_|SLASH_COMMAND_"
_LOGIN_VARIABLES = r"CLAUDE_CONFIG_DIR|CLAUDE_CODE_(OAUTH_|USE_|SKIP_\w+_AUTH|CLIENT_|CERT_|PROXY_)"
_OWN_VARIABLES = {
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "CLAUDE_CODE_DISABLE_CLAUDE_MDS": "1",
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
    # Its usual ten would take three minutes to report a rate limit.
    "CLAUDE_CODE_MAX_RETRIES": "5",
    "ENABLE_CLAUDEAI_MCP_SERVERS": "false",
    "MCP_CONNECTION_NONBLOCKING": "false",
}
_USAGE_KEYS = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
# Claude Code words its own errors as messages of this model.
_NO_MODEL = "<synthetic>"


class ClaudeCode(Host):
    title = "Claude Code"
    program = "claude"
    login_remedy = "Run `claude auth login`, or set CLAUDE_CODE_OAUTH_TOKEN or ANTHROPIC_API_KEY."
    idle_events = frozenset({"user", "rate_limit_event", "tool_progress", "tool_use_summary"})

    # The ids of the message that is being streamed, and of the one that made the last turn's calls.
    _streaming: str | None = None
    _calling: str | None = None

    def prepare(self) -> Launch:
        scratch = self.scratch
        scratch.write_skills(".claude/skills")
        servers = scratch.write_servers()
        settings = {
            "disableAllHooks": True,
            "disableSkillShellExecution": True,
            "permissions": {
                "allow": ["Skill", *(f"mcp__{server}" for server in servers)],
                "ask": _REFUSED_TOOLS,
                "blockReadsOutsideWorkingDirectories": True,
            },
        }
        options = {
            "model": self.request.model,
            "input-format": "stream-json",
            "output-format": "stream-json",
            "setting-sources": "project",
            "settings": scratch.write("settings.json", json.dumps(settings)),
            "mcp-config": scratch.write("mcp.json", json.dumps({"mcpServers": servers})),
            "permission-mode": "dontAsk",
            "tools": ",".join(_REFUSED_TOOLS + _USABLE_TOOLS),
        }
        if self.request.context:
            options["append-system-prompt-file"] = scratch.write("context.txt", self.request.context)
        switches = ["verbose", "include-partial-messages", "no-session-persistence", "strict-mcp-config"]
        arguments = ["-p", *(f"--{name}" for name in switches), *(f"--{k}={v}" for k, v in options.items())]
        environment = inherit_environment(_SETTING_VARIABLES, _LOGIN_VARIABLES) | _OWN_VARIABLES
        # It keeps a folder of logs for every project that it has seen.
        environment["XDG_CACHE_HOME"] = str(scratch.temporary)
        # Without `client_composed`, "@FILE" in a request would attach that file, and "/NAME" run a command.
        message = {"role": "user", "content": self.request.text}
        line = json.dumps({"type": "user", "message": message, "client_composed": True})
        return Launch(arguments, environment, f"{line}\n")

    def read_event(self, event: Json) -> bool:
        match event.get("type"):
            case "system":
                if event.get("subtype") == "init":
                    self._read_start(event)
            case "stream_event":
                self._read_stream(event["event"])
            case "assistant":
                self._read_message(event["message"])
            case "result":
                self._read_result(event)
            case _:
                return False
        self.transcript.is_mid_turn = self._streaming is not None and self._streaming == self._calling
        return True

    @cached_property
    def _tools(self) -> dict[str, str]:
        """The catalog's names, by Claude Code's."""
        return {f"mcp__{t.server}__{plain_name(t.listing['name'])}": t.name for t in self.request.tools}

    @cached_property
    def _skills(self) -> dict[str, str]:
        return {skill.folder: skill.name for skill in self.request.skills}

    def _read_start(self, event: Json) -> None:
        self.transcript.version = event["claude_code_version"]
        loaded = {*event["tools"], *event["skills"]}
        missing = [name for known, name in (self._tools | self._skills).items() if known not in loaded]
        if missing:
            self.transcript.fault = (
                f"did not load {', '.join(missing[:5])}, so its model could not choose that. Check the name "
                "and the schema, and whether your organisation's settings allow MCP servers and skills"
            )

    def _read_stream(self, event: Json) -> None:
        if event["type"] == "message_start":
            self._streaming = event["message"]["id"]
        elif event["type"] == "message_stop":
            self._streaming = None

    def _read_message(self, message: Json) -> None:
        if message["model"] == _NO_MODEL:
            return
        self.transcript.model = message["model"]
        for block in message["content"]:
            if block["type"] == "tool_use":
                self._read_call(message["id"], block["name"], block["input"])
            elif block["type"] == "text":
                self.transcript.texts.append(block["text"])
            elif block["type"] not in ("thinking", "redacted_thinking"):
                self.note_unreadable(json.dumps(block))

    def _read_call(self, message_id: str, name: str, arguments: Json) -> None:
        skill = str(dig(arguments, "skill")).strip().removeprefix("/") if name == "Skill" else None
        if skill in self._skills:
            call = Call(self._skills[skill], {})
        elif name in self._tools:
            call = Call(self._tools[name], arguments)
        else:
            self.transcript.own_calls.append(f"the skill {skill}" if skill else name)
            return
        if message_id != self._calling:
            self._calling = message_id
            self.transcript.turns.append([])
        self.transcript.turns[-1].append(call)

    def _read_result(self, event: Json) -> None:
        seen = self.transcript
        self._streaming = None
        seen.usage = {key: dig(event, "usage", key) for key in _USAGE_KEYS}
        seen.usage["cost"] = event.get("total_cost_usd")
        if event.get("stop_reason") == "refusal":
            seen.fallback = "refusal"
        elif event.get("terminal_reason") == "prompt_too_long":
            seen.fallback = "too_long"
        elif event["is_error"] or event["subtype"] != "success":
            seen.error = str(event.get("result") or event.get("errors") or event["subtype"])
            return
        elif seen.model is None or seen.version is None:
            seen.error = f"it asked no model ({event.get('result')})"
            return
        seen.is_finished = True
