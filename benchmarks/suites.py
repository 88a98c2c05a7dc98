"""Made-up suites with digest cassettes. The answers are drawn at random, and are no model's."""

import json
import random
import shutil
import statistics

from pytest_jev import Call, Catalog, Run, Step, Tool
from pytest_jev.base.text import write_text
from pytest_jev.cassettes.exchange import Exchange, asked_by
from pytest_jev.cassettes.replay import Playback
from pytest_jev.cassettes.writer import CassetteWriter
from pytest_jev.catalogs.catalog_files import dump_catalog
from pytest_jev.providers.transport.messages import Reply
from pytest_jev.runner.evaluator import Evaluator
from pytest_jev.runner.record import choose_form
from pytest_jev.settings.load import settings_at
from pytest_jev.suite.case_files import dump_cases
from pytest_jev.suite.loading import load_suite

WORDS = ["order", "refund", "flight", "search", "the", "customer", "invoice", "read", "with", "status", "of"]
MISS_RATE = 0.3
SETTINGS = """
[tool.jev-routing.routers.mock]
kind = "decisions"
url = "http://127.0.0.1:9/api/alpha/decisions"
model = "mock"

[tool.jev-routing]
router = "mock"
cassette_requests = "digest"
equivalence = [{chosen = ["job_0_of_agent", "job_1_of_agent"], called = ["job_0_of_agent", "job_1_of_agent"]}]
gates = [{metric = "top1", min = 0.6}, {metric = "fallback", max = 0.02}]
"""


def words(count, draw):
    return " ".join(draw.choices(WORDS, k=count))


def write_project(folder, tools, draw, settings=SETTINGS):
    """Gives the tools' names."""
    names = [f"job_{number}_of_agent" for number in range(tools)]
    write_text(folder / "pyproject.toml", settings)
    length = 30 if tools < 100 else 21
    write_text(
        folder / "cases/catalogs/all.yaml",
        dump_catalog(Catalog([Tool(n, words(length, draw)) for n in names])),
    )
    return names


def write_suite(folder, runs, steps, tools=14, settings=SETTINGS, answer=None):
    draw = random.Random(0)
    names = write_project(folder, tools, draw, settings)

    def step(number):
        call = Call(draw.choice(names), {"query": words(5, draw)}, words(75, draw), True)
        user = None if number % 10 else words(25, draw)
        return Step(id=f"s{number}", user=user, text=words(10, draw), calls=(call,))

    for number in range(runs):
        run = Run(
            steps=tuple(map(step, range(steps))), agent="agent", catalog="all", context=words(150, draw)
        )
        write_text(folder / f"cases/run-{number}.yaml", dump_cases(run))
    record(folder, draw, answer)
    return folder


def with_three_routers(folder):
    """The suite in `folder`, with two more routers that gave the same answers."""
    table = SETTINGS[: SETTINGS.index("[tool.jev-routing]")]
    settings = SETTINGS.replace('router = "mock"', 'router = ["mock", "second", "third"]')
    for name in ("second", "third"):
        settings += table.replace("routers.mock", f"routers.{name}")
        shutil.copytree(folder / "cassettes/mock", folder / "cassettes" / name, dirs_exist_ok=True)
    write_text(folder / "pyproject.toml", settings)
    return folder


def record(folder, draw, answer=None):
    """Stores an answer for each stale step, as a recording would, and counts them."""
    settings = settings_at(folder)
    settings.work_dir.mkdir(exist_ok=True)
    evaluator, sizes = Evaluator(load_suite(settings)), []
    (asker,) = evaluator.askers.values()
    writer = CassetteWriter(asker.store, choose_form(evaluator.target))
    for case in evaluator.suite.routed:
        request = evaluator.play(case).missed
        sizes.append(request.size)
        label, names = (*case.expected, "no_tool")[0], case.catalog.names
        body = answer(label, names, draw, request) if answer else answer_to(label, names, draw)
        headers = {"content-type": "application/json", "x-generation-id": body["id"]}
        reply = Reply(200, json.dumps(body, separators=(",", ":")), round(draw.uniform(200, 400), 3), headers)
        exchange = Exchange(case.step.id, asked_by(request), reply)
        writer.note(asker.job(case), Playback(None, [exchange], requests=[request]))
    writer.save()
    print(
        f"{folder.name}: {len(sizes):,} steps, requests of {statistics.mean(sizes) / 1000:.1f} KB", flush=True
    )
    return len(sizes)


def answer_to(label, names, draw):
    """Shaped like Jev's through OpenRouter: every option to two decimals, of which three are above zero."""
    likeliest = [label, *draw.sample([name for name in names[2:] if name != label], 2)]
    if draw.random() < MISS_RATE:
        likeliest[:2] = likeliest[1::-1]
    shares = dict.fromkeys([*names, "no_tool"], 0) | dict(zip(likeliest, (0.7, 0.2, 0.1), strict=True))
    return {
        "model": "vendor/mock-1.14-20261101",
        "answers": {
            "route": {"type": "choice", "choice": likeliest[0], "probabilities": shares, "confidence": 0.68}
        },
        "usage": {"input_tokens": 1700, "output_tokens": 900, "cost": 0.0000714},
        "id": f"gen-dec-1790000000-{draw.getrandbits(80):020x}",
        "provider": "Loopback",
    }
