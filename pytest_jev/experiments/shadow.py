"""Asks a chat model about each recorded step twice: with the catalog, and with the router's menu."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from pytest_jev.errors import InputError, NotMeasured
from pytest_jev.evaluation.record import record_jobs
from pytest_jev.evaluation.routers import chat_router
from pytest_jev.evaluation.steps import Evaluator
from pytest_jev.evaluation.suite import Case, Suite
from pytest_jev.experiments.tool_calls import calls_in
from pytest_jev.model.catalog import NO_TOOL, Catalog, Tool
from pytest_jev.model.decision import State
from pytest_jev.model.json_values import dig
from pytest_jev.model.run import Call
from pytest_jev.recording.replay import Job
from pytest_jev.recording.store import CassetteStore
from pytest_jev.routers.chat import ChatRouter, wire_name
from pytest_jev.scoring.grading import right_options
from pytest_jev.scoring.menus import menu_of
from pytest_jev.transport.messages import Reply


@dataclass(frozen=True, kw_only=True)
class Pair:
    """The two answers to one step. A pick is None where the model's answer could not be used."""

    step: str
    group: str
    with_catalog: str | None
    with_menu: str | None
    agrees: bool
    agrees_strictly: bool
    # Whether any tool of the menu would have agreed.
    was_possible: bool


@dataclass(frozen=True)
class MenuAgreement:
    steps: int
    pairs: Sequence[Pair]


@dataclass(frozen=True)
class _Listening(ChatRouter):
    """Keeps the replies: a Decision has no arguments, and shell rules read them."""

    replies: list[Reply] = field(default_factory=list)

    def complete(self, messages: Sequence[dict[str, Any]], tools: Iterable[Tool] = ()) -> Reply:
        self.replies.append(super().complete(messages, tools))
        return self.replies[-1]


def shadow(
    suite: Suite, chat: str, budget_usd: float, concurrency: int, say: Callable[[str], None]
) -> MenuAgreement:
    """Records the answers that are missing or stale, then compares from the recordings alone."""
    settings, model = suite.settings, chat_router(suite.settings, chat)
    if not suite.routed:
        raise InputError(f"{settings.cases_dir} holds no steps; add some with: jev-routing import")
    evaluator = Evaluator(suite)
    menus = _narrower_menus(suite, evaluator)
    twins: dict[Case, list[Job]] = {}
    by_file: dict[str, list[Job]] = {}
    for case, menu in menus.items():
        ask = partial(_calls_of, model, evaluator.state(case), case.catalog)
        twins[case] = [
            Job(case.file, f"{case.step.id}/{side}", case.group, partial(ask, offered))
            for side, offered in (("catalog", case.catalog), ("menu", menu))
        ]
        by_file.setdefault(case.file, []).extend(twins[case])
    folder = settings.cassettes_dir / "shadow" / chat / settings.router / settings.state
    store = CassetteStore(folder, lambda file: by_file.get(file, []))
    jobs = [job for both in twins.values() for job in both]
    if any(store.play(job).error for job in jobs):
        say(f"{len(menus)} steps have a menu; each is recorded twice, with it and with the catalog")
        record_jobs(
            settings, store, jobs, purpose="shadow", budget_usd=budget_usd, concurrency=concurrency, say=say
        )
    pairs = [_pair(suite, case, menus[case], *(_played(store, job) for job in twins[case])) for case in menus]
    return MenuAgreement(len(suite.routed), pairs)


def _narrower_menus(suite: Suite, evaluator: Evaluator) -> dict[Case, Catalog]:
    """Where the menu is the catalog, the two requests would be the same one."""
    settings, menus = suite.settings, {}
    for case in suite.routed:
        outcome = evaluator.outcome(case)
        if outcome.error:
            raise NotMeasured(
                f"the router has no answer for {case.id}: {outcome.error}\nMeasure the suite first: "
                f"pytest -m routing --routing-record=stale --routing-router {settings.router} "
                f"--routing-state {settings.state}"
            )
        names = menu_of(outcome, case.catalog.names, settings.menu)
        if len(names) < len(case.catalog):
            menus[case] = Catalog(tuple(case.catalog[name] for name in names))
    return menus


def _calls_of(model: ChatRouter, state: State, catalog: Catalog, offered: Catalog) -> list[Call] | None:
    """None for an answer that cannot be used. A call outside what was offered is still the model's pick."""
    listening = _Listening(model.endpoint, model.model, model.prompt)
    if listening(state, offered).fallback not in (None, "unknown_choice"):
        return None
    names = {wire_name(name): name for name in catalog.names}
    calls = calls_in(dig(listening.replies[-1].data, "choices", 0, "message"))
    return [replace(call, tool=names.get(call.tool, call.tool)) for call in calls]


def _played(store: CassetteStore, job: Job) -> list[Call] | None:
    playback = store.play(job)
    if playback.error:
        raise NotMeasured(f"{job.file}::{job.step} has no answer: {playback.error}")
    calls: list[Call] | None = playback.answer
    return calls


def _pair(
    suite: Suite, case: Case, menu: Catalog, full: list[Call] | None, narrow: list[Call] | None
) -> Pair:
    """The calls made with the catalog stand where a step's label would."""
    picks = [None if calls is None else calls[0].tool if calls else NO_TOOL for calls in (full, narrow)]
    options = [*menu.names, *(call.tool for call in narrow or ())]
    serves = right_options(options, full or (), suite.settings.rules)
    return Pair(
        step=case.id,
        group=case.group,
        with_catalog=picks[0],
        with_menu=picks[1],
        agrees=picks[1] in serves,
        agrees_strictly=picks[1] in right_options(options, full or (), ()),
        was_possible=any(name in serves for name in (*menu.names, NO_TOOL)),
    )
