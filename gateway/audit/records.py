"""What a record holds, how it is stored, and how it is chained."""

import hashlib
import random
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec
from sqlalchemy import BigInteger, Column, Integer, Table, Text

from gateway.store.database import metadata
from gateway.telemetry import timestamp

FORMAT = 1
KINDS = (
    "call",
    "outcome",
    "question",
    "list",
    "approval",
    "exposure",
    "drift",
    "policy",
    "token",
    "auth",
    "disclosure",
    "checkpoint",
    "retention",
)
# Copied out of the body, for queries. `verify` checks the copies too.
INDEXED = ("id", "time", "kind", "subject", "app", "server", "tool", "decision")

records = Table(
    "audit_records",
    metadata,
    Column("position", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    *(Column(name, Text, nullable=name not in INDEXED[:3], index=name == "id") for name in INDEXED),
    # The record as JSON. These very bytes are hashed and exported, and never encoded again.
    Column("body", Text, nullable=False),
    Column("hash", Text, nullable=False),
)


def new_id() -> str:
    """Begins with the time, so that the index grows at its end. An id is no secret."""
    return f"{time.time_ns() // 1_000_000:011x}{random.getrandbits(48):012x}"


class Record(msgspec.Struct, kw_only=True):
    id: str = msgspec.field(default_factory=new_id)
    time: str = msgspec.field(default_factory=lambda: timestamp(time.time()))
    kind: str
    subject: str | None = None
    issuer: str | None = None
    # In a call's record, all else that the decision knew of the caller, so that it can be replayed.
    caller: str | None = None
    groups: Sequence[str] | None = None
    conversation: str | None = None
    app: str | None = None
    method: str | None = None
    server: str | None = None
    tool: str | None = None
    arguments: Any = None
    decision: str | None = None
    reason: str | None = None
    approver: str | None = None
    approval: str | None = None
    # The id of the call that this belongs to: as its outcome, question, next round or task.
    call: str | None = None
    detail: Any = None
    policy: str | None = None
    format: int = FORMAT
    # The process that wrote it, and its number in the one chain that all writers extend.
    # `seq` stays last: the trail encodes the rest before it knows the number.
    writer: str = ""
    seq: int = 0


_decode = msgspec.json.Decoder(Record).decode


def parse(body: Any) -> Record | None:
    """None when what the database holds is not a record."""
    with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
        return _decode(body) if isinstance(body, str) else None
    return None


def link(previous_hash: str, body: bytes) -> str:
    """The chain's first record follows the empty string."""
    return hashlib.sha256(previous_hash.encode() + body).hexdigest()
