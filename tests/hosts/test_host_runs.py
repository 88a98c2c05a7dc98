"""One run of a host, on a fake program: what it is given, what is read of it, and how it ends."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
import yaml
from fake_hosts import call, only

from pytest_jev import Call, Catalog, State, Tool
from pytest_jev.base.errors import ServiceError
from pytest_jev.base.run import Expectation
from pytest_jev.providers.hosts import host_runs
from pytest_jev.providers.hosts.host_requests import Script, write_body, write_script
from pytest_jev.providers.hosts.host_router import HostDialogue, HostRouter, HostTable

ORDER = {"type": "object", "properties": {"order": {"type": "string"}}}
SHOP = Catalog(
    (
        Tool("find_order", "Find an order.", server="shop"),
        Tool("refund.create", "Pay an order back.", ORDER, server="shop"),
        Tool("mcp__crm__find_order", "Find a lead's order.", server="crm"),
        Tool("report", "Write the sales report.", kind="skill"),
        Tool("report-card", "Grade a pupil.", kind="skill"),
    ),
    instructions={"shop": "Orders and refunds."},
)
SMALL = Catalog(SHOP.tools[:2] + SHOP.tools[3:])


def build(host, **keys):
    table = HostTable(**{"kind": host.name, "model": "m", "command": host.command, **keys})
    return HostRouter(table.endpoint(), host.name, "m")


def ask(host, *moves, catalog=SMALL, request="Help.", **keys):
    host.play({request: moves})
    return build(host, **keys)(State(request), catalog)


def take_turns(host, script, *moves):
    host.play({"Help.": moves})
    dialogue, turns = HostDialogue(build(host), State("Help."), SMALL, script), []
    while calls := dialogue.ask().calls:
        turns.append([each.tool for each in calls])
        dialogue.tell([])
    return turns


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True).stdout.strip()
    return bool(state) and not state.startswith("Z")


def wait_until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_the_pick_is_the_first_call_of_a_catalogs_tool_and_the_host_is_stopped_there(host):
    decision = ask(host, {"shell": "ls"}, call("refund.create", order="A1"), {"hang": True})
    assert decision.calls == (Call("refund.create", {"order": "A1"}),)
    assert (decision.choice, decision.fallback) == ("refund.create", None)
    assert "1.2.3" in decision.model
    assert "own tools" in decision.notes[0]
    assert host.read("results") == []
    assert not Path(host.runs[0]["folder"]).exists()


def test_a_stopped_run_is_priced_from_its_usage(host):
    decision = ask(host, call("find_order"), usd_per_million_input=1.0, usd_per_million_output=100.0)
    assert decision.cost_usd == pytest.approx(0.001 + 0.002)


def test_a_skill_is_a_pick(host):
    assert ask(host, {"skill": "report-card"}).calls == (Call("report-card", {}),)


def test_an_answer_in_words_is_no_tool(host):
    decision = ask(host, {"print": "a wrapper's banner"}, {"print": '{"type": "news"}'}, {"say": "Hello."})
    assert (decision.choice, decision.fallback, decision.text) == (None, None, "Hello.")


def test_a_model_that_only_uses_the_hosts_own_tools_is_stopped_with_no_tool(host):
    decision = ask(host, *[{"shell": "ls"}] * 15, call("find_order"))
    assert (decision.choice, decision.fallback) == (None, None)


def test_the_host_is_offered_each_server_under_its_own_name(host):
    ask(host, catalog=SHOP)
    (run,) = host.runs
    assert {server: [tool["name"] for tool in tools] for server, tools in run["tools"].items()} == {
        "shop": ["find_order", "refund.create"],
        "crm": ["find_order"],
    }
    assert run["tools"]["shop"][1]["inputSchema"] == ORDER
    assert run["instructions"] == {"shop": "Orders and refunds.", "crm": None}


def test_a_call_is_named_as_the_catalog_names_it(host):
    assert ask(host, call("find_order"), catalog=Catalog(SHOP.tools[1:])).choice == "mcp__crm__find_order"


def test_a_skills_name_and_description_stay_text(host):
    description = 'Use: "x" # y\n---\nhooks: {a: b}\x85\u2028 é 😀'
    catalog = Catalog((Tool("../../out", description, kind="skill"),))
    assert ask(host, {"skill": "-.-..-out"}, catalog=catalog).choice == "../../out"
    _, front_matter, body = host.runs[0]["skills"]["-.-..-out"].split("---\n")
    assert yaml.safe_load(front_matter) == {"name": "-.-..-out", "description": description}
    assert body == "ok\n"


def test_names_that_a_host_cannot_tell_apart_are_refused(host):
    with pytest.raises(ServiceError, match=r"'a\.b' and 'a_b'"):
        ask(host, catalog=Catalog((Tool("a.b"), Tool("a_b"))))


def test_results_go_to_the_calls_whose_arguments_they_are_for(host):
    entries = [Expectation("refund.create", {"order": order}, result=f"paid {order}") for order in "AB"]
    script = write_script({"find_order": "B"}, [*entries, Expectation("report")], {}, goes_on=False)
    moves = [call("find_order"), call("refund.create", order="$RESULT"), call("refund.create", order="A")]
    assert take_turns(host, script, *moves, {"skill": "report"}, call("find_order")) == [
        ["find_order"],
        ["refund.create"],
        ["refund.create"],
        ["report"],
    ]
    assert host.read("results")[1:3] == [[{"order": "B"}, "paid B"], [{"order": "A"}, "paid A"]]


def test_arguments_that_choose_no_result_are_no_part_of_the_request():
    entries = [Expectation("a", {"x": 1}), Expectation("b", {"x": 1}, result="B")]
    assert write_script({}, entries, {}, goes_on=False).results == [{"tool": "b", "result": "B"}]


def test_the_calls_of_one_turn_stay_together(host):
    both = {"calls": [["find_order", {}], ["refund.create", {}]]}
    turns = take_turns(host, Script(picks=None), both, call("find_order"))
    assert turns == [["find_order", "refund.create"], ["find_order"]]


@pytest.mark.parametrize(
    ("move", "message"),
    [
        ({"error": "Not logged in · Please run /login"}, "is not logged in .* Run `c"),
        ({"error": "unexpected status 401 Unauthorized"}, "is not logged in"),
        ({"error": "You've hit your 5-hour limit · resets 6pm"}, "has reached a usage limit .*resets 6pm"),
        ({"error": "There's an issue with the selected model"}, "ended without an answer .*selected model"),
        ({"exit": "error: unknown option"}, "ended without an answer .*unknown option"),
        ({"exit": 0}, "ended without an answer"),
        ({"print": '{"type": "tool.used", "name": "mcp__shop__find_order"}'}, "unreadable event"),
        ({"print": '{"type": "assistant", "mess'}, "unreadable event"),
    ],
)
def test_a_run_that_fails_is_no_answer(host, move, message):
    with pytest.raises(ServiceError, match=message):
        ask(host, move)


def test_an_unknown_kind_of_call_is_no_answer(host):
    event = {
        "claude-code": {"type": "assistant", "message": {"model": "m", "content": [{"type": "skill_use"}]}},
        "codex": {"type": "item.completed", "item": {"id": "1", "type": "skill_use"}},
    }[host.name]
    with pytest.raises(ServiceError, match="unreadable event"):
        ask(host, {"print": json.dumps(event)})


def test_a_call_that_only_the_stub_saw_is_no_answer(host):
    with pytest.raises(ServiceError, match="called find_order, but its events do not say so"):
        take_turns(host, Script(picks=None), {"silent_call": "find_order"})


def test_a_catalog_that_the_host_did_not_load_is_no_answer(host):
    host.play({}, drops={"claude-code": "find_order", "codex": "report"}[host.name])
    with pytest.raises(ServiceError, match=r"did not load find_order|listed none of the skills"):
        build(host)(State("Help."), Catalog(SMALL.tools[:3]))


def test_a_request_that_is_too_long_is_the_steps_own_failure(host):
    decision = ask(host, {"error": "Codex ran out of room in the model's context window."})
    assert decision.fallback == "too_long"


def test_a_missing_program_is_named(host):
    with pytest.raises(ServiceError, match="cannot find the program /no/such/host"):
        ask(host, command="/no/such/host --flag")


def test_a_key_reaches_neither_an_answer_nor_an_error(host, monkeypatch):
    key = "made-up-0123456789abcdefghij"
    monkeypatch.setenv("CODEX_API_KEY", key)
    assert key not in ask(host, {"say": f"It is {key}."}).text
    with pytest.raises(ServiceError) as raised:
        ask(host, {"error": f"Bad: {key}"})
    assert key not in str(raised.value)


@only("claude-code")
def test_a_host_that_hangs_is_ended_with_its_children(host, monkeypatch):
    monkeypatch.setattr(host_runs, "STOP_S", 0.1)
    with pytest.raises(ServiceError, match="gave no answer within 2 s"):
        ask(host, {"hang": True}, timeout_s=2)
    wait_until(lambda: not any(map(is_running, (host.folder / "pids").read_text().split())))


@only("claude-code")
def test_a_host_does_not_outlive_a_recording_that_is_killed(host):
    host.play({"Help.": [{"hang": True}]})
    code = (
        "from pytest_jev import Catalog, State\n"
        "from pytest_jev.providers.hosts.host_router import HostRouter, HostTable\n"
        f"table = HostTable(kind='claude-code', model='m', command={host.command!r})\n"
        "HostRouter(table.endpoint(), 'claude-code', 'm')(State('Help.'), Catalog(()))"
    )
    with subprocess.Popen(
        [sys.executable, "-c", code], env=os.environ | {"TMPDIR": str(host.folder)}
    ) as parent:
        wait_until((host.folder / "pids").exists)
        parent.kill()
    wait_until(lambda: not any(map(is_running, (host.folder / "pids").read_text().split())))


def test_the_login_is_inherited_and_the_settings_are_not(host, monkeypatch):
    login, setting = {
        "claude-code": ("CLAUDE_CODE_OAUTH_TOKEN", "CLAUDE_CODE_SIMPLE"),
        "codex": ("CODEX_API_KEY", "CODEX_SANDBOX"),
    }[host.name]
    names = [login, setting, "GIT_DIR"]
    for name in names:
        monkeypatch.setenv(name, "set")
    host.play({}, variables=names)
    build(host)(State("Help."), SMALL)
    assert host.runs[0]["environment"] == {login: "set", setting: None, "GIT_DIR": None}


@only("codex")
def test_codex_shares_the_users_login_file_and_leaves_it_in_place(host):
    login = Path(os.environ["CODEX_HOME"], "auth.json")
    login.parent.mkdir()
    login.write_text("{}")
    ask(host)
    assert host.runs[0]["login"] == str(login.resolve())
    assert os.listdir(login.parent) == ["auth.json"]


@only("codex")
def test_a_skill_that_is_hidden_from_codex_stays_hidden(host):
    ask(host, catalog=Catalog((Tool("deploy", "Ship it.", kind="skill", hidden_from_codex=True),)))
    assert ".agents/skills/deploy/agents/openai.yaml" in host.runs[0]["files"]


@only("codex")
@pytest.mark.parametrize(
    ("command", "choice", "fallback"),
    [
        ("cat r0/report/SKILL.md", "report", None),
        ("cd .agents/skills/report-card && cat SKILL.md", "report-card", None),
        ("cat /home/.codex/skills/.system/report/SKILL.md", None, None),
        ("grep -l sales .agents/skills/*/SKILL.md", None, None),
        ("find . -name SKILL.md", None, None),
        ("cat report.txt", None, None),
        ("cat SKILL.md", None, "invalid_answer"),
    ],
)
def test_which_commands_of_codex_read_a_skill(host, command, choice, fallback):
    decision = ask(host, {"shell": command})
    assert (decision.choice, decision.fallback) == (choice, fallback)


@only("codex")
def test_codex_loads_a_skill_that_the_request_names(host):
    assert ask(host, request="Use $report.").choice == "report"


def test_a_requests_bytes_never_change():
    """Any change would make every user's recordings stale."""
    catalog = Catalog((SHOP["find_order"], SHOP["report"]))
    script = write_script({"find_order": "A"}, [], {"report": "B"}, goes_on=True)
    assert write_body("m", "Hi", "Be kind.", catalog, script) == (
        '{"model":"m","messages":[{"role":"system","content":"Be kind."},{"role":"user","content":'
        r'"{\"request\":\"Hi\",\"lookups\":{\"find_order\":\"A\"},'
        r'\"results\":[{\"tool\":\"report\",\"result\":\"B\"}],\"calls to wait for\":null}"}],'
        '"tools":[{"type":"function","function":{"name":"find_order","description":"Find an order.",'
        '"parameters":{"type":"object","properties":{}},"server":"shop"}},'
        '{"type":"function","function":{"name":"report","description":"Write the sales report.",'
        '"kind":"skill"}}]}'
    )
