"""jev-routing check, in a repository that is not Python's."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from findings import found
from installed_modules import as_a_process
from mcp_servers import LISTING_SERVER
from scripted_chat import calling, completion
from support import Service

from pytest_jev.cli.main import main

START = shlex.join([sys.executable, "-S", "server.py"])
TOOLS = {"refund": "Give money back.", "track": "Locate a parcel."}
CASES = """catalog: tools
cases: [{user: Give my money back, expect: refund}, {user: Locate my parcel, expect: track}]
"""


@pytest.fixture
def run(save, tmp_path, capsys):
    def run(*arguments):
        with as_a_process(tmp_path):
            status = main(arguments)
        return status, "".join(capsys.readouterr())

    save("server.py", LISTING_SERVER)
    save("tools.json", json.dumps(TOOLS))
    save("cases/run.yaml", CASES)
    return run


@pytest.fixture
def accepted(run):
    """A suite with a baseline, from the commands that the product advises."""
    status, output = run("init", "--from", START)
    advised = shlex.split(output.splitlines()[-1].partition(": ")[2])
    assert (status, advised) == (0, ["jev-routing", "check", "--record", "--accept"])
    assert run(*advised[1:])[0] == 0 and not Path("pyproject.toml").exists()
    Path("starts").unlink()


def in_a_process(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True)


def test_an_edit_to_the_server_fails_and_all_advice_is_for_check(run, accepted, save):
    assert run("check")[0] == 0 and Path("starts").read_text() == "x"
    save("tools.json", json.dumps({"refund": TOOLS["track"], "track": TOOLS["refund"]}))
    stale, broken = run("check", "--report", "stale.md"), run("check", "--record", "--report", "broken.md")
    assert (stale[0], broken[0]) == (1, 1)
    assert "jev-routing check --record" in stale[1] and "jev-routing check --accept" in broken[1]
    save("tools.json", json.dumps({"repay": TOOLS["refund"], "track": TOOLS["track"]}))
    renamed = run("check")[1]
    assert "under [renames] in jev-routing.toml" in renamed
    said = "".join([stale[1], broken[1], renamed, *(path.read_text() for path in Path().glob("*.md"))])
    assert not any(words in said for words in ("pytest -m", "--routing-", "pyproject", "test_route"))


def test_a_server_that_fails_is_not_measured_and_leaves_no_green_report(run, accepted, save):
    assert run("check", "--report", "report.json")[0] == 0
    save("server.py", "raise SystemExit('no database')")
    status, output = run("check", "--report", "report.json", "--accept")
    assert status == 1 and "NOT MEASURED" in output and output.count("no database") == 1
    assert "no database" in json.loads(Path("report.json").read_text())["stopped"]


@pytest.mark.parametrize(
    ("script", "status"),
    [(LISTING_SERVER, 0), (LISTING_SERVER.replace("info =", "1/0;"), 1)],
    ids=["works", "fails"],
)
def test_xdist_starts_the_server_once(accepted, save, script, status):
    save("server.py", script)
    done = in_a_process("-m", "pytest", "-n", "2")
    assert (done.returncode, Path("starts").read_text()) == (status, "x"), done.stdout


def test_other_projects_settings_and_stray_tests_change_nothing(run, save, monkeypatch):
    save("pyproject.toml", '[tool.pytest.ini_options]\naddopts = "--no-such-option"\n[tool.jev-routing]\n')
    save("web/jev-routing.toml", '\ufeffcatalogs.tools = "../tools.yaml"\n')
    save("tools.yaml", json.dumps({"tools": TOOLS}))
    save("web/cases/run.yaml", CASES)
    save("web/skills/pdf/scripts/test_fill.py", "import not_installed")
    monkeypatch.chdir("web/skills")
    assert run("check", "--record", "--accept", "--report", "out.md")[0] == 0
    assert Path("out.md").exists() and Path("../cassettes/baseline.json").exists()
    save("../test_own.py", "import pytest\n@pytest.mark.routing\ndef test_own(): assert False")
    assert run("check")[0] == 1


def test_a_python_project_keeps_its_pytest_settings(run, save):
    table = '[tool.jev-routing]\ncatalogs.tools = "tools.yaml"\n'
    save("pyproject.toml", f'[tool.pytest.ini_options]\naddopts = "--junitxml=out.xml"\n{table}')
    save("tools.yaml", json.dumps({"tools": TOOLS}))
    status, output = run("check", "--record")
    assert status == 1 and "jev-routing check --accept" in output and Path("out.xml").exists()


@pytest.mark.parametrize(
    ("arguments", "message"), [(["--budget", "1"], "add --record"), (["--report", "a.txt"], "--report a.txt")]
)
def test_an_option_that_cannot_act(run, arguments, message):
    status, output = run("check", *arguments)
    assert status == 2 and message in output


def test_a_folder_without_cases_does_not_pass(run):
    Path("cases/run.yaml").unlink()
    assert run("check")[0] == 2


def test_the_run_names_what_a_model_does_not_read(run, save, monkeypatch):
    save("jev-routing.toml", 'router = "ollama:mock"\ncatalogs.tools = ["tools.yaml", "skills"]\n')
    save("tools.yaml", json.dumps({"tools": TOOLS, "instructions": {"shop": "i" * 4_096 + " Ask first."}}))
    save("skills/long/SKILL.md", f"---\ndescription: {'s' * 1_536} For forms.\n---\n")
    save("skills/hash/SKILL.md", "---\ndescription: Fix issue #12\n---\n")
    save("skills/hash/agents/openai.yaml", "policy: {allow_implicit_invocation: false}")
    with Service(lambda body: completion(calling(("refund", {})), prompt_tokens=2_000)) as service:
        monkeypatch.setenv("OLLAMA_HOST", service.url)
        status, output = run("check", "--record", "--accept")
    assert status == 0, output
    assert found(output, "description-truncated")["lost"] == "For forms."
    assert found(output, "instructions-truncated")["lost"] == "Ask first."
    assert found(output, "description-ends-at-hash")["lost"] == "#12"
    assert found(output, "hidden-from-codex")["skill"] == "hash"


def test_a_replay_on_a_catalog_file_loads_no_reader_of_servers_skills_or_code(run, save):
    save("jev-routing.toml", 'catalogs.tools = "plain.json"')
    save("plain.json", json.dumps({"tools": TOOLS}))
    assert run("check", "--record", "--accept")[0] == 0
    done = in_a_process("-c", "import pytest, sys; assert not pytest.main(['-qq']); print(*sys.modules)")
    loaded = done.stdout.splitlines()[-1].split()
    ours = {name.removeprefix("pytest_jev.catalogs.") for name in loaded if "pytest_jev.catalogs." in name}
    assert "catalog_files" in ours and "mcp" not in loaded
    assert not [name for name in ours if name.startswith(("mcp", "live", "skills", "code", "frameworks"))]


def test_an_import_advises_accepting_only_while_there_is_no_baseline(run, save):
    assert run("init", "--from", START)[0] == 0
    save("requests.csv", "request,expected\nMy money please,refund\n")
    status, output = run("import", "requests.csv", "--catalog", "tools")
    assert status == 0 and output.endswith("run: jev-routing check --record --accept\n")
    assert run("check", "--record", "--accept")[0] == 0
    assert run("import", "requests.csv", "--catalog", "tools")[1].endswith(
        "run: jev-routing check --record\n"
    )
