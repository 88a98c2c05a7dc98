"""From router and state tables to the callables that they describe."""

import os
from collections.abc import Callable, Sequence
from typing import Any

from pytest_jev.analysis.split import fold_of
from pytest_jev.errors import SettingsError
from pytest_jev.evaluation.suite import Case, Suite, load_suite
from pytest_jev.files.objects import import_object
from pytest_jev.model.decision import Router, State
from pytest_jev.model.results import DRAFT_TAG
from pytest_jev.model.run import Run
from pytest_jev.routers import lexical
from pytest_jev.routers.baselines import Example, fit_most_frequent, repeat_last
from pytest_jev.routers.chat import ChatRouter
from pytest_jev.routers.decisions import DecisionsRouter
from pytest_jev.routers.local import local_endpoint
from pytest_jev.routers.python import PythonRouter
from pytest_jev.routers.wire import Endpoint
from pytest_jev.settings import routers as tables
from pytest_jev.settings.load import Settings, load_settings
from pytest_jev.states import StateBuilder, states_of

_FITTED = (tables.MostFrequentTable, tables.LearnedTable)


def load_router(name: str | None = None, root: str | os.PathLike[str] | None = None) -> Router:
    """A configured router, live, to call as router(state, catalog). By default the one the settings name."""
    return Routers(load_settings(root).using(router=name)).whole()


def load_state(
    name: str | None = None, root: str | os.PathLike[str] | None = None
) -> Callable[[Run, str | None], State]:
    """A configured state builder, to call with the run so far and the user's new message, if any."""
    return state_builder(load_settings(root).using(state=name))


def state_builder(settings: Settings) -> StateBuilder:
    table = settings.states[settings.state]
    if table.call:
        return StateBuilder(custom=_function(table.call, settings))
    return StateBuilder(**{name: value for name, value in table if name != "call"})


def chat_router(settings: Settings, name: str) -> ChatRouter:
    table = settings.using(router=name).routers[name]
    if not isinstance(table, tables.ChatTable):
        raise SettingsError(f'the router {name!r} is not a chat model; name one with kind = "chat"')
    prices = (table.usd_per_million_input, table.usd_per_million_output)
    return ChatRouter(
        Endpoint(table.url, table.key_env or None, *prices, table.timeout_s, table.usd_per_million_cached),
        table.model,
        table.prompt,
    )


def is_recorded(settings: Settings, name: str) -> bool:
    """Whether this router, or one that it calls, goes through cassettes."""
    return any(
        isinstance(table, tables.ServiceTable | tables.LocalTable) or getattr(table, "record", False)
        for table in settings.tables_under(name)
    )


def _function(reference: str, settings: Settings) -> Callable[..., Any]:
    function: Callable[..., Any] = import_object(reference, settings.root)
    if not callable(function):
        raise SettingsError(f"{reference} is not a function; point the setting at one")
    return function


class Routers:
    """Builds the settings' router. One that learns is never asked about a group that it learnt from."""

    def __init__(self, settings: Settings, suite: Suite | None = None) -> None:
        self._settings = settings
        self._suite = suite
        self._built: dict[tuple[str, int | None, bool], Router] = {}
        self._labelled: list[tuple[int, Example]] | None = None
        self._learning = {
            name
            for name in settings.routers
            if any(isinstance(table, _FITTED) for table in settings.tables_under(name))
        }

    def whole(self) -> Router:
        """Fitted, where it learns, on all of the tune half."""
        return self._router(self._settings.router, None, is_test=False)

    def for_case(self, case: Case) -> Router:
        name = self._settings.router
        return self._router(
            name, fold_of(case.group, case.split) if name in self._learning else None, is_test=True
        )

    def _router(self, name: str, held_out: int | None, is_test: bool) -> Router:
        is_planner = isinstance(self._settings.routers[name], tables.PlannerTable)
        key = (name, held_out if name in self._learning else None, is_test and is_planner)
        if key not in self._built:
            self._built[key] = self._build(*key)
        return self._built[key]

    def _build(self, name: str, held_out: int | None, is_test: bool) -> Router:
        settings = self._settings
        match table := settings.routers[name]:
            case tables.LocalTable():
                return DecisionsRouter(local_endpoint(table.no_tool_name), lexical.MODEL, *_wording(table))
            case tables.DecisionsTable():
                endpoint = Endpoint(
                    table.url, table.key_env or None, table.usd_per_million_input, 0, table.timeout_s
                )
                return DecisionsRouter(endpoint, table.model, *_wording(table))
            case tables.ChatTable():
                return chat_router(settings, name)
            case tables.PythonTable() if table.record:
                from pytest_jev.recording.own_client import OwnClientRouter, stand_in_keys

                # A module that makes its client on import needs a key by then.
                with stand_in_keys(table.key_env):
                    router = PythonRouter(_function(table.call, settings))
                return OwnClientRouter(router, table.key_env, table.usd_per_million_input)
            case tables.PythonTable():
                return PythonRouter(_function(table.call, settings))
            case tables.MostFrequentTable():
                return fit_most_frequent(self._examples(held_out))
            case tables.LearnedTable():
                from pytest_jev.routers.learned import fit_learned

                return fit_learned(self._examples(held_out), table.no_tool_weight)
            case tables.RulesTable():
                from pytest_jev.routers.rules import load_rules

                return load_rules(settings.root / table.path)
            case tables.EmbeddingTable():
                return _embedding_router(table, settings)
            case tables.PlannerTable():
                return self._planner(table, held_out, is_test)
            case _:
                return repeat_last

    def _planner(self, table: tables.PlannerTable, held_out: int | None, is_test: bool) -> Router:
        from pytest_jev.routers.planner import Planner

        options = table.model_dump(exclude={"kind", "health", "mcp_health"}, exclude_none=True)
        for role in options.keys() & {"inner", "fallback", "shortlist"}:
            options[role] = self._router(options[role], held_out, is_test)
        # A test takes health from its step, so it needs neither the health module nor the mcp extra.
        return Planner(**options, health=None if is_test else _health_source(table, self._settings))

    def _examples(self, held_out: int | None) -> Sequence[Example]:
        if self._labelled is None:
            suite = self._suite or load_suite(self._settings)
            builder = state_builder(self._settings)
            self._labelled = [
                (fold, Example(state, case.expected))
                for cases in suite.files.values()
                if any(fold_of(case.group, case.split) is not None for case in cases)
                for case, state in zip(cases, states_of(cases[0].run, builder), strict=True)
                if case.skip is None
                and DRAFT_TAG not in case.tags
                and (fold := fold_of(case.group, case.split)) is not None
            ]
        return [example for fold, example in self._labelled if fold != held_out]


def _embedding_router(table: tables.EmbeddingTable, settings: Settings) -> Router:
    from pytest_jev.routers.embedding import EmbeddingRouter
    from pytest_jev.routers.onnx_model import OnnxModel

    model = OnnxModel(table.model, settings.root, table.download)
    reranker = OnnxModel(table.reranker, settings.root, table.download) if table.reranker else None
    return EmbeddingRouter(model, reranker, table.min_similarity, table.rerank_top)


def _health_source(table: tables.PlannerTable, settings: Settings) -> Callable[..., Any] | None:
    if table.mcp_health:
        from pytest_jev.routers.mcp_health import McpHealth

        return McpHealth(settings.root / table.mcp_health)
    return _function(table.health, settings) if table.health else None


def _wording(table: tables.QuestionTable) -> tuple[str, str, str]:
    return table.question, table.no_tool_name, table.no_tool_description
