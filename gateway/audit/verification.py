"""Checks that every record is as it was written, and that the chain has lost no part."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from operator import attrgetter
from typing import Any

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from gateway.audit.checkpoints import Checkpoint, Pruning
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


@dataclass
class Coverage:
    records: int = 0
    # The numbers of the first and the last record that a signature vouches for, and the latter's
    # time. All before the first were pruned.
    first: int = 1
    through: int = 0
    until: str | None = None
    # Records after `through`. They are chained, but anyone can compute a chain.
    unsigned: int = 0
    # Of the checkpoints that were given: how many match a record, and how many are of pruned ones.
    matched: int = 0
    pruned: int = 0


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
            raise Fault(seq + 1, f"What stands {_place(before)} {what}.")
        if before is None and after is None and record.seq > 1:
            hash_ = str(hash_)
        elif record.seq != seq + 1 or link(previous, body.encode()) != hash_:
            raise _diagnose(record, before, seq + 1, rest)
        if len(entry) > 2 and _indexed(record) != entry[2:]:
            raise Fault(record.seq, f"{_name(record)} was edited: a column differs from its body.")
        before, seq, previous = record, record.seq, hash_
        yield record, hash_


def _diagnose(record: Record, before: Record | None, wanted: int, rest: Iterator[Entry]) -> Fault:
    """What comes later tells an edit from an insertion, and a removal from a move."""
    later = (each.seq for entry in rest if (each := parse(entry[0])))
    following, name = next(later, None), _name(record)
    if following == wanted + 1 or (record.seq == wanted and following != wanted):
        unless = ", unless the record before it was, along with its hash" if before else ""
        return Fault(wanted, f"Record {wanted} ({record.id}) was edited{unless}.")
    if before and record.seq == before.seq:
        return Fault(before.seq, f"{_name(before)} comes again, as {record.id}: one was inserted.")
    if record.seq <= wanted or following == wanted:
        return Fault(wanted, f"{name} was inserted or moved: it stands {_place(before)}.")
    if wanted in later:
        return Fault(wanted, f"Record {wanted} was moved: {record.id} stands in its place.")
    return _missing(wanted, record.seq - 1, f"before {record.id}")


class Verifier:
    """Walks one trail or export, and holds it against all that is signed."""

    def __init__(self, key: Ed25519PublicKey, kept: Sequence[Checkpoint] = ()) -> None:
        self._key = key
        self._kept: dict[int, list[Checkpoint]] = {}
        self._found = Coverage()
        for each in kept:
            if not each.is_signed_by(key):
                why = "It was edited, or is another gateway's."
                raise Fault(1, f"The key did not sign the checkpoint of record {each.seq}. {why}")
            self._kept.setdefault(each.seq, []).append(each)

    def run(self, entries: Iterable[Entry], end: Head | None = None) -> Coverage:
        """`end` is the database's sealed head. Raises Fault, for the first that it finds."""
        found, kept, rest = self._found, self._kept, iter(entries)
        if (first := next(rest, None)) is None:
            raise Fault(1, "There are no records, though every trail begins with one.")
        last, previous, pruning, sealed = None, "", None, end.seq if end else None
        for record, hash_ in follow(chain([first], rest), None):
            if last is None:
                found.first = record.seq
            if record.kind == "checkpoint":
                self._check_inner(record, last, previous)
            elif record.kind == "retention" and pruning is None:
                pruning = self._pruning_in(record)
            if record.seq in kept:
                for each in kept.pop(record.seq):
                    self._vouch(each.head, hash_)
                    found.matched += 1
            if end and record.seq == sealed:
                self._vouch(end, hash_)
            elif sealed and record.seq > sealed:
                raise Fault(record.seq, f"{_name(record)} was inserted after the trail's end.")
            last, previous = record, hash_
        assert last is not None
        self._check_start(first, pruning)
        if (signed := max([*kept, sealed or 0])) > last.seq:
            why = "The trail was cut short, or put back to an earlier copy."
            raise _missing(last.seq + 1, signed, f"after {last.id}", why)
        found.records = last.seq - found.first + 1
        found.unsigned = last.seq - max(found.through, found.first - 1)
        # Nothing signs the record of the last checkpoint, so it must have nothing else to say.
        found.unsigned -= found.unsigned == 1 and _is_bare_checkpoint(last)
        return found

    def _vouch(self, signed: Head, hash_: str) -> None:
        found = self._found
        if signed.hash != hash_:
            start = min(max(found.through + 1, found.first), signed.seq)
            raise Fault(
                start,
                f"The chain is not the one that was signed at record {signed.seq}. It was "
                f"rewritten from record {start} or later, or put back and continued.",
            )
        found.through, found.until = signed.seq, signed.time

    def _check_inner(self, record: Record, last: Record | None, previous: str) -> None:
        signed = Checkpoint.of(record.detail)
        if signed is None or signed.seq != record.seq - 1 or not signed.is_signed_by(self._key):
            what = (
                "is a checkpoint that the key did not sign: it is forged, or the key is another's"
            )
            raise Fault(max(self._found.through + 1, self._found.first), f"{_name(record)} {what}.")
        if last is not None:
            self._vouch(signed.head, previous)

    def _pruning_in(self, record: Record) -> Pruning | None:
        signed = Pruning.of(record.detail)
        is_wanted = signed and signed.seq == self._found.first - 1
        return signed if signed and is_wanted and signed.is_signed_by(self._key) else None

    def _check_start(self, first: Entry, pruning: Pruning | None) -> None:
        found = self._found
        if found.first == 1:
            return
        if pruning is None:
            raise _missing(1, found.first - 1, "at the start", "No signed pruning says so.")
        next(follow([first], pruning.head))
        for seq in sorted(seq for seq in self._kept if seq <= pruning.seq):
            for each in self._kept.pop(seq):
                if each.time > pruning.time or (seq == pruning.seq and each.hash != pruning.hash):
                    why = "The trail was put back to an earlier copy, and continued."
                    raise Fault(seq, f"Record {seq} was not pruned as it was signed. {why}")
                found.pruned += 1


class Missing(Fault):
    """In an export, a filter leaves the same gap as a removal."""


def _missing(first: int, last: int, where: str, why: str = "") -> Missing:
    which = f"Record {first} was" if first == last else f"Records {first} to {last} were"
    return Missing(first, f"{which} removed, {where}. {why}".strip())


def _is_bare_checkpoint(record: Record) -> bool:
    own = {name: getattr(record, name) for name in ("id", "time", "policy", "writer", "seq")}
    return record == Record(kind="checkpoint", detail=record.detail, **own)


def _name(record: Record) -> str:
    return f"Record {record.seq} ({record.id})"


def _place(before: Record | None) -> str:
    return f"after record {before.seq} ({before.id})" if before else "first"
