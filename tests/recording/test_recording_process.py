"""A recording as a process: its connections, its progress, its lock, and being stopped."""

import os
import signal
import subprocess
import threading
from contextlib import contextmanager, suppress

import pytest
from recording_project import Stall, number_of, right
from support import choice_answer

from pytest_jev.cassettes.spending import pool

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals and terminals")


@contextmanager
def recording(project, mode, stdout=subprocess.PIPE):
    command = project.command(f"--routing-record={mode}", "--routing-concurrency=4")
    with subprocess.Popen(command, stdout=stdout, stderr=subprocess.STDOUT, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture
def _ctrl_c_works():
    """A shell's background job ignores SIGINT, and so would the processes that it starts."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_connections_are_kept_alive(project, service):
    project.cases(40)
    project.record(concurrency=4).assert_outcomes(passed=40)
    assert len(service.requests) == 40 and len(service.connections) <= 8
    service.connections.clear()
    project.record(mode="all", concurrency=1)
    assert len(service.connections) == 1


def test_https_goes_through_one_tunnel_of_the_proxy(project, proxy, monkeypatch):
    project.configure(url=f"{proxy.url}/v1/systemone")
    project.record().assert_outcomes(passed=4)
    assert proxy.tunnels == [proxy.url.removeprefix("https://")]
    monkeypatch.setenv("HTTPS_PROXY", "ftp://name:hunter22@127.0.0.1")
    project.run().assert_outcomes(passed=4)
    result = project.record(mode="all")
    assert result.ret == 2 and "Set HTTPS_PROXY" in result.text and "hunter22" not in result.text


def test_ci_gets_plain_lines_of_progress(project, service, monkeypatch):
    monkeypatch.setenv("CI", "true")
    monkeypatch.setattr(pool, "_SECONDS_BETWEEN_LINES", 0)
    monkeypatch.setattr(pool, "_SECONDS_BETWEEN_UPDATES", 0.005)

    def slow_last_step(body):
        threading.Event().wait(0.1 * (number_of(body) == 3))
        return choice_answer("read", cost=0.01)

    service.answer = slow_last_step
    result = project.record()
    result.stdout.fnmatch_lines(
        [
            "routing: recording 4 of 4 steps, estimated cost under $0.0001, cap $1.00",
            "routing: 3/4 done, $0.03 spent, * s left",
            "routing: recorded 4 of 4 steps, $0.04 spent",
        ]
    )
    assert "\x1b" not in result.text


@posix_only
@pytest.mark.usefixtures("_ctrl_c_works")
def test_a_terminal_gets_a_bar_and_ctrl_c_drains_and_saves(project, service, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "100")
    project.cases(20)
    service.answer = stall = Stall(6, choice_answer("read", cost=0.01))
    screen, terminal = os.openpty()
    shown = bytearray()

    def read_until(text):
        with suppress(OSError):
            while text.encode() not in shown and (more := os.read(screen, 4096)):
                shown.extend(more)
        assert text.encode() in shown, shown.decode()

    with recording(project, "stale", terminal) as process:
        os.close(terminal)
        stall.wait_until_holding(4)
        read_until("6/20 done, $0.06 spent, ")
        process.send_signal(signal.SIGINT)
        read_until("waiting for the requests in flight")
        stall.release.set()
        read_until("run the same command to resume")
        assert process.wait(30) == 2
    os.close(screen)
    assert b"\x1b[2K" in shown and b"recorded 10 of 20 steps, $0.10 spent" in shown
    assert len(project.stored()) == len(project.asked()) == 10
    project.record().assert_outcomes(passed=20)
    assert len(project.asked()) == 10


@posix_only
@pytest.mark.parametrize("mode", ["stale", "all"])
def test_after_a_kill_only_the_requests_in_flight_are_paid_again(project, service, mode):
    project.cases(20)
    if mode == "all":
        service.answer = lambda body: choice_answer("write")
        project.record(concurrency=4)
        project.asked()
    service.answer = stall = Stall(9, choice_answer("read"))
    with recording(project, mode) as process:
        stall.wait_until_holding(4)
        second = project.record()
        assert second.ret == 2 and "another recording is running" in second.text
        assert project.cli("prune")[0] == 2
        process.send_signal(signal.SIGKILL)
        process.wait(30)
    stall.release.set()
    assert len(project.asked()) == 13 and "an interrupted recording left answers" in project.cli("status")[1]
    service.answer = right
    project.record(mode=mode).assert_outcomes(passed=20)
    assert len(project.asked()) == 11
    if mode == "all":
        project.record(mode="all")
        assert len(project.asked()) == 20


def test_recording_is_refused_under_xdist(project):
    pytest.importorskip("xdist")
    result = project.record("-p", "xdist.plugin", "--numprocesses=2")
    assert result.ret == 4 and "does not run under pytest-xdist" in result.text
    assert project.asked() == []
