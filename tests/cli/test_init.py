import tomllib

import pytest
from support import Service, choice_answer

from pytest_jev.cli.main import main

OWN_CASES = "catalog: sample\ncases: [{user: Refund my order, expect: refund_order}]\n"
PROJECT = '[project]\nname = "café"  # ours\n\n[tool.pytest.ini_options]\ntestpaths = ["tests"]'


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def passing_run(pytester, *args):
    result = pytester.runpytest("-m", "routing", "--routing-accept", *args)
    assert result.ret == 0
    assert (pytester.path / "cassettes/baseline.json").exists()
    return result.stdout.str()


def test_an_empty_folder_gets_a_suite_that_passes_with_the_advised_command(pytester, capsys):
    assert main(["init"]) == 0
    assert "jev-routing check --accept" in capsys.readouterr().out
    assert main(["check", "--accept"]) == 0
    assert pytester.runpytest().ret == 0 and not (pytester.path / "pyproject.toml").exists()


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_project_keeps_its_own_settings_and_tests(pytester, newline):
    own, path = PROJECT.replace("\n", newline).encode(), pytester.path / "pyproject.toml"
    path.write_bytes(own)
    pytester.makepyfile(**{"tests/test_own": "def test_own(): pass"})
    assert main(["init"]) == 0
    assert path.read_bytes().startswith(own)
    assert path.read_bytes().count(b"\n") == path.read_bytes().count(newline.encode())
    passing_run(pytester)
    pytester.runpytest().assert_outcomes(passed=1)


@pytest.mark.parametrize(("name", "text"), [("pytest.ini", "[pytest]"), ("setup.cfg", "[tool:pytest]")])
def test_pytests_settings_in_another_file_still_apply(pytester, name, text):
    (pytester.path / name).write_text(f"{text}\ntestpaths = tests\n")
    assert main(["init"]) == 0
    assert f"configfile: {name}" in passing_run(pytester)


def test_a_second_init_changes_nothing(pytester):
    main(["init"])
    for name in ("jev-routing.toml", "cases/sample.yaml", "cases/catalogs/sample.yaml"):
        with open(name, "a") as file:
            file.write("# edited\n")
    before = files_in(pytester.path)
    assert main(["init"]) == 0
    assert files_in(pytester.path) == before


def test_a_project_with_cases_gets_no_samples(save, tmp_path):
    save("cases/mine.yaml", OWN_CASES)
    assert main(["init"]) == 0
    assert {path.name for path in files_in(tmp_path)} == {"mine.yaml", "jev-routing.toml", ".gitattributes"}


def test_a_catalog_named_sample_is_kept(save, capsys):
    path = save("cases/catalogs/sample.yaml", "tools: [mine]")
    assert main(["init"]) == 0
    assert path.read_text() == "tools: [mine]"
    assert "added no samples, since cases/catalogs/sample.yaml" in capsys.readouterr().out


def test_a_cases_folder_with_another_use_is_left_alone(pytester):
    other = pytester.mkdir("cases") / "court.yaml"
    other.write_text("judge: none yet\n")
    assert main(["init"]) == 0
    assert files_in(other.parent) == {other: b"judge: none yet\n"}
    assert tomllib.loads((pytester.path / "jev-routing.toml").read_text())["cases"] == "routing-cases"
    passing_run(pytester)


def test_init_never_asks_a_paid_router(save, tmp_path, capsys):
    with Service(lambda body: choice_answer("escalate")) as service:
        table = f'routers.jev = {{url = "{service.url}", key_env = ""}}'
        save("pyproject.toml", f'[tool.jev-routing]\nrouter = "jev"\n{table}')
        assert main(["init"]) == 0
    assert service.requests == []
    assert not (tmp_path / "cassettes").exists()
    assert capsys.readouterr().out.endswith(
        "next: pytest -m routing --routing-record=stale --routing-accept\n"
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [("[project\n", "pyproject.toml:1: is not valid TOML"), ("tool = {a = 1}\n", "add by hand")],
)
def test_nothing_is_added_to_a_file_that_cannot_take_it(save, tmp_path, capsys, text, cause):
    save("pyproject.toml", text)
    before = files_in(tmp_path)
    assert main(["init"]) == 2
    assert cause in capsys.readouterr().err
    assert files_in(tmp_path) == before
