"""A project's suite, routers and states, for programs."""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from pytest_jev.base.decision import Router, State
from pytest_jev.base.errors import InputError, SettingsError
from pytest_jev.base.run import Run
from pytest_jev.base.tools import Catalog
from pytest_jev.base.user_code import restoring_import_path
from pytest_jev.gate.baseline import load_baseline
from pytest_jev.grading.outcomes import Results
from pytest_jev.providers.python_router import PythonRouter
from pytest_jev.runner.evaluator import Evaluator
from pytest_jev.runner.judging import measure_suite, merge_router_results
from pytest_jev.settings.load import load_settings
from pytest_jev.settings.tables import refuse_agent_router
from pytest_jev.settings.targets import lineup_of, target_of
from pytest_jev.suite.agent_tables import Agents
from pytest_jev.suite.loading import load_suite
from pytest_jev.suite.router_building import Routers
from pytest_jev.suite.state_builder import state_builder


def evaluate(
    root: str | os.PathLike[str] | None = None,
    *,
    router: str | Callable[[State, Catalog], Any] | None = None,
    state: str | None = None,
    split: str | None = None,
    catalogs: Mapping[str, Catalog] | None = None,
) -> Results:
    """Replay and judge a project's suite offline, without pytest.

    The settings' equivalence rules apply, but none from a `routing_equivalence` fixture.

    Args:
        root: The project's folder, or one within it. By default the current one.
        router: The name of a router in the settings, or a function `(state, catalog)` that returns a
            Decision, a tool's name or None. By default the settings' router or, for a list, all of
            them, with each one's results under `routers`.
        state: The name of a state in the settings. By default the settings' state.
        split: "tune" or "validation", to measure one half. Gates over both halves are then skipped.
        catalogs: Catalogs to use in place of the project's own, by name. `local` is asked afresh; a
            router behind a service has answers only for what was recorded.

    Returns:
        The results. A step that could not be measured has an `error`, and fails its gates. With another
        router or state than the settings name, the regression gate is skipped.

    Raises:
        RoutingError: An argument, the settings, a case file or a catalog cannot be used.
    """
    if split not in (None, "tune", "validation"):
        raise InputError(f"there is no split {split!r}; choose tune or validation")
    if not (router is None or isinstance(router, str) or callable(router)):
        raise InputError("router should be one name or function; list several under `router` in the settings")
    _check_catalogs(catalogs)
    settings = load_settings(root)
    function = PythonRouter(router) if callable(router) else None
    if function:
        # It stands in the first router's place, and plays that one's cassettes.
        lineup = lineup_of(settings, settings.router[:1], state)
    else:
        lineup = lineup_of(settings, [router] if isinstance(router, str) else (), state)
    parts = {}
    with restoring_import_path():
        suite = load_suite(settings, catalogs)
        cases = [case for case in suite.routed if split in (None, case.split)]
        for target in lineup.targets:
            if catalogs and not function:
                refuse_agent_router((table for own in target.routers for table in own.tables), "`catalogs`")
            evaluator = Evaluator(suite, target, router=function, answers_embedded=bool(catalogs or function))
            parts[target.router] = measure_suite(
                evaluator, cases, None if function else load_baseline(target)
            )
    if router is None:
        return merge_router_results(lineup, parts)
    (results,) = parts.values()
    if function:
        name = getattr(router, "__name__", type(router).__name__)
        return replace(results, router=name, models_by_router={})
    return results


def load_router(name: str | None = None, root: str | os.PathLike[str] | None = None) -> Router:
    """Build a configured router, to call live as `router(state, catalog)`.

    Args:
        name: A router of the settings, or a named model. By default the suite's, and no agent's own.
        root: The project's folder, or one within it. By default the current one.

    Returns:
        A function that gives a Decision. It raises RoutingError when its service cannot answer.

    Raises:
        RoutingError: The settings cannot be used, or have no such router.
    """
    settings = load_settings(root)
    if name is None and len(settings.router) > 1:
        raise SettingsError(
            f"the settings list several routers; pass the name of one: {', '.join(settings.router)}"
        )
    return Routers(target_of(settings, name)).whole()


def load_state(
    name: str | None = None, root: str | os.PathLike[str] | None = None
) -> Callable[[Run, str | None], State]:
    """Build a configured state builder, so that production sends what the suite measured.

    Args:
        name: A state of the settings. By default the one that they name.
        root: The project's folder, or one within it. By default the current one.

    Returns:
        A function of the run so far and the user's new message, if any, that gives a State. A run
        that has an `agent` and no `context` gets the instructions that the settings give that agent.

    Raises:
        RoutingError: The settings cannot be used, or have no such state.
    """
    settings = load_settings(root)
    builder = state_builder(lineup_of(settings, state=name).targets[0])
    if not settings.agents:
        return builder
    # Read at the first call, since the agent's own module may be the one that is being imported.
    agents = Agents(settings)

    def state_of(past: Run, user: str | None = None) -> State:
        return builder(past if past.context else agents.instructed(past), user)

    return state_of


def _check_catalogs(catalogs: object) -> None:
    if catalogs is None:
        return
    if not isinstance(catalogs, Mapping) or not all(isinstance(each, Catalog) for each in catalogs.values()):
        raise InputError('catalogs should map names to Catalogs, as in {"dev": load_catalog("new.yaml")}')
