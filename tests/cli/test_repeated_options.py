import pytest


@pytest.mark.parametrize(
    "line",
    [
        "import log.jsonl --catalog a --catalog b",
        "import log.jsonl --catalog=a --cat b",
        "import rows.csv --expected-column a --expected-column b",
        "try new.yaml --report a.md --report b.html",
        "try new.yaml --split tune --split validation",
        "catalog pull tools.json -o a.yaml --output b.yaml",
        "synth --catalog a --catalog b",
    ],
)
def test_a_second_file_or_name_is_refused(command, line):
    status, output = command(*line.split())
    assert status == 2
    assert "is given twice" in output


@pytest.mark.parametrize("typed", ["status --state a --state b", "try a.yaml --budget 1 --budget 2"])
def test_a_second_state_or_number_is_refused_too(command, typed):
    status, said = command(*typed.split())
    assert status == 2 and "is given twice" in said
