"""What a reviewer needs to know before a server's definitions are pinned."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from gateway.pins import changes, screening
from gateway.pins.changes import SERVER, Change, Difference
from gateway.pins.screening import Key, Outcome, Screened
from gateway.policy.snapshot import App, Pin, Server, selected
from gateway.protocol.catalog import Catalog, Kind
from gateway.protocol.jsontext import member
from gateway.redaction import MARKER
from gateway.scanning.definitions import Neighbours

# JSON pointers, by kind and name.
Pointers = dict[tuple[str, str], list[str]]

_REDACTED = (
    f"One of its secrets occurs in its definitions, which would be served with {MARKER} in its "
    "place. If that value is no secret, write it in the policy instead of its reference."
)


@dataclass(frozen=True)
class Gain:
    """A new tool, and the apps that would serve it as soon as it is pinned."""

    tool: str
    apps: list[str]
    read_only: bool


@dataclass(frozen=True)
class Review:
    server: Server
    live: Catalog
    neighbours: Neighbours = field(default_factory=Neighbours)
    # What the reviewer lets in by name, whatever the scanner finds.
    accepting: frozenset[Key] = frozenset()

    @cached_property
    def changes(self) -> list[Change]:
        """A changed definition is pinned whole, so its ignored values are shown with the rest."""
        changed = {(change.kind, change.name) for change in self._drift}
        whole = changes.compare(replace(self.server, ignore_drift={}), self._pinned, self.live)
        found = [change for change in whole if (change.kind, change.name) in changed]
        return changes.compare_launch(self.server) + found

    @cached_property
    def _differences(self) -> list[Change]:
        return changes.compare(self.server, self._pinned, self.live)

    @cached_property
    def _drift(self) -> list[Change]:
        """A version that is on record as withheld is no news."""
        return [c for c in self._differences if not self.is_known((c.kind, c.name))]

    @cached_property
    def before(self) -> Pin:
        return self.server.pin or Pin({}, Catalog())

    @property
    def _pinned(self) -> Catalog:
        return self.before.catalog

    @cached_property
    def _proposed(self) -> Catalog:
        return changes.accept(self.server, self._pinned, self.live)

    @cached_property
    def screened(self) -> dict[Key, Screened]:
        changed = {(change.kind, change.name) for change in self._differences}
        return screening.screen(self._proposed, changed, self.accepting, self.neighbours)

    def outcome(self, key: Key) -> Outcome | None:
        return self.screened[key].outcome if key in self.screened else None

    def is_known(self, key: Key) -> bool:
        """Whether the pin records this very version as withheld, or as accepted."""
        if self.outcome(key) not in (Outcome.WITHHELD, Outcome.ACCEPTED):
            return False
        is_withheld = self.outcome(key) is Outcome.WITHHELD
        recorded = (self.before.withheld if is_withheld else self.before.accepted).get(key)
        return recorded is not None and recorded.sha256 == self.screened[key].flagged.sha256

    def newly(self, outcome: Outcome) -> list[Key]:
        return [k for k in self.screened if self.outcome(k) is outcome and not self.is_known(k)]

    def withdrawn(self) -> list[Key]:
        """What was withheld, and is gone or back to its pinned text."""
        left = self.before.withheld.keys() - self.accepted().withheld.keys()
        return sorted(left - {(change.kind, change.name) for change in self.changes})

    @cached_property
    def is_needed(self) -> bool:
        news = self.changes or self.withdrawn() or self.newly(Outcome.ACCEPTED)
        return self.server.pin is None or bool(news)

    def accepted(self) -> Pin:
        """The pin to write. Nothing that the scanner blocks gets past this, unless by name."""
        proposed = Pin(self.server.launch, self._proposed)
        return screening.gated(self.before, proposed, self.screened, self.live.entries)

    def gains(self, apps: Collection[App]) -> list[Gain]:
        new = {c.name for c in self.changes if c.kind == Kind.TOOL and c.verb == "new"}
        new = {name for name in new if self.outcome((Kind.TOOL, name)) is not Outcome.WITHHELD}
        read_only = selected(self.server.read_only, new)
        served = {a.name: selected(a.tool_patterns.get(self.server.name, ()), new) for a in apps}
        return [
            Gain(tool, [app for app in served if tool in served[app]], tool in read_only)
            for tool in sorted(new)
        ]

    def cautions(self) -> list[str]:
        unlisted = (kind for kind in Kind if kind not in self.live.entries)
        cautions = [f"It failed to list its {kind}s, so none is pinned anew." for kind in unlisted]
        return [*cautions, _REDACTED] if MARKER in repr(self.live) else cautions

    def csp(self, uri: str) -> list[Any]:
        """Each statement of where an MCP App may connect: in its contents, and in its listing."""
        contents = self.live.of(Kind.DOCUMENT).get(uri, {}).get("contents")
        holders = [*(contents if isinstance(contents, list) else [contents])]
        holders.append(self.live.of(Kind.RESOURCE).get(uri))
        found = (member(member(holder, "_meta"), "ui").get("csp") for holder in holders)
        return [csp for csp in found if csp is not None]

    def varying(self, second_start: Catalog) -> Pointers:
        """Values that differ between two starts, and so would raise an alarm on every one."""
        return self._pointers(changes.compare(self.server, self.live, second_start))

    def perhaps_varying(self) -> Pointers:
        """Values that changed although the server did not, as a time zone in a description does."""
        # Many servers report one version for ever, so a field that comes or goes counts too.
        is_new_release = any(change.kind == SERVER for change in self.changes) or not all(
            _is_slight(difference) for change in self._drift for difference in change.differences
        )
        return {} if is_new_release else self._pointers(self._drift)

    def _pointers(self, found: Iterable[Change]) -> Pointers:
        """Each definition's whole `ignore_drift`: what it has, and what it would need."""
        pointers: Pointers = {}
        for change in found:
            # A shuffled list differs at other places each time, so the whole list is named.
            needed = [
                re.sub(r"(?<=.)/[0-9]+$", "", difference.pointer)
                for difference in change.differences
                if difference.is_replacement
            ]
            is_withheld = self.outcome((change.kind, change.name)) is Outcome.WITHHELD
            if needed and change.kind in (Kind.TOOL, Kind.PROMPT) and not is_withheld:
                had = self.server.ignore_drift.get((Kind(change.kind), change.name), ())
                pointers[change.kind, change.name] = list(dict.fromkeys([*had, *needed]))
        return pointers


def _is_slight(difference: Difference) -> bool:
    """A machine changes a name or a number. A new sentence is for a reviewer to judge."""
    before, after = (set(str(side).split()) for side in (difference.before, difference.after))
    return difference.is_replacement and len(after - before) <= 3
