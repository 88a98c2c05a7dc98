import json

import pytest
from support import Service

from pytest_jev.cli.main import main
from pytest_jev.settings.load import load_settings
from pytest_jev.suite.case_files import load_cases
from pytest_jev.suite.loading import load_suite

GOOD = '["Find us somewhere for Friday", "no", "会議室: #2"]'


@pytest.fixture
def synth(tmp_path, monkeypatch, capsys):
    """Drafts with a loopback chat model that answers `content`. Gives the status, output and requests."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "cases/catalogs").mkdir(parents=True)
    (tmp_path / "cases/real.yaml").write_text("catalog: office\ncases: [{user: Mail it, expect: send_mail}]")

    def run(content, *options, tools=("send_mail", "book_room")):
        def answer(_):
            message = {"content": content() if callable(content) else content}
            return {"model": "mock-1", "choices": [{"message": message}], "usage": {"cost": 0.01}}

        catalog = [{"name": name, "description": f"About {name}"} for name in tools]
        (tmp_path / "cases/catalogs/office.json").write_text(json.dumps(catalog))
        with Service(answer) as service:
            (tmp_path / "pyproject.toml").write_text(
                f'[tool.jev-routing.routers.writer]\nkind = "chat"\nurl = "{service.url}"\nmodel = "mock"\n'
            )
            chat = [] if "--chat" in options else ["--chat", "writer"]
            status = main(["synth", *chat, *options])
        return status, "".join(capsys.readouterr()), service.requests

    return run


@pytest.fixture
def draft(tmp_path):
    return tmp_path / "cases/synth/office/book_room.yaml"


def test_only_tools_without_cases_are_drafted_tagged_and_credited(synth, draft):
    status, _, requests = synth(GOOD)
    assert status == 0 and len(requests) == 1
    subject = json.loads(requests[0]["messages"][1]["content"])
    assert subject["tool"]["name"] == "book_room" and list(subject["other_tools"]) == ["send_mail"]
    drafts = load_suite(load_settings()).files["synth/office/book_room"]
    assert [case.step.user for case in drafts] == json.loads(GOOD)
    assert {(case.expected, case.tags, case.group) for case in drafts} == {
        (("book_room",), ("synth", "model-labelled"), "synth/office/book_room")
    }
    text = draft.read_text("utf-8")
    assert text.startswith("# yaml-language-server") and 'the model "mock-1"' in text
    status, output, requests = synth(GOOD)
    assert (status, requests) == (0, []) and "every tool has a case" in output


@pytest.mark.parametrize("form", ["```json\n%s\n```", "Here [3] are: %s Enjoy [it]!", '{"requests": %s}'])
def test_the_array_is_found_in_what_models_put_around_it(synth, draft, form):
    synth(form % GOOD, "--count", "2")
    assert [step.user for step in load_cases(draft).steps] == json.loads(GOOD)[:2]


def test_repeats_blanks_and_requests_that_name_the_tool_are_dropped(synth, draft):
    synth(json.dumps(["Use BOOK_ROOM now", " ", "A room", "a room ", 7, "x" * 2000]))
    assert [step.user for step in load_cases(draft).steps] == ["A room"]


@pytest.mark.parametrize("content", ["I cannot help", None, '["cut off', '["book_room"]'])
def test_an_unusable_answer_writes_nothing(synth, draft, content):
    status, output, _ = synth(content)
    assert status == 3 and "1 of 1 tools got no draft" in output and not draft.exists()


@pytest.mark.parametrize("suffix", [".yaml", ".yml"])
def test_an_existing_file_is_left_alone_and_costs_nothing(synth, draft, suffix):
    draft.parent.mkdir(parents=True)
    draft.with_suffix(suffix).write_text(mine := "cases: [{skip: rejected}]")
    status, output, requests = synth(GOOD)
    assert (status, requests) == (0, []) and "left alone" in output
    assert [path.read_text() for path in draft.parent.iterdir()] == [mine]


def test_a_file_that_appears_while_the_model_writes_is_left_alone(synth, draft):
    draft.parent.mkdir(parents=True)
    status, _, _ = synth(lambda: draft.write_text("mine") and GOOD)
    assert status == 3 and draft.read_text() == "mine"


def test_any_tool_name_gets_its_own_file_inside_the_folder(synth, draft):
    assert synth(GOOD, tools=["send_mail", "../../up", "Math.sqrt", "math.sqrt", "会议"])[0] == 0
    assert len(list(draft.parent.iterdir())) == 4


def test_the_budget_stops_it_and_a_second_run_finishes(synth):
    tools = ["send_mail", *(f"tool_{n}" for n in range(5))]
    status, output, requests = synth(GOOD, "--budget", "0.025", tools=tools)
    assert (status, len(requests)) == (3, 2) and "3 of 5 tools got no draft" in output
    status, _, requests = synth(GOOD, tools=tools)
    assert (status, len(requests)) == (0, 3)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--catalog", "ofice"], "did you mean 'office'"),
        (["--count", "21"], "limit of 20"),
        (["--chat", "local"], "not a chat model"),
    ],
)
def test_bad_options_are_refused_before_any_request(synth, options, words):
    status, output, requests = synth(GOOD, *options)
    assert (status, requests) == (2, []) and words in output
