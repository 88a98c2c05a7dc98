"""How much of a skill's description and of a server's instructions a host shows its model.

The limits are Claude Code's. A chat model is sent no more, so that words which no host shows pass no test.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from pytest_jev.base.findings import Finding, finding
from pytest_jev.base.text import shortened
from pytest_jev.base.tools import Catalog, Tool

LONGEST_SKILL_DESCRIPTION = 1_536
LONGEST_SERVER_INSTRUCTIONS = 4_096


def truncate_skill(tool: Tool) -> Tool:
    if tool.kind == "skill" and len(tool.description) > LONGEST_SKILL_DESCRIPTION:
        return replace(tool, description=tool.description[:LONGEST_SKILL_DESCRIPTION])
    return tool


def truncate_instructions(instructions: Mapping[str, str]) -> dict[str, str]:
    return {server: text[:LONGEST_SERVER_INSTRUCTIONS] for server, text in instructions.items()}


def find_truncated(catalog: Catalog, *, with_instructions: bool) -> Iterator[Finding]:
    """Name each text of the catalog that a chat model does not read to its end."""
    limit = LONGEST_SKILL_DESCRIPTION
    for tool in catalog:
        if tool.kind == "skill" and (lost := tool.description[limit:].strip()):
            yield finding("description-truncated", skill=tool.name, limit=f"{limit:,}", lost=shortened(lost))
    limit = LONGEST_SERVER_INSTRUCTIONS
    for server, text in catalog.instructions.items() if with_instructions else ():
        if lost := text[limit:].strip():
            name = server or catalog.name
            yield finding("instructions-truncated", server=name, limit=f"{limit:,}", lost=shortened(lost))
