"""Hypothesis strategies for whatever a case file can hold."""

from dataclasses import replace

from hypothesis import strategies as st

from pytest_jev import Call, Catalog, Health, Run, Step, Tool

TRAPS = [
    *("no", "on", "null", "~", "true", "010", "0x1F", "1_000", "1e3", "1.10", "12:30", "2026-01-02", ".nan"),
    *("<<", "*a", "&a", "!a", "- a", "a: b", "a, b", "issue #4", "{a}", "---", "<<<<<<< HEAD", "会议"),
    *(
        " a ",
        "a\n",
        "\n a\n\n",
        "a\r\nb",
        "a\tb",
        "\x00",
        "\x1b[0m",
        "\x85",
        "\u2028",
        "\ufeff",
        "'\"",
        "a " * 90,
    ),
]
names = st.sampled_from(TRAPS) | st.text(min_size=1, max_size=8)
texts = names | st.just("")
shares = st.floats(0, 1)
numbers = st.integers() | st.floats(allow_nan=False, allow_infinity=False)
values = st.recursive(
    st.none() | st.booleans() | numbers | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=4,
)


def maybe(strategy):
    return st.none() | strategy


def tuples(strategy):
    return st.lists(strategy, max_size=2).map(tuple)


calls = st.builds(Call, names, values, maybe(texts), maybe(st.booleans()))
healths = st.builds(Health, st.booleans(), maybe(st.floats(0, 1e6)), maybe(shares), maybe(shares))
tools = st.builds(Tool, names, texts, examples=tuples(texts), priority=maybe(shares))
steps = st.builds(
    Step,
    user=maybe(texts),
    text=maybe(texts),
    calls=tuples(calls),
    expect=maybe(tuples(names)),
    chain=tuples(names),
    state=maybe(texts | st.dictionaries(texts, values, max_size=2)),
    tools=maybe(st.lists(tools, max_size=2, unique_by=lambda tool: tool.name).map(Catalog)),
    health=maybe(st.dictionaries(names, healths, max_size=2)),
    max_latency_ms=maybe(st.floats(0, 1e6)),
    tags=tuples(names),
    must=st.booleans(),
    skip=maybe(st.just("The log lost it")),
)


@st.composite
def runs(draw):
    independent = draw(st.booleans())
    entries = []
    for step_id in draw(st.lists(names, max_size=3, unique=True)):
        step = replace(draw(steps), id=step_id)
        entries.append(replace(step, user=draw(texts), group=draw(maybe(names))) if independent else step)
    return Run(
        steps=tuple(entries),
        agent=draw(maybe(names)),
        catalog=draw(names),
        group=draw(maybe(names)),
        context=draw(maybe(texts)),
        tags=draw(tuples(names)),
        independent=independent,
    )
