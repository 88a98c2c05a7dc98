import gc
import os
from pathlib import Path

import pytest
from installed_modules import ModulesSnapshot
from quick_pytest import remember_searches, rewrite_only_tests

from pytest_jev.plugin.pytest_internals import meaning_of

# These would slow every pytest that a test starts: by their imports, or the last by collecting garbage.
SLOW_PLUGINS = ("langsmith_plugin", "huggingface_hub", "anyio", "platformdirs", "unraisableexception")
WITHOUT_SLOW_PLUGINS = " ".join(f"-p no:{name}" for name in SLOW_PLUGINS)

# Stored samples, some of which are whole projects.
collect_ignore = ["formats"]

# The tests that import the SDKs and agent frameworks, which take a worker many seconds to load.
WITH_FRAMEWORKS = (
    "tests/agent/",
    "tests/apis/",
    "tests/catalogs/test_framework_catalogs.py",
    "tests/catalogs/test_server_processes.py::test_a_frameworks_server",
    "tests/catalogs/test_whole_hosts.py::test_a_server_objects",
    "tests/docs/test_docs.py::test_a_recipe",
    "tests/docs/test_docs.py::test_a_way_in",
    "tests/cli/test_own_start.py",
    "tests/plugin/test_several_routers.py::test_a_server",
    "tests/experiments/ab/test_ab_apis.py",
    "tests/evaluation/test_agents.py",
    "tests/importers/test_import_frameworks.py",
    "tests/recording/test_turns.py",
    "tests/spending/test_every_attempt.py",
    "tests/spending/test_prompt_cache.py::test_runs_cost_the_least",
)
# These start first, so that no worker is left with a long file at the end.
SLOW = ("tests/docs/", "tests/experiments/", "tests/plugin/", "tests/recording/", "tests/reports/")


def pytest_configure(config):
    # Most of the heap is imported modules, and searching it for garbage finds none.
    gc.set_threshold(50_000, 20, 100)
    # Before the larger imports, which is why they stand inside functions here.
    rewrite_only_tests(config)
    from hypothesis import HealthCheck, settings

    settings.register_profile(
        "seeded",
        derandomize=True,
        max_examples=60,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    settings.load_profile("seeded")


def pytest_collection():
    from hypothesis import given, strategies

    # The first example searches the whole heap for garbage, which is quick only now.
    given(strategies.none())(lambda _: None)()


def pytest_sessionfinish():
    # pytest and Python would each search it several times more on their way out.
    gc.freeze()


def pytest_collection_modifyitems(config, items):
    if hasattr(config, "workerinput"):
        items.sort(
            key=lambda item: (not item.nodeid.startswith(WITH_FRAMEWORKS), not item.nodeid.startswith(SLOW))
        )


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_make_scheduler(config, log):
    """Each file goes to one worker, so that its fixtures are built once, and all frameworks to the same."""
    if config.option.dist != "load":
        return None
    from xdist.scheduler import LoadFileScheduling

    class Scheduling(LoadFileScheduling):
        def _split_scope(self, nodeid):
            return "frameworks" if nodeid.startswith(WITH_FRAMEWORKS) else super()._split_scope(nodeid)

    config.option.loadscopereorder = False
    return Scheduling(config, log)


def pytest_ignore_collect(config):
    """`pytest -m routing` runs the example, which must not need the dev extra that these tests import."""
    return True if meaning_of(config.option.markexpr) == "asks" else None


@pytest.fixture(scope="session")
def shared_data():
    folder = os.environ.get("JEV_ROUTING_DATA")
    if not folder:
        pytest.skip("JEV_ROUTING_DATA is not set")
    return Path(folder).resolve()


@pytest.fixture(scope="session", autouse=True)
def _quick_runs_in_this_process(tmp_path_factory):
    folder = tmp_path_factory.getbasetemp()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("_pytest.pytester.SysModulesSnapshot", lambda preserve: ModulesSnapshot(folder))
        remember_searches(patch)
        yield


@pytest.fixture(scope="session")
def _no_certificates(tmp_path_factory):
    return str(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(autouse=True)
def _plain_environment(monkeypatch, _no_certificates):
    from pytest_jev.plugin.run_options import CI_VARIABLES

    for name in (
        "OPENROUTER_API_KEY",
        "TYPESAFE_API_KEY",
        "OPENAI_API_KEY",
        "ANTHROPIC_API_KEY",
        "GEMINI_API_KEY",
        "OLLAMA_HOST",
        "GOOGLE_API_KEY",
        "ANTHROPIC_BASE_URL",
        "OPENAI_BASE_URL",
        "GOOGLE_GEMINI_BASE_URL",
        *CI_VARIABLES,
    ):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PYTEST_ADDOPTS", WITHOUT_SLOW_PLUGINS)
    # Loading the system's certificates takes longer than a small recording, and loopback needs none.
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.setenv("SSL_CERT_DIR", _no_certificates)


@pytest.fixture
def pytester(pytester, monkeypatch):
    """pytest's own fixture clears this variable."""
    monkeypatch.setenv("PYTEST_ADDOPTS", WITHOUT_SLOW_PLUGINS)
    return pytester


@pytest.fixture
def save(tmp_path, monkeypatch):
    """Writes a file, byte for byte, into an empty working folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)

    def save(name, content):
        path = Path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs jev-routing in an empty project, and gives its exit status and all of its output."""
    from pytest_jev.cli.main import main

    (tmp_path / "pyproject.toml").touch()
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        try:
            status = main(arguments)
        except SystemExit as stopped:
            status = stopped.code
        return status, "".join(capsys.readouterr())

    return run
