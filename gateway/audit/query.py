"""What can be asked of the trail, and whether a record answers it."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from functools import cached_property
from operator import attrgetter
from typing import Any

import sqlalchemy as sql

from gateway.audit.records import INDEXED, Record, records
from gateway.protocol import jsontext

# Few values, which many records share.
FACETS = ("kind", "subject", "app", "server", "tool", "decision", "reason")
# What `text` searches: the fields that repeat from record to record, and a record's own.
shared_fields = attrgetter(*FACETS, "issuer", "method", "approver")
own_fields = attrgetter("id", "call", "approval", "conversation", "arguments", "detail")


def searchable(values: Iterable[Any]) -> str:
    return jsontext.encode([*filter(None, values)]).decode()[1:-1].casefold()


def words_of(text: str) -> list[str]:
    """Cuts records and needles alike, so each word of a needle lies within one word of a match."""
    return text.replace('"', " ").split()


@dataclass(frozen=True, kw_only=True)
class Query:
    """All that is given must hold. Times are as `timestamp` writes them; `until` is excluded."""

    since: str | None = None
    until: str | None = None
    id: str | None = None
    kind: str | None = None
    subject: str | None = None
    app: str | None = None
    server: str | None = None
    tool: str | None = None
    decision: str | None = None
    reason: str | None = None
    call: str | None = None
    # Each of its words must occur somewhere, in any case, whole or as part of a longer one.
    text: str | None = None

    def as_recorded(self) -> dict[str, str | bool]:
        """What is searched for may be an argument, of an app that keeps only hashes."""
        given = {name: value for name, value in asdict(self).items() if value is not None}
        return given | {"text": True} if "text" in given else given

    @cached_property
    def needles(self) -> list[str]:
        return [searchable([word])[1:-1] for word in (self.text or "").split()]

    def conditions(self) -> list[sql.ColumnElement[bool]]:
        """The part that the database can judge."""
        given = {name: getattr(self, name) for name in INDEXED if name != "time"}
        found = [records.c[name] == value for name, value in given.items() if value is not None]
        if self.since is not None:
            found.append(records.c.time >= self.since)
        if self.until is not None:
            found.append(records.c.time < self.until)
        return found

    def admits(self, record: Record) -> bool:
        """The rest."""
        if self.reason not in (None, record.reason) or self.call not in (None, record.call):
            return False
        if not self.needles:
            return True
        text = f"{searchable(shared_fields(record))} {searchable(own_fields(record))}"
        return all(needle in text for needle in self.needles)
