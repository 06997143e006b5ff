"""Records that anyone can provoke, such as that of a bad token. A flood is counted, not copied.

Each sort has an hour that begins with its first record. The first few are written in full, and the
rest as summaries that come ever more rarely, so a sort costs at most 17 records an hour.
"""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from gateway.audit.records import Record

IN_FULL = 10
WINDOW_SECONDS = 3600
# For each event and cause. A public provider vouches for as many callers as anyone cares to make.
MOST_CALLERS = 250
_FIRST_SUMMARY_SECONDS = 60
_MOST_CAUSES = 10
_LONGEST_CAUSE = 200


class _Sort(NamedTuple):
    event: str | None
    decision: str | None
    app: str | None
    # Only for someone who is known, whom no flood of others may then hide.
    cause: str | None = None
    subject: str | None = None
    issuer: str | None = None
    client: str | None = None


@dataclass(slots=True)
class _Tally:
    began: float
    written: int = 0
    due_after: float = _FIRST_SUMMARY_SECONDS
    # Of those that no record tells of yet.
    causes: Counter[str] = field(default_factory=Counter)
    first: str = ""
    last: str = ""


class Floods:
    def __init__(
        self, write: Callable[[Record], None], clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._write, self._clock = write, clock
        self._tallies: dict[_Sort, _Tally] = {}
        self._callers: Counter[tuple[str | None, str | None]] = Counter()

    def note(self, record: Record, client: str | None = None) -> bool:
        """Whether this `auth` record was written in full. `client` is one that the policy names."""
        cause = record.detail.get("cause", "")[:_LONGEST_CAUSE]
        if cause:
            record.detail["cause"] = cause
        tally = self._tally(record, cause, client)
        if tally.written < IN_FULL:
            tally.written += 1
            self._write(record)
            return True
        if not tally.causes:
            tally.first = record.time
        has_room = cause in tally.causes or len(tally.causes) < _MOST_CAUSES
        tally.causes[cause if has_room else "other"] += 1
        tally.last = record.time
        return False

    def _tally(self, record: Record, cause: str, client: str | None) -> _Tally:
        sort = _Sort(record.detail.get("event"), record.decision, record.app)
        if record.subject is not None or client is not None:
            own = _Sort(*sort[:3], cause, record.subject, record.issuer, client)
            if own in self._tallies:
                return self._tallies[own]
            if self._callers[own.event, cause] < MOST_CALLERS:
                self._callers[own.event, cause] += 1
                sort = own
        return self._tallies.setdefault(sort, _Tally(self._clock()))

    def sweep(self, *, is_last: bool = False) -> None:
        """Writes the summaries that are due. To be called every few seconds."""
        now = self._clock()
        for sort, tally in list(self._tallies.items()):
            age = now - tally.began
            is_over = is_last or age >= WINDOW_SECONDS
            if tally.causes and (is_over or age >= tally.due_after):
                self._write(_summary(sort, tally))
                tally.causes, tally.due_after = Counter(), 2 * age
            if is_over:
                del self._tallies[sort]
                if sort.cause is not None:
                    self._callers[sort.event, sort.cause] -= 1


def _summary(sort: _Sort, tally: _Tally) -> Record:
    causes = {cause: count for cause, count in tally.causes.items() if cause}
    detail = {"event": sort.event, "client": sort.client, "count": tally.causes.total()}
    detail |= {"first": tally.first, "last": tally.last}
    return Record(
        kind="auth",
        subject=sort.subject,
        issuer=sort.issuer,
        app=sort.app,
        decision=sort.decision,
        detail={name: value for name, value in {**detail, "causes": causes}.items() if value},
    )
