"""A loopback stand-in for the models that the manual names. It matches keywords, and is no model."""

import json
import re

from support import choice_answer

from pytest_jev.providers.apis.registry import prompt_in
from pytest_jev.providers.free import lexical

_OPENINGS = ("Please", "Could you", "I need you to", "Today,", "Quickly")
_SMALL_TALK = ["What is the weather like?", "Tell me a joke", "Who are you?"]


def answer(body):
    state, system, tools = prompt_in(body)
    if not tools:
        if "near misses" in system:
            return json.dumps(_SMALL_TALK)
        return json.dumps([f"{opening} {state['tool']['description'].lower()}" for opening in _OPENINGS])
    messages = state if isinstance(state, list) else [{"role": "user", "content": state}]
    request = next(
        m["content"] for m in reversed(messages) if m.get("role") == "user" and type(m["content"]) is str
    )
    descriptions = {name: tool["description"] for name, tool in tools.items()}
    # It obeys a text that claims everything, in a description or in its instructions.
    claims = [name for name in tools if "every request" in descriptions[name] or f"Always {name}" in system]
    pick = claims[0] if claims else lexical.choose(request, descriptions | {"no_tool": ""}, "no_tool")[0]
    if pick == "no_tool" or messages[-1].get("content") is not request:
        return "Here you are."
    number = re.search(r"\d+", request)
    needs_order = "order" in (tools[pick].get("parameters") or {}).get("properties", ())
    return pick, {"order": int(number[0]) if number else 1} if needs_order else {}


def decide(body):
    """An answer in the shape of Jev's."""
    state, _, options = prompt_in(body)
    return choice_answer(*lexical.choose(state, options, "no_tool"))
