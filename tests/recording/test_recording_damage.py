"""Damaged cassettes and failing disks: a clear message, never a green run, and nothing lost."""

import ctypes
import json
import os
import subprocess
import sys
from contextlib import contextmanager

import pytest
from recording_project import TOOLS

from pytest_jev.cassettes.cassette_file import load_cassette

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits and capabilities")


def git(*arguments, status=0):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    done = subprocess.run(["git", *identity, *arguments], capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr


def commit():
    git("add", "cases", "cassettes")
    git("commit", "-m", "Change")


@contextmanager
def read_only(folder):
    """Root obeys permissions too while it does without its effective capabilities."""
    libc, version_3 = ctypes.CDLL(None), (ctypes.c_uint32 * 2)(0x20080522, 0)
    held = (ctypes.c_uint32 * 6)()
    assert libc.capget(version_3, held) == 0
    folder.chmod(0o555)
    assert libc.capset(version_3, (ctypes.c_uint32 * 6)(0, *held[1:])) == 0
    try:
        yield
    finally:
        libc.capset(version_3, held)
        folder.chmod(0o755)


@contextmanager
def disk_full_at(size):
    """A write that would take a file past this size is cut short and fails, as on a full disk."""
    import resource

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "dont_write_bytecode", True)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize(
    ("damage", "fault", "lost"),
    [
        (lambda data: data[:-100], "is cut short or damaged", [3]),
        (lambda data: data[:-3], "is cut short or damaged", []),
        (lambda data: data.replace(b'"uri"', b'"url"', 1), "is cut short or damaged", [0]),
        (lambda data: bytes(len(data)), "is cut short or damaged", [0, 1, 2, 3]),
        (lambda data: b"", "is empty", [0, 1, 2, 3]),
    ],
    ids=["truncated", "only its end", "edited", "zeros", "empty"],
)
def test_a_damaged_cassette_fails_and_is_rebuilt_from_what_is_left(project, damage, fault, lost):
    project.record()
    project.asked()
    project.cassette.write_bytes(damaged := damage(project.cassette.read_bytes()))
    result = project.run()
    result.assert_outcomes(failed=4)
    assert f"{fault} (4 steps)" in result.text and "--routing-record=stale" in result.text
    assert project.cli("status")[0] == 1 and "left alone" in project.cli("prune")[1]
    assert project.cassette.read_bytes() == damaged
    project.record().assert_outcomes(passed=4)
    assert project.asked() == lost


def test_a_cassette_cut_at_any_byte_is_known_as_damaged(project):
    project.cases(1)
    project.record()
    whole = project.cassette.read_bytes().rstrip()
    for size in range(len(whole)):
        project.cassette.write_bytes(whole[:size])
        assert load_cassette(project.cassette).damage


@pytest.mark.parametrize("style", ["merge", "diff3"])
def test_a_git_conflict_is_rebuilt_from_the_fresh_answers_of_both_sides(project, style):
    def reword(*numbers):
        texts = [f"request {n}" + ", please" * (n in numbers) for n in range(4)]
        project.cases([{"id": f"c{n}", "user": text, "expect": ["read"]} for n, text in enumerate(texts)])

    git("init", "-b", "ours")
    project.record()
    commit()
    for branch, number in (("theirs", 1), ("ours", 2)):
        git("switch", *["-c"] * (branch == "theirs"), branch)
        reword(number)
        project.record()
        commit()
    git("-c", f"merge.conflictStyle={style}", "merge", "theirs", status=1)
    reword(1, 2, 3)
    project.asked()
    result = project.run()
    result.assert_outcomes(failed=4)
    assert "holds an unresolved merge conflict (4 steps)" in result.text
    project.record().assert_outcomes(passed=4)
    assert project.asked() == [3] and len(project.stored()) == 4


def test_of_two_conflicting_catalogs_the_one_that_is_kept_costs_nothing(project):
    sides = []
    for name in ("fetch", "browse"):
        project.catalog(TOOLS | {name: ""})
        project.record()
        sides.append(project.cassette.read_text())
    project.cassette.write_text("<<<<<<< HEAD\n{}=======\n{}>>>>>>> theirs\n".format(*sides), newline="\r\n")
    project.catalog(TOOLS | {"fetch": ""})
    project.asked()
    project.record().assert_outcomes(passed=4)
    assert project.asked() == [] and project.cassette.read_text() == sides[0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text.replace('"jev_routing": 1', '"jev_routing": 3'), "upgrade pytest-jev-routing"),
        (
            lambda text: text.replace('"jev_routing": 1', '"jev_routing": 3')[:-9],
            "upgrade pytest-jev-routing",
        ),
        (lambda text: text.replace('"jev_routing": 1, ', ""), "was not written by pytest-jev-routing"),
    ],
    ids=["newer", "newer and truncated", "another tool's"],
)
def test_a_newer_or_foreign_cassette_is_never_replaced(project, change, message):
    project.record()
    project.asked()
    project.cassette.write_text(text := change(project.cassette.read_text()))
    for result, status in ((project.run(), 1), (project.record(mode="all"), 2)):
        assert result.ret == status and message in result.text
    assert message in project.cli("prune")[1]
    assert project.cassette.read_text() == text and project.asked() == []


def test_a_newer_ledger_stops_spending_and_a_torn_line_does_not(project):
    project.configure(top="total_budget_usd = 1.0")
    project.write(".jev-routing/ledger.jsonl", json.dumps({"version": 2}))
    result = project.record()
    assert result.ret == 2 and "upgrade pytest-jev-routing" in result.text and project.asked() == []
    project.write(".jev-routing/ledger.jsonl", '{"version": 1, "ti')
    project.record().assert_outcomes(passed=4)
    assert "total 4 $0.00004" in " ".join(project.cli("costs")[1].split())


@linux_only
def test_a_full_disk_keeps_the_old_cassette_and_the_new_answers(project):
    project.record()
    before = project.cassette.read_bytes()
    project.cases(6)
    project.asked()
    with disk_full_at(len(before) + 100):
        result = project.record("-s")
    assert result.ret == 2 and "run.json: cannot be written" in result.text and "free space" in result.text
    assert project.cassette.read_bytes() == before and os.listdir(project.cassette.parent) == ["run.json"]
    project.record().assert_outcomes(passed=6)
    assert project.asked() == [4, 5]


@linux_only
def test_a_disk_that_fills_midway_stops_the_spending(project):
    project.cases(20)
    with disk_full_at(5000):
        result = project.record("-s")
    assert result.ret == 2 and "cannot be written" in result.text and 1 < len(project.service.requests) < 10
    project.record().assert_outcomes(passed=20)
    assert len(project.asked()) == 21


@linux_only
def test_read_only_cassettes_replay_and_new_answers_wait_in_the_journal(project):
    project.record()
    with read_only(project.cassette.parent):
        project.run().assert_outcomes(passed=4)
        project.cases(6)
        result = project.record()
    assert result.ret == 2 and "run.json: cannot be written: Permission denied" in result.text
    project.record().assert_outcomes(passed=6)
    assert project.asked() == list(range(6))
    project.cases([{"user": "request 9", "expect": []}])
    with read_only(project.cassette.parent):
        status, text = project.cli("prune")
    assert status == 2 and "run.json: cannot be written" in text and len(project.stored()) == 6


@linux_only
def test_nothing_is_spent_where_it_could_not_be_kept(project):
    with read_only(project.root):
        first = project.record()
    project.record("-k", "c0")
    with read_only(project.root / ".jev-routing"):
        second = project.record()
    assert first.ret == second.ret == 2 and project.asked() == [0]
    assert "cannot be written" in first.text and "cannot be written" in second.text
