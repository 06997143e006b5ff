"""One authorization server: its metadata, its code flow and its token endpoint."""

import base64
import hashlib
import re
import secrets
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, urlsplit

from joserfc import jwt
from starlette.datastructures import QueryParams
from yarl import URL

from gateway import egress
from gateway.oauth.fetching import Unreachable, fetch
from gateway.oauth.signatures import Signer
from gateway.protocol.jsontext import JSONObject
from gateway.redaction import Redactor
from gateway.urls import secure_url

REFUSALS = (400, 401, 403)
_METADATA_SECONDS = 300
_SECRET_FIELDS = re.compile(r"code|code_verifier|(.*_)?(token|secret|assertion)")
ASSERTION_TYPE = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"


class Denied(Exception):
    """The provider said no. Its own words are untrusted text."""

    def __init__(self, error: Any, description: Any = None) -> None:
        self.error = str(error)[:100]
        super().__init__(f"{self.error}: {str(description)[:500]}" if description else self.error)


@dataclass(frozen=True)
class Registration:
    """The gateway's identity at a provider."""

    client_id: str
    secret: str | None = field(default=None, repr=False)
    signer: Signer | None = field(default=None, repr=False)
    # As in RFC 7591's `token_endpoint_auth_method`. By default the provider's metadata decides.
    method: str | None = None


class Provider:
    def __init__(
        self,
        web: egress.Web,
        issuer: str,
        metadata_url: str | None = None,
        named: Collection[str] = (),
        *,
        openid_first: bool = False,
    ) -> None:
        """`named` are the URLs that the policy gives for it, whose origins may be private."""
        self.issuer = issuer
        self._web = web
        self._places = [metadata_url] if metadata_url else _metadata_urls(issuer, openid_first)
        self._named = named
        self._metadata: JSONObject | None = None
        self._fresh_until = 0.0

    async def fetch(self, url: str, **options: Any) -> tuple[int, JSONObject | None]:
        return await fetch(self._web, url, self._named, **options)

    async def metadata(self, *, afresh: bool = False) -> JSONObject:
        if afresh or self._metadata is None or time.monotonic() > self._fresh_until:
            self._metadata = await self._discover()
            self._fresh_until = time.monotonic() + _METADATA_SECONDS
        return self._metadata

    async def _discover(self) -> JSONObject:
        fault = "It has no metadata in a standard place; set `metadata_url`."
        for url in self._places:
            status, metadata = await self.fetch(url)
            if status != 200 or metadata is None:
                continue
            if metadata.get("issuer") == self.issuer:
                return metadata
            # A host with several issuers may answer for its default one in an earlier place.
            named = str(metadata.get("issuer"))[:200]
            fault = f"Its metadata names the issuer {named}; `url` must equal that."
        raise Unreachable(fault)

    async def endpoint(self, name: str) -> str:
        try:
            return secure_url(str((await self.metadata()).get(name)))
        except ValueError:
            raise Unreachable(f"Its metadata has no https `{name}`.") from None

    async def authorization_url(self, verifier: str, parameters: Mapping[str, str]) -> str:
        pkce = {"code_challenge": challenge_of(verifier), "code_challenge_method": "S256"}
        url = URL(await self.endpoint("authorization_endpoint"))
        return str(url.update_query({**parameters, "response_type": "code", **pkce}))

    async def code_in(self, response: QueryParams) -> str:
        """RFC 9207: neither a code nor an error counts before it is known whose it is."""
        promised = (await self.metadata()).get("authorization_response_iss_parameter_supported")
        named = set(response.getlist("iss"))
        if (named or promised is True) and named != {self.issuer}:
            raise Denied("invalid_issuer", "The answer does not come from the provider asked.")
        if "error" in response or "code" not in response:
            raise Denied(response.get("error", "no_code"), response.get("error_description"))
        return response["code"]

    async def token(self, client: Registration, form: Mapping[str, str]) -> JSONObject:
        """A response that holds a bearer `access_token`. Raises Denied or Unreachable."""
        granted, hidden = await self._post(await self.endpoint("token_endpoint"), client, form)
        token, kind = granted.get("access_token"), str(granted.get("token_type", "bearer"))
        if not isinstance(token, str) or not token.isascii() or not token.isprintable():
            # GitHub reports errors with status 200.
            raise _denial(granted, hidden)
        # An exchange calls what is no access token `N_A` (RFC 8693, section 2.2.1).
        if kind.lower() != "bearer":
            raise Denied("unsupported_token_type")
        return granted

    async def post(self, url: str, client: Registration, form: Mapping[str, str]) -> JSONObject:
        return (await self._post(url, client, form))[0]

    async def _post(
        self, url: str, client: Registration, form: Mapping[str, str]
    ) -> tuple[JSONObject, Redactor]:
        """The answer, and what hides every secret that was sent for it."""
        headers, proof = await self._authentication(client)
        sent = {**form, **proof}
        basic = headers.get("Authorization", "").removeprefix("Basic ")
        fields = (sent[name] for name in sent if _SECRET_FIELDS.fullmatch(name))
        hidden = Redactor([client.secret or "", basic, *fields])
        status, body = await self.fetch(url, form=sent, headers=headers)
        if status in REFUSALS and body is not None and "error" in body:
            raise _denial(body, hidden)
        if status != 200:
            raise Unreachable(f"It answered with HTTP status {status}.")
        return body or {}, hidden

    async def _authentication(self, client: Registration) -> tuple[dict[str, str], dict[str, str]]:
        named = {"client_id": client.client_id}
        if client.signer is not None:
            return {}, {**named, **self._assertion(client.client_id, client.signer)}
        if client.secret is None or client.method == "none":
            return {}, named
        offered = (await self.metadata()).get("token_endpoint_auth_methods_supported")
        methods = [client.method] if client.method else offered if isinstance(offered, list) else []
        if "client_secret_post" in methods and "client_secret_basic" not in methods:
            return {}, {**named, "client_secret": client.secret}
        pair = f"{quote(client.client_id, safe='')}:{quote(client.secret, safe='')}"
        return {"Authorization": f"Basic {base64.b64encode(pair.encode()).decode()}"}, {}

    def _assertion(self, client_id: str, signer: Signer) -> dict[str, str]:
        """Its audience is the issuer: a hostile provider could name another's token endpoint."""
        now = int(time.time())
        claims = {"iss": client_id, "sub": client_id, "aud": self.issuer, "iat": now}
        claims |= {"exp": now + 60, "jti": secrets.token_hex(16)}
        assertion = jwt.encode({"alg": signer.algorithm}, claims, signer.key, [signer.algorithm])
        return {"client_assertion_type": ASSERTION_TYPE, "client_assertion": assertion}


def challenge_of(verifier: str) -> str:
    """PKCE's S256."""
    return base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).decode().rstrip("=")


def lifetime_of(granted: JSONObject, unstated: float) -> float:
    """The seconds in a token response's `expires_in`, which some providers send as a string."""
    stated = str(granted.get("expires_in")).partition(".")[0]
    return (stated.isdecimal() and int(stated[:10])) or unstated


def _denial(body: JSONObject, hidden: Redactor) -> Denied:
    """Some providers quote what they refuse, and their words go into the audit trail."""
    return Denied(*hidden.value([body.get("error", "no_token"), body.get("error_description")]))


def _metadata_urls(issuer: str, openid_first: bool) -> list[str]:
    url = urlsplit(issuer)
    origin, path = f"{url.scheme}://{url.netloc}", url.path.rstrip("/")
    places = (
        f"{origin}/.well-known/oauth-authorization-server{path}",
        f"{origin}/.well-known/openid-configuration{path}",
        f"{origin}{path}/.well-known/openid-configuration",
    )
    return list(dict.fromkeys(reversed(places) if openid_first else places))
