"""OAuth clients: configured in the policy, registered (RFC 7591), or named by a document's URL."""

import hmac
import re
import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from authlib.oauth2.rfc6749 import ClientMixin
from joserfc import jwk

from gateway import egress, telemetry
from gateway.errors import GatewayError
from gateway.identity.claims import strings
from gateway.keys import BrokenSeal, Keys, fingerprint
from gateway.oauth.fetching import Unreachable, fetch
from gateway.oauth.signatures import from_pem, public_keys
from gateway.policy.resolved import AuthSecrets
from gateway.policy.snapshot import Policy
from gateway.protocol.jsontext import JSONObject
from gateway.urls import is_loopback, redirect_uri

SECRET_METHODS = ("client_secret_basic", "client_secret_post")
AUTH_METHODS = ["private_key_jwt", *SECRET_METHODS, "none"]
# The token endpoint has no rate, so a secret must be beyond guessing.
_SHORTEST_SECRET = 16
_MOST_REDIRECTS = 10
# They are part of a registered client's id, which travels in URLs.
_LONGEST_REDIRECTS = 1000
_LARGEST_DOCUMENT = 65_536
_DOCUMENT_SECONDS = 300
_MOST_DOCUMENTS = 1000
_DOCUMENT_URL = re.compile(r"https://[^/?#@\\\s]+/(?!$)(?!(.*/)?\.\.?(/|$))[!$-~]{1,500}")


class BadClient(Exception):
    def __init__(self, message: str, error: str = "invalid_client_metadata") -> None:
        super().__init__(message)
        self.error = error


class NoDocument(BadClient):
    """It may be back soon, so a host must not take this for the end of its sign-in."""


@dataclass(frozen=True)
class Client(ClientMixin):
    # As grants, tokens and records name it.
    id: str
    name: str
    # What a person should know of where the name comes from.
    provenance: str
    redirect_uris: Sequence[str]
    secret_fingerprint: str | None = None
    keys: Sequence[jwk.Key] = field(default=(), repr=False)
    is_configured: bool = False

    def get_client_id(self) -> str:
        return self.id

    def get_default_redirect_uri(self) -> str | None:
        return self.redirect_uris[0] if len(self.redirect_uris) == 1 else None

    def check_redirect_uri(self, redirect_uri: str) -> bool:
        return _without_local_port(redirect_uri) in map(_without_local_port, self.redirect_uris)

    def get_allowed_scope(self, scope: str | None) -> str:
        return scope or ""

    def check_client_secret(self, client_secret: str) -> bool:
        return hmac.compare_digest(fingerprint(client_secret), self.secret_fingerprint or "")

    def check_endpoint_auth_method(self, method: str, endpoint: str) -> bool:
        if self.keys:
            return method == "private_key_jwt"
        return method in SECRET_METHODS if self.secret_fingerprint else method == "none"

    def check_response_type(self, response_type: str) -> bool:
        return response_type == "code"

    def check_grant_type(self, grant_type: str) -> bool:
        """Anyone can register a client, so only the policy can make one a caller."""
        if grant_type == "client_credentials":
            return self.is_configured and not self.redirect_uris
        return bool(self.redirect_uris)


def _without_local_port(uri: str) -> str:
    """RFC 8252, section 7.3: a native application listens on whichever port is free."""
    return re.sub(r"^(http://(?:127\.0\.0\.1|localhost|\[::1\])):[0-9]{1,5}(?=/|$)", r"\1", uri)


def is_local(uri: str) -> bool:
    url = urlsplit(uri)
    return url.scheme != "https" or is_loopback(url.hostname or "")


def is_described(id_: str) -> bool:
    return id_.startswith("https://")


class Clients:
    def __init__(self, policy: Policy, secrets: AuthSecrets, web: egress.Web) -> None:
        self._web = web
        self._documents: dict[str, tuple[float, Client]] = {}
        self._fetches = telemetry.Budget(120)
        self._configured = {}
        for id_, client in policy.auth.clients.items():
            secret, pem = (secrets.get("clients", id_, key) for key in ("secret", "public_key"))
            if secret and len(secret) < _SHORTEST_SECRET:
                raise GatewayError(
                    f"auth.clients.{id_}.secret could be guessed. Give it at least "
                    f"{_SHORTEST_SECRET} random characters, as from `openssl rand -hex 32`."
                )
            try:
                keys = [from_pem(pem)] if pem else []
            except ValueError as error:
                raise GatewayError(f"auth.clients.{id_}.public_key: {error}") from None
            provenance, stored = "set up by the gateway's team", secret and fingerprint(secret)
            self._configured[id_] = Client(
                id_, id_, provenance, client.redirect_uris, stored, keys, is_configured=True
            )

    def find(self, keys: Keys, id_: str) -> Client | None:
        """A client that is a URL is found only after `prefetch`."""
        if id_ in self._configured:
            return self._configured[id_]
        if id_ in self._documents:
            return self._documents[id_][1]
        return _registered(keys, id_)

    async def prefetch(self, id_: str) -> None:
        """Reads a Client ID Metadata Document. Raises BadClient.

        Only for a person who has signed in, or a client that shows its grant. So no stranger can
        have the gateway fetch a URL, or use up the rate at which it does.
        """
        if id_ in self._documents and self._documents[id_][0] > time.monotonic():
            return
        if not _DOCUMENT_URL.fullmatch(id_):
            raise BadClient("A client_id URL has a path, and no fragment, dots or user name.")
        if not self._fetches.allows():
            if id_ in self._documents:
                return
            raise NoDocument("Too many client documents were fetched. Try again in a minute.")
        try:
            client = await self._from_document(id_)
        finally:
            # Not before, since requests that have passed this point are about to look for it.
            self._documents.pop(id_, None)
        if len(self._documents) >= _MOST_DOCUMENTS:
            del self._documents[next(iter(self._documents))]
        self._documents[id_] = time.monotonic() + _DOCUMENT_SECONDS, client

    async def _from_document(self, url: str) -> Client:
        document = await self._get(url)
        if document.get("client_id") != url or "client_secret" in document:
            raise BadClient("The client's document must name its own URL, and hold no secret.")
        method, keys = document.get("token_endpoint_auth_method", "none"), []
        if method == "private_key_jwt":
            keys = [*public_keys(document.get("jwks") or await self._get(document.get("jwks_uri")))]
        if method != "none" and not keys:
            raise BadClient("The client's document must use none, or private_key_jwt with keys.")
        provenance = f"described at {urlsplit(url).hostname}"
        return Client(url, _name(document), provenance, _redirects(document), keys=keys)

    async def _get(self, url: Any) -> JSONObject:
        """Why it failed stays in the log, or anyone could map a network through this."""
        try:
            status, document = await fetch(self._web, str(url), limit=_LARGEST_DOCUMENT)
            if status == 200 and document is not None:
                return document
            cause = f"It answered with HTTP status {status} and no JSON object."
        except Unreachable as error:
            cause = str(error)
        telemetry.warning("client_document_unavailable", url=str(url)[:600], cause=cause)
        raise NoDocument("The client's metadata document cannot be fetched.")


def register(keys: Keys, wanted: Any) -> JSONObject:
    """Returns RFC 7591's response. Raises BadClient.

    The id is the registration itself, sealed. Nothing is stored, so there is nothing to fill up,
    and no rate with which one stranger could shut all others out.
    """
    if not isinstance(wanted, dict):
        raise BadClient("Send a JSON object of at most 64 KiB.")
    method = wanted.get("token_endpoint_auth_method") or SECRET_METHODS[0]
    if method not in (*SECRET_METHODS, "none"):
        raise BadClient("token_endpoint_auth_method is none, or a client_secret method.")
    secret = None if method == "none" else secrets.token_urlsafe(32)
    name, uris = _name(wanted), _redirects(wanted)
    return {
        "client_id": keys.seal([name, uris, secret and fingerprint(secret)], "client"),
        "client_id_issued_at": int(time.time()),
        **({"client_secret": secret, "client_secret_expires_at": 0} if secret else {}),
        "client_name": name,
        "redirect_uris": uris,
        "token_endpoint_auth_method": method,
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
    }


def _registered(keys: Keys, sealed: str) -> Client | None:
    try:
        name, uris, secret_fingerprint = keys.unseal(sealed, "client")
    except BrokenSeal:
        return None
    id_ = f"{name} (registered {fingerprint(sealed)[:20]})"
    return Client(id_, name, "a name that it gave itself", uris, secret_fingerprint)


def _name(described: JSONObject) -> str:
    name = described.get("client_name")
    return name[:80] if isinstance(name, str) and name.strip() else "An unnamed client"


def _redirects(described: JSONObject) -> list[str]:
    uris = described.get("redirect_uris")
    if not isinstance(uris, list) or not 0 < len(strings(uris)) == len(uris) <= _MOST_REDIRECTS:
        raise BadClient(f"Give 1 to {_MOST_REDIRECTS} redirect_uris.", "invalid_redirect_uri")
    if sum(map(len, uris)) > _LONGEST_REDIRECTS:
        why = f"The redirect_uris may have {_LONGEST_REDIRECTS:,} characters in all."
        raise BadClient(why, "invalid_redirect_uri")
    try:
        return [redirect_uri(uri) for uri in uris]
    except ValueError as error:
        raise BadClient(str(error), "invalid_redirect_uri") from None
