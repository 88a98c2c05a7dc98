"""The section on what was edited since the baseline, with a word diff of each text."""

import difflib
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from pytest_jev.base.changes import Change
from pytest_jev.grading.outcomes import Regression, Results, ToolEdit, results_by_router
from pytest_jev.reports.blocks import Listing, Section, WordDiff, section
from pytest_jev.reports.headlines import said_once
from pytest_jev.wording.phrases import counted, listed
from pytest_jev.wording.regression_lines import changes_by_harm

_CONTEXT_WORDS = 30
_DIFFED_KINDS = ("description", "examples", "instructions", "server instructions")


def edits_section(results: Results) -> Section:
    """Show each edit once, however many routers saw it. Those to tools that lost or took steps lead."""
    compared = [each.regression for each in results_by_router(results).values() if each.regression]
    harm: Counter[str] = Counter()
    for regression in compared:
        # A tool's own losses weigh more than any number of steps that it took.
        harm.update({tool.name: tool.lost * (regression.paired + 1) for tool in regression.tools})
        harm.update(_steps_taken(regression))
    diffs = dict.fromkeys(diff for regression in compared for diff in _instruction_diffs(regression))
    edits = {edit: None for regression in compared for edit in regression.edits}
    for edit in sorted(edits, key=lambda edit: -harm[edit.name]):
        effects = tuple(said_once(results, partial(_describe_effects, edit.name)))
        for at, diff in enumerate(_tool_diffs(edit)):
            diffs[diff if at else replace(diff, effects=effects)] = None
    others = said_once(results, _other_changes)
    if not diffs and not others and any(regression.broken for regression in compared):
        return section("What was edited", "No tool, instruction or setting differs from the baseline's.")
    return section("What was edited", *diffs, Listing(others) if others else None)


def _steps_taken(regression: Regression) -> Counter[str]:
    """Count, for each tool, the broken steps that expect another tool and now call this one."""
    flips = (flip for flip in regression.broken if not flip.only_forbids)
    return Counter(flip.after for flip in flips if flip.after and flip.after not in flip.expected)


def _describe_effects(name: str, results: Results) -> Iterator[str]:
    if results.regression is None:
        return
    for tool in results.regression.tools:
        if tool.name == name and tool.lost and tool.is_forbidden:
            yield f"now called on {counted(tool.lost, 'step')} where it is forbidden"
        elif tool.name == name and tool.lost:
            yield f"now wrong on {counted(tool.lost, 'step')} where it is expected"
    taken = _steps_taken(results.regression)[name]
    if taken:
        yield f"now called on {counted(taken, 'step')} where something else is expected"


def _other_changes(results: Results) -> Iterator[str]:
    """List the changes that no word diff shows."""
    regression = results.regression
    if regression is None:
        return
    reworded = [
        (edit.name, f"{path or 'the schema'} reworded: ")
        for edit in regression.edits
        for path, _, _ in _reworded_arguments(edit)
    ]
    for change in changes_by_harm(regression):
        if change.kind not in _DIFFED_KINDS and not _is_among(change, reworded):
            yield str(change)
    if regression.new:
        yield f"{counted(len(regression.new), 'step')} added: {listed(regression.new, 3)}"


def _is_among(change: Change, reworded: list[tuple[str, str]]) -> bool:
    return any(change.tool == tool and change.detail.startswith(start) for tool, start in reworded)


def _instruction_diffs(regression: Regression) -> Iterator[WordDiff]:
    for edit in regression.instruction_edits:
        yield WordDiff(edit.agent, "instructions", _diff_words(edit.before, edit.after))
    for each in regression.server_edits:
        yield WordDiff(
            each.server or "The server", "server instructions", _diff_words(each.before, each.after)
        )


def _tool_diffs(edit: ToolEdit) -> Iterator[WordDiff]:
    if "description" in edit.fields:
        yield WordDiff(edit.name, "description", _diff_words(edit.before.description, edit.after.description))
    if "examples" in edit.fields:
        old, new = ([f'"{example}"' for example in tool.examples] for tool in (edit.before, edit.after))
        yield WordDiff(edit.name, "examples", _diff(old, new, ", "))
    for path, before, after in _reworded_arguments(edit):
        field = f"description of the argument {path}" if path else "description of its arguments"
        yield WordDiff(edit.name, field, _diff_words(before, after))


def _reworded_arguments(edit: ToolEdit) -> Iterator[tuple[str, str, str]]:
    """Yield the name and both descriptions of each argument that both versions have, and describe apart."""
    old, new = (_collect_descriptions(tool.schema) for tool in (edit.before, edit.after))
    return ((path, old[path], text) for path, text in new.items() if old.get(path, text) != text)


def _collect_descriptions(schema: Any, path: str = "") -> dict[str, str]:
    """Map each argument of a JSON Schema, such as `filter.tags[]`, to its description."""
    if not isinstance(schema, Mapping):
        return {}
    own = schema.get("description")
    found = {path: own if isinstance(own, str) else ""}
    parts = [(f"{path}[]", schema.get("items"))]
    for key in ("properties", "$defs", "definitions"):
        if isinstance(schema.get(key), Mapping):
            parts += [(f"{path}.{name}" if path else name, part) for name, part in schema[key].items()]
    for key in ("anyOf", "oneOf", "allOf"):
        if isinstance(schema.get(key), list):
            parts += [(path, part) for part in schema[key]]
    for part_path, part in parts:
        for name, text in _collect_descriptions(part, part_path).items():
            found[name] = " ".join(filter(None, [found.get(name), text]))
    return found


def _diff_words(old: str, new: str) -> tuple[tuple[str, str], ...]:
    """Diff two texts. A long stretch that stayed keeps only its ends, so that the edit can be found."""
    pieces = []
    for tag, text in _diff(old.split(), new.split(), " "):
        words = text.split()
        if not tag and len(words) > 3 * _CONTEXT_WORDS:
            gap = f"[{len(words) - 2 * _CONTEXT_WORDS:,} unchanged words]"
            words[_CONTEXT_WORDS:-_CONTEXT_WORDS] = [gap]
        pieces.append((tag, " ".join(words)))
    return tuple(pieces)


def _diff(old: list[str], new: list[str], separator: str) -> tuple[tuple[str, str], ...]:
    pieces = []
    for action, start, end, new_start, new_end in difflib.SequenceMatcher(None, old, new).get_opcodes():
        if action == "equal":
            pieces.append(("", separator.join(old[start:end])))
        else:
            pieces += [
                ("del", separator.join(old[start:end])),
                ("ins", separator.join(new[new_start:new_end])),
            ]
    return tuple(piece for piece in pieces if piece[1])
