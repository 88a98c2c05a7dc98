"""The verdict on written cases, against a scripted loopback chat model."""

import json
import random
import shutil
from collections import Counter

import pytest
from recording_project import PYTEST, TOOLS, number_of
from support import choice_answer
from written_suite import EDITED, Model
from written_suite import suite as suite

from pytest_jev import evaluate
from pytest_jev.gate.retry_rules import retry_case


def scripted(new, old=""):
    grades = {"h": "hit", "m": "miss", "u": "unusable"}
    sides = {True: new, False: old}
    asked = []

    def grade(question):
        asked.append(question)
        return grades.get(sides[question.is_todays][question.number : question.number + 1])

    return grade, asked


@pytest.mark.parametrize(
    ("new", "old", "holds", "answers"),
    [
        ("m" * 8, "h" * 8, True, 16),
        ("h" + "m" * 9, "h" * 9, True, 19),
        ("hh", "", False, 2),
        ("mm", "mm", False, 4),
        ("mh" * 15, "h" * 15, False, 45),
        ("uum" + "m" * 7, "u" + "h" * 8, True, 19),
        ("uuu", "", None, 3),
        ("m", "uuu", None, 4),
    ],
)
def test_the_rule_of_retries(new, old, holds, answers):
    grade, asked = scripted(new, old)
    assert (retry_case(grade, has_old_request=True).holds, len(asked)) == (holds, answers)


@pytest.mark.parametrize(("new", "holds"), [("m" * 16, True), ("m" * 15 + "h", False), ("m" * 15, None)])
def test_without_an_old_request_it_takes_sixteen_misses(new, holds):
    assert retry_case(scripted(new)[0], has_old_request=False).holds is holds


@pytest.mark.parametrize(("chance", "broken"), [(0.25, 0.000133), (0.5, 0.120163), (0.9, 0.987648)])
def test_the_exact_chance_of_being_called_broken(chance, broken):
    """Each path of rounds is played through the rule. Those with the same score are played as one."""
    paths, total = {0: ("", 1.0)}, 0.0
    while paths:
        longer = {}
        for new, weight in paths.values():
            for answer, share in (("m", chance), ("h", 1 - chance)):
                holds = retry_case(scripted(new + answer, "h" * 30)[0], has_old_request=True).holds
                total += weight * share * (holds is True)
                if holds is None:
                    score = (new + answer).count("m")
                    longer[score] = new + answer, longer.get(score, ("", 0))[1] + weight * share
        paths = longer
    assert total == pytest.approx(broken, abs=1e-6)


def test_one_broken_case_of_forty_fails_by_name_in_under_200_words(suite):
    suite.cases(40)
    assert suite.record("--routing-accept").ret == 0
    suite.edit(c3=["search"], c4=["write", "read"])
    recorded = suite.record()
    recorded.assert_outcomes(passed=38, failed=1, xfailed=1)
    assert len(suite.asked()) == 40 + 16 + 2
    replayed = suite.run("--junitxml=junit.xml")
    assert suite.asked() == [] and len(recorded.text.split()) < 200
    replayed.stdout.fnmatch_lines(
        [
            "FAIL  1 case broke",
            "broken: run::c3",
            '  request  "request 3"',
            '  before   read(path="a.txt")',
            '  now      search(path="a.txt"); missed 8 of 8 retries',
            "changed: tool search reworded*",
            "flaky*: run::c4",
            "next: *pytest -m routing --routing-accept",
            "FAILED cases/run.yaml::test_route[[]c3]*",
        ]
    )
    assert (suite.root / "junit.xml").read_text().count("<failure") == 1
    assert evaluate().gates[0].verdict == "fail"


def test_the_verdict_needs_no_other_case_and_is_the_same_in_a_worker(suite, pytester):
    suite.edit(c3=["search"])
    assert suite.record("-k", "c3").parseoutcomes()["failed"] == 1 and len(suite.asked()) == 17
    suite.record()
    pytester.runpytest_subprocess(*PYTEST, "-p", "xdist.plugin", "-n", "1").assert_outcomes(
        passed=6, failed=1, xfailed=1
    )


def test_a_case_is_retried_under_its_fixtures_rules(suite):
    rule = "import pytest\n@pytest.fixture\ndef routing_equivalence(): return [lambda a, _: a == 'write']"
    suite.write("conftest.py", rule)
    suite.edit(c1=["write"], c2=["search", "write"], c3=["search"], c7=["write"])
    suite.record().assert_outcomes(passed=7, failed=1)
    assert len(suite.asked()) == 8 + 2 + 16


def test_a_fix_makes_up_for_no_break_and_accepting_clears_it(suite):
    suite.edit(c3=["search"], c7=["read"])
    assert suite.record().ret == 1
    assert suite.run("--routing-accept").ret == suite.run().ret == 0
    assert suite.verdicts() == {"c3": "known miss"}
    assert not (suite.root / "cassettes/mock/default@again").exists()
    suite.catalog(EDITED | {"write": "Write."})
    suite.asked()
    assert suite.record().ret == 0 and len(suite.asked()) == 8


def test_a_flaky_miss_that_is_accepted_is_still_retried_after_the_next_edit(suite):
    suite.service.answer.script[3, False] = ["search"]
    assert suite.record("--routing-accept", mode="all").ret == 0
    suite.service.answer.script[3, False] = ["read"]
    suite.edit(c3=["search"])
    assert suite.record().ret == 1 and suite.verdicts()["c3"] == "broken"


def test_a_miss_that_was_accepted_without_retries_is_a_known_miss_and_never_a_pass(suite):
    suite.edit(c3=["search"])
    assert suite.record("--routing-accept").ret == 0
    suite.catalog(EDITED | {"write": "Write."})
    suite.record().assert_outcomes(passed=7, xfailed=2)
    assert suite.verdicts()["c3"] == "known miss"


def chance_of_read(project, chance):
    """Edits the catalog, and c0's answer with it."""
    answer = choice_answer("read" if chance > 0.5 else "write", {"read": chance, "write": 1 - chance})
    project.service.answer = lambda body: choice_answer("read") if number_of(body) else answer
    project.catalog(TOOLS | {"search": f"Search {chance}."})
    project.asked()


@pytest.mark.parametrize(
    ("accepted", "kind", "retries"),
    [([0.6], "near tie", 0), ([0.65], "broken", 16), ([0.9, 0.6], "broken", 16)],
)
def test_a_near_tie_is_a_small_fall_since_both_baseline_and_anchor(project, accepted, kind, retries):
    answers = {}
    for chance in [*accepted, 0.4]:
        chance_of_read(project, chance)
        answers[f"Search {chance}."] = project.service.answer
        project.service.answer = lambda body: next(answers[k] for k in answers if k in json.dumps(body))(body)
        result = project.record(*["--routing-accept"] * (chance in accepted))
    assert (evaluate().steps[0].verdict.kind, result.ret) == (kind, kind == "broken")
    assert len(project.asked()) == 4 + retries
    assert ("top1_strict" in result.text) == (kind == "near tie")


def test_a_narrow_miss_of_a_router_without_noise_is_broken(project):
    project.write("pyproject.toml", '[tool.pytest.ini_options]\n[tool.jev-routing]\nrouter = "local"\n')
    project.cases([{"id": "c0", "user": "open notes", "expect": ["read"]}])
    project.catalog({"read": "Open notes.", "write": "Open notes quickly."})
    assert project.record("--routing-accept").ret == 0
    before = evaluate().steps[0].probabilities["read"]
    project.catalog({"read": "Open notes quickly.", "write": "Open notes."})
    assert project.record().ret == 1
    step = evaluate().steps[0]
    assert step.verdict.kind == "broken" and before - step.probabilities["read"] < 0.25


def test_a_new_or_edited_case_that_misses_fails_with_no_retry_until_it_is_accepted(suite):
    suite.service.answer.script[8, False] = ["write"]
    suite.cases(suite.listed(9, c0={"expect": ["write"]}))
    suite.asked()
    assert suite.record().ret == 1 and suite.asked() == [8]
    assert suite.verdicts() == {"c0": "edited", "c7": "known miss", "c8": "new"}
    assert suite.run("--routing-accept").ret == suite.run().ret == 0


def test_a_known_miss_may_not_start_to_make_a_forbidden_call(suite):
    suite.cases(suite.listed(8, c7={"forbid": ["search"]}))
    assert suite.record("--routing-accept").ret == 0
    suite.edit()
    assert suite.record().ret == 1 and suite.verdicts() == {"c7": "broken"}


def test_after_five_broken_cases_no_more_are_retried(suite):
    suite.edit(**{f"c{n}": ["search"] for n in range(7)})
    recorded = suite.record()
    assert len(suite.asked()) == 8 + 5 * 16 and "next: fix" in recorded.text
    assert Counter(suite.verdicts().values()) == {"broken": 5, "not retried": 2, "known miss": 1}
    assert suite.record().parseoutcomes()["failed"] >= 7 and suite.asked() == []


def test_missing_or_unusable_retries_are_not_measured_and_a_recording_asks_again(suite):
    suite.edit(c3=["search", "", "", "", "search"])
    for result in (suite.record(), suite.run()):
        assert result.ret == 1 and "NOT MEASURED" in result.text and "no usable reply" in result.text
    assert suite.cli("status")[0] == 1
    assert suite.record(mode="fallbacks").ret == 1 and suite.verdicts()["c3"] == "broken"
    shutil.rmtree(suite.root / "cassettes/mock/default@again")
    suite.run().stdout.fnmatch_lines(["NOT MEASURED *", "next: commit the @again cassettes*record=stale"])


@pytest.mark.parametrize("change", [{"model": "small"}, {"prompt": "Do whatever."}])
def test_after_a_change_of_model_or_prompt_the_baselines_request_is_sent_as_it_was(suite, change):
    accepted = next(body for body in suite.service.requests if number_of(body) == 3)
    suite.edit(c3=["search"])
    suite.configure(**change)
    assert suite.record().ret == 1 and suite.verdicts()["c3"] == "broken"
    assert suite.service.requests.count(accepted) == 8


def test_the_baselines_request_never_goes_to_an_address_that_the_settings_have_left(suite):
    suite.edit(c3=["search"])
    suite.configure(url=suite.service.url.replace("127.0.0.1", "localhost"))
    assert suite.record().ret == 1 and suite.verdicts()["c3"] == "broken"
    assert {headers["host"].partition(":")[0] for headers in suite.service.headers[-24:]} == {"localhost"}
    assert len(suite.asked()) == 8 + 16


def test_a_model_that_got_worse_under_its_name_is_no_noise(suite):
    worse = Model()
    worse.script = {(3, False): ["search"], (3, True): ["search"]}
    suite.service.answer = lambda body: worse(body) | {"model": "mock-2"}
    suite.catalog(EDITED)
    assert suite.record().ret == 1 and suite.verdicts()["c3"] == "broken"


def test_recording_all_asks_the_retries_afresh(suite):
    suite.edit(c3=["search", "read", "read", "search"])
    assert suite.record().ret == 0
    assert suite.record(mode="all").ret == 1 and suite.verdicts()["c3"] == "broken"


def test_a_repeated_case_is_retried_whole(suite):
    suite.cases(suite.listed(8, c3={"repeat": 2, "need": 2}))
    assert suite.record("--routing-accept").ret == 0
    suite.edit(c3=["search", "read"] * 20)
    assert suite.record().ret == 1 and suite.verdicts()["c3"] == "broken"
    assert suite.asked().count(3) == 2 * 17


def test_a_risky_call_fails_its_case_on_one_answer(suite):
    suite.configure('risky = ["search"]')
    suite.edit(c3=["search", "read"], c7=["write"])
    assert suite.record().ret == 1 and suite.verdicts()["c3"] == "risky" and len(suite.asked()) == 8


def test_try_retries_and_compare_says_that_it_cannot(suite):
    suite.run("--routing-report=before.json")
    suite.edit(c3=["search"])
    shutil.move(suite.root / "cases/catalogs/tools.json", suite.root / "new.json")
    suite.catalog(TOOLS)
    status, said = suite.cli("try", "new.json")
    assert status == 1 and "broken: run::c3" in said and len(suite.asked()) == 8 + 16
    suite.catalog(EDITED)
    assert suite.record("--routing-report=after.json").ret == 1 and suite.asked() == []
    status, said = suite.cli("compare", "before.json", "after.json")
    assert status == 3 and "cannot be retried" in said


def test_no_edit_of_tags_skip_groups_sample_or_deadline_and_no_deletion_turns_a_break_green(suite, tmp_path):
    suite.edit(c3=["search"])
    assert suite.record().ret == 1
    cassettes, draw = suite.root / "cassettes", random.Random(0)
    kept = shutil.copytree(cassettes, tmp_path / "kept")
    step_keys = [{"tags": ["synth"]}, {"tags": ["slow"]}, {"skip": "later"}, {"group": "one"}]
    file_keys = [{"sample": True}, {"sample": False}, {"tags": ["synth"]}, {"group": "all"}]
    deletions = ["baseline.json", "mock/default/run.json", "mock/default@again/run.json"]
    # Each edit alone, and then mixtures of them.
    edits = [*(("step", each) for each in step_keys), *(("file", each) for each in file_keys)]
    edits += [*(("delete", each) for each in deletions), *(("deadline", each) for each in (0.001, 20, 1e6))]
    for chosen in [*([each] for each in edits), *(draw.sample(edits, 3) for _ in range(16))]:
        shutil.copytree(kept, cassettes, dirs_exist_ok=True)
        cases, file, deadline = suite.listed(8), {}, None
        for kind, value in chosen:
            if kind == "step":
                for case in [cases[3], *draw.sample(cases, 2)]:
                    case.update(value)
            elif kind == "file":
                file.update(value)
            elif kind == "delete":
                (cassettes / value).unlink()
            else:
                deadline = value
        suite.write("cases/run.yaml", {"catalog": "tools", **file, "cases": cases})
        suite.configure(deadline_ms=deadline)
        assert suite.run().ret == 1, chosen
        assert suite.record().ret == 1, chosen


def test_accepting_names_the_cases_that_become_known_misses(suite):
    suite.cases(3)
    suite.edit(c1=["search"])
    accepted = suite.record("--routing-accept")
    accepted.stdout.fnmatch_lines(["accepted 1 known miss, *", "      run::c1: picked search, expected read"])
    assert "known miss, which" not in suite.run("--routing-accept").stdout.str()
