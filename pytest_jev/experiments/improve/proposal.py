"""Chooses the edits to propose. It is given the tune half, and never sees the other."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pytest_jev.base.renames import with_new_patterns
from pytest_jev.base.text import counted, listed
from pytest_jev.base.tools import Catalog, Tool
from pytest_jev.experiments.candidates import CandidateJudge, Comparison
from pytest_jev.experiments.improve.examples import with_typical_examples
from pytest_jev.experiments.improve.rewrites import Rewrites, rewritten_tools
from pytest_jev.gate.pairs import Pairs, tools_of
from pytest_jev.gate.regression_rules import losses_since_baseline, newly_risky
from pytest_jev.grading.answer import pick_of
from pytest_jev.grading.logged_calls import is_quoted
from pytest_jev.grading.outcomes import Results, ToolChange
from pytest_jev.providers.chat import ChatRouter
from pytest_jev.suite.steps import Case

# Each round asks about the whole tune half again.
_MOST_PAID_ROUNDS, _MOST_FREE_ROUNDS = 3, 8
_FEWEST_LOST_STEPS = 3

# The new form of each edited tool, by name.
Edits = dict[str, Tool]


@dataclass(frozen=True)
class Proposal:
    catalog: Catalog
    # The last candidate that was measured on tune, if any was.
    on_tune: Comparison | None


def propose(
    judge: CandidateJudge, cases: Sequence[Case], tune: Results, writer: ChatRouter | None
) -> Proposal:
    today = judge.today
    examples = {t.name: t for t in with_typical_examples(today, cases) if t != today[t.name]}
    if "examples" not in (tune.reads or ("examples",)):
        examples = {}
    rewrites = rewritten_tools(judge, writer, tune.steps) if writer else Rewrites({})
    candidates = _candidates(examples, rewrites.tools)
    if not candidates:
        judge.say("No request of the tune half can serve as a new example.")
        return Proposal(today, None)
    held_out = _without_quoted(tune, _edited(today, examples), rewrites.shown)
    if not held_out.steps:
        judge.say("The edits quote every step of the tune half, so none of them can be dropped on its word.")
        return Proposal(_edited(today, list(candidates.values())[-1]), None)
    judge.say(f"Judging on the {counted(len(held_out.steps), 'step')} of tune that no candidate quotes.")
    trials = {name: judge.compare(held_out, _edited(today, edits)) for name, edits in candidates.items()}
    for name, trial in trials.items():
        judge.say(f"  {name}: {trial.regression.difference * 100:+.1f} points")
    best = max(trials, key=lambda name: trials[name].regression.difference)
    return _without_harm(judge, candidates[best], trials[best])


def _candidates(examples: Edits, rewrites: Edits) -> dict[str, Edits]:
    """The smaller edits come first, and so win a tie."""
    both = examples | {
        name: replace(examples.get(name, tool), description=tool.description)
        for name, tool in rewrites.items()
    }
    candidates = {"new descriptions": rewrites, "examples": examples}
    if examples and rewrites:
        candidates["both"] = both
    return {name: edits for name, edits in candidates.items() if edits}


def _without_quoted(tune: Results, with_examples: Catalog, shown: frozenset[str]) -> Results:
    quoting = Catalog((*with_examples, Tool("", examples=tuple(shown))))
    return replace(tune, steps=tuple(step for step in tune.steps if not is_quoted(step.request, quoting)))


def _edited(catalog: Catalog, edits: Edits) -> Catalog:
    return replace(catalog, tools=tuple(edits.get(tool.name, tool) for tool in catalog))


def _without_harm(judge: CandidateJudge, edits: Edits, trial: Comparison) -> Proposal:
    rounds = _MOST_FREE_ROUNDS if judge.is_free else _MOST_PAID_ROUNDS
    risky = with_new_patterns(judge.suite.settings.risky, judge.suite.settings.renames)
    for rounds_left in reversed(range(rounds)):
        pairs = Pairs(zip(trial.before.steps, trial.after.steps, strict=True))
        harmful = _harmful_edits(pairs, edits, risky)
        if not harmful:
            break
        judge.say(f"  dropped, since other steps lost by them: the edits to {listed(harmful, 8)}")
        edits = {name: tool for name, tool in edits.items() if name not in harmful}
        if not edits or not rounds_left:
            break
        trial = judge.compare(trial.before, _edited(judge.today, edits))
    return Proposal(_edited(judge.today, edits), trial)


def _harmful_edits(pairs: Pairs, edits: Edits, risky: Sequence[str]) -> list[str]:
    """Those that sink a tool, steal steps, or draw calls to a risky one. All, if the whole did harm."""
    # Nothing is retried while edits are chosen, so written cases count here as a sample does.
    pairs = Pairs((old, replace(new, written=False)) for old, new in pairs.all)
    losses = losses_since_baseline(pairs, list(edits))
    failed = {loss.tool for loss in losses if loss.rule == "loss"}
    harmful = [tool for tool, _ in newly_risky(pairs, risky)]
    harmful += [str(loss.tool) for loss in losses if loss.rule == "theft"]
    for tool in pairs.tools.values():
        if tool.name in failed or _is_sinking(tool):
            harmful += _to_blame(tool, pairs, edits)
    harmful = [name for name in dict.fromkeys(harmful) if name in edits]
    return harmful or (list(edits) if None in failed else [])


def _is_sinking(tool: ToolChange) -> bool:
    """Sooner than the gate would say so, since validation is judged once."""
    loss = tool.lost - tool.gained
    return loss >= _FEWEST_LOST_STEPS and 2 * loss >= tool.hits_before


def _to_blame(tool: ToolChange, pairs: Pairs, edits: Edits) -> list[str]:
    """The edited tools that took most of its lost steps. Where others took them, its own edit did it."""
    takers = Counter(str(pick_of(new)) for _, new in pairs.broken if tool.name in tools_of(new))
    blamed: dict[str, int] = {}
    for taker, steps in takers.most_common():
        if 2 * sum(blamed.values()) >= tool.lost:
            break
        name = taker if taker in edits else tool.name
        blamed[name] = blamed.get(name, 0) + steps
    return list(blamed)
