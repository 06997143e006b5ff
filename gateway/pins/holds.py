"""What is held back right now because it has drifted from its pin."""

from collections.abc import Callable, Hashable

from gateway.pins.changes import SERVER, Change
from gateway.policy.snapshot import Offer, Server
from gateway.protocol.catalog import Kind

_Key = tuple[str, str]
_DEPARTED = "sources that have ended"
_MOST_RECORDED = 200
# The other kinds stay listed with their pinned text.
_HIDDEN_ON_DRIFT = (Kind.TOOL, Kind.PROMPT)


class Holds:
    """A definition is held while any live process or session of its server shows it changed."""

    def __init__(self, record: Callable[[str, str, str, Change | None], None]) -> None:
        """`record` hears of each change once, and with None, of each return to the pin."""
        self.watchers: set[Callable[[str, set[str]], None]] = set()
        self._record = record
        self._seen: dict[str, dict[Hashable, dict[_Key, Change]]] = {}
        self._drift: dict[str, dict[_Key, Change]] = {}
        self._whole_servers: set[str] = set()

    def covers(self, offer: Offer) -> bool:
        if offer.server in self._whole_servers:
            return True
        drift = self._drift.get(offer.server, ())
        return (offer.kind, offer.name) in drift and offer.kind in _HIDDEN_ON_DRIFT

    def changes(self, server: str) -> list[Change]:
        """All in which it differs from its pin now, whether or not that holds anything back."""
        return list(self._drift.get(server, {}).values())

    def is_cause(self, server: str, change: Change) -> bool:
        """Whether this change keeps something that is pinned from being served."""
        if change.kind == SERVER:
            return server in self._whole_servers
        return change.kind in _HIDDEN_ON_DRIFT and change.verb != "new"

    def observe(self, server: Server, source: Hashable, kind: Kind, changes: list[Change]) -> None:
        """Takes one source's comparison of this kind in place of its last one."""
        sources = self._seen.setdefault(server.name, {})
        known = (sources.get(source, {}), self._drift.get(server.name, {}))
        news = [c for c in changes if all(seen.get((c.kind, c.name)) != c for seen in known)]
        self._report(server, [(change.kind, change.name, change) for change in news])
        for each in (source, _DEPARTED):
            earlier = sources.get(each, {}).items()
            sources[each] = {key: change for key, change in earlier if key[0] not in (kind, SERVER)}
        sources[source] |= {(change.kind, change.name): change for change in changes}
        self._settle(server)

    def forget(self, server: Server, source: Hashable) -> set[Kind]:
        """Returns the kinds in which it had drifted.

        A server cannot lift a hold by going away: its last word stands until the next comparison.
        Where each caller has a credential, only a call brings one, so a hold would never lift.
        """
        sources = self._seen.get(server.name, {})
        if (last := sources.pop(source, {})) and server.launch.is_personal:
            self._settle(server)
        elif last:
            sources[_DEPARTED] |= last
        return {Kind.TOOL if kind == SERVER else Kind(kind) for kind, _ in last}

    def _report(self, server: Server, events: list[tuple[str, str, Change | None]]) -> None:
        """A server can list a million resources, and must not fill the trail with them."""
        for event in events[:_MOST_RECORDED]:
            self._record(server.name, *event)
        if rest := events[_MOST_RECORDED:]:
            self._record(server.name, rest[0][0], f"(this and {len(rest) - 1:,} more)", rest[0][2])

    def _settle(self, server: Server) -> None:
        before = self._drift.get(server.name, {})
        now = {key: c for seen in self._seen[server.name].values() for key, c in seen.items()}
        self._drift[server.name] = now
        self._report(server, [(kind, name, None) for kind, name in before.keys() - now.keys()])
        affected = {kind for kind, _ in before.keys() ^ now.keys()}
        if server.pin_version and SERVER in affected:
            affected.update(Kind)
            self._whole_servers.discard(server.name)
            if any(kind == SERVER for kind, _ in now):
                self._whole_servers.add(server.name)
        if affected:
            for watcher in list(self.watchers):
                watcher(server.name, affected)
