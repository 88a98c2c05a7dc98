"""The --routing-* options, checked."""

from dataclasses import dataclass
from pathlib import Path

import pytest

from pytest_jev.errors import SettingsError
from pytest_jev.model.numbers import amount
from pytest_jev.reports.saving import REPORT_SUFFIXES
from pytest_jev.settings.load import Settings


@dataclass(frozen=True)
class Options:
    partial: bool
    record: str | None
    budget_usd: float
    concurrency: int
    reports: tuple[Path, ...]
    accept: bool
    split: str | None


def options_of(config: pytest.Config, settings: Settings) -> Options:
    given = config.option
    options = Options(
        partial=given.routing_partial,
        record=given.routing_record,
        budget_usd=_number("--routing-budget", given.routing_budget or "1", float, 0),
        concurrency=int(_number("--routing-concurrency", given.routing_concurrency or "8", int, 1)),
        reports=tuple(
            config.invocation_params.dir / Path(name).expanduser() for name in given.routing_report or ()
        ),
        accept=given.routing_accept,
        split=given.routing_split,
    )
    if options.accept and settings.is_experiment:
        raise SettingsError(
            "an experiment cannot be accepted: put the router and state in the settings, "
            "and drop --routing-router and --routing-state"
        )
    if options.record and (getattr(given, "numprocesses", None) or getattr(given, "tx", None)):
        raise SettingsError(
            "--routing-record does not run under pytest-xdist, since cassettes take one writer: "
            "record with -n 0, which is concurrent already (--routing-concurrency)"
        )
    if options.split and not settings.split_path.exists():
        raise SettingsError("--routing-split needs a frozen split: run `jev-routing split` first")
    for path in options.reports:
        if path.suffix.lower() not in REPORT_SUFFIXES:
            raise SettingsError(f"--routing-report {path.name}: end the name in {', '.join(REPORT_SUFFIXES)}")
        if path.resolve() == settings.baseline_path.resolve():
            raise SettingsError("--routing-report would overwrite the baseline: use --routing-accept")
    return options


def _number(option: str, text: str, kind: type[float] | type[int], least: int) -> float:
    try:
        value = amount(kind(text))
    except ValueError:
        value = None
    if value is None or value < least:
        raise SettingsError(
            f"{option} should be a {'whole ' * (kind is int)}number from {least} up, not {text!r}"
        )
    return value
