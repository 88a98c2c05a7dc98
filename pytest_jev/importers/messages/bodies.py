"""The messages and tools in the body of a model call's request or response, streamed or not."""

from typing import Any

from pytest_jev.importers.messages.evidence import names_tool_use
from pytest_jev.importers.messages.items import is_message, read_message, read_messages
from pytest_jev.importers.messages.parts import LoggedCall, LoggedMessage, ToolResult
from pytest_jev.importers.values import decoded, get_first, read_name, read_object, read_objects

PROMPT_KEYS = ("messages", "input", "contents")
_CONTENT_KEYS = {"content", "parts", "tool_calls", "toolCalls", "function_call"}


def system_messages(request: dict[str, Any]) -> list[LoggedMessage]:
    config = read_object(request.get("config")) | request
    system = get_first(config, "system", "instructions", "system_instruction", "systemInstruction")
    if isinstance(system, dict):
        system = system.get("parts")
    if not system:
        return []
    return [read_message({"role": "system", "content": system})]


def input_messages(request: dict[str, Any]) -> list[LoggedMessage]:
    prompt = get_first(request, *PROMPT_KEYS)
    said = (
        [LoggedMessage("user", prompt)] if isinstance(prompt, str) else read_messages(_first_of_batch(prompt))
    )
    return [*system_messages(request), *said]


def tools_listed(request: dict[str, Any]) -> Any:
    places = read_object(request.get("toolConfig")) | read_object(request.get("config")) | request
    return get_first(places, "tools", "functions")


def output_messages(response: dict[str, Any]) -> list[LoggedMessage]:
    """Read the model's messages in a response. There are none if its shape is not known."""
    choices = read_objects(get_first(response, "choices", "candidates")) or _first_of_batch(
        response.get("generations")
    )
    choice = choices[0] if choices else response
    messages = _messages_in(choice, is_choice=bool(choices))
    if messages and messages[-1].role == "assistant":
        messages[-1].unread |= names_tool_use(choice) or names_tool_use(response)
        _add_grounding(choice, messages[-1])
    return messages


def _messages_in(response: dict[str, Any], *, is_choice: bool) -> list[LoggedMessage]:
    items = read_objects(response.get("output")) or read_objects(response.get("messages"))
    if items and not is_choice:
        return list(read_messages(items))
    inner = get_first(read_object(response.get("output")) | response, "message", "content")
    message = inner if isinstance(inner, dict) else response
    if "role" not in message and is_message(message):
        return list(read_messages([message]))
    if message.keys() & _CONTENT_KEYS:
        return list(read_messages([message | {"role": "assistant"}]))
    return []


def _add_grounding(candidate: dict[str, Any], message: LoggedMessage) -> None:
    """Gemini runs its search itself, and tells of it only beside the message."""
    grounding = read_object(get_first(candidate, "groundingMetadata", "grounding_metadata"))
    queries = get_first(grounding, "webSearchQueries", "web_search_queries")
    if queries:
        message.calls.append(LoggedCall("", "google_search", {"queries": queries}))
        message.answers.append(ToolResult("", "google_search", None, True))
    elif any(grounding.values()):
        message.unread = True


def _first_of_batch(value: Any) -> list[dict[str, Any]]:
    """LangChain traces a call as a batch of one."""
    value = decoded(value)
    if isinstance(value, list) and value and isinstance(value[0], list):
        value = value[0]
    return read_objects(value)


def after_last_step(messages: list[LoggedMessage]) -> int:
    """Where what is new in a request begins."""
    return max((i + 1 for i, message in enumerate(messages) if message.role == "assistant"), default=0)


def response_from_stream(body: Any) -> dict[str, Any] | None:
    """`body` is the stream's text or a list of its events. None if it is neither, or never finished."""
    if isinstance(body, str):
        body = [read_object(line[5:]) for line in body.split("\n") if line.startswith("data:")]
    events = read_objects(body)
    for event in reversed(events):
        if event.get("type") == "response.completed":
            return read_object(event.get("response"))
        if event.get("type") == "message_stop":
            return _anthropic(events)
        if "messageStop" in event:
            return _bedrock(events) | read_object(event["messageStop"])
        for choice in read_objects(event.get("choices")):
            if choice.get("finish_reason"):
                return _openai_chat(events) | {"finish_reason": choice["finish_reason"]}
        for candidate in _candidates(event):
            if get_first(candidate, "finishReason", "finish_reason"):
                return {"candidates": [candidate | {"content": _gemini(events)}]}
    return None


def _anthropic(events: list[dict[str, Any]]) -> dict[str, Any]:
    blocks: list[dict[str, Any]] = []
    by_index: dict[str, dict[str, Any]] = {}
    stop_reason = None
    for event in events:
        index, delta = read_name(event.get("index")), read_object(event.get("delta"))
        stop_reason = delta.get("stop_reason") or stop_reason
        if event.get("type") == "content_block_start":
            by_index[index] = read_object(event.get("content_block")) | {"text": "", "input": ""}
            blocks.append(by_index[index])
        elif index in by_index:
            by_index[index]["text"] += _piece(delta, "text")
            by_index[index]["input"] += _piece(delta, "partial_json")
    return {"content": blocks, "stop_reason": stop_reason}


def _bedrock(events: list[dict[str, Any]]) -> dict[str, Any]:
    text = ""
    calls: list[dict[str, Any]] = []
    by_index: dict[str, dict[str, Any]] = {}
    for event in events:
        block = read_object(get_first(event, "contentBlockStart", "contentBlockDelta"))
        index, delta = read_name(block.get("contentBlockIndex")), read_object(block.get("delta"))
        started = read_object(read_object(block.get("start")).get("toolUse"))
        text += _piece(delta, "text")
        if started:
            by_index[index] = started | {"input": ""}
            calls.append(by_index[index])
        elif index in by_index:
            by_index[index]["input"] += _piece(read_object(delta.get("toolUse")), "input")
    return {"content": text, "tool_calls": calls}


def _candidates(event: dict[str, Any]) -> list[dict[str, Any]]:
    """Only the first of several alternatives."""
    candidates = read_objects((read_object(event.get("response")) or event).get("candidates"))
    return [candidate for candidate in candidates if not candidate.get("index")][:1]


def _gemini(events: list[dict[str, Any]]) -> dict[str, Any]:
    text, others = "", []
    for candidate in (candidate for event in events for candidate in _candidates(event)):
        for part in read_objects(read_object(candidate.get("content")).get("parts")):
            if isinstance(part.get("text"), str) and not part.get("thought"):
                text += part["text"]
            else:
                others.append(part)
    return {"parts": [{"text": text}, *others]}


def _openai_chat(events: list[dict[str, Any]]) -> dict[str, Any]:
    text = ""
    calls: list[dict[str, str]] = []
    by_index: dict[str, dict[str, str]] = {}
    for choice in (choice for event in events for choice in read_objects(event.get("choices"))):
        delta = {} if choice.get("index") else read_object(choice.get("delta"))
        text += _piece(delta, "content")
        legacy = [{"function": call} for call in read_objects([delta.get("function_call")])]
        for part in read_objects(delta.get("tool_calls")) or legacy:
            index, function = read_name(part.get("index")), read_object(part.get("function"))
            piece = {"id": _piece(part, "id")} | {key: _piece(function, key) for key in ("name", "arguments")}
            call = _continued(piece, by_index.get(index), calls)
            if call is None:
                calls.append(piece)
            else:
                call["id"] = call["id"] or piece["id"]
                call["name"] = call["name"] or piece["name"]
                call["arguments"] += piece["arguments"]
            by_index[index] = call or piece
    return {"content": text, "tool_calls": calls}


def _continued(
    piece: dict[str, str], at_index: dict[str, str] | None, calls: list[dict[str, str]]
) -> dict[str, str] | None:
    """The call that a piece goes on with. Services repeat an index, leave it out or count it per piece."""
    same_id = [call for call in calls if piece["id"] and call["id"] == piece["id"]]
    call = same_id[-1] if same_id and at_index not in same_id else at_index
    if not piece["name"]:
        return call or (calls[-1] if calls and not piece["id"] else None)
    if call is None or not call["name"]:
        return call
    is_another = piece["name"] != call["name"] or piece["id"] not in ("", call["id"])
    is_complete = call["arguments"].rstrip().endswith("}") and read_object(call["arguments"]) != {}
    starts_anew = is_complete and (piece["arguments"].lstrip().startswith("{") or call is not at_index)
    if is_another or starts_anew:
        return None
    return call


def _piece(delta: dict[str, Any], key: str) -> str:
    piece = delta.get(key)
    if isinstance(piece, str):
        return piece
    return ""
