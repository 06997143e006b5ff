"""Signed JWTs and the keys for them. Only asymmetric algorithms count."""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from joserfc import jwk, jws, util
from joserfc.errors import JoseError, SecurityWarning

from gateway.protocol import jsontext
from gateway.protocol.jsontext import JSONObject

ALGORITHMS = [
    *(family + size for family in ("RS", "PS", "ES") for size in ("256", "384", "512")),
    *("EdDSA", "Ed25519", "Ed448"),
]
LONGEST_TOKEN = 16_384
_REGISTRY = jws.JWSRegistry(algorithms=ALGORITHMS, strict_check_header=False)
_REGISTRY.max_header_length = LONGEST_TOKEN
_BY_CURVE = {
    "P-256": "ES256",
    "P-384": "ES384",
    "P-521": "ES512",
    "Ed25519": "Ed25519",
    "Ed448": "Ed448",
}
KINDS = f"RSA (2,048 bits or more), {', '.join(_BY_CURVE)}"
# RFC 9864 renames the algorithm and weakens nothing. Issuers still send the old name.
warnings.filterwarnings("ignore", "EdDSA is deprecated", SecurityWarning)
# RFC 7518, sections 3.3 and 3.5. The library only warns of a shorter key, and here it is refused.
_FEWEST_RSA_BITS = 2048
warnings.filterwarnings("ignore", "Key size should be", SecurityWarning)


@dataclass(frozen=True, repr=False)
class UnverifiedJwt:
    header: JSONObject
    claims: JSONObject
    _signature: jws.CompactSignature

    @classmethod
    def read(cls, token: str) -> "UnverifiedJwt | None":
        # The library reads the header with a parser that recurses.
        with suppress(JoseError, ValueError, TypeError, RecursionError):
            if len(token) <= LONGEST_TOKEN:
                signature = jws.extract_compact(token.encode("ascii"), registry=_REGISTRY)
                # It also takes UTF-16 (RFC 8725, section 3.7) and repeated keys there.
                header = jsontext.parse(util.urlsafe_b64decode(signature.segments["header"]))
                claims = jsontext.parse(signature.payload)
                if isinstance(claims, dict) and isinstance(header, dict):
                    return cls(header, claims, signature)
        return None

    def is_signed_by(self, key: jwk.Key) -> bool:
        try:
            return jws.validate_compact(self._signature, key, registry=_REGISTRY)
        except (JoseError, ValueError, TypeError):
            return False


def public_keys(key_set: Any) -> Iterator[jwk.Key]:
    entries = key_set.get("keys") if isinstance(key_set, dict) else None
    for entry in entries if isinstance(entries, list) else []:
        if isinstance(entry, dict) and entry.get("use") != "enc":
            with suppress(JoseError, ValueError, KeyError, TypeError):
                # A symmetric or private key in a public document would let every reader sign.
                if not (key := jwk.import_key(entry)).is_private and _is_usable(key):
                    yield key


def from_pem(pem: str) -> jwk.Key:
    """Raises ValueError, whose message holds nothing of the key."""
    for kind in (jwk.RSAKey, jwk.ECKey, jwk.OKPKey):
        # The library has no name for some curves, which is a KeyError.
        with suppress(JoseError, ValueError, KeyError, TypeError):
            if _is_usable(key := kind.import_key(pem)):
                return key
    raise ValueError(f"It is not an unencrypted key in PEM. These kinds work: {KINDS}.")


def _is_usable(key: jwk.Key) -> bool:
    if isinstance(key, jwk.RSAKey):
        return key.public_key.key_size >= _FEWEST_RSA_BITS
    return key.get("crv") in _BY_CURVE


@dataclass(frozen=True, repr=False)
class Signer:
    key: jwk.Key

    @property
    def algorithm(self) -> str:
        return _BY_CURVE.get(str(self.key.get("crv")), "RS256")
