"""The allowlists that recorded use needs. They only ever narrow those of the policy."""

import glob
from collections.abc import Iterable
from dataclasses import dataclass, field

from gateway.audit.records import Record
from gateway.curation import recorded
from gateway.policy import uris
from gateway.policy.decision import decide
from gateway.policy.rehearsal import never_held
from gateway.policy.snapshot import App, Offer, Policy
from gateway.policy.verdicts import Verdict
from gateway.protocol.catalog import Kind


@dataclass
class Use:
    app: App
    calls: int = 0
    # Each is a key of the app, a server, and an entry under the two.
    _entries: set[tuple[str, str, str]] = field(default_factory=set)

    def add(self, offer: Offer) -> None:
        if offer.kind in (Kind.TOOL, Kind.PROMPT):
            self._entries.add((f"{offer.kind}s", offer.server, offer.name))
            return
        covers = uris.covers_template if offer.kind is Kind.TEMPLATE else uris.matches
        for route in self.app.routes:
            if route.server == offer.server and covers(route.pattern, offer.name):
                self._entries.add(("resources", route.server, route.pattern))

    def allowlists(self) -> dict[str, dict[str, list[str]]]:
        offers = self.app.offers
        now = {"tools": True, "prompts": offers[Kind.PROMPT], "resources": self.app.routes}
        lists: dict[str, dict[str, list[str]]] = {key: {} for key in now if now[key]}
        for key, server, name in sorted(self._entries):
            # A server chose the name, and it must not act as a pattern or a reference.
            entry = name if key == "resources" else glob.escape(name)
            lists[key].setdefault(server, []).append(entry.replace("${", "$${"))
        return lists

    def unused_tools(self) -> list[Offer]:
        tools = self.app.offers[Kind.TOOL].values()
        return [tool for tool in tools if ("tools", tool.server, tool.name) not in self._entries]


def uses(policy: Policy, records: Iterable[Record]) -> dict[str, Use]:
    """Only calls that were let through count: an attempt that was refused shows no need."""
    found, names = {name: Use(app) for name, app in policy.apps.items()}, recorded.Names(policy)
    for record in records:
        use = found.get(record.app or "")
        if use and record.decision == Verdict.ALLOW and (served := names.served(use.app, record)):
            decision = decide(use.app, recorded.caller_of(record), never_held, *served)
            if decision.offer:
                use.calls += record.call is None
                use.add(decision.offer)
    return found
