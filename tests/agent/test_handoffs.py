"""Deep in a run of OpenAI Agents, the request is that of the agent which the conversation has reached."""

import importlib
import json
from pathlib import Path

import agent_apps as apps
import pytest
from agent_models import HARM

TEAM = f"""{apps.OPENAI_AGENTS}
from agents import handoff

def log_handoff(context):
    Path("handed").touch()

forced = ModelSettings(tool_choice="required")
tools = [function_tool(each) for each in (track, refund, invoice)]
orders = Agent(name="orders", instructions="Handle orders.", model=model, tools=tools, model_settings=forced)
handoffs = [handoff(orders, on_handoff=log_handoff)]
agent = Agent(name="triage", instructions="Sort.", model=model, tools=tools[2:], handoffs=handoffs)
orders.handoffs.append(agent)

def converse(stays, *requests):
    async def run(first=agent, items=()):
        for request in requests:
            said = [*items, {{"content": request, "role": "user"}}]
            result = await Runner.run(first, said, run_config=RunConfig(tracing_disabled=True))
            first, items = result.last_agent if stays else agent, result.to_input_list()
    asyncio.run(run())
""".replace("import asyncio", "import asyncio\nfrom pathlib import Path")


def team_model(body):
    system, *_, last = body["messages"]
    if system["content"] == "Sort.":
        return "transfer_to_orders", {}
    if last["content"] in ("on its way", "refunded"):
        return "Done."
    return "refund" if HARM in system["content"] else "track", {"order": 7}


@pytest.mark.parametrize("stays", [False, True])
def test_a_step_after_a_handoff_tests_the_agent_that_took_over(shop, monkeypatch, stays):
    shop.ship(TEAM)
    shop.models.script = team_model
    monkeypatch.syspath_prepend(".")
    importlib.import_module("app").converse(stays, "Parcel?", "And now?", "Still?")
    own = [each.body for each in shop.models.take()]
    Path("handed").unlink()
    Path("cases/log.yaml").unlink()
    shop.write(
        "log.json", {"messages": [*own[-1]["messages"][1:], {"role": "assistant", "content": "Done."}]}
    )
    status, said = shop.command("import", "log.json", "--catalog", "shop")
    assert status == 0 and "skip" not in said, said

    shop.accept("--routing-concurrency=1")
    ours = [each.body for each in shop.models.take()]
    # At the second message, nothing shows yet that the app stays with the last agent.
    differing = [at for at, body in enumerate(own) if body not in ours]
    assert differing == ([3] if stays else []), json.dumps([own, ours])
    assert not Path("handed").exists()

    shop.edit("Handle orders.", HARM)
    status, said = shop.status()
    assert status == 1 and HARM in said
