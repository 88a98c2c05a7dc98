"""Notices a cassette that is growing towards what a Git host refuses."""

import os
from collections.abc import Iterable

from pytest_jev.files.limits import MEGABYTE
from pytest_jev.recording.store import CassetteStore

LARGE_CASSETTE_BYTES = 20 * MEGABYTE


def size_hint(store: CassetteStore, files: Iterable[str], cassette_requests: str) -> str | None:
    """For the largest cassette, if it is large and digests would shrink it."""
    if cassette_requests == "digest":
        return None
    paths = filter(os.path.isfile, map(store.path_of, files))
    size, path = max(((path.stat().st_size, path) for path in paths), default=(0, store.folder))
    if size <= LARGE_CASSETTE_BYTES:
        return None
    return (
        f"hint: {os.path.relpath(path)} has {size // MEGABYTE} MB, and GitHub refuses files over 100 MB. To "
        'shrink it at no cost, set cassette_requests = "digest" under [tool.jev-routing] and run '
        "`jev-routing prune`"
    )
