"""The pass itself: two sites take turns at everything, first on SQLite and then on PostgreSQL."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from statistics import median

from benchmarks.contenders import Rig
from benchmarks.report import Report
from benchmarks.rounds import interleave
from benchmarks.wide import browsers, commands, hosts
from benchmarks.wide.commands import Command, Timing
from benchmarks.wide.hosts import Feature
from benchmarks.wide.site import USUAL_SIZE, Site, site
from tests.support.postgres import Cluster

_SCALES = (1, 10)
# Ten, and the noise of two short measurements.
_MOST_GROWTH = 12


class _Pass:
    def __init__(self, rig: Rig, report: Report, database: str, sites: Sequence[Site]) -> None:
        self._rig, self._sites = rig, sites
        self._table = report.table(f"On {database}, where the site is {USUAL_SIZE}")
        self.timings: dict[str, tuple[Timing, Timing]] = {}

    def _add(self, name: str, usual_size: str, usual: Timing, tenfold: Timing) -> None:
        self.timings[name] = usual, tenfold
        self._table[name] = {
            "Usual size": usual_size,
            "ms": f"{usual.ms:,.1f}",
            "Tenfold, ms": f"{tenfold.ms:,.1f}",
            "Ratio": f"{tenfold.ms / usual.ms:.1f}",
            "CPU ms": f"{usual.cpu_ms:,.1f}",
            "Tenfold, CPU ms": f"{tenfold.cpu_ms:,.1f}",
            "CPU ratio": f"{tenfold.cpu_ms / usual.cpu_ms:.1f}",
        }

    def requests(self, features: Mapping[str, Feature], rounds: int, seconds: float) -> None:
        rig = replace(self._rig, rounds=rounds, seconds=seconds)
        for name, feature in features.items():
            targets = {s.scale: s.target_for(feature.app, feature.revision) for s in self._sites}
            works = {s.scale: partial(feature.step, s) for s in self._sites}
            found = interleave(rig, targets, works, connections=1, warm=False).values()
            self._add(name, feature.usual_size, *(Timing(r.p50_ms, r.cpu_us / 1e3) for r in found))

    def run(self, name: str, usual_size: str, once: Callable[[Site], Timing]) -> None:
        self._add(name, usual_size, *map(once, self._sites))

    def commands(self, chosen: Sequence[Command], rounds: int = 1) -> None:
        """A whole turn at a time, since a command may need what an earlier one left."""
        turns = [
            {c: [commands.on_site(c, each) for each in self._sites] for c in chosen}
            for _ in range(rounds)
        ]
        for command in chosen:
            by_site = zip(*(turn[command] for turn in turns), strict=True)
            medians = (Timing(*map(median, zip(*each, strict=True))) for each in by_site)
            self._add(command.name, "the site", *medians)


def _measure(rig: Rig, report: Report, cluster: Cluster | None) -> _Pass:
    rounds = rig.briefer().rounds
    with ExitStack() as stack:
        sites = [stack.enter_context(site(rig, n, cluster and cluster.create())) for n in _SCALES]
        each = _Pass(rig, report, "PostgreSQL" if cluster else "SQLite", sites)
        for one in sites:
            hosts.fill_queue(one)
        # What reads the trail comes first, while one site's is still ten times the other's.
        each.commands(commands.ON_THE_DATABASE)
        each.requests(browsers.PAGES, rounds, 0)
        each.requests(browsers.ONE_AT_A_TIME, 3 * rounds, 0)
        each.requests(hosts.FEATURES, rounds, rig.seconds / 15)
        each.commands(commands.INSTANT, 1 if cluster else rounds)
        if not cluster:
            each.commands(commands.ON_FILES)
            each.run("`init`", "100 tools", partial(commands.init, rig))
        each.run("`serve`, until its first answer", "the site", commands.serve)
    return each


def wide(rig: Rig, report: Report) -> None:
    own = _measure(rig, report, None)
    with closing(Cluster()) as cluster:
        shared = _measure(rig, report, cluster)
    demo = commands.timed(rig.new_stage(), Command("demo --once", "audit"))
    report.rows["`demo --once`"] = {"p50 ms": f"{demo.ms:,.0f}"}

    for command in commands.INSTANT:
        usual, _ = own.timings[command.name]
        measured = f"{usual.ms:.0f} ms ({usual.cpu_ms:.0f} of CPU)"
        report.target(f"{command.name} takes under 300 ms", measured, usual.ms < 300)
    growth, name = max(
        (tenfold.cpu_ms / usual.cpu_ms, name)
        for name, (usual, tenfold) in (*own.timings.items(), *shared.timings.items())
    )
    wanted = f"Ten times the input costs at most {_MOST_GROWTH} times the CPU"
    report.target(wanted, f"{growth:.1f} times at worst, for {name}", growth <= _MOST_GROWTH)
