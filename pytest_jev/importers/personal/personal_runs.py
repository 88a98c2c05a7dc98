"""Replaces the personal data in an imported run, with one stand-in for each value throughout the run."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

from pytest_jev.base.run import Expectation, Step
from pytest_jev.importers.personal.by_shape import Kind
from pytest_jev.importers.personal.stand_ins import StandIns, after_tool, find_personal
from pytest_jev.importers.reading import Logged, slug
from pytest_jev.importers.rows import case_id_from
from pytest_jev.importers.values import digest

# Most runs of a log share a long context.
_find_in_context = lru_cache(maxsize=16)(find_personal)


def without_personal_data(logged: Logged, counts: Counter[Kind]) -> Logged:
    """Return the run with its stand-ins, and add their numbers to `counts`."""
    run = logged.run
    stand_ins = StandIns()
    # Before the run's own seed is set, so that runs with one context still have one.
    for found in _find_in_context(run.context or ""):
        stand_ins.add(found)
    if not run.independent:
        _learn(stand_ins, run.steps, logged.title, run.group or "")
    counts.update(stand_ins.counts)
    context = run.context and stand_ins.replace(run.context)
    if run.independent:
        return replace(logged, run=replace(run, context=context, steps=tuple(_cases(run.steps, counts))))
    if not stand_ins:
        return logged
    steps = tuple(_replace_in_step(step, stand_ins) for step in run.steps)
    group = _hide_group(run.group, stand_ins)
    request = next((step.user for step in run.steps if step.user), "")
    if run.group == f"request-{digest(request)}":
        # A digest of the real request would let anyone test a guess at what it held.
        group = f"request-{digest(stand_ins.replace(request))}"
    title = stand_ins.replace(logged.title)
    if title != logged.title:
        logged = replace(logged, name=slug(title, 60), former_name=logged.name)
    return replace(logged, run=replace(run, steps=steps, context=context, group=group))


def _learn(stand_ins: StandIns, steps: tuple[Step, ...], *names: str) -> None:
    # It varies the stand-ins between runs, stays the same as a run grows, and gives nothing away.
    stand_ins.seed = str(len(steps[0].user or ""))
    stand_ins.learn("\n".join([*names, *(text for step in steps for text in _texts(step))]))


def _texts(step: Step) -> Iterator[str]:
    yield step.user or ""
    yield step.text or ""
    for call in step.calls:
        yield after_tool(call.tool, call.args)
        yield after_tool(call.tool, call.result)
    for entry in (*step.expectations, *step.expect_all, *step.forbid):
        yield after_tool(entry.tool, entry.args)


def _cases(steps: tuple[Step, ...], counts: Counter[Kind]) -> Iterator[Step]:
    """Each row of a table is a run of its own."""
    ids = {step.id for step in steps}
    for step in steps:
        stand_ins = StandIns()
        _learn(stand_ins, (step,), step.id, step.group or "")
        counts.update(stand_ins.counts)
        if not stand_ins:
            yield step
            continue
        new = _replace_in_step(step, stand_ins)
        is_from_request = step.id.startswith(slug(step.user or "", 32) + "-")
        wanted = case_id_from(new.user or "") if is_from_request else stand_ins.replace(step.id)
        case_id, number = step.id if new.user == step.user and is_from_request else wanted, 1
        while case_id != step.id and case_id in ids:
            number += 1
            case_id = f"{wanted}-{number}"
        ids.add(case_id)
        yield replace(new, id=case_id, group=_hide_group(step.group, stand_ins))


def _hide_group(group: str | None, stand_ins: StandIns) -> str | None:
    """A group must be the same in all its runs, which a stand-in is not."""
    if group and stand_ins.replace(group) != group:
        return f"group-{digest(group)}"
    return group


def _replace_in_step(step: Step, stand_ins: StandIns) -> Step:
    def in_entries(entries: tuple[Expectation, ...]) -> tuple[Expectation, ...]:
        return tuple(replace(entry, args=stand_ins.replace_in(entry.args)) for entry in entries)

    calls = (
        replace(call, args=stand_ins.replace_in(call.args), result=stand_ins.replace_in(call.result))
        for call in step.calls
    )
    return replace(
        step,
        user=stand_ins.replace_in(step.user),
        text=stand_ins.replace_in(step.text),
        calls=tuple(calls),
        expectations=in_entries(step.expectations),
        expect_all=in_entries(step.expect_all),
        forbid=in_entries(step.forbid),
    )
