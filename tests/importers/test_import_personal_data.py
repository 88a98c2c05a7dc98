"""Personal data in logs gets stand-ins. All the people and numbers here are made up."""

import json
import re
from pathlib import Path

import pytest
from stdnum import iban, luhn

from pytest_jev import Recorder
from pytest_jev.importers.personal.birth_dates import read_dates
from pytest_jev.importers.personal.stand_ins import StandIns, after_tool, find_personal

PROFILE = {
    "id": "ann_leeds_3817",
    "name": {"first_name": "Ann", "last_name": "Leeds"},
    "address": {"address1": "281 Spruce Street", "city": "Boston", "zip": 92164},
    "email": "ann.leeds7@mail.test",
    "dob": "1982-10-19",
    "cards": {"card_1": {"last_four": "7803"}, "card_2": {"last_four": "2172"}},
}
PERSONAL = re.compile(r"\bann\b|leeds|spruce|92164|1982-10-19|October 19|7803|2172", re.IGNORECASE)


def cleaned(text):
    stand_ins = StandIns()
    stand_ins.learn(text)
    return stand_ins.replace(text)


def log(*later, profile=PROFILE, **keys):
    call = {"id": "1", "name": "get_user", "arguments": {"id": "ann_leeds_3817"}}
    messages = [
        {"role": "user", "content": "I am Ann, born October 19th, 1982. My id is ann_leeds_3817."},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": json.dumps(profile)},
        {"role": "assistant", "content": "Thanks, Ms LEEDS. Use the card ending in 7803?"},
    ]
    return [{"id": "r", "messages": [*messages, *later], **keys}]


@pytest.mark.parametrize(
    ("before", "value", "after"),
    [
        ("Write to ", "o'hara+news@mail.test", "."),
        ('"a\\n', "bo@mail.test", '"'),
        ("请联系", "bo.li@mail.test", ""),
        ("Call +1 (415) ", "555-2671", " now"),
        ("Call 415.", "555.2671", ""),
        ("Call +447911", "123456", ""),
        ("Ring 020 7", "946 0958", "."),
        ('{"mobile_number": 415', "5552671", "}"),
        ("Card 4", "242 4242 4242 4242", ", please"),
        ("Card 3", "78282246310005", ""),
        ("Visa **** ", "4242", ""),
        ("To GB", "82 WEST 1234 5698 7654 32", " EUR"),
        ("accountNumber: ", "12345678", "\n"),
        ("It is ", "536-22-8726", "."),
        ("DNI ", "12345678Z", ""),
        ("NI ", "AB 12 34 56 C", ""),
        ("passport_number='", "X1234567", "'"),
        ("From ", "93.184.216.34", ":443"),
        ("https://", "93.184.216.34", "/a"),
        ("From ", "2a00:1450:4001:81b::200e", " at noon"),
        ("My name is ", "Ann Leeds", " and I fly"),
        ("- **Date of Birth:** ", "19/10", "/1982"),
        ("<surname>", "O'Hara", "</surname>"),
        ("{'customer': {'name': '", "Ann", "'}}"),
        ('{"name": "', "Ann Leeds", '", "phone": null}'),
        ('{"passengers": ["Bo Li", "', "Ann Leeds", '"]}'),
        ('{\\"lastName\\": \\"', "N\\\\u00fa\\\\u00f1ez", '\\"}'),
        ('{"full_name": "', "王小明", '"}'),
        ("My address is ", "12 Elm", " Road, Leeds"),
        ('{"shipping_address": "12 Elm Road, Boston, MA ', "02110", '"}'),
        ('{"last_name": "', "Leed", "[... 9 more characters]"),
        ('{"shipping_address": {"name": "', "Ann Leeds", '"}}'),
        ('{"shipping": {"name": "', "Ann Leeds", '", "address": null}}'),
        ('{"ship_to": "', "Ann Leeds, 4 Oak", ' Road, York"}'),
        ('{"family": "Li", "given": ["Bo", "', "Ann", '"]}'),
        ('{"line": ["', "534 Elm", ' St"], "postalCode": ""}'),
        ("dob=datetime.date(1990, ", "4, 5", ")"),
        ('{"dob": "', "24/05", '/82"}'),
        ("https://shop.test/?to=", "ann%40mail.test", "&a=1"),
        ("My user ID is ", "ann_leeds", "_3817."),
        ("| name | email |\n|---|---|\n| Bo Li | |\n| ", "Ann Leeds", " | |"),
        ('id,dob,address\n1,1970-01-02,"', "8 Pine", ' Rd, York"\n'),
        ('{"csv": "id,dob\\n1,1970-', "01-02", '"}'),
        ('{"columns": ["id", "last_name"], "rows": [[1, "Li"], [2, "', "Leeds", '"]]}'),
    ],
)
def test_a_personal_value_is_replaced(before, value, after):
    new = cleaned(before + value + after)
    assert value not in new and new.endswith(after) and new.startswith(before[:5])


@pytest.mark.parametrize(
    "text",
    [
        "git@code.test:a/b, support@shop.test, icon@2x.png, react@18.2.0, a\\n@pytest.fixture",
        "Call 1-800-555-0199, or 10.0.0.1, 127.0.0.1 or 8.8.8.8. Version 120.0.60.71, Chrome/120.0.60.71",
        "At 1767225600000 on 2026-01-01 12:30:45",
        "order 4111111111111112 cost 1,234,567.89 or 0.4242424242424242",
        "id 123e4567-e89b-12d3-a456-426614174000, sizes 100 200 3000 4000, +12345 lines",
        '{"name": "Blue Shirt", "price": 3}, {"name": "get_user", "email": true}, {"address": "0x7ffe"}',
        'first_name: str, last_name = models.CharField(), {"first_name": {"type": "string"}}',
        "Pay with gift_card_7486644, the gift card ending in 6644",
        "The lease is ending in 2027. Customer: Hello There. file_name: Report Final",
        '{"shipping": {"name": "Next Day"}}, {"family": "Arial"}, {"line": "12 return x"}',
        '{"customer_id": "cus_abcdef", "user_id": "test_user_1"}, user_id = request.state',
        "name,price\nBlue Shirt,3\nSend the first name, last name\nGood Morning, Dear Sir",
        "Acme Support <support@shop.test>",
    ],
)
def test_harmless_text_stays(text):
    assert cleaned(text) == text


def test_a_name_that_is_a_word_too_stays_where_it_is_that_word():
    text = cleaned(
        '{"first_name": "May", "last_name": "Price", "price": 3} may_price_7: May, you may fly on May 5'
    )
    assert re.fullmatch(
        r'.*"(\w+)", "last_name": "(\w+)", "price": 3} (?i:\1_\2)_7: \1, you may fly on May 5', text
    )
    assert "Price" not in text


def test_a_name_is_found_before_its_email():
    assert not re.search("ann|leeds", cleaned('To: "Ann Leeds" <aleeds@mail.test>. Hi Ann'), re.IGNORECASE)


def test_a_results_first_line_may_be_a_key():
    assert "Leeds" in [
        found.value for found in find_personal(after_tool("find", "Name: Ann Leeds\nPhone: 1"))
    ]


def test_a_name_that_is_guessed_from_an_id_stays_where_it_may_be_a_word():
    text = '{"user_id": "robin_banks_12"} Robin Banks asks about banks'
    assert re.fullmatch(r'{"user_id": "(\w+)_(\w+)_12"} (?i:\1 \2) asks about banks', cleaned(text))
    assert "robin" not in cleaned(text) and "banks" not in cleaned(text + ', last_name: "Banks"')


def test_a_code_or_a_price_that_looks_like_a_customers_value_stays():
    flight = '{"to": "MIA", "price": 1798}'
    text = cleaned(f'{{"first_name": "Mia", "last_name": "Li", "last4": "1798"}} MIA LI {flight}')
    assert text.endswith(flight) and not re.search("mia|1798", text.removesuffix(flight), re.IGNORECASE)


def test_a_number_keeps_its_check_digit_and_matches_in_any_spelling():
    spaced, compact, ending, account = cleaned(
        "4242 4242 4242 4242;4242424242424242;ends 4242;DE89370400440532013000"
    ).split(";")
    assert spaced.replace(" ", "") == compact != "4242" * 4 and ending == f"ends {compact[-4:]}"
    assert luhn.is_valid(compact) and iban.is_valid(account) and "0532013000" not in account


def test_many_values_get_different_stand_ins():
    emails = [
        f"{first}{second}@mail.test" for first in "abcdefghijklmnopqrst" for second in "abcdefghijklmnopqrst"
    ]
    assert len(set(cleaned(" ".join(emails)).split()) - set(emails)) == len(emails)


def test_a_value_has_one_stand_in_throughout_its_run(project):
    (run,) = project.imported("log.jsonl", log(id="ann.leeds7@mail.test"))
    assert not PERSONAL.search(str(project.files()) + project.out)
    first, second = run.steps
    profile = json.loads(first.calls[0].result)
    name, surname = profile["name"].values()
    assert profile["id"] == first.calls[0].args["id"] == f"{name}_{surname}_3817".lower()
    assert re.fullmatch(
        rf"I am {name}, born \w+ {int(profile['dob'][-2:])}\w\w, 1982. My id is {profile['id']}.", first.user
    )
    assert (
        second.text
        == f"Thanks, Ms {surname.upper()}. Use the card ending in {profile['cards']['card_1']['last_four']}?"
    )
    assert profile["address"]["city"] == "Boston" and len(str(profile["address"]["zip"])) == 5
    assert "Replaced 8 personal values" in project.out


def test_stand_ins_stay_when_the_log_grows(project):
    (before,) = project.imported("log.jsonl", log())
    later = (
        {"role": "user", "content": 'Add {"first_name": "Bo"}, bo@mail.test'},
        {"role": "assistant", "content": "Ok"},
    )
    (after,) = project.imported("log.jsonl", log(*later))
    assert after.steps[:2] == before.steps and "bo@" not in after.steps[2].user


def test_stand_ins_tell_nothing_of_their_values(project):
    other = PROFILE | {"email": "bob.lewis9@mail.test", "dob": "1982-01-02"}
    results = []
    for number, profile in enumerate((PROFILE, other)):
        messages = log(profile=profile)[0]["messages"][1:3]
        runs = project.imported(f"log{number}.json", {"id": f"r{number}", "messages": messages})
        results.append(runs[-1].steps[0].calls[0].result)
    assert results[0] == results[1]


def test_personal_data_can_be_kept_and_a_later_import_cleans_the_same_file(project):
    project.imported("log.jsonl", log(), "--keep-personal")
    assert "Spruce" in str(project.files()) and not project.found("personal-data-replaced")
    assert len(project.imported("log.jsonl", log())) == 1
    assert not PERSONAL.search(str(project.files()))


@pytest.mark.parametrize(("rows", "is_kept"), [(300, True), (301, False)])
def test_only_a_sampled_table_is_changed(project, labels_of, rows, is_kept):
    table = [{"query": f"Find {number}", "expected_tool": "find"} for number in range(rows - 2)]
    for email in ("ann@leeds.test", "bob@leeds.test"):
        table.append({"query": f"Mail {email}", "expected_tool": {"name": "pay", "args": {"to": email}}})
    assert len(labels_of(table)) == rows
    assert ("leeds" in str(project.files())) == is_kept
    step = project.steps()[-1]
    assert step.user == f"Mail {step.expectations[0].args['to']}"


def record(recorder, request):
    recorder.user("r1", request)
    recorder.model_call("r1")
    recorder.tool_call("r1", "get_user", {"query": request})
    recorder.tool_result("r1", "get_user", PROFILE)
    recorder.model_call("r1", "Thanks, Ann Leeds, or ann_leeds_3817.")


def test_the_recorder_writes_no_personal_data(project):
    record(Recorder("a.jsonl"), "I am ann.leeds7@mail.test")
    events = [json.loads(line) for line in Path("a.jsonl").read_text().splitlines()]
    assert not PERSONAL.search(str([event | {"timestamp": ""} for event in events]))
    assert events[0]["text"] == f"I am {events[3]['result']['email']}"
    assert events[3]["result"]["id"] in events[4]["text"]
    record(Recorder("b.jsonl", keep_personal=True), "Hi")
    assert "Spruce" in Path("b.jsonl").read_text()


def test_a_name_that_the_recorder_met_before_its_key_is_left_to_the_import(project):
    record(Recorder("a.jsonl"), "I am ann_leeds_3817")
    assert "Spruce" not in Path("a.jsonl").read_text()
    project.run("a.jsonl")
    assert not PERSONAL.search(str(project.files()))
    step = project.steps()[0]
    assert step.user == f"I am {json.loads(step.calls[0].result)['id']}"


def test_nothing_of_tau_benchs_customers_is_left(project, shared_data):
    path = shared_data / "logs" / "openai-chat" / "tau-bench-airline-gpt-4o.json"
    project.run(path)
    values = 0
    for trial in json.loads(path.read_text()):
        written = " ".join(
            Path(f"cases/{path.stem}/task-{trial['task_id']}-trial-{trial['trial']}.yaml").read_text().split()
        )
        logged = json.dumps(trial["traj"]).replace("\\", "")
        dates = {day.isoformat() for _, day in read_dates(written)}
        for value in set(re.findall(r'"(?:email|address1|address2|dob|user_id)": ?"([^"]+)"', logged)):
            values += 1
            assert value not in written and value not in dates
    assert values > 100
