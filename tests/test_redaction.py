import json

import pytest
from scripted import Project

from pytest_jev.base.redaction import (
    Redactor,
    cause_of,
    keys_in_request,
    own_secrets,
    reply_without_keys,
    secrets_among,
    url_without_keys,
    without_account_ids,
    without_keys,
)

SECRET = "plainwordonly"


@pytest.mark.parametrize(
    "name",
    [
        *("authorization", "Authorization", "cookie", "Set-Cookie", "X-Api-Key", "apiKey", "access_key"),
        *("secret_key", "private-key", "client_secret", "refresh_token", "password", "passwd", "passphrase"),
    ],
)
@pytest.mark.parametrize("value", [SECRET, [SECRET], {"new": SECRET}, {"a": [{"b": SECRET}]}, 1234, 12.5])
def test_everything_under_a_secrets_name_goes(name, value):
    redactor = Redactor()
    cleaned = redactor.value({"outer": [{name: value, "city": "Oslo"}]})
    assert cleaned == {"outer": [{name: "[REDACTED]", "city": "Oslo"}]}
    assert redactor.redacted.total() == 1


@pytest.mark.parametrize("write", [json.dumps, repr, lambda value: json.dumps(json.dumps(value))])
@pytest.mark.parametrize("name", ["X-Api-Key", "password", "cookie", "credentials"])
@pytest.mark.parametrize("value", [[SECRET], {"old": "a}", "new": [SECRET]}])
def test_so_does_a_list_or_object_that_is_logged_as_text(write, name, value):
    cleaned = Redactor().text(write({name: value, "city": "Oslo"}))
    assert SECRET not in cleaned
    assert "Oslo" in cleaned


@pytest.mark.parametrize("name", ["Cookie", "Authorization"])
def test_a_header_that_is_logged_as_text_goes(name):
    assert SECRET not in Redactor().text(json.dumps({name: f"session={SECRET}"}))


@pytest.mark.parametrize(
    "value",
    [
        {"next_page_token": {"offset": "abc"}},
        {"pageToken": "abcdefgh1"},
        {"max_tokens": 100, "tokens": ["a", "b"]},
        {"password": None, "token": True, "secret": "", "cookie": []},
    ],
)
def test_what_opens_nothing_stays(value):
    assert Redactor().value(value) == value
    assert Redactor().text(json.dumps(value)) == json.dumps(value)


def test_a_parameter_called_password_keeps_its_schema():
    tool = {"name": "login", "parameters": {"properties": {"password": {"type": "string"}}}}
    assert Redactor().definitions([tool | {"api_key": SECRET}]) == [tool | {"api_key": "[REDACTED]"}]


@pytest.mark.parametrize(
    "prefix", ["sk-", "sk-ant-", "sk_live_", "ghp_", "github_pat_", "glpat-", "xoxb-", "hf_"]
)
def test_a_key_is_known_by_its_shape(prefix):
    assert Redactor().text(f"use {prefix}{'a1' * 16} here") == "use [REDACTED] here"


def test_a_reply_loses_any_sk_key_and_the_key_that_was_sent():
    assert reply_without_keys(f"bad sk-{'a' * 20}, not {SECRET}", [SECRET]) == "bad REDACTED, not REDACTED"


def test_account_ids_go_from_replies_but_a_tool_may_bear_the_name():
    reply = {"meta": [{"user_id": "u1", "workspace_id": "w"}], "probabilities": {"user_id": 1}}
    assert without_account_ids(reply) == reply | {
        "meta": [{"user_id": "REDACTED", "workspace_id": "REDACTED"}]
    }


def test_a_recorded_request_loses_its_keys_and_nothing_else():
    url = f"https://me:pw@h.test/v1?api_key={SECRET}&user_id=7&password=kept"
    keys = keys_in_request(url, {"Authorization": "Bearer token-1", "X-Key": "key-222", "Cookie": "kept-too"})
    assert keys == ["token-1", "key-222", SECRET]
    assert url_without_keys(url, keys) == "https://h.test/v1?api_key=REDACTED&user_id=7&password=kept"
    body = f'{{"user_id": 7, "text": "sk-{"a" * 20} token-1"}}'
    assert without_keys(body, [*keys, "user", None]) == body.replace("token-1", "REDACTED")


def test_a_servers_settings_are_secret_by_name_or_by_looks():
    settings = {"MODE": "production", "HOME": "/home/app", "AUTH": "Bearer lowercase", "X": "q8Zr2pLm"}
    assert secrets_among(settings.items()) == ["Bearer lowercase", "lowercase", "q8Zr2pLm"]


@pytest.mark.parametrize("name", ["MY_API_KEY", "API_KEY_PROD", "DB_PASSWD", "GITHUB_PAT", "slack_token"])
def test_an_error_loses_the_values_of_secret_variables(monkeypatch, name):
    monkeypatch.setenv(name, "hunter")
    monkeypatch.setenv("MAX_TOKENS", "100000")
    assert cause_of(OSError("hunter over 100000")) == "OSError: [REDACTED] over 100000"


def test_a_log_keeps_a_short_value_that_may_be_a_word(monkeypatch):
    monkeypatch.setenv("SORT_KEY", "created_at")
    monkeypatch.setenv("MY_KEY", SECRET)
    assert {"created_at", SECRET} & set(own_secrets()) == {SECRET}


FAILING = {
    "router": ("scripted_router.py", "def route(state, catalog): raise OSError({})", ""),
    "our error": (
        "scripted_router.py",
        "from pytest_jev import RoutingError\ndef route(state, catalog): raise RoutingError({})",
        "",
    ),
    "notes": (
        "scripted_router.py",
        "from pytest_jev import Decision\ndef route(state, catalog): return Decision(None, notes=({},))",
        "",
    ),
    "import": ("scripted_router.py", "raise OSError({})", ""),
    "state": ("own.py", "def f(*_): raise OSError({})", 'states.default.call = "own:f"'),
    "rule": ("own.py", "def f(*_): raise OSError({})", 'equivalence = [{call = "own:f"}]'),
    "catalog": ("own.py", "def f(): raise OSError({})", 'catalogs.tools = "own:f"'),
}


@pytest.mark.parametrize("part", FAILING)
def test_no_error_of_the_users_code_shows_a_key(pytester, monkeypatch, part):
    monkeypatch.setenv("MY_SERVICE_TOKEN", "fromtheenv")
    project = Project(pytester)
    project.cases(1)
    file, code, settings = FAILING[part]
    project.write(file, code.format(f"'GET https://h.test/?api_key={SECRET} as fromtheenv failed'"))
    project.settings(settings)
    result = project.run("--routing-report=out.md", "--routing-report=out.html")
    shown = [result.stdout.str(), result.stderr.str()]
    shown += [path.read_text() for path in (*project.path.glob("out.*"), *project.path.glob("junit.xml"))]
    assert "as [REDACTED] failed" in (project.path / "out.json").read_text()
    assert [text for text in shown if SECRET in text or "fromtheenv" in text] == []
