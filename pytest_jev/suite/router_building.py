"""From the settings' router tables to the callables that they describe."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial

from pytest_jev.base.decision import Decision, Router, State
from pytest_jev.base.errors import SettingsError
from pytest_jev.base.tools import NO_TOOL, Catalog
from pytest_jev.grading.outcomes import DRAFT_TAG
from pytest_jev.providers.chat import ChatRouter, ChatTable
from pytest_jev.providers.router_table import BuildContext, Example
from pytest_jev.settings.load import Settings
from pytest_jev.settings.targets import Target, target_of
from pytest_jev.suite.frozen_split import fold_of
from pytest_jev.suite.loading import Suite, load_suite
from pytest_jev.suite.state_builder import SuiteStates
from pytest_jev.suite.steps import Case


def chat_router(settings: Settings, name: str) -> ChatRouter:
    target = target_of(settings, name)
    table = target.tables[0]
    if not isinstance(table, ChatTable):
        raise SettingsError(
            f'the router {name!r} is not a chat model; name one as PROVIDER:ID, or with kind = "chat"'
        )
    return table.build(Routers(target).context())


def own_chat_router(settings: Settings) -> str | None:
    """The first chat model that the suite measures."""
    return next((name for name in settings.router if isinstance(settings.routers[name], ChatTable)), None)


class Routers:
    """Builds a target's router. One that learns is never asked about a group that it learnt from.

    With a `suite`, the routers are for testing it. Without one, they are live.
    """

    def __init__(self, target: Target, suite: Suite | None = None) -> None:
        # Each router that a planner called in a test, with the model that answered for it.
        self.answered: set[tuple[str, str]] = set()
        self._target = target
        self._settings = settings = target.settings
        self._suite = suite
        self._built: dict[tuple[str, int | None], Router] = {}
        self._learning = {
            name
            for name in settings.names_under(target.router)
            if any(table.learns for table in settings.tables_under(name))
        }

    def whole(self) -> Router:
        """Fitted, where it learns, on all of the tune half."""
        return self._router(self._target.router, None)

    def for_case(self, case: Case) -> Router:
        if self._target.router not in self._learning:
            return self.whole()
        return self._router(self._target.router, fold_of(case.group, case.split))

    def context(self, held_out: int | None = None) -> BuildContext:
        return BuildContext(
            root=self._settings.root,
            router=partial(self._inner_router, held_out=held_out),
            examples=partial(self._examples, held_out),
            is_test=self._suite is not None,
            renames=self._settings.renames,
        )

    def _router(self, name: str, held_out: int | None) -> Router:
        if name not in self._learning:
            held_out = None
        if (name, held_out) not in self._built:
            self._built[name, held_out] = self._settings.routers[name].build(self.context(held_out))
        return self._built[name, held_out]

    def _inner_router(self, name: str, held_out: int | None) -> Router:
        router = self._router(name, held_out)
        if self._suite is None or self._settings.routers[name].inner_routers():
            return router
        return partial(_noting_model, name, router, self.answered.add)

    def _examples(self, held_out: int | None) -> Sequence[Example]:
        return [example for fold, example in self._examples_by_fold if fold != held_out]

    @cached_property
    def _examples_by_fold(self) -> list[tuple[int, Example]]:
        suite = self._suite or load_suite(self._settings)
        states, examples = SuiteStates(suite, self._target), []
        for case in suite.routed:
            fold = fold_of(case.group, case.split)
            if fold is not None and DRAFT_TAG not in case.tags and not case.only_forbids:
                tools = tuple(name for name in case.expected if name != NO_TOOL)
                examples.append((fold, Example(states.state_of(case), tools)))
        return examples


def _noting_model(
    name: str, router: Router, note: Callable[[tuple[str, str]], None], state: State, catalog: Catalog
) -> Decision:
    decision = router(state, catalog)
    if decision.model:
        note((name, decision.model))
    return decision
