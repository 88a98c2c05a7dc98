from dataclasses import replace
from pathlib import Path

import pytest
from study_samples import results_of, step, unmeasured

from pytest_jev.gate.results_file import dump_results

HIT, MISS = step("read", "read"), step("read", "write")


@pytest.fixture
def compare(command):
    def run(*variants):
        names = [f"{letter}.json" for letter in "abc"[: len(variants)]]
        for name, results in zip(names, variants, strict=True):
            Path(name).write_text(dump_results(results))
        return command("compare", *names)

    return run


def test_noise_passes_and_gives_the_routers_agreement_with_itself(compare):
    status, output = compare(results_of([HIT] * 20), results_of([HIT] * 19 + [MISS]))
    assert status == 0
    assert output.startswith("PASS")
    assert "agrees with itself on 95.0% (19/20)" in output
    assert "; answered by model-1" in output
    assert "identical" not in output


def test_a_regression_leads_with_the_verdict_and_reports_a_new_model(compare):
    status, output = compare(results_of([HIT] * 20), results_of([HIT] * 12 + [MISS] * 8, models=("model-2",)))
    assert status == 1
    assert output.startswith("FAIL")
    assert "model-1 -> model-2" in output
    assert "agrees with itself" not in output


@pytest.mark.parametrize("last", [[], [replace(HIT, fingerprint="other")]])
def test_dropping_or_replacing_steps_is_a_regression(compare, last):
    assert compare(results_of([HIT] * 5), results_of([HIT] * 4 + last))[0] == 1


@pytest.mark.parametrize("swap", [1, -1])
@pytest.mark.parametrize(
    "partial",
    [
        results_of([HIT] * 4, complete=False),
        results_of([HIT] * 4 + [unmeasured("read")]),
        results_of([unmeasured("read")] * 5, complete=True),
        results_of([]),
    ],
)
def test_partial_results_never_pass(compare, partial, swap):
    status, output = compare(*[results_of([HIT] * 5), partial][::swap])
    assert status == 3
    assert output.startswith("NOT MEASURED")
    assert "pass" not in output.lower()


def test_partial_results_can_still_show_a_regression(compare):
    assert compare(results_of([HIT] * 20), results_of([MISS] * 10, complete=False))[0] == 1


def test_results_graded_under_different_rules_are_refused(compare):
    status, output = compare(
        results_of([HIT], rules={"E1": "a for b"}), results_of([HIT], rules={"E1": "a for c"})
    )
    assert status == 2
    assert "different equivalence rules (E1)" in output


def variant(state, tune, validation):
    steps = [replace(HIT if n < tune else MISS, split="tune") for n in range(4)]
    steps += [replace(HIT if n < validation else MISS, split="validation") for n in range(4)]
    return results_of(steps, state=state, rules={"E1": "a for b"})


def test_the_winner_is_chosen_on_tune_and_validation_may_disagree(compare):
    _, output = compare(variant("default", 2, 2), variant("lean", 4, 1), variant("rich", 3, 4))
    assert "Winner on tune: b.json, with 100.0% (4/4); on validation it has 25.0% (1/4)." in output
    assert "would have chosen another: c.json" in output
    assert "+ E1" in output


def test_no_winner_in_a_tie_or_without_a_split(compare):
    assert "a.json, b.json tie" in compare(variant("default", 2, 2), variant("lean", 2, 3))[1]
    output = compare(results_of([HIT]), results_of([HIT]))[1]
    assert "jev-routing split" in output
    assert "says nothing about noise" in output


def test_report_renders_saved_results_and_never_overwrites_them(command):
    Path("r.json").write_text(dump_results(results_of([HIT, MISS], complete=False)))
    for name in ("out/r.md", "out/r.HTML"):
        status, output = command("report", "r.json", "-o", name)
        assert (status, "Partial results" in output) == (0, True)
        assert "model-1" in Path(name).read_text(encoding="utf-8")
    assert command("report", "r.json", "-o", "r.json")[0] == 2
    assert command("report", "pyproject.toml", "-o", "r.md")[0] == 2
