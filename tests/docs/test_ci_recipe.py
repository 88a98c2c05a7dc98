"""The steps of action.yml, against a local git remote. A script stands in for jev-routing."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[2]
ACTION = yaml.safe_load((ROOT / "action.yml").read_text("utf-8"))
STEPS = ACTION["runs"]["steps"]
# It pays unless the cassette fits the catalog, and fails on a stale cassette or the catalog "worse".
STAND_IN = """#!/bin/bash
if [ "$2" = --record ] && ! cmp -s catalog cassettes/run; then cp catalog cassettes/run; echo paid; fi
if [ "$2" = --report ]; then echo "judged $(cat catalog)" > "$3"; fi
cmp -s catalog cassettes/run && ! grep -q worse catalog
"""

pytestmark = pytest.mark.skipif(not (shutil.which("git") and shutil.which("bash")), reason="needs git, bash")


class Remote:
    def __init__(self, folder, project="."):
        self.folder, self.project = folder, project
        (folder / "bin").mkdir()
        (folder / "bin/jev-routing").write_text(STAND_IN)
        (folder / "bin/jev-routing").chmod(0o755)
        self.shell(".", "git init -q --bare -b work origin; git clone -q origin author")
        (folder / "author" / project / "cassettes").mkdir(parents=True)
        self.push("echo one > catalog; cp catalog cassettes/run")

    def shell(self, where, script, check=True, **variables):
        path = f"{self.folder / 'bin'}{os.pathsep}{os.environ['PATH']}"
        variables |= {"PATH": path, "HOME": str(self.folder), "GIT_CONFIG_NOSYSTEM": "1"}
        command = ["bash", "-eo", "pipefail", "-c", script]
        return subprocess.run(
            command, cwd=self.folder / where, env=variables, capture_output=True, text=True, check=check
        )

    def push(self, edit):
        commit = "git -c user.name=author -c user.email=author@example.com commit -qm Edit"
        self.shell(f"author/{self.project}", f"{edit}; git add .; {commit}; git push -q origin HEAD:work")

    def pushed(self, name):
        return self.shell("origin", f"git show 'work:{Path(self.project, name)}'").stdout


class Run:
    """One run of the action in a new shallow clone. It evaluates the expressions that action.yml uses."""

    def __init__(self, remote, name, event="push", ref="refs/heads/work", **inputs):
        remote.shell(".", f"git clone -q --depth 1 {(remote.folder / 'origin').as_uri()} {name}")
        self.remote, self.name, self.folder = remote, name, remote.folder / name / remote.project
        self.temp = remote.folder / f"{name}-temp"
        self.temp.mkdir()
        inputs = {key: each["default"] for key, each in ACTION["inputs"].items()} | inputs
        self.context = {f"inputs.{key}": value for key, value in inputs.items()} | {
            "inputs.working-directory": remote.project,
            "github.event.repository.default_branch": "main",
        }
        self.variables = {"GITHUB_EVENT_NAME": event, "GITHUB_REF": ref, "RUNNER_TEMP": str(self.temp)}
        self.left, self.output, self.used, self.status = list(STEPS), "", [], None

    def evaluate(self, expression):
        if comparison := re.fullmatch(r"(\S+) ([=!])= '(.*)'", expression):
            return (self.context.get(comparison[1], "") == comparison[3]) == (comparison[2] == "=")
        return next(filter(None, map(self.context.get, expression.split(" || "))), "")

    def fill(self, text):
        return re.sub(r"\$\{\{ (.*?) \}\}", lambda found: self.evaluate(found[1]), text)

    def until(self, last="verdict"):
        while any(step["id"] == last for step in self.left):
            step = self.left.pop(0)
            if "if" in step and not self.evaluate(step["if"]):
                continue
            if "uses" in step:
                self.used.append({key: self.fill(str(value)) for key, value in step["with"].items()})
            else:
                self.run_script(step)
        return self

    def run_script(self, step):
        outputs = self.temp / step["id"]
        outputs.touch()
        variables = self.variables | {key: self.fill(value) for key, value in step["env"].items()}
        variables |= {"GITHUB_OUTPUT": str(outputs), "GITHUB_STEP_SUMMARY": str(self.temp / "summary")}
        where = Path(self.name, self.fill(step.get("working-directory", ".")))
        done = self.remote.shell(where, step["run"], check=False, **variables)
        assert done.returncode == 0 or step is STEPS[-1], done.stderr
        self.output, self.status = self.output + done.stdout, done.returncode
        for key, _, value in (line.partition("=") for line in outputs.read_text().splitlines()):
            self.context[f"steps.{step['id']}.outputs.{key}"] = value


@pytest.fixture
def remote(tmp_path):
    remote = Remote(tmp_path)
    remote.push("echo two > catalog")
    return remote


@pytest.fixture
def first(remote):
    """A run that has recorded, and has yet to commit."""
    run = Run(remote, "first").until("record")
    assert run.output == "paid\n"
    return run


@pytest.mark.parametrize("project", [".", "servers/my shop"])
@pytest.mark.parametrize(("catalog", "status"), [("two", 0), ("worse", 1)])
def test_the_answers_are_pushed_whatever_the_verdict(tmp_path, project, catalog, status):
    remote = Remote(tmp_path, project)
    remote.push(f"echo {catalog} > catalog")
    run = Run(remote, "run").until()
    assert (run.status, run.used, remote.pushed("cassettes/run")) == (status, [], f"{catalog}\n")
    assert (run.temp / "summary").read_text() == f"judged {catalog}\n"


@pytest.mark.parametrize(
    ("event", "ref", "inputs", "records"),
    [
        ("merge_group", "refs/heads/gh-readonly-queue/main/pr-7-abc", {}, True),
        ("push", "refs/heads/gh-readonly-queue/main/pr-7-abc", {}, True),
        ("push", "refs/heads/main", {}, True),
        ("pull_request", "refs/pull/7/merge", {}, False),
        ("push", "refs/tags/v1", {}, False),
        ("push", "refs/heads/work", {"budget": "0"}, False),
    ],
)
def test_other_runs_push_nothing_and_fail_on_what_stays_stale(remote, event, ref, inputs, records):
    before = remote.shell("origin", "git show-ref").stdout
    run = Run(remote, "run", event, ref, **inputs).until()
    assert (run.output, run.status) == (("paid\n", 0) if records else ("", 1))
    assert remote.shell("origin", "git show-ref").stdout == before


def test_a_second_push_loses_no_answer_and_pays_for_none_again(remote, first):
    remote.push("echo new > code")
    second = Run(remote, "second")
    assert first.until().status == 0
    assert (remote.pushed("cassettes/run"), remote.pushed("code")) == ("two\n", "new\n")
    # The first run's verdict is still on its own commit.
    assert not (first.folder / "code").exists()
    assert (second.until().status, second.output) == (0, "")


def test_a_second_push_that_makes_the_answers_stale_is_recorded_on_top_of_them(remote, first):
    remote.push("echo three > catalog")
    second = Run(remote, "second")
    first.until()
    assert (second.until().output, remote.pushed("cassettes/run")) == ("paid\n", "three\n")


@pytest.mark.parametrize("edit", ["echo accepted > cassettes/baseline.json", "echo three > catalog"])
def test_a_run_never_judges_a_later_commits_code_or_baseline(remote, edit):
    late = Run(remote, "late")
    remote.push(edit)
    late.until()
    assert not (late.folder / "cassettes/baseline.json").exists()
    assert (late.temp / "summary").read_text() == "judged two\n"


def test_answers_that_conflict_overwrite_nothing_and_become_an_artifact(remote, first):
    remote.push("echo theirs > cassettes/run")
    assert (first.until().status, remote.pushed("cassettes/run")) == (0, "theirs\n")
    (artifact,) = first.used
    assert Path(artifact["path"], "run").read_text() == "two\n"


def test_what_the_job_built_is_neither_committed_nor_lost(remote):
    remote.push("echo old > built")
    run = Run(remote, "run")
    remote.shell(
        "run", "echo new > built; git add built; printf 'exit 1' | install /dev/stdin .git/hooks/pre-commit"
    )
    assert run.until().status == 0
    assert (remote.pushed("built"), (run.folder / "built").read_text()) == ("old\n", "new\n")
    assert remote.pushed("cassettes/run") == "two\n"


def test_every_run_of_the_manuals_workflow_gives_a_verdict():
    """A job that is skipped, or whose failure is forgiven, would satisfy a required check."""
    for page in ("how-to/ci.md", "start/mcp-and-skills.md"):
        text = re.search(r"(?ms)^```yaml\n(name: routing.*?)^```", (ROOT / "docs" / page).read_text("utf-8"))
        workflow = yaml.safe_load(text[1])
        # YAML reads the key `on` as true.
        assert workflow[True] == ["push", "pull_request", "merge_group"]
        (job,) = workflow["jobs"].values()
        step = job["steps"][-1]
        assert "pytest-jev-routing@" in step["uses"] and set(step.get("with", ())) <= set(ACTION["inputs"])
        assert {"if", "needs", "continue-on-error"}.isdisjoint([*job, *step, *STEPS[-1]])
