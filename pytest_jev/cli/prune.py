"""jev-routing prune: drop recordings that no step uses, and store the rest in the form that is set."""

import argparse
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pytest_jev.base.text import portable_path, remove_drafts
from pytest_jev.base.workdir import sole_writer
from pytest_jev.cassettes.journal import Journal
from pytest_jev.cassettes.moved import move_answers
from pytest_jev.cassettes.request_outlines import PARTS_FILE
from pytest_jev.cassettes.store import CassetteStore, size_hint
from pytest_jev.cassettes.writer import CassetteWriter
from pytest_jev.cli.output import say
from pytest_jev.gate.baseline import Baseline, load_baseline
from pytest_jev.runner.confirmations import FOLDER_SUFFIX
from pytest_jev.runner.evaluator import Evaluator
from pytest_jev.runner.record import form_of
from pytest_jev.settings.load import Settings, load_settings
from pytest_jev.settings.router_tables import folder_name
from pytest_jev.settings.targets import Target, target_of
from pytest_jev.suite.loading import existing_suite
from pytest_jev.wording.phrases import counted


@dataclass
class _Tally:
    moved_steps: int = 0
    converted_cassettes: int = 0
    dropped_recordings: int = 0
    dropped_parts: int = 0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It takes none."""


def run(args: argparse.Namespace) -> int:
    settings = load_settings()
    suite = existing_suite(settings)
    tally = _Tally()
    with sole_writer(settings.work_dir):
        remove_drafts(settings.cassettes_dir)
        for target in _recorded_targets(settings):
            evaluator = Evaluator(suite, target)
            store = evaluator.store
            tally.moved_steps += move_answers(store, form_of(target), suite.files)
            Journal(store, form_of(target)).compact()
            _rewrite(target, store, tally, prune=True)
            _prune_confirmations(evaluator, tally)
        if settings.cassette_requests == "digest" and "shadow" not in settings.routers:
            # Only `shadow` can build these requests, so they are converted and none is dropped.
            for folder in sorted(filter(Path.is_dir, settings.cassettes_dir.glob("shadow/*/*/*"))):
                store = CassetteStore(folder, lambda _: (), settings.work_dir)
                _rewrite(target_of(settings, settings.router[0]), store, tally, prune=False)
    if tally.moved_steps:
        say(f"moved the answers of {counted(tally.moved_steps, 'step')} to the cassettes of their new files")
    if tally.converted_cassettes:
        form = "digests" if settings.cassette_requests == "digest" else "whole requests"
        say(f"converted {counted(tally.converted_cassettes, 'cassette')} to {form}")
    if tally.dropped_recordings:
        say(f"dropped {counted(tally.dropped_recordings, 'recording')}")
    elif tally.dropped_parts:
        say(f"dropped {counted(tally.dropped_parts, 'line')} of {PARTS_FILE} that no recording needs")
    else:
        say("nothing to drop")
    return 0


def _prune_confirmations(evaluator: Evaluator, tally: _Tally) -> None:
    target = gated = evaluator.target
    if target.settings.agents_routers and target.router in target_of(target.settings).parts:
        # It answers for some agents in the one run that has a baseline.
        gated = target_of(target.settings, state=target.state)
    baseline = load_baseline(gated) or Baseline(None)
    store = evaluator.confirmations(baseline).store
    if not store.folder.is_dir() and not store.work_files.journal.exists():
        return
    if baseline.problem and gated.is_gated:
        say(f"left alone: {os.path.relpath(store.folder)}, since the baseline cannot be read")
        return
    Journal(store, form_of(target)).compact()
    _rewrite(target, store, tally, prune=True)


def _rewrite(target: Target, store: CassetteStore, tally: _Tally, *, prune: bool) -> None:
    writer = CassetteWriter(store, form_of(target))
    files = store.files()
    used_parts: set[str] = set()
    are_all_read = True
    for file in files:
        opened = store.open(file)
        if opened.damage:
            say(f"left alone: {opened.damage}")
            are_all_read = False
            continue
        saved = writer.save(opened, prune=prune)
        if saved.dropped:
            say(f"{os.path.relpath(opened.path)}: {counted(saved.dropped, 'recording')} dropped")
        tally.dropped_recordings += saved.dropped
        if saved.is_converted:
            tally.converted_cassettes += 1
        used_parts.update(exchange.parts for exchange in saved.kept if exchange.parts)
    if are_all_read:
        tally.dropped_parts += writer.parts.keep_only(used_parts)
    writer.finish()
    hint = size_hint(store, files, target.settings.cassette_requests)
    if hint:
        say(hint)


def _recorded_targets(settings: Settings) -> Iterator[Target]:
    """Folders of other names may be another tool's, or a router's that is only set up elsewhere."""
    for router in settings.routers.names:
        parent = portable_path(settings.cassettes_dir, folder_name(router))
        states = {portable_path(parent, state): state for state in settings.states}
        for folder in sorted(filter(Path.is_dir, parent.glob("*"))):
            if folder in states:
                yield target_of(settings, router, states[folder])
            elif not folder.name.endswith(FOLDER_SUFFIX):
                say(f"left alone: {os.path.relpath(folder)}, since the settings have no such state")
