"""The table of frameworks' own message shapes. A new one is one file in this folder and one row here."""

from typing import Any

from pytest_jev.importers.messages import langchain, pydantic_ai, vercel

# Each rewrites one item as chat messages, or gives None for an item that is not its own.
SHAPES = (langchain.plain_messages, pydantic_ai.plain_messages, vercel.plain_messages)


def rewritten(item: dict[str, Any]) -> list[dict[str, Any]] | None:
    for shape in SHAPES:
        messages = shape(item)
        if messages is not None:
            return messages
    return None
