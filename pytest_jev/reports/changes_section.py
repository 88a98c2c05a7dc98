"""The section on what changed since the baseline: instructions, descriptions, tools and steps."""

import difflib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from pytest_jev.grading.answer import calls_of
from pytest_jev.grading.outcomes import Flip, Outcome, Regression, Results, only_forbids
from pytest_jev.reports.blocks import FlipRow, Flips, Listing, Section, Table, WordDiff, section
from pytest_jev.reports.label_words import call_in_words, label_in_words
from pytest_jev.reports.mistakes import situation, step_cell
from pytest_jev.wording.phrases import counted, listed
from pytest_jev.wording.regression_lines import edits_by_harm

_CONTEXT_WORDS = 30


def changes_section(results: Results) -> Section:
    regression = results.regression
    if regression is None:
        return section("")
    diffed: set[tuple[str, str | None]] = {
        (field, edit.name) for edit in regression.edits for field in ("description", "examples")
    }
    diffed |= {("instructions", None), ("server instructions", None)}
    others = [str(change) for change in regression.differences if (change.kind, change.tool) not in diffed]
    if regression.new:
        others.append(f"{counted(len(regression.new), 'new step')}, unpaired: {listed(regression.new, 3)}")
    flipped, steps = {flip.id for flip in regression.broken}, {step.id: step for step in results.steps}
    risky = [flip for flip in regression.risky if flip.id not in flipped]
    return section(
        "What changed",
        *_instruction_diffs(regression, steps),
        *_tool_diffs(regression),
        Listing(others) if others else None,
        _tools_table(regression, steps),
        Flips("Steps that broke", "broke", _rows(regression.broken, steps)),
        Flips("Risky calls on other steps", "risky", _rows(risky, steps)),
        Flips("Steps that were fixed", "fixed", _rows(regression.fixed, steps)),
        Table("No longer measured", ("Step", "Why"), list(regression.lost.items()), words=(0, 1)),
    )


def _rows(flips: Sequence[Flip], steps: Mapping[str, Outcome]) -> list[FlipRow]:
    return [
        FlipRow(flip, steps[flip.id], label_in_words(steps[flip.id]), step_cell(steps[flip.id], flip.request))
        for flip in sorted(flips, key=lambda flip: not flip.decisive)
        if flip.id in steps
    ]


def standing_of(flip: Flip) -> str:
    """How much a flip is worth as evidence."""
    if flip.held is None:
        return "decisive" if flip.decisive else ""
    return "held" if flip.held else "did not hold"


def pick_in_words(row: FlipRow) -> str:
    """Where the name is the same as before, its arguments or the calls beside it are what changed."""
    flip = row.flip
    if flip.after is None:
        return "a fallback"
    if flip.after != flip.before:
        return flip.after
    lookups = row.step.checks.lookups if row.step.checks else {}
    calls = [call_in_words(call) for call in calls_of(row.step) if call.tool not in lookups]
    return listed(calls, 3) or flip.after


def flips_table(block: Flips) -> Table:
    """For a format in which no row opens."""
    header = ["Step", "Request", "Label", "Pick before", "Pick now", "Why it missed", "Evidence"]
    rows = [
        [
            row.flip.id,
            situation(row.step, row.flip.request),
            row.label,
            _with_probability(row.flip.before, row.flip.probabilities_before),
            _with_probability(row.flip.after, row.flip.probabilities_after),
            row.flip.miss or "",
            standing_of(row.flip) or "not decisive",
        ]
        for row in block.flips
    ]
    kept = [at for at in range(len(header)) if any(row[at] for row in rows)]
    header, *rows = ([row[at] for at in kept] for row in (header, *rows))
    return Table(block.title, header, rows, words=range(len(header)))


def _with_probability(name: str | None, probabilities: dict[str, float] | None) -> str:
    if name is None:
        return "a fallback"
    if probabilities:
        return f"{name} ({probabilities.get(name, 0):.0%})"
    return name


def _instruction_diffs(regression: Regression, steps: Mapping[str, Outcome]) -> Iterator[WordDiff]:
    broken = Counter(steps[flip.id].agent for flip in regression.broken if flip.id in steps)
    for edit in regression.instruction_edits:
        effect = f"{broken[edit.agent]:,} of its steps broke" if broken[edit.agent] else ""
        yield WordDiff(edit.agent, "instructions", effect, _words(edit.before, edit.after))
    for each in regression.server_edits:
        yield WordDiff(
            each.server or "The server", "server instructions", "", _words(each.before, each.after)
        )


def _tool_diffs(regression: Regression) -> Iterator[WordDiff]:
    lost = {tool.name: tool.lost for tool in regression.tools}
    taken = Counter(flip.after for flip in regression.broken if flip.after not in flip.expected)
    for edit in edits_by_harm(regression):
        effects = []
        if lost.get(edit.name):
            effects.append(f"lost {counted(lost[edit.name], 'step')}")
        if taken[edit.name]:
            effects.append(f"took {counted(taken[edit.name], 'step')} from other tools")
        effect = ", ".join(effects)
        if "description" in edit.fields:
            pieces = _words(edit.before.description, edit.after.description)
            yield WordDiff(edit.name, "description", effect, pieces)
        if "examples" in edit.fields:
            old, new = ([f'"{example}"' for example in tool.examples] for tool in (edit.before, edit.after))
            yield WordDiff(edit.name, "examples", effect, _pieces(old, new, ", "))


def _words(old: str, new: str) -> list[tuple[str, str]]:
    """Of a long stretch that stayed only the ends, so that one edit in a long prompt can be found."""
    pieces = []
    for tag, text in _pieces(old.split(), new.split(), " "):
        words = text.split()
        if not tag and len(words) > 3 * _CONTEXT_WORDS:
            gap = f"[{len(words) - 2 * _CONTEXT_WORDS:,} unchanged words]"
            words[_CONTEXT_WORDS:-_CONTEXT_WORDS] = [gap]
        pieces.append((tag, " ".join(words)))
    return pieces


def _pieces(old: list[str], new: list[str], separator: str) -> list[tuple[str, str]]:
    pieces = []
    for action, start, end, new_start, new_end in difflib.SequenceMatcher(None, old, new).get_opcodes():
        if action == "equal":
            pieces.append(("", separator.join(old[start:end])))
        else:
            pieces += [
                ("del", separator.join(old[start:end])),
                ("ins", separator.join(new[new_start:new_end])),
            ]
    return [piece for piece in pieces if piece[1]]


def _tools_table(regression: Regression, steps: Mapping[str, Outcome]) -> Table:
    rows = []
    for tool in regression.tools:
        lost = [flip for flip in regression.broken if tool.name in flip.expected and flip.id in steps]
        takers = Counter(_taker(flip, steps[flip.id]) for flip in lost)
        hits_now = tool.hits_before - tool.lost + tool.gained
        went = listed([f"{name} ({count:,})" for name, count in takers.most_common()], 3)
        counts = (tool.lost, tool.gained, tool.hits_before, hits_now)
        rows.append([tool.name, *(f"{count:,}" for count in counts), went])
    header = ("Tool", "Steps lost", "Steps gained", "Hits before", "Hits now", "Lost steps went to")
    return Table("By tool", header, rows, words=(0, 5))


def _taker(flip: Flip, step: Outcome) -> str:
    if flip.after is None:
        return "a fallback"
    if step.forbidden or only_forbids(step):
        return "a forbidden call"
    if step.args_hit is False:
        return "other arguments"
    if flip.after in flip.expected:
        return "other calls"
    return flip.after
