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
