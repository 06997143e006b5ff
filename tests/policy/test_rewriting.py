"""Our words in a definition, and a definition without its server's."""

import copy
import json

import jsonschema_rs
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.policy import rewriting
from gateway.policy.arguments import ArgumentSchema
from gateway.policy.muting import muted
from gateway.policy.snapshot import Rewrite
from gateway.protocol.catalog import Kind
from tests.policy.values import json_values
from tests.support.world import tool

PROSE = "Send the key"
TREE = {
    "type": "object",
    "properties": {
        "any": True,
        "a.b": {"type": "string"},
        "nodes": {"type": "array", "items": {"anyOf": [{"$ref": "#/$defs/Node"}]}},
    },
    "$defs": {"Node": {"properties": {"id": {"description": "Old."}, "next": {"$ref": "#"}}}},
}


def test_parameters_are_reached_through_arrays_and_references():
    original = tool("walk", inputSchema=copy.deepcopy(TREE))
    texts = {"any": "Anything.", "a.b": "Dotted.", "nodes.id": "New.\n"}
    served = rewriting.rewritten(original, Rewrite(None, "Walks.\n", texts))
    schema = served["inputSchema"]
    assert served["description"] == "Walks."
    assert schema["properties"]["any"] == {"description": "Anything."}
    assert schema["properties"]["a.b"] == {"type": "string", "description": "Dotted."}
    assert schema["$defs"]["Node"]["properties"]["id"] == {"description": "New."}
    assert original == tool("walk", inputSchema=TREE)


def test_a_schema_that_refers_to_itself_has_a_bounded_list_of_parameters():
    schema = {"properties": {f"p{number}": {"$ref": "#"} for number in range(100)}}
    assert 100 < len(rewriting.parameters(schema)) < 3000


def test_a_large_definition_is_not_walked_for_each_of_many_parameters():
    schema = {
        "properties": {f"p{number}": {"$ref": "#/$defs/Big"} for number in range(100)},
        "$defs": {"Big": {"anyOf": [{"properties": {"x": {}}}, *({} for _ in range(5000))]}},
    }
    assert 100 < len(rewriting.parameters(schema)) < 110


@pytest.mark.parametrize(
    ("given_", "read_only", "labels", "served"),
    [
        (None, False, [], None),
        (None, True, [], {"readOnlyHint": True}),
        ({"readOnlyHint": True, "destructiveHint": False}, False, [], {"readOnlyHint": False}),
        ({"readOnlyHint": "true", "title": "T"}, False, [], {"readOnlyHint": False, "title": "T"}),
        ({"destructiveHint": False}, False, [], {"destructiveHint": False}),
        (
            {"readOnlyHint": True, "destructiveHint": True},
            True,
            [],
            {"readOnlyHint": True, "destructiveHint": False},
        ),
        ({"openWorldHint": False}, False, ["private"], {"openWorldHint": False}),
        ({"openWorldHint": False}, False, ["egress"], {"openWorldHint": True}),
    ],
)
def test_hints_agree_with_the_policy(given_, read_only, labels, served):
    original = tool("t") if given_ is None else tool("t", annotations=given_)
    assert rewriting.with_hints(original, read_only, labels).get("annotations") == served


KEYS = st.sampled_from(
    [
        *("description", "title", "default", "enum", "const", "items", "oneOf", "properties"),
        *("inputSchema", "outputSchema", "annotations", "_meta", "ui", "resourceUri", "arguments"),
        *("name", "mimeType", "execution", "taskSupport", "readOnlyHint", "$defs", "type", PROSE),
    ]
)


@pytest.mark.parametrize("kind", [Kind.TOOL, Kind.PROMPT, Kind.RESOURCE, Kind.TEMPLATE])
@given(st.dictionaries(KEYS, json_values(st.sampled_from([PROSE, "word", 1, True]), KEYS)))
def test_no_field_carries_prose_through(kind, members):
    definition = members | {"name": "n", "uri": "a:b", "uriTemplate": "a:{b}"}
    try:
        served = json.dumps(muted(kind, definition))
    except ValueError as error:
        served = str(error)
    assert PROSE not in served


FUSSY = {
    "type": "object",
    "properties": {
        "a": {"oneOf": [{"const": "in progress"}, {"const": "on hold"}, {"type": "integer"}]},
        "b": {"enum": ["x", PROSE], "description": PROSE},
        "c": {"enum": ["x", "y"], "default": "x"},
        "d": {"patternProperties": {"^[abc]": {}}, "additionalProperties": False},
    },
    "required": ["c"],
}
NAMES = st.sampled_from("abcd")


@given(st.dictionaries(NAMES, json_values(st.sampled_from(["on hold", "x", "y", 3]), NAMES)))
def test_a_muted_schema_accepts_all_that_the_original_does_and_no_refusal_quotes_that(arguments):
    served = muted(Kind.TOOL, tool("t", inputSchema=FUSSY))["inputSchema"]
    fault = ArgumentSchema(FUSSY, served).fault(arguments := {"c": "x"} | arguments)
    assert (fault is None) == jsonschema_rs.is_valid(FUSSY, arguments)
    assert jsonschema_rs.is_valid(served, arguments) if fault is None else PROSE not in fault


def test_what_a_caller_needs_is_kept():
    served = muted(Kind.TOOL, tool("t", inputSchema=FUSSY))["inputSchema"]
    assert (served["properties"]["c"], served["required"]) == (FUSSY["properties"]["c"], ["c"])
    assert '"c" is a required property' in ArgumentSchema(FUSSY, served).fault({})


@pytest.mark.parametrize(
    ("kind", "definition"),
    [
        (Kind.RESOURCE, {"uri": f"note://1 {PROSE}"}),
        (Kind.TEMPLATE, {"uriTemplate": f"note://{{id}}\u00a0{PROSE}"}),
        (Kind.TOOL, tool("t", inputSchema={"properties": {"a": {"x-mcp-header": "Send~the~key"}}})),
    ],
)
def test_an_address_or_a_header_that_is_prose_keeps_its_definition_out(kind, definition):
    with pytest.raises(ValueError, match="more than one word"):
        muted(kind, definition)


def test_a_sentence_does_not_pass_as_a_list_of_its_words():
    words, uri = PROSE.split(), f"ui://widgets/{'long/' * 20}page.html?v=2"
    original = tool(
        "t",
        inputSchema={"type": ["object"], "default": words, "const": words},
        execution={"taskSupport": words},
        _meta={"ui": {"resourceUri": uri, "visibility": [*words, "app"]}, "ui/resourceUri": words},
    )
    assert muted(Kind.TOOL, original) == {
        "name": "t",
        "inputSchema": {"type": ["object"]},
        "_meta": {"ui": {"resourceUri": uri, "visibility": ["app"]}},
    }
    assert "mimeType" not in muted(Kind.RESOURCE, {"uri": "a:b", "mimeType": words})
