import pytest
from findings import found
from scripted import Project, gate


@pytest.fixture
def project(pytester):
    return Project(pytester)


@pytest.mark.parametrize("workers", [(), ("-n", "2")], ids=["alone", "xdist"])
@pytest.mark.parametrize(("limit", "failures"), [(0.65, 0), (0.66, 1)])
def test_exit_status_last_line_and_junit_agree(project, workers, limit, failures):
    project.hits(117, of=160)
    project.settings(gate(min=limit))
    result = project.run(*workers)
    assert result.ret == failures
    result.assert_outcomes(passed=118 - failures, xfailed=43, failed=failures)
    assert (project.junit.get("tests"), project.junit.get("failures")) == ("161", str(failures))
    assert project.verdicts == {"top1": "fail" if failures else "pass"}
    assert project.results["metrics"]["top1"]["low"] == pytest.approx(0.6577, abs=1e-4)


def test_pitfall_a_rate_that_equals_its_limit_fails(project):
    project.hits(80, of=100)
    project.settings(gate(min=0.8))
    result = project.run()
    assert result.ret == 1
    result.stdout.fnmatch_lines(
        ["FAIL  top1: rate 80.0% (80/100), lower bound 71.1% < 80%*only a better router can"]
    )


def test_a_failed_gate_says_how_much_data_would_pass_it(project):
    project.hits(91, of=100)
    project.settings(gate(min=0.9))
    project.run().stdout.fnmatch_lines(["FAIL  top1: *about 3,458 steps would pass it"])


@pytest.mark.parametrize("selection", [("-k", "c0 or c1"), ("cases/other.yaml",), ("-k", "c0", "-n", "2")])
def test_pitfall_a_partial_run_never_passes_a_gate(project, selection):
    project.hits(2, of=9)
    project.cases(2, "other")
    project.settings(gate(min=0.01))
    result = project.run(*selection)
    assert (result.ret, project.verdicts, project.results["complete"]) == (0, {"top1": "skip"}, False)
    result.stdout.fnmatch_lines(["SKIP  top1: only * of its 11 steps ran*"])


def test_rerunning_the_last_failures_judges_the_whole_suite(project):
    project.cases([{"user": "r0", "expect": "read", "must": True}, {"user": "r1", "expect": "read"}])
    project.answers({"r0": "write"})
    project.settings(gate(min=0.01))
    assert project.run().ret == 1
    project.answers({})
    project.run("--lf").assert_outcomes(passed=3)


def test_a_skipped_gate_fails_in_ci_unless_that_is_meant(project, monkeypatch):
    project.hits(5, of=5)
    project.settings(gate(min=0.01))
    monkeypatch.setenv("CI", "true")
    assert (project.run("-k", "c0").ret, project.verdicts) == (1, {"top1": "fail"})
    assert (project.run("-k", "c0", "--routing-partial").ret, project.verdicts) == (0, {"top1": "skip"})


def test_a_ci_run_of_other_tests_judges_nothing(project, monkeypatch):
    project.hits(0, of=5)
    project.settings(gate(min=0.9))
    project.write("test_other.py", "def test_other(): pass")
    monkeypatch.setenv("CI", "true")
    for selection in (["test_other.py"], ["-m", "not routing"], ["-k", "test_other"]):
        project.pytester.runpytest(*selection).assert_outcomes(passed=1)


def test_a_gate_whose_steps_all_ran_is_judged_in_a_partial_run(project):
    project.cases(5, "a", agent="dev-1", tags=["billing"])
    project.cases(5, "b", agent="office")
    project.settings(gate(min=0.5, agent="dev-*") + gate(min=0.5, tag="billing") + gate(min=0.5, name="all"))
    project.run("cases/a.yaml")
    assert project.verdicts == {"top1[agent=dev-*]": "pass", "top1[tag=billing]": "pass", "all": "skip"}


def test_pitfall_missing_answers_fail_the_gate_and_are_told_once(project):
    project.cases(6, "recorded")
    project.settings(gate(min=0.01))
    project.run("--routing-router=local", "--routing-record=stale")
    project.cases([{"user": f"new {n}", "expect": "read"} for n in range(24)], "missing")
    result = project.run("--routing-router=local")
    assert (result.ret, result.parseoutcomes()["failed"], project.junit.get("failures")) == (1, 25, "25")
    result.stdout.fnmatch_lines(
        [
            "NOT MEASURED  24 of 30 steps*",
            "  never recorded (24 steps)",
            "*: pytest -m routing --routing-record=stale --routing-router local --routing-state default",
        ]
    )
    assert project.verdicts == {"top1": "fail"}
    assert result.stdout.str().count("never recorded") < 10


@pytest.mark.parametrize("keys", [{"tag": "nothing"}, {"metric": "abstain"}, {"split": "tune"}])
def test_a_gate_without_steps_fails(project, keys):
    project.hits(5, of=5)
    project.settings(gate(min=0, name="empty", **keys))
    assert (project.run().ret, project.verdicts) == (1, {"empty": "fail"})


def test_gates_fail_when_there_are_no_cases(project):
    project.settings(gate(min=0.5))
    result = project.run()
    assert result.ret == 1
    result.stdout.fnmatch_lines(["FAIL  top1: it has no steps*"])
    assert found(result.stdout.str(), "no-cases")


def test_a_suite_without_gates_fails_until_it_has_a_baseline(project):
    project.hits(2, of=2)
    settings = project.path / "pyproject.toml"
    settings.write_text(settings.read_text().replace("require_baseline = false", ""))
    result = project.run()
    assert (result.ret, project.verdicts) == (1, {"regression": "fail"})
    result.stdout.fnmatch_lines(["FAIL  *no baseline*", "next: *--routing-accept"])
    assert project.run("--routing-accept").ret == 0
    result = project.run()
    assert (result.ret, project.verdicts) == (0, {"regression": "pass"})
    assert "warning" not in result.stdout.str()


def test_a_gate_that_would_pass_only_on_the_plain_bound_fails_by_default(project):
    sizes, hits = [24, 34, 38, 38, 16, 3, 2, 2, 1, 2], [23, 28, 31, 28, 4, 1, 0, 0, 0, 2]
    project.cases(
        [
            {"user": "hit" if n < hits[group] else "miss", "expect": "read", "group": f"g{group}"}
            for group, size in enumerate(sizes)
            for n in range(size)
        ]
    )
    project.answers({"miss": "write"})
    project.settings(gate(min=0.65, interval="wilson", name="plain") + gate(min=0.65, name="default"))
    result = project.run()
    assert (result.ret, project.verdicts) == (1, {"plain": "pass", "default": "fail"})
    result.stdout.fnmatch_lines(["PASS  plain: *65.8% >= 65%", "FAIL  default: *47.3% < 65%*"])


def test_the_steps_of_one_conversation_pass_no_gate_by_default(project):
    project.cases([{"user": f"r{n}", "calls": [{"tool": "read"}]} for n in range(40)], key="steps")
    project.settings(gate(min=0.5))
    assert (project.run().ret, project.verdicts) == (1, {"top1": "fail"})
    assert "one conversation" in project.reasons["top1"]


def test_a_coverage_gate_needs_a_menu_that_restricts(project):
    project.hits(40, of=40)
    project.settings('menu = "guarded"\n' + gate("coverage", min=0.8))
    project.run().stdout.fnmatch_lines(["FAIL  coverage: *restricts only 0 of 40 steps*"])
    project.settings('menu = "top2"\n' + gate("coverage", min=0.8))
    assert project.run().ret == 0


def test_plain_values_are_gated_and_unknown_is_not_zero(project):
    project.cases(20)
    project.answers({f"r{n}": {"choice": "read", "latency_ms": 10 * (n + 1)} for n in range(20)})
    limits = gate("latency_p95_ms", max=190) + gate("latency_p95_ms", max=189) + gate("cost_per_step", max=1)
    project.settings(limits)
    project.run()
    assert list(project.verdicts.values()) == ["pass", "fail", "fail"]
    assert project.results["metrics"]["cost_per_step"]["value"] is None


def test_one_half_of_the_split_runs_alone(project):
    project.hits(3, of=4)
    assert project.run("--routing-split=tune").ret == 4
    project.write(
        "cases/split.json", {"version": 1, "tune": ["suite::c3"], "validation": ["suite::c0", "suite::c1"]}
    )
    project.settings(gate(min=0.3, split="validation", name="held-out") + gate(min=0.1))
    project.run("--routing-split=validation").assert_outcomes(passed=3, skipped=1, deselected=2)
    assert project.verdicts == {"held-out": "pass", "top1": "skip"}


def test_stopping_at_the_first_failure_leaves_no_gate_green(project):
    project.cases(5)
    project.answers({"r1": "raise"})
    project.settings(gate(min=0))
    assert (project.run("-x").ret, project.verdicts) == (1, {"top1": "fail"})
