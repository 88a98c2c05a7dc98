import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest


def run_of(number, steps=4):
    messages = [{"role": "user", "content": f"Hi {number}"}]
    for step in range(steps):
        call = {
            "id": f"c{step}",
            "function": {"name": "refund" if number % 25 == 7 and not step else "search"},
        }
        messages += [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "content": "ok"}]
    return {"task_id": number // 2, "trial": number % 2, "messages": messages}


def ids(project):
    return {case.id for case in project.suite().routed}


def test_a_sample_is_whole_groups_and_a_grown_log_keeps_most_of_them(project, tmp_path, monkeypatch):
    project.imported("log.jsonl", list(map(run_of, range(200))), "--sample", 100)
    assert "Sampled 104 of 800 steps that can be measured, in 13 of 100 groups." in project.out
    assert set(Counter(case.group for case in project.suite().routed).values()) == {8}
    first, files = ids(project), project.files()

    project.imported("log.jsonl", list(map(run_of, reversed(range(240)))), "--sample", 100)
    assert all(project.files()[path] == text for path, text in files.items() if path.suffix == ".yaml")
    both, said = ids(project), project.found("left-in-place")

    monkeypatch.chdir(tmp_path)
    project.imported("log.jsonl", list(map(run_of, range(240))), "--sample", 100)
    assert len(first & ids(project)) > 0.5 * len(first)
    assert both == first | ids(project)
    assert said["files"] == f"{len(first - ids(project)) // 4} case files"


def test_rare_tools_get_their_steps_and_a_tag(project):
    project.imported("log.jsonl", list(map(run_of, range(200))), "--sample", 8, "--min-per-tool", 5)
    cases = project.suite().routed
    assert sum(case.expected == ("refund",) for case in cases) == 5
    rare = [case for case in cases if "rare" in case.tags]
    assert len(cases) - len(rare) == 8
    assert f"Added {len(rare)} steps in {len(rare) // 8} groups for rare tools" in project.out
    project.run("log.jsonl", "--sample", 8, "--min-per-tool", 9)
    assert "fewer than 9 steps for: refund" in project.out


def test_a_table_is_sampled_by_row(project):
    rows = "".join(f"request {n},{'refund' if n < 2 else 'search'}\n" for n in range(500))
    project.imported("t.csv", f"request,expected\n{rows}", "--sample", 20, "--min-per-tool", 2)
    cases = project.suite().routed
    assert sum("rare" not in case.tags for case in cases) == 20
    assert sum(case.expected == ("refund",) for case in cases) == 2


def test_min_per_tool_needs_a_sample(project):
    assert "give --sample" in project.refused("log.jsonl", [run_of(0)], "--min-per-tool", 2)


@pytest.mark.parametrize(("limit", "is_suggested"), [(7, True), (8, False)])
def test_a_large_import_suggests_a_sample(project, monkeypatch, limit, is_suggested):
    monkeypatch.setattr("pytest_jev.importers.import_summary._MANY_STEPS", limit)
    project.imported("log.jsonl", [run_of(0), run_of(1)])
    assert bool(project.found("many-steps")) == is_suggested


KILLED_IMPORT = """
import os, signal, sys, pathlib
from pytest_jev.cli.main import main
replace = pathlib.Path.replace
def dying(draft, target):
    if str(target).endswith("task-1-trial-0.yaml"):
        os.kill(os.getpid(), signal.SIGKILL)
    return replace(draft, target)
pathlib.Path.replace = dying
main(["import", "log.jsonl"])
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
@pytest.mark.parametrize("has_manifest", [True, False])
def test_a_killed_import_goes_on_with_a_grown_log(project, has_manifest):
    project.write("log.jsonl", list(map(run_of, range(4))))
    assert subprocess.run([sys.executable, "-c", KILLED_IMPORT]).returncode == -signal.SIGKILL
    assert len(project.paths()) == 2
    if not has_manifest:
        Path("cases/.imported.jsonl").unlink()
    runs = project.imported("log.jsonl", [run_of(number, steps=6) for number in range(4)])
    assert [len(run.steps) for run in runs] == [6] * 4
    assert not list(Path("cases").rglob("*.tmp"))


@pytest.mark.parametrize("name", ["con", "NUL", "com1"])
def test_a_name_that_windows_forbids_is_not_used(project, name):
    project.imported(f"{name}.jsonl", [{"id": name, "messages": run_of(0)["messages"]}])
    (path,) = project.paths()
    assert name.lower() not in (path.stem, path.parent.name)
