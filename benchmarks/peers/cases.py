"""One case for each target that is a ratio to a peer."""

import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from statistics import median

import msgspec

from benchmarks import load, upstream
from benchmarks.chart import Bar
from benchmarks.client import Client
from benchmarks.load import Round
from benchmarks.peers.field import (
    CONTEXTFORGE,
    DIRECT,
    FASTMCP,
    FASTMCP_LISTING,
    LONG_LIST,
    MCP_PROXIES,
    NGINX,
    OURS_HTTP,
    OURS_LISTING,
    OURS_STDIO,
    RIVALS,
    Entrant,
    Field,
)
from benchmarks.report import MB, Report
from benchmarks.rounds import CONNECTIONS, interleave, throughput_cells
from gateway.demo.stage import expect

Found = Mapping[Entrant, Round]

_OURS = (OURS_HTTP, OURS_STDIO)


def _tabulate(report: Report, title: str, found: Found) -> None:
    report.table(title).update({each.name: throughput_cells(found[each]) for each in found})


def _chart(report: Report, title: str, found: Found, *shown: Entrant) -> None:
    report.bars[title] = [
        Bar("Portcullis, every check on", found[each].calls_per_second, is_ours=True)
        if each in _OURS
        else Bar(each.name, found[each].calls_per_second)
        for each in shown
    ]


def _outruns(
    report: Report, work: str, times: int, found: Found, rivals: Mapping[Entrant, Entrant]
) -> None:
    """Judged by the peer that comes closest."""
    leads = {
        p: found[ours].calls_per_second / found[p].calls_per_second for p, ours in rivals.items()
    }
    peer = min(leads, key=leads.__getitem__)
    cpu = found[peer].cpu_us / found[rivals[peer]].cpu_us
    measured = f"{leads[peer]:.2f} times {peer.name} ({cpu:.2f} by CPU)"
    report.target(work.format(f"{times} times"), measured, leads[peer] >= times)


def stdio(field: Field, report: Report) -> None:
    found = interleave(field.rig, field.targets([OURS_STDIO, *MCP_PROXIES]))
    _tabulate(report, "Small calls, stdio server", found)
    faster = max(MCP_PROXIES, key=lambda each: found[each].calls_per_second)
    _chart(report, "stdio server", found, OURS_STDIO, faster)
    wanted = "Small calls, stdio server: {} mcp-proxy in its faster revision"
    _outruns(report, wanted, 2, found, {faster: OURS_STDIO})


def http(field: Field, report: Report) -> None:
    found = interleave(field.rig, field.targets([DIRECT, NGINX, OURS_HTTP, FASTMCP, CONTEXTFORGE]))
    _tabulate(report, "Small calls, HTTP server", found)
    _chart(report, "HTTP server", found, OURS_HTTP, FASTMCP, CONTEXTFORGE)
    for peer, times in ((FASTMCP, 10), (CONTEXTFORGE, 100)):
        wanted = f"Small calls, HTTP server: {{}} {peer.name}"
        _outruns(report, wanted, times, found, {peer: OURS_HTTP})


def latency(field: Field, report: Report) -> None:
    """What each adds to the time that the same host takes to call the server itself, over HTTP."""
    rig = replace(field.rig, seconds=field.rig.seconds / 2)
    found = interleave(rig, field.targets([DIRECT, NGINX, *_OURS, *RIVALS]), connections=1)
    p50 = {each: found[each].p50_ms - found[DIRECT].p50_ms for each in found}
    p99 = {each: found[each].p99_ms - found[DIRECT].p99_ms for each in found}
    for each, figures in found.items():
        report.table("One connection")[each.name] = {
            "p50 ms": f"{figures.p50_ms:.2f}",
            "p99 ms": f"{figures.p99_ms:.2f}",
            "Added p50 ms": f"{p50[each]:.2f}",
            "Added p99 ms": f"{p99[each]:.2f}",
            "CPU µs/call": f"{figures.cpu_us:,.0f}",
        }
    peer = min(RIVALS, key=lambda each: p99[each] / p99[RIVALS[each]])
    share = p99[RIVALS[peer]] / p99[peer]
    wanted = "One connection: added p99 at most half of every MCP peer's"
    report.target(wanted, f"{share:.2f} of {peer.name}", 0 < share <= 0.5)
    share = p50[OURS_HTTP] / p50[FASTMCP]
    wanted = "One connection: added p50 at most 0.4 of FastMCP's"
    report.target(wanted, f"{share:.2f}", share <= 0.4)


def large(field: Field, report: Report) -> None:
    rig, targets = field.rig.briefer(), field.targets([NGINX, *_OURS, *RIVALS])
    for name, size in (("100 KB", MB // 10), ("1 MB", MB)):
        found = interleave(rig, targets, partial(Client.echo, size=size), connections=8)
        _tabulate(report, f"Results of {name}, 8 connections", found)
        _outruns(report, f"Results of {name}: {{}} the fastest MCP peer", 2, found, RIVALS)


def listing(field: Field, report: Report) -> None:
    expected = upstream.tools(LONG_LIST)
    # Parsing each list would make the generator the bottleneck. The same bytes are as right again.
    verified: dict[int, msgspec.Raw] = {}

    async def list_tools(client: Client) -> None:
        if (result := await client.raw_request("tools/list")) != verified.get(client.endpoint.port):
            listed = {tool["name"]: tool for tool in msgspec.json.decode(result)["tools"]}
            # FastMCP adds fields, and the gateway adds `run_approved`.
            is_whole = all(t.items() <= listed.get(t["name"], {}).items() for t in expected)
            expect(is_whole, "tools/list did not give the server's tools.")
            verified[client.endpoint.port] = result

    targets = field.targets([OURS_LISTING, FASTMCP_LISTING])
    found = interleave(field.rig.briefer(), targets, list_tools, connections=8)
    title = f"`tools/list` of {LONG_LIST} tools"
    _tabulate(report, f"{title}, 8 connections", found)
    _outruns(report, f"{title}: {{}} FastMCP", 20, found, {FASTMCP_LISTING: OURS_LISTING})


def slow(field: Field, report: Report) -> None:
    """The time until the last of them has its answer."""
    calls, targets = 500, field.targets([NGINX, OURS_HTTP])
    rig = replace(field.rig.briefer(), seconds=0)
    found = interleave(rig, targets, partial(Client.echo, seconds=2), connections=calls)
    seconds = {each: calls / found[each].calls_per_second for each in found}
    title = f"{calls} concurrent two-second calls"
    for each in found:
        row = {"Seconds": f"{seconds[each]:.2f}", "CPU µs/call": f"{found[each].cpu_us:,.0f}"}
        report.table(title)[each.name] = row
    more = seconds[OURS_HTTP] / seconds[NGINX] - 1
    report.target(f"{title}: within 15% of nginx's time", f"{more:+.0%}", more <= 0.15)


def footprint(field: Field, report: Report) -> None:
    """Each has run before, so its database and bytecode exist. Memory is read after small calls."""
    entrants = (OURS_HTTP, FASTMCP, CONTEXTFORGE)
    field.targets(entrants)

    def restart(entrant: Entrant) -> float:
        field.stop(entrant)
        start = time.perf_counter()
        load.run(field.start(entrant), 1, 0)
        return time.perf_counter() - start

    turns = [{e: restart(e) for e in entrants} for _ in range(field.rig.briefer().rounds)]
    seconds = {each: median(turn[each] for turn in turns) for each in entrants}
    megabytes = {}
    for each, target in field.targets(entrants).items():
        load.run(target, CONNECTIONS, field.rig.seconds)
        megabytes[each] = target.resident() / MB
        row = {"Resident MB": f"{megabytes[each]:.0f}", "First call s": f"{seconds[each]:.2f}"}
        report.table("Memory and start")[each.name] = row
    for what, figures in (("Memory", megabytes), ("Time to first call", seconds)):
        peer = min(FASTMCP, CONTEXTFORGE, key=figures.__getitem__)
        share = figures[OURS_HTTP] / figures[peer]
        report.target(f"{what}: below every Python peer", f"{share:.2f} of {peer.name}", share < 1)


def stall(field: Field, report: Report) -> None:
    """Small calls on one connection, while another fetches large results, with pauses."""
    rig, longest = field.rig.briefer(), {}
    targets = field.targets([NGINX, *_OURS, FASTMCP])
    for size in (0, MB, 8 * MB):
        beside = partial(Client.echo, size=size) if size else None
        for each, found in interleave(rig, targets, connections=1, beside=beside).items():
            row = report.table("A small call's longest wait, ms").setdefault(each.name, {})
            row[f"Beside {size // MB} MB" if size else "Alone"] = f"{found.longest_ms:.1f}"
            longest[each] = found.longest_ms
    worst = max(longest[each] for each in _OURS)
    wanted = "A result of 8 MB stalls no small call for more than 50 ms"
    report.target(wanted, f"{worst:.0f} ms", worst <= 50)


CASES: dict[str, Callable[[Field, Report], None]] = {
    case.__name__: case for case in (footprint, stdio, http, latency, listing, slow, large, stall)
}
