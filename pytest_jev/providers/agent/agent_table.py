"""The settings of a router with kind = "agent"."""

from dataclasses import replace
from typing import ClassVar, Literal, Self

from pydantic import model_validator

from pytest_jev.base.agent_setup import setup_for
from pytest_jev.base.decision import Router
from pytest_jev.base.errors import SettingsError
from pytest_jev.base.validation import Reference, Seconds
from pytest_jev.providers.router_table import BuildContext, PriceTable, RouterTable
from pytest_jev.providers.transport.messages import Endpoint


class AgentRouterTable(RouterTable, PriceTable):
    kind: Literal["agent"]
    deps: Reference | None = None
    call: Reference | None = None
    confirm_flips: bool = True
    # None is by the host that the agent asks.
    cache: bool | None = None
    timeout_s: Seconds = 120.0

    is_the_agent: ClassVar[bool] = True
    has_suites_deadline: ClassVar[bool] = False
    gives_arguments: ClassVar[bool] = True
    reads: ClassVar[frozenset[str]] = frozenset({"description", "parameters"})

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        if self.call and self.deps:
            raise ValueError("has both `call` and `deps`; let the function make its own deps")
        if self.beside:
            raise ValueError("has `beside`, but an agent offers only its own tools; remove it")
        return self

    def endpoint(self) -> Endpoint:
        """The address, the key and the model come with each of the agent's requests."""
        return replace(self.priced_endpoint("the agent's model", ""), timeout_s=self.timeout_s)

    def service(self) -> Endpoint:
        return self.endpoint()

    def build(self, context: BuildContext) -> Router:
        if not context.is_test:
            raise SettingsError(
                'a router with kind = "agent" answers only the steps of a suite, since the agent writes its '
                "own requests; name a model here, as PROVIDER:ID"
            )
        # It imports asyncio, which only a run that asks the agent needs.
        from pytest_jev.providers.agent.agent_router import AgentRouter

        return AgentRouter(setup_for(context.root), self.endpoint(), self.cache, self.call, self.deps)
