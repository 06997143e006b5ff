"""The gateway's keys. All derive from one secret, generated on first use."""

import base64
import hashlib
import math
import os
import secrets
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Protocol

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, ed25519
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from gateway.errors import GatewayError
from gateway.protocol import jsontext
from gateway.state import State

if TYPE_CHECKING:
    from sqlalchemy import Connection

FORMAT = 1
# Every running process has read a changed ring within this time.
NOTICE_SECONDS = 5
_SECRET_BYTES = 32
_NONCE_BYTES = 12
_SEAL_FORMAT = b"\x01"


class BrokenSeal(Exception):
    """The text was altered, or was sealed by another key or for another context."""


class _Former(msgspec.Struct):
    secret: str
    tokens_until: float


class _Ring(msgspec.Struct, omit_defaults=True):
    format: int
    secret: str
    # Oldest first.
    former: list[_Former] = []
    # Until then the last secret still seals, since another process may not know this one yet.
    seals_from: float = 0


class Keeper(Protocol):
    """Where the ring lies."""

    name: str

    def read(self) -> bytes: ...

    def change(self, edit: Callable[[bytes], bytes], connection: "Connection") -> None:
        """`connection` holds the write lock, so no two changes cross."""


class KeyFile:
    def __init__(self, state: State) -> None:
        self.name = str(state.keys_file)
        self._state = state

    def read(self) -> bytes:
        return self._state.keys_file.read_bytes()

    def change(self, edit: Callable[[bytes], bytes], connection: "Connection") -> None:
        self._state.replace(self._state.keys_file, edit(self.read()).decode())


class Keys:
    """The newest secret signs and seals. Former ones only verify and open."""

    def __init__(self, secret: bytes, former: Sequence[tuple[bytes, float]] = ()) -> None:
        # Counts the changes that `reload` has found.
        self.edition = 0
        self.keeper: Keeper | None = None
        self._reading = threading.Lock()
        self._text = b""
        self._seals_from = 0.0
        self._use(secret, former)

    def _use(self, secret: bytes, former: Sequence[tuple[bytes, float]]) -> None:
        every = [*(each for each, _ in former), secret]
        # The first secret's, so that one public key verifies the whole trail, and hashes compare.
        self.audit = ed25519.Ed25519PrivateKey.from_private_bytes(_derive(every[0], "audit", 32))
        self.audit_head = _derive(every[0], "audit head", 32)
        self.arguments = _derive(every[0], "arguments", 32)
        # In this order, so that another thread never finds a key that still counts missing.
        self._former_tokens = [(_token_key(each), until) for each, until in former]
        self.tokens = _token_key(secret)
        self._sealing = [AESGCM(_derive(each, "sealing", 32)) for each in reversed(every)]

    @classmethod
    def of(cls, state: State) -> "Keys":
        state.prepare()
        # In this order, since a racing first start writes the keys and then the database.
        if state.database_file.exists() and not state.keys_file.exists():
            raise GatewayError(
                f"{state.keys_file} is missing, and the audit trail beside it was signed with it. "
                "Restore it from a backup, or start afresh with another --state folder."
            )
        state.create_once(state.keys_file, new_ring().decode())
        return cls.kept_by(KeyFile(state))

    @classmethod
    def kept_by(cls, keeper: Keeper) -> "Keys":
        keys = cls(bytes(_SECRET_BYTES))
        keys.keeper = keeper
        keys.reload()
        return keys

    def reload(self) -> bool:
        """Whether the ring has changed since it was last read. It may wait for the database."""
        assert self.keeper is not None
        with self._reading:
            if (text := self.keeper.read()) and text == self._text:
                return False
            ring = _decode(text, self.keeper)
            self._seals_from = ring.seals_from
            former = [(bytes.fromhex(each.secret), each.tokens_until) for each in ring.former]
            self._use(bytes.fromhex(ring.secret), former)
            self._text = text
            self.edition += 1
            return True

    def rotate(self, tokens_until: float, connection: "Connection") -> None:
        """Tokens that any earlier secret signed stop verifying by `tokens_until`."""
        keeper = self.keeper
        assert keeper is not None

        def rotated(text: bytes) -> bytes:
            ring = _decode(text, keeper)
            former = [_Former(f.secret, min(f.tokens_until, tokens_until)) for f in ring.former]
            former.append(_Former(ring.secret, tokens_until))
            return _encode(_Ring(FORMAT, _new_secret(), former, time.time() + NOTICE_SECONDS))

        keeper.change(rotated, connection)

    def token_keys(self) -> list[tuple[ec.EllipticCurvePrivateKey, float]]:
        """Each key that still verifies tokens, and until when."""
        return [(self.tokens, math.inf), *(f for f in self._former_tokens if f[1] > time.time())]

    def seal(self, value: Any, *context: str) -> str:
        """Encrypts a JSON value so that it opens only under the same context."""
        nonce = os.urandom(_NONCE_BYTES)
        key = self._sealing[:2][-1] if time.time() < self._seals_from else self._sealing[0]
        sealed = key.encrypt(nonce, jsontext.encode(value), jsontext.encode(context))
        return _spell(_SEAL_FORMAT + nonce + sealed)

    def unseal(self, text: str, *context: str) -> Any:
        for key in self._sealing:
            with suppress(ValueError, InvalidTag):
                raw = base64.urlsafe_b64decode(text + "==")
                # The decoder forgives stray characters; a seal has one spelling.
                if raw[:1] == _SEAL_FORMAT and _spell(raw) == text:
                    nonce, sealed = raw[1 : 1 + _NONCE_BYTES], raw[1 + _NONCE_BYTES :]
                    return jsontext.parse(key.decrypt(nonce, sealed, jsontext.encode(context)))
        raise BrokenSeal


def fingerprint(secret: str) -> str:
    """What is stored of a random secret, such as a cookie, in order to know it again."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def _new_secret() -> str:
    return secrets.token_hex(_SECRET_BYTES)


def new_ring() -> bytes:
    return _encode(_Ring(FORMAT, _new_secret()))


def _encode(ring: _Ring) -> bytes:
    return msgspec.json.encode(ring) + b"\n"


def _decode(text: bytes, keeper: Keeper) -> _Ring:
    with suppress(ValueError, msgspec.DecodeError):
        ring = msgspec.json.decode(text, type=_Ring)
        every = (ring.secret, *(each.secret for each in ring.former))
        if ring.format == FORMAT and all(len(bytes.fromhex(s)) == _SECRET_BYTES for s in every):
            return ring
    raise GatewayError(
        f"{keeper.name} is damaged, or a newer version wrote it. Restore it from a backup."
    )


def _derive(secret: bytes, purpose: str, length: int) -> bytes:
    info = f"mcp-portcullis {purpose}".encode()
    return HKDF(hashes.SHA256(), length, salt=None, info=info).derive(secret)


def _token_key(secret: bytes) -> ec.EllipticCurvePrivateKey:
    curve = ec.SECP256R1()
    # FIPS 186-5, A.2.1: extra random bits make the bias of the reduction negligible.
    scalar = int.from_bytes(_derive(secret, "tokens", 48)) % (curve.group_order - 1) + 1
    return ec.derive_private_key(scalar, curve)


def _spell(raw: bytes) -> str:
    return base64.urlsafe_b64encode(raw).rstrip(b"=").decode()
