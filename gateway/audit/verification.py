"""Holds a chain against all that is signed: checkpoints, prunings and the sealed head."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from gateway.audit.checkpoints import Checkpoint, Pruning
from gateway.audit.head import Head
from gateway.audit.links import Entry, Fault, follow, missing, name_of
from gateway.audit.records import Record, parse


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


class Verifier:
    """For one trail or export."""

    def __init__(self, key: Ed25519PublicKey, kept: Sequence[Checkpoint] = ()) -> None:
        self._key = key
        self._kept: dict[int, list[Checkpoint]] = {}
        self._found = Coverage()
        self._pruning: Pruning | None = None
        for each in kept:
            if not each.is_signed_by(key):
                why = "It was edited, or is another gateway's."
                raise Fault(1, f"The key did not sign the checkpoint of record {each.seq}. {why}")
            self._kept.setdefault(each.seq, []).append(each)

    def run(self, entries: Iterable[Entry], end: Head | None = None) -> Coverage:
        """`end` is the database's sealed head. Raises Fault, for the first that it finds."""
        found, rest, sealed = self._found, iter(entries), end.seq if end else 0
        if (first := next(rest, None)) is None:
            raise Fault(1, "There are no records, though every trail begins with one.")
        rest = chain([first], rest)
        if (record := parse(first[0])) and record.seq > 1:
            found.first, rest = record.seq, self._seeking_pruning(rest)
        try:
            last = self._walk(rest, end)
        except Fault as later:
            # What accounts for a late start comes near the end, and a fault there is the first.
            deque(rest if found.first > 1 else (), maxlen=0)
            self._check_start(first, str(later))
            raise
        self._check_start(first)
        if (signed := max([*self._kept, sealed])) > last.seq:
            why = "The trail was cut short, or put back to an earlier copy."
            raise missing(last.seq + 1, signed, f"after {last.id}", why)
        found.records = last.seq - found.first + 1
        found.unsigned = last.seq - max(found.through, found.first - 1)
        # Nothing signs the record of the last checkpoint, so it must have nothing else to say.
        found.unsigned -= found.unsigned == 1 and _is_bare_checkpoint(last)
        return found

    def _walk(self, entries: Iterator[Entry], end: Head | None) -> Record:
        last, previous = None, ""
        for record, hash_ in follow(entries, None):
            if record.kind == "checkpoint":
                self._check_inner(record, last, previous)
            for each in self._kept.pop(record.seq, ()):
                self._vouch(each.head, hash_)
                self._found.matched += 1
            if end and record.seq >= end.seq:
                if record.seq > end.seq:
                    what = "was inserted after the trail's end"
                    raise Fault(record.seq, f"{name_of(record)} {what}.")
                self._vouch(end, hash_)
            last, previous = record, hash_
        assert last is not None
        return last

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
            what = "is a checkpoint that the key did not sign: it is forged, or the key is wrong"
            raise Fault(
                max(self._found.through + 1, self._found.first), f"{name_of(record)} {what}."
            )
        if last is not None:
            self._vouch(signed.head, previous)

    def _seeking_pruning(self, entries: Iterator[Entry]) -> Iterator[Entry]:
        for entry in entries:
            if '"kind":"retention"' in str(entry[0]) and (record := parse(entry[0])):
                signed = Pruning.of(record.detail)
                if (
                    signed
                    and signed.seq == self._found.first - 1
                    and signed.is_signed_by(self._key)
                ):
                    self._pruning = signed
            yield entry

    def _check_start(self, first: Entry, later: str = "") -> None:
        found, pruning = self._found, self._pruning
        if found.first == 1:
            return
        if pruning is None:
            why = "No signed pruning says so." + (later and f" Further on: {later}")
            raise missing(1, found.first - 1, "at the start", why)
        next(follow([first], pruning.head))
        for seq in sorted(seq for seq in self._kept if seq <= pruning.seq):
            for each in self._kept.pop(seq):
                if each.time > pruning.time or (seq == pruning.seq and each.hash != pruning.hash):
                    why = "The trail was put back to an earlier copy, and continued."
                    raise Fault(seq, f"Record {seq} was not pruned as it was signed. {why}")
                found.pruned += 1


def _is_bare_checkpoint(record: Record) -> bool:
    own = {name: getattr(record, name) for name in ("id", "time", "policy", "writer", "seq")}
    return record == Record(kind="checkpoint", detail=record.detail, **own)
