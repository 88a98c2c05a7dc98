import json
from pathlib import Path

import pytest
from findings import found

from pytest_jev.cli.main import main
from pytest_jev.settings.load import load_settings
from pytest_jev.suite.case_files import load_cases
from pytest_jev.suite.loading import case_paths, load_suite


class Project:
    """An empty project to import into. `out` and `err` are what the last import printed."""

    def __init__(self, capsys):
        self._capsys = capsys

    def write(self, name, content):
        """Text as it is, a list for a .jsonl file as lines, and anything else as a JSON document."""
        path = Path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".jsonl" and isinstance(content, list):
            content = "".join(json.dumps(line) + "\n" for line in content)
        path.write_bytes((content if isinstance(content, str) else json.dumps(content, indent=1)).encode())
        return name

    def command(self, *arguments):
        status = main(list(map(str, arguments)))
        self.out, self.err = self._capsys.readouterr()
        return status

    def run(self, *arguments, status=0):
        assert self.command("import", *arguments) == status, self.err

    def found(self, code):
        """The values of a finding that the last import printed, or None."""
        return found(self.out + self.err, code)

    def imported(self, name, content, *arguments):
        self.run(self.write(name, content), *arguments)
        return self.runs()

    def refused(self, name, content, *arguments):
        before = self.files()
        self.run(self.write(name, content), *arguments, status=2)
        assert self.files() == before
        return self.err

    def paths(self):
        return case_paths(Path("cases"))

    def runs(self):
        return [load_cases(path) for path in self.paths()]

    def suite(self):
        return load_suite(load_settings())

    def files(self):
        return {path: path.read_bytes() for path in Path("cases").rglob("*") if path.is_file()}

    def tools(self):
        """By run and step, the tools that were called."""
        return [[[call.tool for call in step.calls] for step in run.steps] for run in self.runs()]

    def labels(self):
        """By measured step: `a|b` for either, `a+b` for both, `!a` for forbidden, and `none`."""
        return [_label(case) for case in self.suite().routed]

    def steps(self):
        return [case.step for case in self.suite().routed]

    def catalog(self, *names, file="tools.json"):
        return self.write(file, [{"name": name, "description": f"Does {name}."} for name in names])


def _label(case):
    step = case.step
    forbidden = [f"!{entry.tool}" for entry in step.forbid]
    if step.expect_all:
        expected = "+".join(entry.tool for entry in step.expect_all)
    elif step.expect is None and forbidden:
        expected = ""
    else:
        expected = "|".join(step.expect or [call.tool for call in step.calls]) or "none"
    return " ".join([expected, *forbidden]).strip()


@pytest.fixture
def project(tmp_path, monkeypatch, capsys):
    (tmp_path / "work").mkdir()
    (tmp_path / "work" / "pyproject.toml").touch()
    monkeypatch.chdir(tmp_path / "work")
    return Project(capsys)


@pytest.fixture
def labels_of(project):
    """Imports a test set for the tools find, book and pay."""

    def imported(content, *arguments, name="set.json"):
        project.imported(name, content, "--catalog", project.catalog("find", "book", "pay"), *arguments)
        return project.labels()

    return imported
