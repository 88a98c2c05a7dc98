import pytest

CLEAN = 'request,expected\n"Find it, then send it","find, send"\nThanks,\nCafé?,find\n'
LABELS = [("Find it, then send it", ("find", "send")), ("Thanks", ()), ("Café?", ("find",))]
LINES = [f'{{"request": "{user}", "expected": {list(names)}}}'.replace("'", '"') for user, names in LABELS]


def labels(project):
    return [(case.step.user, case.expected) for case in project.suite().routed]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.csv", CLEAN),
        ("t.csv", "\ufeff" + CLEAN.replace("\n", "\r\n")),
        ("t.csv", CLEAN.replace("\n", "\r")),
        ("t.csv", "[Draft] labels, May\n,\n" + CLEAN.replace("\nT", "\n\n , \nrequest,expected\nT")),
        ("t.csv", "sep=;\n Request ;EXPECTED;\nFind it, then send it;find|send;\nThanks;None;\nCafé?;FIND;"),
        ("t.txt", "expected\trequest\n['find', 'send']\tFind it, then send it\n[]\tThanks\nfind\tCafé?\n"),
        ("t.jsonl", "\n".join(LINES)),
        ("t.jsonl", "\ufeff" + "\r\n\r\n".join(LINES).replace("request", "Request").replace("[]", "null")),
        ("t.jsonl", "Labels of May\n" + ",\n# checked\n".join(LINES) + ","),
        ("t.json", "[\n" + ",\n".join(LINES) + "\n]"),
    ],
    ids=range(10),
)
def test_a_table_as_people_save_it(project, name, text):
    project.imported(name, text, "--catalog", project.catalog("find", "send"))
    assert labels(project) == LABELS


def test_other_column_names(project):
    text = "ID,User Query,Tool,tags,group\n007,Hi,find,a;b,g\n"
    assert "User Query" in project.refused("t.csv", text)
    (run,) = project.imported("t.csv", text, "--request-column", "user query", "--expected-column", "tool")
    assert [(s.id, s.user, s.expect, s.tags, s.group) for s in run.steps] == [
        ("007", "Hi", ("find",), ("a", "b"), "g")
    ]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("Find it, now,find\n", "t.csv:3: has more cells than the header"),
        ("Total: 1\n", "t.csv:3: has no `expected` cell"),
        (",find\n", "t.csv:3: has no text under `request`"),
        ('Go,"find\nStop,send\n', "t.csv:3: opens a quote that is never closed"),
    ],
)
def test_an_ambiguous_row_is_refused(project, rows, message):
    assert message in project.refused("t.csv", "request,expected\nHi,find\n" + rows)


def test_another_encoding_is_refused(project, tmp_path):
    (tmp_path / "t.csv").write_bytes(CLEAN.encode("utf-16"))
    project.run(tmp_path / "t.csv", status=2)
    assert "UTF-8" in project.err


def test_labels_that_differ_in_case_are_reported(project):
    project.imported("t.csv", "request,expected\nHi,find\nHo,Find\n")
    assert "Find and find count as two tools" in project.err


def test_a_long_table_is_cut_into_files_with_one_catalog(project, monkeypatch):
    monkeypatch.setattr("pytest_jev.importers.rows.MOST_STEPS", 2)
    runs = project.imported("t.csv", CLEAN)
    assert sorted(labels(project)) == sorted(LABELS)
    assert [run.catalog for run in runs] == ["t-seen", "t-seen"]


def test_a_case_is_skipped_where_its_forbidden_call_cannot_be_kept(project, labels_of):
    rows = [
        {"request": "Find it", "expected": "find", "forbidden_tools": [{"name": "pay", "args": {"to": to}}]}
        for to in (None, "shop")
    ]
    assert labels_of([row | {"id": f"r{n}"} for n, row in enumerate(rows)]) == ["find !pay"]
    assert project.found("forbidden-call-unchecked")["tool"] == "pay"
    assert "forbidden call of pay" in project.runs()[0].steps[0].skip
