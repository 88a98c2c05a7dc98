"""The reference agent: a small loop over five tools."""

import os
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

from pytest_jev.base.json_values import dig
from pytest_jev.base.run import Call, Run, Step
from pytest_jev.base.text import MEGABYTE
from pytest_jev.base.tools import Catalog, Tool
from pytest_jev.experiments.ab.sandbox import COMMAND_SECONDS, MOST_OUTPUT_BYTES, WORKSPACE
from pytest_jev.experiments.ab.trial import Trial
from pytest_jev.providers.apis.conversation import ChatMessage, calls_in

INSTRUCTIONS = (
    "You are a programmer working in a small project. Use the tools to do the task: read what you need, "
    "change the code and run the tests. Paths are relative to the project's folder, and there is no network. "
    "End by calling report."
)
_MOST_MATCHES = 100
_MOST_CALLS_A_STEP = 20


def _tool(name: str, description: str, **arguments: str) -> Tool:
    properties = {key: {"type": "string", "description": text} for key, text in arguments.items()}
    return Tool(name, description, {"type": "object", "properties": properties, "required": list(arguments)})


TOOLS = Catalog(
    (
        _tool("read_file", "Read a file of the project, or list a folder.", path="A file or a folder"),
        _tool("search_workspace", "Search every file for lines that hold a text.", query="Plain text"),
        _tool(
            "write_file",
            "Create a file, or replace all of its content, to write or fix code.",
            path="The file",
            content="Its whole new content",
        ),
        _tool("terminal", "Run a shell command, such as the tests.", command="A command for sh"),
        _tool(
            "report",
            "End the task, saying that it is done or that you are blocked.",
            status="done or blocked",
            summary="What you did, or what is in the way",
        ),
    ),
    "reference",
)


def reference_agent(trial: Trial) -> str:
    """Works until the model reports or stops calling tools, and returns which it was."""
    messages: list[ChatMessage] = [
        {"role": "system", "content": INSTRUCTIONS},
        {"role": "user", "content": trial.prompt},
    ]
    past = Run(agent="reference", context=INSTRUCTIONS)
    while True:
        user = None if past.steps else trial.prompt
        message = trial.chat(messages, trial.menu(TOOLS, past, user))
        calls = calls_in(message)
        if not calls:
            return "answered without a tool"
        messages.append(message)
        made = []
        for index, call in enumerate(calls):
            if call.tool == "report":
                is_blocked = str(dig(call.args, "status")).strip().lower() == "blocked"
                if is_blocked:
                    return "reported blocked"
                return "reported done"
            if index < _MOST_CALLS_A_STEP:
                ok, result = _use(trial, call)
            else:
                ok, result = False, "Too many calls at once."
            made.append(replace(call, result=result, ok=ok))
            call_id = dig(message, "tool_calls", index, "id")
            messages.append({"role": "tool", "tool_call_id": call_id, "content": result})
        text = message.get("content")
        step = Step(user=user, text=text if isinstance(text, str) else None, calls=tuple(made))
        past = replace(past, steps=(*past.steps, step))


def _use(trial: Trial, call: Call) -> tuple[bool, str]:
    """Run one tool call. A mistake is reported to the model, which may correct it."""
    if call.tool not in TOOLS:
        return False, f"There is no tool {call.tool}. The tools are {', '.join(TOOLS.names)}."
    needed = dig(TOOLS[call.tool].parameters, "required")
    if not all(isinstance(dig(call.args, name), str) for name in needed):
        return False, f"{call.tool} takes a JSON object with text for: {', '.join(needed)}."
    try:
        match call.tool:
            case "read_file":
                return True, _read(_inside(trial.folder, call.args["path"]))
            case "write_file":
                return True, _write(_inside(trial.folder, call.args["path"]), call.args["content"])
            case "search_workspace":
                matches = islice(_matches(trial.folder, call.args["query"]), _MOST_MATCHES)
                return True, "\n".join(matches) or "No line holds that text."
            case _:
                status, output = trial.shell(call.args["command"])
                end = f"stopped after {COMMAND_SECONDS:g} s" if status is None else f"exit status {status}"
                return status == 0, f"{output}\n[{end}]".lstrip("\n")
    except OSError as error:
        return False, f"{call.tool} failed: {error.strerror}."
    except ValueError as error:
        return False, f"{call.tool} failed: {error}."


def _inside(folder: Path, typed: str) -> Path:
    # The terminal shows the folder as /workspace.
    if f"{typed}/".startswith(f"{WORKSPACE}/"):
        typed = "." + typed.removeprefix(WORKSPACE)
    path = Path(os.path.realpath(folder / typed))
    if not path.is_relative_to(folder):
        raise ValueError("the path leads outside the project")
    if path.exists() and not (path.is_file() or path.is_dir()):
        raise ValueError("that is neither a file nor a folder")
    return path


def _read(path: Path) -> str:
    if path.is_dir():
        text = "\n".join(
            f"{entry.name}/" if entry.is_dir() else entry.name for entry in sorted(path.iterdir())
        )
    else:
        with path.open(encoding="utf-8", errors="replace") as file:
            text = file.read(MOST_OUTPUT_BYTES + 1)
    if len(text) > MOST_OUTPUT_BYTES:
        return f"{text[:MOST_OUTPUT_BYTES]}\n[cut here; read the rest in the terminal]"
    return text or "[empty]"


def _write(path: Path, content: str) -> str:
    path.parent.mkdir(parents=True, exist_ok=True)
    return f"Wrote {path.write_bytes(content.encode())} bytes."


def _matches(folder: Path, query: str) -> Iterator[str]:
    wanted = query.casefold()
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if name not in (".git", "__pycache__"))
        for path in (Path(parent, name) for name in sorted(names)):
            if not path.is_symlink() and path.is_file() and path.stat().st_size <= MEGABYTE:
                for number, line in enumerate(path.read_text("utf-8", "replace").split("\n"), 1):
                    if wanted in line.casefold():
                        yield f"{path.relative_to(folder)}:{number}: {line[:200]}"
