"""JSON Schemas of arguments. No `$ref` is ever fetched, since a server's schema may point anywhere."""

import json
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from pytest_jev.base.text import shortened
from pytest_jev.base.validation import suggestion

if TYPE_CHECKING:
    from jsonschema.protocols import Validator

_SCHEMAS_HELD = 1024
_LONGEST_MESSAGE = 160
# Their values are data, in which "$ref" is only a word.
_DATA_KEYWORDS = ("const", "default", "enum", "examples")
# Those that mean something, though no validator stands under their own name.
_PASSIVE_KEYWORDS = (
    *("title", "description", "default", "examples", "deprecated", "readOnly", "writeOnly"),
    *("definitions", "then", "else", "minContains", "maxContains"),
    *("contentEncoding", "contentMediaType", "contentSchema"),
    # OpenAPI's, which come with a schema that is copied from a tool.
    *("discriminator", "example", "nullable"),
)
# OpenAPI's formats for how a value is stored, which ask no more of it than its type does.
_STORAGE_FORMATS = ("int32", "int64", "float", "double", "binary", "password")


class UnusableSchema(Exception):
    """Its message says why."""


class ArgumentSchema:
    def __init__(self, validator: "Validator") -> None:
        self._validator = validator

    def fault_in(self, arguments: Any) -> str | None:
        """The first way in which the arguments do not meet it. Raises UnusableSchema."""
        try:
            error = next(iter(self._validator.iter_errors(arguments)), None)
        except Exception as raised:
            # As for a `$ref` that leads to itself, or to something that is no schema.
            raise UnusableSchema(f"it cannot be applied ({type(raised).__name__})") from raised
        if error is None:
            return None
        message = _short(error.message)
        if error.absolute_path:
            return f"{shortened('.'.join(map(str, error.absolute_path)))}: {message}"
        return message

    def _subschemas(self) -> Iterator[dict[str, Any]]:
        from referencing.jsonschema import DRAFT202012

        resources = [DRAFT202012.detect(self._validator.schema).create_resource(self._validator.schema)]
        for resource in resources:
            resources.extend(resource.subresources())
            if isinstance(resource.contents, dict):
                yield resource.contents

    def idle_keywords(self) -> Iterator[str]:
        """JSON Schema passes over a keyword that it does not know, so a slip leaves nothing to fail."""
        known = [*self._validator.VALIDATORS, *_PASSIVE_KEYWORDS]
        formats = self._validator.FORMAT_CHECKER.checkers
        for name in (schema["format"] for schema in self._subschemas() if "format" in schema):
            if name not in formats and name not in _STORAGE_FORMATS:
                remedy = suggestion(name, formats, "write a `pattern`", 0.8)
                yield f"the format {shortened(name)!r} is unknown, and checks nothing; {remedy}"
        for key in (key for schema in self._subschemas() for key in schema):
            if key not in known and not key.startswith(("$", "x-")):
                remedy = suggestion(key, known, "an argument's name goes under `properties`", 0.8)
                yield f"{shortened(key)!r} is no keyword of JSON Schema, and checks nothing; {remedy}"


def argument_schema(schema: Mapping[str, Any], *, checks_formats: bool = True) -> ArgumentSchema:
    """Raises UnusableSchema."""
    return _compiled(json.dumps(schema, default=str), checks_formats)


@lru_cache(_SCHEMAS_HELD)
def _compiled(text: str, checks_formats: bool) -> ArgumentSchema:
    # Slow to import, and a router that gives only names never needs it.
    from jsonschema import Draft202012Validator, SchemaError, validators
    from referencing import Registry
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012

    schema = json.loads(text)
    kind: type[Validator] = Draft202012Validator
    if isinstance(schema.get("$schema"), str):
        kind = validators.validator_for(schema, default=kind)
    try:
        kind.check_schema(schema)
    except SchemaError as error:
        raise UnusableSchema(f"{error.json_path}: {_short(error.message)}") from error
    # An empty registry retrieves nothing.
    registry: Registry[Any] = Registry()
    resolver = registry.resolver_with_root(DRAFT202012.create_resource(schema))
    for reference in _references_in(schema):
        try:
            resolver.lookup(reference)
        except (Unresolvable, ValueError, TypeError, AttributeError) as error:
            raise UnusableSchema(f"its $ref {shortened(reference)!r} is not within it") from error
    return ArgumentSchema(
        kind(schema, registry=registry, format_checker=kind.FORMAT_CHECKER if checks_formats else None)
    )


def _references_in(value: Any) -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            yield from _references_in(item)
    elif isinstance(value, dict):
        for key, item in value.items():
            if key == "$ref" and isinstance(item, str):
                yield item
            elif key not in _DATA_KEYWORDS:
                yield from _references_in(item)


def _short(message: str) -> str:
    """It quotes the value first, and says what is wrong last."""
    if len(message) <= _LONGEST_MESSAGE:
        return message
    return f"{message[: _LONGEST_MESSAGE // 2]}...{message[-_LONGEST_MESSAGE // 2 :]}"
