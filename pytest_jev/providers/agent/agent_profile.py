"""Reads an agent's model and settings from the request that it builds, which is not sent."""

from contextlib import suppress

from pytest_jev.base.agent_setup import AgentSetup
from pytest_jev.base.changes import flatten_settings
from pytest_jev.base.errors import RoutingError
from pytest_jev.base.json_values import json_object
from pytest_jev.catalogs.frameworks.framework import GREETING, Agent
from pytest_jev.providers.agent.agent_requests import convert_request
from pytest_jev.providers.agent.taking import RequestTaker, RunnableAgent
from pytest_jev.providers.apis.registry import settings_of
from pytest_jev.providers.transport.messages import Endpoint


def read_profile(agent: Agent, setup: AgentSetup, tools: tuple[str, ...]) -> dict[str, str]:
    """Return what the framework's object states, and the rest where the agent gets as far as its request."""
    profile = flatten_settings({"model": agent.model, **agent.settings})
    taker = RequestTaker(lambda outgoing, names: convert_request(outgoing, Endpoint(""), False, names))
    runnable = RunnableAgent("the agent", agent.run, lambda: None, setup)
    with suppress(RoutingError):
        taken = taker.take(runnable, [{"role": "user", "content": GREETING}], {}, tools).request
        if taken and taken.request.endpoint.api:
            endpoint, body = taken.request.endpoint, json_object(taken.request.body) or {}
            api = endpoint.api.title if endpoint.api else None
            profile = flatten_settings({"model": endpoint.model, "api": api, **settings_of(body)})
    return profile
