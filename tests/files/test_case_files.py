import pytest
from hypothesis import given
from run_strategies import runs

from pytest_jev import Call, RoutingError, Run, Step, load_cases
from pytest_jev.suite.case_files import dump_cases

CLEAN = """\
version: 1
catalog: dev
cases:
  - id: a
    user: Café bill
    expect: [read, search]
    must: true
"""
READ = Run(
    steps=(Step(id="a", user="Café bill", expect=("read", "search"), must=True),),
    catalog="dev",
    independent=True,
)


def problems_in(path):
    with pytest.raises(RoutingError) as caught:
        load_cases(path)
    return str(caught.value).splitlines()


@given(runs())
def test_case_files_survive_writing_and_reading(save, run):
    text = dump_cases(run)
    read = load_cases(save("a.yaml", text))
    assert read == run
    # Equality alone takes 1, 1.0 and true for the same, and ignores the order of keys.
    assert dump_cases(read) == text
    assert load_cases(save("a.yaml", text.replace("\n", "\r\n"))) == run


@pytest.mark.parametrize(
    "typed",
    ["no", "on", "Yes", "true", "010", "0x1F", "1_000", "1.10", "1e3", "12:30", "2026-01-02", ".inf", "会议"],
)
def test_what_is_typed_without_quotes_stays_that_text(save, typed):
    text = (
        f"catalog: {typed}\ncases:\n- id: {typed}\n  user: {typed}\n  state: {typed}\n  expect:\n  - {typed}"
    )
    run = load_cases(save("a.yaml", text))
    [step] = run.steps
    assert [run.catalog, step.id, step.user, step.state, *step.expect] == [typed] * 5


def test_arguments_are_read_as_json_reads_them(save):
    args = '{z: 5, y: "5", x: 010, w: no, v: true, u: null, t: 2026-01-02, s: 1.5, on: 1e999}'
    [step] = load_cases(save("a.yaml", f"catalog: c\nsteps:\n- calls: [{{tool: t, args: {args}}}]")).steps
    wanted = {"z": 5, "y": "5", "x": "010", "w": "no", "v": True, "u": None, "t": "2026-01-02", "s": 1.5}
    assert repr(step.calls[0].args) == repr(wanted | {"on": "1e999"})


def test_anchors_and_merges_load(save):
    text = """
    catalog: c
    steps:
      - &first {user: Go, calls: [&ls {tool: sh, args: {command: ls}}], tags: [a]}
      - {<<: [{tags: [b]}, *first], user: Again}
      - calls: [*ls, *ls]
    """
    ls = Call("sh", {"command": "ls"})
    assert load_cases(save("a.yaml", text)).steps == (
        Step(id="1", user="Go", calls=(ls,), tags=("a",)),
        Step(id="2", user="Again", calls=(ls,), tags=("b",)),
        Step(id="3", calls=(ls, ls)),
    )


SAVED = {
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "blank lines and trailing spaces": CLEAN.replace("\n", "  \n\n"),
    "document markers": f"---\n{CLEAN}---\n",
    "comments": CLEAN.replace("bill", "bill # a note").replace("true", "true #1"),
    "no version": CLEAN.removeprefix("version: 1\n"),
    "quoted version": CLEAN.replace("1", '"1"'),
    "yes": CLEAN.replace("true", "Yes"),
    "no brackets": CLEAN.replace("[read, search]", "read, search"),
    "keys without values": CLEAN + "    tags:\n    text: null\n    skip: false\n",
}


@pytest.mark.parametrize("form", SAVED)
def test_case_files_as_people_save_them(save, form):
    assert load_cases(save("a.yaml", SAVED[form])) == READ


REFUSED = [
    (CLEAN.encode("cp1252"), 5, "save it as UTF-8"),
    (CLEAN.encode("utf-16"), 1, "save it as UTF-8"),
    (f"```yaml\n{CLEAN}```\n", 1, "Markdown fence"),
    (CLEAN.replace("  - id", "\t- id"), 4, "not tabs"),
    (CLEAN.replace("catalog: ", "catalog:\xa0"), 3, "no-break spaces"),
    (CLEAN.replace("bill", "bill: pay it"), 5, "in quotes"),
    (CLEAN.replace("Café", '"Café'), 5, "a quote that never ends"),
    (CLEAN.replace("id: a", "id:a"), 5, "put a space after `id:` on line 4"),
    (CLEAN.replace("bill", "bill #4"), 5, "a # cuts off the end of `user`"),
    ("\ufeff" + CLEAN.replace("bill", "会议 😀 in #general").replace("\n", "\r\n"), 5, "a # cuts off"),
    (CLEAN + "  - {user: Thanks, that is all, expect: []}", 8, "a comma cuts 'that is all'"),
    (CLEAN.replace("Café bill", "!help me"), 5, "starts with !"),
    (CLEAN.replace("Café bill", "*urgent"), 5, "put it in quotes"),
    (CLEAN.replace("Café bill", "{{name}}"), 5, "braces in quotes"),
    (CLEAN.replace("bill", "\x1b[0m"), 5, "control character"),
    (CLEAN + "    user: Again\n", 8, "the key 'user' twice"),
    (CLEAN + "---\n" + CLEAN, 9, "second YAML document"),
    (CLEAN.replace("catalog", "Catalog"), 2, "did you mean 'catalog'?"),
    (
        CLEAN.replace("id: a", "id: a\n    calls: {tool: read}"),
        5,
        "start each entry with a dash: `- tool: ...`",
    ),
    (CLEAN + "  -\n", 8, "cases[2] should hold keys with values, such as id, user"),
    (CLEAN.replace("cases", "steps") + "    group: g\n", 4, "move `group` to the top"),
    (CLEAN.replace("expect:", "forbid:").replace("search", "no_tool"), 6, "stands only in `expect`"),
    (CLEAN + "steps: []\n", 1, "either `steps:`"),
    ("- user: Hello\n", 1, "put its entries under `cases:`"),
    ("version: 1\ntools: [read]\n", 2, "is a catalog"),
]


@pytest.mark.parametrize(("content", "line", "cause"), REFUSED, ids=[cause for *_, cause in REFUSED])
def test_a_slip_is_named_with_its_line(save, content, line, cause):
    [problem] = problems_in(save("a.yaml", content))
    assert problem.startswith(f"a.yaml:{line}: ")
    assert cause in problem


def test_every_wrong_key_and_value_is_listed_in_the_order_of_the_file(save):
    text = """\
cases:
  - expected: [read]
    must: maybe
  - user: [a]
    health: {read: {load: 80, p95_ms: .nan}}
    calls:
      - args: {}
agnet: dev
"""
    assert problems_in(save("a.yaml", text)) == [
        "a.yaml:2: cases[1].expected is not a known key; did you mean 'expect'?",
        "a.yaml:3: cases[1].must should be true or false",
        "a.yaml:4: cases[2].user should be text; put it in quotes if it holds a colon or brackets",
        "a.yaml:5: cases[2].health.read.p95_ms should be a number, such as 0.5, without a unit",
        "a.yaml:5: cases[2].health.read.load should be less than or equal to 1",
        "a.yaml:7: cases[2].calls[1].tool is missing; add it",
        "a.yaml:8: agnet is not a known key; did you mean 'agent'?",
    ]


def test_every_incomplete_case_is_listed(save):
    text = """\
cases:
  - {id: a, user: Hello, expect: []}
  - {id: a, catalog: c, expect: []}
  - {user: Hello, tools: [read, read]}
  - {skip: Not written yet}
"""
    assert [problem.partition(";")[0] for problem in problems_in(save("a.yaml", text))] == [
        "a.yaml:2: has no catalog",
        "a.yaml:3: the id 'a' is used twice",
        "a.yaml:3: has no request",
        "a.yaml:4: has no label",
        "a.yaml:4: two tools are named 'read'",
    ]


def test_a_long_list_of_problems_is_cut(save):
    problems = problems_in(save("a.yaml", "cases:\n" + "- {prompt: a}\n" * 300))
    assert (len(problems), problems[-1]) == (51, "... and 250 more")
