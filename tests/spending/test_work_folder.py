"""The git-ignored folder keeps what an undo or an unfinished recording needs, and does not grow."""

import json
import shutil

import pytest
from recording_project import TOOLS, error, in_turn, right
from scripted_apis import Completions

from pytest_jev.cassettes.spending import ledger


@pytest.fixture(autouse=True)
def _chat(project, service):
    project.configure(kind="chat", confirm_flips=True, usd_per_million_output=0)
    service.answer = Completions()


def edit(project, number):
    project.catalog(TOOLS | {"read": f"Read a file, as in edit {number}."})


def work_bytes(project):
    return sum(path.stat().st_size for path in project.root.glob(".jev-routing/*"))


def test_accepted_edits_leave_the_folder_flat_and_the_ledgers_total_whole(project, service, monkeypatch):
    monkeypatch.setattr(ledger, "_LINES_KEPT", 4, raising=False)
    older = {"version": 1, "purpose": "record", "url": "http://127.0.0.1", "id": "gen-1", "cost_usd": 0.5}
    project.write(".jev-routing/ledger.jsonl", f"{json.dumps(older)}\n" * 2)
    sizes = []
    for number in range(7):
        edit(project, number)
        project.record()
        assert project.run("--routing-accept").ret == 0
        sizes.append(work_bytes(project))
    assert sizes[-1] <= sizes[2] + 50
    assert project.ledger()[:2] == [older] * 2
    usd = sum(reply["usage"]["prompt_tokens"] for reply in service.answer.replies) * 0.042 / 1e6
    assert sum(entry["cost_usd"] for entry in project.ledger()) >= 1 + usd
    assert ["total", "30"] in [line.split()[:2] for line in project.cli("costs")[1].splitlines()]


def test_prune_keeps_only_the_answers_that_an_undo_needs(project):
    project.record("--routing-accept")
    for number in range(3):
        edit(project, number)
        project.record()
    before = work_bytes(project)
    assert "dropped 8 spare answers" in project.cli("prune")[1]
    assert work_bytes(project) < before
    project.asked()
    project.catalog(TOOLS)
    assert project.record().ret == 0 and project.asked() == []


def test_prune_keeps_the_answers_that_the_next_recording_will_take(project):
    project.record("--routing-accept")
    for number in (0, 1):
        edit(project, number)
        project.record()
    edit(project, 0)
    project.cli("prune")
    project.asked()
    assert project.record().ret == 0 and project.asked() == []


def test_prune_keeps_an_unfinished_recording(project, service):
    project.configure()
    service.answer = in_turn(right(None), right(None), error(401))
    project.record()
    project.cli("prune")
    project.asked()
    assert project.record().ret == 0 and project.asked() == [2, 3]


def test_deleting_a_routers_cassettes_means_asking_afresh(project):
    project.record("--routing-accept")
    edit(project, 0)
    project.record()
    project.catalog(TOOLS)
    shutil.rmtree(project.root / "cassettes/mock")
    project.asked()
    project.record()
    assert project.asked() == [0, 1, 2, 3]
