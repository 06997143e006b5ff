"""Signed statements about the chain, which anyone can check with the public key.

A checkpoint vouches for a record, and through its hash for all before it. To cover an export,
take one on the connection from which the records are read, so that both see the same moment:

    with database.snapshot() as connection:
        file.write(checkpoints.take(connection, keys).line())
        ...  # The records.

A `Record(kind="checkpoint")` becomes one as it is written, for the record before it.
"""

import json
import re
from contextlib import suppress
from typing import Annotated, Any, ClassVar, Self

import msgspec
import sqlalchemy as sql
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from gateway.audit import head
from gateway.audit.head import Head
from gateway.audit.records import FORMAT
from gateway.errors import Finding, GatewayError
from gateway.keys import Keys
from gateway.protocol import jsontext
from gateway.protocol.jsontext import JSONObject

# A comment, or the start of a value. Files that are joined bring their byte order marks along.
_TOKEN = re.compile(r"#.*|[^\s\ufeff]")


class _Statement(msgspec.Struct, frozen=True):
    # Signed with the rest, so that one sort of statement cannot pass for the other.
    purpose: ClassVar[str]

    format: int
    seq: Annotated[int, msgspec.Meta(ge=1)]
    time: str
    hash: str
    signature: str

    @classmethod
    def sign(cls, at: Head, keys: Keys) -> Self:
        return cls(FORMAT, *at, keys.audit.sign(cls(FORMAT, *at, "")._text()).hex())

    @classmethod
    def of(cls, value: Any) -> Self | None:
        """None when the value has another shape. The signature is yet to be checked."""
        with suppress(msgspec.ValidationError):
            return msgspec.convert(value, cls)
        return None

    @property
    def head(self) -> Head:
        return Head(self.seq, self.time, self.hash)

    def is_signed_by(self, key: Ed25519PublicKey) -> bool:
        with suppress(InvalidSignature, ValueError):
            key.verify(bytes.fromhex(self.signature), self._text())
            return True
        return False

    def detail(self) -> JSONObject:
        return msgspec.structs.asdict(self)

    def line(self) -> str:
        return jsontext.encode(self).decode() + "\n"

    def _text(self) -> bytes:
        lines = (f"mcp-portcullis {self.purpose} {self.format}", *self.head)
        return "".join(f"{line}\n" for line in lines).encode()


class Checkpoint(_Statement, frozen=True):
    """The trail held this record."""

    purpose = "checkpoint"


class Pruning(_Statement, frozen=True):
    """Retention removed this record and all before it. `time` is the latest among them."""

    purpose = "pruning"


def take(connection: sql.Connection, keys: Keys) -> Checkpoint:
    """Signs the sealed head, never the rows, so it vouches only for what a gateway wrote."""
    if (sealed := head.read(connection, keys)) is None:
        raise Finding("The trail has no sealed end to sign. Run `gateway audit verify`.")
    return Checkpoint.sign(sealed, keys)


def read(text: str, source: str) -> list[Checkpoint]:
    """One JSON value after another: checkpoints, the records that hold them, or lists of these."""
    found, decode, at = list[Checkpoint](), json.JSONDecoder().raw_decode, 0
    while start := _TOKEN.search(text, at):
        if start[0].startswith("#"):
            at = start.end()
            continue
        value = None
        with suppress(ValueError, RecursionError):
            value, at = decode(text, start.start())
        try:
            found += map(_checkpoint_in, value if isinstance(value, list) else [value])
        except ValueError as error:
            line = text.count("\n", 0, start.start()) + 1
            raise GatewayError(f"{source}:{line}: {error}") from None
    if not found:
        raise GatewayError(f"{source} is empty. `gateway audit checkpoint` prints a checkpoint.")
    return found


def _checkpoint_in(value: Any) -> Checkpoint:
    is_record = isinstance(value, dict) and value.get("kind") == "checkpoint"
    if (checkpoint := Checkpoint.of(value.get("detail") if is_record else value)) is None:
        raise ValueError("This is not a checkpoint. `gateway audit checkpoint` prints one.")
    if checkpoint.format != FORMAT:
        raise ValueError(f"This checkpoint has format {checkpoint.format}. Upgrade the gateway.")
    return checkpoint
