"""jev-routing synth"""

import argparse
import os

from pytest_jev.base.errors import InputError, NotMeasured
from pytest_jev.base.json_values import positive_int
from pytest_jev.base.text import counted
from pytest_jev.base.tools import Catalog
from pytest_jev.base.validation import suggestion
from pytest_jev.cli.output import say
from pytest_jev.cli.shared_options import add_spending
from pytest_jev.experiments.drafting import MOST_CASES, gaps_in, synth
from pytest_jev.grading.outcomes import DRAFT_TAG
from pytest_jev.settings.commands import Commands
from pytest_jev.settings.load import Settings, load_settings
from pytest_jev.settings.targets import baseline_places
from pytest_jev.suite.loading import load_suite
from pytest_jev.suite.named_catalogs import named_catalogs
from pytest_jev.suite.router_building import chat_router, own_chat_router


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--chat", metavar="NAME", help="the chat model that writes (default: the suite's own)"
    )
    parser.add_argument("--catalog", metavar="NAME", help="only this catalog's tools (default all)")
    parser.add_argument("--count", type=positive_int, default=3, metavar="N", help="cases a tool (default 3)")
    parser.add_argument(
        "--negatives",
        type=positive_int,
        default=0,
        metavar="N",
        help="also N near misses a tool, which forbid it",
    )
    parser.add_argument("--keep", action="store_true", help="write cases that count at once, and not drafts")
    add_spending(parser)


def run(args: argparse.Namespace) -> int:
    for option, count in (("--count", args.count), ("--negatives", args.negatives)):
        if count > MOST_CASES:
            raise InputError(f"{option} is over the limit of {MOST_CASES} cases a tool; lower it")
    settings = load_settings()
    writer = args.chat or own_chat_router(settings)
    if writer is None:
        raise InputError(
            "the suite's router is no chat model; name one to write, as in --chat anthropic:claude-sonnet-5-6"
        )
    chat, suite = chat_router(settings, writer), load_suite(settings)
    gaps = gaps_in(suite, _catalogs(settings, args.catalog), args.count, args.negatives)
    free = []
    for gap in gaps:
        if gap.is_taken:
            say(f"{gap.subject}: left alone, since {os.path.relpath(gap.path)} exists")
        else:
            free.append(gap)
    if not free:
        say("Nothing to draft." if gaps else "Nothing to draft: every tool has a case.")
        return 0
    near = sum(gap.is_negative for gap in free)
    also = f", and for near misses of {counted(near, 'tool')}" * bool(near)
    say(f"Asking {chat.model} about the tools that have no case: {len(free) - near}{also}.")
    batch = synth(suite, free, chat, args.budget, args.concurrency, keep=args.keep)
    for draft in batch.results:
        where = f"{draft.written} in {os.path.relpath(draft.gap.path)}"
        say(f"  {draft.gap.subject}: {draft.problem or where}")
    say(batch.spending)
    drafted = sum(draft.written > 0 for draft in batch.results)
    commands = Commands(settings)
    if drafted and args.keep:
        say("The cases are model-labelled, and count at once. Read them, and delete any that is wrong.")
        has_baseline = baseline_places(settings).paths
        say(f"Next: {commands.record() if has_baseline else commands.record_and_accept}")
    elif drafted:
        say(f"The drafts are model-labelled, and count in no headline while they are tagged {DRAFT_TAG}.")
        say(f"Read them, remove that tag where they are right, then: {commands.record()}")
    if drafted < len(free):
        remedy = batch.stopped or "run it again, or try another --chat"
        asked = "tools and sets of near misses" if near else "tools"
        raise NotMeasured(f"{len(free) - drafted} of {len(free)} {asked} got no draft: {remedy}")
    return 0


def _catalogs(settings: Settings, name: str | None) -> list[Catalog]:
    catalogs = named_catalogs(settings)
    if not catalogs:
        raise InputError(f"there is no catalog; add one under {settings.cases_dir / 'catalogs'}")
    if name is not None and name not in catalogs:
        remedy = suggestion(name, catalogs, f"choose from {', '.join(catalogs)}")
        raise InputError(f"there is no catalog {name!r}; {remedy}")
    if name is None:
        return list(catalogs.values())
    return [catalogs[name]]
