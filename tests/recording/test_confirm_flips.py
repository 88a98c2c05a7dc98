"""Retrying a sample's flips, against a loopback chat model whose noise is scripted."""

import json
import shutil
from collections import Counter
from itertools import product

import pytest
from findings import found
from recording_project import PYTEST, TOOLS, Project, number_of
from scripted_chat import calling, completion, saying

from pytest_jev import evaluate

EDITED = TOOLS | {"search": "Search, and whatever else."}
EMPTY = completion(saying(""), completion_tokens=50)
FIXTURE = "import pytest\n@pytest.fixture\ndef routing_equivalence(): return [lambda a, _: a == 'write']"


class Model:
    """Picks `read`, unless `script[step, is_edited]` lists picks. The last of them stays."""

    def __init__(self):
        self.script, self.asked, self.name = {}, Counter(), "scripted"
        self.states_cost = True

    def __call__(self, body):
        key = number_of(body), "whatever" in json.dumps(body)
        picks = self.script.get(key, ["read"])
        self.asked[key] += 1
        message = calling((picks[min(self.asked[key], len(picks)) - 1], {}))
        reply = completion(message, prompt_tokens=len(json.dumps(body)) // 4) | {"model": self.name}
        return reply if self.states_cost else reply | {"usage": {}}


class Chat(Project):
    def configure(self, top="", **router):
        keys = {"kind": "chat", "key_env": None, "usd_per_million_output": 1}
        super().configure(top, **keys | router)

    def cases(self, cases):
        super().cases(cases, sample=True)

    def held(self):
        """Whether each break, and then each fix, came back on retry."""
        regression = evaluate().regression
        return [Counter(flip.held for flip in flips) for flips in (regression.broken, regression.fixed)]

    def edit(self, stolen, noisy=()):
        self.service.answer.script |= {(n, True): ["search"] for n in stolen}
        self.service.answer.script |= {(n, True): ["write", "read"] for n in noisy}
        self.catalog(EDITED)
        self.asked()

    @property
    def again(self):
        return self.root / "cassettes/mock/default@again"


@pytest.fixture
def chat(project, pytester, service, capsys):
    service.answer = Model()
    chat = Chat(pytester, service, capsys)
    chat.cases(20)
    service.answer.script = {(n, False): ["write", "read"] for n in range(16, 20)}
    assert chat.record("--routing-accept").ret == 0
    return chat


def test_breaks_that_hold_fail_among_noise_and_the_verdict_replays_until_it_is_accepted(chat):
    chat.edit(stolen=range(7), noisy=range(7, 9))
    recorded = chat.record()
    assert recorded.ret == 1
    verdict = next(line for line in recorded.text.splitlines() if line.startswith("FAIL  regression"))
    assert "7 of 9 breaks and 0 of 4 fixes came back on retry, and 7 of those went to search" in verdict
    # Four answers for each flip that held, and one for each that did not.
    assert len(chat.asked()) == 20 + 7 * 4 + 6
    assert verdict in chat.run().text and verdict in chat.record().text
    assert chat.cli("prune") == (0, "nothing to drop\n")
    assert (chat.asked(), chat.cli("status")[0]) == ([], 0)

    shutil.move(chat.again, chat.root / "kept")
    withheld = chat.run("--routing-report=report.md")
    assert (withheld.ret, chat.cli("status")[0]) == (1, 1)
    for text in (withheld.text, (chat.root / "report.md").read_text()):
        assert "not measured: 13 steps flipped" in text
        assert "--routing-record=stale" in text and "--routing-accept" not in text
    shutil.move(chat.root / "kept", chat.again)

    assert chat.run("--routing-accept").ret == 0
    assert (chat.run().ret, chat.again.exists()) == (0, False)


def test_the_budget_covers_confirming_and_a_stop_is_resumed_and_ten_that_hold_are_enough(chat):
    chat.service.answer.script |= {(n, True): ["write"] for n in range(16, 20)}
    chat.edit(stolen=range(14))
    assert chat.record("--routing-budget=0.035", "--routing-report=stopped.md").ret == 2
    assert "pytest -m routing --routing-record=stale" in (chat.root / "stopped.md").read_text()
    first = len(chat.asked())
    assert 20 < first <= 35
    assert chat.record().ret == 1 and chat.held() == [{True: 10, None: 4}, {}]
    assert first + len(chat.asked()) == 20 + 40


def test_the_steps_and_their_confirmations_are_one_recording_with_one_total(chat):
    chat.configure(model="unlisted", usd_per_million_input=None, usd_per_million_output=None)
    chat.service.answer.states_cost = False
    assert chat.record("--routing-accept", "--routing-budget=100").ret == 0
    chat.edit(stolen=[0])
    text = chat.record("--routing-budget=100").text
    notes = filter(None, (found(line, "cost-assumed") for line in text.splitlines()))
    assert text.count("in all,") == 1 and [note["count"] for note in notes] == [str(len(chat.asked()))]


def test_undoing_an_edit_asks_nothing_and_gives_the_baselines_answers_back(chat):
    accepted = chat.stored()
    for edit in ("whatever", "and whatever else"):
        chat.edit(stolen=range(7))
        chat.catalog(TOOLS | {"search": edit})
        assert chat.record().ret == 1
    chat.asked()
    chat.catalog(TOOLS)
    undone = chat.record()
    assert (undone.ret, chat.asked()) == (0, []) and "no answer has changed" in undone.text
    assert chat.stored() == accepted


def test_the_flips_are_those_under_a_fixtures_rules_and_workers_agree(chat, pytester):
    chat.write("conftest.py", FIXTURE)
    chat.edit(stolen=[0], noisy=[1, 2])
    recorded = chat.record()
    assert (recorded.ret, len(chat.asked())) == (0, 24)
    assert found(recorded.text, "few-real-breaks")["steps"] == "run::c0"
    pytester.runpytest_subprocess(*PYTEST, "-p", "xdist.plugin", "-n", "1").stdout.fnmatch_lines(
        ["PASS  regression: *1 of 1 break came back*"]
    )


@pytest.mark.parametrize("change", ["model", "address", "baseline", "off"])
def test_where_flips_cannot_be_retried_each_counts_and_a_finding_says_why(chat, change):
    chat.edit(stolen=[0])
    if change == "model":
        chat.service.answer.name, words = "other", "no longer answers"
    elif change == "address":
        chat.configure(url=chat.service.url.replace("127.0.0.1", "localhost"))
        words = "cannot be sent again"
    elif change == "baseline":
        stored = json.loads((chat.root / "cassettes/baseline.json").read_text())
        chat.write("cassettes/baseline.json", {key: stored[key] for key in stored if key != "requests"})
        words = "does not hold its requests"
    else:
        chat.configure(confirm_flips=False)
    recorded = chat.record()
    assert (recorded.ret, chat.held()) == (0, [{None: 1}, {None: 4}])
    if change != "model":
        assert len(chat.asked()) == 20
    if change != "off":
        finding = found(recorded.text, "flips-not-retried")
        assert finding["flips"].endswith("5 flips") and words in finding["why"]


def test_flips_are_retried_after_a_change_of_prompt(chat):
    chat.edit(stolen=[0])
    chat.configure(prompt="Be brief.")
    assert chat.record().ret == 0 and chat.held() == [{True: 1}, {False: 4}]


def test_empty_replies_are_no_proof_of_noise_and_are_asked_for_again(chat):
    model = chat.service.answer
    chat.edit(stolen=range(10))
    chat.service.answer = lambda body: model(body) if len(chat.service.requests) <= 20 else EMPTY
    for result in (chat.record(), chat.run()):
        assert result.ret == 1 and "NOT MEASURED" in result.text
    assert chat.held() == [{None: 10}, {None: 4}]

    chat.service.answer = model
    assert chat.record(mode="fallbacks").ret == 1 and chat.held() == [{True: 10}, {False: 4}]


@pytest.mark.parametrize("is_noisy", [True, False], ids=["every flip retried", "ten of them retried"])
def test_correcting_a_label_after_an_edit_needs_no_recording(chat, is_noisy):
    """Step 19 goes from one wrong tool to another, so a new label can make a flip of it."""
    steady = {} if is_noisy else {(n, True): ["write"] for n in range(16, 19)}
    chat.service.answer.script |= steady | {(19, True): ["search"]}
    chat.edit(*([[0], [1]] if is_noisy else [range(13)]))
    assert chat.record().ret == (0 if is_noisy else 1)
    usual = [{"id": f"c{n}", "user": f"request {n}", "expect": ["read"]} for n in range(20)]
    for number, label in product([0, 1, 2, 3, 15, 16, 19], ["write", "search"]):
        chat.cases([case | {"expect": [label]} if n == number else case for n, case in enumerate(usual)])
        results = evaluate()
        assert results.complete and not results.regression.unconfirmed, (number, label)
        assert results.gates[0].verdict == ("pass" if is_noisy else "fail")


@pytest.mark.parametrize("mend", ["record", "prune"])
def test_a_merge_conflict_among_the_retries_is_mended_at_no_cost(chat, mend):
    chat.edit(stolen=range(7))
    chat.record()
    path, held = chat.again / "run.json", chat.held()
    whole = path.read_text()
    path.write_text(f"<<<<<<< HEAD\n{whole}=======\n{whole}>>>>>>> other\n")
    chat.asked()
    chat.record() if mend == "record" else chat.cli("prune")
    assert json.loads(path.read_text())["interactions"] and (chat.held(), chat.asked()) == (held, [])
    assert chat.cli("prune")[0] == 0 and path.read_text() == whole


def test_a_repeated_step_is_not_asked_again_and_is_decisive_when_its_answers_agree(chat):
    chat.cases([{"id": f"c{n}", "user": f"request {n}", "expect": ["read"], "repeat": 3} for n in range(2)])
    assert chat.record("--routing-accept").ret == 0
    chat.edit(stolen=[0])
    chat.service.answer.script[1, True] = ["search", "search", "read"]
    chat.record()
    assert len(chat.asked()) == 6
    assert [flip["decisive"] for flip in chat.results()["regression"]["broken"]] == [True, False]


def test_the_baselines_request_is_rebuilt_with_its_neighbours_parameters_and_old_names(chat):
    schema = {"type": "object", "properties": {"z": {"type": "string"}, "a": {"type": "number"}}}
    chat.write("vendor.json", {"tools": [{"name": "fetch", "description": "Get.", "parameters": schema}]})
    chat.configure(beside=["vendor.json"], history=True)
    steps = [
        {"id": "c0", "user": "request 0", "calls": [{"tool": "write"}]},
        {"id": "c1", "expect": ["read"]},
    ]
    chat.write("cases/run.yaml", {"catalog": "tools", "steps": steps})
    assert chat.record("--routing-accept").ret == 0
    accepted = chat.service.requests[-1]
    chat.write("vendor.json", {"tools": [{"name": "fetch", "description": "Get whatever."}]})
    chat.catalog({"read": TOOLS["read"], "save": TOOLS["write"]})
    chat.configure('renames = {write = "save"}', beside=["vendor.json"], history=True)
    chat.service.answer.script[0, True] = ["fetch"]
    chat.record()
    assert [(flip.after, flip.held) for flip in evaluate().regression.broken] == [("fetch", True)]
    assert json.dumps(chat.service.requests[-1]) == json.dumps(accepted)


def test_try_confirms_and_a_recording_takes_its_answers_up(chat):
    chat.edit(stolen=range(7), noisy=range(7, 9))
    shutil.move(chat.root / "cases/catalogs/tools.json", chat.root / "new.json")
    chat.catalog(TOOLS)
    status, said = chat.cli("try", "new.json")
    assert status == 1 and "7 of 9 breaks and 0 of 4 fixes came back" in said
    assert len(chat.asked()) == 54 and not chat.again.exists()
    chat.catalog(EDITED)
    assert chat.record().ret == 1 and chat.held() == [{True: 7, False: 2}, {False: 4}]
    assert chat.asked() == []
