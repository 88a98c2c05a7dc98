import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_jev.base.changes import catalog_changes, parameter_changes
from pytest_jev.base.tools import Catalog, Tool


def schema(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def text(description):
    return {"type": "string", "description": description}


@pytest.mark.parametrize(
    ("old", "new", "changes"),
    [
        (
            schema(id=text("The order.")),
            schema(id=text("The invoice.")),
            ['id reworded: "order." -> "invoice."'],
        ),
        (schema(["a"], a={}), schema(["b"], b={}), ["a removed", "b added"]),
        (None, schema(["a"], a={}), ["a added"]),
        (schema(a={}, b={}), schema(["a"], a={}, b={}), ["a became required"]),
        (schema(a={"enum": [1]}), schema(a={"enum": [1, 2]}), ["enum of a changed: [1] -> [1, 2]"]),
        (schema(a={}), schema(a={"default": None}), ["default of a changed: unset -> null"]),
        (schema(description=text("A")), schema(description=text("A b")), ['description reworded: +"b"']),
        (
            schema(lines={"items": schema(sku=text("Old"))}),
            schema(lines={"items": schema(sku=text("New"))}),
            ['lines[].sku reworded: "Old" -> "New"'],
        ),
        (
            {"anyOf": [schema(a={}), schema(b=text("x y"))]},
            {"anyOf": [schema(a={}), schema(b=text("x"))]},
            ['b reworded: -"y"'],
        ),
        ({"$defs": {"Line": schema()}}, {"$defs": {"Line": schema(sku={})}}, ["Line.sku added"]),
        (
            schema(),
            schema(**dict.fromkeys("abcdefghij", True)),
            [*(f"{n} added" for n in "abcdefgh"), "and 2 more"],
        ),
    ],
)
def test_a_diff_names_the_parameter_and_the_words(old, new, changes):
    catalogs = (Catalog((Tool("t", parameters=parameters),)) for parameters in (old, new))
    assert list(map(str, catalog_changes(*catalogs))) == [
        f"the arguments of t changed: {change}" for change in changes
    ]


KEYWORDS = st.sampled_from(["properties", "required", "items", "anyOf", "description", "a"])
SCHEMAS = st.recursive(
    st.none() | st.booleans() | KEYWORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYWORDS, inner, max_size=3),
    max_leaves=6,
)


@given(st.dictionaries(KEYWORDS, SCHEMAS), st.dictionaries(KEYWORDS, SCHEMAS))
def test_schemas_of_any_shape_differ_exactly_when_a_change_is_named(old, new):
    assert bool(parameter_changes("t", old, new)) == (old != new)
