from pathlib import Path

import pytest

from pytest_jev.base.errors import SettingsError
from pytest_jev.settings.load import load_settings

HEAD = "[tool.jev-routing]\n"
GATE = "[[tool.jev-routing.gates]]\n"
RULE = '[[tool.jev-routing.equivalence]]\nchosen = ["a"]\ncalled = ["b"]\n'
JEV = "[tool.jev-routing.routers.jev]\n"
CLEAN = f'{HEAD}router = "jev"\n{GATE}metric = "top1"\nmin = 0.5\n'


def problems_in(save, text):
    path = save("pyproject.toml", text).absolute()
    with pytest.raises(SettingsError) as caught:
        load_settings()
    return str(caught.value).replace(f"{path}:", "").splitlines()


@pytest.mark.parametrize("text", [None, "", '[project]\nname = "jev-routing"\n', HEAD])
def test_the_defaults(save, text):
    if text is not None:
        save("pyproject.toml", text)
    found = load_settings()
    assert (found.router, found.state, found.menu, found.deadline_ms) == (
        ["local"],
        "default",
        "guarded",
        2000,
    )
    assert (found.min_tools, found.require_baseline, found.total_budget_usd) == (1, True, None)
    assert found.cassette_requests == "digest"
    assert (found.cases_dir, found.cassettes_dir) == (Path.cwd() / "cases", Path.cwd() / "cassettes")
    assert found.gates == found.rules == ()


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(" = ", "\t=\t").replace('"', "'").replace("\n", "  # note\n\n"),
        '[tool."jev-routing"]\nrouter = "jev"\ngates = [{metric = "top1", min = 0.5}]',
    ],
)
def test_settings_as_people_save_them(save, text):
    save("pyproject.toml", CLEAN)
    clean = load_settings()
    save("pyproject.toml", text)
    assert load_settings(save("src/deep/a.py", "").parent) == clean
    assert (clean.router, clean.gates[0].min) == (["jev"], 0.5)


def test_a_table_overrides_single_keys_of_a_built_in_router(save):
    save("pyproject.toml", JEV + 'model = "pinned"')
    table = load_settings().routers["jev"]
    assert (table.model, table.key_env) == ("pinned", "OPENROUTER_API_KEY")


def test_gates_and_rules_get_distinct_names(save):
    gate = GATE + 'metric = "top1"\nmin = 0.5\n'
    save(
        "pyproject.toml", gate * 2 + gate + 'agent = "dev-*"\ntag = "a"\n' + gate + 'name = "n"\n' + RULE * 2
    )
    found = load_settings()
    assert [gate.name for gate in found.gates] == ["top1", "top1-2", "top1[agent=dev-*,tag=a]", "n"]
    assert [rule.name for rule in found.rules] == ["rule-1", "rule-2"]


REFUSED = [
    (HEAD + "deadline-ms = 5", 2, "did you mean 'deadline_ms'?"),
    (HEAD + 'deadline_ms = "2s"', 2, "should be a number, without quotes"),
    (HEAD + "deadline_ms = nan", 2, "finite number"),
    (HEAD + "deadline_ms = 0", 2, "greater than 0"),
    (HEAD + "total_budget_usd = inf", 2, "finite number"),
    (HEAD + "min_tools = true", 2, "whole number"),
    (HEAD + 'require_baseline = "false"', 2, "true or false, without quotes"),
    (HEAD + "require_baseline = True", 2, "in lower case"),
    (HEAD + 'menu = "Guarded"', 2, "'guarded'"),
    (HEAD + 'router = "Jev"', 2, "did you mean 'jev'?"),
    (HEAD + 'state = "lean"', 2, "add [tool.jev-routing.states.lean]"),
    (HEAD + 'cases = "."', 2, "a folder of its own"),
    (HEAD + 'cases = "evals\\routing"', 2, "write / in place of a backslash"),
    (HEAD + "router = “jev”", 2, "curly quotes"),
    (HEAD + 'router =\xa0"jev"', 2, "no-break spaces"),
    (CLEAN.replace("\n", "\r"), 1, "LF or CRLF"),
    (f"```toml\n{CLEAN}```", 1, "Markdown fence"),
    (CLEAN[:30], None, "not valid TOML"),
    (HEAD + '<<<<<<< HEAD\nrouter = "a"\n=======\n>>>>>>> b\n', 2, "merge conflict"),
    ("\n[tool.jev_routing]\n", 2, "name it [tool.jev-routing]"),
    ('[tool.jev-routing.gates]\nmetric = "top1"', 1, "double brackets"),
    (GATE + 'metric = "top_1"\nmin = 0.5', 2, "did you mean 'top1'?"),
    (GATE + 'metric = "top1"', 1, "needs `min` or `max`"),
    (CLEAN + GATE + 'metric = "top1"\nmin = 65', 6, "write 0.65 for 65%"),
    (GATE + 'metric = "top1"\nmin = 0.6\nmax = 0.5', 1, "swap them"),
    (CLEAN + 'name = "regression"', 3, "the regression gate's name"),
    (RULE + 'shell = "reads"', 4, "'read', 'write' or 'execute'"),
    (RULE + 'name = "strict"', 4, "rename the rule"),
    (RULE.replace('["a"]', '"a"'), 2, "should be a list"),
    (HEAD + "states.lean.recent = -1", 2, "greater than or equal to 0"),
    (HEAD + 'states.lean = {call = "a:b", trail = true}', 2, "both `call` and switches"),
    (HEAD + 'states.lean.call = "a.b"', 2, "package.module:name"),
    ('[tool.jev-routing.states."../up"]', 1, "names a folder of cassettes"),
    ('[tool.jev-routing.routers.mine]\ncall = "a:b"', 1, "needs a `kind`"),
    (HEAD + 'routers.a = {kind = "planner", inner = "a"}', 2, "calls itself"),
    (HEAD + 'routers.a = {kind = "planner", inner = "locl"}', 2, "did you mean 'local'?"),
    (JEV + 'url = "localhost:8000"', 2, "http://"),
]


@pytest.mark.parametrize(("text", "line", "cause"), REFUSED, ids=[cause for *_, cause in REFUSED])
def test_a_wrong_setting_is_named_with_its_line(save, text, line, cause):
    [problem] = problems_in(save, text)
    assert problem.startswith(f"{line}: " if line else " is")
    assert cause in problem


def test_every_problem_is_listed_in_the_order_of_the_file(save):
    text = f'[tool.other]\nmin = 1\n{CLEAN}{GATE}metric = "top2"\nmin = "a"\n'
    text += f'{JEV}modle = "m"\n{RULE}shel = "read"'
    assert [problem.split()[:2] for problem in problems_in(save, text)] == [
        ["10:", "gates[2].min"],
        ["12:", "routers.jev.modle"],
        ["16:", "equivalence[1].shel"],
    ]


def test_a_circle_of_routers_is_refused(save):
    text = HEAD + "".join(
        f'routers.{a} = {{kind = "planner", inner = "{b}"}}\n' for a, b in ("ab", "bc", "cb")
    )
    assert [problem.partition(";")[0] for problem in problems_in(save, text)] == [
        "3: the router 'b' calls itself",
        "4: the router 'c' calls itself",
    ]


@pytest.mark.parametrize(
    "line",
    [
        'key_env = "sk-SECRET"',
        'api_key = "SECRET"',
        'url = "https://me:SECRET@localhost/"',
        'url = "https://localhost/?api_key=SECRET"',
        'url = "https://localhost:SECRET/"',
    ],
)
def test_a_key_pasted_into_the_settings_is_refused_and_not_shown(save, line):
    [problem] = problems_in(save, JEV + line)
    assert "SECRET" not in problem
