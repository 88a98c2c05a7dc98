"""The class of one program with its arguments."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from itertools import dropwhile

from pytest_jev.shell.effects import Effect, of_output, split_options
from pytest_jev.shell.text_programs import of_awk, of_sed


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
        options, operands = split_options(words[1:], _WRAPPERS[name], in_front=True)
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


def _of_program(name: str, arguments: Sequence[str], of_script: Script) -> Effect:
    if name in _SHELLS:
        options, operands = split_options(arguments, "-o -O", in_front=True)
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
    options, operands = split_options(arguments, f"{valued} {writes}")
    if _names(runs) & {name for name, _ in options}:
        return Effect.EXECUTE
    outputs = [value for name, value in options if name in writes.split()]
    if inputs is not None:
        outputs += operands[inputs:]
    return max((of_output(output) for output in outputs if output != "-"), default=Effect.READ)


def _git(arguments: Sequence[str]) -> Effect:
    own, operands = split_options(arguments, "-C -c --git-dir --work-tree", in_front=True)
    if not operands:
        if ("--version", "") in own:
            return Effect.READ
        return Effect.EXECUTE
    command, *rest = operands
    options, operands = split_options(rest, _GIT_FILTERS)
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


_BY_ARGUMENTS: dict[str, Callable[[Sequence[str]], Effect]] = {
    "git": _git,
    "awk": of_awk,
    "gawk": of_awk,
    "sed": of_sed,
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
