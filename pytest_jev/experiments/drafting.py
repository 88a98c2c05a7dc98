"""Drafts cases, with a chat model, for tools that have none."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from pytest_jev.base.editor_schemas import with_schema
from pytest_jev.base.json_values import compact_json
from pytest_jev.base.run import Expectation, Run, Step
from pytest_jev.base.text import cannot_write, safe_name, write_text
from pytest_jev.base.tools import Catalog, Tool
from pytest_jev.experiments.paid_batch import Batch, run_paid
from pytest_jev.grading.outcomes import DRAFT_TAG, MODEL_LABELLED_TAG
from pytest_jev.providers.chat import ChatRouter
from pytest_jev.providers.free.lexical import words
from pytest_jev.settings.load import Settings
from pytest_jev.suite.case_files import CASE_SUFFIXES, dump_cases
from pytest_jev.suite.loading import Suite
from pytest_jev.suite.named_catalogs import agent_of_catalog

MOST_CASES = 20
_LONGEST_REQUEST = 1000
_MOST_RIVALS = 20
_RIVAL_CHARACTERS = 300
_ARRAY_OF_TEXT = re.compile(r'\[\s*"')
_MOST_ARRAYS_TRIED = 20
_PROMPT = (
    "You write test requests for an AI agent's tool router. The next message describes a tool and the "
    "agent's other tools. Write {count} different messages that a person might send the agent, for which "
    "{purpose} Use everyday words and concrete details, "
    "vary the length and tone, and neither name the tool nor copy its description. "
    "Answer with a JSON array of {count} strings and nothing else."
)
_NEEDS_IT = "that tool, and none of the others, is the right first call."
_NEARLY_NEEDS_IT = (
    "calling that tool would clearly be wrong, though they are near misses: they share its topic or its "
    "words, but need another tool or none."
)


@dataclass(frozen=True)
class Gap:
    """A tool that no step expects or, if `is_negative`, that none forbids, and where its drafts go."""

    catalog: Catalog
    tool: Tool
    path: Path
    count: int
    is_negative: bool = False

    @property
    def subject(self) -> str:
        return f"near misses of {self.tool.name}" if self.is_negative else self.tool.name

    @property
    def is_taken(self) -> bool:
        return any(self.path.with_suffix(suffix).exists() for suffix in CASE_SUFFIXES)


@dataclass(frozen=True)
class Draft:
    """How many cases were written for a tool or, if none, why."""

    gap: Gap
    written: int = 0
    problem: str | None = None


def gaps_in(suite: Suite, catalogs: Iterable[Catalog], count: int, negatives: int) -> list[Gap]:
    """Find the tools that lack cases. A tool that is in several catalogs counts once, for the first."""
    expected = {name for case in suite.routed for name in case.expected}
    forbidden = {
        name
        for case in suite.routed
        if case.checks and case.only_forbids
        for name in case.checks.forbidden_tools
    }
    gaps: dict[tuple[str, bool], Gap] = {}
    for catalog in catalogs:
        folder = suite.settings.cases_dir / DRAFT_TAG / safe_name(catalog.name)
        for tool in catalog:
            file = f"{safe_name(tool.name)}.yaml"
            if tool.name not in expected:
                gaps.setdefault((tool.name, False), Gap(catalog, tool, folder / file, count))
            if negatives and tool.name not in forbidden:
                near = Gap(catalog, tool, folder / "near-misses" / file, negatives, is_negative=True)
                gaps.setdefault((tool.name, True), near)
    return list(gaps.values())


def synth(
    suite: Suite, gaps: Sequence[Gap], chat: ChatRouter, budget_usd: float, concurrency: int, *, keep: bool
) -> Batch[Draft]:
    """Draft cases for each gap. Files are written as answers come, so a stop loses nothing paid for."""
    tasks = [partial(_draft, gap, chat, suite.settings, keep) for gap in gaps]
    return run_paid(suite.settings, "synth", tasks, budget_usd, concurrency)


def _draft(gap: Gap, chat: ChatRouter, settings: Settings, keep: bool) -> Draft:
    tool, count, cases_dir = gap.tool, gap.count, settings.cases_dir
    subject = {
        "tool": {"name": tool.name, "description": tool.description, "parameters": tool.parameters},
        "other_tools": {rival.name: rival.description[:_RIVAL_CHARACTERS] for rival in _rivals(gap)},
    }
    purpose = _NEARLY_NEEDS_IT if gap.is_negative else _NEEDS_IT
    answer = chat.ask(_PROMPT.format(count=count, purpose=purpose), compact_json(subject))
    if answer.failure:
        return Draft(gap, problem=f"the service refused the request ({answer.failure})")
    offered = _strings_in(answer.text)
    if not offered:
        return Draft(gap, problem="the answer held no JSON array of requests")
    requests = list(_usable(offered, tool))[:count]
    if not requests:
        return Draft(gap, problem="every request was empty, too long or named the tool")
    labelled = Step(forbid=(Expectation(tool.name),)) if gap.is_negative else Step(expect=(tool.name,))
    run = Run(
        steps=tuple(replace(labelled, id=str(n), user=text) for n, text in enumerate(requests, 1)),
        agent=agent_of_catalog(settings, gap.catalog.name),
        catalog=gap.catalog.name,
        # Requests from one answer are alike, so they are one cluster.
        group=gap.path.relative_to(cases_dir).with_suffix("").as_posix(),
        tags=(MODEL_LABELLED_TAG,) if keep else (DRAFT_TAG, MODEL_LABELLED_TAG),
        independent=True,
    )
    credit = f"# Written and labelled by the model {json.dumps(answer.model)}.\n"
    if not _create(gap.path, with_schema(credit + dump_cases(run), "cases", gap.path, cases_dir)):
        return Draft(gap, problem="its file appeared meanwhile, and was left alone")
    return Draft(gap, len(requests))


def _rivals(gap: Gap) -> list[Tool]:
    """Return the tools likeliest to fit the same requests. Sending a whole catalog each time is costly."""
    own = set(words(f"{gap.tool.name} {gap.tool.description}"))
    others = [tool for tool in gap.catalog if tool.name != gap.tool.name]
    others.sort(key=lambda tool: -len(own.intersection(words(f"{tool.name} {tool.description}"))))
    return others[:_MOST_RIVALS]


def _strings_in(text: str) -> list[str]:
    """Extract the reply's array of strings, even from code fences, an object or a preamble."""
    for _, start in zip(range(_MOST_ARRAYS_TRIED), _ARRAY_OF_TEXT.finditer(text), strict=False):
        try:
            items, _ = json.JSONDecoder().raw_decode(text, start.start())
        except (ValueError, RecursionError):
            continue
        return [item for item in items if isinstance(item, str)]
    return []


def _usable(requests: Iterable[str], tool: Tool) -> Iterator[str]:
    # "search" is an ordinary word, but "search_mail" gives the label away.
    is_word = tool.name.isalpha() and tool.name[1:] == tool.name[1:].lower()
    seen = set()
    for request in map(str.strip, requests):
        folded = request.casefold()
        gives_away = not is_word and tool.name.casefold() in folded
        if 0 < len(request) <= _LONGEST_REQUEST and folded not in seen and not gives_away:
            seen.add(folded)
            yield request.encode("utf-8", "replace").decode()


def _create(path: Path, text: str) -> bool:
    """Write a new file, whole or not at all. Return False if it exists."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise cannot_write(path, error) from error
    try:
        path.touch(exist_ok=False)
    except FileExistsError:
        return False
    try:
        write_text(path, text)
    except BaseException:
        path.unlink()
        raise
    return True
