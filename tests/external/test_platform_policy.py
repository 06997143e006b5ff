"""The worked example's policy, served to the official client, with all its stand-ins running."""

import json
import shutil

import pytest

from tests.support.hosts import official_client, reason
from tests.support.manual import ACTIVE, EXAMPLE

pytestmark = pytest.mark.anyio


@pytest.fixture(scope="module")
def world(module_world):
    shutil.copytree(EXAMPLE, module_world.policies)
    module_world.env |= ACTIVE | {"PUBLIC_URL": module_world.url}
    module_world.serve()
    return module_world


def on_call(world, app, subject):
    token = world.token(app, subject, "--group", "oncall")
    return official_client(f"{world.url}/mcp/{app}", token)


def refusal(result):
    return reason(result.model_dump(by_alias=True, exclude_none=True))


def test_the_pins_match_the_stand_ins(world):
    assert world.run("pin", "--check").stdout.count("matches its pin") == 11


async def test_the_incident_app_lists_14_tools_and_reaches_seven_stand_ins(world):
    calls = {
        "pagerduty": ("add_note", {"id": "Q1", "text": "Rolled back."}),
        "datadog": ("search_logs", {"query": "status:error"}),
        "kubernetes": ("list_pods", {"namespace": "shop"}),
        "confluence": ("search_wiki", {"query": "failover"}),
        "github": ("list_commits", {"repo": "acme/shop"}),
        "jira": ("jira_search_issues", {"jql": "project = OPS"}),
        "slack": ("get_channel_history", {"channel": "#ops"}),
    }
    async with on_call(world, "incidents", "ana") as client:
        assert len((await client.list_tools()).tools) == 14
        for server, (tool, arguments) in calls.items():
            (block,) = (await client.call_tool(tool, arguments)).content
            assert block.text.startswith(f"This is a stand-in for {server},")
            assert json.dumps(arguments) in block.text


async def test_who_finds_and_reads_customer_data_can_no_longer_post(world):
    post = ("post_message", {"channel": "#ops", "text": "A quiet week."})
    async with (
        on_call(world, "runbooks", "bo") as runbooks,
        on_call(world, "oncall-summaries", "bo") as summaries,
    ):
        assert refusal(await summaries.call_tool(*post)) == "approval_pending"
        found = await runbooks.call_tool("search_tools", {"query": "Run some SQL"})
        name = json.loads(found.content[0].text)["tools"][0]["name"]
        read = await runbooks.call_tool(
            "call_tool", {"name": name, "arguments": {"sql": "TABLE t"}}
        )
        assert "stand-in for postgres" in read.content[0].text
        assert refusal(await summaries.call_tool(*post)) == "forbidden_combination"
