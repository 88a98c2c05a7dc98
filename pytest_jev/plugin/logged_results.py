"""Verdicts as test results, which keeps the last line, the exit status and JUnit in step."""

import pytest

from pytest_jev.files.text import printable


def log_result(session: pytest.Session, name: str, verdict: str, reason: str) -> None:
    name, reason = printable(name), printable(reason)
    node, location, hook = f"routing::{name}", ("routing", None, name), session.config.hook
    call = pytest.TestReport(node, location, {"routing": 1}, "passed", None, "call")
    if verdict == "fail":
        call.outcome, call.longrepr = "failed", reason
    elif verdict == "skip":
        call.outcome, call.longrepr = "skipped", (str(session.config.rootpath / "pyproject.toml"), 1, reason)
    # A skipped gate must not turn "no tests ran" into exit status 0.
    if session.testscollected or verdict == "fail":
        session.testscollected += 1
    hook.pytest_runtest_logstart(nodeid=node, location=location)
    hook.pytest_runtest_logreport(report=call)
    hook.pytest_runtest_logreport(report=pytest.TestReport(node, location, {}, "passed", None, "teardown"))
    hook.pytest_runtest_logfinish(nodeid=node, location=location)
