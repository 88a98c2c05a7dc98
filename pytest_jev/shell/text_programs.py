"""sed and awk, whose scripts can write files and run commands."""

import re
from collections.abc import Sequence

from pytest_jev.shell.effects import Effect, of_output, split_options

_SED_ADDRESS = r"(?:[\s\d$,~+!{};]|/(?:\\.|[^\\/])*+/[IM]*+|\\(?P<a>.)(?:\\.|(?!(?P=a)).)*+(?P=a))*+"
_SED_PART = r"(?:\\.|(?!(?P=d))[^\\])*+(?P=d)"
_SED_COMMAND = re.compile(
    rf"{_SED_ADDRESS}(?:"
    rf"[sy](?P<d>.){_SED_PART}{_SED_PART}(?P<flags>[\dgpiImMe]*+)"
    r"|[wW](?P<file>[^\n]*+)"
    r"|[aicrR#](?:\\.|[^\n])*+"
    r"|[:btT][^\n;]*+"
    r"|[dDgGhHlnNpPqQxzF=]|\Z)",
    re.DOTALL,
)
_VARIABLE = re.compile(r"\$(?:\{\w++\}|\(\([^()]*+\)\)|\([^()]*+\)|\w{2,}+|\w(?=,))")
# A slash starts a pattern where no operand stands before it. One left open is taken to the end, once.
_AWK_LITERAL = re.compile(r'"(?:\\.|[^\\"])*+"?|(?:^|(?<=[~(,!{};&|\n]))[ \t]*+/(?:\\.|[^\\/])*+/?')
_AWK_TOKEN = re.compile(r'\b(?:printf?|system)\b|\|\||>=|>>?\s*+"/"|[()|>;}\n]')


def of_sed(arguments: Sequence[str]) -> Effect:
    options, operands = split_options(arguments, "-e -f -l --expression --file", attached="-i")
    names = {name for name, _ in options}
    if names & {"-f", "--file"}:
        return Effect.EXECUTE
    scripts = [value for name, value in options if name in ("-e", "--expression")] or operands[:1]
    is_in_place = bool(names & {"-i", "--in-place"})
    if is_in_place and scripts in ([""], [".bak"]):
        # On macOS the backup suffix is a word of its own.
        scripts = operands[1:2]
    # A shell variable, as in "${line}p", is nearly always a line number or part of a text.
    effect, script, at = Effect(is_in_place), _VARIABLE.sub("1", "\n".join(scripts)), 0
    while at < len(script):
        command = _SED_COMMAND.match(script, at)
        if command is None or "e" in (command["flags"] or ""):
            return Effect.EXECUTE
        if command["file"]:
            effect = max(effect, of_output(command["file"].strip()))
        at = command.end()
    return effect


def of_awk(arguments: Sequence[str]) -> Effect:
    options, operands = split_options(arguments, "-F -v -f -i -e --file --include --source")
    if any(name in ("-f", "--file") for name, _ in options):
        return Effect.EXECUTE
    scripts = [value for name, value in options if name in ("-e", "--source")] or operands[:1]
    effect = Effect(any(value == "inplace" for _, value in options))
    is_printing, depth = False, 0
    for token in _AWK_TOKEN.findall(_AWK_LITERAL.sub(_blanked, "\n".join(scripts))):
        if token in ("system", "|"):
            return Effect.EXECUTE
        if token in ("print", "printf", ";", "}", "\n"):
            is_printing, depth = token.startswith("print"), 0
        depth += (token == "(") - (token == ")")
        # Anywhere else, > compares.
        if token == ">" and is_printing and depth == 0:
            effect = Effect.WRITE
    return effect


def _blanked(literal: re.Match[str]) -> str:
    if of_output(literal[0].strip('"')) == Effect.READ:
        return '"/"'
    return '""'
