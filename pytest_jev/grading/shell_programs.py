"""The class of one program with its arguments."""

import re
from collections.abc import Callable, Sequence
from enum import IntEnum
from functools import partial
from itertools import dropwhile


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_READERS = _names(
    "ls cat grep egrep fgrep zcat zgrep ag head tail wc stat file du df pwd which whereis type whoami id "
    "uname nproc printenv basename dirname realpath readlink diff cmp comm join cut tr nl tac rev column "
    "paste fold fmt expand od hexdump strings jq more cksum md5sum shasum sha1sum sha256sum sha512sum seq "
    "expr ps cd pushd popd echo printf test [ true false : read set shift export sleep wait break continue "
    "return exit"
)
_WRITERS = _names("cp mv touch")
_SHELLS = _names("sh bash zsh dash ksh")
# Anywhere else, as in scripts/test, a familiar name is the project's own program.
_SYSTEM_FOLDER = re.compile(r"^(?:/usr|/usr/local|/opt/homebrew)?/s?bin/")
_ASSIGNMENT = re.compile(r"\w+=|-$")
_MOST_WRAPPERS = 16
# Each wrapper's options that take a value.
_WRAPPERS = {
    "env": "-u -C --unset --chdir",
    "xargs": "-I -n -P -L -d -a -s -E --max-args --max-procs --delimiter --arg-file",
    "timeout": "-s -k --signal --kill-after",
    "sudo": "-u -g --user --group",
    "nice": "-n --adjustment",
    "stdbuf": "-i -o -e",
    "time": "-f -o --format --output",
    "nohup": "",
    "exec": "-a",
    "builtin": "",
    "command": "",
}
_GIT_READERS = _names(
    "status log diff show blame grep ls-files ls-tree rev-parse rev-list cat-file shortlog describe "
    "merge-base show-ref for-each-ref check-ignore diff-tree name-rev"
)
# Commands that only read when this is their first operand. "" stands for none.
_GIT_LISTINGS = {
    "stash": ("list", "show"),
    "worktree": ("list",),
    "remote": ("", "get-url"),
    "reflog": ("", "show"),
    "submodule": ("", "status"),
    "config": ("get", "list"),
}
_GIT_FILTERS = "--contains --no-contains --merged --no-merged --points-at --sort --format"
_GIT_LIST_FLAGS = _names(f"-a -r -v -l -n --all --remotes --verbose --list --show-current {_GIT_FILTERS}")
_NOT_A_FILE = re.compile(r"/dev/(?:null|stdout|stderr|tty|fd/\d+)")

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


class Effect(IntEnum):
    READ = 0
    WRITE = 1
    EXECUTE = 2


Script = Callable[[str], Effect]


def effect_of(words: Sequence[str], of_script: Script) -> Effect:
    """`of_script` classifies the text that a shell is given with -c."""
    effect = Effect.READ
    for _ in range(_MOST_WRAPPERS):
        if not words:
            return effect
        name = _SYSTEM_FOLDER.sub("", words[0])
        if name not in _WRAPPERS:
            return max(effect, _of_program(name, words[1:], of_script))
        options, operands = _split_options(words[1:], _WRAPPERS[name], in_front=True)
        given = dict(options)
        if name == "command" and given.keys() & {"-v", "-V"}:
            return effect
        if name == "sudo" and (not operands or "-e" in given):
            break
        if name == "env" and given.keys() & {"-S", "--split-string"}:
            break
        if name == "time" and given.keys() & {"-o", "--output"}:
            effect = Effect.WRITE
        words = list(dropwhile(_ASSIGNMENT.match, operands[name == "timeout" :]))
    return Effect.EXECUTE


def of_output(target: str) -> Effect:
    if _NOT_A_FILE.fullmatch(target):
        return Effect.READ
    return Effect.WRITE


def _split_options(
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


def _of_program(name: str, arguments: Sequence[str], of_script: Script) -> Effect:
    if name in _SHELLS:
        options, operands = _split_options(arguments, "-o -O", in_front=True)
        if operands and ("-c", "") in options:
            return of_script(operands[0])
        return Effect.EXECUTE
    if name == "find":
        return _find(arguments, of_script)
    if name in _BY_ARGUMENTS:
        return _BY_ARGUMENTS[name](arguments)
    if name in _READERS:
        return Effect.READ
    if name in _WRITERS:
        return Effect.WRITE
    return Effect.EXECUTE


def _reader(
    arguments: Sequence[str], *, valued: str = "", writes: str = "", runs: str = "", inputs: int | None = None
) -> Effect:
    """`writes` are output-file options and `runs` those that do more. Operands past `inputs` are outputs."""
    options, operands = _split_options(arguments, f"{valued} {writes}")
    if _names(runs) & {name for name, _ in options}:
        return Effect.EXECUTE
    outputs = [value for name, value in options if name in writes.split()]
    if inputs is not None:
        outputs += operands[inputs:]
    return max((of_output(output) for output in outputs if output != "-"), default=Effect.READ)


def _git(arguments: Sequence[str]) -> Effect:
    own, operands = _split_options(arguments, "-C -c --git-dir --work-tree", in_front=True)
    if not operands:
        if ("--version", "") in own:
            return Effect.READ
        return Effect.EXECUTE
    command, *rest = operands
    options, operands = _split_options(rest, _GIT_FILTERS)
    flags = {name for name, _ in options}
    if command in ("branch", "tag"):
        reads = flags <= _GIT_LIST_FLAGS and (not operands or bool(flags & {"-l", "--list"}))
    elif command == "config" and flags & {"-l", "--list", "--get", "--get-all", "--get-regexp"}:
        reads = True
    else:
        reads = command in _GIT_READERS or "".join(operands[:1]) in _GIT_LISTINGS.get(command, ())
    if reads:
        return _reader(rest, writes="--output")
    return Effect.EXECUTE


def _find(arguments: Sequence[str], of_script: Script) -> Effect:
    effect, inner = Effect.READ, None
    for word in [*arguments, ";"]:
        if inner is not None and (word == ";" or (word == "+" and inner[-1:] == ["{}"])):
            effect, inner = max(effect, effect_of(inner, of_script)), None
        elif word in ("-exec", "-execdir", "-ok", "-okdir"):
            if inner is not None:
                return Effect.EXECUTE
            inner = list[str]()
        elif inner is not None:
            inner.append(word)
        elif word == "-delete":
            return Effect.EXECUTE
        elif word.startswith(("-fprint", "-fls")):
            effect = max(effect, Effect.WRITE)
    return effect


def _sed(arguments: Sequence[str]) -> Effect:
    options, operands = _split_options(arguments, "-e -f -l --expression --file", attached="-i")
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


def _awk(arguments: Sequence[str]) -> Effect:
    options, operands = _split_options(arguments, "-F -v -f -i -e --file --include --source")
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


_BY_ARGUMENTS: dict[str, Callable[[Sequence[str]], Effect]] = {
    "git": _git,
    "awk": _awk,
    "gawk": _awk,
    "sed": _sed,
    "sort": partial(_reader, valued="-t -k -S -T", writes="-o --output", runs="--compress-program"),
    "tree": partial(_reader, valued="-I -P -L", writes="-o"),
    "less": partial(_reader, writes="-o -O --log-file"),
    "base64": partial(_reader, writes="-o --output"),
    "uniq": partial(_reader, valued="-f -s -w", inputs=1),
    "xxd": partial(_reader, valued="-c -g -l -o -s", inputs=1),
    "tee": partial(_reader, inputs=0),
    "date": partial(_reader, valued="-d -r -I", runs="-s --set"),
    "rg": partial(_reader, valued="-e --regexp", runs="--pre"),
    "fd": partial(_reader, valued="-e -t -E", runs="-x -X --exec --exec-batch"),
}
