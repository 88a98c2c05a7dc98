import json

import pytest
from scripted import Project, sure

BASELINE = "cassettes/baseline.json"


@pytest.fixture
def project(pytester):
    project = Project(pytester, sample=True)
    project.cases(40)
    project.answers({f"r{n}": sure("read", 0.55) for n in range(40)})
    assert project.run("--routing-accept").ret == 0
    return project


def answer_anew(project, steps, answer):
    answers = json.loads((project.path / "answers.json").read_text())
    project.answers(answers | {f"r{n}": answer for n in range(steps)})


def narrowly_wrong():
    return {"choice": "search", "probabilities": {"search": 0.55, "read": 0.45}}


def test_flips_that_noise_explains_pass(project):
    answer_anew(project, 4, narrowly_wrong())
    assert (project.run().ret, project.verdicts) == (0, {"regression": "pass"})


def test_pitfall_losing_15_points_fails(project):
    answer_anew(project, 6, narrowly_wrong())
    result = project.run()
    assert (result.ret, project.verdicts) == (1, {"regression": "fail"})
    result.stdout.fnmatch_lines(
        ["FAIL  regression: 6 steps broke and 0 were fixed, beyond noise (p = 0.016)"]
    )


@pytest.mark.parametrize("workers", [(), ("-n", "2")], ids=["alone", "xdist"])
def test_decisive_breaks_fail_and_say_where_the_picks_went(project, workers):
    project.catalog("read", "write", "search", "fetch")
    answer_anew(project, 7, sure("fetch"))
    answer_anew(project, 1, sure("write"))
    project.run(*workers).stdout.fnmatch_lines(
        [
            "changed: tool fetch added",
            "FAIL  regression: 7 steps broke*read lost 7 of its 40 hits and gained 0*",
            "*read lost 7 steps, 6 of them to the new fetch",
        ],
        consecutive=True,
    )


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        ({"id": "other"}, "removed or renamed"),
        ({"skip": "hard"}, "skipped"),
        ({"user": "easy"}, "edited, or its id went to another step"),
    ],
)
def test_a_step_that_is_no_longer_measured_fails_until_accepted(project, edit, reason):
    first, *rest = project.cases(40)
    project.cases([first | edit, *rest])
    project.run().stdout.fnmatch_lines(["FAIL  regression: *", f"*no longer measured ({reason}): suite::c0"])
    assert project.run("--routing-accept").ret == 0
    assert (project.run().ret, project.verdicts) == (0, {"regression": "pass"})


def test_a_looser_rule_cannot_hide_a_regression(project):
    project.cases([{"user": f"s{n}", "expect": "search"} for n in range(20)], "misses")
    project.run("--routing-accept")
    answer_anew(project, 6, narrowly_wrong())
    fixture = "def routing_equivalence():\n    return [lambda chosen, call: chosen == 'read']"
    project.write("conftest.py", f"import pytest\n@pytest.fixture\n{fixture}")
    project.run().stdout.fnmatch_lines(
        ["*rules changed*", "FAIL  regression: 6 steps broke and 0 were fixed*"]
    )


def test_a_new_label_is_applied_to_both_sides(project):
    project.cases([case | {"expect": "write"} for case in project.cases(20)] + project.cases(40)[20:])
    project.run().stdout.fnmatch_lines(
        ["*labels changed on 20 steps", "PASS  regression: no answer has changed on 40 *"]
    )


def test_new_steps_and_a_new_model_are_reported(project):
    project.cases(41)
    answer_anew(project, 41, sure("read", model="mock-2"))
    project.run().stdout.fnmatch_lines(
        ["*model changed: unknown -> mock-2", "PASS  regression*", "*1 new step*"]
    )


def test_partial_runs_and_experiments_skip_the_gate(project):
    project.run("-k", "c1")
    assert project.verdicts == {"regression": "skip"}
    project.run("--routing-router=repeat-last")
    assert project.verdicts == {"regression": "skip"}


@pytest.mark.parametrize(
    ("args", "answers", "message"),
    [
        (("-k", "c1"), {}, "every step ran and was measured"),
        (("-k", "nothing"), {}, "every step ran and was measured"),
        ((), {"r0": "raise"}, "every step ran and was measured"),
        ((), {"r0": sure("read", model="m-1"), "r1": sure("read", model="m-2")}, "mixed model versions"),
    ],
)
def test_only_a_whole_run_of_one_model_is_accepted(project, args, answers, message):
    before = (project.path / BASELINE).read_text()
    project.answers(answers)
    result = project.run("--routing-accept", *args)
    assert result.ret == 1
    result.stdout.fnmatch_lines([f"FAIL  accept: not accepted: *{message}*"])
    assert (project.path / BASELINE).read_text() == before


def test_the_baseline_is_stable_and_has_one_step_a_line(project):
    before = (project.path / BASELINE).read_text()
    project.run("--routing-accept")
    assert (project.path / BASELINE).read_text() == before
    assert sum(line.startswith('  {"id": "suite::c') for line in before.splitlines()) == 40


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: "", "is empty"),
        (lambda text: text[:-200], "is not valid JSON"),
        (lambda text: f"<<<<<<< HEAD\n{text}=======\n>>>>>>> other\n", "merge conflict"),
        (lambda text: text.replace('"complete": true', '"complete": false'), "a partial run"),
        (lambda text: text.replace('"version": 3', '"version": 4'), "upgrade pytest-jev-routing"),
    ],
)
def test_a_damaged_baseline_is_never_green_and_never_accepted_over(project, damage, message):
    damaged = damage((project.path / BASELINE).read_text())
    project.write(BASELINE, damaged)
    project.hits(0, of=40)
    result = project.run()
    assert result.ret == 1 and "--routing-accept" not in result.stdout.str()
    result.stdout.fnmatch_lines([f"FAIL  regression: *baseline.json*{message}*"])
    assert (f"git checkout main -- {BASELINE}" in result.stdout.str()) == ("upgrade" not in message)
    assert project.run("--routing-accept").ret == 1
    assert (project.path / BASELINE).read_text() == damaged


def test_a_missing_baseline_fails_only_where_one_is_required(project):
    (project.path / BASELINE).unlink()
    assert (project.run().ret, project.verdicts) == (0, {})
    project.settings("require_baseline = true")
    assert (project.run().ret, project.verdicts) == (1, {"regression": "fail"})
