import pytest

from pytest_jev.cli.main import main


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs jev-routing in an empty project, and gives its exit status and all of its output."""
    (tmp_path / "pyproject.toml").touch()
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        try:
            status = main(arguments)
        except SystemExit as stopped:
            status = stopped.code
        return status, "".join(capsys.readouterr())

    return run
