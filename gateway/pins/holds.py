"""What is held back right now because it has drifted from its pin."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Protocol

from gateway.pins.changes import SERVER, Change
from gateway.policy.snapshot import Offer, Server
from gateway.protocol.catalog import Kind

_Key = tuple[str, str]
_DEPARTED = "sources that have ended"
_MOST_RECORDED = 200
# The other kinds stay listed with their pinned text.
_HIDDEN_ON_DRIFT = (Kind.TOOL, Kind.PROMPT)

# Hears a server's name, and the kinds in which its holds have changed.
Watcher = Callable[[str, set[str]], None]


class Witness(Protocol):
    def record(self, server: str, kind: str, name: str, change: Change | None) -> None:
        """Hears of each change once, and with None, of each return to the pin."""

    def settled(self, server: str, affected: set[str]) -> None:
        """Hears of each comparison, with the kinds in which it changed anything."""


class ServerHolds:
    """A definition is held while any process or session of its server shows it changed.

    One of these goes with one pin. It outlasts the server's processes, and a reload.
    """

    def __init__(self, server: Server, witness: Witness) -> None:
        self._server = server
        self._witness = witness
        self._seen: dict[Hashable, dict[_Key, Change]] = {_DEPARTED: {}}
        # By replica: what its own processes and sessions show.
        self._heard: dict[str, dict[_Key, Change]] = {}
        self._drift: dict[_Key, Change] = {}
        # The return of the others is recorded by the replica that recorded their drift.
        self._recorded: set[_Key] = set()
        self._is_whole = False

    def covers(self, offer: Offer) -> bool:
        is_changed = (offer.kind, offer.name) in self._drift
        return self._is_whole or (is_changed and offer.kind in _HIDDEN_ON_DRIFT)

    def changes(self) -> list[Change]:
        """All in which it differs from its pin now, whether or not that holds anything back."""
        return list(self._drift.values())

    def is_cause(self, change: Change) -> bool:
        """Whether this change keeps something that is pinned from being served."""
        if change.kind == SERVER:
            return self._is_whole
        return change.kind in _HIDDEN_ON_DRIFT and change.verb != "new"

    def news_for_others(self) -> list[Change]:
        """Only what was seen here, or two replicas would keep each other's holds up for ever."""
        seen = {key: c for source in self._seen.values() for key, c in source.items()}
        return [c for c in seen.values() if c.kind in (*_HIDDEN_ON_DRIFT, SERVER)]

    def observe(self, source: Hashable, kind: Kind, changes: list[Change]) -> None:
        """Takes one source's comparison of this kind in place of its last one."""
        known = (self._seen.get(source, {}), self._drift)
        news = [c for c in changes if all(seen.get((c.kind, c.name)) != c for seen in known)]
        self._recorded.update(_keyed(news))
        self._report([(change.kind, change.name, change) for change in news])
        for each in (source, _DEPARTED):
            earlier = self._seen.get(each, {}).items()
            self._seen[each] = {key: c for key, c in earlier if key[0] not in (kind, SERVER)}
        self._seen[source] |= _keyed(changes)
        self._settle()

    def hear(self, replica: str, changes: Iterable[Change]) -> None:
        self._heard[replica] = _keyed(changes)
        self._settle()

    def forget(self, source: Hashable) -> set[Kind]:
        """Returns the kinds in which it had drifted."""
        last = self._seen.pop(source, {})
        self._keep_last_word(last)
        return {Kind.TOOL if kind == SERVER else Kind(kind) for kind, _ in last}

    def forget_replica(self, replica: str) -> None:
        last = self._heard.pop(replica, {})
        self._recorded.update(last)
        self._keep_last_word(last)

    def _keep_last_word(self, last: dict[_Key, Change]) -> None:
        """A server cannot lift a hold by going away: it stands until the next comparison.

        Where each caller has a credential, only a call brings one, so a hold would never lift.
        """
        if not self._server.is_personal:
            self._seen[_DEPARTED] |= last
        if last:
            self._settle()

    def _report(self, events: list[tuple[str, str, Change | None]]) -> None:
        """A server can list a million resources, and must not fill the trail with them."""
        if rest := events[_MOST_RECORDED:]:
            summary = (rest[0][0], f"(this and {len(rest) - 1:,} more)", rest[0][2])
            events = [*events[:_MOST_RECORDED], summary]
        for event in events:
            self._witness.record(self._server.name, *event)

    def _settle(self) -> None:
        before, sources = self._drift, (*self._heard.values(), *self._seen.values())
        now = self._drift = {key: change for seen in sources for key, change in seen.items()}
        restored = self._recorded - now.keys()
        self._recorded -= restored
        self._report([(kind, name, None) for kind, name in sorted(restored)])
        affected = {kind for kind, _ in before.keys() ^ now.keys()}
        if self._server.pin_version and SERVER in affected:
            affected.update(Kind)
            self._is_whole = any(kind == SERVER for kind, _ in now)
        self._witness.settled(self._server.name, affected)


def _keyed(changes: Iterable[Change]) -> dict[_Key, Change]:
    return {(change.kind, change.name): change for change in changes}


@dataclass(frozen=True, slots=True)
class Holds:
    """The holds of one policy's servers."""

    servers: Mapping[str, ServerHolds]
    watchers: set[Watcher]

    def covers(self, offer: Offer) -> bool:
        return self.servers[offer.server].covers(offer)

    def changes(self, server: str) -> list[Change]:
        return self.servers[server].changes()

    def is_cause(self, server: str, change: Change) -> bool:
        return self.servers[server].is_cause(change)
