"""The three classes, and the reading of options that the programs share."""

import re
from collections.abc import Sequence
from enum import IntEnum

_NOT_A_FILE = re.compile(r"/dev/(?:null|stdout|stderr|tty|fd/\d+)")


class Effect(IntEnum):
    READ = 0
    WRITE = 1
    EXECUTE = 2


def of_output(target: str) -> Effect:
    if _NOT_A_FILE.fullmatch(target):
        return Effect.READ
    return Effect.WRITE


def split_options(
    words: Sequence[str], valued: str = "", *, attached: str = "", in_front: bool = False
) -> tuple[list[tuple[str, str]], list[str]]:
    """Options with their values, and operands, as getopt reads them, but knowing only some options.

    `valued` lists those that take a value, and `attached` those that may have one in the same word.
    With `in_front`, the first operand ends the options.
    """
    takes_value = valued.split()
    options: list[tuple[str, str]] = []
    operands: list[str] = []
    rest = iter(words)
    for word in rest:
        if word == "--":
            operands += rest
        elif word.startswith("--"):
            name, equals, value = word.partition("=")
            options.append((name, next(rest, "") if name in takes_value and not equals else value))
        elif word.startswith("-") and word != "-":
            for at in range(1, len(word)):
                name = f"-{word[at]}"
                if name in takes_value or name == attached:
                    options.append((name, word[at + 1 :] or ("" if name == attached else next(rest, ""))))
                    break
                options.append((name, ""))
        else:
            operands += [word, *rest] if in_front else [word]
    return options, operands
