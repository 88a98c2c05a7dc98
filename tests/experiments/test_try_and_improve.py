"""`try` and `improve`, with `local` or with our keyword scorer behind a loopback service."""

import json
import random
import re

import pytest
from findings import found
from scripted_chat import completion, saying
from support import Service, choice_answer

from pytest_jev import load_catalog
from pytest_jev.experiments.improve.examples import quotable
from pytest_jev.providers.free import lexical

TOPICS = {
    "alpha": "refund money charge payment",
    "beta": "parcel courier delivery tracking",
    "gamma": "password login locked username",
}
VAGUE = dict.fromkeys(TOPICS, "Helps.")
FILLERS = [a + b + c for a in "bdfgk" for b in ("ara", "olo", "umu", "iki") for c in "nptvxz"]


def keywords(body):
    choice, shares = lexical.choose(body["state"], body["questions"]["route"]["criteria"], "no_tool")
    return choice_answer(choice, shares, cost=0.001)


@pytest.fixture
def shop(project, service):
    """Each request has two words of its topic, and one word of its own."""
    draw, fillers = random.Random(0), iter(FILLERS)
    cases = [
        {
            "id": f"{tool}{n}",
            "user": " ".join([*draw.sample(words.split(), 2), next(fillers)]),
            "expect": [tool],
        }
        for tool, words in TOPICS.items()
        for n in range(20)
    ]
    cases += [{"id": f"none{n}", "user": f"thanks {next(fillers)}", "expect": []} for n in range(6)]
    project.cases(cases)
    project.requests = {f"run::{case['id']}": case["user"] for case in cases}
    service.answer = keywords
    project.cli("split")
    project.validation = json.loads((project.root / "cases/split.json").read_text())["validation"]

    def start(tools):
        project.catalog(tools)
        project.record(concurrency=4)
        service.requests.clear()

    def candidate(tools):
        project.write("new.json", [{"name": name, "description": text} for name, text in tools.items()])
        return "new.json"

    project.start, project.candidate = start, candidate
    return project


def committed(project):
    paths = [path for folder in ("cases", "cassettes") for path in (project.root / folder).rglob("*.*")]
    return {path: path.read_bytes() for path in paths}


def test_a_better_candidate_is_paid_for_once_and_changes_no_committed_file(shop):
    shop.start(VAGUE)
    before = committed(shop)
    status, said = shop.cli("try", shop.candidate(TOPICS), "--report", "r.html")
    lines = said.splitlines()
    assert (status, len(shop.service.requests), committed(shop)) == (0, 66, before)
    assert "estimated cost" in lines[0] and lines[2].startswith(
        "Better: overall +90.9 points on 66 steps (95%: +"
    )
    for words in (
        "alpha gained 20 steps",
        "from no_tool to alpha: 20",
        "no tool, where none is expected: 100.0%",
        "tokens (+",
    ):
        assert words in said
    assert "Steps that were fixed (60)" in (shop.root / "r.html").read_text()
    assert "the cost is $0" in shop.cli("try", "new.json")[1]
    shop.catalog(TOPICS)
    shop.record().assert_outcomes(passed=66)
    assert len(shop.service.requests) == 66


def test_a_worse_candidate_exits_1_and_says_where_the_picks_went(shop):
    shop.start(TOPICS)
    status, said = shop.cli("try", shop.candidate(TOPICS | {"beta": "Order a pizza."}))
    assert status == 1 and "\nWorse: overall -30.3 points" in said
    assert "beta lost 20 steps, all of them to no_tool" in said


def test_a_sample_is_whole_groups_says_so_and_cannot_pass(shop):
    shop.start(TOPICS)
    same = shop.candidate(TOPICS | {"beta": TOPICS["beta"] + "."})
    status, said = shop.cli("try", same, "--steps", "10")
    assert (status, len(shop.service.requests)) == (3, 10)
    assert "sample of 10 groups: 10 of 66 steps" in said and "Can't tell" in said
    assert shop.cli("try", same, "--steps", "15")[0] == 3 and len(shop.service.requests) == 15
    assert shop.cli("try", shop.candidate(VAGUE), "--steps", "15")[0] == 1
    assert shop.cli("try", shop.candidate(TOPICS))[0] == 0


def test_try_keeps_to_the_budget_and_to_what_it_has_paid_for(shop):
    shop.start(VAGUE)
    status, said = shop.cli("try", shop.candidate(TOPICS), "--budget", "0.0105", "--concurrency", "1")
    assert (status, len(shop.service.requests)) == (3, 10) and "Raise --budget" in said
    assert shop.cli("try", "new.json")[0] == 0 and len(shop.service.requests) == 66


def test_try_needs_todays_answers_and_one_catalog(shop):
    shop.catalog(VAGUE)
    status, said = shop.cli("try", shop.candidate(TOPICS))
    assert (status, shop.service.requests) == (3, []) and "--routing-record=stale" in said
    shop.write("cases/catalogs/more.yaml", {"tools": [{"name": "a"}]})
    shop.write("cases/more.yaml", {"catalog": "more", "cases": [{"user": "Hi", "expect": []}]})
    assert "with --catalog: more, tools" in shop.cli("try", "new.json")[1]


def test_improve_confirms_examples_counts_its_looks_and_edits_nothing_shipped(shop):
    shop.start(VAGUE)
    before = committed(shop)
    status, said = shop.cli("improve", "-o", "better.yaml")
    assert (status, committed(shop)) == (0, before)
    examples = [example for tool in load_catalog(shop.root / "better.yaml") for example in tool.examples]
    assert len(examples) == 12 and all(f"  + example: {example}" in said for example in examples)
    for words in (
        "Confirmed on validation",
        "no tool lost",
        "no tool, where none is expected: ",
        "tokens (+",
        "cost a step",
    ):
        assert words in said
    assert found(said, "examples-quote-users") and not found(said, "validation-worn")
    assert found(shop.cli("improve", "-o", "better.yaml")[1], "validation-worn")["count"] == "2"
    assert shop.cli("improve", "-o", "cases/catalogs/tools.json")[0] == 2 and committed(shop) == before
    (shop.root / "better.yaml").replace(shop.root / "cases/catalogs/tools.yaml")
    (shop.root / "cases/catalogs/tools.json").unlink()
    assert found(shop.record().text, "quoted-requests")["steps"] == "12 steps"


def test_with_a_router_that_examples_make_worse_improve_exits_1(shop):
    def confused_by_examples(body):
        return choice_answer("no_tool") if "examples" in json.dumps(body["questions"]) else keywords(body)

    shop.service.answer = confused_by_examples
    shop.start(TOPICS)
    status, said = shop.cli("improve", "-o", "better.yaml")
    assert status == 1 and "Not confirmed" in said and "alpha lost" in said


@pytest.mark.parametrize("half", ["tune", "validation"])
def test_improve_confirms_no_catalog_that_breaks_a_written_case(shop, half):
    victim = next(
        key for key in shop.requests if "none" in key and (key in shop.validation) == (half != "tune")
    )

    def with_one_break(body):
        is_hit = shop.requests[victim] in json.dumps(body["state"]) and "examples" in json.dumps(
            body["questions"]
        )
        return choice_answer("alpha") if is_hit else keywords(body)

    shop.service.answer = with_one_break
    shop.start(VAGUE)
    status, said = shop.cli("improve", "-o", "better.yaml")
    assert status == 1 and "1 case broke" in said and f"broken: {victim}" in said


def test_an_edit_that_sinks_a_neighbour_is_dropped_on_tune(shop):
    def greedy_gamma(body):
        has_examples = isinstance(body["questions"]["route"]["criteria"]["gamma"], dict)
        is_betas = set(body["state"]["latest_message"].split()) & set(TOPICS["beta"].split())
        return choice_answer("gamma") if has_examples and is_betas else keywords(body)

    shop.service.answer = greedy_gamma
    shop.start(VAGUE | {"beta": TOPICS["beta"]})
    status, said = shop.cli("improve", "-o", "better.yaml")
    assert status == 0 and "the edits to gamma" in said
    assert [bool(tool.examples) for tool in load_catalog(shop.root / "better.yaml")] == [True, True, False]


def test_nothing_of_validation_reaches_a_proposal_or_the_writer(shop):
    def write(body):
        name = json.loads(body["messages"][1]["content"])["tool"]["name"]
        return completion(saying(f'```json\n{{"description": "{TOPICS[name]}"}}\n```'))

    held_out = shop.validation
    proposals = []
    with Service(write) as writer:
        table = f'[tool.jev-routing.routers.writer]\nkind = "chat"\nurl = "{writer.url}"\nmodel = "m"'
        shop.configure(tables=table)
        for _ in range(2):
            shop.start(VAGUE)
            shop.cli("improve", "-o", "better.yaml", "--chat", "writer", "--concurrency", "1")
            proposals.append((shop.root / "better.yaml").read_text())
            # The second time, every request and label of validation is another.
            cases = json.loads((shop.root / "cases/run.yaml").read_text())["cases"]
            other = {"user": "parcel refund login", "expect": ["gamma"]}
            shop.cases([case | other if f"run::{case['id']}" in held_out else case for case in cases])
            if len(proposals) == 1:
                shown = json.dumps(writer.requests)
                asked = [body["state"]["latest_message"] for body in shop.service.requests]
    assert len(held_out) == 33 and proposals[0] == proposals[1] and TOPICS["alpha"] in proposals[0]
    assert writer.requests[:3] == writer.requests[3:] and len(writer.requests) == 6
    assert not any(shop.requests[step] in shown + proposals[0] for step in held_out)
    quoted = [request for request in shop.requests.values() if request in shown]
    assert quoted and set(quoted).isdisjoint(asked)


def test_a_gain_that_noise_could_give_says_how_many_steps_would_settle_it(shop):
    hard = [shop.requests[step] for step in shop.validation if "alpha" in step][:3]

    def misses_three_without_examples(body):
        is_bare = "examples" not in json.dumps(body["questions"])
        return (
            choice_answer("beta") if is_bare and body["state"]["latest_message"] in hard else keywords(body)
        )

    shop.service.answer = misses_three_without_examples
    shop.start(TOPICS)
    status, said = shop.cli("improve", "-o", "better.yaml")
    assert status == 1 and re.search(r"\+9.1 points.*about \d+ more validation steps would settle it", said)


def test_a_catalog_in_code_gets_its_edits_by_tool_and_a_suite_without_no_tool_steps_a_warning(shop):
    shop.cases(json.loads((shop.root / "cases/run.yaml").read_text())["cases"][:60])
    shop.write("shop_agent.py", f"TOOLS = {[{'name': name, 'description': 'Helps.'} for name in TOPICS]}")
    shop.write("pyproject.toml", '[tool.jev-routing.catalogs]\ntools = "shop_agent:TOOLS"')
    status, said = shop.cli("improve", "-o", "better.json")
    assert status == 0 and "\nalpha:\n  + example: " in said and "lives in shop_agent:TOOLS" in said
    assert found(said, "no-step-without-tool")


@pytest.mark.parametrize(
    "request_",
    [
        "Cancel order 48211",
        "My user id is mia_li_3668",
        "Booking ZFA04Y please",
        "Write to ann@example.com",
        "Send it to 12 Mill Road",
        "My key is [REDACTED]",
        "word " * 60,
    ],
)
def test_a_request_with_an_id_an_address_or_a_secret_is_never_quoted(request_):
    assert quotable(request_) is None
    assert quotable("Move my flight  to Friday at 9") == "Move my flight to Friday at 9"
