"""A large audit trail, and the time that it takes to query.

python -m benchmarks.trail write STATE --records 1000000
python -m benchmarks.trail measure STATE
"""

import os
import random
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import asdict
from functools import partial
from itertools import accumulate, islice
from pathlib import Path
from statistics import median
from typing import Any

import click

from gateway.audit import indexing, reading
from gateway.audit.query import Query
from gateway.audit.records import Record
from gateway.audit.trail import Trail
from gateway.keys import Keys
from gateway.redaction import Redactor
from gateway.state import State
from gateway.store.database import Database
from gateway.telemetry import timestamp

_DAY = 86_400
_APPS = {
    "incident-assistant": {"datadog": ["get_metrics", "search_logs"], "github": ["get_issue"]},
    "coding": {"github": ["get_issue", "add_comment"], "files": ["read_file", "write_file"]},
    "docs": {"wiki": ["search", "get_page"]},
    "research": {"web": ["fetch"], "wiki": ["search"]},
}
_CALLERS = [f"user{number}@example.com" for number in range(300)]
_STEMS = "payroll deploy latency invoice cache login queue backup schema release quota alert"
_WORDS = [f"{stem}{number or ''}" for number in range(400) for stem in _STEMS.split()]
_REFUSALS = ("rule_denied", "invalid_arguments", "forbidden_combination", "rate_limited")


class _Traffic:
    """A few callers and words are common and most are rare, and most calls hold a unique value."""

    def __init__(self) -> None:
        self._random = random.Random(0)
        self._weights = list(accumulate(1 / rank for rank in range(1, len(_WORDS) + 1)))

    def _some(self, values: list[str], count: int) -> str:
        weights = self._weights[: len(values)]
        return " ".join(self._random.choices(values, cum_weights=weights, k=count))

    def _arguments(self, tool: str) -> dict[str, Any]:
        words, number = partial(self._some, _WORDS), self._random.randrange(10**6)
        if tool == "write_file":
            length = 3000 if self._random.random() < 0.005 else 60
            return {"path": f"/srv/{words(1)}/{number}.md", "content": words(length)}
        if tool == "add_comment":
            return {"issue": number, "body": words(25)}
        if tool in ("fetch", "read_file", "get_page"):
            return {"url": f"https://example.com/{words(1)}/{number}"}
        return {"query": words(4), "start": number}

    def _record(self, at: float, **fields: Any) -> Record:
        id_ = f"{int(at * 1000):011x}{self._random.getrandbits(48):012x}"
        return Record(id=id_, time=timestamp(at), **fields)

    def call(self, at: float) -> Iterator[Record]:
        pick, chance = self._random.choice, self._random.random()
        server = pick(list(_APPS[app := pick(list(_APPS))]))
        tool, subject = pick(_APPS[app][server]), self._some(_CALLERS, 1)
        record = partial(self._record, at, subject=subject, issuer="corp", app=app)
        record = partial(record, method="tools/call", server=server, tool=tool)
        call = partial(record, kind="call", caller=f"corp/{subject}", groups=["staff"])
        call = partial(call, arguments=self._arguments(tool))
        if chance < 0.03:
            yield call(decision="deny", reason=pick(_REFUSALS))
            return
        if tool in ("add_comment", "write_file") and chance < 0.3:
            ticket = f"{self._random.getrandbits(64):016x}"
            yield call(decision="ask", reason="approval_pending", approval=ticket)
            approved = {"approver": pick(_CALLERS[:5]), "approval": ticket}
            yield record(kind="approval", decision="approved", **approved)
            call = partial(call, **approved)
        yield (allowed := call(decision="allow"))
        detail = {"status": "ok", "ms": round(self._random.expovariate(1 / 120), 1)}
        yield record(kind="outcome", call=allowed.id, detail=detail)


def write(state: State, count: int, days: float = 30) -> None:
    """Adds `count` records, which end about now."""
    keys, traffic, now = Keys.of(state), _Traffic(), time.time()

    def history() -> Iterator[Record]:
        written = 0
        while True:
            for record in traffic.call(now - days * _DAY * (1 - written / count)):
                written += 1
                yield record

    records = islice(history(), count)
    with closing(Database(state.database_file)) as database:
        trail = Trail(database, keys, Redactor(), "0123456789abcdef")
        while group := list(islice(records, 5000)):
            trail.write(group)
        indexing.catch_up(database)


def _queries(now: float) -> list[Query]:
    return [
        Query(),
        Query(subject=_CALLERS[-1]),
        Query(subject="nobody"),
        Query(until=timestamp(now - 29 * _DAY)),
        Query(since=timestamp(now - _DAY), decision="deny", reason="rate_limited"),
        Query(kind="call", decision="allow", app="docs", server="github"),
        Query(call="0" * 23),
        Query(text="payroll"),
        Query(text="nowhere"),
        Query(text="payroll399 backup398 quota397"),
        Query(text="payroll status"),
        Query(app="docs", text="content"),
    ]


def _milliseconds(work: Callable[[], object]) -> str:
    def once() -> tuple[float, float]:
        wall, cpu = time.perf_counter(), time.process_time()
        work()
        return time.perf_counter() - wall, time.process_time() - cpu

    walls, cpus = zip(*(once() for _ in range(5)), strict=True)
    return f"{median(walls) * 1000:.0f} | {median(cpus) * 1000:.0f}"


def _command(folder: Path, *args: str) -> tuple[float, str]:
    """Its seconds, and a table's cells for its CPU seconds and its peak memory."""
    command, start = [sys.executable, "-m", "gateway", "--state", str(folder)], time.perf_counter()
    with subprocess.Popen([*command, "audit", *args], stdout=subprocess.DEVNULL) as process:
        _, status, used = os.wait4(process.pid, 0)
    if status:
        raise click.ClickException(f"`audit {args[0]}` failed.")
    cells = f"{used.ru_utime + used.ru_stime:.2f} | {used.ru_maxrss // 1024}"
    return time.perf_counter() - start, cells


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command("write")
@click.argument("folder", type=Path)
@click.option("--records", default=1_000_000, type=click.IntRange(1))
def write_(folder: Path, records: int) -> None:
    write(State(folder), records)


@main.command()
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
def measure(folder: Path) -> None:
    now = time.time()
    click.echo("| Query | Matches shown | ms | CPU ms |\n|---|---|---|---|")
    with closing(Database(State(folder).database_file)) as database:
        for query in _queries(now):
            name = ", ".join(f"{key}={value}" for key, value in asdict(query).items() if value)
            ask = partial(reading.page, database, query)
            click.echo(f"| {name or 'all'} | {len(ask().records)} | {_milliseconds(ask)} |")
        for days, step in ((1, 3600), (30, _DAY)):
            chart = partial(reading.activity, database, timestamp(now - days * _DAY), step)
            click.echo(f"| activity, {days} d | {len(chart())} | {_milliseconds(chart)} |")
        count = reading.end(database)
    click.echo("\n| Command | s | CPU s | Peak MiB | Records a second |\n|---|---|---|---|---|")
    for args in (["list", "--subject", "nobody"], ["export"], ["export", "--format", "csv"]):
        seconds, cells = _command(folder, *args)
        rate = f"{count / seconds:,.0f}" if "export" in args else ""
        click.echo(f"| audit {' '.join(args)} | {seconds:.2f} | {cells} | {rate} |")


if __name__ == "__main__":
    main()
