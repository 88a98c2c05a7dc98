"""The gate's rules in a run, and what its verdict says that it cannot see."""

import json

import pytest
from findings import found
from scripted import Project, gate, sure

BASELINE = "cassettes/baseline.json"
LABELS = ["read"] * 40 + ["write"] * 10 + ["search"] * 10
WRITES = range(40, 50)


class Suite(Project):
    """A sample of sixty independent steps, all of which are hits in the baseline."""

    def start(self, answer=sure, wrong=(), **cases):
        self.given = {f"r{n}": answer("search" if n in wrong else label) for n, label in enumerate(LABELS)}
        self.label(**cases)
        self.answers(self.given)
        assert self.run("--routing-accept").ret == 0

    def label(self, changed=None, group=None):
        cases = [{"id": f"c{n}", "user": f"r{n}", "expect": [label]} for n, label in enumerate(LABELS)]
        for n, case in enumerate(cases):
            case |= {"group": group(n)} if group else {}
            case |= {"expect": [changed[n]]} if n in (changed or ()) else {}
        self.cases(cases)

    def answer(self, steps, answer):
        self.given |= {f"r{n}": answer for n in steps}
        self.answers(self.given)

    def reword(self, name, **fields):
        tools = [{"name": n, "description": f"To {n}"} for n in ("read", "write", "search")]
        changed = [
            tool | (fields or {"description": "New"}) if tool["name"] == name else tool for tool in tools
        ]
        self.write("cases/catalogs/tools.yaml", {"tools": changed})

    def says(self, *lines, status=0, options=()):
        result = self.run(*options)
        result.stdout.fnmatch_lines(list(lines))
        assert result.ret == status
        return result.stdout.str()

    def finds(self, code, options=()):
        """The values of a finding of a run that passes."""
        values = found(self.says("PASS  *", options=options), code)
        assert values
        return values


@pytest.fixture
def suite(pytester):
    return Suite(pytester, sample=True)


def narrowly(choice, other):
    return {"choice": choice, "probabilities": {choice: 0.55, other: 0.45}}


def test_a_pass_states_the_loss_that_it_rules_out_or_that_nothing_changed(suite):
    suite.start()
    suite.says("PASS  regression: no answer has changed on 60 compared steps")
    suite.answer([0], sure("write"))
    suite.says(
        "PASS  regression: of 60 compared steps, 1 step broke *; a loss of more than 8.9 points is ruled out"
    )
    assert suite.results["regression"]["largest_loss"] == pytest.approx(0.0886, abs=0.001)


def test_a_tool_that_slips_narrowly_on_every_step_of_one_run_fails(suite):
    suite.start(lambda label: narrowly(label, "search"), group=lambda n: "one" if n in WRITES else f"g{n}")
    suite.answer(WRITES, narrowly("read", "write"))
    suite.says("FAIL  regression: *write fell from 10 hits to 0*", status=1)


def test_a_router_without_probabilities_cannot_lose_nine_of_ten(suite):
    suite.start(str)
    suite.answer(WRITES[1:], "read")
    suite.says("FAIL  regression: *write lost 9 of its 10 hits*", status=1)


def test_small_accepted_losses_add_up_to_drift_until_that_is_accepted(suite):
    suite.start()
    suite.answer(WRITES[:2], sure("read"))
    assert (suite.run().ret, suite.run("--routing-accept").ret) == (0, 0)
    suite.answer(WRITES[:4], sure("read"))
    suite.says("FAIL  regression: drift, *write lost 4 of its 10 hits*", status=1)
    assert suite.run("--routing-accept").ret == 0
    assert json.loads((suite.path / BASELINE).read_text())["anchor"] == []
    suite.says("PASS  regression: no answer has changed*")


@pytest.mark.parametrize("upkeep", ["delete a step", "rename the file"])
def test_upkeep_erases_no_drift(suite, upkeep):
    suite.start()
    suite.answer(WRITES[:2], sure("read"))
    suite.run("--routing-accept")
    path = suite.path / "cases/suite.yaml"
    if upkeep == "delete a step":
        suite.cases(json.loads(path.read_text())["cases"][1:])
    else:
        path.rename(path.with_name("other.yaml"))
    assert suite.run("--routing-accept").ret == 0
    suite.answer(WRITES[:4], sure("read"))
    suite.says("FAIL  regression: drift, *", status=1)


def test_one_new_wrong_pick_of_a_risky_tool_fails(suite):
    suite.start(wrong=[1])
    suite.settings('risky = ["sea*"]')
    suite.says("PASS  regression*")
    suite.answer([0], sure("search"))
    suite.says("FAIL  regression: the risky tool search is now wrongly picked on 1 step: suite::c0", status=1)


def test_a_risky_pattern_that_matches_no_tool_is_a_fault_of_the_settings(suite):
    suite.start()
    suite.settings('risky = ["sea*", "delete_*"]')
    result = suite.run()
    assert result.ret == 4 and "no tool matches 'delete_*'" in result.stderr.str()


def test_a_wrong_pick_of_a_risky_tool_needs_no_earlier_answer_to_fail(suite):
    suite.cases(3)
    suite.settings('risky = ["search"]')
    assert suite.run("--routing-accept").ret == 0
    suite.cases(4)
    suite.answers({"r3": "search"})
    suite.says("FAIL  *the risky tool search is wrongly picked on 1 new step: suite::c3", status=1)


def test_max_loss_fails_what_cannot_be_ruled_out_once_a_pick_differs(suite):
    suite.start()
    suite.settings("max_loss = 0.05")
    assert suite.run().ret == 0
    suite.answer([0], sure("write"))
    suite.says("FAIL  regression: a loss of 8.9 points is not ruled out, and max_loss is 0.05", status=1)
    suite.settings("max_loss = 0.1")
    assert suite.run().ret == 0


def test_one_group_rules_out_no_loss(suite):
    suite.start(group=lambda n: "all")
    suite.answer([0], sure("write"))
    said = suite.says("PASS  *no loss is ruled out")
    assert "1 conversation" in found(said, "too-little-data")["gaps"]
    suite.settings("max_loss = 0.9")
    suite.says("FAIL  regression: max_loss is 0.9, but one group gives no interval*", status=1)
    assert suite.results["regression"]["largest_loss"] is None


def test_a_pass_in_which_an_edited_tool_lost_steps_warns(suite):
    suite.start()
    suite.reword("write")
    suite.answer(WRITES[:2], sure("read"))
    assert "write lost 2 of its 10 hits" in suite.finds("too-little-data")["gaps"]


def test_a_doubtful_pass_gives_its_bound_and_no_warning(suite):
    suite.start()
    suite.answer([0, 1, 40, 41], sure("search"))
    suite.answer([50], sure("read"))
    assert "warning:" not in suite.says(
        "PASS  regression: *5 steps broke*a loss of more than 18.* is ruled out"
    )
    assert suite.results["regression"]["p_value"] == pytest.approx(1 / 32)


def test_an_edit_to_a_tool_with_few_hits_cannot_be_judged(suite):
    suite.start(wrong=WRITES[:6])
    suite.reword("write")
    assert "write had only 4 hits" in suite.finds("too-little-data")["gaps"]


@pytest.mark.parametrize("sample", [True, False])
def test_too_little_data_is_said_in_one_line_and_only_of_a_sample(pytester, sample):
    suite = Suite(pytester, sample)
    suite.start(wrong=WRITES[:6], group=lambda n: "all")
    suite.reword("write")
    said = suite.says("PASS  *")
    assert (said.count("warning:"), bool(found(said, "too-little-data"))) == (sample, sample)


def test_local_says_that_it_is_a_stand_in_and_is_sent_no_parameters(suite):
    suite.write("pyproject.toml", "[tool.jev-routing]\n")
    suite.cases([{"user": f"{name} {n}", "expect": [name]} for n, name in enumerate(LABELS)])
    assert suite.run("--routing-record=stale", "--routing-accept").ret == 0
    suite.reword("write", parameters={"properties": {"path": {"description": "Where"}}})
    assert "not tested" not in suite.says("changed: *write*", "PASS  regression: no answer has changed*")
    suite.reword("write", description="Order a pizza.")
    assert suite.finds("stand-in-answered", ["--routing-record=stale"])["router"] == "local"


def test_relabelling_a_harmful_edit_is_counted_in_a_warning(suite):
    suite.start()
    suite.answer(WRITES, sure("read"))
    suite.label(dict.fromkeys(WRITES, "read"))
    assert suite.finds("hits-by-new-labels")["steps"] == "10 steps"


def test_a_gain_comes_before_its_losers_and_compare_names_no_winner_that_regressed(suite, capsys):
    from pytest_jev.cli.main import main

    suite.start(wrong=range(30))
    assert main(["split"]) == 0
    suite.run("--routing-report=a.json")
    suite.answer(range(30), sure("read"))
    suite.answer(WRITES, sure("read"))
    lines = [
        "FAIL  regression: overall it gained 33.3 points*but write*",
        "*read gained 30*",
        "*write lost 10*",
    ]
    suite.says(*lines, status=1, options=["--routing-report=b.json"])
    capsys.readouterr()
    assert main(["compare", "a.json", "b.json"]) == 1
    said = capsys.readouterr().out
    assert "gained 33.3 points" in said.partition("\n")[0] and "Winner" not in said


def test_compare_takes_risky_and_max_loss_from_the_settings(suite):
    from pytest_jev.cli.main import main

    suite.start()
    suite.answer([0], sure("search"))
    suite.run()
    for setting, status in (("", 0), ('risky = ["search"]', 1), ("max_loss = 0.05", 1)):
        suite.settings(setting)
        assert main(["compare", BASELINE, "out.json"]) == status


def test_late_answers_are_named_with_the_deadline(suite):
    suite.cases(20)
    suite.answers({f"r{n}": sure("read", latency_ms=2200) for n in range(20)})
    suite.settings(gate(min=0.5))
    said = suite.says(
        "FAIL  top1: *20 of 20 answers were late, taking about 2,200 ms*deadline_ms = 2000*", status=1
    )
    assert "only a better router" not in said
    suite.says("FAIL  accept: *20 of 20 steps fell back*deadline_ms*", status=1, options=["--routing-accept"])


def test_a_gate_can_be_about_some_tools(suite):
    suite.start(wrong=WRITES[:5])
    suite.settings(gate(tool="wri*", min=0.6) + gate(tool="read", min=0.6))
    suite.says("FAIL  top1[[]tool=wri*(5/10)*", "PASS  top1[[]tool=read*", status=1)


def test_accepting_prints_the_loss_and_the_gates_that_still_fail(suite):
    suite.start(wrong=[0])
    suite.answer([0], sure("read"))
    suite.answer(WRITES, sure("read"))
    suite.settings(gate(min=0.9))
    said = suite.says(
        "FAIL  top1: *",
        "next: accepting cannot pass a threshold*",
        "accepted as the baseline*",
        "since the last baseline, 10 steps broke and 1 was fixed",
        "*accepted over a regression: *",
        "*write lost 10 steps, all of them to read",
        "*read gained 1 step",
        status=1,
        options=["--routing-accept"],
    )
    assert "warning:" not in said
    suite.settings()
    assert suite.run().ret == 0


def test_a_must_step_that_misses_turns_every_report_red(suite):
    suite.cases(
        [{"user": f"r{n}", "expect": ["write" if n == 0 else "read"], "must": True} for n in range(9)]
    )
    suite.settings(gate(min=0.1))
    assert suite.run("--routing-report=r.md", "--routing-report=r.html").ret == 1
    for name in ("r.md", "r.html"):
        text = (suite.path / name).read_text()
        assert "1 step missed that must always be right" in text and "Passed" not in text


def test_a_quoted_step_earns_a_warning_and_its_fix_does_not_count(suite):
    suite.start(wrong=[40])
    suite.reword("write", examples=["R40!"])
    suite.answer([40], sure("write"))
    said = suite.says("*0 were fixed*")
    assert found(said, "quoted-requests")["steps"] == "1 step" and said.count("quotes") == 1


@pytest.mark.parametrize(
    ("call", "is_suspect"),
    [
        ({"result": "Error: no such flight"}, True),
        ({"result": '{"error": "denied"}'}, True),
        ({"result": "Error: no such flight", "ok": True}, False),
        ({"result": '{"error": null, "seats": 2}'}, False),
        ({"result": "Errors: 0"}, False),
    ],
)
def test_a_result_that_reads_as_an_error_is_suspect_where_the_log_gave_no_flag(suite, call, is_suspect):
    suite.cases([{"user": "r0", "calls": [{"tool": "read", **call}]}], key="steps")
    suite.run()
    assert suite.results["steps"][0].get("suspect", False) == is_suspect


@pytest.mark.parametrize(
    ("limits", "verdict"),
    [
        ({"metric": "cost_per_step", "min": 0.5}, "pass"),
        ({"metric": "cost_per_step", "max": 0.5}, "pass"),
        ({"metric": "cost_per_step", "min": 0.5000001}, "fail"),
        ({"metric": "cost_per_step", "max": 0.4999999}, "fail"),
        # No step of 20 fell back: the lower bound is 0, and the upper one 0.16.
        ({"metric": "fallback", "max": 0.1}, "fail"),
        ({"metric": "fallback", "max": 0.2}, "pass"),
        ({"metric": "fallback", "min": 0}, "pass"),
        ({"metric": "top1", "min": 0.9}, "fail"),
    ],
)
def test_a_limit_is_met_by_equality_and_judged_on_the_far_bound(suite, limits, verdict):
    suite.cases(20)
    suite.answers({f"r{n}": sure("read", cost_usd=0.5) for n in range(20)})
    suite.settings(gate(name="g", **limits))
    suite.run()
    assert suite.verdicts == {"g": verdict}


def test_an_answer_without_a_price_is_not_free_to_a_gate(suite):
    suite.cases(20)
    suite.answers({"r0": sure("read", cost_usd=0)})
    suite.settings(gate("cost_per_step", max=1))
    suite.says("FAIL  cost_per_step: cost_per_step is unknown for 19 of its 20 steps", status=1)
