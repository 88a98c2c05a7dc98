import pytest

from pytest_jev.base.redaction import Redactor
from pytest_jev.base.text import REDACTED

# Put together here, so that no scanner takes this file for a leak.
BODY = "a1B2" * 9
KEY = "sk-" + BODY
PEM = "-----BEGIN RSA PRIVATE " + f"KEY-----\n{BODY}\n"


@pytest.mark.parametrize(
    ("before", "secret", "after"),
    [
        ("use ", KEY, " now"),
        ('"a\\n', "ghp_" + BODY, '"'),
        ("", "AKIA" + "A1" * 8, "."),
        ("", f"eyJ{BODY}.{BODY}.{BODY}", " "),
        ("Authorization: Bearer ", BODY, ""),
        ('"authorization": "Basic ', BODY, '"'),
        ("postgres://ann:", "p@ss:w0rd", "@db/x"),
        ("redis://:", "pw", "@cache"),
        ("a\n", PEM + "-----END RSA PRIVATE KEY-----", "\nb"),
        ("a\n", PEM, ""),
        ("export DB_PASSWORD=", "swordfish", "; ls"),
        ("AWS_SECRET_ACCESS_KEY = ", "ab/c+1defg", "\n"),
        ('{\\"password\\": \\"', "open sesame", '\\"}'),
        ("https://x.test/?access_token=", BODY, "&page=2"),
    ],
)
def test_a_secret_goes_and_the_rest_stays(before, secret, after):
    redactor = Redactor()
    assert redactor.text(before + secret + after) == before + REDACTED + after
    assert redactor.text(before + REDACTED + after) == before + REDACTED + after
    assert redactor.redacted.total() == 1


@pytest.mark.parametrize(
    "text",
    [
        "a task-management-system-for-everyone and sk-learn-is-a-library-for-models",
        "token = next(tokens); password = getpass2()",
        "I forgot my password: please reset it",
        "https://example.test:8080/a@b and git@example.test:x",
        "max_tokens=100000, API_KEY=$API_KEY, next_page_token=abc123456",
        "the bearer instrument, commit 3f786850e387550fdab836ed7e6dc881de23001b",
    ],
)
def test_ordinary_text_stays(text):
    assert Redactor().text(text) == text


def test_a_secret_across_the_cut_leaves_no_part():
    assert Redactor().text(f"key {KEY} and {KEY}", 10) == f"key {REDACTED}[... 44 more characters]"


def test_values_are_redacted_by_key_and_numbers_by_pattern():
    value = {"apiKey": "x", "page_token": "y", "max_tokens": 5, "cards": [4000123412341234], KEY: True}
    assert Redactor([r"4\d{15}"]).value(value) == {
        "apiKey": REDACTED,
        "page_token": "y",
        "max_tokens": 5,
        "cards": [REDACTED],
        REDACTED: True,
    }


LOG = {
    "id": KEY,
    "tools": [
        {"name": "a", "description": KEY, "parameters": {"properties": {"password": {"type": "string"}}}}
    ],
    "messages": [
        {"role": "system", "content": KEY},
        {"role": "user", "content": f"{KEY} for ACME-17"},
        {"role": "assistant", "content": KEY, "tool_calls": [{"name": "a", "arguments": {"k": [KEY]}}]},
        {"role": "tool", "content": KEY + " long" * 20},
    ],
}


def test_no_secret_reaches_a_file_or_the_output(project):
    project.imported("log.jsonl", [LOG], "--redact", r"ACME-\d+", "--clip", "50")
    everything = (str(project.files()) + project.out + project.err).lower()
    assert BODY.lower() not in everything
    assert "acme" not in everything
    assert "8 secrets (key: 7, your patterns: 1).\nClipped 1 long text by 89 characters" in project.out


def test_a_new_pattern_cleans_old_files_and_cannot_be_forgotten(project):
    project.imported("log.jsonl", [LOG])
    project.run("log.jsonl", "--redact", r"ACME-\d+")
    assert "ACME" not in str(project.files())
    assert "give them again" in project.refused("log.jsonl", [LOG])


def test_a_bad_pattern_is_refused(project):
    assert "not a regular expression" in project.refused("log.jsonl", [LOG], "--redact", "(")


def test_the_setting_holds_patterns_and_the_option_adds_to_them(project):
    project.write("pyproject.toml", "[tool.jev-routing]\nredact = ['ACME-\\d+']\n")
    project.imported("log.jsonl", [LOG], "--redact", "long")
    assert "ACME" not in str(project.files()) and "long" not in project.runs()[0].steps[0].calls[0].result
    project.write("pyproject.toml", "[tool.jev-routing]\nredact = ['(']\n")
    assert "pyproject.toml:2" in project.refused("log.jsonl", [LOG])


def test_different_matches_of_a_pattern_stay_different_within_a_run(project):
    cards = {"card_1": "old", "card_2": "new"}
    calls = [{"name": "pay", "arguments": {"cards": cards, "use": "card_2"}}]
    log = [{"role": "user", "content": "Use card_2"}, {"role": "assistant", "tool_calls": calls}]
    (run,) = project.imported("log.json", log, "--redact", r"card_\d")
    assert run.steps[0].user == f"Use {REDACTED}"
    assert run.steps[0].calls[0].args == {"cards": {"[REDACTED-2]": "old", REDACTED: "new"}, "use": REDACTED}
