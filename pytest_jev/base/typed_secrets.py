"""Secrets that may be plain words, known by where they are typed: in settings, markup and commands."""

import re
import string
from collections.abc import Iterator, Sequence
from functools import cache

from pytest_jev.base.secret_names import is_secret_name, is_secret_pair, may_be_secret
from pytest_jev.base.secret_shapes import NAMED, Secret

_IN_COMMAND = "password in a command"
_LONGEST_NAME = 80
_LONGEST_ARGUMENT = 4096
_LONGEST_JUDGED = 128
_MOST_WORDS = 8
_NAME_CHARACTERS = string.ascii_letters + string.digits + "_.-"
_NAME_PARTS = ("pass", "pw", "secret", "token", "key", "_pat", "_auth")

# Any of this may stand in a JSON string, with its quotes and line ends escaped.
_QUOTE = r"""\\{0,3}["'`]"""
_PLAIN = r"""(?:[^\s"'`\\]|\\(?![nrt\\"'\s]))"""
_QUOTED = rf"""(?P<quote>{_QUOTE})(?P<quoted>(?:(?!(?P=quote)|\\n)(?:\\.|[^\n\\])){{1,4096}}+)(?P=quote)"""
_CONTINUED = r"\\\r?\n|\\\\\\n"
# Between the words of a command, also of one that is logged as a list.
_GAP = rf"(?:(?:[ \t]|{_CONTINUED}){{1,40}}+|{_QUOTE},\s{{0,40}}+(?={_QUOTE}))"
# A value is judged by its start. To read each one whole, and then pass over it, would take quadratic time.
_JUDGED = f"{{1,{_LONGEST_JUDGED}}}+"
# It ends before the next command, or the next field of a query or of a list of options.
_WORD = rf"(?P<word>(?:(?![;<>|]|&&|[&,][\w.-]{{1,40}}=|[&,)\]}}]{{1,4}}+(?!{_PLAIN})){_PLAIN}){_JUDGED})"
_VALUE = rf"(?:{_QUOTED}|{_WORD})"

# The end of a name that may be a secret's, and what ties it to a value.
_NAME_END = (
    rf"(?i:{'|'.join(_NAME_PARTS)})[\w-]{{0,30}}+(?P<tie>"
    rf"(?P<tag>(?:[ ][^<>\n]{{0,200}}+)?>\s{{0,40}}+(?:<!\[CDATA\[)?(?=[^<>]{{1,4096}}+(?:\]\]>|>)?</))"
    rf"|(?P<field>(?:{_QUOTE})?(?:[\s,]|\\n){{1,40}}+(?:{_QUOTE})?[vV]alue(?:{_QUOTE})?[ ]?[:=][ ]?)"
    rf"|(?:{_QUOTE}\]?|\*\*)?(?:(?P<tight>=(?![=>\s]))"
    rf"|[ \t]{{0,40}}+(?P<sign>:[ ]\w{{1,20}}[ ]=|:=|=>|=(?!=)|:(?!:))(?:\*\*(?=[ ]))?[ \t]{{0,40}}+)"
    rf"|(?P<gap>{_GAP}))"
)
_TAG_TEXT = r"(?P<word>(?:(?!\]\]>)[^<>\n])++)"
_CONNECTION_FIELD = r"""(?P<word>[^;=\n"'\\]{1,200}+)(?=;)"""
# Words, up to a punctuation mark, a comment or the next setting.
_INNER_SPACE = r"[ ](?![ #|]|and[ ]|then[ ]|[\w-]{1,40}[:=])"
_CLAUSE = rf"(?P<word>(?:(?![,;.)\]}}|](?!{_PLAIN})){_PLAIN}|{_INNER_SPACE}){_JUDGED})"
_LINE_START = re.compile(r"""(?:\A|[\n"'\t→]|\\n|\d[:|-])[ >*#+-]*\Z""")
_FUNCTION_WORDS = frozenset(
    re.findall(
        r"\S+",
        "the a an your this that it i you is are was be to of for in on with from or if not no must should "
        "will can please used new await optional required str string",
    )
)
# A call, a subscript, a block of YAML or a type.
_CODE = re.compile(r"[\w.]+[(\[<]|[|>&*!][-+\w]?(?: |$)|\w+ [=|] ")
_OWN_OBJECT = ("self.", "this.")
_ATTRIBUTE = re.compile(r"(?:\w+\.)+(\w+)")
# Before a name that only a space parts from its value.
_SETTER = re.compile(r"(?:\b(?:config(?:ure)?[ ]set|setx|setenv|ENV)|\blogin[ ]\S+)\s+\Z")

_USER = r"""(?:\\?["'])?[^\s:%"']{0,200}+"""
_SPACED = rf"(?:{_GAP}|=)?"
# Each has a word of the program's name, a pattern for that name, and what stands before its password.
_PROGRAMS = (
    ("curl", r"curl", rf"(?:-[a-zA-Z]{{0,6}}[uU]|--(?:proxy-)?user){_SPACED}{_USER}:"),
    ("http", r"https?(?= )", rf"(?:-a|--auth){_SPACED}{_USER}:"),
    ("mysql", r"mysql\w{0,10}", r"-p"),
    ("mariadb", r"mariadb[\w-]{0,10}", r"-p"),
    ("mongo", r"mongo(?:sh|dump|restore|export|import)?", rf"-p{_SPACED}"),
    ("login", r"(?:docker|podman|registry|az|oc|cf)\W{1,6}login", rf"-p{_SPACED}"),
    ("redis-cli", r"redis-cli", rf"-a{_GAP}"),
    ("sqlcmd", r"sqlcmd", rf"-P{_SPACED}"),
    ("ldap", r"ldap(?:search|add|modify|delete|whoami)", rf"-w{_SPACED}"),
    ("zip", r"(?:un)?zip", rf"-P{_GAP}"),
    ("7z", r"7z[ar]?", r"-p"),
    ("smbclient", r"smbclient", rf"-U{_SPACED}{_USER}%"),
    ("openssl", r"openssl", r"pass:"),
)
_REST_OF_COMMAND = rf"(?:{_CONTINUED}|(?!&&|;[ ]|\|[ ]|\\n)[^\n])*+"
_PORTS = r"[\d.]{1,15}+:\d"
# Each has a word that the lower-cased text must hold, and a pattern.
_PHRASES = (
    ("identified", rf"(?i:identified (?:with \w{{1,40}} )?by ){_QUOTED}"),
    ("password", rf"(?:PASSWORD|(?i:with (?:encrypted )?password|password is)) {_QUOTED}"),
    ("password is", rf"(?i:password is:? )(?=[^\s\d]{{0,40}}\d){_WORD}"),
    ("echo", rf"echo (?:-n )?(?=[^|\n]{{1,200}}+\| ?(?:sudo -S|[^|\n]{{0,200}}--password-stdin)){_VALUE}"),
    ("authorization", rf"(?i:authorization(?:{_QUOTE})?: ?(?:{_QUOTE})?(?:bearer|basic|token) ){_WORD}"),
    ("authorization: ", r"""(?i:authorization: )(?P<word>[\w.+/=-]{12,128}+)(?=["'\r\n]|\\[n"]|\Z)"""),
    ("sshpass", rf"sshpass{_GAP}(?:{_QUOTE})?-p{_SPACED}{_VALUE}"),
    ("cookie:", r"""(?i:cookie: ?)(?P<word>[\w.-]{1,80}+=[^\n"'\\]++)"""),
)


def typed_secrets(text: str, *, in_prose: bool = True) -> Iterator[Secret]:
    """`in_prose` also takes the unquoted words after `password:`, which may be a sentence about it."""
    lowered = text.lower()
    for part in _NAME_PARTS:
        if part in lowered:
            yield from _after_names(text, in_prose)
            break
    for word, pattern in _PHRASES:
        if word in lowered:
            yield from _values(pattern, text, (0, len(text)), NAMED)
    if "-" in text:
        for word, program, option in _PROGRAMS:
            if word in lowered:
                yield from _in_commands(text, program, option)


def secret_arguments(words: Sequence[str]) -> list[list[Secret]]:
    """The secrets in each word of a command, which it takes its other words to know."""
    secrets: list[list[Secret]] = [[] for _ in words]
    options = [index for index, word in enumerate(words) if word.startswith("-")]
    if not options:
        return secrets
    # A script among the words is searched later, by itself.
    shown = [re.sub(r"""[\s"'`\\;<>|&,]""", "_", word[:_LONGEST_ARGUMENT]) for word in words]
    pending = sorted(typed_secrets(" ".join(shown), in_prose=False), reverse=True)
    offset = 0
    for index, word in enumerate(shown):
        while pending and pending[-1].start < offset + len(word):
            start, _, kind = pending.pop()
            follows_option = index > 0 and words[index - 1].startswith("-") and " " not in words[index]
            if start == offset or (start > offset and (word.startswith("-") or follows_option)):
                secrets[index].append(Secret(start - offset, len(words[index]), kind))
        offset += len(word) + 1
    return secrets


def _after_names(text: str, in_prose: bool) -> Iterator[Secret]:
    done = 0
    for tie in _compiled(_NAME_END).finditer(text):
        if tie.start() < done:
            continue
        near = text[max(tie.start() - _LONGEST_NAME, 0) : tie.start("tie")]
        before, name = _split_name(near)
        if not is_secret_name(name):
            continue
        pattern = _pattern_of_value(tie, before, name)
        found = _compiled(pattern).match(text, tie.end()) if pattern else None
        if not found or not is_secret_pair(name, _value_in(found)):
            continue
        is_bare = found.lastgroup == "word" and not tie["tag"]
        if is_bare and tie["sign"] and not (in_prose and _is_setting(before, name, tie["sign"], found[0])):
            continue
        if is_bare and _is_code(name, found[0], text[found.end() : found.end() + 1]):
            continue
        secret = _secret(found, NAMED)
        done = secret.stop
        yield secret


def _split_name(text: str) -> tuple[str, str]:
    """What stands before the name that the text ends in, and that name."""
    before = text.rstrip(_NAME_CHARACTERS)
    if before.endswith("\\") and text[len(before)] in "nrt":
        before = text[: len(before) + 1]
    if text[len(before) :].lower() in ("key", "token") and before.endswith(" ") and before[-2:-1].isalpha():
        # As in "API key" and "unexpected token".
        before = before[:-1].rstrip(string.ascii_letters)
    return before, text[len(before) :]


def _pattern_of_value(tie: re.Match[str], before: str, name: str) -> str | None:
    if tie["tag"]:
        return _TAG_TEXT if re.search(r"<(?:\w+:)?\Z", before) else None
    if tie["gap"]:
        is_given = name.startswith("-") or _SETTER.search(before)
        return rf"(?!-){_VALUE}" if is_given else None
    if tie["sign"]:
        return rf"(?:{_QUOTED}|{_CLAUSE})"
    if before.endswith(";") and _compiled(_CONNECTION_FIELD).match(tie.string, tie.end()):
        return _CONNECTION_FIELD
    return _VALUE


def _is_setting(before: str, name: str, sign: str, value: str) -> bool:
    """Whether the unquoted words after `name:` or `name =` are its value, and no sentence, result or code."""
    starts_line = bool(_LINE_START.search(before))
    if name == "PASS" or (name.lower() == "pass" and " " in value) or value.startswith(("-", "#")):
        return False
    if sign != ":" and (not starts_line or name.startswith(_OWN_OBJECT) or name.endswith(value)):
        return False
    words = value.lower().split()
    if len(words) > _MOST_WORDS or words[0] in _FUNCTION_WORDS:
        return False
    return _FUNCTION_WORDS.isdisjoint(words) or (starts_line and len(words) <= _MOST_WORDS // 2)


def _is_code(name: str, value: str, after: str) -> bool:
    """Whether the value is code, as in `token=self.token` or the usage line `--token TOKEN`."""
    if name.startswith("-"):
        return value.isupper() and value.replace("_", "").isalpha() and is_secret_name(value)
    if _CODE.match(value):
        return not name.isupper() or "(" in value or "[" in value
    attribute = _ATTRIBUTE.fullmatch(value)
    if attribute:
        return value.startswith(_OWN_OBJECT) or is_secret_name(attribute[1])
    return after in (",", ")") and value.isidentifier() and is_secret_name(value)


def _in_commands(text: str, program: str, option: str) -> Iterator[Secret]:
    argument = rf"""(?<![^\s"'])(?:{option})(?!-|{_PORTS}){_VALUE}"""
    for command in _compiled(rf"(?:\b|(?<=\\n))(?:{program})\b{_REST_OF_COMMAND}").finditer(text):
        yield from _values(argument, text, command.span(), _IN_COMMAND)


def _values(pattern: str, text: str, span: tuple[int, int], kind: str) -> Iterator[Secret]:
    done = 0
    for found in _compiled(pattern).finditer(text, *span):
        if found.start() >= done and may_be_secret(_value_in(found)):
            secret = _secret(found, kind)
            done = secret.stop
            yield secret


def _value_in(found: re.Match[str]) -> str:
    """Every pattern ends in a group named `quoted` or `word`."""
    return found[found.lastgroup or 0].rstrip()


def _secret(found: re.Match[str], kind: str) -> Secret:
    start = found.start(found.lastgroup or 0)
    stop = start + len(_value_in(found))
    rest = _compiled(f"{_PLAIN}++").match(found.string, stop)
    if rest and stop - start == _LONGEST_JUDGED:
        stop = rest.end()
    return Secret(start, stop, kind)


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    """On first use, since every run imports this and few need it."""
    return re.compile(pattern, re.ASCII)
