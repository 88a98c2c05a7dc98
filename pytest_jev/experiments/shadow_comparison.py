"""Asks a chat model about each recorded step twice: with the catalog, and with the router's menu."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from pytest_jev.base.decision import State
from pytest_jev.base.errors import InputError, NotMeasured
from pytest_jev.base.run import Call
from pytest_jev.base.tools import NO_TOOL, Catalog
from pytest_jev.cassettes.replay import Job
from pytest_jev.cassettes.store import CassetteStore
from pytest_jev.grading.equivalence import following_renames
from pytest_jev.grading.grader import right_options
from pytest_jev.grading.menus import menu_of
from pytest_jev.providers.apis.conversation import calls_in
from pytest_jev.providers.chat import ChatRouter
from pytest_jev.runner.evaluator import Evaluator
from pytest_jev.runner.record import recording
from pytest_jev.runner.step_outcomes import has_truncated_prompt
from pytest_jev.settings.router_tables import folder_name
from pytest_jev.suite.loading import Suite
from pytest_jev.suite.router_building import chat_router
from pytest_jev.suite.steps import Case


@dataclass(frozen=True, kw_only=True)
class BothPicks:
    """The two answers to one step. A pick is None where the model's answer could not be used."""

    step: str
    group: str
    with_catalog: str | None
    with_menu: str | None
    agrees: bool
    agrees_strictly: bool
    # Whether any tool of the menu would have agreed.
    was_possible: bool
    # A call outside the menu shows that the service did not apply it.
    was_ignored: bool


@dataclass(frozen=True)
class MenuAgreement:
    steps: int
    pairs: Sequence[BothPicks]


def shadow(
    evaluator: Evaluator, chat: str, budget_usd: float, concurrency: int, say: Callable[[str], None]
) -> MenuAgreement:
    """Records the answers that are missing or stale, then compares from the recordings alone."""
    suite, target = evaluator.suite, evaluator.target
    settings, model = suite.settings, chat_router(suite.settings, chat)
    if not suite.routed:
        raise InputError(f"{settings.cases_dir} holds no steps; add some with: jev-routing import")
    menus = _narrower_menus(suite, evaluator)
    both_jobs: dict[Case, list[Job]] = {}
    by_file: dict[str, list[Job]] = {}
    for case, menu in menus.items():
        ask = partial(_ask_for_calls, model, evaluator.state(case), evaluator.offered(case))
        both_jobs[case] = [
            Job(case.file, f"{case.step.id}/{side}", case.group, partial(ask, offered))
            for side, offered in (("catalog", None), ("menu", menu))
        ]
        by_file.setdefault(case.file, []).extend(both_jobs[case])
    folder = settings.cassettes_dir / "shadow" / folder_name(chat) / folder_name(target.router) / target.state
    store = CassetteStore(folder, lambda file: by_file.get(file, []), settings.work_dir)
    jobs = [job for both in both_jobs.values() for job in both]
    if any(store.play(job).error for job in jobs):
        say(f"{len(menus)} steps have a menu; each is recorded twice, with it and with the catalog")
        with recording(settings, budget_usd, concurrency, say) as opened:
            opened.ask(target, store, jobs, "shadow")
    pairs = [
        _pair(suite, case, menus[case], *(_played(store, job) for job in both_jobs[case])) for case in menus
    ]
    return MenuAgreement(len(suite.routed), pairs)


def _narrower_menus(suite: Suite, evaluator: Evaluator) -> dict[Case, Catalog]:
    """Find the steps whose menu is smaller than the catalog. On the rest, both requests are the same."""
    settings, menus = suite.settings, {}
    for case in suite.routed:
        outcome = evaluator.outcome(case)
        if outcome.error:
            raise NotMeasured(
                f"the router has no answer for {case.id}: {outcome.error}\nMeasure the suite first: "
                + evaluator.target.record_command()
            )
        catalog = evaluator.offered(case)
        names = menu_of(outcome, catalog.names, settings.menu)
        if len(names) < len(catalog):
            menus[case] = Catalog(tuple(catalog[name] for name in names))
    return menus


def _ask_for_calls(
    model: ChatRouter, state: State, catalog: Catalog, menu: Catalog | None
) -> list[Call] | None:
    """Return the model's calls, even those outside the menu, or None for an unusable answer."""
    completion = model.complete(model.messages_for(state), catalog, menu)
    if completion.fallback:
        return None
    names = model.real_names(catalog)
    return [replace(call, tool=names.get(call.tool, call.tool)) for call in calls_in(completion.message)]


def _first_tool(calls: list[Call] | None) -> str | None:
    if calls is None:
        return None
    if calls:
        return calls[0].tool
    return NO_TOOL


def _played(store: CassetteStore, job: Job) -> list[Call] | None:
    playback = store.play(job)
    if playback.error:
        raise NotMeasured(f"{job.file}::{job.step} has no answer: {playback.error}")
    if has_truncated_prompt(playback):
        raise NotMeasured(
            f"{job.file}::{job.step}: the server truncated the prompt, so the model did not see every tool; "
            "give the model a longer context, and run this again"
        )
    calls: list[Call] | None = playback.answer
    return calls


def _pair(
    suite: Suite, case: Case, menu: Catalog, full: list[Call] | None, narrow: list[Call] | None
) -> BothPicks:
    """Compare a step's two answers, taking the one given with the whole catalog as its label."""
    pick = _first_tool(narrow)
    options = [*menu.names, *(call.tool for call in narrow or ())]
    was_ignored = any(call.tool not in menu for call in narrow or ())
    rules = following_renames(suite.settings.rules, suite.settings.renames, case.catalog)
    serves = right_options(options, full or (), rules)
    return BothPicks(
        step=case.id,
        group=case.group,
        with_catalog=_first_tool(full),
        with_menu=pick,
        agrees=not was_ignored and pick in serves,
        agrees_strictly=not was_ignored and pick in right_options(options, full or (), ()),
        was_possible=any(name in serves for name in (*menu.names, NO_TOOL)),
        was_ignored=was_ignored,
    )
