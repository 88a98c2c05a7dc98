"""Where MCP servers' instructions stand in a request: at the end of its system prompt."""

import html
import re
from collections.abc import Mapping, Sequence

from pytest_jev.base.host_limits import truncate_instructions
from pytest_jev.providers.apis.conversation import ChatMessage, text_of

# Part of every recorded request that has them.
_BLOCK = '<mcp_server_instructions server="{}">\n{}\n</mcp_server_instructions>'
_ANY_BLOCK = re.compile(r"(?:\A|\n\n)" + _BLOCK.format(r'([^"]*)', "(.*?)"), re.DOTALL)


def with_server_instructions(
    messages: Sequence[ChatMessage], instructions: Mapping[str, str]
) -> list[ChatMessage]:
    parts = [
        _BLOCK.format(html.escape(server), text)
        for server, text in truncate_instructions(instructions).items()
    ]
    if messages and messages[0].get("role") == "system":
        parts, messages = [text_of(messages[0]), *parts], messages[1:]
    return [{"role": "system", "content": "\n\n".join(parts)}, *messages]


def split_server_instructions(system: str) -> tuple[str, dict[str, str]]:
    """A recorded system prompt without them, and each server's."""
    instructions = {html.unescape(server): text for server, text in _ANY_BLOCK.findall(system)}
    return _ANY_BLOCK.sub("", system), instructions
