"""Rounds of load. Each connection sends its next request as soon as it has checked a reply."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import AsyncExitStack
from dataclasses import dataclass
from typing import NamedTuple

import psutil
import uvloop

from benchmarks.client import Client, Endpoint, connect

Work = Callable[[Client], Awaitable[None]]

_GRACE_SECONDS = 60
_PAUSE_SECONDS = 0.1


@dataclass(frozen=True)
class Target:
    endpoint: Endpoint
    process: psutil.Process

    def processes(self) -> list[psutil.Process]:
        """Its whole tree, without a stdio server, which has moved to the other core."""
        cores = self.process.cpu_affinity()
        family = [self.process, *self.process.children(recursive=True)]
        return [each for each in family if each.cpu_affinity() == cores]

    def resident(self) -> int:
        """A forked child shares pages with its parent, so only its own are added."""
        parent, *children = self.processes()
        return int(parent.memory_info().rss + sum(c.memory_full_info().uss for c in children))


class Round(NamedTuple):
    calls_per_second: float
    cpu_us: float
    p50_ms: float
    p99_ms: float
    longest_ms: float


def cpu_seconds(processes: Iterable[psutil.Process]) -> float:
    """By the clocks that clock_getcpuclockid(3) names. /proc counts in steps of 10 ms."""
    return sum(time.clock_gettime(~each.pid << 3 | 2) for each in processes)


def run(
    target: Target,
    connections: int,
    seconds: float,
    work: Work = Client.echo,
    beside: Work | None = None,
    *,
    warm: bool = False,
) -> Round:
    """Each connection does the work at least once. The first wrong reply ends the round.

    One more connection does `beside`, untimed and with pauses. With `warm`, each first makes an
    untimed call, so that nobody is charged for opening a session with the server.
    """
    latencies: list[float] = []

    async def repeat(client: Client, work: Work, until: float) -> None:
        while True:
            sent = time.perf_counter()
            await work(client)
            now = time.perf_counter()
            latencies.append(now - sent)
            if now >= until:
                return

    async def disturb(client: Client, work: Work, until: float) -> None:
        while time.perf_counter() < until:
            await work(client)
            await asyncio.sleep(_PAUSE_SECONDS)

    async def measure() -> tuple[float, float]:
        jobs = [(repeat, work)] * connections + ([(disturb, beside)] if beside else [])
        async with asyncio.timeout(seconds + _GRACE_SECONDS), AsyncExitStack() as stack:
            clients = [await stack.enter_async_context(connect(target.endpoint)) for _ in jobs]
            if warm:
                await asyncio.gather(*map(Client.echo, clients))
            processes = target.processes()
            cpu, start = cpu_seconds(processes), time.perf_counter()
            pairs = zip(clients, jobs, strict=True)
            await asyncio.gather(*(job(c, what, start + seconds) for c, (job, what) in pairs))
            return time.perf_counter() - start, cpu_seconds(processes) - cpu

    elapsed, cpu = uvloop.run(measure())
    latencies.sort()
    calls = len(latencies)
    return Round(
        calls_per_second=calls / elapsed,
        cpu_us=cpu / calls * 1e6,
        p50_ms=latencies[calls // 2] * 1e3,
        p99_ms=latencies[calls * 99 // 100] * 1e3,
        longest_ms=latencies[-1] * 1e3,
    )
