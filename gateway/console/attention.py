"""What the overview puts first. To add a kind of trouble, add a function to `_CHECKS`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Literal, NamedTuple

from gateway.console.backlog import Waiting
from gateway.console.drift import Drift
from gateway.pipeline.context import Services
from gateway.text import counted


@dataclass(frozen=True, slots=True)
class Facts:
    services: Services
    waiting: Waiting
    drifts: list[Drift]


class Item(NamedTuple):
    tone: Literal["bad", "warn"]
    title: str
    advice: str
    # The page that has more. It is linked for those who may open it.
    page: str | None = None


def _audit(facts: Facts) -> Iterator[Item]:
    if not facts.services.recorder.is_healthy:
        advice = "Every call is refused until it can. The gateway's log says why."
        yield Item("bad", "The audit trail cannot be written", advice)


def _policy(facts: Facts) -> Iterator[Item]:
    if fault := facts.services.standing.reload_fault:
        yield Item("bad", "The policy's files do not load, so the last good one is served", fault)


def _servers(facts: Facts) -> Iterator[Item]:
    for name, pool in facts.services.pools.items():
        if fault := pool.health.fault:
            yield Item("bad", f"`{name}` is down", fault)


def _drift(facts: Facts) -> Iterator[Item]:
    by_server = groupby(sorted(facts.drifts, key=lambda d: d.server), lambda d: d.server)
    for server, drifts in by_server:
        holds = [drift.is_held for drift in drifts]
        title = f"`{server}` has {counted(len(holds), 'change')} from its pin"
        if any(holds):
            yield Item(
                "bad",
                title,
                "What has changed is hidden and refused until it is reviewed.",
                "/drift",
            )
        else:
            yield Item("warn", title, "Models still get what was reviewed.", "/drift")


def _tickets(facts: Facts) -> Iterator[Item]:
    calls, damaged = facts.waiting
    if calls:
        apps = ", ".join(sorted({each.ticket.request.app for each in calls}))
        title = f"{counted(len(calls), 'call')} waiting for approval"
        yield Item("warn", title, f"In {apps}.", "/approvals")
    if damaged:
        advice = "Restore the database and keys.json from one backup, or let them expire."
        yield Item("bad", f"{counted(damaged, 'ticket')} cannot be read", advice)


def _sandboxes(facts: Facts) -> Iterator[Item]:
    if names := [n for n, s in facts.services.policy.servers.items() if s.waiver]:
        advice = f"{', '.join(names)} can read whatever the gateway can, its keys included."
        yield Item("warn", f"{counted(len(names), 'server')} without a sandbox", advice)


_CHECKS: list[Callable[[Facts], Iterator[Item]]] = [
    _policy,
    _audit,
    _servers,
    _drift,
    _tickets,
    _sandboxes,
]


def items(facts: Facts) -> list[Item]:
    found = (item for check in _CHECKS for item in check(facts))
    return sorted(found, key=lambda item: item.tone != "bad")
