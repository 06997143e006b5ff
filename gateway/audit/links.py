"""Follows the chain from record to record, and says what broke it."""

from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter
from typing import Any

from gateway.audit.head import Head
from gateway.audit.records import INDEXED, Record, link, parse
from gateway.errors import Finding

# A record's body and hash and, from the database, the columns that were copied out of the body.
Entry = Sequence[Any]

_indexed = attrgetter(*INDEXED)


class Fault(Finding):
    """`seq` is the number of the first record that cannot be trusted."""

    def __init__(self, seq: int, message: str) -> None:
        super().__init__(message)
        self.seq = seq


class Edited(Fault):
    """In an export, a tool that spells JSON anew has the same effect."""


class Missing(Fault):
    """In an export, a filter leaves the same gap as a removal."""


def missing(first: int, last: int, where: str, why: str = "") -> Missing:
    which = f"Record {first} was" if first == last else f"Records {first} to {last} were"
    return Missing(first, f"{which} removed, {where}. {why}".strip())


def follow(entries: Iterable[Entry], after: Head | None) -> Iterator[tuple[Record, str]]:
    """Each record with its hash, as long as it follows the one before. Raises Fault.

    Without `after`, a first record that is not number 1 is taken on trust.
    """
    rest, before = iter(entries), None
    seq, _, previous = after or Head()
    for entry in rest:
        body, hash_ = entry[0], entry[1]
        if (record := parse(body)) is None:
            what = "was edited or inserted: it is not a record"
            raise Edited(seq + 1, f"What stands {_place(before)} {what}.")
        if before is None and after is None and record.seq > 1:
            hash_ = str(hash_)
        elif record.seq != seq + 1 or link(previous, body.encode()) != hash_:
            raise _diagnose(record, before, seq + 1, rest)
        if len(entry) > 2 and _indexed(record) != entry[2:]:
            raise Fault(
                record.seq, f"{name_of(record)} was edited: a column differs from its body."
            )
        before, seq, previous = record, record.seq, hash_
        yield record, hash_


def _diagnose(record: Record, before: Record | None, wanted: int, rest: Iterator[Entry]) -> Fault:
    """What comes later tells an edit from an insertion, and a removal from a move."""
    later = (each.seq for entry in rest if (each := parse(entry[0])))
    following, name = next(later, None), name_of(record)
    if following == wanted + 1 or (record.seq == wanted and following != wanted):
        unless = ", unless the record before it was, along with its hash" if before else ""
        return Edited(wanted, f"Record {wanted} ({record.id}) was edited{unless}.")
    if before and record.seq == before.seq:
        return Fault(
            before.seq, f"{name_of(before)} comes again, as {record.id}: one was inserted."
        )
    if record.seq <= wanted or following == wanted:
        return Fault(wanted, f"{name} was inserted or moved: it stands {_place(before)}.")
    if wanted in later:
        return Fault(wanted, f"Record {wanted} was moved: {record.id} stands in its place.")
    return missing(wanted, record.seq - 1, f"before {record.id}")


def name_of(record: Record) -> str:
    return f"Record {record.seq} ({record.id})"


def _place(before: Record | None) -> str:
    return f"after record {before.seq} ({before.id})" if before else "first"
