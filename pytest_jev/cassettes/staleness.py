"""Why a step's recording no longer fits, and what a new one would cost."""

import json
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from pytest_jev.base.agent_setup import real_now
from pytest_jev.base.changes import (
    Change,
    catalog_changes,
    changed_words,
    flatten_settings,
    instructions_change,
    other_change,
    server_instruction_changes,
    settings_changes,
)
from pytest_jev.base.decision import CONTEXT_CHARACTERS, text_in
from pytest_jev.base.json_values import dig, json_object
from pytest_jev.base.tools import Catalog, Tool
from pytest_jev.cassettes.cassette_file import PARTS_FILE
from pytest_jev.cassettes.exchange import Exchange, asked_by
from pytest_jev.cassettes.replay import NEVER_RECORDED, Playback, Staleness
from pytest_jev.cassettes.request_outlines import WHOLE_STATE, Outline, digest_of_part, outline_of_request
from pytest_jev.providers.apis.conversation import split_server_instructions
from pytest_jev.providers.apis.registry import find_chat_api, model_in_url, predict_refusal, prompt_in
from pytest_jev.providers.transport.messages import Request

# The part of a built state that holds the instructions.
_CONTEXT = "context"
# What only a host is sent of a tool.
_HOST_FIELDS = {"server": "the server", "kind": "the kind", "hidden": "allow_implicit_invocation"}
_DATE_FORMS = ("%Y-%m-%d", "%B %d, %Y", "%d %B %Y")
_instructions_change = lru_cache(maxsize=64)(instructions_change)


class Narrowing(NamedTuple):
    """A planner offers its inner router only a part of the step's catalog."""

    catalog: Catalog
    # Set where a shortlist picks that part.
    shortlist_cause: str | None = None

    def true_cause(self, cause: Change) -> Change:
        if cause.kind not in ("added", "removed") or cause.tool not in self.catalog:
            return cause
        if self.shortlist_cause:
            return other_change(self.shortlist_cause)
        if cause.kind == "removed":
            return Change("withheld", cause.tool)
        return cause


class Briefing(NamedTuple):
    """The instructions that the settings give a step's agent."""

    agent: str
    text: str
    # What they may have been, since a recording need hold only a digest of a state's context.
    earlier: Callable[[], Sequence[str]]

    def change_in_state(self, recorded: Exchange, digest: str | None) -> Change:
        if digest is None:
            return _instructions_change(self.agent, "", self.text)
        for text in self.earlier():
            if digest in (digest_of_part(text), digest_of_part(text[:CONTEXT_CHARACTERS])):
                return _instructions_change(self.agent, text, self.text)
        old = dig(prompt_in(json_object(recorded.body or "{}") or {}).state, _CONTEXT)
        if not isinstance(old, str):
            return Change("instructions", agent=self.agent)
        is_clipped = len(old) == CONTEXT_CHARACTERS
        return _instructions_change(
            self.agent, old, self.text[:CONTEXT_CHARACTERS] if is_clipped else self.text
        )


def staleness_of(
    playback: Playback, narrowing: Narrowing, briefing: Briefing | None = None
) -> Staleness | None:
    request = playback.missed
    if request is None:
        if not playback.damage:
            return None
        return Staleness((other_change(playback.damage),), 0.0)
    if playback.damage:
        causes = [other_change(playback.damage)]
    elif playback.outdated:
        changes = _causes(playback.outdated, playback.outdated_outline, request, briefing)
        causes = list(dict.fromkeys(map(narrowing.true_cause, changes))) or [
            other_change("the request changed")
        ]
    else:
        causes = [NEVER_RECORDED]
    if playback.is_paid_for:
        return Staleness(tuple(causes), 0.0)
    return Staleness(tuple(causes), playback.cost_usd, predict_refusal(request))


def _causes(
    recorded: Exchange, old: Outline | None, request: Request, briefing: Briefing | None
) -> Iterator[Change]:
    url = recorded.asked.url
    if old is None:
        if url != request.endpoint.url:
            yield _address_change(url, request.endpoint.url)
        if recorded.asked.digest != asked_by(request).digest:
            yield other_change(f"the request changed, and {PARTS_FILE} lacks the lines that would say how")
        return
    new = outline_of_request(request)
    yield from setting_changes(url, old, request.endpoint.url, new)
    yield from prompt_changes(url, old, request, new, briefing)
    if old.state == new.state or _is_other_api(url, request.endpoint.url):
        return
    before, after = dict(old.state), dict(new.state)
    if briefing and WHOLE_STATE not in before | after and before.get(_CONTEXT) != after.get(_CONTEXT):
        yield briefing.change_in_state(recorded, before.pop(_CONTEXT, None))
        after.pop(_CONTEXT, None)
        if before == after:
            return
    yield other_change(_state_change(before, after))


def setting_changes(old_url: str, old: Outline, url: str, new: Outline) -> Iterator[Change]:
    """Name the changes to a request's address, model and settings."""
    if old_url != url:
        yield _address_change(old_url, url)
    if old.model != new.model and "None" not in (old.model, new.model):
        yield other_change(f"the model changed: {old.model} -> {new.model}")
    if old.settings == new.settings or _is_other_api(old_url, url):
        return
    named = {} if old.values is None else settings_changes(old.values, new.values or {})
    names = ", ".join(_changed(old.settings, new.settings))
    yield from named.values() or [other_change(f"the request's settings changed: {names}")]


def prompt_changes(
    old_url: str, old: Outline, request: Request, new: Outline, briefing: Briefing | None = None
) -> Iterator[Change]:
    """Name the changes to a request's tools, and to its instructions or question."""
    changes = _option_changes(old.options, new.options)
    if _is_other_api(old_url, request.endpoint.url):
        # Each API has its own way to write the same tool.
        changes = [change for change in changes if change.kind in ("added", "removed", "description")]
    yield from changes
    if old.question != new.question:
        is_chat = bool(request.endpoint.api and request.endpoint.api.is_chat)
        yield from _question_changes(old.question, new.question, briefing and briefing[:2], is_chat)


def _address_change(old: str, new: str) -> Change:
    before, after = find_chat_api(old), find_chat_api(new)
    if before and after and before is not after:
        return other_change(f"the API changed: {before.title} -> {after.title}")
    models = model_in_url(old), model_in_url(new)
    if models[0] and models[1] and old.replace(models[0], models[1]) == new:
        return other_change(f"the model changed: {models[0]} -> {models[1]}")
    return other_change(f"the url changed: {old} -> {new}")


def _is_other_api(old_url: str, url: str) -> bool:
    return old_url != url and len({find_chat_api(old_url), find_chat_api(url)} - {None}) == 2


@lru_cache(maxsize=64)
def _question_changes(old: str, new: str, instructed: tuple[str, str] | None, is_chat: bool) -> list[Change]:
    (old, old_instructions), (new, new_instructions) = map(split_server_instructions, (old, new))
    changes = server_instruction_changes(old_instructions, new_instructions)
    if old == new:
        return changes
    if instructed and new == instructed[1]:
        change = instructions_change(instructed[0], old, new)
    elif is_chat:
        change = Change("prompt", detail=changed_words(old, new))
    else:
        change = other_change(f"the question changed: {changed_words(old, new)}")
    today = real_now()
    if any(today.strftime(form) in new and today.strftime(form) not in old for form in _DATE_FORMS):
        return [
            *changes,
            change,
            other_change("the prompt has today's date; set `now`, which stops the clock"),
        ]
    return [*changes, change]


def _changed(old: dict[str, str], new: dict[str, str]) -> list[str]:
    return [name for name in old | new if old.get(name) != new.get(name)]


def _state_change(old: dict[str, str], new: dict[str, str]) -> str:
    changed = _changed(old, new)
    if not changed or WHOLE_STATE in changed:
        return "the state changed"
    return f"the state changed: {', '.join(changed)}"


@lru_cache(maxsize=64)
def _option_changes(old_json: str, new_json: str) -> list[Change]:
    old, new = json.loads(old_json), json.loads(new_json)
    changes = catalog_changes(_catalog(old), _catalog(new)) + [
        other_change(f"{words} of {name} changed")
        for name in old
        for key, words in _HOST_FIELDS.items()
        if name in new and dig(old[name], key) != dig(new[name], key)
    ]
    for name in old.keys() & new.keys():
        before, after = (flatten_settings({"strict": dig(each[name], "strict")}) for each in (old, new))
        changes += [other_change(f"the tools' {each}") for each in settings_changes(before, after).values()]
    return list(dict.fromkeys(changes))


def _catalog(options: dict[str, Any]) -> Catalog:
    return Catalog(tuple(_tool(name, option) for name, option in options.items()))


def _tool(name: str, option: Any) -> Tool:
    if not isinstance(option, dict):
        return Tool(name, text_in(option))
    parameters = option.get("parameters")
    return Tool(
        name,
        text_in(option.get("description", option)),
        parameters=parameters if isinstance(parameters, dict) else None,
        examples=tuple(text_in(option.get("examples")).splitlines()),
    )
