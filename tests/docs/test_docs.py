"""Runs each page of the manual, top to bottom: in a copy of the example or in an empty folder."""

import argparse
import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack, chdir
from pathlib import Path

import keyword_model
import pytest
from installed_modules import as_a_process
from scripted_apis import SCRIPTED
from support import Service

from pytest_jev.cli.main import main
from pytest_jev.providers.kinds import BUILT_IN
from pytest_jev.providers.named_models import PROVIDERS
from pytest_jev.settings.load import settings_at

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
FILE_BLOCK = re.compile(r'(?ms)^```\w+ title="([^"]+)"\n(.*?)^```$')
PLAIN_COMMAND = re.compile(r'(pytest|jev-routing) [\w ./:=,"-]*(# .*)?')
RECIPES = ROOT / "docs/how-to/catalogs.md"
WAYS_IN = sorted((ROOT / "docs/start").glob("*.md"))


def id_of(page):
    return f"{page.parent.name}/{page.stem}".removeprefix(f"{ROOT.name}/")


each_page = pytest.mark.parametrize("page", PAGES, ids=id_of)


def blocks_of(page, *languages):
    blocks = re.findall(r"(?ms)^```(\w*)\n(.*?)^```$", without_files(page.read_text("utf-8")))
    return [(language, text) for language, text in blocks if language in languages]


def without_files(text):
    return FILE_BLOCK.sub("", text)


def files_of(page):
    """The name and text of each file that the page tells its reader to save."""
    return FILE_BLOCK.findall(page.read_text("utf-8"))


def in_a_shell(command, folder):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(
        command, shell=True, cwd=folder, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    return done.returncode, done.stdout.decode()


@pytest.fixture
def in_this_process(pytester, capsys, tmp_path_factory):
    """Spares a plain `pytest` or `jev-routing` command the start of Python. Any other gets a shell."""

    def run(command, folder):
        if not PLAIN_COMMAND.fullmatch(command):
            return in_a_shell(command, folder)
        program, *arguments = shlex.split(command, comments=True)
        with chdir(folder), as_a_process(tmp_path_factory.getbasetemp()):
            status = pytester.inline_run(*arguments).ret if program == "pytest" else main(arguments)
        return status, "".join(capsys.readouterr())

    return run


def run_console(text, folder, run=in_a_shell):
    """A command exits 0 unless it says otherwise. What is shown below it is printed, `...` being anything."""
    for entry in re.split(r"(?m)^\$ ", text)[1:]:
        command, *shown = entry.splitlines()
        exited, printed = run(command, folder)
        status = re.search(r"# exits (\d+)$", command)
        assert exited == (int(status[1]) if status else 0), f"{command}\n{printed}"
        for line in shown:
            assert re.search(".*".join(map(re.escape, line.split("..."))), printed), f"{line}\n{printed}"


def test_the_page_on_jev_runs_without_a_key_as_it_says(tmp_path):
    page = ROOT / "docs/start/jev-on-logs.md"
    for name, text in files_of(page):
        (tmp_path / name).write_text(text, "utf-8")
    for _, text in blocks_of(page, "console"):
        text = re.sub(r"(?<= )jev(?=:|\n)", "local", text)
        assert "--router jev" not in text
        run_console(text, tmp_path)
    assert "issue_credit" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize("page", WAYS_IN, ids=id_of)
def test_a_way_in_runs_from_an_empty_folder(page, tmp_path, in_this_process, monkeypatch):
    if "$ npm install" in page.read_text("utf-8") and not shutil.which("npm"):
        pytest.skip("needs Node")
    for name, text in files_of(page):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text, "utf-8")
    with ExitStack() as stack:
        for name, provider in PROVIDERS.items():
            service = stack.enter_context(Service(SCRIPTED[provider.api](keyword_model.answer)))
            monkeypatch.setitem(PROVIDERS, name, provider._replace(url=service.url))
            # An agent's own client reads its address from the environment.
            monkeypatch.setenv(f"{name.upper()}_BASE_URL", service.url)
            monkeypatch.setenv(provider.key_env or "UNUSED_KEY", "test-key-0123456789")
        jev = stack.enter_context(Service(keyword_model.decide))
        monkeypatch.setitem(BUILT_IN["jev"], "url", jev.url)
        for _, text in blocks_of(page, "console"):
            # In another process, a named model would be asked at its real address.
            commands = re.findall(r"(?m)^\$ (.*)", text)
            assert all(
                PLAIN_COMMAND.fullmatch(each)
                or each.startswith(("sed ", "printf ", "python make_", "npm install "))
                for each in commands
            )
            run_console(text, tmp_path, in_this_process)


@pytest.mark.parametrize("framework", ["pydantic_ai", "agents", "langchain_core", "fastmcp"])
def test_a_recipe_goes_from_an_agent_to_a_failing_gate(framework, tmp_path, in_this_process):
    for name, text in files_of(RECIPES):
        if name != "agent.py" or text.startswith(f"from {framework}"):
            (tmp_path / name).write_text(text, "utf-8")
    for _, text in blocks_of(RECIPES, "console"):
        run_console(text, tmp_path, in_this_process)


@pytest.mark.parametrize("page", [page for page in PAGES if page not in WAYS_IN], ids=id_of)
def test_the_examples_run(page, tmp_path, monkeypatch, in_this_process):
    project = tmp_path / "project"
    if page == ROOT / "README.md":
        for name in ("cases", "cassettes", "examples"):
            shutil.copytree(ROOT / name, project / name)
        shutil.copy(ROOT / "pyproject.toml", project)
    else:
        shutil.copytree(ROOT / "examples/keyword", project)
    (project / "tests").mkdir()
    monkeypatch.chdir(project)
    names = {}
    for language, text in blocks_of(page, "console", "python", "toml"):
        if language == "console":
            if page != RECIPES:
                run_console(text, project, in_this_process)
        elif language == "python":
            exec(compile(text, str(page), "exec"), names)
        else:
            (tmp_path / "pyproject.toml").write_text(text, "utf-8")
            settings_at(tmp_path)
    for name, test in names.items():
        if name.startswith("test_"):
            test()


@each_page
def test_commands_that_need_a_key_or_your_files_are_spelt_rightly(page, pytester, monkeypatch):
    parse = argparse.ArgumentParser.parse_args

    def parse_and_stop(parser, arguments):
        parse(parser, arguments)
        return argparse.Namespace(run_command=lambda _: 0)

    monkeypatch.setattr(argparse.ArgumentParser, "parse_args", parse_and_stop)
    for _, text in blocks_of(page, "sh"):
        for program, *arguments in filter(None, (shlex.split(line, True) for line in text.splitlines())):
            if program == "jev-routing":
                assert main(arguments) == 0
            elif program == "pytest":
                assert pytester.parseconfig(*arguments).option.markexpr == "routing"


def anchors_of(page):
    headings = re.findall(r"(?m)^#+ (.*)", re.sub(r"(?ms)^```.*?^```$", "", page.read_text("utf-8")))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors_of(target), f"{file}#{anchor}"


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if page.relative_to(ROOT).as_posix() not in readme] == []
