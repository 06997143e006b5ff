import json

import pytest

from gateway.config import loader
from gateway.curation import budget, tokens
from tests.config.folder import Folder
from tests.support.world import eventually, tool

POLICY = """\
servers:
  wiki:
    command: wiki
    labels: []
    read_only: [read, long]
    tools: {long: {name: brief, description: Reads a page.}}
  web: {command: web, labels: [], read_only: [fetch]}
  idle: {command: idle, labels: []}
apps:
  reader: {callers: [authenticated], tools: {wiki: [read, long]}, instructions: [wiki]}
  writer: {callers: [authenticated], tools: {wiki: [write], web: [fetch]}}
  finder: {callers: [authenticated], tools: {wiki: [read, long]}, search: true}
"""
LONG = tool("long", "Reads a page of the wiki at length. " * 30)
FAILURE = {"code": -32000, "message": "No."}


@pytest.fixture
def folder(tmp_path):
    folder = Folder(tmp_path)
    folder.pin("wiki", ["read", "write", LONG])
    folder.pin("web", ["fetch"])
    folder.pin("idle", ["sleep"])
    folder.write(POLICY)
    return folder


def cost(folder, *args):
    result = folder.run("cost", "--json", *args)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def total(*tools):
    return sum(tokens.of_tool(tool(each) if isinstance(each, str) else each) for each in tools)


def test_only_what_a_model_reads_is_counted_as_compact_json():
    text = '{"name":"read","description":"Café","inputSchema":{"type":"object"}}'
    definition = tool("read", "Café", title="Read", outputSchema={"type": "object"})
    assert tokens.of_tool(definition) == tokens.of_text(text)


def test_a_special_token_is_only_text():
    assert tokens.of_text("<|endoftext|>") == 7


def test_a_huge_word_is_counted():
    assert tokens.of_text("a" * 1_000_000) == 125_000


def test_an_app_is_counted_as_served_and_against_its_whole_servers(folder):
    reader = cost(folder)["apps"]["reader"]
    assert (reader["tools"], reader["tokens"]) == (2, total("read", tool("brief", "Reads a page.")))
    assert reader["before"]["tools"] == 3
    assert reader["before"]["tokens"] == total("read", "write", LONG)
    assert reader["instructions"] == tokens.of_text("Be brief.")
    brief = reader["by_tool"][0]
    assert (brief["name"], brief["tool"], brief["before"]) == ("brief", "long", total(LONG))


def test_a_server_is_counted_whole_and_as_some_app_serves_it(folder):
    servers = cost(folder)["servers"]
    assert list(servers["wiki"]["by_tool"]) == ["long", "read", "write"]
    assert servers["wiki"]["after"]["tokens"] == total(
        "read", "write", tool("brief", "Reads a page.")
    )
    assert (servers["idle"]["tools"], servers["idle"]["after"]["tools"]) == (1, 0)


@pytest.mark.parametrize(
    ("app", "listed", "others"),
    [
        ("writer", {"write", "fetch", "run_approved"}, set()),
        ("finder", {"search_tools", "call_tool"}, {"read", "brief"}),
    ],
)
def test_the_gateways_own_tools_count(folder, app, listed, others):
    counts = cost(folder, app)["apps"][app]
    shown = [each for each in counts["by_tool"] if each["listed"]]
    assert {each["name"] for each in shown} == listed
    assert {each["name"] for each in counts["by_tool"]} == listed | others
    assert counts["tokens"] == sum(each["tokens"] for each in shown)
    own = ", ".join(sorted(listed - {"write", "fetch"}))
    assert f"with the gateway's own {own}." in folder.run("cost", app).stdout


def test_a_run_pays_for_every_turn(folder):
    reader = cost(folder, "--price", "$2.50", "--turns", "40")["apps"]["reader"]
    assert reader["price"] == pytest.approx(reader["tokens"] / 10_000)


@pytest.mark.parametrize(
    ("args", "cure"),
    [
        (["--price", "nan"], "such as 2.50"),
        (["--price", "2,50"], "such as 2.50"),
        (["--turns", "0"], "not in the range"),
        (["idle"], "is a server, not an app"),
        (["raeder"], "Did you mean `reader`?"),
    ],
)
def test_a_wrong_call_names_its_cure(folder, args, cure):
    result = folder.run("cost", *args)
    assert result.exit_code == 2
    assert cure in result.stderr


def test_no_state_is_created(folder):
    assert cost(folder)["results"] == []
    assert not (folder.path / "state").exists()


def test_a_budget_is_met_exactly_and_missed_by_one(folder):
    def problems(limit):
        folder.write(POLICY.replace("instructions:", f"token_budget: {limit}, instructions:"))
        return budget.problems(loader.load(folder.path, {}))

    needed = cost(folder)["apps"]["reader"]["tokens"]
    assert problems(needed) == []
    (problem,) = problems(needed - 1)
    assert (problem.severity, problem.place.line) == ("error", 10)
    assert f"{needed} tokens in 2 tools, 1 over its budget of {needed - 1}" in problem.message
    assert "The largest: `brief`" in problem.message


def test_without_a_budget_nothing_is_counted(folder, monkeypatch):
    monkeypatch.delattr(tokens.toktok, "batch_count")
    assert budget.problems(loader.load(folder.path, {})) == []


def test_the_largest_results_in_use_come_first(world):
    server = world.scripted(tools=[tool("read"), tool("dump")], prompts=[{"name": "dump"}])
    whole = {"tools": {"one": ["*"]}, "prompts": {"one": ["*"]}}
    world.start({"one": server.entry(read_only=["*"])}, {"main": whole, "idle": whole})
    host = world.host()
    for name, size in (("read", 10), ("dump", 4000), ("dump", 8000)):
        host.call(name, do="large", size=size)
    host.request("prompts/get", {"name": "dump"})
    host.request("tools/call", {"name": "read", "arguments": {"do": "fail", "error": FAILURE}})
    eventually(lambda: len(world.audit(kind="outcome")) == 5)

    def results(*args):
        return json.loads(world.run("cost", "--json", *args).stdout)["results"]

    dump, read = results()
    assert (dump["tool"], dump["calls"], read["tool"], read["calls"]) == ("dump", 2, "read", 1)
    assert 8000 < dump["largest_bytes"] < 8300
    assert dump["bytes"] == 2 * dump["largest_bytes"] - 4000
    assert f"~{dump['bytes'] / 4:,.0f}" in world.run("cost").stdout
    assert results("idle") == results("--since", "2999-01-01") == []
