"""What running it for long asks of one process: many open streams, and reloads under load."""

import asyncio
import json
import resource
import time
from collections.abc import Callable
from contextlib import AsyncExitStack

import uvloop

from benchmarks import callers
from benchmarks.client import Client, Endpoint, connect
from benchmarks.contenders import Contender, Rig, direct, gateway
from benchmarks.load import Target
from benchmarks.report import Report
from gateway.protocol import revisions
from gateway.protocol.jsontext import JSONObject

_STREAMS = 2000
_TOOLS, _TOOLS_PER_SERVER = 5000, 100


def streams(rig: Rig, report: Report) -> None:
    """Each has a caller of its own, and must hear of a list that a reload changes."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    server = direct(rig, 50)
    with server.serving(), gateway(rig, {"url": server.url}) as ours, ours.serving() as target:
        tokens = callers.issue(ours.stage, _STREAMS)
        megabytes = uvloop.run(_hold_streams(ours, target, tokens))
    wanted = f"{_STREAMS:,} open streams fit in 300 MB"
    report.target(wanted, f"{megabytes:.0f} MB", megabytes <= 300)


async def _hold_streams(ours: Contender, target: Target, tokens: list[str]) -> float:
    async with AsyncExitStack() as stack, asyncio.timeout(120):
        readers = []
        for token in tokens:
            reader, writer = await asyncio.open_connection("127.0.0.1", target.endpoint.port)
            stack.callback(writer.close)
            writer.write(_listen(target.endpoint, token))
            await reader.readuntil(b"subscriptions/acknowledged")
            readers.append(reader)
        _edit(ours, lambda policy: policy["apps"]["bench"].update(tools={"upstream": ["echo"]}))
        for reader in readers:
            await reader.readuntil(b"tools/list_changed")
        return float(target.process.memory_info().rss / 1e6)


def _listen(endpoint: Endpoint, token: str) -> bytes:
    meta = {revisions.VERSION: revisions.MODERN, revisions.CAPABILITIES: {}}
    params = {"notifications": {"toolsListChanged": True}, "_meta": meta}
    body = json.dumps(
        {"jsonrpc": "2.0", "id": 1, "method": "subscriptions/listen", "params": params}
    )
    return (
        f"POST {endpoint.path} HTTP/1.1\r\nhost: 127.0.0.1:{endpoint.port}\r\n"
        f"authorization: Bearer {token}\r\ncontent-type: application/json\r\n"
        f"accept: text/event-stream\r\nmcp-protocol-version: {revisions.MODERN}\r\n"
        f"mcp-method: subscriptions/listen\r\ncontent-length: {len(body)}\r\n\r\n{body}"
    ).encode()


def reload(rig: Rig, report: Report) -> None:
    """The longest call on one connection, from before an edit until the old policy has gone."""
    server, wide = direct(rig), direct(rig, _TOOLS_PER_SERVER)
    with server.serving(), wide.serving(), gateway(rig, {"url": server.url}) as ours:
        _add_servers(ours, wide.url)
        with ours.serving() as target:
            longest, seconds = zip(
                *(uvloop.run(_call_through_reload(ours, target, n)) for n in range(rig.rounds)),
                strict=True,
            )
    measured = f"{max(longest) * 1e3:.0f} ms at worst, in reloads of up to {max(seconds):.1f} s"
    wanted = f"A reload of {_TOOLS:,} tools stalls no call for more than 100 ms"
    report.target(wanted, measured, max(longest) <= 0.1)


def _add_servers(ours: Contender, url: str) -> None:
    names = [f"wide-{number}" for number in range(_TOOLS // _TOOLS_PER_SERVER)]

    def add(policy: JSONObject) -> None:
        for name in names:
            policy["servers"][name] = {"url": url, "labels": [], "prefix": f"{name}_"}
        tools = {name: ["*"] for name in names}
        policy["apps"]["wide"] = {"callers": ["authenticated"], "tools": tools}

    _edit(ours, add)
    ours.stage.run("pin", "--yes", *names)


async def _call_through_reload(ours: Contender, target: Target, turn: int) -> tuple[float, float]:
    async with connect(target.endpoint) as client, asyncio.timeout(120):
        await _longest_call(client, 2)
        began, longest = time.perf_counter(), 0.0
        _edit(ours, lambda policy: policy["apps"]["wide"].update(rate_limit=f"{turn + 1}/s"))
        while ours.stage.log.read_text().count('"event":"reloaded"') <= turn:
            longest = max(longest, await _longest_call(client, 0.1))
        seconds = time.perf_counter() - began
        return max(longest, await _longest_call(client, 2)), seconds


async def _longest_call(client: Client, seconds: float) -> float:
    longest, until = 0.0, time.perf_counter() + seconds
    while (sent := time.perf_counter()) < until:
        await client.echo()
        longest = max(longest, time.perf_counter() - sent)
    return longest


def _edit(ours: Contender, change: Callable[[JSONObject], None]) -> None:
    file = ours.stage.policies / "policy.yaml"
    change(policy := json.loads(file.read_text()))
    file.write_text(json.dumps(policy))
