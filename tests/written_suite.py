"""An accepted suite of written cases, and a scripted loopback chat model to break them with."""

import json
from collections import Counter

import pytest
from recording_project import TOOLS, Project, number_of
from scripted_chat import calling, completion, saying

from pytest_jev import evaluate

EDITED = TOOLS | {"search": "Search, and whatever else."}


class Model:
    """Picks `read`, unless `script[case, is_edited]` lists picks, of which the last stays. "" is no reply."""

    def __init__(self):
        self.script, self.asked = {}, Counter()

    def __call__(self, body):
        key = number_of(body), "whatever" in json.dumps(body) or body["model"] == "small"
        picks = self.script.get(key, ["read"])
        self.asked[key] += 1
        pick = picks[min(self.asked[key], len(picks)) - 1]
        if body["messages"][-1]["role"] == "tool":
            return completion(saying("Done.")) | {"model": body["model"]}
        message = calling((pick, {"path": "a.txt"})) if pick else saying("")
        return completion(message, completion_tokens=50) | {"model": body["model"]}


class Suite(Project):
    def configure(self, top="", **router):
        keys = {"kind": "chat", "key_env": None, "usd_per_million_output": 1}
        super().configure(f'require_baseline = true\ncassette_requests = "digest"\n{top}', **keys | router)

    def edit(self, **picks):
        self.service.answer.script |= {(int(case[1:]), True): each for case, each in picks.items()}
        self.catalog(EDITED)
        self.asked()

    def verdicts(self):
        return {step.id[5:]: step.verdict.kind for step in evaluate().steps if step.verdict}

    def listed(self, count, **keys):
        """The usual cases, with more keys for some."""
        usual = {f"c{n}": {"id": f"c{n}", "user": f"request {n}", "expect": ["read"]} for n in range(count)}
        return [case | keys.get(name, {}) for name, case in usual.items()]


@pytest.fixture
def suite(project, pytester, service, capsys):
    """Eight accepted cases, of which c7 is a known miss."""
    service.answer = Model()
    service.answer.script = {(7, False): ["write"], (7, True): ["search"]}
    suite = Suite(pytester, service, capsys)
    suite.cases(8)
    assert suite.record("--routing-accept").ret == 0
    return suite
