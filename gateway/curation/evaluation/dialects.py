"""How each API is offered tools, and where its answer names the one that was called.

No call is forced: hosts force none, and some models refuse a request that does.
"""

from collections.abc import Sequence
from typing import Any, Protocol

from gateway.protocol.jsontext import JSONObject

# Room for a model that reasons before it calls.
_LONGEST_ANSWER = 4096


class Dialect(Protocol):
    path: str

    def headers(self, key: str | None) -> dict[str, str]: ...

    def request(self, system: str, tools: Sequence[JSONObject], query: str) -> JSONObject: ...

    def called(self, answer: Any) -> list[Any]:
        """Raises LookupError or TypeError on an answer of another shape."""


class OpenAI:
    path = "chat/completions"

    def headers(self, key: str | None) -> dict[str, str]:
        return {"Authorization": f"Bearer {key}"} if key else {}

    def request(self, system: str, tools: Sequence[JSONObject], query: str) -> JSONObject:
        return {
            "max_completion_tokens": _LONGEST_ANSWER,
            "tools": [
                {"type": "function", "function": _tool(each, "parameters")} for each in tools
            ],
            "messages": [{"role": "system", "content": system}, {"role": "user", "content": query}],
        }

    def called(self, answer: Any) -> list[Any]:
        message = {"tool_calls": None} | answer["choices"][0]["message"]
        return [call["function"]["name"] for call in message["tool_calls"] or ()]


class Anthropic:
    path = "messages"

    def headers(self, key: str | None) -> dict[str, str]:
        return {"anthropic-version": "2023-06-01", **({"x-api-key": key} if key else {})}

    def request(self, system: str, tools: Sequence[JSONObject], query: str) -> JSONObject:
        return {
            "max_tokens": _LONGEST_ANSWER,
            "system": system,
            "tools": [_tool(each, "input_schema") for each in tools],
            "messages": [{"role": "user", "content": query}],
        }

    def called(self, answer: Any) -> list[Any]:
        return [block["name"] for block in answer["content"] if block["type"] == "tool_use"]


def _tool(definition: JSONObject, schema_key: str) -> JSONObject:
    return {
        "name": definition["name"],
        "description": definition.get("description") or "",
        # MCP lets a tool without parameters leave out `properties`, and some endpoints do not.
        schema_key: {"type": "object", "properties": {}} | definition.get("inputSchema", {}),
    }


DIALECTS: dict[str, Dialect] = {"openai": OpenAI(), "anthropic": Anthropic()}
