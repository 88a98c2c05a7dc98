"""jev-routing prune: drop recordings that no step uses, and store the rest in the form that is set."""

import argparse
import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from pytest_jev.cli.output import say
from pytest_jev.evaluation.record import journal_of, size_hint
from pytest_jev.evaluation.steps import Evaluator
from pytest_jev.evaluation.suite import existing_suite
from pytest_jev.files.text import remove_drafts
from pytest_jev.files.workdir import sole_writer
from pytest_jev.recording.parts import PARTS_FILE
from pytest_jev.recording.store import CassetteStore
from pytest_jev.recording.writer import CassetteWriter
from pytest_jev.reports.phrases import counted
from pytest_jev.settings.load import Settings, load_settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It takes none."""


def run(args: argparse.Namespace) -> int:
    settings = load_settings()
    suite = existing_suite(settings)
    done: Counter[str] = Counter()
    with sole_writer(settings.work_dir):
        for chosen in _recorded_setups(settings):
            done += _prune(chosen, Evaluator(replace(suite, settings=chosen)).store)
    if done["converted"]:
        form = "digests" if settings.cassette_requests == "digest" else "whole requests"
        say(f"converted {counted(done['converted'], 'cassette')} to {form}")
    if done["recordings"]:
        say(f"dropped {counted(done['recordings'], 'recording')}")
    elif done["parts"]:
        say(f"dropped {counted(done['parts'], 'line')} of {PARTS_FILE} that no recording needs")
    else:
        say("nothing to drop")
    return 0


def _prune(settings: Settings, store: CassetteStore) -> Counter[str]:
    """Counts the cassettes that were converted, and the recordings and parts that were dropped."""
    store.use_work_dir(settings.work_dir)
    remove_drafts(store.folder)
    journal_of(settings, store).compact()
    writer = CassetteWriter(store, digests=settings.cassette_requests == "digest")
    files = [
        path.relative_to(store.folder).with_suffix("").as_posix() for path in store.folder.rglob("*.json")
    ]
    done: Counter[str] = Counter()
    used_parts: set[str] = set()
    are_all_read = True
    for file in sorted(files):
        opened = store.open(file)
        if opened.damage:
            say(f"left alone: {opened.damage}")
            are_all_read = False
            continue
        saved = writer.save(opened, prune=True)
        if saved.dropped:
            say(f"{os.path.relpath(opened.path)}: {counted(saved.dropped, 'recording')} dropped")
        done.update(recordings=saved.dropped, converted=int(saved.is_converted))
        used_parts.update(exchange.parts for exchange in saved.kept if exchange.parts)
    if are_all_read:
        done["parts"] = writer.parts.keep_only(used_parts)
    writer.finish()
    if hint := size_hint(settings, store, files):
        say(hint)
    return done


def _recorded_setups(settings: Settings) -> Iterator[Settings]:
    """Folders of other names may be another tool's, or a router's that is only set up elsewhere."""
    for router in settings.routers:
        for folder in sorted(filter(Path.is_dir, (settings.cassettes_dir / router).glob("*"))):
            if folder.name in settings.states:
                yield settings.using(router, folder.name)
            else:
                say(f"left alone: {os.path.relpath(folder)}, since the settings have no such state")
