"""What `jev-routing import` replaces as personal data in a folder of logs, so that it can be judged.

Run: python benchmarks/personal_data.py FOLDER, where FOLDER has folders of logs. For each log, it prints
the words that differ from an import with --keep-personal.
"""

import contextlib
import io
import json
import re
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from difflib import SequenceMatcher
from pathlib import Path

from pytest_jev.cli.main import main
from pytest_jev.suite.case_files import load_cases
from pytest_jev.suite.loading import case_paths


def imported_texts(log: Path, *options: str) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        Path("pyproject.toml").touch()
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            main(["import", str(log), *options])
        runs = [load_cases(path) for path in case_paths(Path("cases"))]
    for run in runs:
        yield run.context or ""
        for step in run.steps:
            yield from (step.user or "", step.text or "")
            for call in step.calls:
                yield from (json.dumps(call.args, ensure_ascii=False), call.result or "")


def compare(log: Path) -> tuple[int, Counter[str]]:
    """The number of words, and how often each one changed."""
    total, changed = 0, Counter[str]()
    for kept, cleaned in zip(imported_texts(log, "--keep-personal"), imported_texts(log), strict=True):
        old, new = (re.findall(r"[^\W_]+", text) for text in (kept, cleaned))
        total += len(old)
        for kind, start, end, _, _ in SequenceMatcher(None, old, new).get_opcodes() if old != new else ():
            if kind != "equal":
                changed.update(old[start:end])
    return total, changed


if __name__ == "__main__":
    words = changes = 0
    for path in sorted(Path(sys.argv[1]).resolve().glob("*/*")):
        total, changed = compare(path)
        words, changes = words + total, changes + changed.total()
        if changed:
            commonest = ", ".join(word for word, _ in changed.most_common(25))
            print(f"{path.name}: {changed.total():,} of {total:,} words: {commonest}")
    print(f"In all: {changes:,} of {words:,} words")
