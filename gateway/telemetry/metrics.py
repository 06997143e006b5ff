"""Every metric, and a process's counts of them. A label's value comes from the policy or the code.

prometheus_client only writes the text. Its own counters take a lock for each increment, and its
multiprocess mode leaves a file behind for every process that has ever run.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import accumulate
from typing import Literal

import prometheus_client
from prometheus_client.utils import floatToGoString

# A name, then the labels' values. A histogram's ends in a bucket's bound, or in "sum".
Series = tuple[str, ...]
Figures = dict[Series, float]

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
MOST_TOOL_SERIES = 500
OTHER_TOOLS = "(other)"
_SUM = "sum"
ALL: dict[str, "Metric"] = {}


@dataclass(slots=True)
class Metric:
    kind: Literal["counter", "gauge", "histogram"]
    name: str
    help: str
    labels: tuple[str, ...] = ()
    # Of a gauge: how two workers' values become one.
    merge: Callable[[Iterable[float]], float] = sum
    buckets: tuple[float, ...] = ()
    bounds: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        self.bounds = (*map(floatToGoString, self.buckets), "+Inf")
        ALL[self.name] = self

    def of(self, *labels: str) -> Series:
        return (self.name, *labels)


CALLS = Metric(
    "counter", "gateway_calls_total", "Calls decided.", ("app", "server", "decision", "reason")
)
TOOL_CALLS = Metric(
    "counter", "gateway_tool_calls_total", "Calls of pinned tools.", ("server", "tool", "decision")
)
OUTCOMES = Metric(
    "counter", "gateway_outcomes_total", "How allowed calls ended.", ("server", "status", "reason")
)
CALL_SECONDS = Metric(
    "histogram",
    "gateway_call_duration_seconds",
    "From a call's last check to its end.",
    ("server",),
    buckets=(0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300),
)
COMMIT_SECONDS = Metric(
    "histogram",
    "gateway_audit_commit_seconds",
    "How long the first call of each commit waited for its record to be durable.",
    buckets=(0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 5),
)
TOKENS_REFUSED = Metric(
    "counter", "gateway_tokens_refused_total", "Access tokens refused.", ("app", "status")
)
SIGN_INS_REFUSED = Metric(
    "counter", "gateway_sign_ins_refused_total", "Other credentials refused.", ("event",)
)
PROBLEMS = Metric("counter", "gateway_problems_total", "Warnings and errors logged.", ("event",))
IN_FLIGHT = Metric("gauge", "gateway_calls_in_flight", "Calls that are running.", ("server",))
SERVER_UP = Metric("gauge", "gateway_server_up", "0 if a worker cannot reach it.", ("server",), min)
HELD = Metric("gauge", "gateway_definitions_held", "Definitions held for drift.", ("server",), max)
AUDIT_UP = Metric("gauge", "gateway_audit_up", "0 if a worker's last commit failed.", (), min)
POLICY_CURRENT = Metric(
    "gauge", "gateway_policy_current", "0 if a worker could not load the files.", (), min
)
PENDING = Metric("gauge", "gateway_approvals_pending", "Tickets that wait for a decision.")
LONGEST_WAIT = Metric("gauge", "gateway_approval_wait_seconds", "Age of the oldest such ticket.")
STREAM_LAG = Metric(
    "gauge",
    "gateway_audit_stream_lag_seconds",
    "Age of the oldest undelivered record.",
    ("stream",),
)
WORKERS = Metric("gauge", "gateway_workers", "Serving processes.", ("version", "policy"))
CPU_SECONDS = Metric("counter", "process_cpu_seconds_total", "CPU time of all workers.")
Metric("gauge", "process_resident_memory_bytes", "Resident memory of all workers.")
Metric("gauge", "process_open_fds", "Open files of the worker that has most.", (), max)
Metric("gauge", "process_max_fds", "The limit on a worker's open files.", (), min)
Metric("gauge", "process_start_time_seconds", "When the newest worker started.", (), max)


class Tally:
    """What has been counted since it was last taken. For the event loop alone."""

    def __init__(self) -> None:
        self._counts: Figures = defaultdict(float)

    def add(self, metric: Metric, *labels: str, amount: float = 1) -> None:
        self._counts[metric.name, *labels] += amount

    def observe(self, metric: Metric, value: float, *labels: str) -> None:
        self._counts[metric.name, *labels, metric.bounds[bisect_left(metric.buckets, value)]] += 1
        self._counts[metric.name, *labels, _SUM] += value

    def take(self) -> Figures:
        taken, self._counts = self._counts, defaultdict(float)
        return taken


def add_up(totals: Figures, counts: Figures) -> None:
    """The tools that are called first keep series of their own, and the rest share one."""
    room = MOST_TOOL_SERIES - sum(series[0] == TOOL_CALLS.name for series in totals)
    for series, count in counts.items():
        if series[0] == TOOL_CALLS.name and series not in totals and (room := room - 1) < 0:
            _, server, _, decision = series
            series = TOOL_CALLS.of(server, OTHER_TOOLS, decision)
        totals[series] = totals.get(series, 0) + count


def merged(workers: Iterable[Figures]) -> Figures:
    values = defaultdict(list)
    for gauges in workers:
        for series, value in gauges.items():
            values[series].append(value)
    # A worker of another version may know of other metrics.
    return {series: ALL[series[0]].merge(v) for series, v in values.items() if series[0] in ALL}


class Exposition:
    def __init__(self, figures: Figures) -> None:
        self._by_name: dict[str, Figures] = defaultdict(dict)
        for series in sorted(figures):
            self._by_name[series[0]][series[1:]] = figures[series]

    def text(self) -> bytes:
        return prometheus_client.generate_latest(self)

    def collect(self) -> Iterator[prometheus_client.Metric]:
        for metric in ALL.values():
            name = metric.name.removesuffix("_total")
            family = prometheus_client.Metric(name, metric.help, metric.kind)
            for suffix, labels, value in _samples(metric, self._by_name[metric.name]):
                family.add_sample(metric.name + suffix, dict(labels), value)
            yield family


def _samples(metric: Metric, values: Figures) -> Iterator[tuple[str, Mapping[str, str], float]]:
    for key, value in values.items():
        labels = dict(zip(metric.labels, key, strict=False))
        if metric.kind != "histogram":
            yield "", labels, value
        elif key[-1] == _SUM:
            counts = list(accumulate(values.get((*key[:-1], le), 0) for le in metric.bounds))
            for bound, count in zip(metric.bounds, counts, strict=True):
                yield "_bucket", {**labels, "le": bound}, count
            yield "_count", labels, counts[-1]
            yield "_sum", labels, value
