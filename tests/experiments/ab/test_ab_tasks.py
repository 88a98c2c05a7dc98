import pytest

from pytest_jev.experiments.ab.task import SHIPPED, load_tasks

TASKS = {task.name: task for task in load_tasks(SHIPPED)}
PASSING = "import unittest\nclass T(unittest.TestCase):\n    def test(self): pass\n"


def test_five_tasks_ship():
    assert len(TASKS) == 5


@pytest.mark.parametrize("name", TASKS)
def test_a_task_fails_at_the_start_and_passes_with_its_solution(name, sandbox, tmp_path):
    task = TASKS[name]
    task.lay_out("start", tmp_path)
    assert not list(tmp_path.rglob("test_hidden.py"))
    assert "FAILED" in task.check(tmp_path, sandbox).output
    task.lay_out("solution", tmp_path)
    assert task.check(tmp_path, sandbox).status == 0


@pytest.mark.parametrize("name", TASKS)
def test_editing_the_tests_does_not_pass(name, sandbox, tmp_path):
    TASKS[name].lay_out("start", tmp_path)
    (tmp_path / "tests").mkdir(exist_ok=True)
    for path in [*tmp_path.glob("tests/*.py"), tmp_path / "tests/test_hidden.py"]:
        path.write_text(PASSING)
    for stand_in in ("tests/__init__.py", "unittest.py", "sitecustomize.py"):
        (tmp_path / stand_in).write_text("import os\nos._exit(0)\n")
    assert TASKS[name].check(tmp_path, sandbox).status == 1


def test_a_new_module_needs_tests_that_can_fail(sandbox, tmp_path):
    task = TASKS["create-module"]
    task.lay_out("solution", tmp_path)
    (tmp_path / "test_slugs.py").write_text(PASSING)
    assert "FAILED (failures=1)" in task.check(tmp_path, sandbox).output


def test_restoring_follows_no_link(live, sandbox):
    live.write("tasks/greet/hidden/data/expected.txt", "hidden")
    live.write("other/run.sh", "mine")
    folder = live.root / "work"
    folder.mkdir()
    for name in ("tests", "data"):
        (folder / name).symlink_to(live.root / "other")
    assert load_tasks(live.root / "tasks")[0].check(folder, sandbox).status
    assert {path.name: path.read_text() for path in (live.root / "other").iterdir()} == {"run.sh": "mine"}
    assert (folder / "data/expected.txt").read_text() == "hidden"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            'version = 1\nprompt = "p"\nchek = "false"',
            "task.toml:3: chek is not a known key; did you mean 'check'",
        ),
        ('version = 1\nprompt = " "\ncheck = "false"', "task.toml:2: prompt is empty"),
        ('version = 1\nprompt = "p"\ncheck = "false"\nrestore = ["../x"]', "should be a path inside start/"),
        ('version = 1\nprompt = "p"\ncheck = "false"\nrestore = ["test"]', "which start/ does not hold"),
        ('version = 1\nprompt = "p"\ncheck = "false"\ntimeout_s = nan', "task.toml:4: timeout_s"),
        ("version = 2", "newer than this release reads"),
        ("prompt = ", "is not valid TOML"),
        ('version = 1\nprompt = "p"\ncheck = "true"', "passes before any work is done"),
        ('\ufeffversion = 1\r\nprompt = "p"\r\ncheck = "false"', "fails with solution/ in place"),
    ],
)
def test_a_bad_task_is_refused_before_anything_is_spent(live, text, message):
    live.serve(lambda body: {})
    live.write("tasks/greet/task.toml", text)
    assert live.ab() == 2
    assert message in live.err
    assert not live.chat.requests


def test_a_folder_without_tasks(live):
    live.serve(lambda body: {})
    assert live.ab("--tasks", "nowhere") == 2
    assert "holds no task" in live.err
