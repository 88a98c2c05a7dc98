"""The tables of rates that end a verbose run, or one whose router gives probabilities."""

from collections.abc import Iterator, Sequence

from pytest_jev.base.text import counted, listed
from pytest_jev.gate.free_baselines import contest
from pytest_jev.grading.metrics import View, by_agent, figure
from pytest_jev.grading.outcomes import DRAFT_TAG, Outcome, Results, headline_steps, is_right_pick
from pytest_jev.wording.phrases import (
    answering_model,
    at_most,
    between,
    clustered,
    difference,
    dollars,
    in_columns,
    routers_in_words,
    share,
    state_in_words,
)
from pytest_jev.wording.router_rows import says_something

_HEADLINES = (
    "top1",
    "top1_strict",
    "top2",
    "repeat_last",
    "abstain",
    "overall",
    "coverage",
    "chain",
    "args",
    "valid_args",
    "forbidden",
    "fallback",
)
_MOST_ROWS = 6


def table_lines(results: Results) -> Iterator[str]:
    steps = headline_steps(results)
    yield from [*_heading(results), *_catalogs(results)]
    if steps:
        yield from ["", *_rates(results, steps), "", *_agents(results, steps)]


def _heading(results: Results) -> Iterator[str]:
    router = f"router {routers_in_words(results)}{state_in_words(results.state)}"
    yield f"{router}; answered by {answering_model(results)}"
    facts = [f"{counted(sum(step.error is None for step in results.steps), 'step')} measured"]
    if results.skipped:
        facts.append(f"{len(results.skipped):,} skipped")
    latency = results.metrics["latency_p95_ms"].value
    if latency is not None:
        cost = results.metrics["cost_per_step"].value
        facts.append(f"latency p95 {latency:,.{0 if latency >= 10 else 1}f} ms")
        facts.append("cost unknown" if cost is None else f"cost {dollars(cost)} a step")
    yield ", ".join(facts)


def _catalogs(results: Results) -> Iterator[str]:
    sources = dict.fromkeys(
        "inline in case files" if record.source == "case files" else f"{name} from {record.source}"
        for name, record in results.catalogs.items()
    )
    if sources:
        yield f"catalogs: {listed(list(sources), 4)}"


def _rates(results: Results, steps: Sequence[Outcome]) -> Iterator[str]:
    rows = [["metric", "rate", "95% interval", "clustered"]]
    for name in _HEADLINES:
        rate = results.metrics[name]
        if rate.n and says_something(name, results) and (rate.hits or name != "fallback"):
            rows.append([name, share(rate), between(rate.low, rate.high), clustered(rate)])
    yield from in_columns(rows)
    paired = contest(
        (step.group, is_right_pick(step), step.previous in step.serves)
        for step in steps
        if step.expected and step.previous is not None
    )
    if paired:
        yield f"on repeat_last's steps, top1 is {share(paired.ours)}: {difference(paired)}"


def _agents(results: Results, steps: Sequence[Outcome]) -> Iterator[str]:
    view = View(results.catalogs, results.menu)
    # One agent's row would repeat the table above.
    parts = by_agent(steps, view) if len({step.agent for step in steps}) > 1 else []
    rows = [["agent", "steps", "top1", "clustered", "repeat_last", "abstain"]] + [
        [
            part.name,
            f"{part.steps:,}",
            share(part.top1),
            clustered(part.top1),
            share(part.repeat_last),
            share(part.abstain),
        ]
        for part in parts
    ]
    if parts:
        yield from [*at_most(_MOST_ROWS + 1, list(in_columns(rows)), "agents"), ""]
    drafts = [step for step in results.steps if DRAFT_TAG in step.tags and step.error is None]
    if drafts:
        yield f"model-labelled drafts, in no figure above: overall {share(figure('overall', drafts, view))}"
