"""The class of one program with its arguments."""

import re
from collections.abc import Callable, Sequence
from enum import IntEnum


class Effect(IntEnum):
    READ = 0
    WRITE = 1
    EXECUTE = 2


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_READERS = _names(
    "ls cat grep egrep fgrep head tail wc stat file du df pwd which type whoami id uname printenv basename "
    "dirname realpath readlink diff cmp comm cut tr nl tac rev column paste fold od hexdump strings jq less "
    "more md5sum sha1sum sha256sum seq ps date cd pushd popd echo printf test [ true false : read set exit"
)
_WRITERS = _names("cp mv touch")
_GIT_READERS = _names("status log diff show blame grep ls-files ls-tree rev-parse rev-list cat-file shortlog")
_SHELLS = _names("sh bash zsh dash")
# Each wrapper's options that take a value.
_WRAPPERS = {
    "env": _names("-u -C --unset --chdir"),
    "xargs": _names("-I -n -P -L -d -a -s -E"),
    "timeout": _names("-s -k --signal --kill-after"),
    "sudo": _names("-u -g"),
    "nice": _names("-n"),
    "time": _names(""),
    "nohup": _names(""),
    "command": _names(""),
}
HARMLESS_TARGETS = _names("/dev/null /dev/stdout /dev/stderr /dev/tty -")

Script = Callable[[str], Effect]


def effect_of(words: Sequence[str], of_script: Script) -> Effect:
    """`of_script` classifies the text that a shell is given with -c."""
    while words and (name := words[0].rpartition("/")[2]) in _WRAPPERS:
        if name == "command" and words[1:2] and words[1] in ("-v", "-V"):
            return Effect.READ
        words = _after_options(words[1:], _WRAPPERS[name])[name == "timeout" :]
    if not words:
        return Effect.READ
    name, arguments = words[0].rpartition("/")[2], words[1:]
    if name in _SHELLS:
        flags = [at for at, word in enumerate(arguments[:-1]) if re.fullmatch(r"-[a-z]*c[a-z]*", word)]
        return of_script(arguments[flags[0] + 1]) if flags else Effect.EXECUTE
    if name == "find":
        return _find(arguments, of_script)
    if name in _BY_ARGUMENTS:
        return _BY_ARGUMENTS[name](arguments)
    return Effect.READ if name in _READERS else Effect.WRITE if name in _WRITERS else Effect.EXECUTE


def _after_options(words: Sequence[str], with_value: frozenset[str]) -> Sequence[str]:
    at = 0
    while at < len(words) and (words[at].startswith("-") or re.match(r"\w+=", words[at])):
        at += 1 + (words[at] in with_value)
    return words[at:]


def _writes_if(pattern: str) -> Callable[[Sequence[str]], Effect]:
    return lambda arguments: Effect(any(re.match(pattern, word) for word in arguments))


def _git(arguments: Sequence[str]) -> Effect:
    command, *rest = _after_options(arguments, _names("-C -c --git-dir --work-tree")) or [""]
    lists = command in ("branch", "remote", "tag") and set(rest) <= {"-a", "-r", "-v", "-l", "--show-current"}
    return _writes_if(r"--output(=|$)")(rest) if lists or command in _GIT_READERS else Effect.EXECUTE


def _find(arguments: Sequence[str], of_script: Script) -> Effect:
    effect, inner = Effect.READ, None
    for word in [*arguments, ";"]:
        if inner is not None and word in (";", "\\;", "+"):
            nested = "find" in inner
            effect, inner = max(effect, Effect.EXECUTE if nested else effect_of(inner, of_script)), None
        elif inner is not None:
            inner.append(word)
        elif word in ("-exec", "-execdir", "-ok", "-okdir"):
            inner = list[str]()
        elif word == "-delete":
            return Effect.EXECUTE
        elif word.startswith(("-fprint", "-fls")):
            effect = max(effect, Effect.WRITE)
    return effect


def _awk(arguments: Sequence[str]) -> Effect:
    program = " ".join(arguments)
    if re.search(r'system\s*\(|\|\s*(getline|")', program) or "-f" in arguments:
        return Effect.EXECUTE
    return Effect(bool(re.search(r'>\s*"|\binplace\b', program)))


def _operands(arguments: Sequence[str]) -> list[str]:
    return [word for word in arguments if word[:1] != "-" and not word.isdigit()]


_BY_ARGUMENTS: dict[str, Callable[[Sequence[str]], Effect]] = {
    "git": _git,
    "awk": _awk,
    "sed": _writes_if(r"-[nErsuz]*i|--in-place|.*[/\d$;gp]w +\S+$"),
    "sort": _writes_if(r"-[a-z]*o|--output"),
    "tree": _writes_if(r"-o$"),
    "uniq": lambda arguments: Effect(len(_operands(arguments)) > 1),
    "tee": lambda arguments: Effect(any(w[:1] != "-" and w not in HARMLESS_TARGETS for w in arguments)),
    "rg": lambda arguments: Effect.EXECUTE if "--pre" in arguments else Effect.READ,
}
