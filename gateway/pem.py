"""Certificates and keys, from PEM text to TLS contexts. No message quotes the text."""

import base64
import os
import re
import ssl
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization

# What stands around the blocks is skipped: comments, `Bag Attributes`, a second file's BOM.
_BLOCK = re.compile(r"-----BEGIN ([A-Z0-9 ]{1,40})-----((?:[^-]++|-(?!----))*+)-----END \1-----")
# YAML folds line ends into spaces, and an environment variable often spells them `\n`.
_SPACING = re.compile(r"\s|\\[rn]")
_DAMAGED = "Its PEM is damaged or cut short. Copy it again."


class BadPem(Exception):
    def __init__(self, part: str, message: str) -> None:
        super().__init__(message)
        # `ca`, `cert` or `key`.
        self.part = part


@dataclass(frozen=True, repr=False)
class _Block:
    label: str
    der: bytes

    @property
    def body(self) -> str:
        return "\n".join(re.findall(".{1,64}", base64.b64encode(self.der).decode()))

    @property
    def pem(self) -> bytes:
        return f"-----BEGIN {self.label}-----\n{self.body}\n-----END {self.label}-----\n".encode()


class Identity:
    """A private key, its certificate, and those that lead from it to a CA. Raises BadPem."""

    def __init__(self, cert: str, key: str) -> None:
        blocks, self._key = _certificates("cert", cert), _private_key(key)
        try:
            # Only its public half is used here, and the validation takes long.
            self.public_key = serialization.load_der_private_key(
                self._key.der, None, unsafe_skip_rsa_key_validation=True
            ).public_key()
        except (ValueError, TypeError, UnsupportedAlgorithm):
            raise BadPem("key", "Give an RSA, EC or Ed25519 key, as `openssl` writes it.") from None
        try:
            chain = {block: x509.load_der_x509_certificate(block.der) for block in blocks}
            own = [block for block, each in chain.items() if each.public_key() == self.public_key]
        except (ValueError, x509.InvalidVersion, UnsupportedAlgorithm):
            raise BadPem("cert", _DAMAGED) from None
        if not own:
            raise BadPem("key", "It is not the key of the certificate. Give the two as a pair.")
        self.certificate = chain[own[0]]
        self._chain = [own[0], *(block for block in chain if block not in own)]

    @property
    def secret(self) -> str:
        """Without PEM's labels and the certificates, which any result may hold."""
        return self._key.body

    def load_into(self, context: ssl.SSLContext) -> None:
        chain = b"".join(block.pem for block in self._chain)
        try:
            with _piped(chain) as cert, _piped(self._key.pem) as key:
                context.load_cert_chain(cert, key)
        except ssl.SSLError as error:
            cure = "Have one issued with SHA-256, for an EC key or an RSA key of 2,048 bits."
            raise BadPem("cert", f"OpenSSL refuses it: {error.reason}. {cure}") from None


def new_context(protocol: ssl._SSLMethod) -> ssl.SSLContext:
    context = ssl.SSLContext(protocol)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    context.set_alpn_protocols(["http/1.1"])
    return context


def client_context(ca: str | None, identity: Identity | None) -> ssl.SSLContext:
    """It always verifies the chain and the name. A `ca` replaces the system's. Raises BadPem."""
    context = new_context(ssl.PROTOCOL_TLS_CLIENT)
    if ca is None:
        context.load_default_certs()
    else:
        # An issuing CA can then be trusted without all else that its root has signed.
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        try:
            for block in _certificates("ca", ca):
                context.load_verify_locations(cadata=block.der)
        except (ssl.SSLError, ValueError):
            raise BadPem("ca", _DAMAGED) from None
    if identity is not None:
        identity.load_into(context)
    return context


def _certificates(part: str, text: str) -> list[_Block]:
    if found := _blocks(part, text, "CERTIFICATE"):
        return found
    raise BadPem(part, "It holds no certificate. Give PEM that has a `BEGIN CERTIFICATE` line.")


def _private_key(text: str) -> _Block:
    if "BEGIN ENCRYPTED PRIVATE KEY" in text or "4,ENCRYPTED" in text:
        cure = "Decrypt it with `openssl pkey -in FILE`."
        raise BadPem("key", f"It is encrypted, and nobody is there to type a passphrase. {cure}")
    found = _blocks("key", text, "PRIVATE KEY")
    if not found:
        raise BadPem("key", "It holds no private key. Give PEM with a `BEGIN PRIVATE KEY` line.")
    if len(set(found)) > 1:
        raise BadPem("key", "It holds several private keys. Keep the certificate's own.")
    return found[0]


def _blocks(part: str, text: str, kind: str) -> list[_Block]:
    found = _BLOCK.findall(text)
    # A chain that has lost its end would load, and then fail at each client.
    if not len(found) == text.count("-----BEGIN") == text.count("-----END"):
        raise BadPem(part, _DAMAGED)
    try:
        return [
            _Block(label, base64.b64decode(_SPACING.sub("", body), validate=True))
            for label, body in found
            if label.endswith(kind)
        ]
    except ValueError:
        raise BadPem(part, _DAMAGED) from None


@contextmanager
def _piped(data: bytes) -> Iterator[str]:
    """`ssl` takes a key only by a file's name. This one is a pipe's, so no disk is touched."""
    reading, writing = os.pipe()

    def write() -> None:
        with suppress(BrokenPipeError), os.fdopen(writing, "wb") as pipe:
            pipe.write(data)

    with ThreadPoolExecutor(1) as writer, os.fdopen(reading, "rb"):
        writer.submit(write)
        yield f"/dev/fd/{reading}"
