"""The recorded examples replay as they are committed, with no model."""

import json
import shutil
from pathlib import Path

ROOT = Path(__file__).parents[2]


def replay(pytester):
    for name in ("cases", "cassettes"):
        shutil.copytree(ROOT / name, pytester.path / name)
    shutil.copy(ROOT / "pyproject.toml", pytester.path)
    pytester.mkdir("tests")
    status = pytester.inline_run("-m", "routing", "--routing-report=results.json").ret
    return status, json.loads((pytester.path / "results.json").read_text("utf-8"))


def cases_by_verdict(results, kind):
    steps = [step for step in results["steps"] if (step.get("verdict") or {}).get("kind") == kind]
    return [step["id"].partition("::")[2] for step in steps]


def test_the_example_passes_on_a_real_models_answers(pytester):
    status, results = replay(pytester)
    assert status == 0 and results["models"] == ["SmolLM2-1.7B-Instruct"]
    assert len(results["steps"]) == 24 and len(cases_by_verdict(results, "known miss")) == 4


def test_the_bad_edit_is_the_example_with_one_description_changed():
    edited = ROOT / "examples/bad-edit"
    for name in ("cases/shop.yaml", "cassettes/baseline.json"):
        assert (edited / name).read_bytes() == (ROOT / name).read_bytes()
    before, after = ((root / "cases/catalogs/shop.yaml").read_text("utf-8") for root in (ROOT, edited))
    assert len(set(after.splitlines()) - set(before.splitlines())) == 1
