import pytest
from support import Service

from pytest_jev.experiments.ab.sandbox import MOST_OUTPUT_BYTES, Sandbox


def test_no_network(bubblewrap, tmp_path):
    with Service(lambda body: {}) as service:
        port = service.url.rpartition(":")[2]
        command = f"python3 -S -c \"import socket; socket.create_connection(('127.0.0.1', {port}), 5)\""
        assert Sandbox(None).run(command, tmp_path).status == 0
        assert "ConnectionRefusedError" in bubblewrap.run(command, tmp_path).output


def test_only_the_folder_is_shared(bubblewrap, tmp_path):
    (tmp_path / "work").mkdir()
    (tmp_path / "notes.txt").write_text("private")
    command = f"cat {tmp_path}/notes.txt ../notes.txt; echo a > kept.txt; echo a > ../lost.txt"
    assert "private" not in bubblewrap.run(command, tmp_path / "work").output
    assert sorted(path.name for path in tmp_path.rglob("*.txt")) == ["kept.txt", "notes.txt"]


@pytest.fixture(params=["bubblewrap", "opted out"])
def either(request):
    return request.getfixturevalue("bubblewrap") if request.param == "bubblewrap" else Sandbox(None)


def test_no_keys_in_the_environment(either, tmp_path, monkeypatch):
    monkeypatch.setenv("MY_KEY", "made-up-key")
    output = either.run("env", tmp_path).output
    assert "PATH=" in output
    assert "made-up-key" not in output


def test_time_limit(either, tmp_path):
    assert either.run("sleep 30 & sleep 30", tmp_path, seconds=0.1).status is None


def test_long_output_keeps_both_ends(sandbox, tmp_path):
    output = sandbox.run("seq 100000", tmp_path).output
    assert output.startswith("1\n2\n")
    assert output.endswith("100000\n")
    assert len(output) < MOST_OUTPUT_BYTES + 100


@pytest.mark.parametrize("installed", [False, True])
def test_refuses_without_a_working_bubblewrap(live, monkeypatch, installed):
    live.serve(lambda body: {})
    if installed:
        live.write("bin/bwrap", "#!/bin/sh\necho no namespaces; exit 1\n")
        (live.root / "bin/bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(live.root / "bin"))
    assert live.command("ab", "--chat", "a", "--out", "out") == 2
    assert ("no namespaces" if installed else "not installed") in live.err
    assert "--no-sandbox" in live.err
    assert not live.chat.requests
