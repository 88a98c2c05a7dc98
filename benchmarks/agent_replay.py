"""A replay with the router `agent`, over the framework's own time to build the same requests.

Usage: python benchmarks/agent_replay.py [--runs N] [--rounds N] [langchain|pydantic-ai|agents ...]
Both sides are whole processes, timed in CPU seconds. The answers are a loopback script's, and no model's.
"""

import argparse
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import agent_apps
from agent_models import KEY, Models

CALLS_A_RUN = 10
# A support agent's usual size: 15 tools, and a prompt of about 6,000 characters.
MORE_TOOLS = '''
def make_tool(number):
    def tool(order: int, customer: str, reason: str = "") -> str:
        """Do one more thing with an order, when the customer has asked for it and has given a reason."""
    tool.__name__ = tool.__qualname__ = f"tool_{number}"
    return tool

TOOLS = [refund, track, invoice, *map(make_tool, range(12))]
'''
# Runs the agent on each step's messages, up to the moment at which its request would leave.
BUILD = """
import asyncio, json, httpx2

class Built(BaseException): pass

def stop(transport, request):
    built.append(len(request.read()))
    raise Built

built = []
httpx2.HTTPTransport.handle_request = httpx2.AsyncHTTPTransport.handle_async_request = stop
from app import *
{ask}
async def main():
    for user, calls in steps:
        try:
            await ask(user, calls)
        except Built:
            pass

steps = json.load(open("steps.json"))
asyncio.run(main())
assert len(built) == len(steps)
"""
ASK = {
    "langchain": """
from langchain_core.messages import AIMessage, ToolMessage
async def ask(user, calls):
    messages = [("user", user)]
    for id, args, result in calls:
        call = {"id": id, "name": "track", "args": args}
        messages += [AIMessage("", tool_calls=[call]), ToolMessage(result, tool_call_id=id)]
    agent.invoke({"messages": messages})
""",
    "pydantic-ai": """
from pydantic_ai import messages as m
async def ask(user, calls):
    history = [m.ModelRequest([m.SystemPromptPart("Be brief."), m.UserPromptPart(user)])]
    for id, args, result in calls:
        history.append(m.ModelResponse([m.ToolCallPart("track", json.dumps(args), id)]))
        history.append(m.ModelRequest([m.ToolReturnPart("track", result, id)]))
    await agent.run(message_history=history)
""",
    "agents": """
config = RunConfig(tracing_disabled=True)
async def ask(user, calls):
    items = [{"role": "user", "content": user}]
    for id, args, result in calls:
        items.append({"type": "function_call", "call_id": id, "name": "track", "arguments": json.dumps(args)})
        items.append({"type": "function_call_output", "call_id": id, "output": result})
    await Runner.run(agent, items, run_config=config)
""",
}
APPS = {
    "langchain": agent_apps.LANGCHAIN,
    "pydantic-ai": agent_apps.PYDANTIC_AI,
    "agents": agent_apps.OPENAI_AGENTS,
}
SETTINGS = """
[tool.pytest.ini_options]
[tool.jev-routing]
router = "agent"
catalogs.shop = "app:agent"
now = 2024-05-15T15:00:00Z
routers.agent.usd_per_million_input = 0
"""


def write_project(folder, framework, runs):
    app = APPS[framework].replace("TOOLS = [refund, track, invoice]", MORE_TOOLS)
    (folder / "app.py").write_text(app.replace("You help shoppers.", "You help shoppers. " * 300))
    (folder / "build.py").write_text(BUILD.format(ask=ASK[framework]))
    (folder / "pyproject.toml").write_text(SETTINGS)
    (folder / "cases").mkdir()
    every_step = []
    for run in range(runs):
        user = f"Customer {run} asks where the parcels are."
        calls = [
            (f"call{n + 1:05}", {"order": n}, f"Parcel {n} is on its way. " * 20) for n in range(CALLS_A_RUN)
        ]
        steps = [{"calls": [{"tool": "track", "args": args, "result": result}]} for _, args, result in calls]
        steps[0]["user"] = user
        (folder / f"cases/run-{run}.yaml").write_text(json.dumps({"catalog": "shop", "steps": steps}))
        every_step += [(user, calls[:count]) for count in range(CALLS_A_RUN)]
    (folder / "steps.json").write_text(json.dumps(every_step))


def cpu_seconds(folder, *arguments):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def measure(framework, runs, rounds):
    replay = ("-m", "pytest", "-m", "routing", "-q")
    with tempfile.TemporaryDirectory() as name, Models(lambda body: ("track", {"order": 1})) as models:
        folder = Path(name)
        os.environ.update(MODELS_URL=models.url, OPENAI_API_KEY=KEY, PYDANTIC_AI_NO_BANNER="1")
        write_project(folder, framework, runs)
        cpu_seconds(folder, *replay, "--routing-record=stale", "--routing-accept")
        pairs = [(cpu_seconds(folder, *replay), cpu_seconds(folder, "build.py")) for _ in range(rounds)]
    ratios = sorted(ours / theirs for ours, theirs in pairs)
    ours, theirs = map(statistics.median, zip(*pairs, strict=True))
    print(
        f"{framework}, {runs * CALLS_A_RUN:,} steps: median {statistics.median(ratios):.2f} times "
        f"({ratios[0]:.2f} to {ratios[-1]:.2f}); {ours:.1f} s over {theirs:.1f} s"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("frameworks", nargs="*", default=list(APPS))
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    for each in options.frameworks:
        measure(each, options.runs, options.rounds)
