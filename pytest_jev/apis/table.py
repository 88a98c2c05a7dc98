"""What recording needs to know of a request, whichever API it is for."""

from typing import Any

from pytest_jev.model.decision import text_in
from pytest_jev.model.json_values import dig
from pytest_jev.transport.messages import Reply, Request, estimated_tokens

MOST_OPTIONS = 255
_MOST_TOKENS = 32_768
# There is no public tokenizer, so only a request that is far over the limit is held back.
_FAR_OVER = 2


def parts_of(body: dict[str, Any]) -> tuple[Any, str, dict[str, Any]]:
    """The state, the question's wording and the options, of a Decisions or a chat request."""
    questions, messages, tools = body.get("questions"), body.get("messages"), body.get("tools")
    if isinstance(questions, dict):
        criteria = [each for q in questions.values() if isinstance(each := dig(q, "criteria"), dict)]
        wording = text_in([dig(question, "instructions") for question in questions.values()])
        return body.get("state"), wording, {name: each[name] for each in criteria for name in each}
    functions = [dig(tool, "function") or tool for tool in tools] if isinstance(tools, list) else []
    options = {str(dig(function, "name")): function for function in functions}
    if dig(messages, 0, "role") == "system" and isinstance(messages, list):
        return messages[1:], text_in(dig(messages, 0, "content")), options
    return messages, "", options


def refusal_of(request: Request) -> str | None:
    """Why the service would refuse this request, if that is plain beforehand."""
    questions = dig(Reply(200, request.body).data, "questions")
    if request.endpoint.embedded or not isinstance(questions, dict):
        return None
    for question in questions.values():
        criteria = dig(question, "criteria")
        if isinstance(criteria, dict) and len(criteria) > MOST_OPTIONS:
            return (
                f"it has {len(criteria)} options and the service takes {MOST_OPTIONS}; "
                "offer fewer tools, or use a planner with a shortlist"
            )
    if (tokens := estimated_tokens(request)) > _FAR_OVER * _MOST_TOKENS:
        return (
            f"it has about {tokens:,} tokens and the service takes {_MOST_TOKENS:,}; "
            "shorten the step's messages or the descriptions, or skip the step"
        )
    return None
