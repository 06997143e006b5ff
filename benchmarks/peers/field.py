"""Who takes part. Each starts when a case first wants it and stays, since some start slowly."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from ipaddress import ip_address

from benchmarks import load
from benchmarks.contenders import Contender, Rig, direct, gateway, stdio_server
from benchmarks.load import Target
from benchmarks.peers import setups
from benchmarks.report import Report
from benchmarks.rounds import CONNECTIONS
from gateway.demo.stage import expect
from gateway.protocol.revisions import MODERN, NEWEST_LEGACY

LONG_LIST = 500
# For each second of a round's length.
_WARMING_CALLS_A_SECOND = 7000


@dataclass(frozen=True)
class Entrant:
    name: str
    checks: str
    set_up: Callable[["Field"], Contender]
    # Node reaches its speed only after thousands of calls.
    compiles_as_it_runs: bool = False


class Field(ExitStack):
    def __init__(self, rig: Rig, report: Report) -> None:
        super().__init__()
        self.rig, self._report = rig, report
        self._ready: dict[Entrant, tuple[Contender, ExitStack]] = {}
        self._running: dict[Entrant, Target] = {}

    def targets(self, entrants: Iterable[Entrant]) -> dict[Entrant, Target]:
        """Running, and warm."""
        targets = {entrant: self.start(entrant) for entrant in entrants}
        for entrant, target in targets.items():
            calls = _WARMING_CALLS_A_SECOND * self.rig.seconds * entrant.compiles_as_it_runs
            while len(target.endpoint.sent) < calls:
                load.run(target, CONNECTIONS, self.rig.seconds)
        return targets

    def start(self, entrant: Entrant) -> Target:
        """Does nothing if it runs."""
        if entrant not in self._ready:
            contender = entrant.set_up(self)
            self._ready[entrant] = contender, self.enter_context(ExitStack())
            if contender.version:
                row = {"Version": contender.version, "Checks on": entrant.checks}
                self._report.table("Contenders")[entrant.name] = row
        if entrant not in self._running:
            contender, life = self._ready[entrant]
            self._running[entrant] = target = life.enter_context(contender.serving())
            life.callback(_expect_loopback_only, entrant.name, target)
        return self._running[entrant]

    def stop(self, entrant: Entrant) -> None:
        del self._running[entrant]
        self._ready[entrant][1].close()

    def server(self, entrant: Entrant) -> Contender:
        self.start(entrant)
        return self._ready[entrant][0]

    def gateway(self, server: Entrant | None) -> Contender:
        """In front of that server over HTTP, or of one over stdio."""
        entry = {"url": self.server(server).url} if server else stdio_server(self.rig)
        return self.enter_context(gateway(self.rig, entry))


def _expect_loopback_only(name: str, target: Target) -> None:
    for process in target.processes():
        for socket in process.net_connections():
            ends = (end.ip for end in (socket.laddr, socket.raddr) if end)
            expect(all(ip_address(ip).is_loopback for ip in ends), f"{name} has opened {socket}.")


_ALL = "token, pins, schema, a rule, forbidden sets, a rate limit, guards, durable audit, metrics"

DIRECT = Entrant("No gateway", "none", lambda f: direct(f.rig))
NGINX = Entrant("nginx, the limit", "none", lambda f: setups.nginx(f.rig, f.server(DIRECT)))
OURS_HTTP = Entrant("Gateway, HTTP server", _ALL, lambda f: f.gateway(DIRECT))
OURS_STDIO = Entrant("Gateway, stdio server", _ALL, lambda f: f.gateway(None))
FASTMCP = Entrant("FastMCP", "none", lambda f: setups.fastmcp(f.rig, f.server(DIRECT)))
CONTEXTFORGE = Entrant(
    "ContextForge", "token, permissions", lambda f: setups.contextforge(f.rig, f.server(DIRECT))
)
MCP_PROXIES = tuple(
    Entrant(
        f"mcp-proxy, {revision}",
        "none",
        lambda f, r=revision: setups.mcp_proxy(f.rig, r),
        compiles_as_it_runs=True,
    )
    for revision in (MODERN, NEWEST_LEGACY)
)
# Each MCP peer is compared with the gateway in front of the same kind of server.
RIVALS = {FASTMCP: OURS_HTTP, CONTEXTFORGE: OURS_HTTP, **dict.fromkeys(MCP_PROXIES, OURS_STDIO)}

LISTER = Entrant("No gateway", "none", lambda f: direct(f.rig, LONG_LIST))
OURS_LISTING = replace(OURS_HTTP, set_up=lambda f: f.gateway(LISTER))
FASTMCP_LISTING = replace(FASTMCP, set_up=lambda f: setups.fastmcp(f.rig, f.server(LISTER)))
