"""The text of a tool's definition that says what the tool is for."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from gateway.protocol.jsontext import JSONObject, member

_BETWEEN_WORDS = re.compile(r"[\W_]+|(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")


@dataclass(frozen=True, slots=True)
class Fields:
    name: str
    description: str
    parameters: str


def fields_of(tool: JSONObject) -> Fields:
    return Fields(
        name=spaced(tool["name"]),
        description=" ".join(_strings(tool.get("title"), tool.get("description"))),
        parameters=" ".join(_prose(member(tool, "inputSchema"))),
    )


def spaced(name: str) -> str:
    """`getHTTPStatus` and `get_http.status` as words."""
    return _BETWEEN_WORDS.sub(" ", name).strip()


def _prose(schema: JSONObject) -> Iterator[str]:
    for name, parameter in member(schema, "properties").items():
        yield spaced(name)
        if isinstance(parameter, dict):
            yield from _strings(parameter.get("description"))


def _strings(*values: Any) -> list[str]:
    return [value for value in values if isinstance(value, str)]
