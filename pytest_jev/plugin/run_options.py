"""The --routing-* options, checked."""

import os
from argparse import ArgumentTypeError
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import pytest

from pytest_jev.base.errors import SettingsError
from pytest_jev.base.json_values import non_negative, positive_int
from pytest_jev.gate.results_file import REPORT_SUFFIXES
from pytest_jev.plugin.report_files import report_paths
from pytest_jev.settings.targets import BASELINE_FILE, Lineup

# Most services set CI. The rest are Jenkins, Azure Pipelines, TeamCity, Bamboo, CodeBuild and GoCD.
CI_VARIABLES = (
    "CI",
    "BUILD_NUMBER",
    "JENKINS_URL",
    "TF_BUILD",
    "TEAMCITY_VERSION",
    "bamboo_buildKey",
    "CODEBUILD_BUILD_ID",
    "GO_PIPELINE_NAME",
)

_Number = TypeVar("_Number", int, float)


@dataclass(frozen=True)
class Options:
    # A skipped gate then fails.
    needs_every_gate: bool
    record: str | None
    budget_usd: float
    concurrency: int
    reports: tuple[Path, ...]
    accept: bool
    split: str | None
    tags: frozenset[str]
    # Whether a report, the baseline or the verbose tables will read more of a step than its verdict.
    wants_details: bool


def options_of(config: pytest.Config, lineup: Lineup) -> Options:
    given = config.option
    options = Options(
        needs_every_gate=_is_ci() and not given.routing_partial,
        record=given.routing_record,
        budget_usd=_number("--routing-budget", given.routing_budget or "1", non_negative),
        concurrency=_number("--routing-concurrency", given.routing_concurrency or "8", positive_int),
        reports=report_paths(config),
        accept=given.routing_accept,
        split=given.routing_split,
        tags=frozenset(given.routing_tag or ()),
        wants_details=bool(given.routing_report or given.routing_accept or config.get_verbosity() > 0),
    )
    if options.accept and not all(target.is_gated for target in lineup.targets):
        raise SettingsError(
            "an experiment cannot be accepted: put the router and state in the settings, "
            "and drop --routing-router and --routing-state"
        )
    if options.accept and lineup.left_out:
        raise SettingsError("only a run of every listed router can be accepted: drop --routing-router")
    if options.record and (getattr(given, "numprocesses", None) or getattr(given, "tx", None)):
        raise SettingsError(
            "--routing-record does not run under pytest-xdist, since cassettes take one writer: "
            "record with -n 0, which is concurrent already (--routing-concurrency)"
        )
    if options.split and not lineup.settings.split_path.exists():
        raise SettingsError("--routing-split needs a frozen split: run `jev-routing split` first")
    for path in options.reports:
        if path.suffix.lower() not in REPORT_SUFFIXES:
            raise SettingsError(f"--routing-report {path.name}: end the name in {', '.join(REPORT_SUFFIXES)}")
        if (
            path.name == BASELINE_FILE
            and lineup.settings.cassettes_dir.resolve() in path.resolve().parents[:2]
        ):
            raise SettingsError("--routing-report would overwrite the baseline: use --routing-accept")
    return options


def _is_ci() -> bool:
    return any(os.environ.get(name) for name in CI_VARIABLES)


def _number(option: str, text: str, read: Callable[[str], _Number]) -> _Number:
    try:
        return read(text)
    except ArgumentTypeError as error:
        raise SettingsError(f"{option} {error}") from error
