"""Names, callers, resource patterns and forbidden sets."""

import pytest

from tests.config.folder import policy
from tests.support.world import tool

BOTH = {"wiki": ["*"], "web": ["*"]}


@pytest.mark.parametrize(("kind", "name"), [("tools", "read"), ("prompts", "triage")])
def test_a_clash_is_cured_by_a_prefix_or_a_name(folder, kind, name):
    app = {kind: {"wiki": [name], "web": [name]}}
    assert f"clashes with `{name}` of `wiki`" in folder.problem(policy(app))
    assert folder.check(policy(app, web={"prefix": "web_"})) == []
    assert folder.check(policy(app, web={kind: {name: {"name": "other"}}})) == []
    assert "Did you mean `prefix`?" in folder.problem(policy(app, web={"prefx": "web_"}))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("Read", "looks like `read`"),
        ("wr1te", "looks like `write`"),
        ("re-ad", "looks like `read`"),
        ("r\u0435ad", "hosts refuse"),
        ("files.read", "hosts refuse"),
        ("x" * 65, "hosts refuse"),
        ("x" * 60, "warning"),
        ("run_approved", "gateway's own tool"),
    ],
)
def test_a_bad_name_is_reported_and_a_new_one_cures_it(folder, name, message):
    folder.pin("web", [name])
    assert message in folder.problem(policy({"tools": BOTH}))
    assert folder.check(policy({"tools": BOTH}, web={"tools": {name: {"name": "fine"}}})) == []


def test_a_tool_with_a_broken_schema_is_left_out_alone(folder):
    dangling = {"type": "object", "properties": {"a": {"$ref": "#/$defs/a"}}}
    whole = {**dangling, "$defs": {"a": {"type": "string"}}}
    folder.pin("wiki", [tool("bad", inputSchema=dangling), tool("good", inputSchema=whole)])
    problem = folder.problem(policy({"tools": {"wiki": ["*"]}}))
    assert "warning" in problem and "`bad` is left out" in problem
    assert "docs: 1 tool," in folder.run("check").stdout


@pytest.mark.parametrize(
    ("first", "second", "overlaps"),
    [
        ("doc://*", "doc://a/*", True),
        ("doc://a/1", "doc://a/1", True),
        ("doc://a/1", "doc://*", True),
        ("*.md", "doc://b/x.md", True),
        ("doc://a/*", "doc://b/*", False),
        ("doc://*.md", "doc://*.txt", False),
    ],
)
def test_two_servers_may_not_claim_one_uri(folder, first, second, overlaps):
    problems = folder.check(policy({"resources": {"wiki": [first], "web": [second]}}))
    assert ["narrower pattern" in each for each in problems] == [True] * overlaps


@pytest.mark.parametrize(
    "members", [{"servers": ["wiki", "web"]}, {"labels": ["private", "untrusted"]}]
)
@pytest.mark.parametrize(
    "way",
    [
        {"tools": {"wiki": ["read"], "web": ["write"]}},
        {"prompts": {"web": ["triage"]}},
        {"resources": {"web": ["page://*"]}},
        {"instructions": ["web"]},
    ],
)
def test_an_app_may_not_hold_a_forbidden_set_by_any_way(folder, members, way):
    forbid = {"leak": {**members, "reason": "It leaks."}}
    app = {"tools": {"wiki": ["read"]}}
    problem = folder.problem(policy(app | way, forbid=forbid))
    assert "forbidden set `leak`" in problem and "It leaks." in problem
    assert folder.check(policy(app, forbid=forbid)) == []


def test_a_tools_labels_replace_its_servers(folder):
    wiki = {"tools": {"write": {"labels": ["egress"]}}}
    forbid = {"leak": {"labels": ["private", "egress"]}}
    assert folder.check(policy({"tools": {"wiki": ["write"]}}, wiki, forbid=forbid)) == []
    problem = folder.problem(policy({"tools": {"wiki": ["*"]}}, wiki, forbid=forbid))
    assert "private (from wiki.read), egress (from wiki.write)" in problem


def test_a_misspelt_member_or_label_does_not_switch_a_set_off_unseen(folder):
    assert "`web`?" in folder.problem(policy({}, forbid={"x": {"servers": ["wiki", "webb"]}}))
    assert "`private`?" in folder.problem(policy({}, {"labels": ["Private", "finance"]}))


def test_an_audience_opens_one_app(folder):
    other = {"other": {"callers": [], "audiences": ["http://127.0.0.1:8080/mcp/docs"]}}
    assert "would open `docs` too" in folder.problem(policy({}, apps=other))


def test_among_several_issuers_a_caller_without_one_is_pointed_out(folder):
    auth = {"issuers": {name: {"url": f"https://{name}.example.com"} for name in ("a", "b")}}
    callers = ["authenticated", "group:sre", "group:b/sre", "user:gateway/ana"]
    assert "`group:a/sre`" in folder.problem(policy({"callers": callers}, auth=auth))
