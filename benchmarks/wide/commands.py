"""Each command, as a process of its own, from its start to its end."""

import json
import resource
import time
from typing import NamedTuple

from benchmarks import load
from benchmarks.contenders import Rig
from benchmarks.wide.site import Site
from gateway.demo.stage import WAIVER, Stage, expect


class Timing(NamedTuple):
    ms: float
    cpu_ms: float


class Command(NamedTuple):
    line: str
    # What it must print.
    showing: str
    status: int = 0

    @property
    def name(self) -> str:
        return f"`{self.line.partition(' -')[0]}`"


_SANDBOX = " ".join(WAIVER)
# Their target is 300 ms.
INSTANT = (
    Command("--help", "Commands"),
    Command("token issue bench --subject leaver", "ey"),
    Command("token list", "leaver"),
    Command("token revoke --subject leaver", "Revoked"),
)
ON_THE_DATABASE = (
    Command("login --subject boss", "link="),
    Command("approvals list", "echo_1"),
    Command("approvals approve {ticket} --yes", "pproved"),
    Command("connections list", ""),
    Command("exposure list", "caller-1"),
    Command("exposure clear caller-1", "caller-1"),
    Command("audit list", "upstream.echo"),
    Command("audit export", "caller-1"),
    Command("audit verify", "records"),
    Command("replay", "calls"),
    Command("suggest", "echo"),
    Command("keys rotate", "key"),
)
ON_FILES = (
    Command("eval bench --accept --json", "top1"),
    Command("check", "sound"),
    Command("""explain bench upstream.echo --args {{"value":"no-0","size":1}}""", "bench-0", 1),
    Command("lint --json", "["),
    Command("cost", "bench"),
    Command("connect --for cursor", "/mcp/bench"),
    Command("schema", "servers"),
    # Both find the drift.
    Command(f"pin --check {_SANDBOX}", "history", status=1),
    Command("doctor", "fickle", status=1),
)


def _children_cpu_seconds() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def timed(stage: Stage, command: Command, **names: object) -> Timing:
    cpu, start = _children_cpu_seconds(), time.perf_counter()
    printed = stage.run(*command.line.format(**names).split(), status=command.status)
    timing = Timing((time.perf_counter() - start) * 1e3, (_children_cpu_seconds() - cpu) * 1e3)
    expect(command.showing in printed, f"`gateway {command.line}` printed {printed:.600}")
    return timing


def on_site(command: Command, site: Site) -> Timing:
    ticket = site.pending.popitem()[0] if "{ticket}" in command.line else None
    return timed(site.stage, command, ticket=ticket)


def serve(site: Site) -> Timing:
    site.life.close()
    start = time.perf_counter()
    with site.ours.serving() as target:
        load.run(target, 1, 0)
        seconds = time.perf_counter() - start
        return Timing(seconds * 1e3, load.cpu_seconds(target.processes()) * 1e3)


def init(rig: Rig, site: Site) -> Timing:
    stage, numbers = rig.new_stage(), range(5)
    entries = {f"server-{n}": {"url": site.server_url} for n in numbers}
    (stage.folder / "host.json").write_text(json.dumps({"mcpServers": entries}))
    return timed(stage, Command("init host.json", "pin"))
