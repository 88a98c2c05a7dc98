"""Runs each page of the manual, top to bottom, in a copy of the example."""

import argparse
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from pytest_jev.cli.main import main
from pytest_jev.settings.load import settings_at

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
each_page = pytest.mark.parametrize(
    "page", PAGES, ids=lambda page: f"{page.parent.name}/{page.stem}".removeprefix(f"{ROOT.name}/")
)


def blocks_of(page, *languages):
    blocks = re.findall(r"(?ms)^```(\w*)\n(.*?)^```$", page.read_text("utf-8"))
    return [(language, text) for language, text in blocks if language in languages]


def run_console(text, folder):
    """A command exits 0 unless it says otherwise. What is shown below it is printed, `...` being anything."""
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for entry in re.split(r"(?m)^\$ ", text)[1:]:
        command, *shown = entry.splitlines()
        done = subprocess.run(
            command, shell=True, cwd=folder, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
        printed = done.stdout.decode()
        status = re.search(r"# exits (\d+)$", command)
        assert done.returncode == (int(status[1]) if status else 0), f"{command}\n{printed}"
        for line in shown:
            assert re.search(".*".join(map(re.escape, line.split("..."))), printed), f"{line}\n{printed}"


@each_page
def test_the_examples_run(page, tmp_path, monkeypatch):
    project = tmp_path / "project"
    for name in ("cases", "cassettes"):
        shutil.copytree(ROOT / name, project / name)
    for name in ("conftest.py", "pyproject.toml"):
        shutil.copy(ROOT / name, project)
    (project / "tests").mkdir()
    monkeypatch.chdir(project)
    names = {}
    for language, text in blocks_of(page, "console", "python", "toml"):
        if language == "console":
            run_console(text, project)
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
