import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import pytest
from scripted import Project, gate, sure


@pytest.fixture
def project(pytester):
    project = Project(pytester)
    for file in "abc":
        project.cases(10, file, agent=file)
    project.answers(
        {f"r{n}": sure("read" if n < 7 else "write", latency_ms=n, model="mock") for n in range(10)}
    )
    project.settings(gate(min=0.5) + gate(min=0.6, interval="clustered"))
    project.run("--routing-accept")
    return project


@contextmanager
def socket_worker(folder):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    command = [sys.executable, "-u", "-m", "execnet.script.socketserver", address]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        try:
            next(line for line in server.stdout if "Accept loop" in line)
            yield address
        finally:
            server.kill()


def saved_by(project, *args):
    result = project.run("--routing-report=out.md", *args)
    results = project.results
    # Two runs may fall in different minutes.
    time = results["origin"].pop("time")
    markdown = (project.path / "out.md").read_text().replace(time, "")
    return result.ret, result.parseoutcomes(), results, markdown


def test_pitfall_three_workers_give_the_same_results(project):
    alone = saved_by(project)
    assert project.verdicts == {"top1": "pass", "top1-2": "fail", "regression": "pass"}
    assert saved_by(project, "-n", "3") == alone


def test_socket_workers_give_the_same_results(project):
    with ExitStack() as stack:
        addresses = [stack.enter_context(socket_worker(project.path)) for _ in range(2)]
        workers = [word for at in addresses for word in ("--tx", f"socket={at}//chdir={project.path}")]
        assert saved_by(project, "--dist=loadfile", *workers) == saved_by(project)


def test_a_crashed_worker_fails_the_gates(project):
    project.cases([{"user": "crash", "expect": "read"}], "d")
    project.answers({"crash": "crash"})
    result = project.run("-n", "2")
    assert (result.ret, set(project.verdicts.values())) == (1, {"fail"})
    result.stdout.fnmatch_lines(["NOT MEASURED  1 of 31 steps*", "*its worker crashed (d::1)"])
