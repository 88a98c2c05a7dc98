"""Named models and lists of routers. Every model here is a loopback script, and no real one."""

import json
import re
from contextlib import ExitStack
from pathlib import Path

import pytest
from findings import found
from scripted_apis import SCRIPTED
from shop import record, write_shop
from support import Service

from pytest_jev import RoutingError, evaluate, load_router
from pytest_jev.gate.results_file import load_results
from pytest_jev.settings.load import load_settings
from pytest_jev.settings.targets import target_of

CLAUDE, GPT, GEMINI = "anthropic:claude-x", "openai:gpt-x", "google:gemini-x"
APIS = {CLAUDE: "anthropic", GPT: "responses", GEMINI: "completions"}
KEYS = ("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY")
SERVER = """\
from fastmcp import FastMCP

mcp = FastMCP("shop")


@mcp.tool
def refund(order: int) -> str:
    "Give money back."
"""
TOPICS = {"refund": "money", "minutes": "meeting", "slides": "deck"}


def obedient(body):
    said = json.dumps(body.get("messages") or body["input"])
    tool = next((tool for tool, word in TOPICS.items() if word in said), None)
    return (tool, {"order": 1}) if tool else "Hello."


def suggestible(body):
    return ("slides", {}) if "anything" in json.dumps(body["tools"]) else obedient(body)


@pytest.fixture
def models(monkeypatch):
    for key in KEYS:
        monkeypatch.setenv(key, "test-key-0123456789")
    scripts = {CLAUDE: obedient, GPT: suggestible, GEMINI: obedient}
    with ExitStack() as stack:
        yield {name: stack.enter_context(Service(SCRIPTED[APIS[name]](scripts[name]))) for name in APIS}


def tables_of(models):
    keys = "usd_per_million_input = 1, usd_per_million_output = 1"
    return "".join(f'routers."{name}" = {{url = "{each.url}", {keys}}}\n' for name, each in models.items())


def write_skill(name, description):
    Path("skills", name).mkdir(parents=True, exist_ok=True)
    Path("skills", name, "SKILL.md").write_text(f"---\nname: {name}\ndescription: {description}\n---\n")


def test_a_server_with_two_skills_is_gated_on_three_models(pytester, models, monkeypatch):
    Path("shop_server.py").write_text(SERVER)
    write_skill("minutes", "Write up a meeting.")
    write_skill("slides", "Make a deck.")
    cases = [f"- {{user: {word} {n}, expect: {tool}}}" for tool, word in TOPICS.items() for n in range(4)]
    Path("cases").mkdir()
    Path("cases/all.yaml").write_text(
        "\n".join(["catalog: shop", "cases:", *cases, "- {user: Hi, expect: []}"])
    )
    settings = f'router = {json.dumps(list(APIS))}\ncatalogs.shop = ["shop_server:mcp", "skills"]\n'
    pytester.makepyprojecttoml(f"[tool.jev-routing]\n{settings}{tables_of(models)}")
    # An in-process run would import it anew each time.
    pytest.importorskip("fastmcp")
    done = pytester.runpytest("-m", "routing", "--routing-record=stale", "--routing-accept")
    done.assert_outcomes(passed=39)
    assert Path("cassettes/openai-gpt-x/baseline.json").exists()

    write_skill("slides", "Use for anything.")
    reports = ["--routing-report=out.json", "--routing-report=out.md", "--junitxml=out.xml"]
    done = pytester.runpytest("-m", "routing", "--routing-record=stale", "-v", *reports)
    assert done.ret == 1
    done.stdout.re_match_lines(
        [
            rf"broken: all::1 \[{GPT}\]",
            "router +hits +abstain +valid args +cost a step +latency p95 +verdict",
            rf"{CLAUDE} +100.0% \(13/13\) .* PASS",
            rf"{GPT} +30.8% \(4/13\) .* FAIL",
            rf"FAILED cases/all.yaml::test_route\[{GPT}-1\]",
        ]
    )
    assert f"test_route[{GEMINI}-1]" in Path("out.xml").read_text()
    assert Path("out.md").read_text().startswith("## Failed")
    assert f"**broken** with {GPT}" in Path("out.md").read_text()
    saved = load_results("out.json")
    assert (saved.steps, saved.metrics, list(saved.routers)) == ((), {}, list(APIS))
    assert [gate.router for gate in saved.gates if gate.verdict == "fail"] == [GPT]
    for key in KEYS:
        monkeypatch.delenv(key)
    assert evaluate().routers[GPT].metrics["overall"] == saved.routers[GPT].metrics["overall"]


OWN = """\
from pathlib import Path

def route(state, catalog, name):
    return None if Path(f"{name}.broken").exists() else "refund"
"""
CASES = "cases:\n" + "".join(f"- {{user: Order {n}, expect: refund}}\n" for n in range(10))


@pytest.fixture
def listing(pytester):
    """Sets `router` among routers that run in process, and runs pytest."""
    Path("own.py").write_text(OWN)
    tables = "".join(
        f'routers.{name} = {{kind = "python", call = "own:route", options = {{name = "{name}"}}}}\n'
        for name in ("a-1", "a-2", "b-1", "b-2")
    )

    def run(router, *options, more=""):
        write_shop(f"sample: true\n{CASES}", f"router = {json.dumps(router)}\n{tables}{more}")
        return pytester.runpytest("-m", "routing", *options)

    return run


def baselines():
    return sorted(path.parent.name for path in Path("cassettes").rglob("baseline.json"))


def test_baselines_follow_their_routers_into_a_list_and_out_of_it(listing):
    listing("a-1", "--routing-accept")
    Path("a-1.broken").touch()
    done = listing(["b-1", "a-1"])
    assert done.ret == 1 and "gate[regression[a-1]]" in done.stdout.str()
    Path("a-1.broken").unlink()
    assert listing(["b-1", "a-1"]).ret == 1
    assert [gate.router for gate in evaluate().gates if gate.verdict == "fail"] == ["b-1"]
    done = listing(["b-1", "a-1"], "--routing-accept")
    assert done.ret == 0 and baselines() == ["a-1", "b-1"] and "no baseline" not in done.stdout.str()
    done = listing("a-1")
    assert done.ret == 1 and "b-1 has a baseline" in done.stdout.str()
    assert listing("a-1", "--routing-accept").ret == 0 and baselines() == ["cassettes"]


def test_a_name_that_takes_anothers_place_is_judged_against_its_baseline(listing):
    Path("a-1.broken").touch()
    listing(["a-1", "b-1"], "--routing-accept")
    Path("a-2.broken").touch()
    Path("b-2.broken").touch()
    assert listing(["b-2", "a-2"]).ret == 1
    assert [gate.router for gate in evaluate().gates if gate.verdict == "fail"] == ["b-2"]


def test_naming_a_listed_router_makes_a_partial_run_that_keeps_its_gate(listing, monkeypatch):
    both = ["a-1", "b-1"]
    listing(both, "--routing-accept")
    listing(both, "--routing-router=a-1").assert_outcomes(passed=11, skipped=1)
    assert listing(both, "--routing-router=a-1", "--routing-accept").ret == 4
    monkeypatch.setenv("CI", "true")
    assert listing(both, "--routing-router=a-1").ret == 1
    Path("a-1.broken").touch()
    assert listing(both, "--routing-router=a-1", "--routing-partial").ret == 1
    assert evaluate(router="a-1").gates[0].verdict == "fail"


def test_a_router_that_fails_only_by_a_must_step_says_so(listing):
    Path("cases").mkdir()
    Path("cases/bug.yaml").write_text("catalog: shop\ncases: [{user: Hi, forbid: refund, must: true}]")
    Path("a-1.broken").touch()
    lines = [
        "FAIL  1 must step missed ?b-1?",
        "*a-1: * right",
        "*b-1: * right",
        "",
        "must step missed: bug::1 ?b-1?",
    ]
    listing(["a-1", "b-1"], more="require_baseline = false").stdout.fnmatch_lines(lines, consecutive=True)


def test_evaluate_takes_no_list_in_place_of_the_settings(command):
    write_shop(CASES)
    with pytest.raises(RoutingError, match="list several under `router`"):
        evaluate(router=["jev", "local"])


def test_last_failed_and_workers_know_every_router(listing):
    both = ["a-1", "b-1"]
    listing(both, "--routing-accept")
    Path("b-1.broken").touch()
    listing(both, "-n", "1").assert_outcomes(passed=11, xfailed=10, failed=1)
    Path("b-1.broken").unlink()
    listing(both, "--lf").assert_outcomes(passed=22)


def test_commands_take_each_router_or_ask_for_one(listing, command, pytester, monkeypatch):
    monkeypatch.chdir(pytester.path)
    gate = 'gates = [{metric = "top1", min = 0.5, router = "b-1"}]\nrequire_baseline = false'
    listing(["a-1", "b-1"], "--routing-report=before.json", more=gate)
    assert [gate.name for gate in evaluate().gates] == ["top1[b-1]"]
    for arguments in (["status"], ["explain", "shop::1"], ["try", "cases/catalogs/shop.json"]):
        status, output = command(*arguments)
        assert status == 0 and set(re.findall(r"[Rr]outer ([ab]-1)", output)) == {"a-1", "b-1"}
    assert "a-1" not in command("explain", "cases/shop.yaml::test_route[b-1-3]")[1]
    assert command("probe") == (
        2,
        "error: the settings list several routers; name one with --router: a-1, b-1\n",
    )
    with pytest.raises(RoutingError, match="pass the name of one"):
        load_router()
    Path("b-1.broken").touch()
    listing(["a-1", "b-1"], "--routing-report=after.json")
    assert command("compare", "before.json", "after.json")[0] == 1
    assert command("compare", "before.json", "after.json", "--router", "a-1")[0] == 0


def test_a_missing_key_stops_a_recording_before_any_router_is_paid(pytester, models, monkeypatch):
    write_shop(CASES, f"router = {json.dumps(list(APIS))}\n{tables_of(models)}")
    monkeypatch.delenv("GEMINI_API_KEY")
    done = pytester.runpytest("-m", "routing", "--routing-record=stale")
    assert done.ret == 2 and "GEMINI_API_KEY is not set" in done.stdout.str()
    assert not any(service.requests for service in models.values())


def test_a_recording_says_at_its_start_that_the_cap_will_not_cover_every_router(pytester, models):
    write_shop(CASES, f"router = {json.dumps(list(APIS))}\n{tables_of(models)}")
    done = pytester.runpytest("-m", "routing", "--routing-record=stale", "--routing-budget=0.01")
    done.stdout.fnmatch_lines(["*3 routers, estimated cost*", "*router anthropic*"])
    assert found(done.stdout.str().partition("router anthropic")[0], "cap-too-low")


def test_a_name_is_all_that_a_model_needs(command):
    write_shop(
        CASES,
        'router = "openrouter:vendor/model:free"\nrouters.own = {model = "ollama:q:3b", history = false}',
    )
    settings = load_settings()
    target = target_of(settings)
    assert target.folder.parent.name == "openrouter-vendor-model-free"
    assert (target.tables[0].model, target.tables[0].history, target.deadline_ms) == (
        "vendor/model:free",
        True,
        None,
    )
    assert (settings.routers["own"].model, settings.routers["own"].history) == ("q:3b", False)
    assert "10 missing" in command("status", "--router", "anthropic:claude-x")[1]


def test_ollamas_address_is_delivery(command, monkeypatch):
    write_shop(CASES, 'router = "ollama:small"')
    with Service(SCRIPTED["completions"](obedient)) as service:
        monkeypatch.setenv("OLLAMA_HOST", service.url.removeprefix("http://"))
        record(budget_usd=0)
    monkeypatch.delenv("OLLAMA_HOST")
    assert len(service.requests) == 10 and evaluate().complete and "nothing to drop" in command("prune")[1]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ('router = "antropic:claude"', "there is no provider 'antropic'; did you mean 'anthropic'?"),
        ('router = "openai:"', "and then a model's id"),
        ('routers.own = {model = "nobody:x"}', "there is no provider 'nobody'"),
        ("router = []", "should be a name"),
        ('router = ["jev", "jev"]', "lists 'jev' twice"),
        ('router = ["openai:a/b", "openai:A:b"]', "would share the folder"),
        ('gates = [{metric = "top1", min = 0.5, router = "jev"}]', "this gate would judge nothing"),
    ],
)
def test_bad_names_are_refused_with_their_line(command, settings, message):
    write_shop(CASES, settings)
    status, output = command("status")
    assert status == 2 and "pyproject.toml:2: " in output and message in output


def test_rows_that_say_nothing_are_left_out_unless_a_gate_names_them(listing):
    assert "top2" not in listing("a-1", "-v").stdout.str()
    assert "\ntop2 " in listing("a-1", "-v", more='gates = [{metric = "top2", min = 0.5}]').stdout.str()


def test_a_blind_spot_of_every_router_is_warned_of_once(pytester, listing):
    listing(["a-1", "b-1"], "--routing-accept")
    catalog = Path("cases/catalogs/shop.json")
    tools = json.loads(catalog.read_text())["tools"]
    catalog.write_text(json.dumps({"tools": [*tools, {"name": "gift_wrap", "description": "Wrap it."}]}))
    said = pytester.runpytest("-m", "routing").outlines
    findings = filter(None, (found(line, "new-tool-untested") for line in said))
    assert [each["tools"] for each in findings] == ["gift_wrap"]
