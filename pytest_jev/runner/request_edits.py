"""Names what has changed in a router's requests since the baseline, such as a temperature."""

from collections.abc import Sequence

from pytest_jev.base.changes import Change
from pytest_jev.gate.baseline import Baseline
from pytest_jev.gate.request_frames import request_digest, routing_request, split_body
from pytest_jev.runner.evaluator import Evaluator

# Instructions that differ from run to run give each run a frame of its own, and a few show the edit.
_MOST_FRAMES = 12


def find_request_edits(evaluator: Evaluator, baseline: Baseline) -> list[Change]:
    """Compare one step of each of the baseline's frames."""
    changes: list[Change] = []
    cases, frames = evaluator.suite.cases, baseline.requests.frames
    for frame in sorted(frames, key=lambda frame: -len(frame.steps))[:_MOST_FRAMES]:
        case = next((cases[step] for step in frame.steps if step in cases and not cases[step].skip), None)
        target = case and evaluator.asker_for(case).target
        if not (case and target and target.sends_runs):
            continue
        request = routing_request(evaluator.play(case).requests)
        if request is None or request_digest(request) == baseline.requests.steps.get(case.id):
            continue
        pieces = split_body(request.body)
        if pieces is None:
            continue
        from pytest_jev.cassettes.request_outlines import outline_of
        from pytest_jev.cassettes.staleness import prompt_changes, setting_changes

        parts = baseline.requests.parts
        before, after = ("".join(parts.get(each, "") for each in ids) for ids in (frame.before, frame.after))
        old, new = outline_of(before + pieces.conversation + after), outline_of(request.body)
        changes += setting_changes(frame.url, old, request.endpoint.url, new)
        # An agent's middleware may change its tools where the catalog does not show it.
        is_the_agent = target.tables[0].is_the_agent
        changes += [
            change
            for change in prompt_changes(frame.url, old, request, new)
            if is_the_agent or change.kind == "prompt"
        ]
    return list(dict.fromkeys(changes))


def add_request_edits(known: Sequence[Change], edits: Sequence[Change]) -> tuple[Change, ...]:
    """Merge the edits with what the comparison of results found, naming each change once."""
    details = {change.detail for change in known if change.kind == "instructions"}
    tools = {(change.kind, change.tool) for change in known if change.tool or change.kind == "order"}
    new = [edit for edit in edits if edit.detail not in details and (edit.kind, edit.tool) not in tools]
    repeats = {str(edit).replace("the model changed", "the answering model changed") for edit in new}
    return tuple(dict.fromkeys([*new, *(change for change in known if str(change) not in repeats)]))
