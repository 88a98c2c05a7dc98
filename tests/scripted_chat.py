"""A chat service that solves tasks by script and bills by tokens. Nothing here is a real model's answer."""

import json
from bisect import bisect
from collections import Counter, defaultdict
from os.path import commonprefix

from support import choice_answer

from pytest_jev.experiments.ab.task import SHIPPED, load_tasks

USD_PER_TOKEN = {"fresh": 1e-6, "cached": 1e-7, "written": 4e-6}
USD_PER_ROUTING = 0.00002


def calling(*calls):
    entries = [
        {"id": f"c{n}", "type": "function", "function": {"name": name, "arguments": json.dumps(args)}}
        for n, (name, args) in enumerate(calls)
    ]
    return {"role": "assistant", "content": None, "tool_calls": entries}


def saying(text):
    return {"role": "assistant", "content": text}


def completion(message, **usage):
    usage = {"prompt_tokens": 100, "completion_tokens": 10, "cost": 0.001} | usage
    return {"model": "scripted", "choices": [{"message": message}], "usage": usage}


def tools_in(body):
    return [tool["function"]["name"] for tool in body.get("tools", [])]


def step_of(body):
    return sum(message["role"] == "assistant" for message in body["messages"])


def script_for(task):
    return [
        ("read_file", {"path": "."}),
        *(("read_file", {"path": str(file)}) for file in task.files("start")),
        *(
            ("write_file", {"path": str(file), "content": (task.path / "solution" / file).read_text()})
            for file in task.files("solution")
        ),
        ("terminal", {"command": "ls"}),
        ("report", {"status": "done", "summary": "Solved by script."}),
    ]


class ScriptedChat:
    """`books[model]` has one entry a run. The models in `caching` have a prefix cache, with tools first."""

    def __init__(self, caching=(), tasks=SHIPPED):
        self.scripts = {task.prompt: script_for(task) for task in load_tasks(tasks)}
        self.caching = caching
        self.books = defaultdict(Counter)
        self._prompts = defaultdict(list)

    def __call__(self, body):
        opening = body["messages"][1]["content"]
        name, args = self.next_call(opening, step_of(body))
        message = calling((name, args)) if name in tools_in(body) else saying(f"I need {name}.")
        prompt = json.dumps(body["tools"]) + json.dumps(body["messages"])
        cached = self._cached(body["model"], prompt) if body["model"] in self.caching else 0
        read, written = len(prompt) // 4, len(json.dumps(message)) // 4
        tokens = {"fresh": read - cached, "cached": cached, "written": written}
        cost = sum(USD_PER_TOKEN[kind] * count for kind, count in tokens.items())
        self.books[body["model"], opening].update(usd=cost, read=read, cached=cached, requests=1)
        details = {"cached_tokens": cached}
        return completion(
            message, prompt_tokens=read, completion_tokens=written, cost=cost, prompt_tokens_details=details
        )

    def next_call(self, opening, step):
        return next(script for prompt, script in self.scripts.items() if prompt in opening)[step]

    def _cached(self, model, prompt):
        earlier = self._prompts[model]
        # In sorted order, the longest shared prefix is with a neighbour.
        at = bisect(earlier, prompt)
        shared = [commonprefix([prompt, other]) for other in earlier[max(at - 1, 0) : at + 1]]  # noqa: RUF071
        earlier.insert(at, prompt)
        return max(map(len, shared), default=0) // 4


class ScriptedRouter:
    """Knows the script, and is wrong once a run, so that a retry is billed too."""

    def __init__(self, chat):
        self.requests = Counter()
        self._chat = chat

    def __call__(self, body):
        opening = body["state"]["latest_message"]
        name, _ = self._chat.next_call(opening, self.requests[opening])
        self.requests[opening] += 1
        return choice_answer("search_workspace" if name == "terminal" else name, cost=USD_PER_ROUTING)
