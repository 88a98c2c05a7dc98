"""tests/formats/suite-1 is a suite as release 0.1 stored it. Never edit it to make these pass."""

import shutil
from pathlib import Path

from pytest_jev import Call, Catalog, Health, Run, Step, Tool, evaluate, load_cases, load_catalog
from pytest_jev.gate.results_file import dump_results, load_results
from pytest_jev.suite.frozen_split import dump_split, load_split

SUITE = Path(__file__).parents[1] / "formats" / "suite-1"
BASELINE = SUITE / "cassettes" / "baseline.json"


def test_a_stored_run():
    read = Call("read_file", {"path": "money.py", "start": 1}, "def total(é", True)
    assert load_cases(SUITE / "cases/run.yaml") == Run(
        agent="dev",
        catalog="dev",
        group="task-7",
        context="You maintain a billing library.",
        tags=("billing",),
        steps=(
            Step(id="s1", user="Totals are a cent short.", text="I'll read the formatter.", calls=(read,)),
            Step(
                id="2", calls=(Call("terminal", {"command": "cat tax.py"}, "No such file", False),), must=True
            ),
            Step(id="3", user="Go on", calls=(Call("terminal"),), skip="The log lost its result"),
            Step(id="4", text="Fixed."),
        ),
    )


def test_stored_cases():
    assert load_cases(SUITE / "cases/requests.yaml").steps == (
        Step(id="meeting", user="安排明天的会议", expect=("会议",), tags=("zh",), group="meetings"),
        Step(id="thanks", user="Thanks, that's all", expect=()),
        Step(id="both", user="Read it and then run it", chain=("read_file", "terminal")),
        Step(
            id="given",
            state={"goal": "café", "attempt": 2},
            tools=Catalog([Tool("brew", "Make coffee.")]),
            health={"brew": Health(True, 40, 0.9, 0.1)},
            max_latency_ms=500,
            expect=("brew",),
        ),
    )


def test_a_stored_catalog():
    parameters = {"type": "object", "properties": {"path": {"type": "string", "maxLength": 200}}}
    assert load_catalog(SUITE / "cases/catalogs/dev.yaml").tools == (
        Tool("read_file", "Read a file.", parameters, examples=("Show me money.py",), priority=0.5),
        Tool("terminal", "Run a command.", kind="mcp", server="shell"),
        Tool("会议", "安排会议", kind="skill"),
    )


def test_a_stored_split_is_written_back_unchanged():
    path = SUITE / "cases/split.json"
    assert load_split(path)["task-7"] == "tune"
    assert dump_split(load_split(path)) == path.read_text()


def test_stored_results_survive_reading_and_writing(save):
    results = load_results(BASELINE)
    assert (results.metrics["overall"].hits, results.metrics["overall"].n) == (2, 7)
    assert load_results(save("again.json", dump_results(results))) == results


def test_a_stored_baseline_still_pairs_with_every_step(tmp_path):
    results = evaluate(shutil.copytree(SUITE, tmp_path / "suite"))
    assert [(gate.name, gate.verdict) for gate in results.gates] == [("regression", "pass")]
    found = results.regression
    assert (found.paired, found.new, found.lost, found.changes) == (7, (), {}, ())
    graded = [
        [(s.id, s.fingerprint, s.split, s.rule) for s in r.steps] for r in (results, load_results(BASELINE))
    ]
    assert graded[0] == graded[1]
