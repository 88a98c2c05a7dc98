"""Measures the free routers on tau-bench and BFCL: the tables of docs/reference/free-routers.md.

Each suite is imported, split, recorded and scored as a user's would be. Exits 1 if `learned` misses its aims.
"""

import argparse
import contextlib
import io
import json
import sys
import tempfile
from pathlib import Path

from pytest_jev.base.decision import State
from pytest_jev.base.errors import RoutingError
from pytest_jev.base.tools import Catalog
from pytest_jev.cli.main import main as jev_routing
from pytest_jev.production.planner.planner import SHORTLIST_SIZE, Planner
from pytest_jev.runner.api import evaluate, load_router
from pytest_jev.runner.evaluator import Evaluator
from pytest_jev.runner.record import record_suite
from pytest_jev.settings.load import load_settings
from pytest_jev.settings.targets import target_of
from pytest_jev.suite.loading import load_suite

TAU = "tau-bench-airline-gpt-4o.json"
TAU_TOOLS = "tau-bench-airline.openai-tools.json"
MULTIPLE, IRRELEVANCE = "BFCL_v4_multiple.json", "BFCL_v4_irrelevance.json"
LEAD_OVER_REPEAT_LAST, LEAST_TOP2 = 0.10, 0.75
AIMS = {"top1": 0.63, "overall": 0.60}


def settings_text(reranker):
    rules = json.dumps(str(Path(__file__).with_name("airline-rules.yaml").resolve()))
    lines = [
        # In-process routers are timed by the wall clock, and a busy machine must not cost them a hit.
        "[tool.jev-routing]\ndeadline_ms = 600000\n[tool.jev-routing.routers]",
        f'rules = {{kind = "rules", path = {rules}}}',
        'embedding = {kind = "embedding", download = true}',
    ]
    if reranker:
        name = json.dumps(str(Path(reranker).resolve()) if Path(reranker).is_dir() else reranker)
        lines.append(f'reranked = {{kind = "embedding", download = true, reranker = {name}}}')
    return "\n".join(lines)


def find(data, name):
    found = [path for path in sorted(data.rglob(name)) if path.parent.name != "possible_answer"]
    return str(found[0]) if found else sys.exit(f"{data} holds no {name}; see docs/reference/free-routers.md")


def make_suite(root, settings, *commands):
    root.mkdir(parents=True)
    (root / "pyproject.toml").write_text(settings, encoding="utf-8")
    with contextlib.chdir(root), contextlib.redirect_stdout(io.StringIO()):
        for command in commands:
            if jev_routing(command):
                sys.exit(f"jev-routing {' '.join(command)} failed")
    return root


def measure(root, router, split=None):
    target = target_of(load_settings(root), router)
    if target.is_recorded:
        suite = load_suite(target.settings)
        record_suite(
            Evaluator(suite, target), suite.routed, mode="stale", budget_usd=1, concurrency=1, say=len
        )
    results = evaluate(root, router=router, split=split)
    if errors := [step.error for step in results.steps if step.error]:
        sys.exit(f"{router} was not measured on {len(errors)} steps: {errors[0]}")
    return results.metrics


def cell(figure):
    return f"{figure.value:.0%} ({figure.clustered_low * 100:.0f}-{figure.clustered_high * 100:.0f})"


def print_routers(routers, tau, multiple, irrelevance):
    print(
        "| Router | tau `top1` | tau `top2` | tau `abstain` | `multiple` `top1` | `irrelevance` `abstain` |"
    )
    print("|---|---|---|---|---|---|")
    on_tau = {}
    for router in routers:
        on_tau[router] = measure(tau, router, "validation")
        figures = [on_tau[router][metric] for metric in ("top1", "top2", "abstain")]
        # The rules name the airline's tools, and no others.
        if router != "rules":
            figures += [measure(multiple, router)["top1"], measure(irrelevance, router)["abstain"]]
        cells = [*map(cell, figures), "", ""][:5]
        print(f"| `{router}` | {' | '.join(cells)} |", flush=True)
    print(f"| Steps | {' | '.join(str(figure.n) for figure in figures)} |")
    return on_tau


def print_shortlists(root):
    cases = load_suite(load_settings(root)).routed
    pooled = Catalog(tuple({tool.name: tool for case in cases for tool in case.catalog}.values()))
    print(f"\nRecall of a shortlist of {SHORTLIST_SIZE} from the {len(pooled)} tools of `multiple`:")
    for name in ("local", "embedding"):
        planner = Planner(
            lambda *_: None, shortlist=load_router(name, root), timeout_ms=600_000, chains=False
        )
        kept = [set(planner(State(case.step.user), pooled).shortlist) & set(case.expected) for case in cases]
        print(f"{name}: {sum(map(bool, kept))} of {len(kept)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder that holds the data sets, at any depth")
    parser.add_argument("--reranker", help="a cross-encoder's hub name or folder: adds the row `reranked`")
    args = parser.parse_args()
    data, settings = args.data.resolve(), settings_text(args.reranker)
    routers = ["repeat-last", "most-frequent", "rules", "local", "embedding"]
    if args.reranker:
        routers.append("reranked")
    routers.append("learned")
    with tempfile.TemporaryDirectory() as scratch:
        importing_tau = ["import", find(data, TAU), "--catalog", find(data, TAU_TOOLS)]
        tau = make_suite(Path(scratch, "tau"), settings, importing_tau, ["split"])
        multiple = make_suite(Path(scratch, "multiple"), settings, ["import", find(data, MULTIPLE)])
        # An import in which no step has a tool is refused, so the other set comes along and is deleted.
        both = ["import", find(data, IRRELEVANCE), find(data, MULTIPLE)]
        irrelevance = make_suite(Path(scratch, "irrelevance"), settings, both)
        for path in irrelevance.glob("cases/**/*.yaml"):
            if "multiple" in str(path.relative_to(irrelevance)):
                path.unlink()
        on_tau = print_routers(routers, tau, multiple, irrelevance)
        print_shortlists(multiple)
    lead = on_tau["learned"]["top1"].value - on_tau["repeat-last"]["top1"].value
    top2 = on_tau["learned"]["top2"].value
    print(f"\nlearned: top1 {lead * 100:+.1f} points on repeat-last (aim {LEAD_OVER_REPEAT_LAST * 100:+.0f})")
    print(f"learned: top2 {top2:.1%} (aim {LEAST_TOP2:.0%})")
    missed = lead < LEAD_OVER_REPEAT_LAST or top2 < LEAST_TOP2
    for metric, aim in AIMS.items():
        value = on_tau["learned"][metric].value
        print(f"learned: {metric} {value:.1%} (aim {aim:.0%})")
        missed |= value < aim
    return int(missed)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except RoutingError as error:
        sys.exit(str(error))
