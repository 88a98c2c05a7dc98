"""What is counted in one run: a line of runs.jsonl."""

from typing import Literal

from pydantic import BaseModel, NonNegativeInt

from pytest_jev.base.validation import CLOSED, NonNegative

Arm = Literal["on", "off"]
Slot = tuple[str, str, int, Arm]


class Tally(BaseModel):
    model_config = CLOSED | {"strict": True}

    version: Literal[1] = 1
    chat: str
    task: str
    round: int
    arm: Arm
    done: bool = False
    ended: str = ""
    steps: NonNegativeInt = 0
    seconds: NonNegative = 0.0
    chat_usd: NonNegative = 0.0
    router_usd: NonNegative = 0.0
    # False where a cost came from the settings' prices and not from the service.
    billed: bool = True
    prompt_tokens: NonNegativeInt = 0
    # None where the service never said.
    cached_tokens: NonNegativeInt | None = None
    menus: NonNegativeInt = 0
    fallbacks: NonNegativeInt = 0
    retries: NonNegativeInt = 0
    recovered: NonNegativeInt = 0
    outside_menu: NonNegativeInt = 0

    @property
    def slot(self) -> Slot:
        return self.chat, self.task, self.round, self.arm

    @property
    def usd(self) -> float:
        return self.chat_usd + self.router_usd
