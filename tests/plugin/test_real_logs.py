import json

from pytest_jev.cli.main import main


def test_tau_bench_goes_from_a_log_to_a_passing_gate(pytester, shared_data):
    logs = shared_data / "logs"
    catalog = next((logs / "catalogs").glob("tau*airline*"))
    assert (
        main(["import", str(logs / "openai-chat/tau-bench-airline-gpt-4o.json"), "--catalog", str(catalog)])
        == 0
    )
    assert pytester.runpytest("-m", "routing", "--routing-record=stale", "--routing-accept").ret == 0
    settings = pytester.path / "pyproject.toml"
    settings.write_text('[[tool.jev-routing.gates]]\nmetric = "top1"\nmin = 0.15\ninterval = "clustered"\n')
    assert pytester.runpytest("-m", "routing", "--routing-report=out.json").ret == 0
    results = json.loads((pytester.path / "out.json").read_text())
    assert [gate["verdict"] for gate in results["gates"]] == ["pass", "pass"]
    metrics = results["metrics"]
    assert (results["complete"], metrics["overall"]["n"], metrics["abstain"]["n"]) == (True, 2454, 1290)
    assert (metrics["repeat_last"]["hits"], metrics["repeat_last"]["n"]) == (360, 982)
    assert len({step["id"].partition("::")[0] for step in results["steps"]}) == 200
