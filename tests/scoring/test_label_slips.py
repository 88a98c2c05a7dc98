"""Labels as people type them, which would otherwise check nothing or mislead."""

from pathlib import Path

import pytest
from shop import write_shop

from pytest_jev import RoutingError, evaluate
from pytest_jev.reports.label_words import label_in_words
from pytest_jev.settings.load import load_settings
from pytest_jev.suite.loading import load_suite
from pytest_jev.suite.suite_warnings import suite_warnings

pytestmark = pytest.mark.usefixtures("command")


def load(keys, top=""):
    write_shop(f"{top}\ncases:\n- {{user: Hello, {keys}}}")
    return load_suite(load_settings())


def meeting(schema):
    return f"expect: [{{tool: refund, args_schema: {schema}}}]"


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (meeting("{reason: {pattern: broke}}"), "'reason' is no keyword.*under `properties`"),
        (meeting("{properties: {reason: {patern: broke}}}"), "did you mean 'pattern'"),
        (meeting("{anyOf: [{requird: [order]}]}"), "did you mean 'required'"),
        ("expect: refund, args: {order: 77}", "`args` goes with its tool"),
        ("expect: [refund: {order: 77}]", "an entry of `expect` is a name, or"),
        ("expect: refund, lookups: [find_order: nothing]", "without dashes"),
    ],
)
def test_a_slip_is_refused_once_with_its_line(keys, message):
    with pytest.raises(RoutingError, match=f"shop.yaml:4: .*{message}") as raised:
        load(keys)
    assert len(str(raised.value).splitlines()) == 1


@pytest.mark.parametrize(
    ("keys", "top", "message"),
    [
        (meeting("{properties: {reasn: {pattern: a}}}"), "", "did you mean 'reason'"),
        (meeting("{properties: {order: {pattern: '^7'}}}"), "", "`pattern` checks nothing"),
        ("forbid: [{tool: 'ref*', args: {ordr: 7}}]", "", "did you mean 'order'"),
        ("forbid: refund, repeat: 20", "repeat: 5\nneed: 5", "5 hits of 20"),
        ("expect: refund, lookups: [find_ordre]", "", "did you mean 'find_order'"),
        ("expect: refund", "lookups: [find_ordre]", "did you mean 'find_order'"),
        ("expect: get_invoice, expect_all: [refund]", "", "ends the step before those calls"),
    ],
)
def test_a_check_that_could_never_fail_or_never_be_met_is_refused_with_its_line(keys, top, message):
    with pytest.raises(RoutingError, match=rf"shop\.yaml:\d: .*{message}") as raised:
        load(keys, top)
    assert len(str(raised.value).splitlines()) == 1


@pytest.mark.parametrize(
    "keys",
    [
        meeting("{title: T, x-note: 1, properties: {reason: {const: {format: 1}}, order: true}}"),
        meeting("{properties: {reason: {type: string, nullable: true, contentMediaType: text/plain}}}"),
        meeting("{if: {required: [order]}, then: {$ref: '#/$defs/a'}, $defs: {a: {required: [reason]}}}"),
        meeting("{$schema: 'http://json-schema.org/draft-07/schema#', dependencies: {order: [reason]}}"),
        "expect: [{tool: find_order, args_schema: {properties: {format: {enum: [csv]}}}}]",
        "expect: refund, expect_all: [send_invoice, refund]",
    ],
)
def test_a_sound_label_is_left_alone(keys):
    assert list(suite_warnings(load(keys))) == []


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("forbid: refund", "never refund, in any of 5 answers"),
        ("forbid: refund, need: 4", "never refund; in 4 of 5 answers"),
        ("expect: [], forbid: refund", "no_tool; in most of 5 answers; never refund, in any of 5 answers"),
    ],
)
def test_a_repeated_label_is_worded_as_it_is_graded(keys, words):
    write_shop(f"cases:\n- {{user: Hello, repeat: 5, {keys}}}")
    (step,) = evaluate(router=lambda state, catalog: None).steps
    assert label_in_words(step) == words


def test_try_tells_of_no_move_where_only_arguments_broke(command):
    Path("by_wording.py").write_text(
        "from pytest_jev import Call, Decision\n"
        "def route(state, catalog):\n"
        "    order = len(catalog['refund'].description)\n"
        "    return Decision('refund', calls=(Call('refund', {'order': order}),))\n"
    )
    cases = "".join(f"- {{user: Lamp {n}, expect: {{tool: refund, args: {{order: 7}}}}}}\n" for n in range(8))
    write_shop(
        f"cases:\n{cases}", 'router = "own"\nrouters.own = {kind = "python", call = "by_wording:route"}'
    )
    Path("new.json").write_text(Path("cases/catalogs/shop.json").read_text().replace("Refund.", "Pay."))
    status, output = command("try", "new.json")
    assert status == 1 and "order=4, not 7" in output and "picks went" not in output
