"""Tells when pytest would score a step by other rules than a command does."""

import os
from collections.abc import Iterable

from pytest_jev.evaluation.suite import Case, Suite


def note_on_fixture_rules(suite: Suite, cases: Iterable[Case]) -> str | None:
    root = suite.settings.root
    files = dict.fromkeys(case.file for case in cases)
    for folder in dict.fromkeys(folder for file in files for folder in suite.paths[file].parents):
        conftest = folder / "conftest.py"
        if (
            folder.is_relative_to(root)
            and conftest.is_file()
            and b"routing_equivalence" in conftest.read_bytes()
        ):
            return (
                f"Note: {os.path.relpath(conftest)} overrides routing_equivalence. Rules from a fixture are "
                "not applied outside pytest, so its verdict may differ. A rule with `call` holds everywhere."
            )
    return None
