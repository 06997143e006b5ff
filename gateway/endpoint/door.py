"""What every request must pass before its body is read: Host, Origin, token and audience."""

from urllib.parse import urlsplit

from gateway import telemetry
from gateway.audit.recorder import Recorder
from gateway.audit.records import Record
from gateway.endpoint.exchange import Exchange, HttpError
from gateway.identity.claims import InvalidToken
from gateway.identity.issuers import CannotVerify
from gateway.identity.verifier import InsufficientScope, Verifier
from gateway.policy.callers import Caller
from gateway.policy.snapshot import App, Policy
from gateway.policy.verdicts import Verdict
from gateway.protocol.jsontext import JSONObject
from gateway.urls import is_loopback

METADATA_PATH = "/.well-known/oauth-protected-resource"


class Door:
    def __init__(self, policy: Policy, verifier: Verifier, recorder: Recorder) -> None:
        self._public_url = policy.public_url
        self._verifier = verifier
        self._recorder = recorder
        url = urlsplit(policy.public_url)
        port = f":{url.port}" if url.port else ""
        self._hosts = {url.netloc}
        if is_loopback(url.hostname or ""):
            self._hosts |= {name + port for name in ("127.0.0.1", "localhost", "[::1]")}
        self._origins = {f"{url.scheme}://{host}" for host in self._hosts}
        if not port:
            self._hosts |= {f"{h}:{443 if url.scheme == 'https' else 80}" for h in self._hosts}

    def check_address(self, exchange: Exchange) -> None:
        """Stops DNS rebinding, and pages on other sites that a user's browser has open."""
        if exchange.headers.get("host", "").lower() not in self._hosts:
            raise HttpError(421, "The Host header is not the host of the gateway's `public_url`.")
        origin = exchange.headers.get("origin")
        if origin is not None and origin.lower() not in self._origins:
            raise HttpError(403, "Requests from this Origin are not allowed.")

    async def caller_of(self, exchange: Exchange, app: App) -> Caller:
        scheme, _, token = exchange.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not token:
            raise HttpError(401, "Send an access token for this app.", self._challenge(app))
        try:
            caller = (await self._verifier.verify(token.strip(), app)).caller
        except InvalidToken as error:
            self._record(app, error.caller, {"cause": str(error), **error.detail})
            lacks_scope = isinstance(error, InsufficientScope)
            status, code = (403, "insufficient_scope") if lacks_scope else (401, "invalid_token")
            details = f'error="{code}", error_description="{error}", '
            raise HttpError(status, str(error), self._challenge(app, details)) from None
        except CannotVerify as error:
            self._record(app, None, {"cause": str(error)})
            raise HttpError(503, str(error), [(b"retry-after", b"5")]) from None
        if not app.admits(caller):
            self._record(app, caller, {"cause": "The caller is not among the app's `callers`."})
            raise HttpError(403, "You are not among this app's callers.")
        return caller

    def _challenge(self, app: App, details: str = "") -> list[tuple[bytes, bytes]]:
        if app.scopes:
            details += f'scope="{" ".join(sorted(app.scopes))}", '
        metadata = f"{self._public_url}{METADATA_PATH}/mcp/{app.name}"
        return [(b"www-authenticate", f'Bearer {details}resource_metadata="{metadata}"'.encode())]

    def _record(self, app: App, caller: Caller | None, detail: JSONObject) -> None:
        record = Record(kind="auth", app=app.name, decision=Verdict.DENY, detail=detail)
        if caller is not None:
            record.subject, record.issuer = caller.subject, caller.issuer
        if self._recorder.floods.note(record):
            telemetry.warning("caller_refused", id=record.id, app=app.name, **detail)
