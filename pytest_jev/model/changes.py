"""What differs between two catalogs, in words."""

import difflib

from pytest_jev.model.catalog import Catalog

_LONGEST_QUOTE = 80
_MOST_EDITS = 3


def catalog_changes(old: Catalog, new: Catalog) -> list[str]:
    """One line per change to what a router is sent."""
    changes = [f"tool {name} removed" for name in old.names if name not in new]
    changes += [f"tool {name} added" for name in new.names if name not in old]
    kept = [name for name in new.names if name in old]
    for name in kept:
        if old[name].description != new[name].description:
            changes.append(
                f"tool {name} reworded: {changed_words(old[name].description, new[name].description)}"
            )
        if old[name].examples != new[name].examples:
            words = changed_words(" | ".join(old[name].examples), " | ".join(new[name].examples))
            changes.append(f"tool {name} has other examples: {words}")
    before = [name for name in old.names if name in new]
    if before != kept:
        blocks = difflib.SequenceMatcher(None, before, kept, autojunk=False).get_matching_blocks()
        still = {name for block in blocks for name in before[block.a : block.a + block.size]}
        changes.append(f"tools reordered: {_quote([name for name in kept if name not in still], ', ')} moved")
    return changes


def changed_words(old: str, new: str) -> str:
    before, after = old.split(), new.split()
    matcher = difflib.SequenceMatcher(None, before, after)
    edits = []
    for action, start, end, new_start, new_end in matcher.get_opcodes():
        gone, come = _quote(before[start:end]), _quote(after[new_start:new_end])
        if action != "equal":
            edits.append(f'"{gone}" -> "{come}"' if gone and come else f'+"{come}"' if come else f'-"{gone}"')
    if len(edits) > _MOST_EDITS:
        return f'"{_quote(before)}" -> "{_quote(after)}"' if matcher.ratio() < 0.5 else _first_of(edits)
    return ", ".join(edits) or "only white space"


def _first_of(edits: list[str]) -> str:
    return f"{', '.join(edits[:_MOST_EDITS])} and {len(edits) - _MOST_EDITS} more"


def _quote(words: list[str], separator: str = " ") -> str:
    text = separator.join(words)
    return text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "..."
