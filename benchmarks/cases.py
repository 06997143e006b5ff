"""The cases. Each starts what it needs, and adds its rows and targets to the report."""

import re
import secrets
import sysconfig
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median

import msgspec

from benchmarks import callers, load, upstream
from benchmarks.client import Client, check_echo
from benchmarks.contenders import FASTMCP, PEERS, Contender, Rig, direct, gateway, stdio_server
from benchmarks.load import Round, Target, Work
from benchmarks.report import Report
from benchmarks.sandbox import sandbox
from benchmarks.serving import reload, streams
from gateway.demo.stage import expect
from gateway.pipeline.results import DECISION
from gateway.protocol import revisions
from gateway.protocol.jsontext import JSONObject, member
from gateway.scanning.guard import Guard
from tests.support.postgres import Cluster

CONNECTIONS = 32
MB = 1_000_000
DIRECT, GATEWAY = "Direct, no gateway", "Gateway, every check on"


def _compare(
    rig: Rig, report: Report, targets: dict[str, Target], work: Work | dict[str, Work] = Client.echo
) -> dict[str, Round]:
    """Takes turns, so that a slow spell of the machine falls on all alike."""
    busy: dict[str, list[Round]] = {name: [] for name in targets}
    alone: dict[str, list[Round]] = {name: [] for name in targets}
    works = work if isinstance(work, dict) else dict.fromkeys(targets, work)
    for name, target in targets.items():
        load.run(target, CONNECTIONS, rig.seconds / 2, works[name])
    for _ in range(rig.rounds):
        for name, target in targets.items():
            busy[name].append(load.run(target, CONNECTIONS, rig.seconds, works[name]))
            alone[name].append(load.run(target, 1, rig.seconds, works[name]))
    found = {}
    for name, target in targets.items():
        found[name] = figures = Round(
            calls_per_second=median(each.calls_per_second for each in busy[name]),
            cpu_us=median(each.cpu_us for each in busy[name]),
            p50_ms=median(each.p50_ms for each in alone[name]),
            p99_ms=median(each.p99_ms for each in alone[name]),
        )
        report.rows[name] = {
            "Calls/s": f"{figures.calls_per_second:,.0f}",
            "CPU µs/call": f"{figures.cpu_us:,.0f}",
            "Core busy": f"{median(r.calls_per_second * r.cpu_us for r in busy[name]) / 1e6:.0%}",
            "p50 ms": f"{figures.p50_ms:.2f}",
            "p99 ms": f"{figures.p99_ms:.2f}",
            "Resident MB": f"{_resident(target) / MB:.0f}",
        }
    return found


def _resident(target: Target) -> int:
    return int(target.process.memory_info().rss)


def _seconds_to_first_answer(contender: Contender) -> float:
    start = time.perf_counter()
    with contender.serving() as target:
        load.run(target, 1, 0)
        return time.perf_counter() - start


@contextmanager
def _gateway_over_http(rig: Rig, tools: int = 1) -> Iterator[tuple[Contender, Target]]:
    server = direct(rig, tools)
    with server.serving(), gateway(rig, {"url": server.url}) as ours, ours.serving() as target:
        yield ours, target


def peers(rig: Rig, report: Report) -> None:
    server = direct(rig)
    with ExitStack() as stack:
        targets = {DIRECT: stack.enter_context(server.serving())}
        field = {name: set_up(rig, server.url) for name, set_up in PEERS.items()}
        field[GATEWAY] = stack.enter_context(gateway(rig, {"url": server.url}))
        turns = [
            {name: _seconds_to_first_answer(each) for name, each in field.items()}
            for _ in range(rig.rounds)
        ]
        targets |= {name: stack.enter_context(each.serving()) for name, each in field.items()}
        found = _compare(rig, report, targets)
        resident = _resident(targets[GATEWAY]) / MB
    starts = {name: median(turn[name] for turn in turns) for name in field}
    for name in field:
        report.rows[name] |= {
            "Added p50 ms": f"{found[name].p50_ms - found[DIRECT].p50_ms:.2f}",
            "Added p99 ms": f"{found[name].p99_ms - found[DIRECT].p99_ms:.2f}",
            "Start s": f"{starts[name]:.2f}",
        }
    times = found[GATEWAY].calls_per_second / found[FASTMCP].calls_per_second
    added, start = found[GATEWAY].p50_ms - found[DIRECT].p50_ms, starts[GATEWAY]
    report.target("At least 5 times FastMCP's calls/s", f"{times:.2f} times", times >= 5)
    report.target("At most 1.5 ms added at the median", f"{added:.2f} ms", added <= 1.5)
    report.target("Under 150 MB resident after load", f"{resident:.0f} MB", resident < 150)
    report.target("A call answered within 1.5 s of start", f"{start:.2f} s", start <= 1.5)


def legacy(rig: Rig, report: Report) -> None:
    with _gateway_over_http(rig) as (_, modern):
        old = replace(modern, endpoint=replace(modern.endpoint, revision=revisions.NEWEST_LEGACY))
        hosts = {f"Gateway, a {each.endpoint.revision} host": each for each in (modern, old)}
        new_cost, old_cost = (each.cpu_us for each in _compare(rig, report, hosts).values())
    more = old_cost / new_cost - 1
    report.target("A legacy host costs at most 20% more CPU", f"{more:+.0%}", more <= 0.2)


def stdio(rig: Rig, report: Report) -> None:
    with gateway(rig, stdio_server(rig)) as ours, ours.serving() as target:
        _compare(rig, report, {"Gateway, a stdio server": target})


def postgres(rig: Rig, report: Report) -> None:
    """The cluster inherits the core of the load and the server."""
    server = direct(rig)
    with closing(Cluster()) as cluster, server.serving(), ExitStack() as stack:
        targets = {}
        for name, database in (("SQLite", None), ("PostgreSQL", cluster.create())):
            ours = stack.enter_context(gateway(rig, {"url": server.url}, database=database))
            targets[f"Gateway, on {name}"] = stack.enter_context(ours.serving())
        own_cost, shared_cost = (each.cpu_us for each in _compare(rig, report, targets).values())
    share = own_cost / shared_cost
    wanted = "On PostgreSQL, at least 70% of SQLite's calls for a second of CPU"
    report.target(wanted, f"{share:.0%}", share >= 0.7)


def large(rig: Rig, report: Report) -> None:
    with _gateway_over_http(rig) as (_, target):
        for name, size in (("100 KB", MB // 10), ("1 MB", MB)):
            work = partial(Client.echo, size=size)
            _compare(rig, report, {f"Gateway, results of {name}": target}, work)


def memory(rig: Rig, report: Report) -> None:
    size = 20 * MB
    with _gateway_over_http(rig) as (_, target):
        load.run(target, 1, 0)
        before = _resident(target)
        load.run(target, 1, 0, partial(Client.echo, size=size))
        status = Path(f"/proc/{target.process.pid}/status").read_text()
    growth = int(re.findall(r"VmHWM:\s*(\d+) kB", status)[0]) * 1024 - before
    measured = f"{growth / MB:.0f} MB, {growth / size:.1f} times"
    report.target("One 20 MB result adds at most 5 times its size", measured, growth <= 5 * size)


def listing(rig: Rig, report: Report) -> None:
    expected = {tool["name"]: tool for tool in upstream.tools(500)}
    # Parsing each list would make the generator the bottleneck. The same bytes are as right again.
    verified = msgspec.Raw()

    async def list_tools(client: Client) -> None:
        nonlocal verified
        if (result := await client.raw_request("tools/list")) != verified:
            listed = {tool["name"]: tool for tool in msgspec.json.decode(result)["tools"]}
            listed.pop("run_approved", None)
            expect(listed == expected, "tools/list did not give the server's tools.")
            verified = result

    with _gateway_over_http(rig, len(expected)) as (_, target):
        _compare(rig, report, {"Gateway, `tools/list` of 500 tools": target}, list_tools)


def write(rig: Rig, report: Report) -> None:
    """Approving is a person's time, so only the two requests are timed, one write at a time."""
    tickets: dict[str, JSONObject] = {}

    async def ask(client: Client) -> None:
        arguments = client.endpoint.new_arguments()
        decision = member(member(await client.call("echo_1", arguments), "_meta"), DECISION)
        expect(decision.get("reason") == "approval_pending", "the write was not held.")
        tickets[decision["approval"]] = arguments

    async def run_approved(client: Client) -> None:
        ticket, arguments = tickets.popitem()
        check_echo(await client.call("run_approved", {"id": ticket}), arguments)

    with _gateway_over_http(rig, 2) as (ours, target):
        load.run(target, 1, rig.seconds / 2)
        held = [load.run(target, 1, 0, ask) for _ in range(3 * rig.rounds)]
        for ticket in tickets:
            ours.stage.run("approvals", "approve", ticket, "--yes")
        ran = [load.run(target, 1, 0, run_approved) for _ in held]
    for name, calls in (("a write held for approval", held), ("an approved write", ran)):
        report.rows[f"Gateway, {name}"] = {"p50 ms": f"{median(c.p50_ms for c in calls):.2f}"}


def tokens(rig: Rig, report: Report) -> None:
    count = 10_000
    with _gateway_over_http(rig) as (ours, target):
        issued = callers.issue(ours.stage, count)
        works = {
            "Gateway, one caller": callers.in_turn(issued[:1]),
            f"Gateway, {count:,} callers in turn": callers.in_turn(issued),
        }
        first = load.run(target, CONNECTIONS, 0, callers.each_once(issued))
        one, many = _compare(rig, report, dict.fromkeys(works, target), works).values()
        slowest = max(callers.seconds_to_revoke(ours.stage, target) for _ in range(2 * rig.rounds))
    micros, queries = callers.cost_of_known_tokens(ours.stage, issued)
    # Each connection did its whole share as one piece of work.
    first_us = first.cpu_us * CONNECTIONS / count
    report.rows["Gateway, a caller's first call"] = {"CPU µs/call": f"{first_us:,.0f}"}
    measured, is_met = f"{micros:.1f} µs, {queries} queries", micros < 10 and not queries
    report.target("A known token adds under 10 µs and no query", measured, is_met)
    report.target("Revocation takes at most 2 s", f"{slowest:.2f} s at worst", slowest <= 2)
    change = many.calls_per_second / one.calls_per_second - 1
    measured = f"{change:+.0%} calls/s, {many.cpu_us / one.cpu_us - 1:+.0%} CPU"
    report.target(f"{count:,} callers cost at most 25% of calls/s", measured, change >= -0.25)


def rules(rig: Rig, report: Report) -> None:
    """All ten rules of the app that is called match its tool, and so all ten run."""
    server = direct(rig)
    sizes = {"Gateway, one rule": (1, 1), "Gateway, 1,000 rules over 100 apps": (100, 10)}
    with ExitStack() as stack:
        stack.enter_context(server.serving())
        targets = {}
        for name, size in sizes.items():
            ours = stack.enter_context(gateway(rig, {"url": server.url}, *size))
            targets[name] = stack.enter_context(ours.serving())
        one, many = (each.cpu_us for each in _compare(rig, report, targets).values())
    more = many / one - 1
    report.target("1,000 rules cost at most 10% more CPU than one", f"{more:+.0%}", more <= 0.1)


def guards(rig: Rig, report: Report) -> None:
    """In this process, on this interpreter's own library, one file to a result."""
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("[!s]*/**/*.py"))
    texts = [file.read_text("utf-8", "replace") for file in files]
    guard, size = (
        Guard([secrets.token_hex(16) for _ in range(20)]),
        sum(len(t.encode()) for t in texts),
    )
    seconds = []
    for _ in range(rig.rounds):
        start = time.process_time()
        for text in texts:
            guard.clean({"content": [{"type": "text", "text": text}]})
        seconds.append(time.process_time() - start)
    speed = size / MB / median(seconds)
    report.target(
        "Guards scan at least 200 MB/s", f"{speed:.0f} MB/s over {size / MB:.0f} MB", speed >= 200
    )


CASES: dict[str, Callable[[Rig, Report], None]] = {
    case.__name__: case
    for case in (
        peers,
        legacy,
        stdio,
        postgres,
        large,
        memory,
        listing,
        write,
        tokens,
        sandbox,
        rules,
        guards,
        streams,
        reload,
    )
}
