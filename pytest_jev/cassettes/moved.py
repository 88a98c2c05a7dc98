"""Brings the answers of steps that were moved to another case file into that file's cassette."""

from collections.abc import Iterable

from pytest_jev.cassettes.exchange import Asked
from pytest_jev.cassettes.journal import Journal
from pytest_jev.cassettes.store import CassetteStore
from pytest_jev.cassettes.writer import CassetteWriter, Form


def move_answers(store: CassetteStore, form: Form, files: Iterable[str]) -> int:
    """For all the case `files`, since writing a cassette drops what it does not use. Counts the steps."""
    journal, stored = Journal(store, form), set(store.files())
    steps: set[tuple[str, str]] = set()
    taken: dict[str, set[Asked]] = {}
    for file in files:
        if not stored - {file}:
            continue
        opened = store.open(file)
        if opened.damage:
            continue
        for job in opened.jobs():
            used = store.play_with_moved(opened, job).used
            moved = [exchange for exchange in used if exchange not in opened.by_slot.get(job.slot, ())]
            if moved:
                journal.add(job, moved, renewing=False)
                steps.add((file, job.step))
            for exchange in moved:
                taken.setdefault(store.strays.home_of(exchange), set()).add(exchange.asked)
    if steps:
        # Only once they are safe in their new cassettes do they leave the old ones.
        journal.compact()
        _drop(store, form, taken)
    return len(steps)


def _drop(store: CassetteStore, form: Form, taken: dict[str, set[Asked]]) -> None:
    writer = CassetteWriter(store, form)
    for file, requests in taken.items():
        opened = store.open(file)
        if not opened.damage:
            opened.remove({exchange for exchange in opened.unused() if exchange.asked in requests})
            writer.save(opened)
    writer.finish()
