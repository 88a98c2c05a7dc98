import itertools
import json
import os
import re

import httpx
import pytest
from support import Service, choice_answer

from pytest_jev.cassettes.spending.ledger import Ledger
from pytest_jev.cli.main import main


@pytest.fixture
def probe(tmp_path, monkeypatch, capsys):
    """Probes a loopback router that picks by `pick(options)`. Gives the status, output and requests."""
    monkeypatch.chdir(tmp_path)

    def run(pick, *options, tools=4, steps=12, extra=""):
        def answer(body):
            picked = pick(list(body["questions"]["route"]["criteria"]))
            return choice_answer(picked, cost=0.001) if isinstance(picked, str) else picked

        cases = [{"user": f"request {n}", "expect": ["t0"]} for n in range(steps)]
        cases += [
            {"user": "a draft", "expect": ["t0"], "tags": ["synth"]},
            {"user": "skipped", "expect": ["t0"], "skip": "unclear"},
        ]
        (tmp_path / "cases/catalogs").mkdir(parents=True, exist_ok=True)
        (tmp_path / "cases/catalogs/c.json").write_text(json.dumps([{"name": f"t{n}"} for n in range(tools)]))
        (tmp_path / "cases/all.yaml").write_text(json.dumps({"catalog": "c", "cases": cases}))
        with Service(answer) as service:
            (tmp_path / "pyproject.toml").write_text(
                '[tool.jev-routing]\nrouter = "mock"\n[tool.jev-routing.routers.mock]\nkind = "decisions"\n'
                f'url = "{service.url}"\nmodel = "mock"\nusd_per_million_input = 3.0\n{extra}'
            )
            monkeypatch.setenv("MOCK_URL", service.url)
            status = main(["probe", *options])
        return status, "".join(capsys.readouterr()), service.requests

    return run


def flips(output):
    return {name: (int(k), int(n)) for name, k, n in re.findall(r"^(\w+) +(\d+)/(\d+)", output, re.MULTILINE)}


def test_a_steady_router_has_no_flips_and_an_interval(probe, tmp_path):
    status, output, requests = probe(lambda _: "t0")
    assert status == 0 and len(requests) == 48
    assert flips(output) == {"repeat": (0, 12), "reorder": (0, 12), "distractors": (0, 12)}
    assert "0.0% to 24.2%" in output and "Answered by mock-1." in output and "Spent $0.0480." in output
    assert Ledger(tmp_path / ".jev-routing").total_usd() == pytest.approx(0.048)
    assert not (tmp_path / "cassettes").exists()


def test_a_router_that_takes_the_first_option_flips_as_often_as_that_changed(probe):
    _, output, requests = probe(lambda options: options[0])
    firsts = [next(iter(request["questions"]["route"]["criteria"])) for request in requests]
    moved = sum(first in ("t1", "t2", "t3") for first in firsts)
    distracted = len(firsts) - moved - firsts.count("t0")
    assert moved and distracted
    assert flips(output) == {"repeat": (0, 12), "reorder": (moved, 12), "distractors": (distracted, 12)}
    assert f"{moved} of {moved} flips between two tools went to the one listed earlier" in output
    assert f"{distracted} of {distracted} flips went to a distractor" in output
    assert probe(lambda options: options[0])[1] == output


def test_noise_shows_on_a_plain_repeat(probe):
    picks = itertools.cycle(["t0", "no_tool", "t0", "t0"])
    _, output, _ = probe(lambda _: next(picks), "--concurrency", "1", "--steps", "5")
    assert flips(output) == {"repeat": (5, 5), "reorder": (0, 5), "distractors": (0, 5)}
    assert "t0 -> no_tool" in output


def test_the_budget_stops_it_and_whole_steps_are_reported(probe):
    status, output, requests = probe(lambda _: "t0", "--budget", "0.0105", "--concurrency", "1")
    assert status == 3 and len(requests) == 10
    assert flips(output)["reorder"] == (0, 2) and "stopped after 2 of 12 steps" in output


def test_the_budget_holds_under_concurrency(probe):
    status, _, requests = probe(lambda _: "t0", "--budget", "0.0205")
    assert status == 3 and 0 < len(requests) <= 20


def test_a_planners_fallback_does_not_hide_a_dead_account(probe):
    planner = '[tool.jev-routing.routers.plan]\nkind = "planner"\ninner = "mock"\nfallback = "local"\n'
    status, output, _ = probe(lambda _: (402, {"error": {"code": 402}}), "--router", "plan", extra=planner)
    assert status == 3 and "Add credit" in output and not flips(output)


def test_fallbacks_are_counted_apart_from_flips(probe):
    status, output, _ = probe(lambda options: "t0" if len(options) == 5 else "unknown")
    assert status == 0 and re.search(r"distractors +0/0 +- +- +- +12\n", output)
    assert probe(lambda _: "unknown")[0] == 3


def test_distractors_never_take_a_catalog_past_the_services_limit(probe):
    _, _, requests = probe(lambda _: "t0", tools=253, steps=1)
    assert max(len(request["questions"]["route"]["criteria"]) for request in requests) == 255


def test_one_tool_cannot_be_reordered_and_no_steps_cannot_be_probed(probe):
    assert flips(probe(lambda _: "t0", tools=1, steps=2)[1])["reorder"] == (0, 0)
    status, output, _ = probe(lambda _: "t0", steps=0)
    assert status == 2 and "no steps to probe" in output


def test_a_router_that_raises_is_named_with_its_step(probe):
    table = '[tool.jev-routing.routers.mine]\nkind = "python"\ncall = "operator:truediv"\n'
    status, output, _ = probe(lambda _: "t0", "--router", "mine", extra=table)
    assert status == 3 and re.search(r"on all::\d+ the router raised TypeError", output)


def with_own_client(state, catalog):
    body = {"questions": {"route": {"criteria": catalog.names}}}
    reply = httpx.post(os.environ["MOCK_URL"], json=body, trust_env=False)
    return reply.json()["answers"]["route"]["choice"]


def test_the_budget_covers_a_routers_own_client(probe):
    table = (
        f'[tool.jev-routing.routers.own]\nkind = "python"\ncall = "{__name__}:with_own_client"\nrecord = true'
    )
    status, output, requests = probe(lambda _: "t0", "--router", "own", "--budget", "0.0065", extra=table)
    assert (status, len(requests)) == (3, 6) and "could pass the budget" in output
