"""A command's class is that of its strongest part."""

import re
from functools import cache, lru_cache, partial
from typing import TYPE_CHECKING

from pytest_jev.grading.shell_programs import Effect, effect_of, of_output

if TYPE_CHECKING:
    from tree_sitter import Language, Node

_LONGEST_COMMAND = 200_000
# The parser takes quadratic time on long pipelines and on what is not shell, but passes quickly over text.
_LONGEST_SYNTAX = 5_000
_MOST_SHELLS_DEEP = 8
_MOST_SUBSTITUTIONS_DEEP = 32
_QUOTING = re.compile(r"""\\(.)|\$?'([^']*+)'|"((?:\\.|[^\\"])*+)\"""", re.DOTALL)
_TEXT = re.compile(
    r"""\\.|'[^']*+'|"(?P<double>(?:\\.|[^\\"])*+)"|"""
    r"""<<-?[ \t]*+(?P<quoted>['"\\])?(?P<end>\w++)(?P<line>[^\n]*+)(?P<body>.*?)(?:^\t*+(?P=end)$|\Z)""",
    re.DOTALL | re.MULTILINE,
)
_ESCAPE = re.compile(r"\\.", re.DOTALL)


def classify_command(command: object) -> str:
    """One of "read", "write" and "execute", for a string or a list of words."""
    # YAML reads the 5 of [head, -n, 5] as a number.
    if isinstance(command, list | tuple) and all(isinstance(word, str | int | float) for word in command):
        words = [str(word) for word in command]
        if len(words) > 1 and sum(map(len, words)) <= _LONGEST_COMMAND:
            return effect_of(words, partial(_of_script, 1)).name.lower()
        command = " ".join(words)
    is_text = isinstance(command, str) and len(command) <= _LONGEST_COMMAND
    effect = _of_script(0, command) if is_text else Effect.EXECUTE
    return effect.name.lower()


@cache
def _bash() -> "Language":
    import tree_sitter
    import tree_sitter_bash

    return tree_sitter.Language(tree_sitter_bash.language())


@lru_cache(maxsize=1024)
def _of_script(depth: int, script: str) -> Effect:
    from tree_sitter import Parser

    if depth > _MOST_SHELLS_DEEP or not script.strip():
        return Effect.EXECUTE
    if len(script) > _LONGEST_SYNTAX and len(_TEXT.sub(_syntax_in, script)) > _LONGEST_SYNTAX:
        return Effect.EXECUTE
    root = Parser(_bash()).parse(script.encode("utf-8", "replace") + b"\n").root_node
    effect = Effect.EXECUTE if root.has_error else Effect.READ
    pending = [(root, 0)]
    while pending and effect < Effect.EXECUTE:
        node, level = pending.pop()
        effect = max(effect, _of_part(node, depth) if level <= _MOST_SUBSTITUTIONS_DEEP else Effect.EXECUTE)
        level += node.type.endswith("_substitution")
        pending += [(child, level) for child in node.named_children]
    return effect


def _syntax_in(text: re.Match[str]) -> str:
    expanded = text["double"] or ("" if text["quoted"] else text["body"]) or ""
    if _substitutes(expanded):
        return text[0]
    return text["line"] or "_"


def _substitutes(text: str) -> bool:
    text = _ESCAPE.sub("", text)
    return "`" in text or "$(" in text


def _of_part(node: "Node", depth: int) -> Effect:
    if node.type == "command":
        return effect_of(_words(node), partial(_of_script, depth + 1))
    if node.type == "redirected_statement" and (later := _words_after_redirects(node)):
        command = node.child_by_field_name("body")
        while command and command.type in ("pipeline", "list", "negated_command"):
            command = command.named_children[-1]
        return effect_of([*(_words(command) if command else []), *later], partial(_of_script, depth + 1))
    if node.type == "file_redirect":
        return _of_redirect(node)
    if node.type == "heredoc_redirect":
        return _of_heredoc(node, depth)
    # A substitution that the parser took for text, as in ${name:-`command`}.
    if node.type in ("word", "regex", "string_content", "extglob_pattern") and _substitutes(_text(node)):
        return Effect.EXECUTE
    return Effect.READ


def _of_redirect(node: "Node") -> Effect:
    operator = next((child.type for child in node.children if not child.is_named), "")
    target = node.child_by_field_name("destination")
    if ">" not in operator or operator == ">&-" or not target or target.type == "process_substitution":
        return Effect.READ
    is_descriptor = operator == ">&" and re.fullmatch(r"\d*-?", _word(target))
    if is_descriptor:
        return Effect.READ
    return of_output(_word(target))


def _of_heredoc(node: "Node", depth: int) -> Effect:
    """The parser misses backticks and some $(...) in a heredoc, which run unless its delimiter is quoted."""
    parts = {child.type: child for child in node.named_children}
    if "heredoc_body" not in parts or re.search(r"""['"\\]""", _text(parts["heredoc_start"])):
        return Effect.READ
    body = _ESCAPE.sub("", _text(parts["heredoc_body"]))
    if not _substitutes(body):
        return Effect.READ
    # Between double quotes it finds them all.
    return _of_script(depth + 1, 'echo "{}"'.format(body.replace('"', "")))


def _words(command: "Node") -> list[str]:
    parts = [*command.children_by_field_name("name"), *command.children_by_field_name("argument")]
    return [_word(part) for part in parts]


def _words_after_redirects(node: "Node") -> list[str]:
    """The parser gives the -delete of `find . 2>/dev/null -delete` to the redirect."""
    words = []
    for redirect in node.children_by_field_name("redirect"):
        words += redirect.children_by_field_name("destination")[1:]
        words += redirect.children_by_field_name("argument")
    return [_word(word) for word in words]


def _text(node: "Node") -> str:
    return (node.text or b"").decode("utf-8", "replace")


def _word(node: "Node") -> str:
    return _QUOTING.sub(_unquoted, _text(node))


def _unquoted(found: re.Match[str]) -> str:
    escaped, single, double = found.groups()
    if double:
        return re.sub(r'\\([\\"$`])', r"\1", double)
    return escaped or single or ""
