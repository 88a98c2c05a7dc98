"""Results made by hand, small enough to work out on paper."""

from dataclasses import replace

from pytest_jev.grading.outcomes import CatalogRecord, Outcome, Results, ToolRecord

TOOLS = ("read", "write", "shell", "search")


def step(label, choice, **fields):
    """`label` is tool names with spaces between. `also` maps further right options to their rule."""
    expected = tuple(label.split())
    serves = dict.fromkeys(expected or ["no_tool"], "strict") | fields.pop("also", {})
    rule = None if fields.get("fallback") else serves.get(choice)
    return Outcome(
        id="",
        expected=expected,
        choice=choice,
        hit=bool(rule),
        rule=rule,
        serves=serves,
        catalog="c",
        **fields,
    )


def unmeasured(label):
    return Outcome(id="", expected=(label,), catalog="c", error="its recording is stale")


def results_of(steps, tools=TOOLS, **fields):
    """Each step is its own group unless it names one. A tool's definition is 100 tokens."""
    described = tools if isinstance(tools, dict) else dict.fromkeys(tools, "")
    records = tuple(ToolRecord(name=name, description=text, tokens=100) for name, text in described.items())
    numbered = [replace(s, id=f"run::{n}", group=s.group or f"g{n}") for n, s in enumerate(steps, 1)]
    defaults = {"router": "mine", "models": ("model-1",), "complete": all(s.error is None for s in steps)}
    return Results(
        catalogs={"c": CatalogRecord(source="tools.yaml", tools=records)},
        steps=tuple(numbered),
        **defaults | fields,
    )
