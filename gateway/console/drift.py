"""How servers differ from their pins right now, and what it would take to accept that."""

import copy
from dataclasses import dataclass
from typing import Any

from starlette.responses import Response

from gateway.config import pinfile
from gateway.console import threads
from gateway.console.frame import View
from gateway.pins import screening, worddiff
from gateway.pins.changes import ABSENT, SERVER, Change
from gateway.pipeline.context import Services
from gateway.policy.snapshot import App, Policy
from gateway.protocol.catalog import Kind
from gateway.scanning.definitions import Finding, Neighbours, scan

# A server can change a million definitions at once.
_MOST_SHOWN = 30


@dataclass(frozen=True, slots=True)
class Drift:
    server: str
    change: Change
    is_held: bool


@dataclass(frozen=True, slots=True)
class Report:
    drift: Drift
    lines: list[tuple[str, list[worddiff.Piece]]]
    findings: list[Finding]
    apps: list[str]
    is_blocked: bool
    command: str


def current(services: Services) -> list[Drift]:
    """What holds something back comes first."""
    found = (
        Drift(server, change, services.holds.is_cause(server, change))
        for server in services.policy.servers
        for change in services.holds.changes(server)
    )
    return sorted(found, key=lambda drift: not drift.is_held)


async def show(view: View) -> Response:
    policy, server = view.services.policy, view.query.get("server")
    drifts = [each for each in current(view.services) if server in (None, each.server)]
    withheld = [
        (pinfile.label(name, *key), flagged.rules, pinfile.accept_command(name, *key))
        for name, each in policy.servers.items()
        if each.pin and server in (None, name)
        for key, flagged in each.pin.withheld.items()
    ]
    reports = await threads.run(_reports, policy, drifts[:_MOST_SHOWN]) if drifts else []
    return await view.render(
        "Drift", template="drift.html", reports=reports, total=len(drifts), withheld=withheld
    )


def _reports(policy: Policy, drifts: list[Drift]) -> list[Report]:
    catalogs = {name: each.pin.catalog for name, each in policy.servers.items() if each.pin}
    neighbours = Neighbours.each({name: each.of(Kind.TOOL) for name, each in catalogs.items()})
    pinned = {name: screening.definitions(catalogs[name]) for name in {d.server for d in drifts}}
    reports = []
    for drift in drifts:
        server, change = drift.server, drift.change
        key, findings = (change.kind, change.name), []
        if change.verb != "removed" and (change.kind != SERVER or key == screening.INSTRUCTIONS):
            findings = scan(*key, applied(change, pinned[server].get(key)), neighbours[server])
        is_blocked = any(finding.severity == "block" for finding in findings)
        command = pinfile.accept_command(server, *key) if is_blocked else f"gateway pin {server}"
        apps = [app.name for app in policy.apps.values() if _affects(drift, app)]
        lines = list(worddiff.lines(change))
        reports.append(Report(drift, lines, findings, apps, is_blocked, command))
    return reports


def applied(change: Change, pinned: Any) -> Any:
    """The live definition, of which a hold keeps only the differences."""
    root = {"": copy.deepcopy(pinned)}
    for difference in change.differences:
        keys = (key.replace("~1", "/").replace("~0", "~") for key in difference.pointer.split("/"))
        *above, last = keys
        parent: Any = root
        for key in above:
            parent = parent[int(key) if isinstance(parent, list) else key]
        if difference.after is ABSENT:
            del parent[last]
        else:
            parent[int(last) if isinstance(parent, list) else last] = difference.after
    return root[""]


def _affects(drift: Drift, app: App) -> bool:
    if drift.change.kind == SERVER:
        return drift.server in app.servers
    offers = app.offers[Kind(drift.change.kind)].values()
    return any((offer.server, offer.name) == (drift.server, drift.change.name) for offer in offers)
