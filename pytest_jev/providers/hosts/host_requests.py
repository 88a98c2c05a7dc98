"""What a host is asked. A request's body is its recording's identity, and holds all that a run needs."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from pytest_jev.base.json_values import Json, compact_json, json_object
from pytest_jev.base.run import PLAIN_RESULT, Call, Expectation
from pytest_jev.base.tools import Catalog, Tool, function_definition
from pytest_jev.providers.apis.conversation import split_server_instructions, with_server_instructions

# For tools whose catalog names no server.
_DEFAULT_SERVER = "tools"
_PREFIXED = re.compile(r"mcp__(?P<server>.+?)__(?P<tool>.+)")


@dataclass(frozen=True)
class Script:
    """What a step's calls return, and when its host is stopped.

    A host takes all its turns in one run, so it needs these before it starts.
    """

    lookups: Mapping[str, str] = field(default_factory=dict)
    # Each has `tool` and `result`. It has `args` too if another result is for the same tool.
    results: Sequence[Json] = ()
    # The host is stopped after this many calls that are no lookups. None lets it go on until it answers.
    picks: int | None = 1

    def is_complete(self, turns: Sequence[Sequence[Call]]) -> bool:
        picks = sum(call.tool not in self.lookups for turn in turns for call in turn)
        return self.picks is not None and picks >= self.picks

    def first_result(self, tool: str) -> str:
        results = (entry["result"] for entry in self.results if entry["tool"] == tool)
        return self.lookups.get(tool, next(results, PLAIN_RESULT))


def write_script(
    lookups: Mapping[str, str], expected: Sequence[Expectation], given: Mapping[str, str], goes_on: bool
) -> Script:
    """Leave out all that cannot change a result, so that editing a label seldom costs a recording.

    `given` has results by tool, for the calls that are no lookups and get none from `expected`.
    """
    picks = None if goes_on else max(len(expected), 1)
    results: list[Json] = []
    for tool in sorted({*given, *(tool for entry in expected for tool in entry.tools)} if picks != 1 else ()):
        usual = given.get(tool, PLAIN_RESULT)
        entries = [(e.args, usual if e.result is None else e.result) for e in expected if tool in e.tools]
        if len({result for _, result in entries}) > 1:
            results += [{"tool": tool, "result": result, "args": args or {}} for args, result in entries]
        elif (result := entries[0][1] if entries else usual) != PLAIN_RESULT:
            results.append({"tool": tool, "result": result})
    return Script(dict(sorted(lookups.items())), results, picks)


def write_body(model: str, request: str, context: str | None, catalog: Catalog, script: Script) -> str:
    """The body has the shape of a chat completion, so that staleness can name the part that changed."""
    step: Json = {"request": request}
    if script.lookups:
        step["lookups"] = script.lookups
    if script.results:
        step["results"] = script.results
    if script.picks != 1:
        step["calls to wait for"] = script.picks
    messages = [{"role": "system", "content": context}] if context else []
    messages.append({"role": "user", "content": compact_json(step)})
    if catalog.instructions:
        messages = with_server_instructions(messages, catalog.instructions)
    return compact_json({"model": model, "messages": messages, "tools": list(map(_define_tool, catalog))})


def _define_tool(tool: Tool) -> Json:
    if tool.kind == "skill":
        skill: Json = {"name": tool.name, "description": tool.description, "kind": "skill"}
        return {"type": "function", "function": skill | ({"hidden": True} if tool.hidden_from_codex else {})}
    definition = function_definition(tool)
    if tool.server:
        definition["function"]["server"] = tool.server
    return definition


class Skill(NamedTuple):
    name: str
    description: str
    is_hidden_from_codex: bool

    @property
    def folder(self) -> str:
        """The name that the host knows it by. A catalog's name must not lead out of the scratch project."""
        return re.sub(r"^\.|[^\w.:-]", "-", self.name)


class ServedTool(NamedTuple):
    # The catalog's name, which may have its server's in front.
    name: str
    server: str
    # Its entry in the server's `tools/list`.
    listing: Json


class HostRequest(NamedTuple):
    model: str
    text: str
    # The instructions of the step's agent, which follow the host's own.
    context: str
    tools: list[ServedTool]
    skills: list[Skill]
    # By server.
    instructions: dict[str, str]
    script: Script

    @property
    def servers(self) -> list[str]:
        return list(dict.fromkeys([*(tool.server for tool in self.tools), *self.instructions]))


def read_body(body: str) -> HostRequest:
    data = json_object(body) or {}
    *system, user = data["messages"]
    context, instructions = split_server_instructions(system[0]["content"] if system else "")
    step = json_object(user["content"]) or {}
    tools, skills = [], []
    for function in (tool["function"] for tool in data["tools"]):
        if function.get("kind") == "skill":
            skills.append(Skill(function["name"], function["description"], "hidden" in function))
        else:
            tools.append(_serve_tool(function))
    return HostRequest(
        data["model"],
        step["request"],
        context,
        tools,
        skills,
        {plain_name(server or _DEFAULT_SERVER): text for server, text in instructions.items()},
        Script(step.get("lookups", {}), step.get("results", ()), step.get("calls to wait for", 1)),
    )


def _serve_tool(function: Json) -> ServedTool:
    name, server = function["name"], function.get("server")
    # The host puts the server's name in front again.
    if server:
        name = name.removeprefix(f"mcp__{server}__")
    elif prefixed := _PREFIXED.fullmatch(name):
        server, name = prefixed.groups()
    schema = {"type": "object", **function["parameters"]}
    listing = {"name": name, "description": function["description"], "inputSchema": schema}
    return ServedTool(function["name"], plain_name(server or _DEFAULT_SERVER), listing)


def plain_name(name: str) -> str:
    """Replace what the hosts do not allow in the name of a server or a tool."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)
