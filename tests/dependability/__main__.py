"""The long runs: `python -m tests.dependability --help`. docs/dependability.md has the method."""

import signal
import sys
import tempfile
from contextlib import closing, contextmanager, redirect_stdout
from functools import partial
from pathlib import Path

import click
import uvloop

from tests.dependability import report, runs
from tests.dependability.deployment import deployed
from tests.dependability.disk import Disk
from tests.dependability.evidence import INVARIANTS, RECOVERY_SECONDS, slow_recoveries

MOST_GROWTH = 0.1

tell = partial(click.echo, err=True)
seed_option = click.option("--seed", default=1, show_default=True)


@click.group()
def main():
    """Each run prints Markdown, keeps its logs, and exits with 1 if a check fails."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)


@main.command()
@seed_option
@click.option("--faults", default=100, show_default=True, help="At least so many.")
@click.option("--calls", default=100_000, show_default=True, help="At least so many are served.")
def faults(seed, faults, calls):
    """Kill, freeze, fill and reload under load. Needs root, to mount a disk."""
    least = {"least_faults": faults, "least_calls": calls}
    with closing(Disk()) as disk, _deployed(disk) as deployment:
        run = runs.fault_run(deployment, seed, **least, longest=7, crowd=runs.BUSY, tell=tell)
        load, evidence = uvloop.run(run)
    in_time = {f"Service returns within {RECOVERY_SECONDS} s": slow_recoveries(evidence)}
    _conclude(load, evidence, in_time, report.recoveries(evidence))


@main.command()
@seed_option
@click.option("--rounds", default=10, show_default=True, help="Restarts of each replica.")
def restarts(seed, rounds):
    """Restart one replica after the other under load."""
    with _deployed() as deployment:
        run = runs.rolling_restart(deployment, seed, rounds=rounds, crowd=runs.BUSY)
        load, evidence = uvloop.run(run)
    _conclude(load, evidence, {"No call fails": [*load.failures.elements()]})


@main.command()
@seed_option
@click.option("--minutes", default=20, show_default=True, type=click.IntRange(1))
def soak(seed, minutes):
    """Watch each replica's memory under a steady load, with a reload every 10 s."""
    length = {"seconds": minutes * 60, "reloads": minutes * 6}
    with _deployed() as deployment:
        run = runs.soak(deployment, seed, **length, crowd=runs.MODEST, tell=tell)
        load, evidence, memories = uvloop.run(run)
    grown = [each for each in memories if each.last > each.warm * (1 + MOST_GROWTH)]
    checks = {
        "No call fails": [*load.failures.elements()],
        f"Memory ends within {MOST_GROWTH:.0%}": grown,
    }
    _conclude(load, evidence, checks, report.memory(memories))


@contextmanager
def _deployed(disk=None):
    folder = Path(tempfile.mkdtemp(prefix="dependability-"))
    tell(f"The logs and the trail are kept in {folder}")
    # A world prints its gateways' logs when it closes.
    log = (folder / "gateways.log").open("w")
    with log, redirect_stdout(log), deployed(folder, disk) as deployment:
        yield deployment


def _conclude(load, evidence, more, *tables):
    findings = {claim: check(evidence) for claim, check in INVARIANTS.items()} | more
    click.echo("\n".join([report.calls(load, evidence), *tables, report.verdicts(findings)]))
    sys.exit(any(findings.values()))


main(prog_name="python -m tests.dependability")
