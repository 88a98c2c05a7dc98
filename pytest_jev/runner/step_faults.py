"""Why a step cannot be measured, in words."""

import json
from collections.abc import Sequence

from pytest_jev.base.settings_file import SettingsFile
from pytest_jev.base.tools import NO_TOOL
from pytest_jev.base.validation import suggestion
from pytest_jev.cassettes.replay import Playback
from pytest_jev.cassettes.staleness import NEVER_RECORDED, Staleness
from pytest_jev.providers.chat_replies import is_prompt_cut
from pytest_jev.suite.steps import Case

_WORDS_FOR_NO_TOOL = ("none", "nothing", "no", "n/a", "-", "no tool")
_PROMPT_TRUNCATED = (
    "the server counted far fewer tokens than it was sent. Either it truncated the prompt (raise Ollama's "
    "OLLAMA_CONTEXT_LENGTH), or the model's template has no place for tools. Mend that, and record all again"
)


def fault_of(case: Case, file: SettingsFile, *playbacks: Playback) -> str | None:
    for tool in case.expected:
        if tool not in case.catalog and tool != NO_TOOL:
            advice = _advice_on(tool, case.catalog.names, file)
            return f"the label {tool} is not in the catalog {case.catalog.name}; {advice}"
    for playback in playbacks:
        if playback.error and not playback.missed and not playback.damage:
            return playback.error
        if any(map(is_prompt_cut, playback.requests, (exchange.reply for exchange in playback.used))):
            return _PROMPT_TRUNCATED
    return None


def _advice_on(label: str, names: Sequence[str], file: SettingsFile) -> str:
    if label.lower() in _WORDS_FOR_NO_TOOL:
        return 'write `expect: []` for "no tool"'
    place = file.place("renames")
    rename = (
        f'if the tool was renamed, add {json.dumps(label)} = "NEW_NAME" {place}, '
        "or else give the step `expect` or `skip`"
    )
    guess = suggestion(label, names, "", cutoff=0.9)
    if guess:
        return f"{guess} Or, {rename}"
    return rename


def staleness_in_words(stale: Staleness) -> str:
    if stale.refusal:
        return f"the service would refuse its request: {stale.refusal}"
    if stale.causes == (NEVER_RECORDED,):
        return f"its recording is missing: {NEVER_RECORDED}"
    more = f"; and {len(stale.causes) - 3} more changes" if len(stale.causes) > 3 else ""
    return f"its recording is stale: {'; '.join(map(str, stale.causes[:3]))}{more}"
