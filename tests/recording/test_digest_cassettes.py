import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
import vcr
from findings import found
from recording_project import TOOLS, error, in_turn, right
from support import choice_answer

from pytest_jev import digest_request, evaluate
from pytest_jev.cassettes import store
from pytest_jev.gate.results_file import load_anchored
from pytest_jev.runner.evaluator import Evaluator
from pytest_jev.settings.load import settings_at
from pytest_jev.suite.loading import load_suite

ROOT = Path(__file__).parents[2]
DIGEST = 'cassette_requests = "digest"'


@pytest.fixture
def digested(project, service):
    service.answer = lambda body: choice_answer("read", {"read": 1, "write": 0, "search": 0.0})
    project.configure(DIGEST)
    project.record()
    project.asked()
    return project


def test_a_request_is_stored_as_its_digest_in_a_new_version(digested):
    text = digested.cassette.read_text()
    assert json.loads(text)["jev_routing"] == 2
    assert "request 0" not in digested.written() and TOOLS["write"] not in text and "search" not in text
    assert digested.steps("probabilities") == [{"read": 1}] * 4


@pytest.mark.parametrize(
    ("tools", "settings", "cause"),
    [
        (TOOLS | {"write": "Write a new file."}, {}, 'tool write reworded: +"new"'),
        (TOOLS | {"fetch": "Fetch."}, {}, "tool fetch added"),
        (TOOLS, {"model": "mock-2"}, "the model changed: mock -> mock-2"),
        (TOOLS, {"question": "Which tool should the agent call now?"}, '"next?" -> "now?"'),
        (
            TOOLS,
            {"tables": "[tool.jev-routing.states.default]\ninstructions = 'Hi.'"},
            "changed: instructions",
        ),
    ],
)
def test_staleness_is_explained_in_words(digested, tools, settings, cause):
    digested.catalog(tools)
    digested.configure(DIGEST, **settings)
    assert f"{cause} (4 steps)" in digested.cli("status")[1]


def test_both_forms_replay_under_either_setting_and_prune_converts_offline(project):
    project.record()
    full = project.cassette.read_text()
    project.asked()
    project.configure(DIGEST)
    assert project.run().ret == 0
    assert "converted 1 cassette to digests" in project.cli("prune")[1]
    assert "request 0" not in project.cassette.read_text()
    project.configure()
    assert project.run().ret == 0
    project.cli("prune")
    assert (project.cassette.read_text(), project.asked()) == (full, [])


def test_a_stale_recording_is_still_explained_after_its_neighbours_are_converted(project):
    project.record()
    project.configure(DIGEST)
    project.cases(
        [
            {"id": "c0", "user": "request 9", "expect": ["read"]},
            {"id": "c1", "user": "request 1", "expect": []},
        ]
    )
    project.record("-k", "c1")
    assert "the state changed: latest_message (run::c0)" in project.cli("status")[1]


def test_a_large_full_cassette_earns_a_hint(project, monkeypatch):
    assert not found(project.record().text, "large-cassette")
    monkeypatch.setattr(store, "LARGE_CASSETTE_BYTES", 100)
    assert found(project.run().text, "large-cassette") and found(project.cli("status")[1], "large-cassette")


def test_moved_step_ids_cost_nothing(digested):
    digested.cases([{"id": f"d{n}", "user": f"request {n}", "expect": ["read"]} for n in (3, 1, 2, 0)])
    digested.record().assert_outcomes(passed=4)
    assert digested.asked() == []


@pytest.mark.parametrize("indent", [None, 2], ids=["as written", "formatted"])
@pytest.mark.parametrize("form", ["", DIGEST], ids=["full", "digest"])
def test_a_conflicted_line_costs_no_answer(project, form, indent):
    project.configure(form)
    project.record()
    text = project.cassette.read_text()
    lines = (json.dumps(json.loads(text), indent=indent) if indent else text).split("\n")
    at = next(number for number, line in enumerate(lines) if "latency_ms" in line)
    lines[at] = f"<<<<<<< HEAD\n{lines[at]}\n=======\n{lines[at].replace('.', '1.', 1)}\n>>>>>>> other"
    project.cassette.write_text("\n".join(lines))
    project.asked()
    assert "merge conflict" in project.run().text
    project.record().assert_outcomes(passed=4)
    assert project.asked() == []


def test_a_cassette_that_is_cut_short_costs_only_what_is_lost(digested):
    digested.cassette.write_text(digested.cassette.read_text()[:-60])
    digested.record().assert_outcomes(passed=4)
    assert digested.asked() == [3]


def test_a_git_lfs_pointer_is_named_and_never_overwritten(digested):
    pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"
    digested.cassette.write_text(pointer)
    assert "is a Git LFS pointer" in digested.run().text
    assert digested.record().ret != 0
    assert (digested.cassette.read_text(), digested.asked()) == (pointer, [])


def test_accepting_the_same_answers_again_changes_no_line(digested):
    digested.run("--routing-accept")
    baseline = (digested.root / "cassettes/baseline.json").read_text()
    assert digested.record("--routing-accept", mode="all").ret == 0
    assert (digested.asked(), (digested.root / "cassettes/baseline.json").read_text()) == (
        [0, 1, 2, 3],
        baseline,
    )


def killed(project, when, *arguments):
    """Runs pytest or a command in a process that dies as it is about to replace a file with this name."""
    program = f"""
import os, pathlib, signal, sys, pytest
from pytest_jev.cli.main import main
replace = pathlib.Path.replace
def dying(draft, target):
    if pathlib.Path(target).name == {when!r}:
        os.kill(os.getpid(), signal.SIGKILL)
    return replace(draft, target)
pathlib.Path.replace = dying
(main if sys.argv[1] == "prune" else pytest.main)(sys.argv[1:])
"""
    assert subprocess.run([sys.executable, "-c", program, *arguments]).returncode == -signal.SIGKILL


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_a_killed_recordings_answers_outlast_a_recording_on_another_branch(project):
    killed(project, "run.json", *project.command("--routing-record=stale")[3:])
    assert project.asked() == [0, 1, 2, 3] and not project.stored()
    project.catalog(TOOLS | {"write": "Write it down."})
    project.record("--routing-accept")
    project.cli("prune")
    project.asked()
    project.catalog(TOOLS)
    assert project.record().ret == 0 and project.asked() == []


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_a_killed_prune_leaves_no_stray_file(project):
    project.record()
    project.cases(2)
    killed(project, "run.json", "prune")
    assert [path.name for path in project.root.glob("cassettes/**/*.*")] == ["run.json"]
    assert project.run().ret == 0


def test_a_failed_service_leaves_the_recordings_fresh(digested, service):
    service.answer = in_turn(right({}), then=lambda body: error(401))
    assert digested.record(mode="all").ret == 2
    digested.run().assert_outcomes(passed=4)


@pytest.mark.parametrize("form", ["full", "digest"])
def test_stock_vcrpy_replays_the_whole_example_to_the_same_picks(command, tmp_path, form):
    for name in ("cases", "cassettes"):
        shutil.copytree(ROOT / "examples/keyword" / name, tmp_path / name)
    (tmp_path / "pyproject.toml").write_text(f'[tool.jev-routing]\ncassette_requests = "{form}"\n')
    assert command("prune")[0] == 0
    evaluator, picks = Evaluator(load_suite(settings_at(tmp_path))), []
    recorder = vcr.VCR(
        serializer="json",
        record_mode="none",
        match_on=["method", "uri", "raw_body"],
        before_record_request=digest_request,
    )
    for file, cases in evaluator.suite.files.items():
        path = evaluator.asker_for(cases[0]).store.path_of(file)
        assert ('"sha256:' in path.read_text()) == (form == "digest")
        requests = [evaluator.play(case).requests[0] for case in cases if case.skip is None]
        with recorder.use_cassette(str(path)), httpx.Client(verify=False, trust_env=False) as client:
            replies = [client.post(each.endpoint.url, content=each.body.encode()) for each in requests]
        picks += [reply.json()["answers"]["route"]["choice"] for reply in replies]
    assert len(picks) > 200 and picks == [step.choice for step in evaluate(tmp_path).steps]


def test_digesting_twice_changes_nothing():
    once = digest_request(vcr.request.Request("POST", "http://127.0.0.1:9/", b'{"a": "\xc3\xa9"}', {}))
    assert digest_request(once).body == once.body and len(once.body) == len("sha256:") + 64


def test_a_stored_sample_of_version_2_replays_explains_and_keeps_its_anchor(command, tmp_path):
    shutil.copytree(ROOT / "tests/formats/suite-2", tmp_path, dirs_exist_ok=True)
    results = evaluate(tmp_path)
    assert [step.choice for step in results.steps] == ["write", "read", "write", "no_tool"]
    assert (results.gates[0].verdict, results.regression.changed_answers) == ("pass", 0)
    anchor = load_anchored(tmp_path / "cassettes/baseline.json")[1]
    assert (anchor[0].id, anchor[0].choice) == ("run::notes", "read")
    before = {path: path.read_bytes() for path in tmp_path.glob("cassettes/**/*.json*")}
    assert command("prune") == (0, "nothing to drop\n")
    assert {path: path.read_bytes() for path in before} == before
    catalog = tmp_path / "cases/catalogs/tools.yaml"
    catalog.write_text(catalog.read_text().replace("Read", "Show"))
    assert 'tool read reworded: "Read" -> "Show" (4 steps)' in command("status")[1]
