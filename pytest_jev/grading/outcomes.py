"""Graded steps and what was concluded from them. These fields are the results file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from pytest_jev.base.changes import Change
from pytest_jev.base.findings import Finding
from pytest_jev.base.run import Call
from pytest_jev.base.tools import Tool, ToolKind
from pytest_jev.grading.answer import Answer, Checks, Graded, turns_of


@dataclass(frozen=True, slots=True, kw_only=True)
class Instructions:
    text: str
    # The case files whose steps had them.
    files: tuple[str, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class AgentRecord:
    """What an agent's table gave its steps."""

    # Several, where a function writes them from each file's logged context.
    instructions: tuple[Instructions, ...] = ()
    # None where the run's router answered. Otherwise the fields after it take the place of the run's.
    router: str | None = None
    deadline_ms: float | None = None
    reads: tuple[str, ...] = ()
    stand_in: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class InstructionsEdit:
    agent: str
    before: str
    after: str


STRICT = "strict"
# Among Results.reads, though it is no field of a Tool.
SERVER_INSTRUCTIONS = "server_instructions"
REGRESSION_GATE = "regression"
# Stands among a run's gates when a test that uses the `routing` fixture has failed.
PYTHON_TESTS_GATE = "tests in Python"
# Drafted steps are reported apart: they count in no headline, and in a gate only when it names this tag.
DRAFT_TAG = "synth"
# It stays on a drafted step that counts.
MODEL_LABELLED_TAG = "model-labelled"

Half = Literal["tune", "validation", "new"]
Verdict = Literal["pass", "fail", "skip"]


VerdictKind = Literal["new", "edited", "risky", "broken", "not retried", "known miss", "near tie", "flaky"]
FAILING_KINDS: tuple[VerdictKind, ...] = ("broken", "risky", "new", "edited", "not retried")


@dataclass(frozen=True, slots=True, kw_only=True)
class CaseVerdict:
    """What it means that a written case missed, or newly called a risky tool."""

    kind: VerdictKind
    # The earlier answer that it is held against.
    before: Answer | None = None
    # How often today's request was asked afresh, and how often that missed.
    retries: int = 0
    missed_retries: int = 0
    # Whether its retries kept giving replies that could not be used.
    is_unusable: bool = False

    @property
    def fails(self) -> bool:
        return self.kind in FAILING_KINDS


@dataclass(frozen=True, slots=True, kw_only=True)
class Outcome(Graded):
    """One step's result. With an `error` it was not measured, and `hit` is None."""

    id: str
    expected: tuple[str, ...]
    confidence: float | None = None
    error: str | None = None
    # Whether a recording would fix the error.
    needs_recording: bool = False
    checks: Checks | None = None
    # Why some call does not meet its tool's parameters, or "" if all do. None where none could be checked.
    invalid_args: str | None = None
    # The called tools whose parameters are no usable schema.
    unusable_schemas: tuple[str, ...] = ()
    # How a call of the right tool differs from the log's identifiers, or "" if not. None where unchecked.
    wrong_identifier: str | None = None
    # Whether it is a written case, and not one of a sample. None in a file that does not say.
    written: bool | None = None
    # Never in a baseline.
    verdict: CaseVerdict | None = None
    agent: str | None = None
    group: str = ""
    tags: tuple[str, ...] = ()
    split: Half | None = None
    # A key of Results.catalogs.
    catalog: str = ""
    # Tells whether an id still holds the same step, whatever the label and the state's switches.
    fingerprint: str = ""
    # Where the step called several tools: for each of them, the options that serve it.
    serves_each: tuple[tuple[str, ...], ...] = ()
    previous: str | None = None
    # Tools that the agent called in the next three steps.
    upcoming: tuple[str, ...] = ()
    # The split tools that its label rests on, so that any of their new ones is right.
    split_from: tuple[str, ...] = ()
    suspect: bool = False
    # On a suspect step, the start of the failed call's result. Never in a baseline.
    failure: str | None = None
    # A miss on this step fails the run.
    must: bool = False
    # The catalog quotes the step's request as an example.
    quoted: bool = False
    # The state lacked the user's request, or the result of the call before this step.
    missing_input: bool = False
    # The kind of invalid answer that a chat model gave.
    flaw: str | None = None
    shortlist: tuple[str, ...] | None = None
    unavailable: tuple[str, ...] = ()
    model: str | None = None
    cost_usd: float | None = None
    notes: tuple[str, ...] = ()
    # The start of the user's latest request. Never in a baseline.
    request: str = ""
    # The start of the call before and of its result, if the user has not spoken since. Never in a baseline.
    last_call: str = ""
    # Someone reviewed the label as it stands. Never in a baseline.
    reviewed: bool = False
    # What the router was sent. Kept for misses and suspect steps only, and never in a baseline.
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
    # Whether it failed only because some of its steps were not measured.
    lacks_steps: bool = False
    # Whose gate it is, among the gates of several routers.
    router: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolRecord:
    name: str
    description: str = ""
    examples: tuple[str, ...] = ()
    # The size of its definition as a chat model is given it: bytes / 4.
    tokens: float = 0
    # A digest of its parameters. None in a file that recorded neither them nor the priority.
    parameters: str | None = None
    priority: float | None = None
    # The catalog under `beside` that it came from.
    neighbour: str | None = None
    # The parameters themselves, and the rest of what it takes to offer the tool again.
    schema: dict[str, Any] | None = field(default=None, hash=False)
    kind: ToolKind = "tool"
    server: str | None = None

    def to_tool(self) -> Tool:
        return Tool(
            self.name, self.description, self.schema, self.kind, self.server, self.examples, self.priority
        )


@dataclass(frozen=True, slots=True, kw_only=True)
class CatalogRecord:
    source: str
    tools: tuple[ToolRecord, ...]
    # MCP servers' instructions, by server.
    instructions: dict[str, str] = field(default_factory=dict, hash=False)
    # The model and settings of the agent that it is read from, where a chat model stands in for that agent.
    agent_profile: dict[str, str] = field(default_factory=dict, hash=False)


@dataclass(frozen=True, slots=True, kw_only=True)
class ServerEdit:
    """Of an MCP server's instructions."""

    server: str
    before: str
    after: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Flip:
    """A step whose pick changed since the baseline. A pick of None is a fallback."""

    id: str
    expected: tuple[str, ...]
    before: str | None
    after: str | None
    decisive: bool
    # Whether it repeated when it was asked again. None if it was not.
    held: bool | None = None
    request: str = ""
    # Whether `expected` are the tools that the step forbids, which is all that it asserts.
    only_forbids: bool = False
    # The forbidden tools that the side that missed called.
    forbidden: tuple[str, ...] = ()
    # Why the side that missed did, where the pick's name does not say it.
    miss: str | None = None
    # The earlier answer's calls, where the router gives arguments.
    calls_before: tuple[Call, ...] = ()
    probabilities_before: dict[str, float] | None = None
    probabilities_after: dict[str, float] | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolChange:
    """How the paired steps that expect one tool, or forbid it, fared. "no_tool" is one of the tools."""

    name: str
    steps: int
    hits_before: int
    lost: int
    gained: int
    # Whether these are the steps that forbid the tool. One of them is lost when it calls the tool.
    is_forbidden: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolEdit:
    """A tool that both catalogs have, and that differs between them."""

    name: str
    # Of "description", "examples", "parameters" and "priority".
    fields: tuple[str, ...]
    before: ToolRecord
    after: ToolRecord


@dataclass(frozen=True, slots=True)
class Breach:
    """A rule of the regression gate that failed, for one tool or, with None, for the whole suite."""

    rule: Literal[
        "loss",
        "theft",
        "drift",
        "lost steps",
        "regraded",
        "scope",
        "risky",
        "max_loss",
        "unconfirmed",
        "cases",
        "untested",
    ]
    tool: str | None
    words: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Regression:
    """Results paired with earlier ones. It fails when there are `failures`."""

    # Drafts apart.
    paired: int
    # McNemar's, one-sided.
    p_value: float
    # The earlier results' figures, as they were graded then.
    metrics_before: dict[str, Figure] = field(default_factory=dict)
    breaches: tuple[Breach, ...] = ()
    # The same in words.
    failures: tuple[str, ...] = ()
    broken: tuple[Flip, ...] = ()
    fixed: tuple[Flip, ...] = ()
    new: tuple[str, ...] = ()
    # Earlier steps that are no longer measured, each with the reason.
    lost: dict[str, str] = field(default_factory=dict)
    added_tools: tuple[str, ...] = ()
    # Of catalogs, models, rules, labels and settings.
    differences: tuple[Change, ...] = ()
    # The same in words.
    changes: tuple[str, ...] = ()
    # The ends of the paired 95% interval, as shares of the steps. None without two groups.
    largest_loss: float | None = None
    largest_gain: float | None = None
    # Whether the gain is beyond noise: the suite rule, mirrored.
    is_better: bool = False
    # Paired steps with another pick or other probabilities. None in a file that did not record it.
    changed_answers: int | None = None
    # The tools that lost or gained a step, from the largest net loss to the largest net gain.
    tools: tuple[ToolChange, ...] = ()
    edits: tuple[ToolEdit, ...] = ()
    instruction_edits: tuple[InstructionsEdit, ...] = ()
    server_edits: tuple[ServerEdit, ...] = ()
    # Steps that newly call a risky tool, wrongly. It is their `after`.
    risky: tuple[Flip, ...] = ()
    # Paired steps with another label, and those of them that broke under their old one.
    relabelled: int = 0
    relabelled_breaks: int = 0
    # The flips whose confirming answers are due, and not recorded.
    unconfirmed: tuple[str, ...] = ()
    # What the verdict cannot see, or should be read with.
    findings: tuple[Finding, ...] = ()
    # The same in words.
    warnings: tuple[str, ...] = ()

    @property
    def difference(self) -> float:
        """The change in the hit rate over the paired steps. A gain is positive."""
        if not self.paired:
            return 0.0
        return (len(self.fixed) - len(self.broken)) / self.paired


@dataclass(frozen=True, slots=True, kw_only=True)
class Origin:
    """Where and when a report was made."""

    project: str
    time: str
    commit: str | None = None
    record_command: str | None = None
    accept_command: str | None = None
    # What else failed the run, such as other tests.
    other_failures: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Results:
    """A run of the suite, as `evaluate` returns it and a `.json` report stores it.

    Attributes:
        router: The name of the router that was measured.
        state: The name of the state that it was sent.
        menu: The menu policy that `coverage` and `restriction` are for.
        deadline_ms: An answer that took longer is a fallback.
        models: Every model that answered.
        models_by_router: The same by router: for a planner, each one that it called.
        reads: The fields of a Tool, besides its name, that the router is sent, and "server_instructions"
            if it is sent those. None if that is unknown.
        stand_in: Whether a keyword stand-in answered in place of a model.
        is_deterministic: Whether no service answered, so that asking again would give the same.
        is_accepting: Whether the run was made to be the baseline, so that no earlier one can fail it.
        complete: Whether every step was selected and measured.
        stopped: Why the run ended before it could be judged, if it did.
        origin: The project, time and commit of a saved report.
        rules: Each equivalence rule's definition by its name, in the order applied.
        metrics: Each metric by name, over the measured steps that are not drafts. A figure has `value`
            and `n`; a rate also `hits`, `low`, `high`, `clustered_low` and `clustered_high`.
        gates: Each gate's `name`, `verdict` ("pass", "fail" or "skip"), `reason` and `warning`.
        regression: The comparison with the baseline, if one was made: its `failures`, `warnings`,
            `largest_loss`, and the steps that are `broken` and `fixed`.
        skipped: The reason for each step that the suite leaves out, by its id.
        catalogs: The tools that were offered, by the key in a step's `catalog`.
        agents: For each agent that has a table, its `instructions`, and its own `router` if it has one.
        steps: Each step's `id`, `expected`, `choice`, `probabilities` and `hit`, or else its `error`.
            A written case that missed has a `verdict`, whose `kind` and `fails` say what that means.
        routers: With a list of routers, each one's own results by name. `steps` and `metrics` are then
            empty here, and `gates` has those of all, each with its `router`.
    """

    router: str
    state: str = "default"
    menu: str = "guarded"
    deadline_ms: float | None = None
    models: tuple[str, ...] = ()
    models_by_router: dict[str, tuple[str, ...]] = field(default_factory=dict)
    reads: tuple[str, ...] | None = None
    stand_in: bool = False
    is_deterministic: bool = False
    is_accepting: bool = False
    complete: bool = True
    stopped: str | None = None
    origin: Origin | None = None
    rules: dict[str, str] = field(default_factory=dict)
    metrics: dict[str, Figure] = field(default_factory=dict)
    gates: tuple[GateResult, ...] = ()
    regression: Regression | None = None
    skipped: dict[str, str] = field(default_factory=dict)
    catalogs: dict[str, CatalogRecord] = field(default_factory=dict)
    agents: dict[str, AgentRecord] = field(default_factory=dict)
    steps: tuple[Outcome, ...] = ()
    routers: dict[str, "Results"] = field(default_factory=dict)


@dataclass(frozen=True, slots=True, kw_only=True)
class AnchoredAnswer(Answer):
    """A step's answer without its grade, as the anchor holds it."""

    id: str
    fingerprint: str


def router_of(results: Results, agent: str | None) -> str:
    record = results.agents.get(agent or "")
    return (record and record.router) or results.router


def deadline_of(results: Results, agent: str | None) -> float | None:
    record = results.agents.get(agent or "")
    if record and record.router:
        return record.deadline_ms
    return results.deadline_ms


def only_forbids(step: Outcome) -> bool:
    return step.checks is not None and step.checks.only_forbids


def expects_no_tool(step: Outcome) -> bool:
    return not step.expected and not only_forbids(step)


def is_right_pick(step: Outcome) -> bool:
    """By its name alone, whatever else the step asserts."""
    if step.checks is None:
        return bool(step.hit)
    return step.rule is not None


def ended_at(step: Outcome) -> str | None:
    """The call that ended a step that forbids and was not seen to offend. The next might have."""
    if step.forbidden is not False or step.checks is None:
        return None
    last_turns = (turns_of(attempt)[-1] for attempt in step.repeats or [step] if not attempt.fallback)
    return next((c.tool for turn in last_turns for c in turn if c.tool not in step.checks.lookups), None)


@dataclass(frozen=True, slots=True, kw_only=True)
class RequestFrame:
    """All of a request but its conversation: the address, and the ids of the parts on either side."""

    url: str
    before: tuple[str, ...]
    after: tuple[str, ...]
    steps: tuple[str, ...] = field(default=(), compare=False)


@dataclass(frozen=True, slots=True, kw_only=True)
class Requests:
    """What a baseline keeps of its requests, so that they can be sent again."""

    # The digest of each step's first request, to tell whether it was put together exactly.
    steps: dict[str, str] = field(default_factory=dict)
    frames: tuple[RequestFrame, ...] = ()
    # Each top-level field and system prompt once, as it was written.
    parts: dict[str, str] = field(default_factory=dict)


def results_by_router(results: Results) -> dict[str, Results]:
    """One router is a list of one."""
    return results.routers or {results.router: results}


def failed_cases(results: Results) -> list[Outcome]:
    if results.is_accepting:
        return []
    return [step for step in results.steps if step.verdict and step.verdict.fails]


def is_missed_must(step: Outcome) -> bool:
    return step.must and False in (step.hit, step.chain_hit)


def is_whole(results: Results) -> bool:
    """Whether every step ran and was measured."""
    if results.routers:
        return results.complete and all(map(is_whole, results.routers.values()))
    return results.complete and bool(results.steps) and all(step.error is None for step in results.steps)


def headline_steps(results: Results) -> list[Outcome]:
    """The steps that the headline figures are over: measured, and not drafts."""
    return [step for step in results.steps if step.error is None and DRAFT_TAG not in step.tags]


def mixed_versions(results: Results) -> list[str]:
    """The models of each router for which more than one answered."""
    return [model for models in results.models_by_router.values() if len(models) > 1 for model in models]


def offered_tools(steps: Sequence[Outcome], catalogs: Mapping[str, CatalogRecord]) -> dict[str, ToolRecord]:
    """The steps' own, without those `beside` them."""
    keys = dict.fromkeys(step.catalog for step in steps)
    return {tool.name: tool for key in keys for tool in catalogs[key].tools if not tool.neighbour}


def confidence_of(step: Outcome) -> float | None:
    """The router's own figure or, where it gives none, the pick's probability."""
    if step.fallback:
        return None
    if step.confidence is None:
        return pick_probability(step)
    return step.confidence


def pick_probability(step: Outcome) -> float | None:
    if step.fallback or not step.probabilities or step.choice is None:
        return None
    return step.probabilities.get(step.choice, 0.0)
