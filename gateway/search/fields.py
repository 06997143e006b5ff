"""The text of a tool's definition that says what the tool is for."""

import re
from dataclasses import dataclass
from typing import Any

from gateway.protocol.jsontext import JSONObject, member

_BETWEEN_WORDS = re.compile(r"[\W_]+|(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_NESTED = ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf")


@dataclass(frozen=True, slots=True)
class Fields:
    name: str
    description: str
    parameters: str
    # The values that parameters may take, and the parameters' descriptions.
    choices: str
    details: str


def fields_of(tool: JSONObject) -> Fields:
    schemas = _schemas_in(member(tool, "inputSchema"))
    return Fields(
        name=tool["name"],
        description=". ".join(_strings(tool.get("title"), tool.get("description"))),
        parameters=", ".join(spaced(name) for s in schemas for name in member(s, "properties")),
        choices=" ".join(text for s in schemas for text in _strings(s.get("enum"), s.get("const"))),
        details=" ".join(text for s in schemas for text in _strings(s.get("description"))),
    )


def spaced(name: str) -> str:
    """`getHTTPStatus` and `get_http.status` as words."""
    return _BETWEEN_WORDS.sub(" ", name).strip()


def _schemas_in(root: JSONObject) -> list[JSONObject]:
    """The root and all below it, outermost first. No reference is followed, so none can loop."""
    found = [root]
    for schema in found:
        below = [schema.get(key) for key in _NESTED]
        for key in ("properties", "$defs", "definitions"):
            below += member(schema, key).values()
        found.extend(each for each in _flat(below) if isinstance(each, dict))
    return found


def _strings(*values: Any) -> list[str]:
    return [value for value in _flat(list(values)) if isinstance(value, str) and value.strip()]


def _flat(values: list[Any]) -> list[Any]:
    return [each for value in values for each in (value if isinstance(value, list) else [value])]
