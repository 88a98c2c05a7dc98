"""A command's class is that of its strongest part."""

import re
from functools import cache, lru_cache, partial
from typing import TYPE_CHECKING

from pytest_jev.shell.programs import HARMLESS_TARGETS, Effect, effect_of

if TYPE_CHECKING:
    from tree_sitter import Language, Node

_LONGEST_COMMAND = 200_000
_MOST_SHELLS_DEEP = 8


def classify_command(command: object) -> str:
    """ "read", "write" or "execute", for a string or a list of words."""
    if isinstance(command, str):
        effect = _of_script(0, command)
    elif isinstance(command, list | tuple) and command and all(isinstance(word, str) for word in command):
        effect = effect_of(command, partial(_of_script, 1))
    else:
        effect = Effect.EXECUTE
    return effect.name.lower()


@cache
def _bash() -> "Language":
    import tree_sitter
    import tree_sitter_bash

    return tree_sitter.Language(tree_sitter_bash.language())


@lru_cache(maxsize=1024)
def _of_script(depth: int, script: str) -> Effect:
    from tree_sitter import Parser

    if len(script) > _LONGEST_COMMAND or depth > _MOST_SHELLS_DEEP or not script.strip():
        return Effect.EXECUTE
    root = Parser(_bash()).parse(script.encode("utf-8", "replace") + b"\n").root_node
    effect, pending = Effect.EXECUTE if root.has_error else Effect.READ, [root]
    while pending and effect < Effect.EXECUTE:
        node = pending.pop()
        effect = max(effect, _of_part(node, depth))
        pending += node.named_children
    return effect


def _of_part(node: "Node", depth: int) -> Effect:
    if node.type == "command":
        parts = [*node.children_by_field_name("name"), *node.children_by_field_name("argument")]
        return effect_of([_word(part) for part in parts], partial(_of_script, depth + 1))
    if node.type == "file_redirect":
        operator = next((child.type for child in node.children if not child.is_named), "")
        target = node.child_by_field_name("destination")
        if ">" in operator and target and _word(target) not in HARMLESS_TARGETS:
            return Effect.READ if operator == ">&" and _word(target).isdigit() else Effect.WRITE
    if node.type == "heredoc_redirect":
        # The parser does not see backticks in a heredoc, which run unless its delimiter is quoted.
        texts = {child.type: _text(child) for child in node.named_children}
        if not re.search(r"""['"\\]""", texts.get("heredoc_start", "")):
            scripts = re.findall(r"(?<!\\)`([^`]*)`", texts.get("heredoc_body", ""))
            return max((_of_script(depth + 1, script) for script in scripts), default=Effect.READ)
    return Effect.READ


def _text(node: "Node") -> str:
    return (node.text or b"").decode("utf-8", "replace")


def _word(node: "Node") -> str:
    text = _text(node)
    if len(text) > 1 and text[0] == text[-1] == "'":
        return text[1:-1]
    if len(text) > 1 and text[0] == text[-1] == '"':
        return re.sub(r'\\([\\"$`])', r"\1", text[1:-1])
    return text
