"""Every API by its name in the settings, and what recording needs to know whichever one a request is for."""

import re
from urllib.parse import urlsplit

from pytest_jev.base.json_values import Json, json_object, list_in
from pytest_jev.providers.apis.chat_bodies import CHAT_APIS
from pytest_jev.providers.apis.gemini import GenerateContent
from pytest_jev.providers.apis.interface import Api, ChatApi, DecisionsApi, Prompt
from pytest_jev.providers.apis.openai_decisions import OpenAiDecisions
from pytest_jev.providers.apis.quirks import most_tools
from pytest_jev.providers.apis.services import find_service
from pytest_jev.providers.apis.typesafe import TypeSafeDecisions
from pytest_jev.providers.transport.messages import Request, estimated_tokens

DECISIONS_APIS: dict[str, DecisionsApi] = {"typesafe": TypeSafeDecisions(), "openai": OpenAiDecisions()}
# An agent writes its own requests, so it may use one more.
READABLE_APIS: dict[str, ChatApi] = {"gemini": GenerateContent(), **CHAT_APIS}
_ROUTES = {
    "completions": re.compile(r"/chat/completions/?$"),
    "responses": re.compile(r"/responses/?$"),
    "anthropic": re.compile(r"(/messages/?|:(streamR|r)awPredict)$"),
    "gemini": re.compile(r":(streamG|g)enerateContent$"),
}
_MODEL_IN_PATH = re.compile(r"/(?:models|deployments)/([^/:]+)")

MOST_OPTIONS = DecisionsApi.most_options
# There is no public tokenizer, so only a request that is far over the limit is held back.
_FAR_OVER = 2
# It lifts Jev's limit.
_LONG_CONTEXT_HEADER = "typesafe-danger-zone-long-context"


def find_chat_api(url: str) -> ChatApi | None:
    """Tell a chat API by the end of its URL."""
    path = urlsplit(url).path
    return next((READABLE_APIS[name] for name, route in _ROUTES.items() if route.search(path)), None)


def model_in_url(url: str) -> str | None:
    """Gemini, Vertex and Azure name the model in the path."""
    found = _MODEL_IN_PATH.search(urlsplit(url).path)
    return found[1] if found else None


def prompt_in(body: Json) -> Prompt:
    return _find_api(body).prompt_in(body)


def settings_of(body: Json) -> Json:
    """What a request holds besides its prompt and its model, such as a router's `body`."""
    own_keys = ("model", *_find_api(body).own_keys)
    return {key: value for key, value in body.items() if key not in own_keys}


def without_zero_probabilities(data: Json) -> Json:
    """A Decisions reply that gives the same answer in fewer bytes. Any other comes back as it is."""
    for api in DECISIONS_APIS.values():
        if api.has_shape(data):
            return api.without_zeros(data)
    return data


def predict_refusal(request: Request) -> str | None:
    """Why the service would refuse this request, if that is plain beforehand."""
    endpoint, body = request.endpoint, json_object(request.abridged_body) or {}
    tools, most = len(list_in(body.get("tools"))), most_tools(endpoint)
    if most and tools > most:
        return f'it has {tools} tools and the service takes {most}; offer fewer, or set api = "responses"'
    api = next((api for api in DECISIONS_APIS.values() if api.is_request(body)), None)
    if endpoint.embedded or api is None:
        return None
    options = api.largest_question(body)
    if options > api.most_options:
        return (
            f"it has {options} options and the service takes {api.most_options}; "
            "offer fewer tools, or use a planner with a shortlist"
        )
    limit, tokens = find_service(endpoint.url, body.get("model")).most_tokens, estimated_tokens(request)
    if limit and tokens > _FAR_OVER * limit and _LONG_CONTEXT_HEADER not in map(str.lower, endpoint.headers):
        return (
            f"it has about {tokens:,} tokens and the service takes {limit:,}; "
            "shorten the step's messages or the descriptions, or skip the step"
        )
    return None


def _find_api(body: Json) -> Api:
    apis = [*DECISIONS_APIS.values(), *READABLE_APIS.values()]
    return next((api for api in apis if api.is_request(body)), apis[-1])
