"""The gateway's own certificate. It is followed apart from the policy, so that a mistake in the
one never holds up a change to the other.
"""

import asyncio
import ssl
from datetime import UTC, datetime
from pathlib import Path

from gateway import pem, telemetry
from gateway.app.plan import marks_of
from gateway.errors import GatewayError
from gateway.syntax import references
from gateway.upstream.launch.credentials import NOT_PEM

LOOK_SECONDS = 0.5
# For TLS 1.2: forward secrecy and authenticated encryption, which TLS 1.3 always has.
_CIPHERS = "ECDHE+AESGCM:ECDHE+CHACHA20"


class Certificate:
    # For new connections.
    context: ssl.SSLContext

    def __init__(self, cert: Path, key: Path) -> None:
        """Raises GatewayError."""
        self._files = {"cert": cert, "key": key}
        self._served = self._seen = marks_of(self._files.values())
        self._fault: str | None = None
        self._load()

    async def follow(self) -> None:
        while True:
            await asyncio.sleep(LOOK_SECONDS)
            await asyncio.to_thread(self.look)

    def look(self) -> None:
        """Takes up files that have changed and come to rest. Bad ones leave the last good pair."""
        before, self._seen = self._seen, marks_of(self._files.values())
        if self._seen != before or self._seen == self._served:
            return
        try:
            expiry = self._load()
        except GatewayError as error:
            if str(error) != self._fault:
                telemetry.warning("certificate_refused", cause=str(error))
            self._fault = str(error)
        else:
            self._served, self._fault = self._seen, None
            telemetry.info("certificate_renewed", expires=expiry.isoformat())

    def _load(self) -> datetime:
        context = pem.new_context(ssl.PROTOCOL_TLS_SERVER)
        context.set_ciphers(_CIPHERS)
        context.options |= ssl.OP_NO_RENEGOTIATION
        try:
            identity = pem.Identity(self._read("cert"), self._read("key"))
            identity.load_into(context)
            expiry = _expiry(identity)
        except pem.BadPem as error:
            raise GatewayError(f"--tls-{error.part} {self._files[error.part]}: {error}") from None
        self.context = context
        return expiry

    def _read(self, part: str) -> str:
        try:
            return references.read_file(str(self._files[part]))
        except references.NotText:
            raise pem.BadPem(part, NOT_PEM) from None
        except references.BadReference as error:
            raise GatewayError(f"--tls-{part}: {error}") from None


def _expiry(identity: pem.Identity) -> datetime:
    start, end = identity.certificate.not_valid_before_utc, identity.certificate.not_valid_after_utc
    if not start <= datetime.now(UTC) <= end:
        span = f"from {start:%Y-%m-%d %H:%M} to {end:%Y-%m-%d %H:%M} UTC"
        raise pem.BadPem("cert", f"It is valid only {span}. Renew it, or set the clock.")
    return end
