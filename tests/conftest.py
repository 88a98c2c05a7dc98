import gc
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings, strategies
from installed_modules import ModulesSnapshot

from pytest_jev.plugin.pytest_internals import meaning_of

# These would slow every pytest that a test starts: by their imports, or the last by collecting garbage.
SLOW_PLUGINS = ("langsmith_plugin", "huggingface_hub", "anyio", "platformdirs", "unraisableexception")
WITHOUT_SLOW_PLUGINS = " ".join(f"-p no:{name}" for name in SLOW_PLUGINS)

# Stored samples, some of which are whole projects.
collect_ignore = ["formats"]


def pytest_configure():
    # Most of the heap is imported modules, and searching it for garbage finds none.
    gc.set_threshold(50_000, 20, 100)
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
    # The first example searches the whole heap for garbage, which is quick only now.
    given(strategies.none())(lambda _: None)()


def pytest_sessionfinish():
    # pytest and Python would each search it several times more on their way out.
    gc.freeze()


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_make_scheduler(config, log):
    """Each file goes to one worker, so that its fixtures are built once."""
    from xdist.scheduler import LoadFileScheduling

    return LoadFileScheduling(config, log) if config.option.dist == "load" else None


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
def _keep_installed_modules(tmp_path_factory):
    """Some libraries break when they are imported twice, and pytester has no public way to spare them."""
    folder = tmp_path_factory.getbasetemp()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("_pytest.pytester.SysModulesSnapshot", lambda preserve: ModulesSnapshot(folder))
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
