"""Catalogs, importing again, and files that are not ours."""

import re
import shutil
from pathlib import Path

import pytest

FILE = Path("cases/log/r.yaml")


def talk(*steps, id="r", ask="Hi"):
    made = [{"role": "assistant", "tool_calls": [{"name": name} for name in step]} for step in steps]
    return {"id": id, "messages": [{"role": "user", "content": ask}, *made]}


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_importing_again_changes_nothing(project):
    project.imported("logs/log.jsonl", [talk("a"), talk("b"), talk("a", id=None), talk("a", id=None)])
    edit(FILE, "- id: s1", "# Checked.\n- id: s1\n  must: true")
    before = project.files()
    project.run("logs", "logs/log.jsonl")
    assert project.files() == before
    assert "0 new, 0 updated, 4 unchanged" in project.out


def test_edits_outlive_a_log_that_has_grown(project):
    project.imported("log.jsonl", [talk("a", "b", "c")])
    edit(FILE, "- id: s1\n  user: Hi", "- id: s1\n  user: Hello\n  expect: [b]\n  must: true")
    edit(FILE, "- id: s2", "- {id: mine, user: More}\n- id: s2\n  skip: wrong\n  tags: [odd]")
    edit(FILE, "- id: s3\n  calls:\n  - tool: c\n", "")
    _, run = project.imported("log.jsonl", [talk("a", id="new"), talk("a", "b", "c", "d")])
    assert [(s.id, s.user, s.expect, s.must, s.skip, s.tags) for s in run.steps] == [
        ("s1", "Hello", ("b",), True, None, ()),
        ("mine", "More", None, False, None, ()),
        ("s2", None, None, False, "wrong", ("odd",)),
        ("s4", None, None, False, None, ()),
    ]


def test_a_table_s_labels_follow_it_unless_they_were_edited(project):
    project.imported("t.csv", "request,expected\nOne,a\nTwo,b\nGone,a\n")
    edit(Path("cases/t.yaml"), "- b", "- a")
    (run,) = project.imported("t.csv", "request,expected\nTwo,c\nOne,c\n")
    assert [(step.user, step.expect) for step in run.steps] == [("Two", ("a",)), ("One", ("c",))]


def test_steps_outside_the_catalog_follow_the_catalog(project):
    log = [talk("a", "b", "ab")]
    (run,) = project.imported("log.jsonl", log, "--catalog", project.catalog("a"))
    assert [(step.skip, step.expect) for step in run.steps] == [
        (None, None),
        ("calls only tools outside the catalog: b", None),
        (None, ("a",)),
    ]
    assert "not in the catalog: b (1)" in project.err
    project.imported("log.jsonl", log, "--catalog", project.catalog("a", "b"))
    assert [case.expected for case in project.suite().routed] == [("a",), ("b",), ("a", "b")]


@pytest.mark.parametrize("given", ["dev", "tools.json"])
def test_a_catalog_in_the_settings_is_not_copied_and_renames_count(project, given):
    project.catalog("new")
    project.write("pyproject.toml", '[tool.jev-routing]\ncatalogs.dev = "tools.json"\nrenames.a = "new"')
    own = {"tools": [{"name": "a"}]}
    (run,) = project.imported("log.jsonl", [talk("a") | own], "--catalog", given)
    assert run.catalog == "dev"
    assert [case.expected for case in project.suite().routed] == [("new",)]
    assert not Path("cases/catalogs").exists()


@pytest.mark.parametrize("settings", ["[tool.jev-routing]\n", "\ufeff[tool.jev-routing]\r\nmin_tools = 1"])
def test_an_edit_to_the_given_catalog_reaches_the_suite(project, settings):
    project.write("pyproject.toml", settings)
    given = project.catalog("a", file="my agent/Tools.json")
    project.imported("log.jsonl", [talk("a")], "--catalog", given)
    linked = Path("pyproject.toml").read_bytes()
    assert linked.startswith(settings.encode())
    project.run("log.jsonl", "--catalog", given)
    assert (Path("pyproject.toml").read_bytes(), project.err) == (linked, "")
    edit(Path(given), "Does a.", "Deprecated.")
    assert [tool.description for tool in project.suite().routed[0].catalog] == ["Deprecated."]


@pytest.mark.parametrize(
    "settings",
    [
        "",
        "# Ours.\n[project]\nname = 'x'  # kept\n",
        '[tool.jev-routing]\ncatalogs.other = "other.json"  # kept\n[tool.ruff]\n',
        '[tool.jev-routing]\ncatalogs = {other = "other.json"}  # kept\n',
        '[tool]\njev-routing = {router = "local"}  # kept\n',
        '[tool.jev-routing.catalogs]\r\ntools = "other.json"  # kept\r\n\r\n# Lint.\r\n[tool.ruff]\r\n',
    ],
)
def test_every_catalog_inside_the_project_is_linked(project, settings):
    project.catalog("b", file="other.json")
    project.write("pyproject.toml", settings)
    project.imported("one.jsonl", [talk("a")], "--catalog", project.catalog("a"))
    project.imported("two.jsonl", [talk("c")], "--catalog", project.catalog("c", file="more/tools.json"))
    assert [case.catalog.source for case in project.suite().routed if case.expected] == [
        "tools.json",
        "more/tools.json",
    ]
    assert not Path("cases/catalogs").exists()
    comments = re.findall(r"#.*", Path("pyproject.toml").read_bytes().decode())
    assert comments == re.findall(r"#.*", settings)


def test_a_link_takes_the_place_of_an_earlier_copy(project):
    project.imported("log.jsonl", [talk("a")], "--catalog", project.catalog("a", file="../tools.json"))
    cases = [path.read_bytes() for path in project.paths()]
    project.run("log.jsonl", "--catalog", project.catalog("a"))
    assert [path.read_bytes() for path in project.paths()] == cases
    assert project.suite().routed[0].catalog.source == "tools.json"


def test_a_catalog_outside_the_project_warns_with_the_setting_that_ties_it(project):
    file = "../tools.json"
    project.imported("log.jsonl", [talk("a")], "--catalog", project.catalog("a", file=file))
    assert f'will not see it change. To test the file itself, put tools = "{file}" under' in project.err
    project.write("pyproject.toml", f'[tool.jev-routing.catalogs]\ntools = "{file}"\n')
    edit(Path(file), "Does a.", "Deprecated.")
    assert [tool.description for tool in project.suite().routed[0].catalog] == ["Deprecated."]


def test_a_refused_import_leaves_the_settings_alone(project):
    project.write("pyproject.toml", "[tool.jev-routing]\n")
    project.refused("log.jsonl", "{}", "--catalog", project.catalog("a"))
    assert Path("pyproject.toml").read_text() == "[tool.jev-routing]\n"


def test_descriptions_written_into_the_names_seen_stay(project):
    project.imported("log.jsonl", [talk("b")])
    assert "descriptions are missing for 1" in project.err
    edit(Path("cases/catalogs/log-seen.yaml"), "description: ''", "description: Mine")
    project.imported("log.jsonl", [talk("b", "a")])
    assert [(t.name, t.description) for t in project.suite().routed[0].catalog] == [("b", "Mine"), ("a", "")]


def test_another_log_of_the_same_name_replaces_nothing(project):
    project.imported("may/log.jsonl", [talk("a", ask="May")])
    project.imported("june/log.jsonl", [talk("a", ask="June")])
    project.imported("may/t.csv", "request,expected\nMay,a\n")
    project.imported("june/t.csv", "request,expected\nJune,a\n")
    project.run("june", "may")
    assert sorted(case.step.user for case in project.suite().routed) == ["June", "June", "May", "May"]


def test_a_file_of_the_user_s_is_never_overwritten(project):
    project.write(FILE, "catalog: x\nsteps: []\n")
    assert "r.yaml: is in the way" in project.refused("log.jsonl", [talk("a", id="q"), talk("a")])


def test_a_catalog_of_the_user_s_is_never_overwritten(project):
    project.write("cases/catalogs/tools.yaml", "tools: [{name: mine}]\n")
    project.imported("log.jsonl", [talk("a")], "--catalog", project.catalog("a"))
    assert Path("cases/catalogs/tools.yaml").read_text() == "tools: [{name: mine}]\n"
    assert project.suite().routed[0].catalog.names == ("a",)


def test_a_lost_manifest_is_made_again(project):
    project.imported("log.jsonl", [talk("a")])
    Path("cases/.imported.jsonl").unlink()
    project.run("log.jsonl")
    project.imported("log.jsonl", [talk("a", "b")])
    assert project.tools() == [[["a"], ["b"]]]


def test_any_run_id_stays_inside_the_folder(project):
    ids = ["../../up", "/root", "日本語", "中文", "A", "a", "x" * 500]
    assert len(project.imported("catalogs.jsonl", [talk("a", id=id, ask=id) for id in ids])) == len(ids)
    assert {path.parent for path in project.paths()} == {Path("cases/catalogs-log")}


def test_a_long_run_is_cut_into_files_of_one_group(project, monkeypatch):
    monkeypatch.setattr("pytest_jev.importers.importing.MOST_STEPS", 2)
    project.imported("log.jsonl", [talk("a", "b")])
    runs = project.imported("log.jsonl", [talk("a", "b", "c")])
    assert sorted((run.group, len(run.steps)) for run in runs) == [("r", 1), ("r", 2)]


def test_the_first_manifest_format_still_tells_edits(project):
    shutil.copytree(Path(__file__).parents[1] / "formats" / "imported-1", "cases")
    (run,) = project.imported("log.jsonl", [talk("a", "b", "c")], "--catalog", project.catalog("a", "b", "c"))
    assert [(step.expect, step.skip) for step in run.steps] == [(("b",), None), (None, None), (None, None)]


def test_a_newer_manifest_is_refused(project):
    project.write("cases/.imported.jsonl", [{"version": 2}])
    assert "upgrade" in project.refused("log.jsonl", [talk("a")])


def test_a_new_run_of_the_same_name_takes_no_other_runs_file(project):
    runs = [talk("a", ask="One"), talk("a", ask="Two")]
    project.imported("log.jsonl", runs)
    assert len(project.imported("log.jsonl", [talk("a", ask="New"), *runs])) == 3
    assert "1 new, 0 updated, 2 unchanged" in project.out
