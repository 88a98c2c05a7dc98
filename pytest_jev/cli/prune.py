"""jev-routing prune: drop recordings that no step uses, and store the rest in the form that is set."""

import argparse
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pytest_jev.base.text import counted, portable_path, remove_drafts
from pytest_jev.base.workdir import sole_writer
from pytest_jev.cassettes.cassette_file import PARTS_FILE
from pytest_jev.cassettes.journal import find_spare_logs
from pytest_jev.cassettes.replay import Job, replay_job
from pytest_jev.cassettes.store import CassetteStore, size_hint
from pytest_jev.cassettes.writer import CassetteWriter, Form
from pytest_jev.cli.output import say
from pytest_jev.gate.baseline import Baseline, load_baseline
from pytest_jev.gate.request_frames import request_digest, shorten_asked
from pytest_jev.runner.asking import PYTHON_TESTS_SUFFIX, RETRIES_SUFFIX, Asker
from pytest_jev.runner.evaluator import Evaluator
from pytest_jev.runner.record import choose_form
from pytest_jev.runner.record_words import moved_line
from pytest_jev.settings.load import Settings, load_settings
from pytest_jev.settings.router_tables import folder_name
from pytest_jev.settings.targets import Target, baseline_routers, lineup_of, target_of
from pytest_jev.suite.loading import existing_suite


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
    wanted: set[str] = set()
    with sole_writer(settings.work_dir):
        remove_drafts(settings.cassettes_dir)
        for target in _recorded_targets(settings):
            evaluator = Evaluator(suite, target)
            asker = evaluator.askers[target.router]
            _prune(asker.store, choose_form(target), suite.files, asker.store.jobs_of, tally)
            _prune_retries(evaluator, asker, tally)
            wanted.update(_find_todays_requests(asker))
        for store in _stores_of_replaced_models(settings):
            _drop(store, tally)
        if settings.cassette_requests == "digest" and "shadow" not in settings.routers:
            for folder in sorted(filter(Path.is_dir, settings.cassettes_dir.glob("shadow/*/*/*"))):
                _convert(CassetteStore(folder, None, settings.work_dir), tally)
        dropped_spare = _prune_spare_answers(settings, wanted)
    if dropped_spare:
        say(f"dropped {counted(dropped_spare, 'spare answer')} from {settings.work_dir.name}")
    if tally.moved_steps:
        say(moved_line(tally.moved_steps))
    if tally.converted_cassettes:
        form = "digests" if settings.cassette_requests == "digest" else "whole requests"
        say(f"converted {counted(tally.converted_cassettes, 'cassette')} to {form}")
    if tally.dropped_recordings:
        say(f"dropped {counted(tally.dropped_recordings, 'recording')}")
    elif tally.dropped_parts:
        say(f"dropped {counted(tally.dropped_parts, 'line')} of {PARTS_FILE} that no recording needs")
    elif not dropped_spare:
        say("nothing to drop")
    return 0


def _prune(
    store: CassetteStore,
    form: Form,
    files: Iterable[str],
    jobs_of: Callable[[str], Iterable[Job]],
    tally: _Tally,
    *,
    repairs: bool = False,
) -> None:
    """With `repairs`, a damaged cassette is written anew from what can be read of it."""
    writer, readable = CassetteWriter(store, form), []
    for file in dict.fromkeys([*store.files(), *files]):
        opened = store.open(file)
        if opened.refusal or (opened.damage and not repairs):
            say(f"left alone: {opened.damage}")
            continue
        readable.append(file)
        for job in jobs_of(file):
            writer.note(job, replay_job(job, partial(store.find, job)), prune=True)
    tally.dropped_parts += writer.prune(readable)
    for file, dropped in (+writer.written.dropped).items():
        say(f"{os.path.relpath(store.path_of(file))}: {counted(dropped, 'recording')} dropped")
    tally.dropped_recordings += writer.written.dropped.total()
    tally.converted_cassettes += len(writer.written.converted)
    tally.moved_steps += len(writer.written.moved)
    hint = size_hint(store, readable, "digest" if form.digests else "full")
    if hint:
        say(str(hint))


def _prune_retries(evaluator: Evaluator, asker: Asker, tally: _Tally) -> None:
    store, target, settings = asker.retry_store, asker.target, evaluator.suite.settings
    if not store.folder.is_dir():
        return
    # A router may answer for some agents only, in the one run that has a baseline.
    gated = [
        each
        for each in lineup_of(settings).targets
        if target.router in (part.router for part in each.routers)
    ]
    baseline = (gated and target.state == settings.state and load_baseline(gated[0])) or Baseline(None)
    if baseline.is_unreadable:
        say(f"left alone: {os.path.relpath(store.folder)}, since the baseline cannot be read")
        return
    _prune(
        store, choose_form(target), (), evaluator.retries(asker, baseline).stored_jobs, tally, repairs=True
    )


def _find_todays_requests(asker: Asker) -> Iterator[str]:
    """Yield the digests of the requests that a recording would look for among the spare answers."""
    if asker.store.work_files.spare.path.exists():
        for job in asker.jobs(asker.suite.routed):
            yield from map(request_digest, replay_job(job, partial(asker.store.find_paid, job)).requests)


def _prune_spare_answers(settings: Settings, wanted: set[str]) -> int:
    """Keep the answers that today's steps ask for, and those that undoing an edit would: the baseline's."""
    logs = find_spare_logs(settings.work_dir)
    baselines = [each for each in map(load_baseline, lineup_of(settings).targets if logs else ()) if each]
    if any(baseline.is_unreadable for baseline in baselines):
        return 0
    needed = wanted.union(*(each.requests.steps.values() for each in baselines if each.requests))
    return sum(log.keep_only(lambda answer: shorten_asked(answer.asked) in needed) for log in logs)


def _convert(store: CassetteStore, tally: _Tally) -> None:
    """Only `shadow` can build these requests, so none is dropped."""
    writer = CassetteWriter(store, Form(digests=True, drops_zeros=True))
    for file in store.files():
        opened = store.open(file)
        if not opened.damage and any(exchange.body for exchange in opened.exchanges):
            writer.rebuild(file)
            tally.converted_cassettes += 1
    writer.save()


def _drop(store: CassetteStore, tally: _Tally) -> None:
    count = sum(len(store.open(file).exchanges) for file in store.files())
    say(
        f"{os.path.relpath(store.folder)}: {counted(count, 'recording')} of a "
        "model that is no longer listed dropped"
    )
    tally.dropped_recordings += count
    store.delete()
    with suppress(OSError):
        store.folder.parent.rmdir()


def _recorded_targets(settings: Settings) -> Iterator[Target]:
    """Folders of other names may be another tool's, or a router's that is only set up elsewhere."""
    for router in settings.routers.names:
        parent = portable_path(settings.cassettes_dir, folder_name(router))
        states = {portable_path(parent, state): state for state in settings.states}
        for folder in sorted(filter(Path.is_dir, parent.glob("*"))):
            if folder in states:
                yield target_of(settings, router, states[folder])
            elif not folder.name.endswith((RETRIES_SUFFIX, PYTHON_TESTS_SUFFIX)):
                say(f"left alone: {os.path.relpath(folder)}, since the settings have no such state")


def _stores_of_replaced_models(settings: Settings) -> Iterator[CassetteStore]:
    """A model stays while a baseline is its own, since going back to it must need no recording."""
    kept = {*settings.routers.names, *baseline_routers(settings)}
    folders = {portable_path(settings.cassettes_dir, folder_name(name)) for name in kept}
    for folder in sorted(filter(Path.is_dir, settings.cassettes_dir.glob("*/*"))):
        name = folder.parent.name
        # A named model's folder has a dash for the colon after its provider.
        as_models = [f"{name[:at]}:{name[at + 1 :]}" for at, character in enumerate(name) if character == "-"]
        if folder.parent not in folders and any(model in settings.routers for model in as_models):
            store = CassetteStore(folder, None, settings.work_dir)
            if store.files() and not any(store.open(file).refusal for file in store.files()):
                yield store
