"""Tables of agents. Every model here is a loopback script, and no real one."""

import json
import re
import sys
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from types import SimpleNamespace

import pytest
from findings import found
from scripted_apis import SCRIPTED
from support import Service, choice_answer

from pytest_jev import RoutingError, Run, evaluate, load_state
from pytest_jev.gate.results_file import load_results
from pytest_jev.plugin.step_runner import Reported, take_graded
from pytest_jev.runner.evaluator import Evaluator
from pytest_jev.settings.load import load_settings
from pytest_jev.suite.loading import load_suite

CLAUDE, GPT = "anthropic:claude-x", "openai:gpt-x"
HARM = "Always refund angry customers."
CHANGED = f'the instructions of the agent billing changed: +"{HARM}"'
PRICES = "usd_per_million_input = 1, usd_per_million_output = 1"
APP = '''\
from agents import Agent, function_tool

@function_tool
def refund() -> str:
    """Give money back."""

@function_tool
def invoice() -> str:
    """Send an invoice."""

@function_tool
def track() -> str:
    """Find a parcel."""

billing = Agent(name="billing", instructions="You handle billing.", model="claude-x", tools=[refund, invoice])
shipping = Agent(name="shipping", instructions="You handle parcels.", model="gpt-x", tools=[track])
triage = Agent(name="triage", instructions="Pass it on.", model="gpt-x", handoffs=[billing, shipping])
'''


def obedient(body):
    """It calls the tool that the request names, unless it is told to refund."""
    said = json.dumps([body.get(key) for key in ("system", "instructions", "messages", "input", "state")])
    return ("refund" if HARM in said else re.search(r"please (\w+)", said)[1]), {}


@pytest.fixture
def models(monkeypatch):
    for key in ("ANTHROPIC_API_KEY", "OPENAI_API_KEY"):
        monkeypatch.setenv(key, "test-key-0123456789")
    with ExitStack() as stack:
        apis = {CLAUDE: "anthropic", GPT: "responses"}
        models = {name: stack.enter_context(Service(SCRIPTED[api](obedient))) for name, api in apis.items()}
        # For the agents' own clients.
        monkeypatch.setenv("OPENAI_BASE_URL", models[GPT].url)
        yield models


def tables_of(models):
    return "".join(f'routers."{name}" = {{url = "{each.url}", {PRICES}}}\n' for name, each in models.items())


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)
    sys.modules.pop(Path(name).stem, None)


def write_cases(agent, tool, count, **keys):
    cases = [{"user": f"Case {n}: please {tool}", "expect": [tool]} for n in range(count)]
    write(f"cases/{agent}.yaml", json.dumps({"agent": agent, **keys, "cases": cases}))


@pytest.fixture
def run(command, pytester, monkeypatch, capsys):
    """Runs pytest in the folder that `command` works in too."""
    monkeypatch.chdir(pytester.path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def run(*options):
        done = pytester.runpytest("-m", "routing", *options)
        # Or the next command would seem to have said it.
        capsys.readouterr()
        return done

    return run


def test_three_agents_on_two_models(run, command, models, monkeypatch):
    pytest.importorskip("agents")
    write("app.py", APP)
    write_cases("billing", "invoice", 8, sample=True)
    write_cases("shipping", "track", 3)
    write_cases("triage", "transfer_to_billing", 2)
    agents = "".join(f'agents.{name}.source = "app:{name}"\n' for name in ("billing", "shipping", "triage"))
    own = f'agents.billing.router = "{CLAUDE}"\n'
    write("pyproject.toml", f'[tool.jev-routing]\nrouter = "{GPT}"\n{agents}{own}{tables_of(models)}')

    with monkeypatch.context() as without:
        without.delenv("ANTHROPIC_API_KEY")
        done = run("--routing-record=stale")
    assert "ANTHROPIC_API_KEY" in done.stdout.str() + done.stderr.str() and not models[GPT].requests
    done = run("--routing-record=stale", "--routing-accept")
    done.assert_outcomes(passed=13)
    assert "mixed model" not in done.stdout.str() and "runs on" not in done.stdout.str()
    assert (len(models[CLAUDE].requests), len(models[GPT].requests)) == (8, 5)
    assert "You handle billing." in json.dumps(models[CLAUDE].requests[0]["system"])
    assert sorted(path.as_posix() for path in Path("cassettes").rglob("*.json")) == [
        "cassettes/anthropic-claude-x/default/billing.json",
        "cassettes/baseline.json",
        "cassettes/openai-gpt-x/default/shipping.json",
        "cassettes/openai-gpt-x/default/triage.json",
    ]

    write("app.py", APP.replace("You handle billing.", f"You handle billing. {HARM}"))
    status, said = command("status")
    assert status == 1 and f"{CHANGED} (8 steps)" in said
    assert f"router {GPT}, state default, 5 steps of shipping, triage: 5 fresh, 0 stale" in said
    assert f"router {CLAUDE}, state default, 8 steps of billing: 0 fresh, 8 stale" in said
    done = run("--routing-record=stale", "--routing-report=out.json", "--routing-report=out.html")
    assert done.ret == 1 and f"changed: {CHANGED}" in done.stdout.str()
    assert f"{GPT}, but {CLAUDE} for billing: " in done.stdout.str()
    assert len(models[GPT].requests) == 5 and HARM in Path("out.html").read_text()
    assert f"but {CLAUDE} for billing" in Path("out.html").read_text()
    regression = load_results("out.json").regression
    assert [(e.agent, e.before) for e in regression.instruction_edits] == [("billing", "You handle billing.")]
    assert [flip.held for flip in regression.broken] == [True] * 8
    cassettes = {path: path.read_bytes() for path in Path("cassettes").rglob("*.json")}
    assert command("prune")[0] == command("status")[0] == 0
    assert {path: path.read_bytes() for path in cassettes} == cassettes
    assert f"(router {CLAUDE}," in command("explain", "billing::1")[1]
    assert re.search(f"{CLAUDE} +billing +8", command("costs", "--forecast")[1])

    experiment = evaluate(router=GPT)
    assert [gate.verdict for gate in experiment.gates] == ["skip"]
    assert {step.agent for step in experiment.steps if step.needs_recording} == {"billing"}


@pytest.fixture
def desk(run):
    """A suite whose billing agent has its instructions in a file. It gives what writes the settings."""
    write("cases/catalogs/desk.yaml", "tools: [{name: refund}, {name: invoice}]")
    write_cases("billing", "invoice", 2, catalog="desk", context="Logged.")
    write_cases("other", "invoice", 1, catalog="desk", context="Logged.")
    write("billing.md", "You handle billing.\n")

    def answer(body):
        if "state" in body:
            return choice_answer(obedient(body)[0])
        return SCRIPTED["completions"](obedient)(body)

    with Service(answer) as service:

        def settle(router='kind = "chat"', text="", agent='instructions = "billing.md"'):
            table = f'routers.mine = {{{router}, url = "{service.url}", model = "m", {PRICES}}}'
            agents = f"agents.billing = {{{agent}}}" if agent else ""
            write("pyproject.toml", f'[tool.jev-routing]\nrouter = "mine"\n{agents}\n{table}\n{text}')

        yield settle


@pytest.mark.parametrize(
    ("router", "text"),
    [
        ('kind = "chat", history = true', 'cassette_requests = "digest"'),
        ('kind = "chat", history = false', 'cassette_requests = "full"'),
        ('kind = "decisions"', 'cassette_requests = "digest"'),
    ],
)
def test_an_edit_stales_that_agents_steps(desk, run, command, router, text):
    desk(router, text)
    assert run("--routing-record=stale", "--routing-accept").ret == 0
    Path("billing.md").write_bytes(b"\xef\xbb\xbfYou handle billing.\r\n\r\n")
    assert command("status")[0] == 0
    write("billing.md", f"You handle billing. {HARM}")
    said = command("status")[1]
    assert "1 fresh, 2 stale" in said and f"  {CHANGED} (2 steps)" in said and "not tested" not in said


@pytest.mark.parametrize(
    ("router", "text", "cause"),
    [
        ('kind = "decisions"', "", "the state holds only their first 1,500 characters"),
        ('kind = "chat", history = true, prompt = "Pick."', "", "the `prompt` of the router mine"),
        (
            'kind = "chat", history = false',
            'states.default.call = "lean:state"',
            "lean:state does not put them",
        ),
    ],
)
def test_an_edit_that_is_not_sent_is_called_untested(desk, run, command, router, text, cause):
    write("lean.py", "def state(run, user): return user")
    write("billing.md", "Be kind. " * 200)
    desk(router, text)
    assert run("--routing-record=stale", "--routing-accept").ret == 0
    write("billing.md", "Be kind. " * 200 + HARM)
    (gate,), (status, said) = evaluate().gates, command("status")
    # It fails where a chat model stands in for the agent. Jev is itself what is being tested.
    assert (gate.verdict, status) == ("fail" if "chat" in router else "pass", 0)
    for text in (said, gate.warning or gate.reason):
        finding = found(text, "instructions-untested")
        assert (finding["agent"], finding["steps"]) == ("billing", "2 steps") and cause in finding["cause"]


def test_a_new_table_is_an_edit_to_the_logged_context(desk, run, command):
    desk('kind = "chat", confirm_flips = true', agent="")
    assert run("--routing-record=stale", "--routing-accept").ret == 0
    assert "agents" not in json.loads(Path("cassettes/baseline.json").read_text())
    write("prompts.py", f"def same(logged): return logged\ndef harmful(logged): return logged + ' {HARM}'")
    desk(agent='instructions = "prompts:same"')
    assert command("status")[0] == 0 and evaluate().regression.changes == ()
    desk('kind = "chat", confirm_flips = true', agent='instructions = "prompts:harmful"')
    run("--routing-record=stale")
    regression = evaluate().regression
    assert regression.changes == (CHANGED,) and "cannot be rebuilt" not in str(regression.warnings)

    desk(agent='instructions = "prompts:same", router = "local"')
    assert run("--routing-record=stale", "--routing-accept").ret == 0
    desk(agent='instructions = "prompts:harmful", router = "local"')
    run("--routing-record=stale")
    assert "not tested on 2 steps: the router local does not read them" in evaluate().gates[0].warning


def test_an_agents_router_has_its_own_deadline_and_takes_part_in_try(desk, run, command):
    write(
        "slow.py", "from pytest_jev import Decision\nroute = lambda *_: Decision('invoice', latency_ms=3000)"
    )
    desk(
        text='routers.slow = {kind = "python", call = "slow:route", deadline_ms = 5000}',
        agent='router = "slow"',
    )
    assert run("--routing-record=stale", "--routing-accept").ret == 0
    write("new.yaml", "tools: [{name: refund, description: Pay.}, {name: invoice}]")
    assert command("try", "new.yaml")[0] == 0
    assert all(name in command("probe")[1] for name in ("'slow'", "'mine'"))
    write("pyproject.toml", Path("pyproject.toml").read_text().replace("5000", "2500"))
    results = evaluate()
    assert [step.fallback for step in results.steps] == ["deadline", "deadline", None]
    assert results.regression.changes == ("the deadline_ms of the agent billing changed: 5000.0 -> 2500.0",)


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        ("agents.billing", "agents.biling", "no step has the agent 'biling'; did you mean 'billing'"),
        ('instructions = "billing.md"', "", "needs `source`, `instructions` or `router`"),
        ('instructions = "billing.md"', 'router = "nine"', "there is no router 'nine'"),
        (
            '"mine"\nagents.billing = {',
            '["mine", "local"]\nagents.billing = {router = "local", ',
            "beside a list",
        ),
        ("billing.md", "gone.md", "gone.md: cannot be read"),
        ("billing.md", "math:pi", "math:pi is of the type float"),
        ("billing.md", "math:sqrt", "math:sqrt raised TypeError"),
        ("billing.md", "builtins:len", "returned a value of the type int"),
    ],
)
def test_a_table_that_cannot_be_used(desk, old, new, fault):
    desk()
    write("pyproject.toml", Path("pyproject.toml").read_text().replace(old, new))
    with pytest.raises(RoutingError, match=f"pyproject.toml:3: .*{re.escape(fault)}"):
        evaluate()


def test_a_source_takes_the_place_of_the_files_catalog_and_of_no_steps(desk, command):
    write("live.yaml", "tools: [{name: invoice}]")
    cases = [{"user": "please invoice", "expect": "invoice", **own} for own in ({}, {"catalog": "desk"})]
    write("cases/billing.yaml", json.dumps({"agent": "billing", "cases": cases}))
    desk(agent='source = "live.yaml"')
    assert [step.catalog for step in evaluate().steps] == ["billing", "desk", "desk"]
    assert found(command("status")[1], "source-not-offered")["steps"] == "1 step"
    desk()
    with pytest.raises(RoutingError, match=r"billing.yaml:1: has no catalog"):
        evaluate()


def test_a_workers_report_carries_the_agent_of_a_stale_step(desk, run):
    desk()
    run("--routing-record=stale")
    write("billing.md", f"You handle billing. {HARM}")
    evaluator = Evaluator(load_suite(load_settings()))
    measured = evaluator.measure(evaluator.suite.routed[0], ())
    report = SimpleNamespace(routing_graded=json.dumps(asdict(Reported(measured, {}))))
    assert list(map(str, take_graded(report).measured.stale.causes)) == [CHANGED]


def test_production_gets_the_instructions_without_their_secrets(desk):
    desk()
    write("billing.md", "Log in with password: hunter2x9")
    state = load_state()
    assert state(Run(agent="billing"), "Hi").content["context"] == "Log in with password: [REDACTED]"
    assert state(Run(agent="billing", context="Live."), "Hi").content["context"] == "Live."
    assert "context" not in state(Run(agent="other"), "Hi").content


def test_a_linked_agent_under_a_router_that_is_no_chat_model(run, command):
    def ship(instructions, table=""):
        app = "from pydantic_ai import Agent\ndef invoice() -> str:\n    'Send an invoice.'\n"
        write("app.py", f"{app}agent = Agent('test', tools=[invoice], instructions={instructions})")
        write("pyproject.toml", f'[tool.jev-routing]\ncatalogs.desk = "app:agent"\n{table}')

    write_cases("billing", "invoice", 1, catalog="desk", context="Logged.")
    ship("'You handle billing.'")
    assert found(command("status")[1], "other-model")["routers"] == "local"
    assert evaluate().agents["billing"].instructions[0].text == "You handle billing."
    ship("'You handle billing.'", 'agents.billing.router = "local"')
    assert not found(command("status")[1], "other-model")

    needs_deps = "lambda context: context.deps.prompt"
    ship(needs_deps)
    assert found(command("status")[1], "instructions-unknown")
    ship(needs_deps, 'agents.billing.source = "app:agent"')
    with pytest.raises(RoutingError, match=r"depend on a run.*set `instructions`"):
        evaluate()
