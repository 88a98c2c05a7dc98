"""jev-routing split: freezes the tune and validation halves."""

import argparse
import os
from collections import Counter

from pytest_jev.base.errors import InputError
from pytest_jev.base.text import write_text
from pytest_jev.cli.output import say
from pytest_jev.grading.outcomes import DRAFT_TAG
from pytest_jev.settings.load import load_settings
from pytest_jev.suite.frozen_split import assign, dump_split, load_split
from pytest_jev.suite.loading import load_suite
from pytest_jev.wording.phrases import counted, listed


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--assign-new", action="store_true", help="give a half to groups added since; no other group moves"
    )


def run(args: argparse.Namespace) -> int:
    settings = load_settings()
    sizes = Counter(case.group for case in load_suite(settings).routed if DRAFT_TAG not in case.tags)
    path = os.path.relpath(settings.split_path)
    halves = load_split(settings.split_path)
    if halves is None and len(sizes) < 2:
        raise InputError(
            f"a split needs at least two runs or groups, and {os.path.relpath(settings.cases_dir)} has "
            f"{len(sizes)}; add more with `jev-routing import`"
        )
    if halves is None or (args.assign_new and sizes.keys() - halves.keys()):
        halves = assign(sizes, halves or {})
        write_text(settings.split_path, dump_split(halves))
        say(f"wrote {path}; commit it")
    else:
        say(f"{path} is frozen, and was left as it is")
    for half in ("tune", "validation"):
        steps = [size for group, size in sizes.items() if halves.get(group) == half]
        say(f"{half}: {counted(sum(steps), 'step')} in {counted(len(steps), 'group')}")
    new = [group for group in sizes if group not in halves]
    if new:
        say(f"new: {counted(sum(sizes[group] for group in new), 'step')} in {listed(new, 5)}")
        say("to give each new group a half, run: jev-routing split --assign-new")
    return 0
