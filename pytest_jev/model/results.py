"""Graded steps and what was concluded from them. These fields are the results file."""

from dataclasses import dataclass, field
from typing import Any, Literal

STRICT = "strict"
# Drafted steps are reported apart: they count in no headline, and in a gate only when it names this tag.
DRAFT_TAG = "synth"

Half = Literal["tune", "validation", "new"]
Verdict = Literal["pass", "fail", "skip"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Outcome:
    """One step's result. With an `error` it was not measured, and `hit` is None."""

    id: str
    expected: tuple[str, ...]
    # "no_tool" for none; None when the router gave no answer. A late answer keeps its pick.
    choice: str | None = None
    hit: bool | None = None
    rule: str | None = None
    probabilities: dict[str, float] | None = None
    confidence: float | None = None
    fallback: str | None = None
    error: str | None = None
    agent: str | None = None
    group: str = ""
    tags: tuple[str, ...] = ()
    split: Half | None = None
    # A key of Results.catalogs.
    catalog: str = ""
    # Tells whether an id still holds the same step, whatever the label and the state's switches.
    fingerprint: str = ""
    # Every option that would be a hit ("no_tool" on a step without calls), with the first rule to allow it.
    serves: dict[str, str] = field(default_factory=dict)
    # Where the step called several tools: for each of them, the options that serve it.
    serves_each: tuple[tuple[str, ...], ...] = ()
    previous: str | None = None
    # Tools that the agent called in the next three steps.
    upcoming: tuple[str, ...] = ()
    suspect: bool = False
    # The state lacked the user's request, or the result of the call before this step.
    missing_input: bool = False
    chain: tuple[str, ...] = ()
    expected_chain: tuple[str, ...] = ()
    chain_hit: bool | None = None
    shortlist: tuple[str, ...] | None = None
    unavailable: tuple[str, ...] = ()
    model: str | None = None
    latency_ms: float | None = None
    cost_usd: float | None = None
    notes: tuple[str, ...] = ()
    # What the router was sent. Kept for misses only, and never in a baseline.
    state: Any = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Figure:
    """A rate with its intervals or, when `hits` is None, a plain value. Unknown is None."""

    hits: int | None = None
    n: int = 0
    value: float | None = None
    low: float | None = None
    high: float | None = None
    clustered_low: float | None = None
    clustered_high: float | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class GateResult:
    name: str
    verdict: Verdict
    reason: str
    metric: str | None = None
    interval: str | None = None
    min: float | None = None
    max: float | None = None
    figure: Figure | None = None
    warning: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolRecord:
    name: str
    description: str = ""
    examples: tuple[str, ...] = ()
    # The size of its definition as a chat model is given it: bytes / 4.
    tokens: float = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class CatalogRecord:
    source: str
    tools: tuple[ToolRecord, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class Flip:
    """A step that broke or was fixed since the baseline."""

    id: str
    expected: tuple[str, ...]
    before: str | None
    after: str | None
    decisive: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class Regression:
    """Results paired with earlier ones. It fails when there are `failures`."""

    paired: int
    p_value: float
    failures: tuple[str, ...] = ()
    broken: tuple[Flip, ...] = ()
    fixed: tuple[Flip, ...] = ()
    new: tuple[str, ...] = ()
    # Earlier steps that are no longer measured, each with the reason.
    lost: dict[str, str] = field(default_factory=dict)
    added_tools: tuple[str, ...] = ()
    # Of catalogs, models, rules, labels and settings.
    changes: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Results:
    """A run of the suite. `complete` means that every step was selected and measured."""

    router: str
    state: str = "default"
    menu: str = "guarded"
    deadline_ms: float | None = None
    models: tuple[str, ...] = ()
    # The router or, for a planner, each one that it called.
    models_by_router: dict[str, tuple[str, ...]] = field(default_factory=dict)
    complete: bool = True
    # Rule name to its definition, in the order applied.
    rules: dict[str, str] = field(default_factory=dict)
    metrics: dict[str, Figure] = field(default_factory=dict)
    gates: tuple[GateResult, ...] = ()
    regression: Regression | None = None
    # Step id to the reason.
    skipped: dict[str, str] = field(default_factory=dict)
    catalogs: dict[str, CatalogRecord] = field(default_factory=dict)
    steps: tuple[Outcome, ...] = ()


def headline_steps(results: Results) -> list[Outcome]:
    """The steps that the headline figures are over: measured, and not drafts."""
    return [step for step in results.steps if step.error is None and DRAFT_TAG not in step.tags]


def mixed_versions(results: Results) -> list[str]:
    """The models of each router for which more than one answered."""
    return [model for models in results.models_by_router.values() if len(models) > 1 for model in models]
