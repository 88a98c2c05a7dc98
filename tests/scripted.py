"""Small projects whose router answers from a script, for tests of the plugin."""

import json
import xml.etree.ElementTree as ET

TOOLS = ("read", "write", "search")
ROUTER = """
import json, os
from pytest_jev import Decision

def route(state, catalog):
    answer = json.load(open("answers.json")).get(state.request, "read")
    if answer == "raise":
        raise ValueError("no luck")
    if answer == "crash":
        os._exit(1)
    return Decision(**answer) if isinstance(answer, dict) else answer
"""


def gate(metric="top1", **keys):
    lines = [f"{key} = {json.dumps(value)}" for key, value in {"metric": metric, **keys}.items()]
    return "\n[[tool.jev-routing.gates]]\n" + "\n".join(lines) + "\n"


def sure(choice, probability=0.9, **fields):
    other = "search" if choice != "search" else "write"
    return {"choice": choice, "probabilities": {choice: probability, other: 1 - probability}, **fields}


class Project:
    """Case `cN` has the request "rN" and the label `read`, which is also the router's usual answer.

    It needs no baseline unless its settings say so. With `sample`, its cases are a sample of traffic.
    """

    def __init__(self, pytester, sample=False):
        self.head = {"sample": True} if sample else {}
        self.pytester = pytester
        self.path = pytester.path
        self.write("scripted_router.py", ROUTER)
        self.catalog(*TOOLS)
        self.answers({})
        self.settings()

    def write(self, name, content):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content, indent=1), "utf-8")
        return path

    def settings(self, text="", before=""):
        optional = "require_baseline = false\n" * ("require_baseline" not in text)
        self.write(
            "pyproject.toml",
            f'{before}\n[tool.jev-routing.routers.scripted]\nkind = "python"\n'
            'call = "scripted_router:route"\n'
            f'[tool.jev-routing]\nrouter = "scripted"\n{optional}{text}',
        )

    def catalog(self, *names):
        self.write(
            "cases/catalogs/tools.yaml", {"tools": [{"name": n, "description": f"To {n}"} for n in names]}
        )

    def cases(self, cases, file="suite", key="cases", **head):
        if isinstance(cases, int):
            cases = [{"id": f"c{n}", "user": f"r{n}", "expect": ["read"]} for n in range(cases)]
        self.write(f"cases/{file}.yaml", {"version": 1, "catalog": "tools", **self.head, **head, key: cases})
        return cases

    def answers(self, answers):
        self.write("answers.json", answers)

    def hits(self, hits, of):
        self.cases(of)
        self.answers({f"r{n}": "write" for n in range(hits, of)})

    def run(self, *args):
        # Looking through every installed package for plugins takes longer than most of these runs.
        plugins = ["--disable-plugin-autoload", "-p", "jev_routing"]
        if {"-n", "--tx"} & set(args):
            plugins += ["-p", "xdist"]
        reports = ["--junitxml=junit.xml", "--routing-report=out.json"]
        return self.pytester.runpytest(*plugins, "-m", "routing", *reports, *args)

    @property
    def results(self):
        return json.loads((self.path / "out.json").read_text())

    @property
    def verdicts(self):
        return {each["name"]: each["verdict"] for each in self.results["gates"]}

    @property
    def reasons(self):
        return {each["name"]: each["reason"] for each in self.results["gates"]}

    @property
    def breaches(self):
        """The rules of the regression gate that failed, each with its tool."""
        return [(each["rule"], each.get("tool")) for each in self.results["regression"].get("breaches", ())]

    @property
    def errors(self):
        return [step["error"] for step in self.results["steps"] if step.get("error")]

    @property
    def junit(self):
        return ET.parse(self.path / "junit.xml").getroot()[0]
