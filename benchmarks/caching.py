"""What the prompt cache saves when a suite is recorded. Exits 1 past a bound.

Usage: python benchmarks/caching.py DATA [ROW...], where DATA is a folder that holds tau-bench.
The service is a stand-in on loopback that bills by each provider's documented rules, so every figure is
simulated. It takes about a minute.
"""

import sys
import tempfile
from collections import deque
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))

from billing_apis import Billing
from free_routers import TAU, TAU_TOOLS, find, make_suite
from support import Service

from pytest_jev import Run, Step
from pytest_jev.base.text import write_text
from pytest_jev.cassettes.spending.ledger import Ledger
from pytest_jev.runner.evaluator import Evaluator
from pytest_jev.runner.record import record_suite
from pytest_jev.settings.load import settings_at
from pytest_jev.suite.case_files import dump_cases
from pytest_jev.suite.loading import load_suite

CONCURRENCY, LEAST_SAVING, MOST_LEDGER_ERROR = 8, 9, 0.02
# The prices are left to the price list.
SETTINGS = """
[tool.jev-routing]
router = "model"

[tool.jev-routing.routers.model]
kind = "chat"
url = "{url}"
api = "{api}"
model = "{model}"
cache = true
"""
PROVIDERS = {"anthropic": ("anthropic", "claude-sonnet-5-6"), "openai": ("responses", "gpt-6.2-sol")}
ROWS = [f"{rules}-{shape}" for shape in ("runs", "cases") for rules in PROVIDERS]


def as_independent_cases(root):
    """Each run's first message, under the same tools and system prompt."""
    runs = [cases[0].run for cases in load_suite(settings_at(root)).files.values()]
    for path in root.glob("cases/**/*.yaml"):
        if "catalogs" not in path.parts:
            path.unlink()
    messages = dict.fromkeys(run.steps[0].user for run in runs)
    steps = tuple(Step(id=f"c{n}", user=message, expect=()) for n, message in enumerate(messages))
    cases = Run(steps=steps, catalog=runs[0].catalog, context=runs[0].context, independent=True)
    write_text(root / "cases/openings.yaml", dump_cases(cases))


def measure(root, data, row):
    rules, shape = row.split("-")
    api, model = PROVIDERS[rules]
    billing, said = Billing(api, rules), []
    with Service(billing) as service:
        # It would otherwise hold every request.
        service.requests = service.headers = deque(maxlen=1)
        importing = ["import", find(data, TAU), "--catalog", find(data, TAU_TOOLS)]
        make_suite(root, SETTINGS.format(url=service.url, api=api, model=model), importing)
        if shape == "cases":
            as_independent_cases(root)
        suite = load_suite(settings_at(root))
        record_suite(
            Evaluator(suite),
            suite.routed,
            mode="stale",
            budget_usd=50,
            concurrency=CONCURRENCY,
            say=said.append,
        )
    ledger_usd = Ledger(suite.settings.work_dir).total_usd()
    plain, saving = billing.plain_input_usd, billing.plain_input_usd / billing.input_usd
    print(
        f"{row}: {len(suite.routed):,} steps, {billing.input_tokens / 1e6:.2f} million tokens, "
        f"{billing.most_at_once} at once. Input ${billing.input_usd:.2f} against ${plain:.2f}: {saving:.1f} "
        f"times less, of at most {plain / billing.least_input_usd:.1f}. "
        f"Ledger ${ledger_usd:.4f}, bill ${billing.usd:.4f}; {billing.unread_entries} entries were never read"
    )
    print("".join(f"  {line}\n" for line in said if " done, " not in line), end="", flush=True)
    is_ledger_right = abs(ledger_usd / billing.usd - 1) <= MOST_LEDGER_ERROR
    return is_ledger_right and (row != ROWS[0] or saving >= LEAST_SAVING)


if __name__ == "__main__":
    if not sys.argv[1:] or set(sys.argv[2:]) - set(ROWS):
        sys.exit(f"{__doc__}The rows are: {', '.join(ROWS)}")
    with tempfile.TemporaryDirectory() as scratch:
        rows = sys.argv[2:] or ROWS
        held = [measure(Path(scratch, row), Path(sys.argv[1]).resolve(), row) for row in rows]
    sys.exit(not all(held))
