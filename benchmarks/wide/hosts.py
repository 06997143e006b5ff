"""What hosts do. Each function is one piece of work, and checks what comes back."""

import asyncio
import random
from collections.abc import Awaitable, Callable
from functools import partial
from typing import NamedTuple

import msgspec

from benchmarks import load, upstream
from benchmarks.client import Client, check_echo, connect
from benchmarks.wide import server
from benchmarks.wide.site import Site
from gateway.demo.stage import expect
from gateway.pipeline.results import DECISION
from gateway.protocol.jsontext import JSONObject, member
from gateway.protocol.revisions import MODERN, NEWEST_LEGACY

Step = Callable[[Site, Client], Awaitable[None]]


class Feature(NamedTuple):
    usual_size: str
    step: Step
    revision: str = MODERN
    app: str = "bench"


def _expect_text(result: JSONObject, text: object) -> None:
    holds = result.get("content") == server.text_result(text)["content"]
    expect(holds, f"{text} was expected, not {result!s:.300}")


async def _call(tool: str, site: Site, client: Client) -> None:
    arguments = client.endpoint.new_arguments(2000 * site.scale)
    check_echo(await client.call(tool, arguments), arguments)


async def _send_words(site: Site, client: Client) -> None:
    words = upstream.echo("", 1000 * site.scale).split()
    _expect_text(await client.call("measure", {"words": words}), len(words))


async def _call_as_anyone(site: Site, client: Client) -> None:
    client.token = random.choice(site.tokens)
    await client.echo()


async def _shake_hands(site: Site, client: Client) -> None:
    async with connect(client.endpoint) as newcomer:
        await newcomer.request("ping")


async def _list(kind: str, least: int, site: Site, client: Client) -> None:
    listed = (await client.request(f"{kind}/list"))[kind]
    expect(len(listed) >= least * site.scale, f"only {len(listed)} {kind} were listed.")


async def _read(site: Site, client: Client) -> None:
    (content,) = (await client.request("resources/read", uri="notes://1"))["contents"]
    expect(content["text"] == upstream.echo("notes://1", 10_000 * site.scale), "another resource.")


async def _get_prompt(site: Site, client: Client) -> None:
    size = 2000 * site.scale
    prompt = await client.request("prompts/get", name="prompt_1", arguments={"size": str(size)})
    text = prompt["messages"][0]["content"]["text"]
    expect(text == upstream.echo("prompt_1", size), "another prompt.")


async def _follow_progress(site: Site, client: Client) -> None:
    steps, meta = 10 * site.scale, {"progressToken": "mine"}
    result = await client.request("tools/call", name="work", arguments={"steps": steps}, _meta=meta)
    _expect_text(result, steps)
    heard = client.last_body.count(b"notifications/progress")
    expect(heard == steps, f"{heard} of {steps} notifications came.")


def _filled_in(question: JSONObject) -> JSONObject:
    fields = question["params"]["requestedSchema"]["properties"]
    return {"action": "accept", "content": dict.fromkeys(fields, server.ANSWER)}


async def _answer_by_calling_again(tool: str, site: Site, client: Client) -> None:
    call = partial(client.request, "tools/call", name=tool, arguments={"fields": 5 * site.scale})
    asked = await call()
    answers = {key: _filled_in(question) for key, question in asked["inputRequests"].items()}
    result = await call(inputResponses=answers, requestState=asked["requestState"])
    _expect_text(result, 5 * site.scale)


async def _answer_in_session(site: Site, client: Client) -> None:
    async with client.second_connection() as second:
        call = asyncio.create_task(client.call("ask", {"fields": 5 * site.scale}))
        question = msgspec.json.decode(await client.first_event())
        await second.post({"id": question["id"], "result": _filled_in(question)})
        _expect_text(await call, 5 * site.scale)


async def _search(site: Site, client: Client) -> None:
    wanted = random.choice(server.tools(site.scale)[server.WORKING :])["name"]
    query = f"I need to {wanted.replace('_', ' ')}"
    found = await client.call("search_tools", {"query": query})
    expect(wanted in str(found), f"a search did not find {wanted}: {found!s:.300}")


async def hold(site: Site, client: Client) -> None:
    """Only a write that runs counts as sent."""
    arguments = client.endpoint.new_arguments()
    client.endpoint.sent.pop()
    decision = member(member(await client.call("echo_1", arguments), "_meta"), DECISION)
    expect(decision.get("reason") == "approval_pending", "the write was not held.")
    site.pending[decision["approval"]] = arguments


def fill_queue(site: Site) -> None:
    load.run(site.target, 5 * site.scale, 0, partial(hold, site))


async def run_approved(site: Site, client: Client) -> None:
    ticket, arguments = site.approved.popitem()
    client.endpoint.sent.append(arguments["value"])
    check_echo(await client.call("run_approved", {"id": ticket}), arguments)


_RESULT, _FORM = "a result of 2 KB", "a form of 5 fields"
FEATURES = {
    "A call": Feature(_RESULT, partial(_call, "echo")),
    "A call from a legacy host": Feature(_RESULT, partial(_call, "echo"), NEWEST_LEGACY),
    "A call to a legacy server": Feature(_RESULT, partial(_call, "legacy_echo")),
    "A call to a stdio server": Feature(_RESULT, partial(_call, "stdio_echo")),
    "A call with long arguments": Feature("1 KB, in 170 strings", _send_words),
    "A call by one of many callers": Feature("100 callers", _call_as_anyone),
    "A legacy host's handshake": Feature("the site", _shake_hands, NEWEST_LEGACY),
    "A streamed reply": Feature("10 notifications", _follow_progress),
    "A streamed reply to a legacy host": Feature(
        "10 notifications", _follow_progress, NEWEST_LEGACY
    ),
    "Elicitation": Feature(_FORM, partial(_answer_by_calling_again, "ask")),
    "Elicitation by a legacy server": Feature(
        _FORM, partial(_answer_by_calling_again, "legacy_ask")
    ),
    "Elicitation of a legacy host": Feature(_FORM, _answer_in_session, NEWEST_LEGACY),
    "`tools/list`": Feature("100 tools", partial(_list, "tools", 98)),
    "`tools/list` for a legacy host": Feature(
        "100 tools", partial(_list, "tools", 98), NEWEST_LEGACY
    ),
    "`resources/list`": Feature("20 resources", partial(_list, "resources", 20)),
    "`resources/read`": Feature("10 KB", _read),
    "`prompts/list`": Feature("20 prompts", partial(_list, "prompts", 20)),
    "`prompts/get`": Feature("2 KB", _get_prompt),
    "`search_tools`": Feature("100 tools", _search, app="finder"),
}
