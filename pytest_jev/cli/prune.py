"""jev-routing prune: drop recordings that no step uses."""

import argparse
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from pytest_jev.cli.output import say
from pytest_jev.evaluation.steps import Evaluator
from pytest_jev.evaluation.suite import existing_suite
from pytest_jev.files.workdir import sole_writer
from pytest_jev.recording.journal import Journal
from pytest_jev.reports.phrases import counted
from pytest_jev.settings.load import Settings, load_settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It takes none."""


def run(args: argparse.Namespace) -> int:
    settings = load_settings()
    suite, dropped = existing_suite(settings), 0
    with sole_writer(settings.work_dir):
        for chosen in _recorded_setups(settings):
            store = Evaluator(replace(suite, settings=chosen)).store
            Journal(settings.work_dir, store).compact()
            for path in sorted(store.folder.rglob("*.json")):
                opened = store.open(path.relative_to(store.folder).with_suffix("").as_posix())
                if opened.damage:
                    say(f"left alone: {opened.damage}")
                elif count := opened.save(prune=True):
                    say(f"{os.path.relpath(path)}: {counted(count, 'recording')} dropped")
                    dropped += count
    say(f"dropped {counted(dropped, 'recording')}" if dropped else "nothing to drop")
    return 0


def _recorded_setups(settings: Settings) -> Iterator[Settings]:
    """Folders of other names may be another tool's, or a router's that is only set up elsewhere."""
    for router in settings.routers:
        for folder in sorted(filter(Path.is_dir, (settings.cassettes_dir / router).glob("*"))):
            if folder.name in settings.states:
                yield settings.using(router, folder.name)
            else:
                say(f"left alone: {os.path.relpath(folder)}, since the settings have no such state")
