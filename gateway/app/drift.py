"""Where news of drift goes: to the trail, the notifier, open streams and the other replicas."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

from gateway import canonical, telemetry
from gateway.audit.recorder import Recorder
from gateway.audit.records import Record
from gateway.notifier import Event
from gateway.pins import worddiff
from gateway.pins.changes import ABSENT, Change, Difference
from gateway.pins.holds import ServerHolds, Watcher
from gateway.policy.snapshot import Server
from gateway.replicas.peers import Peers

_LONGEST_RECORDED_DIFF = 20_000
_TOPIC = "drift"
_GATHER_SECONDS = 0.02


def yardstick(server: Server) -> str:
    """Equal for servers whose drift is judged alike. During a rollout, replicas' pins differ."""
    assert server.pin is not None
    ignored = sorted([*key, *pointers] for key, pointers in server.ignore_drift.items())
    terms = [server.pin.fingerprint, ignored, server.pin_version, server.is_personal]
    return canonical.digest([server.name, *terms])


class DriftDesk:
    def __init__(self, recorder: Recorder, peers: Peers, announce: Callable[[Event], None]) -> None:
        self.watchers: set[Watcher] = set()
        self._recorder, self._peers, self._announce = recorder, peers, announce
        # All three by yardstick. The last is by replica first.
        self._holds: dict[str, ServerHolds] = {}
        self._told: dict[str, list[Change]] = {}
        self._heard: dict[str, dict[str, list[Change]]] = {}
        self._is_due = False
        peers.on(_TOPIC, self._hear)
        peers.on_come.add(self._tell)
        peers.on_gone.add(self._forget)

    @asynccontextmanager
    async def holds_of(self, server: Server) -> AsyncIterator[ServerHolds]:
        key = yardstick(server)
        holds = self._holds[key] = ServerHolds(server, self)
        for replica, news in self._heard.items():
            holds.hear(replica, news.get(key, ()))
        try:
            yield holds
        finally:
            del self._holds[key]
            self.settled(server.name, set())

    def record(self, server: str, kind: str, name: str, change: Change | None) -> None:
        detail = {"kind": kind, "change": change.verb if change else "restored"}
        record = Record(kind="drift", server=server, tool=name, detail=detail)
        telemetry.warning("drift", id=record.id, server=server, name=name, **detail)
        if change is not None:
            summary = f"{server} differs from its pin: {change.verb} {kind} {name}"
            about = {"server": server, "name": name, **detail}
            self._announce(Event("drift", record.id, summary, about))
            detail["diff"] = worddiff.plain(change)[:_LONGEST_RECORDED_DIFF]
        self._recorder.note(record)

    def settled(self, server: str, affected: set[str]) -> None:
        for watcher in list(self.watchers) if affected else ():
            watcher(server, affected)
        if not self._is_due:
            self._is_due = True
            asyncio.get_running_loop().call_later(_GATHER_SECONDS, self._share)

    def _share(self) -> None:
        self._is_due, before = False, self._told
        self._told = {
            k: news for k, each in self._holds.items() if (news := each.news_for_others())
        }
        for replica in self._peers.others if self._told != before else ():
            self._tell(replica)

    def _tell(self, replica: str) -> None:
        written = {key: list(map(_write, changes)) for key, changes in self._told.items()}
        self._peers.tell(replica, _TOPIC, written)

    def _hear(self, replica: str, written: Any) -> None:
        news = self._heard[replica] = {key: list(map(_read, each)) for key, each in written.items()}
        for key, holds in self._holds.items():
            holds.hear(replica, news.get(key, ()))

    def _forget(self, replica: str) -> None:
        self._heard.pop(replica, None)
        for holds in self._holds.values():
            holds.forget_replica(replica)


def _write(change: Change) -> Any:
    """A side is a list of one value, or of none."""
    differences = [
        [each.pointer, *([] if side is ABSENT else [side] for side in (each.before, each.after))]
        for each in change.differences
    ]
    return [change.kind, change.name, differences]


def _read(written: Any) -> Change:
    kind, name, differences = written
    found = (
        Difference(pointer, *(side[0] if side else ABSENT for side in sides))
        for pointer, *sides in differences
    )
    return Change(kind, name, tuple(found))
