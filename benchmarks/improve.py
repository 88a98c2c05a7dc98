"""What `improve` gains on ToolE's validation half, and how often it confirms a gain that is not there.

Usage: python benchmarks/improve.py DATA [SUITES]. DATA holds toole.csv and its catalog. Exits 1 past a bound.
"""

import contextlib
import io
import json
import shutil
import sys
import tempfile
from pathlib import Path

from free_routers import find, make_suite, measure

from pytest_jev.cli.main import main as jev_routing

LEAST_TOP1 = {"local": 0.59, "embedding": 0.69}
MOST_FALSE_GAINS = 0.05
TOOLE_SETTINGS = """
[tool.jev-routing]
deadline_ms = 600000
routers.embedding = {kind = "embedding", download = true}
"""
# It is right on about 70% of steps, whatever the catalog says, and each catalog flips another 4% of picks.
NOISY_ROUTER = """
import random

def route(state, catalog, seed):
    right = state.request.split()[0]
    is_hit = random.Random(f"{seed} {state.request}").random() < 0.7
    if random.Random(f"{seed} {state.request} {[tool.examples for tool in catalog]}").random() < 0.02:
        is_hit = not is_hit
    return right if is_hit else None
"""


def improve(root, *options):
    with contextlib.chdir(root), contextlib.redirect_stdout(io.StringIO()) as said:
        return jev_routing(["improve", "-o", "better.json", *options]), said.getvalue()


def on_toole(root, data, router):
    make_suite(root, TOOLE_SETTINGS)
    shutil.copy(find(data, "toole.catalog.json"), root / "tools.json")
    with contextlib.chdir(root), contextlib.redirect_stdout(io.StringIO()):
        jev_routing(["import", find(data, "toole.csv"), "--catalog", "tools.json"])
        jev_routing(["split"])
    before = measure(root, router, "validation")["top1"].value
    status, said = improve(root, "--router", router)
    (root / "better.json").replace(root / "tools.json")
    after = measure(root, router, "validation")["top1"].value
    print(f"ToolE, {router}: top1 {before:.1%} before, {after:.1%} after; exit status {status}")
    print(
        *(
            line
            for line in said.splitlines()
            if "onfirmed" in line or "tokens" in line or "that lost" in line
        ),
        sep="\n",
    )
    return after


def share_of_false_gains(root, suites):
    """On 600 independent steps and 6 tools."""
    tools = [f"tool{letter}" for letter in "abcdef"]
    endings = [a + b + c for a in "bcdfghjklm" for b in "aeiou" for c in "nprstvwxyzqh"]
    cases = [
        {"user": f"{tools[n % 6]} {ending}", "expect": [tools[n % 6]]} for n, ending in enumerate(endings)
    ]
    (root / "cases/catalogs").mkdir(parents=True)
    (root / "cases/catalogs/all.json").write_text(json.dumps([{"name": name} for name in tools]))
    # As written cases, any one that broke would refuse the proposal, and the test of a gain would go untried.
    (root / "cases/steps.yaml").write_text(json.dumps({"catalog": "all", "sample": True, "cases": cases}))
    (root / "noisy.py").write_text(NOISY_ROUTER)
    confirmed = 0
    for seed in range(suites):
        router = f'routers.noisy = {{kind = "python", call = "noisy:route", options = {{seed = {seed}}}}}'
        (root / "pyproject.toml").write_text(f'[tool.jev-routing]\nrouter = "noisy"\n{router}\n')
        with contextlib.chdir(root), contextlib.redirect_stdout(io.StringIO()):
            jev_routing(["split"])
        status, said = improve(root)
        assert status in (0, 1), said
        confirmed += status == 0
    return confirmed / suites


if __name__ == "__main__":
    suites = int(sys.argv[2]) if sys.argv[2:] else 400
    with tempfile.TemporaryDirectory() as scratch:
        reached = [
            on_toole(Path(scratch, r), Path(sys.argv[1]).resolve(), r) >= least
            for r, least in LEAST_TOP1.items()
        ]
        false_gains = share_of_false_gains(Path(scratch, "noise"), suites)
    print(f"a router that ignores the catalog: a gain confirmed in {false_gains:.1%} of {suites} suites")
    sys.exit(not all(reached) or false_gains > MOST_FALSE_GAINS)
