"""A program that acts as `claude -p` or `codex exec` does: it reads their files, calls the stubs, and gives
their events. The events have the shapes of Claude Code 2.1.358 and Codex 0.177.3.

Usage: fake_host.py FOLDER HOST_ARGUMENT...

FOLDER/plays.json has a list of moves for each request, and each run is noted in FOLDER/runs.jsonl. A move is
  {"calls": [[TOOL, ARGUMENTS], ...]}   one turn; "$RESULT" in an argument is the last result
  {"skill": NAME}, {"shell": COMMAND}, {"say": TEXT}, {"error": TEXT}
  {"print": LINE}, {"silent_call": TOOL}, {"exit": STDERR}, {"hang": true}
A move with "if_described" or "unless_described" depends on that text being in a tool's description.
"""

import json
import os
import re
import signal
import subprocess
import sys
import time
import tomllib
from pathlib import Path

FOLDER, ARGUMENTS = Path(sys.argv[1]), sys.argv[2:]
OPTIONS = dict(argument[2:].split("=", 1) for argument in ARGUMENTS if "=" in argument)
SETUP = json.loads((FOLDER / "plays.json").read_text())


def emit(**event):
    print(json.dumps(event), flush=True)


class Stub:
    def __init__(self, server):
        command = [server["command"], *server["args"]]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        assert "error" in self.ask("server/discover")
        self.instructions = self.ask("initialize", protocolVersion="2025-11-25")["result"].get("instructions")
        self.tools = self.ask("tools/list")["result"]["tools"]

    def ask(self, method, **params):
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        print(json.dumps(message), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())


class Host:
    turns = 0
    result = ""

    def load(self, servers, skills):
        self.stubs = {name: Stub(server) for name, server in servers.items()}
        self.tools = {tool["name"]: name for name, stub in self.stubs.items() for tool in stub.tools}
        self.skills = {path.parent.name: path.read_text() for path in Path(skills).glob("*/SKILL.md")}

    def serve(self, tool, arguments):
        meta = {"itemId": f"script_{self.turns}"}
        reply = self.stubs[self.tools[tool]].ask("tools/call", name=tool, arguments=arguments, _meta=meta)
        self.result = reply["result"]["content"][0]["text"]
        with open(FOLDER / "results.jsonl", "a") as results:
            print(json.dumps([arguments, self.result]), file=results)


class ClaudeCode(Host):
    def __init__(self):
        self.request = json.loads(sys.stdin.read())["message"]["content"]
        self.load(json.loads(Path(OPTIONS["mcp-config"]).read_text())["mcpServers"], ".claude/skills")
        context = OPTIONS.get("append-system-prompt-file")
        self.context = context and Path(context).read_text()

    def start(self):
        served = [(tool["name"], server) for server, stub in self.stubs.items() for tool in stub.tools]
        tools = [self.name(tool, server) for tool, server in served if tool != SETUP.get("drops")]
        emit(type="system", subtype="ui_invalidate")
        version = SETUP["version"]
        emit(type="system", subtype="init", tools=tools, skills=[*self.skills], claude_code_version=version)

    def name(self, tool, server=None):
        return f"mcp__{server or self.tools[tool]}__{re.sub(r'[^A-Za-z0-9_-]', '_', tool)}"

    def answer(self, *blocks, model="scripted-model"):
        message = {"id": f"msg_{self.turns}", "model": model}
        emit(type="stream_event", event={"type": "message_start", "message": message})
        for block in blocks:
            emit(type="assistant", message=message | {"content": [block]}, parent_tool_use_id=None)
        emit(type="stream_event", event={"type": "message_stop"})

    def use(self, *calls):
        self.answer(*({"type": "tool_use", "name": name, "input": given} for name, given in calls))

    def calls(self, calls):
        self.use(*((self.name(tool), arguments) for tool, arguments in calls))
        for call in calls:
            self.serve(*call)

    def skill(self, name):
        self.use(("Skill", {"skill": name}))

    def shell(self, command):
        self.use(("Bash", {"command": command}))

    def say(self, text):
        self.answer({"type": "text", "text": text})
        self.end(result=text)

    def error(self, text):
        self.answer({"type": "text", "text": text}, model="<synthetic>")
        reason = "prompt_too_long" if "context window" in text else "api_error"
        self.end(result=text, is_error=True, terminal_reason=reason)

    def interrupted(self):
        self.end(is_error=True, subtype="error_during_execution")

    def end(self, **fields):
        usage = {"input_tokens": 1000 * self.turns, "output_tokens": 20}
        cost = SETUP.get("cost", 0.01)
        usual = {"subtype": "success", "is_error": False, "usage": usage, "total_cost_usd": cost}
        emit(type="result", **usual | fields)
        sys.exit()


class Codex(Host):
    items = 0

    def __init__(self):
        self.request, self.home = sys.stdin.read(), Path(os.environ["CODEX_HOME"])
        config = tomllib.loads((self.home / "config.toml").read_text())
        self.load(config["mcp_servers"], ".agents/skills")
        self.context = config.get("developer_instructions")

    def start(self):
        (self.home / "sessions").mkdir()
        self.log(cli_version=SETUP["version"])
        self.log(skills=[f"r0/{name}/SKILL.md" for name in self.skills if name != SETUP.get("drops")])
        emit(type="thread.started")
        emit(type="turn.started")

    @property
    def usage(self):
        return {"input_tokens": 1000 * self.turns, "cached_input_tokens": 0, "output_tokens": 20}

    def log(self, **payload):
        with open(self.home / "sessions/rollout.jsonl", "a") as log:
            print(json.dumps({"payload": payload}), file=log)

    def item(self, work=lambda: None, **item):
        self.items += 1
        self.log(turn_token_usage=self.usage)
        emit(type="item.started", item=item | {"id": f"item_{self.items}"})
        work()
        emit(type="item.completed", item=item | {"id": f"item_{self.items}"})

    def calls(self, calls):
        for tool, arguments in calls:
            call = {"server": self.tools[tool], "tool": tool, "arguments": arguments}
            self.item(
                lambda call=call: self.serve(call["tool"], call["arguments"]), type="mcp_tool_call", **call
            )

    def skill(self, name):
        self.shell(f"sed -n 1,200p {Path.cwd()}/.agents/skills/{name}/SKILL.md")

    def shell(self, command):
        self.item(type="command_execution", command=f"/bin/bash -c '{command}'")

    def say(self, text):
        emit(type="item.completed", item={"id": "last", "type": "agent_message", "text": text})
        emit(type="turn.completed", usage=self.usage)
        sys.exit()

    def error(self, text):
        emit(type="error", message=text)
        emit(type="turn.failed", error={"message": text})
        sys.exit(1)

    def interrupted(self):
        sys.exit(1)


def hang():
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    child = subprocess.Popen(["sleep", "600"])
    (FOLDER / "pids.tmp").write_text(f"{os.getpid()} {child.pid}")
    (FOLDER / "pids.tmp").rename(FOLDER / "pids")
    time.sleep(600)


def play(host):
    listings = {name: stub.tools for name, stub in host.stubs.items()}
    run = {
        "request": host.request,
        "context": host.context,
        "tools": listings,
        "instructions": {name: stub.instructions for name, stub in host.stubs.items()},
        "skills": host.skills,
        "environment": {name: os.environ.get(name) for name in SETUP.get("variables", [])},
        "login": os.path.realpath(Path(os.environ.get("CODEX_HOME", ""), "auth.json")),
        "files": [str(path) for path in Path().rglob("*") if path.is_file()],
        "folder": os.getcwd(),
    }
    with open(FOLDER / "runs.jsonl", "a") as runs:
        print(json.dumps(run), file=runs)
    host.start()
    described = json.dumps(listings)
    for move in [*SETUP["plays"].get(host.request, []), {"say": "Done."}]:
        if move.pop("if_described", "") not in described or move.pop("unless_described", "\0") in described:
            continue
        host.turns += 1
        ((kind, value),) = json.loads(json.dumps(move).replace("$RESULT", host.result)).items()
        if kind == "print":
            print(value, flush=True)
        elif kind == "silent_call":
            host.serve(value, {})
        elif kind == "exit":
            sys.exit(value)
        elif kind == "hang":
            hang()
        else:
            getattr(host, kind)(value)


running = Codex() if "exec" in ARGUMENTS else ClaudeCode()
try:
    play(running)
except KeyboardInterrupt:
    running.interrupted()
