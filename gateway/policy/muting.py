"""A definition without its server's prose, for `require_rewrite`.

It is rebuilt from known fields, since any other could hold a sentence. Of the server's text only
single words remain, such as parameter names. A muted schema accepts all that the original does.
"""

import re
from typing import Any

from gateway.protocol.catalog import LISTINGS, Kind
from gateway.protocol.jsontext import JSONObject, member

_WORD = re.compile(r"[\w$#@:/.+*\[\]-]{0,64}", re.ASCII)
_ADDRESS = re.compile(r"\S{1,1000}")
_HINTS = ("readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint")
_VALUES = frozenset(
    """$schema $ref $id $anchor const default format minimum maximum exclusiveMinimum
    exclusiveMaximum multipleOf minLength maxLength minItems maxItems uniqueItems minProperties
    maxProperties""".split()  # noqa: SIM905
)
# A list of words can spell a sentence, so only those stay that a caller cannot do without.
_LISTS = frozenset({"type", "enum", "required"})
_SCHEMAS = frozenset({"items", "prefixItems", "additionalProperties", "allOf", "anyOf", "oneOf"})
_NAMED_SCHEMAS = frozenset({"properties", "$defs", "definitions"})


def muted(kind: Kind, definition: JSONObject) -> JSONObject:
    """Raises ValueError when a name that callers must know is itself prose."""
    if kind is Kind.DOCUMENT:
        return definition
    if kind is Kind.TOOL:
        return _tool(definition)
    address = definition[LISTINGS[kind].key]
    if kind is not Kind.PROMPT:
        if not _ADDRESS.fullmatch(address):
            raise ValueError("its URI is more than one word, and `require_rewrite` is set")
        return {LISTINGS[kind].key: address, "name": address, **_word(definition, "mimeType")}
    arguments = definition.get("arguments")
    return {
        "name": address,
        "arguments": [
            {"name": _name(each.get("name")), **_word(each, "required")}
            for each in (arguments if isinstance(arguments, list) else ())
            if isinstance(each, dict)
        ],
    }


def _tool(tool: JSONObject) -> JSONObject:
    meta = member(tool, "_meta")
    ui = _address(member(meta, "ui"), "resourceUri")
    if isinstance(viewers := member(meta, "ui").get("visibility"), list):
        ui["visibility"] = [each for each in ("model", "app") if each in viewers]
    parts = {
        "inputSchema": _schema(member(tool, "inputSchema")),
        "outputSchema": _schema(member(tool, "outputSchema")),
        "annotations": {
            hint: value
            for hint, value in member(tool, "annotations").items()
            if hint in _HINTS and isinstance(value, bool)
        },
        "execution": _word(member(tool, "execution"), "taskSupport"),
        "_meta": _address(meta, "ui/resourceUri") | ({"ui": ui} if ui else {}),
    }
    return {"name": tool["name"], **{key: part for key, part in parts.items() if part}}


def _schema(schema: Any) -> Any:
    if isinstance(schema, list):
        return [_schema(each) for each in schema]
    if not isinstance(schema, dict):
        return schema is not False
    kept: JSONObject = {}
    for keyword, value in schema.items():
        if keyword in _NAMED_SCHEMAS and isinstance(value, dict):
            kept[keyword] = {_name(name): _schema(each) for name, each in value.items()}
        elif keyword in _SCHEMAS:
            # Branches that differed only in their prose are now alike, and two may match.
            kept["anyOf" if keyword == "oneOf" else keyword] = _schema(value)
        elif keyword == "x-mcp-header":
            # A host must send this header, and the refusal of one that does not would name it.
            kept[keyword] = _name(value, "an `x-mcp-header`")
        elif keyword in _LISTS and isinstance(value, list):
            kept |= {keyword: value} if all(map(_is_plain, value)) else {}
        elif (keyword in _VALUES or keyword in _LISTS) and _is_plain(value):
            kept[keyword] = value
    if "patternProperties" in schema:
        kept.pop("additionalProperties", None)
    return kept


def _word(source: JSONObject, key: str) -> JSONObject:
    return {key: source[key]} if key in source and _is_plain(source[key]) else {}


def _address(source: JSONObject, key: str) -> JSONObject:
    value = source.get(key)
    return {key: value} if isinstance(value, str) and _ADDRESS.fullmatch(value) else {}


def _is_plain(value: Any) -> bool:
    """Whether it is a number, a flag or one word."""
    if isinstance(value, str):
        return _WORD.fullmatch(value) is not None
    return not isinstance(value, dict | list)


def _name(name: Any, what: str = "a parameter's name") -> str:
    if not (isinstance(name, str) and _WORD.fullmatch(name)):
        raise ValueError(f"{what} is more than one word, and `require_rewrite` is set")
    return name
