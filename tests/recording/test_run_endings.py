"""What the end of a run says about written cases, and whether its next command works."""

import shlex
import subprocess

import pytest
from written_suite import suite as suite


def git(*arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    subprocess.run(["git", *identity, *arguments], check=True, capture_output=True)


def next_line(result):
    return next((line for line in result.outlines if line.startswith("next: ")), "")


@pytest.mark.parametrize("damage", ["conflict", "deletion", "committed deletion"])
def test_the_advised_git_command_brings_the_baseline_back_and_the_break_with_it(suite, damage):
    git("init", "-b", "master")
    git("add", "cassettes")
    git("commit", "-m", "Accept")
    git("switch", "-c", "edit")
    suite.edit(c3=["search"])
    suite.record()
    baseline = suite.root / "cassettes/baseline.json"
    if damage == "conflict":
        baseline.write_text(f"<<<<<<< HEAD\n{baseline.read_text()}=======\n>>>>>>> other\n")
    else:
        baseline.unlink()
    if damage == "committed deletion":
        git("commit", "-am", "Delete")
    result = suite.run()
    assert result.ret == 1 and "--routing-accept" not in result.text
    advice = next(line for line in result.outlines if "git checkout" in line)
    git(*shlex.split(advice.partition("with: git ")[2]))
    suite.run().stdout.fnmatch_lines(["FAIL  1 case broke"])


def test_a_pass_asks_to_accept_the_cases_that_nothing_guards_yet(suite):
    assert not next_line(suite.run())
    suite.cases(9)
    suite.edit(c7=["read"])
    result = suite.record()
    assert result.ret == 0 and "2 new or fixed cases" in next_line(result)
    assert not next_line(suite.run("--routing-accept")) and not next_line(suite.run())


def test_a_miss_that_fails_nothing_is_named_with_its_reason(suite):
    suite.cases(suite.listed(8, c2={"forbid": ["search"]}))
    assert suite.record("--routing-accept").ret == 0
    suite.service.answer.script[3, False] = ["write"]
    suite.edit(c1=["write", "read"], c2=["search", "read"], c3=["write"])
    result = suite.record()
    assert result.ret == 0
    result.stdout.fnmatch_lines(
        ["flaky*: run::c1", "made a forbidden call*: run::c2", "also missed with the baseline's*: run::c3"]
    )


def test_replies_that_stay_unusable_have_a_way_out(suite):
    suite.edit(c3=[""])
    assert "undo it, or accept" in next_line(suite.record())


def test_a_case_that_breaks_on_two_routers_is_said_once(suite):
    settings = suite.root / "pyproject.toml"
    text = settings.read_text().replace('router = "mock"', 'router = ["mock", "other"]')
    table = text[text.index("[tool.jev-routing.routers.mock]") :]
    settings.write_text(text + table.replace("mock", "other"))
    assert suite.record("--routing-accept").ret == 0
    suite.edit(c4=["search", "write"])
    result = suite.record()
    assert result.text.count("broken: run::c4") == result.text.count('"request 4"') == 1
    result.stdout.fnmatch_lines(
        ["broken: run::c4", "  request *", "  before *)", "  now * ?mock?", "  now * ?other?"],
        consecutive=True,
    )


def test_an_edited_context_and_a_new_model_are_each_named_once(suite):
    suite.cases(8, context="Be terse.")
    suite.configure(model="other")
    changes = [line for line in suite.record().outlines if line.startswith("changed: ")]
    assert sum("terse" in line for line in changes) == sum("mock -> other" in line for line in changes) == 1


def test_the_headline_says_what_failed(suite):
    suite.edit(c3=["search"], c7=["read"])
    suite.cases(suite.listed(8, c3={"skip": "later"}))
    suite.record().stdout.fnmatch_lines(
        ["FAIL  steps of the baseline were edited or removed", "FAIL  regression: 1 of *: run::c3"]
    )


def test_the_headline_counts_a_must_step_and_a_risky_call_once(suite):
    suite.configure('risky = ["search"]')
    suite.cases(suite.listed(8, c2={"must": True}))
    suite.edit(c2=["write"], c3=["search"], c7=["write"])
    suite.record().stdout.fnmatch_lines(["FAIL  1 case newly called a risky tool; 1 must step missed"])


def test_a_threshold_without_a_miss_sends_nobody_to_read_the_misses(suite):
    suite.cases(7)
    suite.configure(tables='[[tool.jev-routing.gates]]\nmetric = "top1"\nmin = 0.9')
    result = suite.run("--routing-accept")
    result.stdout.fnmatch_lines(["FAIL  1 threshold not met: top1"])
    assert not next_line(result)


def test_pytest_lists_only_a_few_of_the_cases_that_were_not_retried(suite):
    suite.cases(20)
    assert suite.record("--routing-accept").ret == 0
    suite.edit(**{f"c{n}": ["search"] for n in range(20)})
    result = suite.record()
    assert result.parseoutcomes()["failed"] >= 19
    assert sum(line.startswith("FAILED cases/") for line in result.outlines) == 5 + 3
