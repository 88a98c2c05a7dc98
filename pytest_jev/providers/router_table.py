"""What every kind of router has: a table in the settings, a builder, and traits."""

import json
import os
import re
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, ClassVar, NamedTuple

from pydantic import AfterValidator, Field, ValidationInfo, field_validator

from pytest_jev.base.decision import Router, State
from pytest_jev.base.errors import SettingsError
from pytest_jev.base.renames import Renames
from pytest_jev.base.tools import NO_TOOL
from pytest_jev.base.validation import (
    Name,
    NonNegative,
    Positive,
    Seconds,
    SettingsTable,
    Sources,
    Url,
    Variable,
    is_url,
)
from pytest_jev.providers.apis.interface import Api
from pytest_jev.providers.transport.messages import Endpoint, find_price_context

_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_TRANSPORT_HEADERS = ("content-length", "transfer-encoding", "content-encoding", "accept-encoding")


class Example(NamedTuple):
    """A labelled step to learn from. No `tools` means that none was needed."""

    state: State
    tools: tuple[str, ...]


@dataclass(frozen=True)
class BuildContext:
    """What a builder may need of the project."""

    root: Path
    # Another router of the settings, by name.
    router: Callable[[str], Router]
    # The steps to learn from, which never include a step that the router is tested on.
    examples: Callable[[], Sequence[Example]]
    is_test: bool
    renames: Renames = field(default_factory=dict)


class RouterTable(SettingsTable):
    """A kind's settings. The traits below suit a router that runs in process; override those that differ."""

    # Other catalogs, which a test offers after each step's own.
    beside: Sources = Field(default=[])
    confirm_flips: bool = False

    deadline_ms: Positive | None = None

    # Whether the settings' `deadline_ms` holds where the table has none.
    has_suites_deadline: ClassVar[bool] = True
    # Fitted on the suite's labels.
    learns: ClassVar[bool] = False
    # Only stands in for a model, so its verdict on a catalog says little of the agent's own.
    is_stand_in: ClassVar[bool] = False
    # It is the user's agent, which writes its own tools and instructions into each request.
    is_the_agent: ClassVar[bool] = False
    # It is sent the whole of an agent's instructions, whatever the state holds.
    sends_instructions: ClassVar[bool] = False
    # Its calls always have arguments, so that an answer without calls says that it made none.
    gives_arguments: ClassVar[bool] = False
    # The fields of a Tool, besides its name, that can move a pick.
    reads: ClassVar[frozenset[str]] = frozenset()

    @abstractmethod
    def build(self, context: BuildContext) -> Router: ...

    def inner_routers(self) -> tuple[str, ...]:
        """The names of the routers that this one calls."""
        return ()

    def shortlist_router(self) -> str | None:
        """The one of them that decides which tools the others are offered."""
        return None

    def endpoint(self) -> Endpoint | None:
        """Where its own requests go, and at what price. A router with one is recorded in cassettes."""
        return None

    def service(self) -> Endpoint | None:
        """Return the endpoint if we send its requests ourselves, and not in process."""
        return None

    def sends_server_instructions(self) -> bool:
        return False

    def records_serially(self) -> bool:
        return False

    def key_variable(self) -> str | None:
        endpoint = self.endpoint()
        if not endpoint:
            return None
        return endpoint.key_env

    def no_tool_option(self) -> str:
        """What its requests call "no tool"."""
        return NO_TOOL


def _header_name(name: str) -> str:
    if not _HEADER_NAME.fullmatch(name):
        raise ValueError("should be the name of a header, such as api-key")
    if name.lower() in _TRANSPORT_HEADERS:
        raise ValueError("is a header that is set for you; remove it")
    return name


def _headers(headers: dict[str, str]) -> dict[str, str]:
    """No message quotes a header, which may be a secret."""
    for number, (name, value) in enumerate(headers.items(), 1):
        try:
            _header_name(name)
        except ValueError as error:
            raise ValueError(f"has a name, in entry {number}, that {error}") from None
        if not (value.isascii() and value.isprintable()):
            raise ValueError(f"gives {name} a value that a header cannot carry; use one line of ASCII")
    return {name: value.strip() for name, value in headers.items()}


class ServiceTable(RouterTable):
    """A router that is a model behind an HTTP API."""

    url: Url
    model: Name
    api: str
    key_env: Variable = ""
    key_header: Annotated[str, AfterValidator(_header_name)] | None = None
    headers: Annotated[dict[str, str], AfterValidator(_headers)] = Field(default={}, exclude=True, repr=False)
    body: dict[str, Any] = Field(default={})
    timeout_s: Seconds = 30.0

    # What `api` may name.
    apis: ClassVar[Mapping[str, Api]]

    def service(self) -> Endpoint | None:
        return self.endpoint()

    def connected(self, priced: Endpoint) -> Endpoint:
        """The endpoint with this table's API, headers and time limit."""
        return replace(
            priced,
            api=self.apis[self.api],
            model=self.model,
            headers=self.headers,
            key_header=self.key_header,
            timeout_s=self.timeout_s,
            price_context=find_price_context(self.body),
        )

    @field_validator("api")
    @classmethod
    def _known_api(cls, api: str) -> str:
        if api not in cls.apis:
            raise ValueError(f"should be one of: {', '.join(sorted(cls.apis))}")
        return api

    @field_validator("key_header")
    @classmethod
    def _with_a_key(cls, key_header: str, known: ValidationInfo) -> str:
        if known.data.get("key_env") == "":
            raise ValueError("has no key to carry; set key_env to the variable that holds it")
        return key_header

    @field_validator("body")
    @classmethod
    def _mergeable(cls, body: dict[str, Any], known: ValidationInfo) -> dict[str, Any]:
        api = cls.apis.get(known.data.get("api", ""))
        for key in ("model", *(api.own_keys if api else ())):
            if key in body:
                raise ValueError(f"sets {key}, which the router writes itself; remove it")
        for key in ("stream", "background"):
            if body.get(key):
                raise ValueError(f"sets {key}, but a router waits for one whole reply; remove it")
        try:
            json.dumps(body, allow_nan=False)
        except (TypeError, ValueError):
            raise ValueError("holds a date, inf or nan, which JSON cannot carry; put it in quotes") from None
        return body


def redirect(endpoint: Endpoint, variable: str, route: str) -> Endpoint:
    """Deliver to the base URL in this variable, if it is set. Cassettes keep the provider's own address."""
    base = os.environ.get(variable, "").strip()
    address = f"{base.rstrip('/')}/{route}"
    if not base or address == endpoint.url:
        return endpoint
    if not is_url(base):
        raise SettingsError(f"{variable} should be an http:// or https:// address")
    return replace(endpoint, address=address, address_env=variable)


class PriceTable(SettingsTable):
    usd_per_million_input: NonNegative | None = None
    usd_per_million_output: NonNegative = 0.0
    usd_per_million_cached: NonNegative | None = None
    usd_per_million_cache_write: NonNegative | None = None

    def priced_endpoint(self, url: str, key_env: str) -> Endpoint:
        return Endpoint(
            url,
            key_env or None,
            usd_per_million_input=self.usd_per_million_input,
            usd_per_million_output=self.usd_per_million_output,
            usd_per_million_cached=self.usd_per_million_cached,
            usd_per_million_cache_write=self.usd_per_million_cache_write,
            has_output_price="usd_per_million_output" in self.model_fields_set,
        )
