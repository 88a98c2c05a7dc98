"""Reads an agent's model and settings from the request that it builds, which is not sent."""

from contextlib import suppress
from functools import partial

from pytest_jev.base.agent_setup import AgentSetup
from pytest_jev.base.changes import flatten_settings
from pytest_jev.base.errors import RoutingError
from pytest_jev.base.json_values import json_object
from pytest_jev.base.redaction import own_secrets
from pytest_jev.catalogs.frameworks.framework import GREETING, Agent
from pytest_jev.providers.agent.agent_requests import convert_request
from pytest_jev.providers.agent.taking import RequestTaker, RunnableAgent
from pytest_jev.providers.apis.registry import settings_of
from pytest_jev.providers.transport.messages import Endpoint


def read_profile(agent: Agent, setup: AgentSetup, tools: tuple[str, ...]) -> dict[str, str]:
    """Where the agent does not get as far as that request, return what the framework's object states."""
    taker = RequestTaker(partial(convert_request, base=Endpoint(""), cache=False, secrets=own_secrets()))
    runnable = RunnableAgent("the agent", agent.run, lambda: None, setup)
    with suppress(RoutingError):
        taken = taker.take(runnable, [{"role": "user", "content": GREETING}], {}, tools).request
        if taken and taken.request.endpoint.api:
            request, api = taken.request, taken.request.endpoint.api.title
            settings = settings_of(json_object(request.body) or {})
            return flatten_settings({"model": request.endpoint.model, "api": api, **settings})
    return flatten_settings({"model": agent.model, **agent.settings})
