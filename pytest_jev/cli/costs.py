"""jev-routing costs: what this checkout has spent, or what one edit would cost."""

import argparse
from typing import Any

from pytest_jev.cassettes.spending.bills import charges_in, with_bills
from pytest_jev.cassettes.spending.estimates import CHAT_OUTPUT_TOKENS
from pytest_jev.cassettes.spending.ledger import Ledger, count_requests, total_usd
from pytest_jev.cli.output import say
from pytest_jev.providers.prices import usd_in_words
from pytest_jev.runner.evaluator import Evaluator
from pytest_jev.runner.forecast import forecast_edits
from pytest_jev.settings.load import Settings, load_settings
from pytest_jev.settings.targets import lineup_of
from pytest_jev.suite.loading import existing_suite
from pytest_jev.wording.phrases import at_most, counted, dollars, in_columns

_DIFFERS, _NOT_MEASURED = 1, 3

Entries = list[dict[str, Any]]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    either = parser.add_mutually_exclusive_group()
    either.add_argument("--verify", action="store_true", help="check each request against OpenRouter's bill")
    either.add_argument("--forecast", action="store_true", help="what one edit would cost to record")


def run(args: argparse.Namespace) -> int:
    settings = load_settings()
    if args.forecast:
        return _forecast(settings)
    entries = list(Ledger(settings.work_dir).entries())
    if not entries:
        say("nothing has been spent in this checkout")
        return 0
    groups: dict[tuple[str, str], Entries] = {}
    for entry in entries:
        groups.setdefault((str(entry.get("purpose")), str(entry.get("model") or "-")), []).append(entry)
    rows = [[*key, f"{count_requests(group):,}", _total(group)] for key, group in groups.items()]
    rows = [
        ["for", "model", "requests", "cost"],
        *rows,
        ["total", "", f"{count_requests(entries):,}", _total(entries)],
    ]
    say("\n".join(in_columns(rows, words=(0, 1))))
    assumed = [entry for entry in entries if entry.get("is_assumed")]
    if assumed:
        say(f"{counted(count_requests(assumed), 'answer')} had no known cost: {_total(assumed)} is assumed")
    unbilled = count_requests(each for each in entries if each.get("billed_usd") is None) - count_requests(
        assumed
    )
    if unbilled:
        say(f"{counted(unbilled, 'answer is', 'answers are')} priced by tokens: no cost was stated")
    cap = settings.total_budget_usd
    if cap is not None:
        say(f"{usd_in_words(cap - total_usd(entries))} left of total_budget_usd ({usd_in_words(cap)})")
    if not args.verify:
        return 0
    return _verify(entries, settings)


def _forecast(settings: Settings) -> int:
    suite = existing_suite(settings)
    targets = lineup_of(settings).targets
    forecasts = [each for target in targets for each in forecast_edits(Evaluator(suite, target))]
    if not forecasts:
        say("no step is sent to a service, so an edit costs nothing to record")
        return 0
    rows = [["router", "catalog", "steps", "requests", "input tokens", "cost", "with no cache"]]
    for each in forecasts:
        counts = [f"{count:,}" for count in (each.steps, each.requests, each.input_tokens)]
        costs = ["unknown" if usd is None else usd_in_words(usd) for usd in (each.usd, each.uncached_usd)]
        rows.append([each.router, each.catalog, *counts, *costs])
    say("one edit to a catalog makes all of its steps stale. To record them again:")
    say("\n".join(in_columns(rows, words=(0, 1))))
    say(f"these are estimates, with {CHAT_OUTPUT_TOKENS} tokens for a chat model's answer, and no retries")
    for each in forecasts:
        if each.hint:
            say(str(each.hint))
    if any(each.usd is None for each in forecasts):
        say("where the cost is unknown, set usd_per_million_input for the router")
    return 0


def _total(entries: Entries) -> str:
    return dollars(total_usd(entries))


def _verify(entries: Entries, settings: Settings) -> int:
    key_envs: dict[str, list[str]] = {}
    for table in settings.routers.tables:
        service = table.service()
        if service:
            key_envs.setdefault(service.url, []).append(service.key_env or "")
    charges = with_bills(charges_in(entries, key_envs))
    found = [charge for charge in charges if charge.theirs_usd is not None]
    wrong = [charge for charge in found if charge.differs]
    lagging = sum(charge.is_recent for charge in charges if charge.theirs_usd is None)
    absent = len(charges) - len(found) - lagging
    matching = len(found) - len(wrong)
    say(
        f"{matching:,} of {counted(count_requests(entries), 'request')} match the bill, {len(wrong):,} differ"
    )
    lines = [f"{each.id}: ledger ${each.ours_usd:.8f}, bill ${each.theirs_usd:.8f}" for each in wrong]
    for line in at_most(10, lines, "requests"):
        say(f"  {line}")
    for count, why in (
        (lagging, "not on the bill yet, which can lag by minutes; check again later"),
        (absent, "not on the bill, long after they were made"),
        (
            count_requests(entries) - len(charges),
            "not checked: only recent requests to a configured OpenRouter url can be",
        ),
    ):
        if count:
            say(f"{count:,} {why}")
    if wrong:
        return _DIFFERS
    if absent or not found:
        return _NOT_MEASURED
    return 0
