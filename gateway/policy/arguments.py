"""Checks a call's arguments against the pinned schema."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

import jsonschema_rs

from gateway.protocol import mirrors
from gateway.protocol.jsontext import JSONObject, fold, member

# Patterns without lookaround run in linear time; the others get a bounded number of steps.
_PATTERNS = jsonschema_rs.FancyRegexOptions(backtrack_limit=100_000)
_LONGEST_MESSAGE = 300


def compile_schema(schema: Any) -> jsonschema_rs.Validator:
    """Raises ValueError on a broken schema. Never fetches a `$ref`."""
    if not isinstance(schema, dict):
        raise ValueError("its schema is not an object")
    try:
        return jsonschema_rs.validator_for(
            schema, offline=True, validate_formats=False, pattern_options=_PATTERNS, mask="value"
        )
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        raise ValueError(f"its schema is broken: {str(error).splitlines()[0]}") from None


class ArgumentSchema:
    def __init__(self, schema: Any, muted: JSONObject | None = None) -> None:
        """Raises ValueError on a schema that would make a host drop the whole list of tools."""
        self._validator = compile_schema(schema)
        self._muted = None if muted is None else compile_schema(muted)
        if schema.get("type") != "object":
            raise ValueError('its `inputSchema` lacks "type": "object"')
        self._root: JSONObject = schema
        # Shapes do not refer to each other. Without cycles, a reload frees all this by counting.
        self._shapes: dict[tuple[int, ...], _Shape] = {}
        self._inner: dict[tuple[_Shape, str | None], _Shape] = {}
        self._shape = self._shape_of([schema])
        self.mirrors = mirrors.declared(schema)

    def fault(self, arguments: Any) -> str | None:
        """What is wrong with the arguments. It never repeats a value, which may be a secret."""
        try:
            self._validator.validate(arguments)
        except jsonschema_rs.ValidationError as error:
            if self._muted is None:
                return _at(error, error.message)
            # A message quotes its schema, and the model is not to read the original's text.
            told = next(self._muted.iter_errors(arguments), None)
            return _at(told, told.message) if told else _at(error, "it is not an accepted value")
        return self._case_variant(self._shape, arguments)

    def _case_variant(self, shape: "_Shape", value: JSONObject | list[Any]) -> str | None:
        """A server whose parser ignores case would read "Path" as `path`, past its schema."""
        children: Any = value.items() if isinstance(value, dict) else ((None, v) for v in value)
        for key, child in children:
            if key is not None and key not in shape.names:
                if declared := shape.folded.get(fold(key)):
                    return f"a key differs from the parameter `{declared}` only by case"
                key = None
            if isinstance(child, dict | list):
                if (shape, key) not in self._inner:
                    self._inner[shape, key] = self._shape_of(shape.below(key))
                if fault := self._case_variant(self._inner[shape, key], child):
                    return fault
        return None

    def _shape_of(self, schemas: list[Any]) -> "_Shape":
        """Shapes are made on demand and shared, since schemas may refer to themselves."""
        found = applying(self._root, schemas)
        key = tuple(sorted(map(id, found)))
        if key not in self._shapes:
            self._shapes[key] = _Shape(found)
        return self._shapes[key]


def _at(error: jsonschema_rs.ValidationError, message: str) -> str:
    place = "".join(f"/{step}" for step in error.instance_path)
    return (f"{place}: {message}" if place else message)[:_LONGEST_MESSAGE]


def applying(root: JSONObject, schemas: list[Any]) -> list[JSONObject]:
    """These schemas, and all that they bring to bear on the same value."""
    found: dict[int, JSONObject] = {}
    waiting = list(schemas)
    while waiting:
        schema = waiting.pop()
        if isinstance(schema, dict) and id(schema) not in found:
            found[id(schema)] = schema
            waiting.extend(_also_applying(root, schema))
    return list(found.values())


def _also_applying(root: JSONObject, schema: JSONObject) -> Iterator[Any]:
    yield from _under(schema, "allOf", "anyOf", "oneOf", "if", "then", "else")
    yield from member(schema, "dependentSchemas").values()
    reference = schema.get("$ref")
    if isinstance(reference, str) and reference.startswith("#"):
        target = root
        for step in reference.split("/")[1:]:
            target = member(target, unquote(step).replace("~1", "/").replace("~0", "~"))
        yield target


class _Shape:
    """The property names declared for one place in the arguments."""

    def __init__(self, schemas: list[JSONObject]) -> None:
        self._schemas = schemas
        self.names = {name for schema in schemas for name in member(schema, "properties")}
        self.folded = {fold(name): name for name in self.names}

    def below(self, name: str | None) -> list[Any]:
        """The schemas of a declared property, or with None, of items and undeclared members."""
        found: list[Any] = []
        for schema in self._schemas:
            if name is None:
                found.extend(_under(schema, "items", "prefixItems", "additionalProperties"))
                found.extend(member(schema, "patternProperties").values())
            else:
                found.append(member(schema, "properties").get(name))
        return found


def _under(schema: JSONObject, *keywords: str) -> Iterator[Any]:
    for keyword in keywords:
        value = schema.get(keyword)
        yield from value if isinstance(value, list) else [value]
