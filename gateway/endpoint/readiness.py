"""Whether a call could be recorded now, found out without waiting for one to fail."""

import asyncio
import math
import time
from collections.abc import Sequence

from gateway import telemetry
from gateway.audit.recorder import Recorder
from gateway.audit.records import Record
from gateway.audit.trail import Ledger
from gateway.replicas.mailbox import letters
from gateway.replicas.peers import Peers
from gateway.store.database import StoreError

# Anybody may ask, so what is known stands for this long.
_FRESH_SECONDS = 0.5
# Within the second that Kubernetes gives a probe.
_WAIT_SECONDS = 0.7
_STUCK_SECONDS = 2
# It takes about as much room as a call's records do, with their index.
_TRIAL = {"recipient": "", "sender": "", "number": 0, "body": "x" * 16_384}


class Readiness:
    def __init__(self, recorder: Recorder, peers: Peers) -> None:
        self._recorder, self._peers = recorder, peers
        self._trial: asyncio.Task[None] | None = None
        self._known_at = self._tried_at = -math.inf
        # A record of the outage. The recorder keeps trying it, and so learns when that is over.
        self._outage: Record | None = None
        recorder.on_written.append(self._hear)

    async def is_ready(self) -> bool:
        if not self._recorder.is_healthy:
            self._note_outage()
        elif not (
            self._outage or self._trial or time.monotonic() < self._known_at + _FRESH_SECONDS
        ):
            self._tried_at, self._trial = time.monotonic(), asyncio.create_task(self._try())
        if self._trial is not None:
            patience = self._tried_at + _WAIT_SECONDS - time.monotonic()
            await asyncio.wait([self._trial], timeout=max(patience, 0))
        is_stuck = self._trial is not None and time.monotonic() > self._tried_at + _STUCK_SECONDS
        return self._outage is None and self._peers.is_in_touch and not is_stuck

    async def _try(self) -> None:
        try:
            await self._recorder.transact(_write_and_remove)
        except StoreError as error:
            telemetry.warning("not_ready", cause=str(error))
            self._note_outage()
        finally:
            self._trial, self._known_at = None, time.monotonic()

    def _note_outage(self) -> None:
        if self._outage is None:
            self._outage = Record(kind="policy", detail={"event": "not ready"})
            self._recorder.note(self._outage)

    def _hear(self, records: Sequence[Record]) -> None:
        # After an outage, a small record may have fitted where a call's would not.
        self._known_at = time.monotonic() if self._outage is None else -math.inf
        self._outage = None


def _write_and_remove(ledger: Ledger) -> None:
    ledger.connection.execute(letters.insert(), _TRIAL)
    ledger.connection.execute(letters.delete().where(letters.c.recipient == ""))
