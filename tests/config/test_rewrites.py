from tests.config.folder import policy
from tests.support.world import tool

READ = {"tools": {"wiki": ["read"]}}


def test_only_an_exposed_tool_needs_a_description(folder):
    problem = folder.problem(policy(READ, wiki={"require_rewrite": True}))
    assert "servers.wiki.tools.read" in problem and "lint --draft" in problem
    described = {"require_rewrite": True, "tools": {"read": {"description": "Reads."}}}
    assert folder.check(policy(READ, wiki=described)) == []
    described["tools"]["read"]["description"] = " "
    assert "Write some text" in folder.problem(policy(READ, wiki=described))


def test_a_parameter_that_the_pin_lacks_is_an_error(folder):
    folder.pin("wiki", [tool("read", inputSchema={"type": "object", "properties": {"start": {}}})])
    misspelt = {"tools": {"read": {"parameters": {"strat": "Seconds."}}}}
    assert "Did you mean `start`?" in folder.problem(policy(READ, wiki=misspelt))


def test_a_parameter_whose_name_is_prose_keeps_its_tool_out(folder):
    folder.pin("wiki", [tool("read", inputSchema={"type": "object", "properties": {"a b": {}}})])
    described = {"require_rewrite": True, "tools": {"read": {"description": "Reads."}}}
    assert "warning servers.wiki: The tool `read` is left out" in folder.problem(
        policy(READ, wiki=described)
    )


def test_only_an_app_with_search_reserves_its_names(folder):
    renamed = {"tools": {"read": {"name": "call-tool"}}}
    assert folder.check(policy(READ, wiki=renamed)) == []
    assert "gateway's own tool" in folder.problem(policy(READ | {"search": True}, wiki=renamed))


def test_two_texts_for_one_shared_definition_are_an_error(folder):
    schema = {
        "type": "object",
        "properties": {end: {"$ref": "#/$defs/Place"} for end in ("start", "end")},
        "$defs": {"Place": {"properties": {"city": {}}}},
    }
    folder.pin("wiki", [tool("read", inputSchema=schema)])
    texts = {"start.city": "Where it leaves.", "end.city": "Where it arrives."}
    rewrite = {"tools": {"read": {"parameters": texts}}}
    assert "shares its definition with" in folder.problem(policy(READ, wiki=rewrite))
    texts |= dict.fromkeys(texts, "A city.")
    assert folder.check(policy(READ, wiki=rewrite)) == []
