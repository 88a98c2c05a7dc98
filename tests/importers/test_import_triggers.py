from pathlib import Path

import pytest

from pytest_jev.cli.import_ import import_skill_tests
from pytest_jev.settings.load import load_settings

ROWS = [
    {"query": "Plan my trip", "should_trigger": True},
    {"query": "File my costs", "should_trigger": False},
]


@pytest.fixture(autouse=True)
def skills(project):
    for folder, name in (("planner", "trips"), ("costs", "costs")):
        project.write(f"skills/{folder}/SKILL.md", f"---\nname: {name}\ndescription: Does {name}.\n---\n")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("planner/evals/set.json", ROWS),
        ("planner/set.jsonl", ROWS),
        ("planner/evals/set.csv", "id,Should Trigger,prompt\n1,TRUE,Plan my trip\n2,no,File my costs\n"),
        (
            "planner/set.yaml",
            "triggers:\n  should_trigger: [Plan my trip]\n  should_not_trigger: [File my costs]",
        ),
        ("sets/one.json", {"skill_name": "trips", "cases": ROWS}),
        ("trips-workspace/set.json", ROWS),
        ("sets/trips-triggers.json", ROWS),
        ("planner/set.csv", "prompt,expected\nPlan my trip,trigger\nFile my costs,no-trigger\n"),
        ("sets/all.json", {"trips": {"should": ["Plan my trip"], "should_not": ["File my costs"]}}),
        ("costs/all.json", {"skills": [{"name": "trips", "queries": ROWS}]}),
    ],
    ids=range(10),
)
def test_true_expects_the_skill_and_false_forbids_it(project, name, content):
    project.write(f"skills/{name}", content)
    project.run("skills")
    assert project.labels() == ["trips", "!trips"]
    assert project.paths() == [Path("cases/triggers/trips.yaml")]
    assert project.suite().routed[0].catalog.names == ("costs", "trips")


def test_results_and_a_skills_other_files_are_passed_over(project):
    project.write("skills/planner/evals/set.json", ROWS)
    project.write("skills/planner/evals/copy.json", ROWS[:1])
    project.write("skills/costs/set.json", [ROWS[1] | {"should_trigger": True}])
    project.write(
        "skills/planner/evals/run.json",
        {"results": [{"query": "Old", "should_trigger": True, "pass": False}]},
    )
    project.write("skills/planner/assets/rates.json", {"eur": 1})
    project.write("skills/costs/broken.json", '[{"query": "A", "should_trigger": true},]')
    project.run("skills", "--catalog", "skills")
    assert project.labels() == ["costs", "trips", "!trips"]
    assert project.steps()[0].group == project.steps()[2].group
    assert "run.json" in project.out and "broken.json" in project.err and "rates" not in project.err
    project.run("skills/planner/evals/run.json", status=2)
    assert "import the set itself" in project.err


def test_a_request_that_is_both_true_and_false_is_skipped(project):
    project.write("skills/planner/set.json", [*ROWS, ROWS[0] | {"should_trigger": False}])
    project.run("skills")
    assert project.labels() == ["!trips"]
    assert "both true and false" in project.out


def test_a_set_outside_any_skill_is_refused(project):
    assert "lies in no skill's folder" in project.refused("set.json", ROWS, "--catalog", "skills")


def test_a_named_set_is_tested_against_the_skills_around_it(project):
    project.imported("skills/planner/set.json", [row | {"tags": ["first"]} for row in ROWS])
    assert project.suite().routed[0].catalog.names == ("costs", "trips")
    assert project.steps()[0].tags == ("first",)


def test_a_set_beside_the_only_skill_is_that_skills(project):
    Path("skills/costs/SKILL.md").unlink()
    project.imported("evals/set.json", ROWS)
    assert project.labels() == ["trips", "!trips"]
    assert project.err == ""


def test_what_an_answer_should_do_is_no_trigger_set(project):
    rubric = {"should": ["Name a train"], "should_not": ["Name a price"]}
    project.write("skills/planner/evals.json", [{"prompt": "Plan my trip", "rubric": rubric}])
    project.write("skills/planner/triggers.json", {"yes": {"first": "Plan my trip"}})
    project.write("skills/planner/data.json", {"cities": {"Oslo": 1}})
    project.run("skills", status=2)
    assert "triggers.json" in project.err and "evals.json" in project.err and "data.json" not in project.err


def test_a_row_without_its_flag_is_reported(project):
    project.imported("skills/planner/set.json", {"queries": [*ROWS, {"query": "Hello"}]})
    assert "without `should_trigger`" in project.err


def test_a_table_of_skills_may_say_no_trigger(project):
    rows = [{"prompt": "Plan my trip", "expect": "trips"}, {"prompt": "Hello", "expect": "no-trigger"}]
    project.imported("set.json", {"tests": rows}, "--catalog", "skills")
    assert project.labels() == ["trips", "none"]


def test_init_imports_every_test_set_of_the_skills(project):
    project.write("skills/elsewhere.csv", "request,expected\nHo,costs\n")
    import_skill_tests([Path("skills")], "skills", load_settings())
    assert project.files() == {}
    project.write("skills/planner/other.csv", "request,expected\nHi,costs\n")
    project.write("skills/planner/set.json", ROWS)
    project.write("skills/costs/evals.json", [{"prompt": "Go", "expected_skill": [["a"], ["b"]]}])
    import_skill_tests([Path("skills")], "skills", load_settings())
    assert sorted(project.labels()) == ["!trips", "costs", "trips"]


def test_lists_of_prompts_are_a_trigger_set(project):
    lists = {f"should_{word}trigger_prompts": [{"prompt": f"Say {word}"}] for word in ("", "not_")}
    project.imported("set.json", {"skill": "trips", **lists})
    assert project.labels() == ["trips", "!trips"]


def test_null_in_a_skills_own_set_forbids_only_that_skill(project):
    rows = [{"prompt": "Plan", "expected_skill": "trips"}, {"prompt": "File", "expected_skill": None}]
    project.imported("skills/planner/evals/evals.json", {"evals": rows})
    assert project.labels() == ["trips", "!trips"]
    assert project.suite().routed[0].catalog["trips"].description == "Does trips."


def test_a_skills_evals_without_labels_expect_it(project):
    rows = [
        {"prompt": "Plan", "expected_output": "Itinerary"},
        {"prompt": "File", "expected_output": "The skill should not be triggered."},
    ]
    (run,) = project.imported("skills/planner/evals/evals.json", {"skill_name": "trips", "evals": rows})
    assert project.labels() == ["trips"] and run.steps[1].skip
    assert project.found("evals-as-triggers")["rows"] == "1 row"


@pytest.mark.parametrize("folder", ["skills/{}/evals", "sets/{}"])
def test_a_new_set_takes_no_other_sets_file(project, folder):
    def write_set(name, skill):
        rows = [{"id": "1", "prompt": "The same request", "expected_skill": skill}]
        project.write(f"{folder.format(name)}/evals.json", rows)

    write_set("planner", "trips")
    project.run(Path(folder).parts[0], "--catalog", "skills")
    (path,) = project.paths()
    path.write_text(path.read_text() + "  must: true\n")
    write_set("costs", "costs")
    for given in (folder.format("costs"), Path(folder).parts[0]):
        project.run(given, "--catalog", "skills")
        assert sorted((step.expect, step.must) for step in project.steps()) == [
            (("costs",), False),
            (("trips",), True),
        ]


def test_another_set_of_a_skill_goes_into_its_file(project):
    project.imported("skills/planner/set.json", ROWS[:1])
    project.write("skills/planner/a.json", [{"query": f"Plan {n}", "should_trigger": True} for n in range(5)])
    project.run("skills")
    assert [len(run.steps) for run in project.runs()] == [6]


def test_a_flag_without_its_request_refuses_the_set(project):
    assert "without a request" in project.refused(
        "skills/planner/set.json", [*ROWS, {"should_trigger": True}]
    )


def test_a_row_may_name_another_skill_as_the_right_one(project):
    flags = [(True, "costs"), (False, "costs"), (False, "none"), (False, "gone")]
    rows = [
        {"query": f"{flag} {name}", "should_trigger": flag, "expected_skill": name} for flag, name in flags
    ]
    project.write("skills/planner/set.json", rows)
    project.run("skills")
    assert project.labels() == ["costs", "costs !trips", "!trips"]
    assert "false-gone" in project.found("cases-skipped")["cases"]


def test_a_label_that_is_not_understood_refuses_the_set(project):
    rows = [ROWS[0] | {"never_route_to": "costs"}]
    assert "`never_route_to`" in project.refused("skills/planner/set.json", rows)
