"""What a proposal's one look at the validation half says, and how often that half has been looked at."""

import json
import math
from collections import Counter

from pytest_jev.analysis.regression_rules import FEWEST_GROUPS, SUITE_LEVEL
from pytest_jev.evaluation.suite import Suite
from pytest_jev.experiments.candidates import Comparison
from pytest_jev.files.validation import require_version
from pytest_jev.files.workdir import append_line, read_lines, sole_writer
from pytest_jev.model.results import Regression
from pytest_jev.recording.digests import short_digest
from pytest_jev.stats.power import growth_to_settle

_VERSION = 1


def is_confirmed(regression: Regression) -> bool:
    return regression.is_better and not regression.failures


def steps_to_settle(comparison: Comparison) -> int | None:
    """How many more validation steps would show a gain of this size. None where there is no gain."""
    regression = comparison.regression
    if regression.difference <= 0:
        return None
    group_of = {step.id: step.group for step in comparison.after.steps}
    gains = Counter(group_of[flip.id] for flip in regression.fixed)
    gains.subtract(group_of[flip.id] for flip in regression.broken)
    growth = max(growth_to_settle(list(gains.values()), SUITE_LEVEL), FEWEST_GROUPS / len(+gains))
    return max(1, math.ceil(regression.paired * (growth - 1)))


def count_confirmation(suite: Suite) -> int:
    """Notes one more, and gives the number made on this half so far."""
    work_dir = suite.settings.work_dir
    path = work_dir / "confirmations.jsonl"
    half = short_digest(*sorted(group for group, half in (suite.split or {}).items() if half == "validation"))
    with sole_writer(work_dir):
        earlier = [entry for _, entry in read_lines(path)]
        for entry in earlier:
            require_version(entry, _VERSION, path)
        append_line(path, json.dumps({"version": _VERSION, "half": half}))
    return 1 + sum(entry.get("half") == half for entry in earlier)
