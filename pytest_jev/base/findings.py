"""What a run or a command has to say beside its result. Each finding has a code, and is worded only here."""

from dataclasses import dataclass, field
from typing import Literal

# A note only informs. A warning asks for a look, and never stands in for a failure.
Severity = Literal["note", "warning"]

WORDING: dict[str, tuple[Severity, str]] = {
    # The suite.
    "no-cases": ("warning", "{advice}"),
    # The comparison with the baseline.
    # The answers.
    # Recording.
    # Catalogs, servers and hosts.
    "old-build": (
        "warning",
        "this run may have tested an old build of the server, since {source} is newer than {build}/; "
        'put the build in its command, as in {{command = "npm run build && node {build}/index.js"}}',
    ),
    "description-ends-at-hash": (
        "warning",
        'YAML ends the description of the skill {skill} before "{lost}", so no model reads that; '
        "put the description in quotes",
    ),
    "description-truncated": (
        "warning",
        "a model reads only the first {limit} characters of the skill {skill}, as in Claude Code; "
        'it does not read "{lost}"',
    ),
    "instructions-truncated": (
        "warning",
        "a model reads only the first {limit} characters of the instructions of {server}, as in Claude Code; "
        'it does not read "{lost}"',
    ),
    "hidden-from-codex": (
        "note",
        "Codex never chooses the skill {skill} by itself, since its agents/openai.yaml sets "
        "allow_implicit_invocation to false",
    ),
    "secret-in-tools": ("warning", "[REDACTED] stands for a secret that the server repeated in: {names}"),
    "no-description": ("warning", "these have no description, so a router sees only the name: {names}"),
    # Imports.
    # Other commands.
}


@dataclass(frozen=True, slots=True)
class Finding:
    code: str
    # What fills the places in its wording.
    values: dict[str, str] = field(default_factory=dict, hash=False)

    @property
    def severity(self) -> Severity:
        return WORDING[self.code][0]

    @property
    def text(self) -> str:
        return WORDING[self.code][1].format_map(self.values)

    def __str__(self) -> str:
        return f"{self.severity}: {self.text}"


def finding(code: str, /, **values: object) -> Finding:
    return Finding(code, {name: str(value) for name, value in values.items()})
