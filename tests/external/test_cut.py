"""The worked example's cut, on the definitions of real servers. `-s` prints the figures."""

import json
from statistics import median_low

import pytest

from gateway.curation import tokens
from tests.support.manual import EXAMPLE

# The 14 jobs of the example's incident app. One real server stands for both Jira and Confluence.
ALLOWED = {
    "pagerduty": ["list_incidents", "get_incident", "list_oncalls", "add_note_to_incident"],
    "datadog": ["query_metrics", "get_logs", "get_monitors"],
    "kubernetes": ["pods_list_in_namespace", "pods_log"],
    "atlassian": ["confluence_search", "confluence_get_page", "jira_search"],
    "github": ["list_commits"],
    "slack": ["slack_get_channel_history"],
}


@pytest.fixture(scope="module")
def world(module_world, data):
    servers = {}
    for name, allowed in ALLOWED.items():
        tools = json.loads((data / "catalogs" / f"{name}.json").read_bytes())["tools"]
        reads = [tool for tool in allowed if tool != "add_note_to_incident"]
        servers[name] = module_world.scripted(name, tools=tools).entry(read_only=reads)
    # PagerDuty has a list_incidents and a get_incident too.
    servers["datadog"]["prefix"] = "datadog_"
    whole = {name: ["*"] for name in servers}
    apps = {
        "whole": {"tools": whole},
        "allowlist": {"tools": ALLOWED},
        "search": {"tools": whole, "search": True},
    }
    module_world.start(servers, apps, search_model="none")
    return module_world


@pytest.fixture(scope="module")
def costs(world):
    return json.loads(world.run("cost", "--json").stdout)


@pytest.mark.parametrize(("app", "least"), [("allowlist", 0.70), ("search", 0.95)])
def test_a_host_is_served_far_fewer_tokens(world, costs, app, least):
    cost, listed = costs["apps"][app], world.host(app).result("tools/list")["tools"]
    before = cost["before"]
    saved = 1 - cost["tokens"] / before["tokens"]
    print(f"\n{app}: {before['tools']} -> {cost['tools']} tools,", end=" ")
    print(f"{before['tokens']:,} -> {cost['tokens']:,} tokens, {saved:.1%} fewer")
    assert cost["tokens"] == sum(map(tokens.of_tool, listed))
    assert before["tools"] == len({*world.host("whole").tools()} - {"run_approved"})
    assert saved >= least


def test_the_allowlist_does_not_owe_its_cut_to_the_largest_server(costs):
    largest = max(costs["servers"], key=lambda name: costs["servers"][name]["tokens"])
    app = costs["apps"]["allowlist"]
    before = app["before"]["tokens"] - costs["servers"][largest]["tokens"]
    after = sum(tool["tokens"] for tool in app["by_tool"] if tool["server"] != largest)
    print(f"\nwithout {largest}: {before:,} -> {after:,} tokens, {1 - after / before:.1%} fewer")
    assert 1 - after / before >= 0.70


def test_the_cut_by_search_outlasts_a_typical_search(world, costs):
    lines = (EXAMPLE / "evals/incidents.jsonl").read_text().splitlines()
    queries = [json.loads(line)["query"] for line in lines if not line.startswith("#")]
    host = world.host("search")
    results = [host.call("search_tools", query=query)["content"][0]["text"] for query in queries]
    sizes = [tokens.of_text(text) for text in results if json.loads(text)["tools"]]
    app, typical = costs["apps"]["search"], median_low(sizes)
    saved = 1 - (app["tokens"] + typical) / app["before"]["tokens"]
    print(f"\n{len(sizes)} of {len(queries)} searches found tools:", end=" ")
    print(f"median {typical:,} tokens, largest {max(sizes):,}; with one, {saved:.1%} fewer")
    assert len(sizes) > len(queries) / 2
    assert saved >= 0.95
